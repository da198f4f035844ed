"""Timing statements that launch, against a driver that does nothing."""

import timeit
from pathlib import Path

from benchmarks.harness import take_short_turns

KERNELS = Path(__file__).parent / "launch_kernels"
CALLS, ROUNDS, N = 1000, 200, 100_000


def measure(driver, names, table, *, are_alike=True, more=None):
    """Each statement's time for one call. First it checks that all make the same launches."""
    timers = {name: timeit.Timer(text, f"n = {N}", globals=names) for name, text in table.items()}
    rivals = {name: lambda timer=timer: timer.timeit(CALLS) for name, timer in timers.items()}
    rivals |= more or {}
    driver.events()
    made = []
    for name, run in rivals.items():
        run()
        if "no launch" not in name:
            made.append([(e.symbol, e.grid, e.block, e.arguments) for e in driver.events("launch")])
    assert all(len(own) == CALLS and (own == made[0] or not are_alike) for own in made)
    driver.library.testDriverSetIdle(1)
    seconds = take_short_turns(rivals, ROUNDS)
    driver.library.testDriverSetIdle(0)
    return {name: taken / CALLS for name, taken in seconds.items()}
