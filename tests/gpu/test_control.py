"""Calls, the heap, and threads that wait for each other. `make test` runs these on the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

MODULE = "control"
T = np.arange(64, dtype="i4")


@pytest.mark.parametrize(
    ("which", "expected"),
    [(0, 2 * (T % 8)), (1, (T + (T % 32 < 31)) % 8), (2, np.tile([0, 1, 1, 2, 3, 5, 8, 13], 8))],
)
def test_calls_through_pointers(run, which, expected):
    assert_array_equal(run("through_pointers", which, T % 8), expected)


def test_virtual_calls_on_the_heap(run):
    areas = np.where(T % 3, T * T, 3 * T)[T ^ 33]
    assert_array_equal(run("virtual_calls", np.zeros((9, 64), "i4"), grid=9), [areas] * 9)


def test_generic_addresses(run):
    found = run("generic_addresses", np.zeros((64, 4), "i4"))
    assert_array_equal(found, [[1, 101 + t, 201 + t, 123] for t in T])


def test_named_barriers(run):
    assert_array_equal(run("named_barriers", 5, np.zeros(32, "i4"), block=128), 10 * T[31::-1])


def test_lockstep_through_volatile(run):
    assert run("lockstep_sum", T * T, np.zeros(1, "i4")) == (T * T).sum()


def test_waiting_on_a_volatile_flag(run):
    found = run("relay", np.zeros(24, "i4"), np.zeros(24, "i4"), grid=12, cooperative=True)
    assert_array_equal(found, np.arange(24, 0, -1))


def test_a_spin_lock(run):
    assert run("under_a_lock", np.zeros(1, "i4"), np.zeros(1, "i4"), grid=7) == 7 * T.sum()


def test_the_last_block_sees_what_all_wrote(run):
    arrays = np.zeros(100, "i4"), np.zeros(1, "u4"), np.zeros(1, "i4")
    assert run("last_block_sums", *arrays, grid=100) == 4950


def test_lockstep_lasts(run):
    found = run("lockstep_rounds", np.ones(100, "i4"), 100, 500, np.zeros(500, "i4"), block=32)
    assert_array_equal(found, 100 + 32 * np.arange(500))


def test_a_recursion_reads_the_frames_of_its_callers(run):
    assert run("frames_of_callers", 3, np.zeros(1, "i4"), block=1) == 6


def test_an_argmax_of_padded_structs(run):
    x = np.random.default_rng(0).permutation(320).astype("i4")
    assert run("argmax", x, np.zeros(1, "i4"), grid=5) == x.argmax()
