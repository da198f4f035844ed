"""TMA, wgmma and clusters on the cpu target: their faults, and what the sanitizer finds.

tests/gpu/instructions has the results of each instruction. These share a file, and so one build.
"""

import ctypes
import importlib
import itertools
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cpu.lines import place_of
from tests.hopper.gemm import KERNELS, STEPS, enumerators, factors, multiply

BOX, BYTES = (8, 32), 1024  # of a tile in copies.cu


def line(file, mark):
    return place_of(f"{file}.cu", mark, KERNELS)


@pytest.fixture
def fault(hopper):
    """The text of the fault that a call must have."""

    def fault(kernel, *arguments, **options):
        with pytest.raises(hopper.runtime.KernelError) as raised:
            kernel(*arguments, **options)
        return str(raised.value)

    return fault


@pytest.fixture
def finding(hopper, fault):
    """The same under the sanitizer."""

    def finding(kernel, *arguments, strict=False, **options):
        with hopper.runtime.sanitize(strict=strict):
            return fault(kernel, *arguments, **options)

    return finding


@pytest.fixture
def passes(hopper):
    """Makes a call under the sanitizer."""

    def passes(kernel, *arguments, strict=True, **options):
        with hopper.runtime.sanitize(strict=strict) as sanitizer:
            result = kernel(*arguments, **options)
        assert sanitizer.launches == 1
        return result

    return passes


# ---- A whole GEMM


@pytest.mark.parametrize(("m", "n", "k", "blocks"), [(128, 64, 64, 2), (300, 104, 200, 4)])
def test_a_pipelined_gemm(hopper, passes, m, n, k, blocks):
    a, b = factors(m, n, k)
    wanted = a.astype("f4") @ b.astype("f4").T
    assert_array_equal(multiply(hopper, a, b, blocks), wanted)
    assert_array_equal(passes(multiply, hopper, a, b, blocks), wanted)


REFILLED = "a bulk copy's write of stages", "with a wgmma's read", line("gemm", "product")
OVERWRITTEN = "a write of result", "with a bulk copy's read", line("gemm", "store")
REPORTS = {
    "INIT_FENCE": ("races with a write by thread (0, 0, 0)",),
    "FIRST_SYNC": ("races with a write by thread (0, 0, 0)",),
    "EMPTY_WAIT": ("an mbarrier gets 1 arrivals, and expects 0 more", "Before a stage is refilled"),
    "FULL_WAIT": ("a wgmma's read of stages", "with a bulk copy's write", "on the copy's mbarrier"),
    "PRODUCT_COMMIT": REFILLED,
    "STAGE_WAIT": REFILLED,
    "PRODUCT_WAIT": REFILLED,
    "STORE_WAIT": OVERWRITTEN,
    "BARRIER_BEFORE_WRITE": OVERWRITTEN,
    "PROXY_FENCE": ("no proxy fence lies between them", line("gemm", "write")),
    "BARRIER_BEFORE_STORE": OVERWRITTEN,
    "STORE_COMMIT": OVERWRITTEN,
    "LAST_SYNC": ("may come after that block has exited", line("gemm", "release")),
}


@pytest.mark.parametrize("step", REPORTS)
def test_each_wait_and_fence_is_missed(hopper, finding, step):
    report = finding(multiply, hopper, *factors(128, 128, 256), omitted=step)
    assert [part for part in REPORTS[step] if part not in report] == [], report


def test_the_two_that_do_not_matter(hopper, passes, finding):
    """ptxas puts back a wgmma.fence, and real kernels exit with their last store in flight."""
    assert set(STEPS) - set(REPORTS) == {"NONE", "PRODUCT_FENCE", "LAST_STORE_WAIT"}
    a, b = factors(128, 128, 256)
    for step in ("PRODUCT_FENCE", "LAST_STORE_WAIT"):
        found = passes(multiply, hopper, a, b, omitted=step, strict=False)
        assert_array_equal(found, a.astype("f4") @ b.astype("f4").T)
    report = finding(multiply, hopper, a, b, omitted="LAST_STORE_WAIT", strict=True)
    assert "a bulk copy's read of the shared memory of block" in report


