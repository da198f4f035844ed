"""CUDA's built-ins. `make test` runs these on the CPU, so a GPU holds that to its own answers."""

import math

import numpy as np
import pytest

MODULE = "language"
ALL = 2**32 - 1


@pytest.mark.parametrize("wait", [False, True])
def test_three_dimensions(run, wait):
    grid, block = (3, 2, 4), (5, 7, 3)
    found = run("indices", np.zeros((24 * 105, 6), "u4"), wait, grid=grid, block=block)
    places = np.ndindex(*grid[::-1], *block[::-1])
    # Not as lists: under CI, pytest takes many minutes to show how two long ones differ.
    np.testing.assert_array_equal(found, [[*place[2::-1], *place[:2:-1]] for place in places])


@pytest.mark.parametrize(("n", "block"), [(1, 1), (33, 64), (70, 1024), (1024, 1024)])
def test_shared_memory_with_threads_that_exit_early(run, n, block):
    x = np.arange(9.0 * n).reshape(9, n) + 1
    found = run("reverse", x, n, grid=9, block=block, shared=8 * n)
    np.testing.assert_array_equal(found, x[:, ::-1] + np.arange(9)[:, None])


def test_extern_arrays_share_one_address(run):
    assert run("extern_arrays_overlap", np.zeros(1, "i4"), block=2, shared=16).view("f4") == 1


def test_locals_survive_barriers(run):
    t = np.arange(50)
    levels = [np.roll(t * (d % 5) + d, -1) + t * ((d + 1) % 5) + d for d in range(7)]
    np.testing.assert_array_equal(run("recursion", np.zeros(50, "i4"), 6, block=50), sum(levels))


def test_barriers_that_count(run):
    found = run("barrier_votes", np.zeros((70, 5), "i4"), block=70)
    np.testing.assert_array_equal(found, [[24, 1, 0, 1, 0]] * 70)


@pytest.mark.parametrize(("offset", "width"), [(1, 32), (5, 32), (3, 8), (9, 8)])
def test_shuffles(run, offset, width):
    def sources(t):
        first, across = t - t % width, t ^ offset
        up, down = t - offset, t + offset
        inside = (other if first <= other < first + width else t for other in (up, down))
        return [first + offset % width, *inside, across if across < first + width else t]

    found = run("shuffles", np.zeros((64, 4), "i8"), offset, width, block=(4, 4, 4))
    np.testing.assert_array_equal(found - 2**40, [sources(t) for t in range(64)])


