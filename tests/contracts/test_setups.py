"""The key `setup`, with which host code makes a kernel's parameters and its launch."""

import random
import struct

import numpy as np
import pytest

from tests.arrays import InterfaceArray
from tests.conftest import built_site
from tests.contracts.test_tensor_maps import decoded
from tests.cpu.gpu_suite import passes_on_cpu
from tests.fast_path.differential import by_plan, outcome
from tests.project import run_bare
from tests.toolkit import needs_setups

pytestmark = needs_setups

SMS = 10  # on each of the test driver's GPUs
FLOAT32 = 7  # a CUtensorMapDataType


@pytest.fixture(scope="module")
def setups_site(tmp_path_factory):
    return built_site(tmp_path_factory, "tests/gpu/kernels/setups")


@pytest.fixture
def s(setups_site, driver, fresh_import):
    return fresh_import(setups_site, "setups")


def test_a_call_takes_the_setups_arguments(s):
    expected = "(float* y, const float* x, int n, short shift, Fault fault)"
    assert str(s.scale.variant().signature) == expected
    assert s.scale.variant().metadata["setup"] == "host::prepare<32>"
    assert "The host function host::prepare<{{ BLOCK }}> makes its launch" in s.scale.__doc__


def test_it_makes_the_parameters_and_the_sizes(s, driver):
    for n, blocks in ((100, 4), (10**5, SMS), (33, 2)):
        x = s.runtime.Buffer(n, "float32")
        y = s.scale(x=x, shift=n % 7)
        launch = driver.launch()
        params, offset = launch.arguments
        assert struct.unpack_from("QQif", params) == (x.address, y.address, n, 2)
        assert (launch.grid, launch.block, offset) == ((blocks, 1, 1), (32, 1, 1), bytes([n % 7]))
    assert s.runtime.fast_path_info(s.scale) == {"hits": 2, "misses": 1, "reason": ""}


def test_results_on_the_cpu_pass_the_sanitizer(s):
    x = np.arange(1000, dtype="f4")
    with s.runtime.sanitize():
        np.testing.assert_array_equal(s.scale(x=x, shift=3), 1 + 2 * x + 3)


def test_its_maps_are_those_of_the_manifest(s, driver):
    x, y = s.runtime.Buffer((3, 7, 36), "float32"), s.runtime.Buffer((3, 7, 36), "float32")
    s.doubled(x, y), s.mapped(x, y), s.doubled(x, y), s.mapped(x, y)
    first, *others = ((e.grid, e.block, e.arguments) for e in driver.events("launch"))
    assert others == [first] * 3


def test_the_gpu_suites_tests_pass_on_the_cpu(setups_site):
    assert passes_on_cpu(setups_site, "test_setups.py", AOTC_SANITIZE="1") == 3


def test_it_may_encode_maps(s, driver):
    out = s.runtime.Buffer((), "float32")
    for rows in (2, 4, 6):
        x = s.runtime.Buffer((rows, 64), "float32")
        s.tiles(x, out, box_rows=128, cluster_=2)
        launch = driver.launch()
        expected = x.address, (64, rows), (256,), (32, 128), (1, 1), (FLOAT32, 0, 3, 0, 0)
        assert decoded(launch.arguments[0]) == expected
        assert (launch.grid, launch.cluster, launch.shared) == ((rows, 2, 1), (2, 1, 1), 65536)
    assert s.tiles._hits == 2


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("refuse", r"scale\[BLOCK=32\]: host::prepare<32>: no, thank you"),
        ("raise_", "it threw: out of ideas"),
        ("fail", "setups.cu:32: assertion failed: fault != Fault::fail"),
        ("forget", "it did not set launch.block"),
        ("widen", "host::prepare<32>: block: x is 2048"),
    ],
)
def test_a_setup_that_fails(s, driver, fault, text):
    x, fault = s.runtime.Buffer(100, "float32"), s.scale.Fault[fault]
    s.scale(x=x, fault=s.scale.Fault.none)
    driver.events()
    with pytest.raises(ValueError, match=text):
        s.scale(x=x, fault=fault)
    assert driver.events("launch", "memset") == []
    (problem,) = s.runtime.validate(s.scale, x=x, fault=fault)
    assert text.rpartition(": ")[2] in problem


def test_a_wrong_map_states_the_rule(s, driver):
    x, out = s.runtime.Buffer((4, 6), "float32"), s.runtime.Buffer((), "float32")
    with pytest.raises(ValueError, match="describe: tensor map 1: array: each outer stride must"):
        s.tiles(x, out)
    with pytest.raises(ValueError, match=r"grid: \(4, 2, 1\) is not a multiple of the cluster"):
        s.tiles(s.runtime.Buffer((4, 8), "float32"), out, cluster_=3)


