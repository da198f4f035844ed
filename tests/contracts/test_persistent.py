"""What persistent kernels need of the manifest: the device's figures, scratch, fills and sizes."""

import gc
import math
import re
import struct
import weakref

import ml_dtypes
import numpy as np
import pytest

from tests.arrays import InterfaceArray
from tests.project import run_bare

SMS = 10  # on each of the test driver's GPUs, which hold 2,048 threads and 32 blocks each


def number(data):
    return int.from_bytes(data, "little", signed=True)


@pytest.mark.parametrize(
    ("n", "options", "blocks"),
    [
        (64, {}, 2),
        (10**5, {}, 32 * SMS),
        (10**5, {"BLOCK": 128}, 16 * SMS),
        (10**5, {"block": 1024}, 2 * SMS),
        (10**5, {"shared": 100_000}, 2 * SMS),  # which needs the opt-in first
    ],
)
def test_a_grid_fills_the_device(c, driver, n, options, blocks):
    x = c.runtime.Buffer(n, "float32")
    for _ in range(3):
        c.queue(x, **options)
        assert driver.launch().grid == (blocks, 1, 1)
    assert c.queue._hits == 2


def test_a_block_that_no_sm_holds_is_no_empty_grid(c):
    with pytest.raises(ValueError, match="shared: 300000 dynamic and 8 static bytes are more"):
        c.queue(c.runtime.Buffer(64, "float32"), shared=300_000)


def test_sm_count_reaches_rules_shapes_and_an_argument_of_its_name(c, driver):
    for n, split in ((SMS - 1, 4), (SMS, 1)):
        sums = c.partials(c.runtime.Buffer(n, "float32", device=1))
        launch = driver.launch()
        assert (sums.shape, launch.grid[0], number(launch.arguments[4])) == ((SMS,), SMS, SMS)
        assert launch.symbol == c.partials.variant(SPLIT=split).symbol
    assert c.partials(c.runtime.Buffer(4, "float32"), sm_count=3).shape == (3,)


def test_a_dry_run_with_no_gpu_plays_an_h100(contracts_site):
    script = """
        import contracts as c
        with c.runtime.dry_run() as run:
            print(c.partials(((100,), "float32")).shape, c.queue(((10**6,), "float32")).shape)
        print([(each.variant.name, each.grid[0]) for each in run.launches])
    """
    assert run_bare(script, [contracts_site]).splitlines() == [
        "(132,) (1000000,)",
        "[('partials[SPLIT=4]', 132), ('queue[BLOCK=32]', 132)]",
    ]


def test_results_on_the_cpu_pass_the_sanitizer(c):
    x = np.arange(1000, dtype="f4")
    with c.runtime.sanitize():
        np.testing.assert_array_equal(c.queue(x), 2 * x + 5)
        sums = c.partials(x)  # which leaves half of its "empty" scratch unwritten
    np.testing.assert_array_equal(sums, [x[sm::16].sum() for sm in range(16)])


def test_scratch_is_filled_for_each_launch_and_is_not_returned(c, driver):
    x, stream = c.runtime.Buffer(100, "float32"), driver.stream()
    step = c.queue.bind(x, stream=stream)
    for _ in range(4):
        assert step().shape == (100,)
        *memsets, launch = driver.events("memset", "launch")
        filled = [(each.address, each.size, each.stream) for each in memsets]
        addresses = map(number, launch.arguments[2:4])
        assert filled == list(zip(addresses, (4, 16), (stream, stream), strict=True))
    assert step._hits == 2


def test_scratch_that_a_call_gives_is_checked_and_left_alone(c, driver):
    x, visits = c.runtime.Buffer(100, "float32"), c.runtime.Buffer(4, "int32")
    c.queue(x, visits=visits)
    assert [event.size for event in driver.events("memset")] == [4]
    with pytest.raises(ValueError, match="visits: dimension 0 is 4, but tiles is 1"):
        c.queue(x, visits=visits, BLOCK=128)


def test_scratch_is_freed_with_the_call(c, driver):
    x = InterfaceArray(driver, (100,))
    held = weakref.ref(x)
    gc.disable()
    try:
        with c.runtime.profile():  # which keeps the call in Python
            c.queue(x)
        del x
        assert held() is None
    finally:
        gc.enable()