def test_votes(run):
    thirds = sum(1 << lane for lane in range(0, 32, 3))
    for lane, found in enumerate(run("votes", np.zeros((32, 8), "u4"), block=32).tolist()):
        halves, late = 3 if lane < 16 else 0xAAAA0000, [0xFFFFF, 1] if lane < 20 else [0, 0]
        assert found == [thirds, 2, 2, 255 << lane // 8 * 8, 0, halves, *late]


def test_active_lanes(probes):
    probes.tickets(counters := probes.runtime.to_device(np.zeros(6, "i4")))
    assert counters.to_numpy().tolist() == [42, 22, 32, 21, 16, sum(range(32, 64))]


def test_atomics(run):
    fields = {"u8": "wide", "f8": "precise", "f4": "real", "i4": "sum least most locked lock"}
    fields |= {"u4": "any all odd up down", "f2": "low high"}
    layout = [(name, kind) for kind, names in fields.items() for name in names.split()]
    counters, n = np.zeros(1, layout), 301 * 99
    counters["all"] = ALL
    odd = np.bitwise_xor.reduce(np.arange(n))
    assert run("atomics", counters, grid=301, block=99)[0].item() == (
        *(n << 32, n / 2, n, 2 * n, 1 - n, n - 1, 301, 0),
        *(2**31 - 1, ALL - 31, odd, n % 7, -n % 7, 100, -200),
    )


def test_a_thread_can_wait_for_a_later_one(run):
    assert run("waits_for_a_later_thread", np.zeros(2, "i4"), block=64).tolist() == [1, 7]


def test_bits(run):
    def signed(value, width=32):
        return (value + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)

    def expected(x, y):
        a, b = x.to_bytes(4, "little"), y.to_bytes(4, "little")
        yield from (x.bit_count(), 32 - x.bit_length(), (x & -x).bit_length())
        yield from (int(f"{x:032b}"[::-1], 2), x * y >> 32, signed(x) * signed(y) >> 32)
        yield signed(x, 24) * signed(y, 24)
        yield from (int.from_bytes(bytes([a[0], b[0], a[1], b[3]]), "little"), y << 4 | x >> 28, y)
        yield 1 + sum(p * q for p, q in zip(a, b, strict=True))
        yield 1 + sum(signed(p, 8) * signed(q, 8) for p, q in zip(a, b, strict=True))
        yield from (abs(x - y) + 1, x)

    pairs = np.random.default_rng(0).integers(0, 2**32, (32, 2), "u4")
    pairs[:3] = [(0, 0), (ALL, ALL), (2**31, 1)]
    found = run("bits", pairs, np.zeros((32, 14), "u4"), block=32)
    wanted = [[value & ALL for value in expected(*p)] for p in pairs.tolist()]
    np.testing.assert_array_equal(found, wanted)


def test_conversions_round_and_saturate(run):
    reals = np.array([2.5, -1.5, 3e9, -np.inf, np.nan], "f4")
    assert run("to_integers", reals, np.zeros((5, 5), "i4"), block=5).tolist() == [
        [2, 2, 3, 2, 2],
        [-2, -1, -1, -2, 0],
        [2**31 - 1] * 4 + [3 * 10**9 - 2**32],
        [-(2**31)] * 4 + [0],
        [0] * 5,
    ]


def test_rounding_modes(run):
    above = np.float32(1 / 3)
    below = np.nextafter(above, np.float32(0))
    found = run("roundings", 1.0, 3.0, 2**24 + 1, np.zeros(8, "f4"), block=1)
    assert found.tolist() == [below, above, -below, 1 + 2**-23, 1, 2**24 + 2, 2**24, above]


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-5), ("f8", 1e-12)])
def test_functions(run, dtype, tolerance):
    def expected(x):
        yield from (x**-0.5, x ** (-1 / 3), math.sin(5 * math.pi * x), math.cos(5 * math.pi * x))
        yield from (10**x, math.erfc(-x / 2**0.5) / 2, math.exp(25 * x * x) * math.erfc(5 * x))
        yield from (x, 2 * x, x, max(x, 0.5), math.exp(x), min(2 * x, 1))

    reals = np.array([1e-9, 0.01, 0.26, 0.49, 0.51, 0.77, 0.999999], dtype)
    found = run("functions", reals, np.zeros((7, 13), dtype), block=7)
    wanted = np.array([list(expected(x)) for x in reals.tolist()])
    np.testing.assert_allclose(found[:, 2:4], wanted[:, 2:4], atol=tolerance)
    precise = [0, 1, *range(4, 11)]
    np.testing.assert_allclose(found[:, precise], wanted[:, precise], rtol=tolerance)
    np.testing.assert_allclose(found[:, 11:], wanted[:, 11:], rtol=1e-5)


def test_halves_and_vectors(run):
    x = np.random.default_rng(0).uniform(-4, 4, (32, 2)).astype("f2")
    found, exact = run("halves", x, np.zeros((32, 4), "f4"), block=32), x.astype("f8")
    fused = (exact * exact[np.arange(32) ^ 1] + exact).astype("f2")
    np.testing.assert_array_equal(found[:, :2], fused)
    np.testing.assert_allclose(found[:, 2], np.sqrt(abs(exact[:, 1])), rtol=2**-10)
    np.testing.assert_allclose(found[:, 3], exact[:, 0], rtol=2**-8)
    assert not (found[:, 3].copy().view("u4") & 0xFFFF).any()


def test_variables(probes, run):
    variables = probes.language.globals
    variables["weights"], variables["launches"] = (100, 10, 1), 5
    assert run("weigh", (1, 2, 3), np.array([0, 2], "f4"), block=1).tolist() == [126, 2]
    assert variables["launches"] == 6