@pytest.mark.parametrize("step", ["STAGE_WAIT", "STORE_WAIT"])
def test_work_lands_so_late_that_a_missing_wait_gives_a_wrong_result(hopper, step):
    a, b = factors(128, 128, 256)
    assert (multiply(hopper, a, b, omitted=step) != a.astype("f4") @ b.astype("f4").T).any()


# ---- TMA


@pytest.fixture
def x():
    return np.arange(1, 1 + 16 * 32, dtype="f4").reshape(16, 32)


@pytest.fixture
def out():
    return np.zeros(BOX, "f4")


@pytest.fixture
def tiles(hopper, x):
    return hopper.runtime.TensorMap(x, BOX)


def test_a_map_as_an_argument_and_as_a_field(hopper, passes, tiles, x, out):
    passes(hopper.copies.loads, tiles, out, 4, 10, 0, BYTES, True)
    assert_array_equal(out, np.pad(x[10:, 4:], [(0, 2), (0, 4)]))
    passes(hopper.copies.loads_by_field, {"x": 0, "y": 3, "map": tiles}, out)
    assert_array_equal(out, x[3:11])


def test_a_load_that_is_not_waited_for(hopper, finding, tiles, out):
    hopper.copies.loads(tiles, out, 0, 0, 0, BYTES, False)
    assert not out.any()
    report = finding(hopper.copies.loads, tiles, out, 0, 0, 0, BYTES, False)
    assert (
        f"{line('copies', 'read')}: a read of tile[0] in shared memory races with a bulk" in report
    )
    assert line("copies", "load") in report
    report = finding(hopper.copies.loads, tiles, None, 0, 0, 0, BYTES, False)
    assert (
        "write of the shared memory of block (0, 0, 0) may come after that block has ex" in report
    )


def test_wrong_counts_of_bytes(hopper, fault, finding, tiles, out):
    report = fault(hopper.copies.loads, tiles, out, 0, 0, 0, BYTES - 16, True)
    assert "an mbarrier expects 1008 bytes, and its copies bring 1024" in report
    assert line("copies", "wait") in report
    report = fault(hopper.copies.loads, tiles, out, 0, 0, 0, BYTES + 16, True)
    assert "can never end, since it expects 16 bytes more than its copies bring" in report
    assert "the phase that expects its bytes" in finding(
        hopper.copies.loads, tiles, out, 0, 0, 0, 0, True
    )


def test_a_phase_that_ends_with_a_copy_in_flight(hopper, passes, fault, tiles):
    passes(hopper.copies.expects_afterwards, tiles, BYTES)
    report = fault(hopper.copies.expects_afterwards, tiles, 0)
    assert "an mbarrier expects 0 bytes, and its copies bring 1024" in report
    assert line("copies", "late count") in report


@pytest.mark.parametrize(
    ("column", "offset", "text"),
    [
        (1, 0, "its innermost coordinate, 1, is no multiple of 16 bytes"),
        (0, 4, "its address is no multiple of 128 bytes"),
        (0, 32, "a write of 16 bytes at tile[1024] is out of bounds"),
    ],
)
def test_a_misplaced_tile(hopper, fault, tiles, out, column, offset, text):
    report = fault(hopper.copies.loads, tiles, out, column, 0, offset, BYTES, True)
    assert text in report
    assert line("copies", "load") in report


def test_a_map_that_does_not_suit_its_copy(hopper, fault, tiles, x, out):
    def with_map(tensor_map):
        return fault(hopper.copies.loads, tensor_map, out, 0, 0, 0, BYTES, True)

    make = hopper.runtime.TensorMap
    assert "a copy of 2 dimensions is given a tensor map of 1" in with_map(make(x[0], 32))
    assert "cannot run a copy whose" in with_map(make(x, BOX, swizzle="128_atom_32"))
    assert "no tensor map that was made for the cpu target" in with_map(bytes(128))
    assert "`const __grid_constant__`" in fault(hopper.copies.loads_by_copy, tiles, out)


def test_a_store_that_a_gpu_would_refuse(hopper, fault, tiles, x, out):
    assert "stored at the coordinate -4" in fault(hopper.copies.stores, tiles, x, out, -4, 1, False)
    x.flags.writeable = False
    tiles = hopper.runtime.TensorMap(x, BOX)
    assert "which is read-only" in fault(hopper.copies.stores, tiles, x, out, 0, 1, False)


