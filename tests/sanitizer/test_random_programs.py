"""The sanitizer's verdict on random programs, against that of a plain checker of happens-before."""

import os
import random
from collections import Counter

import numpy as np
import pytest

from tests.sanitizer import programs
from tests.sanitizer.programs import ATOMICS, BARRIERS, ORDERING, SHARED, Execution

SKELETONS, MAX_MOVES, PROBES = int(os.environ.get("AOTC_TEST_CASES", "300")), 6, 24


def run(racy, kernel, steps, is_fine, strict):
    times = np.zeros(len(steps), "i8")
    arrays = np.array(steps, "i4"), len(steps), np.zeros(2, "i8").view("i1"), times
    with racy.runtime.sanitize(strict=strict):
        kernel(*arrays, np.zeros(3 * 64, "i4"), FINE=str(is_fine).lower())
    return times.tolist()


def verdict_on(racy, steps, is_fine, strict):
    """The sanitizer's, once the checker has agreed with it."""

    def has_race(steps):
        return Execution(steps, run(racy, racy.trace, steps, is_fine, strict)).has_race(strict)

    try:
        run(racy, racy.interpret, steps, is_fine, strict)
        verdict = "clean"
    except racy.runtime.KernelError as error:
        assert "races with" in str(error), steps
        verdict = "in reverse" if "in another order" in str(error) else "race"
    assert has_race(steps) == (verdict == "race"), steps
    assert verdict != "in reverse" or has_race(programs.mirrored(steps)), steps
    return verdict


@pytest.mark.parametrize(
    ("choices", "is_fine", "strict"),
    [
        (BARRIERS + ATOMICS + ORDERING, True, True),
        (BARRIERS * 3 + ATOMICS, False, True),
        (BARRIERS, False, False),
    ],
    ids=["fences", "atomics", "barriers, by default"],
)
def test_both_find_the_same_races(racy, choices, is_fine, strict):
    """A skeleton of synchronisation is grown with no race, and then probed with plain accesses."""
    verdicts = Counter()
    for seed in range(SKELETONS if is_fine else SKELETONS // 4):
        rng, steps = random.Random(seed), []
        cast, space = programs.random_cast(rng), rng.choice([0, 0, 0, SHARED])
        for _ in range(rng.randint(1, MAX_MOVES)):
            longer = [*steps, programs.random_step(rng, choices, cast, space)]
            if is_fine and rng.random() < 0.5:
                longer = steps + programs.hand_over(rng, cast, space)
            if verdict_on(racy, longer, is_fine, strict) == "clean":
                steps = longer
        for _ in range(PROBES):
            probe = rng.choice([programs.with_data, programs.with_data_around])
            probed = probe(rng, steps, cast, space)
            verdicts[verdict_on(racy, probed, is_fine, strict)] += 1
    assert min(verdicts["clean"], verdicts["race"]) > verdicts.total() / 10, verdicts


@pytest.mark.parametrize("is_fine", [False, True], ids=["barriers", "releases"])
def test_both_excuse_the_same_stores_of_one_value(racy, is_fine):
    """A program grows by each move that brings no race."""
    verdicts = Counter()
    for seed in range(SKELETONS // 2):
        rng, steps = random.Random(seed), []
        cast, space = programs.random_cast(rng)[: rng.randint(2, 5)], rng.choice([0, SHARED])
        for _ in range(PROBES):
            point = rng.choice([len(steps), rng.randint(0, len(steps))])
            move = programs.constant_move(rng, cast, space, is_fine)
            longer = [*steps[:point], *move, *steps[point:]]
            verdicts[verdict := verdict_on(racy, longer, is_fine, strict=False)] += 1
            if verdict == "clean":
                steps = longer
    assert min(verdicts["clean"], verdicts["race"]) > verdicts.total() / 20, verdicts
