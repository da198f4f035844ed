"""`aotc inspect` beside `cuobjdump -res-usage`, on cuRAND and on any libraries that are named."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import aotc
from aotc.wording import byte_size
from benchmarks.harness import print_setting, take_turns
from tests.driver import wheel_file

ROUNDS = 7


def cost(command):
    """Seconds on the clock, seconds of all cores, and the MiB of the largest process."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def median_run(runs):
    return sorted(runs)[len(runs) // 2]


def main(libraries):
    compileall.compile_dir(Path(aotc.__file__).parent, quiet=1)  # as pip does
    cuobjdump = wheel_file("nvidia-cuda-cuobjdump", "cuobjdump")
    print_setting()
    for library in [wheel_file("nvidia-curand", "libcurand.so"), *map(Path, libraries)]:
        ours = [sys.executable, "-m", "aotc", "inspect", library]
        commands = {
            "cuobjdump -res-usage": [cuobjdump, "-res-usage", library],
            "aotc inspect": ours,
            "aotc inspect -j1": [*ours, "-j1"],
            "aotc inspect --json": [*ours, "--json"],
        }
        rivals = {name: partial(cost, command) for name, command in commands.items()}
        costs = take_turns(rivals, ROUNDS, median_run)
        print(f"{library.name}, {byte_size(library.stat().st_size)}")
        print(f"{'':22}{'s':>6}{'ratio':>7}{'CPU s':>7}{'MiB':>7}")
        for name, (seconds, busy, memory) in costs.items():
            ratio = seconds / costs["cuobjdump -res-usage"][0]
            print(f"{name:22}{seconds:6.2f}{ratio:7.2f}{busy:7.2f}{memory:7.0f}")


if __name__ == "__main__":
    main(sys.argv[1:])
