"""What the loader sends is what a kernel sees."""

import asyncio
import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture
def total(probes):
    return probes.runtime.to_device(np.zeros(1, "i4"))


@pytest.fixture
def hopper(probes):
    if probes.runtime.devices()[0].capability < 90:
        pytest.skip("needs sm_90")


def test_values(probes):
    out, weight = probes.runtime.Buffer(9, "float64"), probes.runtime.to_device(np.float32([0.25]))
    ray = probes.values.Ray(id=7, dir=(1, 2, 3, 4), weight=weight)
    probes.values(out, -3, 0.5, ray, 2**63, 1.5, -2.5, True)
    assert out.to_numpy().tolist() == [-3, 0.5, 7, 4, 0.25, 2**63, 1.5, -2.5, 1]


def test_shape(probes):
    out = probes.runtime.Buffer(7, "uint32")
    probes.shape(out, grid=(2, 3, 4), block=(5, 6, 7))
    assert out.to_numpy().tolist() == [2, 3, 4, 5, 6, 7, 1]


def test_ptx(probes, total):
    probes.count_from_ptx(total)
    assert total.to_numpy() == 1


def test_repeated_and_bound_launches(probes, cuda, total):
    step = probes.count.bind(total.address)
    for _ in range(100):
        probes.count(total.address)
        step()
    assert total.to_numpy() == 200


def test_threads_without_a_context(probes, total):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(probes.count, [total] * 200))
    assert total.to_numpy() == 200


def test_every_gpu(probes):
    totals = [
        probes.runtime.to_device(np.zeros(1, "i4"), device=d) for d in probes.runtime.devices()
    ]
    for total in totals:
        probes.count(total)
    assert [total.to_numpy() for total in totals] == [1] * len(totals)


def test_a_constant(probes, total):
    probes.count.globals["step"] = 5
    probes.count(total)
    probes.count.globals["step"] = 1
    assert total.to_numpy() == 5