def test_a_store_through_a_readonly_map(hopper, fault, x):
    tiles = hopper.runtime.TensorMap(x, BOX, readonly=True)
    report = fault(hopper.copies.adds, tiles)
    assert "a tile is stored to map[0], which the call declares that it only reads" in report
    assert x[0, 0] == 1


class Encoder:
    """Calls the cpu runtime's cuTensorMapEncodeTiled, or the driver's, into `memory`."""

    def __init__(self, hopper):
        native = importlib.import_module(f"{hopper.__name__}.runtime.backends.cpu.native")
        self.function, self.memory = native.tiled_encoder(), hopper.runtime.Buffer(128, "uint8")

    def arguments(self, kind, address, sizes, strides, box, steps, modes=(0, 0, 0, 0)):
        wide = ((ctypes.c_uint64 * 6)(*values) for values in (sizes, strides))
        narrow = ((ctypes.c_uint32 * 6)(*values) for values in (box, steps))
        place, address = ctypes.c_void_p(self.memory.address), ctypes.c_void_p(address)
        return place, kind, len(sizes), address, *wide, *narrow, *modes


def test_a_map_is_held_to_the_array_that_its_base_is_in(hopper, fault, x, out):
    encoder, half = Encoder(hopper), x[:8]  # whose other half the process could read
    arguments = encoder.arguments(7, half[1:].ctypes.data, (32, 15), (128,), BOX[::-1], (1, 1))
    assert encoder.function(*arguments) == 0
    hopper.copies.loads_by_pointer(encoder.memory, half, out, -1)
    assert_array_equal(out[1:], x[1:8])
    report = fault(hopper.copies.loads_by_pointer, encoder.memory, half, out, 0)
    assert "a read of 128 bytes at array[256] is out of bounds: array has 256 elements" in report


def test_a_map_that_the_kernel_makes_from_zeros(hopper, passes, fault, x, out):
    scratch = hopper.runtime.Buffer(128, "uint8")
    passes(hopper.copies.makes_map, scratch, x, out, 0, 32)
    assert_array_equal(out, x[2:10])
    report = fault(hopper.copies.makes_map, scratch, x, out, 0, 33)
    assert "has made a tensor map invalid: a row of its box is no multiple of 16 bytes" in report


def test_a_map_that_the_kernel_moves_past_its_array(hopper, fault, out):
    """An array of bytes may hold addresses, so the process's other memory is not ruled out."""
    scratch, array = hopper.runtime.Buffer(128, "uint8"), np.zeros(2048, "f4")[:512]
    report = fault(hopper.copies.makes_map, scratch, array, out, 1024, 32)
    assert "a read of 128 bytes at array[1088] is out of bounds: array has 512 elements" in report


def test_the_encoder_has_the_drivers_rules(hopper, driver):
    encoder, pick, verdicts = Encoder(hopper), random.Random(0).choice, []

    def mostly(usual, *others):
        return pick([usual] * 6 * len(others) + list(others))

    context = ctypes.c_void_p()
    driver.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 2)  # an sm_100
    driver.call("cuCtxPushCurrent_v2", context)
    for _ in range(3000):
        rank = mostly(pick([1, 2, 3, 5]), 0, 6)
        arguments = encoder.arguments(
            pick(range(17)),
            mostly(4096, 4104, 4112),
            [mostly(128, 0, 7, 2**31, 2**31 + 1, 2**32 + 1) for _ in range(rank)],
            [mostly(256, 0, 8, 16, 2**40) for _ in range(rank - 1)],
            [mostly(pick([8, 16, 32, 128]), 0, 1, 256, 257) for _ in range(rank)],
            [mostly(1, 0, 8, 9) for _ in range(rank)],
            (mostly(0, 1, 2, 3), pick([0, 0, *range(8)]), mostly(0, 3, 4), mostly(0, 1, 2, 256)),
        )
        verdicts.append(encoder.function(*arguments))
        assert verdicts[-1] == driver.library.cuTensorMapEncodeTiled(*arguments)
    driver.call("cuCtxPopCurrent_v2", ctypes.byref(context))
    assert len(driver.take_refusals()) == sum(verdicts)
    assert 200 < verdicts.count(0) < 2800


