"""Each kind of race, with the lines of its accesses; and the races that only `strict` reports."""

import re

import numpy as np
import pytest

from tests.sanitizer.lines import place_of

BARRIER, WARP_BARRIER = "Put __syncthreads() between them, or make", "or __syncwarp()"
BLOCKS, SCOPE, FENCE = (
    "No barrier orders two blocks",
    "a block's scope",
    "Put __threadfence() after",
)

# By kernel, what its report advises.
RACES = {
    "read_after_write": "Put __sync",
    "write_after_read": BARRIER,
    "between_blocks": BLOCKS,
    "zeroed_histogram": WARP_BARRIER,
    "zeroed_counter": WARP_BARRIER,
    "read_after_atomics": "Put __sync",
    "tree_of_zeros": "Put __sync",
    "volatile_tree": "Put __sync",
    "volatile_sum": WARP_BARRIER,
    "volatile_maximum": BLOCKS,
    "shared_scratch": WARP_BARRIER,
    "shuffle_as_barrier": WARP_BARRIER,
    "fragment_as_barrier": WARP_BARRIER,
    "half_a_warp": WARP_BARRIER,
    "named_barrier": BARRIER,
    "block_atomic": SCOPE,
    "block_release": SCOPE,
    "block_fence": BLOCKS,
    "another_address": BLOCKS,
    "lock_without_acquire": FENCE,
    "lock_without_release": BLOCKS,
    "first_without_acquire": "in another order",
    "write_after_release": BLOCKS,
    "last_of_many_stores": WARP_BARRIER,
    "one_late_reader": WARP_BARRIER,
    "copy_not_awaited": "must wait for it",
    "write_after_arrival": "Put __sync",
    "byte_in_a_word": WARP_BARRIER,
}


def zeros():
    return np.zeros((2, 512), "i4")


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", RACES)
def test_a_race_names_both_lines_and_its_cure(racy, name, strict):
    kernel = getattr(racy.races, name)
    with racy.runtime.sanitize(strict=strict) as sanitizer:
        kernel(*zeros(), True)
        with pytest.raises(racy.runtime.KernelError, match=" races with ") as raised:
            kernel(*zeros(), False)
    kernel(*zeros(), False)
    assert sanitizer.launches == 2
    mark = "tree" if "tree" in name else name
    lines = re.findall(r"races\.cu:\d+", str(raised.value).partition("\n")[0])
    if not (strict and name == "last_of_many_stores"):
        assert {*lines} == {place_of("races.cu", f"{mark}: {side}") for side in ("one", "other")}
    assert RACES[name] in str(raised.value)


def test_the_unused_part_of_a_vector_is_not_read(racy):
    with racy.runtime.sanitize(strict=True):
        racy.races.unused_in_a_vector(*(arrays := zeros()), False)
    assert arrays[0, 1] == 5


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("one_value", 1),
        ("one_value_read_back", 512),
        ("first_guess", 1024),
        ("guarded_atomic", 511),
        ("spun_flag", 7),
        ("stop_flag", 300),
        ("volatile_unlock", 4),
        ("warp_synchronous_tail", 512),
        ("last_block", 6),
        ("last_block_volatile", 6),
        ("fence_across_a_barrier", 128),
        ("hash_table", 100),
        ("guess_before_a_call", 511),
        ("tagged_counts", 512),
        ("acquired_by_one_lane", 128),
        ("overwritten_after_a_shuffle", 1024),
    ],
)
def test_an_idiom_passes_unless_the_sanitizer_is_strict(racy, name, answer):
    kernel, (x, y) = getattr(racy.idioms, name), zeros()
    with racy.runtime.sanitize():
        kernel(x, y)
    assert y[0] == answer
    with racy.runtime.sanitize(strict=True), pytest.raises(racy.runtime.KernelError, match="races"):
        kernel(*zeros())


# By how far apart they are, two threads of a grid with blocks of 64.
PAIRS = {"lanes": (1, 2), "warps": (1, 33), "blocks": (1, 65)}


def each_pair(*distances):
    """The last arguments of a kernel of values.cu: both orders, and both memories in a block."""
    for distance in distances:
        for pair in (PAIRS[distance], PAIRS[distance][::-1]):
            yield *pair, False
            if distance != "blocks":
                yield *pair, True


def lines_of_race(racy, name, *arguments, **settings):
    x, y = zeros()
    with racy.runtime.sanitize(), pytest.raises(racy.runtime.KernelError, match="races") as raised:
        getattr(racy.values, name)(x, x, y, *arguments, **settings)
    return {*re.findall(r"values\.cu:\d+", str(raised.value).partition("\n")[0])}


def marked_lines(name):
    return {place_of("values.cu", f"{name}: {side}") for side in ("one", "other")}


@pytest.mark.parametrize(
    "name",
    [
        "stored_another",
        "read_the_old",
        "updated",
        "read_between",
        "went_and_came_back",
        "stored_another_long_ago",
        "stored_another_byte",
        "added_atomically",
        "with_a_heap",
    ],
)
def test_a_store_of_one_value_races_with_what_came_before_the_other(racy, name):
    for pair in each_pair(*PAIRS):
        assert lines_of_race(racy, name, *pair) == marked_lines(name), pair


def test_so_does_a_volatile_one_outside_its_warp(racy):
    for pair in each_pair("warps", "blocks"):
        assert lines_of_race(racy, "volatile_stores", *pair) == marked_lines("volatile_stores")


def test_so_does_an_asynchronous_copy(racy):
    assert lines_of_race(racy, "copied_by_two", block=2) == marked_lines("copied_by_two")


@pytest.mark.parametrize("name", ["read_its_own", "first_update", "only_in_reverse"])
def test_an_earlier_value_in_another_block(racy, name):
    assert lines_of_race(racy, name, block=1) == marked_lines(name)


@pytest.mark.parametrize(
    ("name", "ordered", "unordered"),
    [
        ("before_a_warp_barrier", ["lanes"], ["warps", "blocks"]),
        ("before_a_block_barrier", ["lanes", "warps"], ["blocks"]),
    ],
)
def test_a_barrier_orders_an_earlier_value_for_its_own_threads(racy, name, ordered, unordered):
    for pair in each_pair(*ordered):
        x, y = zeros()
        with racy.runtime.sanitize():
            getattr(racy.values, name)(x, x, y, *pair)
    for pair in each_pair(*unordered):
        assert lines_of_race(racy, name, *pair) == marked_lines(name), pair


@pytest.mark.parametrize(
    "name",
    [
        "in_a_loop",
        "across_warp_barriers",
        "across_fences",
        "in_a_loop_with_a_heap",
        "reset_in_each_round",
        "after_a_release",
    ],
)
def test_many_threads_may_raise_one_flag(racy, name):
    x, y = zeros()
    with racy.runtime.sanitize():
        getattr(racy.values, name)(x, y, grid=3, block=256)
    assert y[0] == 40 * 3 * 256


def test_many_blocks_take_one_lock(racy):
    """Each knows of all before it, which a flat vector clock would make quadratic."""
    x, y = zeros()
    with racy.runtime.sanitize(strict=True):
        racy.races.lock_without_acquire(x, y, True, grid=50_000, block=1)
    assert y[0] == 50_000