def test_a_graph_fills_the_scratch_at_each_replay(c, driver):
    x, stream = c.runtime.Buffer(100, "float32"), driver.stream()
    c.runtime.preload()
    with driver.capturing(stream) as graph:
        c.queue(x, stream=stream)
    for _ in range(2):
        driver.events()
        driver.replay(graph, stream)
        calls = [event.call for event in driver.events("memset", "launch")]
        assert calls == ["memset", "memset", "launch"]


@pytest.mark.usefixtures("no_garbage")
def test_a_graph_keeps_the_scratch_of_a_bound_launch_that_is_dropped(c, driver):
    x, y = (c.runtime.Buffer(100, "float32") for _ in range(2))
    stream = driver.stream()
    captured, other = (c.queue.bind(x, y, stream=stream) for _ in range(2))
    for _ in range(3):
        captured(), other()
    assert captured._hits == 1
    with driver.capturing(stream):
        captured()
    gc.collect()
    driver.events()
    del captured
    gc.collect()
    assert driver.events("free") == []
    del other
    gc.collect()
    assert len(driver.events("free")) == 2


@pytest.mark.parametrize(("default", "winner"), [(32, 128), (128, 32)])
def test_each_of_the_tuners_candidates_has_scratch_of_its_own_size(c, driver, default, winner):
    c.queue._selection.defaults = {"BLOCK": default}
    for variant in c.queue.variants:
        block = variant.params["BLOCK"]
        # Each leaves other values in its scratch, which is no wrong result.
        driver.script(variant.symbol, block, 1 if block == winner else 2, adds=(2, block))
    x = c.runtime.Buffer(1024, "float32")
    with c.runtime.autotune() as tuning:
        c.queue(x)
    assert [result.get("fault") for result in tuning.results] == [None, None]
    driver.events()
    for _ in range(3):
        c.queue(x)
        _, visits, launch = driver.events("memset", "launch")
        assert (launch.block[0], visits.size) == (winner, 4 * 1024 // winner)
        assert visits.address == number(launch.arguments[3])
    assert c.queue._hits == 2


def test_a_candidates_time_includes_the_fill_of_its_scratch(c, driver):
    x = c.runtime.Buffer(5000, "float32")
    with c.runtime.autotune(again=True):
        c.queue(x)
    calls = " ".join(event.call for event in driver.events("record", "memset", "launch"))
    timed = re.findall(r"record (.*?) record", calls)
    assert len(timed) >= 6 and set(timed) == {"memset memset launch"}


@pytest.mark.parametrize(
    ("device", "options", "expected"),
    [(0, {}, True), (1, {}, False), (0, {"dependent": False}, False)],
)
def test_dependent_applies_from_sm_90(c, driver, device, options, expected):
    x = c.runtime.Buffer(100, "float32", device=device)
    step = c.queue.bind(x, **options)
    for _ in range(3):
        c.queue(x, **options), step()
    assert [launch.dependent for launch in driver.events("launch")] == [expected] * 6


def test_older_ptx_is_never_launched_as_dependent(project, driver, fresh_import):
    project.kernel(settings="block = 1\ngrid = 1\ndependent = true", targets=["compute_80", "120"])
    said = project.run("build").stderr
    assert "kernels.toml:8" in said and "on sm_120 never waits" in said
    fresh_import("build", "pkg").k(None, 0)
    launch = driver.launch()
    assert (launch.device, launch.dependent) == (0, False)


@pytest.mark.parametrize("device", [0, "cpu"])
def test_a_number_fills_an_output_of_any_width(c, device):
    for count in (3, 0, 1, 1000, 7):
        a, b, complexes, d, e, f = (out.tobytes() for out in c.fills(count=count, device=device))
        assert (a, b) == (struct.pack("h", 258) * count, struct.pack("q", -2) * count)
        assert (complexes, d) == (struct.pack("2d", 1.5, 0) * count, b"\1" * count)
        assert np.isnan(np.frombuffer(e, ml_dtypes.bfloat16)).sum() == count
        assert f == struct.pack("3i", -1, -1, -1)
    assert c.fills._hits == (4 if device == 0 else 0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_size_is_a_keyword(c, dtype):
    x = np.array([3, -1, 2], dtype)
    assert c.largest(x, buckets=2).tolist() == [3, -1]
    assert c.largest(x, buckets=4).tolist() == [3, -1, 2, -math.inf]
    assert c.largest(x[:0], buckets=2).tolist() == [-math.inf] * 2  # with no launch
    assert c.largest(x, np.full(1, 7, dtype)).tolist() == [7]
    assert c.fills(count=1, extra=4, device="cpu")[5].shape == (5,)


def test_one_function_serves_tables_with_and_without_a_size(project, driver, fresh_import):
    sizes = "block = 1\ngrid = 1\n"
    other = f'[kernels.plain]\nsource = "k.cu"\nentry = "k"\n{sizes}'
    settings = f'shapes = {{ x = ["count"] }}\noutputs = {{ x = "empty" }}\n{sizes}{other}'
    project.kernel(settings=settings).build()
    package = fresh_import("build", "pkg")
    package.plain(package.k(n=1, count=5), 2)
    assert [number(launch.arguments[1]) for launch in driver.events("launch")] == [1, 2]


def test_a_wrong_size(c):
    x = np.ones(3, "f4")
    for named, error, text in [
        ({}, TypeError, "buckets: no array gives its value. Pass best as an array, or buckets"),
        ({"buckets": -1}, ValueError, "a whole number from 0, but buckets is -1 in this call"),
        ({"buckets": 2.0}, TypeError, r"buckets \(size\): expected an integer"),
        ({"buckets": 2, "best": x.copy()}, ValueError, "dimension 0 is 3, but buckets is 2"),
    ]:
        with pytest.raises(error, match=text):
            c.largest(x, **named)


@pytest.mark.parametrize("origin", [(7, ...), [7, ...], {"x": 7}])
def test_the_members_of_vectors_and_a_null_pointer(c, driver, origin):
    for rows in (2, 3, 4):
        c.image(c.runtime.Buffer((rows, 5), "float32"), window={"origin": origin, "gain": 1.0})
        _, bias, _, grid, window = driver.launch().arguments
        assert (number(bias), struct.unpack("3I", grid)) == (0, (5, rows, 5 * rows))
        assert struct.unpack_from("2i", window) == (7, 100 * rows)
    assert c.image._hits == 2


def test_a_call_may_give_those_too(c):
    x, window = np.ones((2, 3), "f4"), ((1, 2), 2.0)
    y = c.image(x, np.arange(3, dtype="f4"), grid_=(3, 2, 10), window=window)
    assert y.tolist() == [[15, 16, 17]] * 2
    with pytest.raises(ValueError, match="x: dimension 1 is 3, but grid_.x is 4 in this call"):
        c.image(x, grid_=np.array([4, 2, 0]), window=window)
    with pytest.raises(TypeError, match="field origin: item 0: it needs a value"):
        c.image(x, window={"gain": 1.0})
    with pytest.raises(TypeError, match="it has no member 'w'; its members are x, y, z"):
        c.image(x, grid_={"w": 1}, window=window)


def test_the_docstrings(c):
    assert "visits: scratch (5), allocated if it is left out" in c.queue.__doc__
    assert "buckets: a size of what is allocated" in c.largest.__doc__
    assert "Returns best (-inf)" in c.largest.__doc__
    assert "d: an array, for a tensor map with box = [BM, 8]" in c.gemm.__doc__


def test_an_output_is_filled_though_only_the_winners_grid_is_empty(project, driver, fresh_import):
    settings = """
        entry = "k<{{ B }}>"
        params = { B = [32, 128] }
        tune = ["B"]
        tune_key = ["n"]
        shapes = { x = ["n"], y = [] }
        outputs = { y = 7 }
        block = "B"
        grid = "n // B"
    """
    project.kernel("template <int> __global__ void k(const int* x, int* y, int n) {}", settings)
    project.build()
    package = fresh_import("build", "pkg")
    for variant in package.k.variants:
        driver.script(variant.symbol, variant.params["B"], 1 / variant.params["B"])
    with package.runtime.autotune():
        package.k(package.runtime.Buffer(128, "int32"))
    driver.events()
    assert package.k(package.runtime.Buffer(64, "int32")).to_numpy() == 7
    assert not driver.events("launch")


def test_an_empty_call_needs_no_block_for_its_occupancy(project, driver, fresh_import):
    grid = "min(n, sm_count * blocks_per_sm)"
    project.kernel(settings=f'block = "n"\ngrid = "{grid}"').build()
    package = fresh_import("build", "pkg")
    package.k(None, 0)
    with pytest.raises(ValueError, match="block: x is 2000"):
        package.k(None, 2000)
    assert not driver.events("launch")