FENCES = enumerators("copies.cu", "Fence")


@pytest.mark.parametrize("fence", FENCES)
def test_a_proxy_fence_must_lie_between(hopper, passes, finding, tiles, x, out, fence):
    call = hopper.copies.stores, tiles, x, out, 0, FENCES.index(fence), False
    if fence in ("BY_WRITER", "BY_ISSUER"):
        passes(*call)
        assert_array_equal(x[:8].ravel(), range(256))
    else:
        report = finding(*call)
        assert f"{line('copies', 'fill')}, since no proxy fence lies between them" in report


def test_a_proxy_fence_for_global_memory(hopper, passes, finding, tiles, x, out):
    passes(hopper.copies.hands_over, tiles, x, np.zeros(1, "i4"), out, True, grid=2)
    assert_array_equal(out.ravel(), range(256))
    report = finding(hopper.copies.hands_over, tiles, x, np.zeros(1, "i4"), out, False, grid=2)
    assert f"{line('copies', 'produce')}, since no proxy fence" in report


MAP_FENCES = enumerators("copies.cu", "MapFences")


@pytest.mark.parametrize("fences", MAP_FENCES)
def test_a_changed_map_needs_its_own_fences(hopper, passes, finding, tiles, x, out, fences):
    memory = hopper.runtime.Buffer(256, "uint8")
    call = hopper.copies.hands_over_map, tiles, memory, out, MAP_FENCES.index(fences)
    if fences == "BOTH":
        passes(*call, grid=2)
        assert_array_equal(out, x[:8])
    else:
        report = finding(*call, grid=2)
        assert f"{line('copies', 'copy of the map')}, since no proxy fence lies between" in report
        assert "fence.proxy.tensormap::generic.acquire on its address" in report


def test_a_wait_for_the_reads_is_none_for_the_writes(hopper, finding, tiles, x, out):
    report = finding(hopper.copies.stores, tiles, x, out, 0, FENCES.index("BY_WRITER"), True)
    assert line("copies", "read back") in report
    assert "with no .read" in report


def test_bulk_groups_end_in_order(hopper, passes, finding, tiles, x):
    passes(hopper.copies.overwrites, tiles, 0, block=1)
    assert (x == 1).all()
    assert line("copies", "reuse") in finding(hopper.copies.overwrites, tiles, 1, block=1)


def test_lanes_that_make_the_same_store(hopper, passes, finding, tiles, x):
    passes(hopper.copies.stores_together, tiles, 0, strict=False)
    assert (x[:8] == 1).all()
    for step, strict in [(0, True), (1, False)]:
        report = finding(hopper.copies.stores_together, tiles, step, strict=strict)
        assert "races with a bulk copy's write by thread (0, 0, 0)" in report


def test_reductions_are_atomic(hopper, passes, tiles, x):
    wanted = x[:8] + 500 + 20
    hopper.copies.adds(tiles, grid=500)
    passes(hopper.copies.adds, tiles, grid=20)
    assert_array_equal(x[:8], wanted)


# ---- wgmma

MISTAKES = enumerators("products.cu", "Mistake")


@pytest.fixture
def sums():
    return np.zeros(128, "f4")


@pytest.fixture
def multiplies(hopper, sums):
    def multiplies(mistake, **options):
        ones = np.ones(8, "f2").view("u4")
        hopper.products.multiplies(ones, sums, MISTAKES.index(mistake), **options)

    return multiplies


@pytest.mark.parametrize(
    ("mistake", "text", "mark"),
    [
        ("NO_FENCE", "since no proxy fence lies between them", "fill"),
        ("NO_BARRIER", "must first wait for that one, at a barrier", "fill"),
        ("NO_WAIT", "a use of an accumulator races with the wgmma", "total"),
        ("OVERWRITE", "races with a wgmma's read", "overwrite"),
    ],
)
def test_a_race_with_a_product(finding, multiplies, mistake, text, mark):
    report = finding(multiplies, mistake)
    assert text in report
    assert line("products", mark) in report
    assert line("products", "product") in report


