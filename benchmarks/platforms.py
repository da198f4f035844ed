"""A launch with PyTorch's tensors under Wine, beside the same launch on Linux.

It needs what `make test-platforms` installs, with WINEPREFIX naming that prefix.
"""

import importlib
import os
import tempfile
import timeit
from pathlib import Path

from benchmarks.harness import print_setting, print_table, take_turns
from tests.driver import Driver

CALLS, REPEATS, ROUNDS = 20_000, 25, 3


def seconds_per_call():
    """In the Python that is measured, which has the package and the test driver on its paths."""
    os.environ["TEST_DRIVER_GPUS"] = "90"
    driver = Driver()
    driver.call("cuInit", 0)
    import torch

    from tests.cuda_tensors import on_gpu

    package = importlib.import_module("launch_kernels")
    x, y = (on_gpu(torch.empty(1000), driver.allocate(4000)) for _ in range(2))
    names = {"four": package.four, "x": x, "y": y}
    with driver.primary():
        timer = timeit.Timer("four(2.0, x, y, 1000)", globals=names)
        timer.timeit(10)
        assert len(driver.events("launch")) == 10
        driver.library.testDriverSetIdle(1)
        seconds = min(timer.repeat(REPEATS, CALLS)) / CALLS
    info = package.runtime.fast_path_info(package.four)
    assert info["misses"] < 3 and not info["reason"], info
    return seconds


def main():
    import aotc
    from tests.platforms.hosts import Native, Wine

    script = "from benchmarks.platforms import seconds_per_call; print(seconds_per_call())"
    with tempfile.TemporaryDirectory() as name:
        aotc.build(Path(__file__).with_name("launch_kernels"), out=name, targets=["sm_90"])
        hosts = {"Linux": Native(), "Windows, under Wine": Wine()}
        rivals = {
            title: lambda host=host: float(host.python("-c", script, path=[Path(name)]))
            for title, host in hosts.items()
        }
        print_setting()
        print_table("4 arguments, of which 2 tensors", take_turns(rivals, ROUNDS, min), "us")


if __name__ == "__main__":
    main()