def test_all_the_shared_memory_there_is(probes):
    values = np.arange(probes.runtime.devices()[0].max_shared // 4, dtype="i4")
    x = probes.runtime.to_device(values)
    probes.reverse(x, len(values))
    np.testing.assert_array_equal(x.to_numpy(), values[::-1])


def test_a_cooperative_launch(probes):
    x = probes.runtime.to_device(np.arange(4, dtype="i4"))
    probes.rotate(x, 4)
    assert x.to_numpy().tolist() == [1, 2, 3, 0]


def test_a_cluster(probes, hopper):
    out = probes.runtime.Buffer(7, "uint32")
    probes.shape(out, grid=(4, 2), block=1, cluster=(2, 2))
    assert out.to_numpy().tolist() == [4, 2, 1, 1, 1, 1, 4]


def test_the_largest_cluster_of_a_kernel(probes, hopper, total):
    with pytest.raises(ValueError, match="8 blocks is more than this kernel's __launch_bounds__"):
        probes.clusters.in_few(total, grid=8, block=1, cluster=8)
    probes.clusters.in_few(total, grid=8, block=1, cluster=4)
    probes.clusters.in_clusters(total, grid=8, block=1, cluster=8)
    assert total.to_numpy() == 16


def test_the_grid_counts_blocks_under_block_size(probes, total):
    probes.count_threads(total, grid=6)
    assert total.to_numpy() == 6 * 32


def test_launches_on_one_buffer_are_ordered_across_streams(probes, total, side_stream):
    for stream in (side_stream, None, side_stream, side_stream, None):
        probes.slowly_double(total, stream=stream)
    assert total.to_numpy() == 31


def test_tuning_on_a_column(probes):
    matrix = probes.runtime.to_device(np.zeros((100, 3), "i4"))
    interface = matrix.__cuda_array_interface__ | {"shape": (100,), "strides": (12,)}
    with probes.runtime.autotune():
        probes.add_to_column(SimpleNamespace(__cuda_array_interface__=interface), 100, 3)
    assert matrix.to_numpy().tolist() == [[1, 0, 0]] * 100


def test_a_dependent_launch(probes, hopper, total):
    probes.count(total)
    probes.count(total, dependent=True)
    assert total.to_numpy() == 2


def test_tensor_maps(probes, hopper):
    runtime, values = probes.runtime, np.arange(1, 2001, dtype="f4").reshape(20, 100)
    x, y = runtime.to_device(values), runtime.to_device(np.zeros_like(values))
    constants = probes.double_tiles.variant().constants
    box = constants["ROWS"], constants["COLS"]
    probes.double_tiles(
        runtime.TensorMap(x, box, readonly=True),
        runtime.TensorMap(y, box),
    )
    np.testing.assert_array_equal(y.to_numpy(), 2 * values)


def test_a_tensor_map_of_a_small_expanded_array(probes, hopper):
    runtime, values = probes.runtime, np.arange(1, 101, dtype="f4")
    row, y = runtime.to_device(values), runtime.to_device(np.zeros((20, 100), "f4"))
    interface = row.__cuda_array_interface__ | {"shape": (20, 100), "strides": (0, 4)}
    x = SimpleNamespace(__cuda_array_interface__=interface)
    constants = probes.double_tiles.variant().constants
    box = constants["ROWS"], constants["COLS"]
    probes.double_tiles(runtime.TensorMap(x, box, readonly=True), runtime.TensorMap(y, box))
    np.testing.assert_array_equal(y.to_numpy(), [2 * values] * 20)


def test_maps_that_the_launch_encodes(probes, hopper):
    for shape in ((20, 100), (3, 7, 36), (9, 64), (20, 100)):
        values = np.arange(1, np.prod(shape) + 1, dtype="f4").reshape(shape)
        doubled = probes.double_arrays(probes.runtime.to_device(values))
        np.testing.assert_array_equal(doubled.to_numpy(), 2 * values)


def test_a_graph_keeps_its_maps(probes, hopper, side_stream, replayed_twice):
    values = np.arange(1, 2001, dtype="f4").reshape(20, 100)
    x, y = probes.runtime.to_device(values), probes.runtime.to_device(np.zeros_like(values))
    probes.runtime.preload()
    with replayed_twice():
        probes.double_arrays(x, y, stream=side_stream)
        probes.double_arrays(y, x, stream=side_stream)
    np.testing.assert_array_equal(x.to_numpy(), 16 * values)


def test_scratch_is_zeroed_for_each_launch(probes, side_stream, replayed_twice):
    x = probes.runtime.to_device(np.zeros(1_000_003, "i4"))
    probes.add_by_queue(x)
    step = probes.add_by_queue.bind(x, stream=side_stream)
    step(), step()
    with replayed_twice():
        step()
    np.testing.assert_array_equal(x.to_numpy(), 5)


def test_scratch_is_freed_after_its_graph(probes, side_stream, replayed_twice):
    x = probes.runtime.to_device(np.zeros(1_000_003, "i4"))
    probes.runtime.preload()
    scratch = []
    for _ in range(5):
        step = probes.add_by_queue.bind(x, stream=side_stream)
        scratch += [weakref.ref(view.owner) for view in step._plan.scratch]
        with replayed_twice():
            step()
            del step
            gc.collect()
        assert scratch[-1]() is not None
        x.to_numpy()
        time.sleep(0.1)  # no call of the driver waits for a destructor
    assert scratch[0]() is None
    np.testing.assert_array_equal(x.to_numpy(), 10)


def test_a_grid_of_all_the_blocks_that_fit(probes):
    sm_count, blocks = probes.runtime.devices()[0].multiprocessors, probes.meet().to_numpy()
    assert blocks >= 4 * sm_count and blocks % sm_count == 0


def test_outputs_are_filled_whatever_their_width(probes):
    fills = np.int8(7), np.int16(258), np.float32(-1.5), np.float64(0.1)
    for count in (1, 5, 100_001):
        for made, fill in zip(probes.bump(count=count), fills, strict=True):
            assert made.to_numpy().tolist() == [fill + 1] + [fill] * (count - 1)


def test_dependent_launches_wait_for_each_other(probes, total):
    for _ in range(10):
        probes.double_after_wait(total)
    assert total.to_numpy() == 1023


def test_graph_capture(probes, total, side_stream, replayed_twice):
    probes.runtime.preload()
    with replayed_twice():
        probes.count(total, stream=side_stream)
    assert total.to_numpy() == 2


@pytest.mark.parametrize("name", ["linked", "linked_ptx"])
def test_a_first_launch_during_a_capture(probes, total, side_stream, replayed_twice, name):
    probes.runtime.close()
    with replayed_twice():
        getattr(probes, name)(total, stream=side_stream)
    assert total.to_numpy() == 10


def test_close_and_launch_again(probes, total):
    for _ in range(3):
        probes.count(total), probes.count(total)
        probes.runtime.close()
    assert total.to_numpy() == 6


def test_a_profile_and_an_awaited_launch(probes, total):
    with probes.runtime.profile() as timings:
        asyncio.run(probes.runtime.execute_async("count", total))
    assert total.to_numpy() == 1
    assert 0 < timings.rows[0].total < 1


def test_repeated_launches_take_the_fast_path_unless_it_is_off(probes, total):
    before = probes.runtime.fast_path_info(probes.count)["hits"]
    for _ in range(10):
        probes.count(total)
    info = probes.runtime.fast_path_info(probes.count)
    assert info["hits"] >= before + 9 or "AOTC_NO_FAST_PATH" in info["reason"], info
    assert total.to_numpy() == 10
