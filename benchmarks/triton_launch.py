"""The softmax of examples/triton, as aotc launches it and as Triton does, on the test driver.

It needs PyTorch's CUDA build:

    .venv-cuda/bin/python -m tests.driver -m benchmarks.triton_launch
"""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import aotc
from benchmarks.harness import print_setting, print_table, take_turns
from benchmarks.host_time import measure
from tests.driver import Driver

EXAMPLE = Path(__file__).parent.parent / "examples/triton"
ROUNDS = 3

TENSORS = "import torch; x, y = (torch.empty(8, 1024, device='cuda') for _ in 'xy')"
IMPORTS = {"aotc": "from fused._kernels import softmax", "Triton": "import kernels"}
CALLS = {"aotc": "softmax(x, y)", "Triton": "kernels.softmax[8,](x, y, 1024, BLOCK=1024)"}


def first_call(name, folder, cache=None):
    """Seconds to import the kernel and call it, in a process that already has its tensors."""
    lines = [TENSORS, "import time; start = time.perf_counter()", IMPORTS[name], CALLS[name]]
    script = "\n".join([*lines, "print(time.perf_counter() - start)"])
    with tempfile.TemporaryDirectory() as empty:
        path = os.pathsep.join([str(folder), str(EXAMPLE), os.environ["PYTHONPATH"]])
        environment = os.environ | {"PYTHONPATH": path, "TRITON_CACHE_DIR": str(cache or empty)}
        command = [sys.executable, "-W", "ignore", "-c", script]
        return float(subprocess.check_output(command, env=environment))


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, names = Path(name), {}
        aotc.build(EXAMPLE, out=folder, kernels=["softmax"], targets=["sm_90"])
        compileall.compile_dir(folder, quiet=1)  # as pip does
        os.environ["TRITON_CACHE_DIR"] = str(folder / "warm")
        sys.path[:0] = [str(folder), str(EXAMPLE)]
        exec("\n".join([TENSORS, *IMPORTS.values(), *CALLS.values()]), names)
        launches = measure(Driver(), names, CALLS)  # which holds both to the same launch
        rivals = {
            "aotc": partial(first_call, "aotc", folder),
            "Triton, with a cold cache": partial(first_call, "Triton", folder),
            "Triton, with a warm cache": partial(first_call, "Triton", folder, folder / "warm"),
        }
        first_calls = take_turns(rivals, ROUNDS)
    print_setting()
    print(f"Triton {names['kernels'].triton.__version__}\n")
    print_table("One launch", launches, "us")
    print_table("The import and the first call", first_calls, "ms")


if __name__ == "__main__":
    main()