def test_an_accumulator_is_right_without_its_wait_as_ptxas_makes_it(multiplies, sums):
    multiplies("NO_WAIT")
    assert (sums == 32).all()


def test_accumulators_that_live_in_memory(hopper, passes, finding, sums):
    passes(hopper.products.calls_a_helper, sums, False)
    assert (sums == 64).all()
    report = finding(hopper.products.calls_a_helper, sums, True)
    assert "a wgmma's read" in report
    assert line("products", "refill in the helper") in report


def test_an_early_store_in_the_products_own_macro(hopper, finding, sums):
    assert "a use of an accumulator races" in finding(hopper.products.stores_in_a_macro, sums)


def test_cp_async_needs_no_proxy_fence_unless_strict(passes, finding, multiplies, sums):
    passes(multiplies, "BY_CP_ASYNC", strict=False)
    assert (sums == 32).all()
    assert "no proxy fence" in finding(multiplies, "BY_CP_ASYNC", strict=True)


def test_one_thread_may_free_what_its_warpgroup_read_before_a_product(passes, finding, multiplies):
    passes(multiplies, "READ_BEFORE", strict=False)
    assert line("products", "early read") in finding(multiplies, "READ_BEFORE", strict=True)


def test_only_a_product_that_was_waited_for_frees_it(hopper, passes, finding, sums):
    passes(hopper.products.reads_between, sums, True, strict=False)
    report = finding(hopper.products.reads_between, sums, False)
    assert line("products", "read of the scale") in report


def test_a_product_that_cannot_be_made(fault, multiplies):
    assert "give wgmma different descriptors" in fault(multiplies, "OWN_DESCRIPTORS")
    assert "must all make the same wgmma" in fault(multiplies, "OWN_SCALE")
    assert "committed different numbers of groups" in fault(multiplies, "OWN_COMMIT")
    assert "wgmma can never be passed, since too few threads" in fault(multiplies, "ONE_WARP")
    assert "is out of bounds: tile has 4096 elements" in fault(multiplies, "BEYOND")
    assert "the block has only 64 from thread 0 on" in fault(multiplies, "NONE", block=64)


def test_groups_of_products_end_in_order(hopper, passes, finding, sums):
    passes(hopper.products.overlaps, sums, False)
    assert (sums == 40 * 16).all()
    assert line("products", "too soon") in finding(hopper.products.overlaps, sums, True)


# ---- Clusters

FIRST, MIDDLE, LAST = 1, 2, 4  # syncs


