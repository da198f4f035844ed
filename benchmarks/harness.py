"""Timing rivals side by side."""

import operator
import platform
import statistics
import subprocess
import sys
import time


def take_turns(rivals, rounds, summary=statistics.median):
    """A summary of what each rival returns. They run in turns, so that noise hits all alike."""
    samples = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, measure in rivals.items():
            samples[name].append(measure())
    return {name: summary(values) for name, values in samples.items()}


def take_short_turns(rivals, rounds):
    """The first rival's median, and for each other, that times its median ratio within a round.

    A shared machine changes speed from second to second, so only neighbouring samples compare.
    """
    samples = take_turns(rivals, rounds, list)
    first = next(iter(samples.values()))
    return {
        name: statistics.median(first) * statistics.median(map(operator.truediv, own, first))
        for name, own in samples.items()
    }


def seconds_to_run(command, **options):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, **options)
    return time.perf_counter() - start


def aotc_build(project, jobs):
    """The command, with a cache of the project's own."""
    options = ["-m", project, "--cache-dir", project / "cache", f"-j{jobs}"]
    return [sys.executable, "-m", "aotc", "build", *options]


def print_table(title, seconds, unit="s"):
    """With each time's ratio to the first."""
    scale, first = {"s": 1, "ms": 1e3, "us": 1e6}[unit], next(iter(seconds.values()))
    print(f"{title:52}{unit:>10}{'ratio':>10}")
    for name, taken in seconds.items():
        print(f"  {name:50}{taken * scale:10.3f}{taken / first:10.2f}")
    print()


def print_setting():
    from aotc.toolchain.nvidia.installation import find_toolkit  # which the GPU kit does without

    python = f"{platform.python_implementation()} {platform.python_version()}"
    print(f"{python}, {find_toolkit().compiler}, {platform.system()} {platform.machine()}\n")