def test_blackwell_is_not_told_that_a_small_array_is_large(s, driver):
    out = s.runtime.Buffer((), "float32", device=2)
    for rows in (512, 511, 1024, 8):
        s.tiles(s.runtime.Buffer((rows, 64), "float32", device=2), out)
    flags = [each.arguments[0][85 // 8] >> 85 % 8 for each in driver.events("launch")]
    assert (flags, s.tiles._hits) == ([1, 0, 1, 0], 3)


def test_an_empty_grid_only_fills(s, driver):
    x = s.runtime.Buffer(3, "float32")
    step = s.scale.bind(x=x, fault=s.scale.Fault.skip)
    assert driver.events("memset") == []
    for y in (s.scale(x=x, fault=s.scale.Fault.skip), step()):
        assert y.to_numpy().tolist() == [1, 1, 1]
    assert [event.call for event in driver.events("memset", "launch")] == ["memset"] * 2


def test_options_overrule_it(s, driver):
    x = s.runtime.Buffer(100, "float32")
    for _ in range(2):
        s.scale(x=x, fault=s.scale.Fault.forget, block=64, grid=3)
        launch = driver.launch()
        assert (launch.grid, launch.block) == ((3, 1, 1), (64, 1, 1))


def test_bind_and_graph_capture(s, driver):
    x, out, stream = (
        s.runtime.Buffer((4, 64), "float32"),
        InterfaceArray(driver, ()),
        driver.stream(),
    )
    s.tiles(x, out, stream=stream)
    expected = driver.launch()
    step = s.tiles.bind(x, out, stream=stream)
    with driver.capturing(stream) as graph:
        step(), step(), step(), s.tiles(x, out, stream=stream)
    driver.events()
    driver.replay(graph, stream)
    replayed = [(each.grid, each.shared, each.arguments) for each in driver.events("launch")]
    assert replayed == [(expected.grid, expected.shared, expected.arguments)] * 4
    assert step._hits == 1


def test_the_tuner_runs_each_candidates_setup(s, driver):
    for variant in s.scale.variants:
        block = variant.params["BLOCK"]
        driver.script(variant.symbol, block, 1 if block == 128 else 2)
    x = s.runtime.Buffer(256, "float32")
    with s.runtime.autotune() as tuning:
        s.scale(x=x)
    assert [result.get("fault") for result in tuning.results] == [None, None]
    driver.events()
    for _ in range(3):
        s.scale(x=x)
        launch = driver.launch()
        assert (launch.grid[0], launch.block[0]) == (2, 128)


def test_a_dry_run_with_no_gpu_runs_it(setups_site):
    script = """
        import setups as s
        with s.runtime.dry_run() as run:
            print(s.scale(x=((10**6,), "float32")).shape)
            s.tiles(((4, 64), "float32"), ((), "float32"))
            try:
                s.tiles(((4, 6), "float32"), ((), "float32"))
            except ValueError as error:
                print(error)
        print([(each.grid, each.shared) for each in run.launches])
    """
    shape, error, launches = run_bare(script, [setups_site]).splitlines()
    assert (shape, launches) == ("(1000000,)", "[((132, 1, 1), 0), ((4, 2, 1), 4096)]")
    assert "each outer stride must be a multiple of 16 bytes" in error


def test_a_dry_run_gives_an_output_an_address_whatever_allocated_it(s):
    with s.runtime.dry_run() as run:  # `prepare` refuses a null output
        assert s.scale(x=np.ones(64, "f4"), device=0).shape == (64,)
    assert run.launches[0].grid == (2, 1, 1)


def test_the_fast_path_agrees_with_python(s, driver):
    pick, out = random.Random(1).choice, s.runtime.Buffer((), "float32")
    shapes = [(rows, cols) for rows in (0, 1, 2, 4, 6) for cols in (6, 32, 64)]
    arrays = [s.runtime.Buffer(shape, "float32") for shape in shapes]
    launched = 0
    for _ in range(300):
        of_tiles = {"box_rows": pick([8, 8, 128, 257]), "cluster_": pick([1, 1, 2, 3, 17])}
        of_scale = {"shift": pick([0, 5, 2**15]), "fault": pick([0] * 6 + [*s.scale.Fault])}
        kernel, named = pick([(s.tiles, of_tiles | {"out": out}), (s.scale, of_scale)])
        named |= {"x": pick(arrays), **pick([{}] * 8 + [{"grid": 6}, {"dependent": True}])}
        found = outcome(driver, [], kernel, **named)
        assert found == outcome(driver, [], by_plan(kernel), **named), named
        launched += not found[0]
    assert s.tiles._hits > 10 and s.tiles._hits + s.scale._hits > launched / 2