@pytest.mark.parametrize("cluster", [None, (1, 1, 1), (2, 3, 1), (4, 1, 2)])
def test_each_block_knows_its_place(hopper, cluster):
    grid, size = np.array([4, 6, 2]), np.array(cluster or (1, 1, 1))
    found = np.zeros((48, 12), "u4")
    hopper.clusters.places(found, grid=(4, 6, 2), cluster=cluster)
    for row, (z, y, x) in zip(found, itertools.product(*map(range, grid[::-1])), strict=True):
        which, within = np.divmod([x, y, z], size)
        rank = np.ravel_multi_index(within[::-1], size[::-1])
        assert list(row) == [*which, *within, *grid // size, rank, size.prod(), bool(cluster)]


@pytest.mark.parametrize("size", [1, 4, 16])
def test_a_histogram_in_distributed_shared_memory(hopper, passes, size):
    values = np.random.default_rng(0).integers(0, 32 * size, 32 * 48, "i4")
    counts, launch = np.zeros(32 * size, "i4"), {"grid": 48, "cluster": size}
    hopper.clusters.histogram(values, counts, FIRST | MIDDLE, **launch)
    passes(hopper.clusters.histogram, values, counts, FIRST | MIDDLE, **launch)
    assert_array_equal(counts, 2 * np.bincount(values, minlength=32 * size))


def test_a_peer_that_may_not_have_started_or_has_exited(hopper, fault, finding):
    values, counts = np.repeat(np.int32([32, 0]), 32), np.zeros(64, "i4")
    report = finding(hopper.clusters.histogram, values, counts, MIDDLE, grid=2, cluster=2)
    assert "of block (1, 0, 0) may come before that block has started" in report
    assert line("clusters", "count") in report
    report = fault(hopper.clusters.reads_peer, counts, 1, 0, FIRST, grid=2)
    assert f"{line('clusters', 'peek')}: the shared memory of block" in report
    assert "is used after that block has exited" in report


def test_a_peer_that_only_happens_to_be_alive(hopper, finding):
    hopper.clusters.writes_peer(np.zeros(1, "i4"), grid=2)
    report = finding(hopper.clusters.writes_peer, np.zeros(1, "i4"), grid=2)
    assert f"{line('clusters', 'poke')}: a write of the shared memory of block (1, 0, 0)" in report
    assert f'add "race:{line("clusters", "poke")}" to `suppress`' in report


def test_a_relaxed_barrier_keeps_a_peer_alive_and_orders_no_memory(hopper, passes, finding):
    found = np.zeros(4, "i4")
    passes(hopper.clusters.reads_peer, found, 1, 5, FIRST | LAST, grid=4)
    assert list(found) == [105, 5, 305, 205]
    report = finding(hopper.clusters.reads_peer, found, 1, 5, MIDDLE | LAST, grid=4)
    assert (
        "a read of own[5] in shared memory races with a write by thread (5, 0, 0) of bl" in report
    )
    assert "Put a sync of the cluster between them" in report


def test_the_bounds_of_a_peers_memory(hopper, fault):
    def reading(step, index):
        return fault(
            hopper.clusters.reads_peer, np.zeros(2, "i4"), step, index, FIRST | LAST, grid=2
        )

    assert "a read of 4 bytes at own[32] is out of bounds" in reading(1, 32)
    assert "and the cluster has 2 blocks" in reading(2, 0)


def test_st_async(hopper, passes, fault, finding):
    found = np.zeros(2, "i4")
    passes(hopper.clusters.sends, found, 1, True, grid=2)
    assert list(found) == [2, 1]
    assert "races with an asynchronous store" in finding(
        hopper.clusters.sends, found, 1, False, grid=2
    )
    assert "its mbarrier is in another" in fault(hopper.clusters.sends, found, 0, True, grid=2)


def test_the_scope_of_a_cluster(hopper, passes, finding):
    passes(hopper.clusters.counts_in_scope, total := np.zeros(1, "i4"), grid=2)
    assert total == 64
    report = finding(hopper.clusters.counts_in_scope, total, grid=4)
    assert "block (2, 0, 0)" in report
    assert "Give both the device's" in report


@pytest.mark.parametrize(
    ("how", "text"),
    [
        (0, "arrives at the cluster's barrier twice"),
        (1, "the cluster's barrier can never be passed"),
        (2, "can never be passed, since thread (16, 0, 0) waits in __syncthreads"),
        (3, "a write goes to own in the block of rank 1, which only an address in .shared::clus"),
        (4, "a read goes to own in the block of rank 1"),
        (5, "a read goes to own in the block of rank 1"),
    ],
)
def test_a_misuse_of_a_cluster(hopper, fault, how, text):
    assert text in fault(hopper.clusters.misuses, how, grid=2, device="cpu")


def test_threads_that_have_exited_take_no_part(hopper, passes):
    passes(hopper.clusters.syncs_with_fewer, total := np.zeros(1, "i4"), grid=4)
    assert total == 128


@pytest.mark.parametrize(
    ("kernel", "options", "text"),
    [
        ("any_cluster", {"grid": 2}, "is declared __cluster_dims__"),
        ("any_cluster", {"grid": 3, "cluster": 2}, "is not a multiple of the cluster"),
        ("syncs_with_fewer", {"grid": 3}, "is not a multiple of the cluster"),
        ("syncs_with_fewer", {"grid": 4, "cluster": 4}, "differs from the kernel's __cluster_dims"),
        ("few_blocks", {"grid": 8, "cluster": 8}, "8 blocks is more than the 4"),
        ("too_many_blocks", {"grid": (8, 8)}, "8 x 8 x 1 is more than 16 blocks"),
    ],
)
def test_a_launch_that_a_gpu_would_refuse(hopper, kernel, options, text):
    with pytest.raises(ValueError, match=text):
        getattr(hopper.clusters, kernel)(np.zeros(1, "i4"), **options)
