"""`probe.py FOLDER [ORDINAL]` lists the GPUs, or runs the checkup's kernel on one. It prints JSON.

It uses the driver only through the package in FOLDER, and does not import aotc.
"""

import array
import ctypes
import importlib
import json
import sys
from typing import Any

COUNT = 1000


def survey(runtime: Any) -> dict[str, object]:
    driver = importlib.import_module(f"{runtime.__name__}.driver")
    try:
        ctypes.CDLL(driver.DRIVER_LIBRARY)
    except OSError:
        return {"error": "none is installed; building needs none", "is_absent": True}
    gpus = [(device.name, device.capability) for device in runtime.devices()]
    return {"driver": driver.version(), "gpus": gpus}


def launch(package: Any, ordinal: int) -> dict[str, object]:
    with package.runtime.to_device(array.array("i", [-1] * COUNT), device=ordinal) as out:
        package.squares(out, COUNT)
        found = array.array("i", out.tobytes())
    wrong = sum(value != index * index for index, value in enumerate(found))
    return (
        {"error": f"a kernel was launched, but {wrong} of its results are wrong"} if wrong else {}
    )


def main(folder: str, ordinal: str | None = None) -> None:
    sys.path.insert(0, folder)
    package = importlib.import_module("aotc_checkup")
    runtime = importlib.import_module("aotc_checkup.runtime")
    try:
        answer = survey(runtime) if ordinal is None else launch(package, int(ordinal))
    except runtime.Error as error:
        answer = {"error": str(error), "is_absent": isinstance(error, runtime.NoDeviceError)}
    print(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
