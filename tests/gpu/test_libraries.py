"""CUB, cooperative groups, libcu++ and wmma against NumPy. `make test` runs these on the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

MODULE = "libraries"
THREADS, TILE = 128, 512


def integers(shape, dtype, below=1000):
    return np.random.default_rng(0).integers(0, below, shape).astype(dtype)


@pytest.mark.parametrize("valid", [1, 77, THREADS])
def test_block_reduce(run, valid):
    x = integers((5, THREADS), "f4")
    assert_array_equal(run("block_sums", x, valid, np.zeros(5, "f4"), grid=5), x[:, :valid].sum(1))


def test_block_load_scan_and_store(run):
    x = integers((3, TILE), "i8", 2**40)
    assert_array_equal(run("block_scans", x, grid=3), x.cumsum(1))


def test_block_radix_sort(run):
    x = np.random.default_rng(0).standard_normal((3, TILE), "f4")
    assert_array_equal(run("block_sorts", x, grid=3), np.sort(x))


def test_block_histogram(run):
    x = integers(6 * TILE, "u1", 256)
    assert_array_equal(run("histogram", x, np.zeros(256, "u4"), grid=6), np.bincount(x))


def test_warp_scan_sort_and_reduce(run):
    x = integers(THREADS, "i4")
    scanned, ordered, sums = run("warp_algorithms", x, np.zeros((THREADS, 3), "i4")).T
    assert_array_equal(scanned, x.reshape(-1, 8).cumsum(1).ravel() - x)
    assert_array_equal(ordered, np.sort(x.reshape(-1, 32)).ravel())
    assert_array_equal(sums[::32], x.reshape(-1, 32)[:, :12].sum(1))


def test_cooperative_groups(run):
    x, t = integers(THREADS, "i4"), np.arange(THREADS)
    alike = (t[:, None] // 32 == t // 32) & (x[:, None] % 3 == x % 3)
    expected = [
        x.reshape(-1, 16).max(1).repeat(16),
        x.reshape(-1, 16).cumsum(1).ravel(),
        x.reshape(-1, 64).sum(1).repeat(64),
        alike.sum(1),
        alike @ x,
    ]
    assert_array_equal(run("groups", x, np.zeros((THREADS, 5), "i4")).T, expected)


def test_a_barrier_of_the_whole_grid(run):
    x = expected = integers(20 * THREADS, "i4")
    for _ in range(5):
        expected = expected + np.roll(expected, -THREADS - 1)
    assert_array_equal(run("grid_rounds", x, 5, grid=20, cooperative=True), expected)


def test_asynchronous_copies(run):
    x = integers((5, THREADS), "i4")
    assert_array_equal(run("staged", x, 5, np.zeros((THREADS, 3), "i4")).T, [x.sum(0)[::-1]] * 3)


def test_wmma(run):
    a, b, c = integers((3, 32, 32), "f4", 30)
    assert_array_equal(run("tensor_cores", a.astype("f2"), b.astype("f2"), c), c + a @ b.T)
