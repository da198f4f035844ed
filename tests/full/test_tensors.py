"""Real `cuda:0` tensors, on the Python path and by both of the fast path's ways to read them."""

import importlib
import struct
import sys
import warnings

import pytest
import torch

from tests.cuda_tensors import exchange_api_with_streams, on_gpu
from tests.fast_path import run_differential


@pytest.fixture(params=["C functions", "methods", "the Python path"])
def fast(request, site, driver, fresh_import, monkeypatch):
    """The package, and whether calls should hit."""
    if request.param == "the Python path":
        monkeypatch.setenv("AOTC_NO_FAST_PATH", "1")
    k = fresh_import(site, "samples")
    libtorch = importlib.import_module("samples.runtime.arrays.libtorch")
    if request.param == "methods":
        monkeypatch.setitem(libtorch._FUNCTIONS, "is_neg", (None, "renamed_in_a_later_release"))
    assert bool(libtorch.load().functions) == (request.param != "methods")
    with driver.primary():
        yield k, request.param != "the Python path"


def tensor(*shape, dtype=torch.float32, address=4096, **where):
    return on_gpu(torch.empty(shape, dtype=dtype), address, **where)


def test_random_calls(differential_sites, driver_folder):
    launched, hits = run_differential(differential_sites, driver_folder, 7, 20_000)
    assert hits > launched / 3


def test_new_tensors_sizes_and_types_all_hit(fast, driver):
    k, should_hit = fast
    for n in range(1, 101):
        dtype, T = [(torch.float32, "float"), (torch.bfloat16, "__nv_bfloat16")][n % 2]
        x, y = tensor(n, dtype=dtype, address=64 * n), tensor(2, n, dtype=dtype, offset=8)
        k.axpy(2.0, x, y, 128 * n)
        launch = driver.launch()
        assert (launch.symbol, launch.grid[0]) == (k.axpy.variant(T=T).symbol, n)
        assert launch.arguments[1:3] == [struct.pack("Q", 64 * n), struct.pack("Q", 4104)]
    assert k.axpy._hits == 98 * should_hit


def test_expressions_read_its_shape_and_strides(fast, driver):
    k, should_hit = fast
    for rows in (3, 5, 7):
        k.rows(on_gpu(torch.empty(rows, 14)[:, : rows + 1], 4096), 4)
        launch = driver.launch()
        assert (launch.grid, launch.block[0]) == ((rows, 14, -(-rows * (rows + 1) // 4)), rows + 1)
    assert k.rows._hits == 2 * should_hit


def nested(layout):
    with warnings.catch_warnings(action="ignore"):  # that it is a prototype
        parts = [torch.zeros(n, dtype=torch.complex64) for n in (2, 3)]
        return torch.nested.nested_tensor(parts, layout=layout)


def lazy(set_bit):
    x = tensor(4, dtype=torch.complex64)
    set_bit(x, True)
    return x


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: lazy(torch._C._set_conj), ValueError, "lazy conjugate or negation"),
        (lambda: lazy(torch._C._set_neg), ValueError, "lazy conjugate or negation"),
        (lambda: tensor(4, dtype=torch.complex64, address=0), TypeError, "has no memory"),
        (lambda: tensor(4, dtype=torch.complex64, address=0, offset=16), TypeError, "no memory"),
        (lambda: tensor(4, dtype=torch.complex64, address=4), ValueError, "not aligned"),
        (lambda: tensor(4, dtype=torch.complex128), TypeError, "not complex128"),
        (
            lambda: on_gpu(torch.empty(2, 3, dtype=torch.complex64).T, 4096),
            ValueError,
            "contiguous",
        ),
        (lambda: torch.empty(4, dtype=torch.complex64), TypeError, "host array"),
        (lambda: torch.empty(4, dtype=torch.complex64, device="meta"), TypeError, "no memory"),
        (lambda: torch.zeros(4, dtype=torch.complex64).to_sparse(), TypeError, "dense tensor"),
        (lambda: nested(torch.strided), TypeError, "nested tensor has no one shape"),
        (lambda: nested(torch.jagged), TypeError, "nested tensor has no one shape"),
    ],
)
def test_a_cached_call_gives_up_no_check(fast, driver, make, error, text):
    k, should_hit = fast
    for _ in range(2):
        k.pointers(*[None] * 8, tensor(4, dtype=torch.complex64), None)
    driver.events()
    with pytest.raises(error, match=f"z.*{text}"):
        k.pointers(*[None] * 8, make(), None)
    assert (driver.events("launch"), k.pointers._hits) == ([], should_hit)


def test_a_write_bumps_the_version_and_a_read_does_not(fast, driver):
    k, should_hit = fast
    x, y = tensor(4), tensor(4)
    step = k.axpy.bind(2.0, x, y, 4)
    assert y._version == 0
    for _ in range(3):
        k.axpy(2.0, x, y, 4), step(), k.runtime.execute("axpy", 2.0, x, y, 4)
        with k.runtime.dry_run():
            k.axpy(2.0, x, y, 4)
    assert (x._version, y._version, k.axpy._hits, step._hits) == (0, 9, 2 * should_hit, should_hit)


def test_a_tensor_from_inference_mode_has_no_version_to_bump(fast, driver):
    k, should_hit = fast
    with torch.inference_mode():
        x, moved = tensor(4), tensor(4)
    moved.data = tensor(4)  # as `Module.to` does; it is now an ordinary tensor with no counter
    for each in (tensor(4), x, moved):
        k.gain(each, 1.0, 0, 0)
    assert (len(driver.events("launch")), k.gain._hits) == (3, 2 * should_hit)


def test_one_whose_data_is_from_inference_mode_keeps_its_counter(fast, driver):
    k, _ = fast
    x = tensor(4)
    with torch.inference_mode():
        data = tensor(4)
    x.data = data
    for _ in range(3):
        k.gain(x, 1.0, 0, 0)
    assert (x.is_inference(), x._version) == (True, 3)


def test_a_bound_launch_follows_a_change_of_layout(fast, driver):
    k, _ = fast
    x, y = tensor(3, 5), tensor(3, 5)
    step, dense = k.rows.bind(x, 4), k.gain.bind(y, 1.0, 0, 0)
    for _ in range(3):
        for _ in range(3):
            step(), k.rows(x, 4)
            bound, called = driver.events("launch")
            assert bound == called and bound.grid[:2] == (x.shape[0], x.stride(0))
        x.t_()
    dense(), dense(), dense(), y.t_()
    with pytest.raises(ValueError, match="gain: x.*contiguous"):
        dense()


def test_a_bound_launch_never_trades_its_outputs_for_others(s):
    x = torch.ones(2)
    step = s.square.bind(x)
    y = step()
    x.resize_(1)
    with pytest.raises(ValueError, match="square: an array's layout has changed since bind"):
        step()
    x.resize_(2).fill_(3)
    assert step() is y and y.tolist() == [9, 9]


def test_a_failed_self_test_gives_the_slower_way_and_says_so(k, driver, monkeypatch):
    libtorch = importlib.import_module("samples.runtime.arrays.libtorch")
    # As if a release kept the name of a function, and changed its meaning.
    monkeypatch.setitem(libtorch._FUNCTIONS, "is_neg", libtorch._FUNCTIONS["is_conj"])
    for _ in range(3):
        k.gain(tensor(4), 1.0, 0, 0)
    info = k.runtime.fast_path_info(k.gain)
    assert info["hits"] == 2 and "Python methods, which is slower" in info["reason"]
    assert info["reason"].endswith("failed aotc's self-test (is_neg)")


def test_a_release_that_nobody_has_seen_keeps_the_quick_way(k, driver, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "9.0.0")
    with torch.inference_mode(), torch.device("meta"):  # neither may disturb the self-test
        x = on_gpu(torch.empty(4, device="cpu"), 4096)
        k.gain(x, 1.0, 0, 0), k.gain(x, 1.0, 0, 0)
    assert k.runtime.fast_path_info(k.gain) == {"hits": 1, "misses": 1, "reason": ""}


def test_autograd_notices_a_write(p):
    w, x = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (w * x).sum()
    p.axpy(9.0, torch.ones(4), x, 4)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


REACHED = """
    struct Buffers { const float* input; float* output; };
    __constant__ Buffers buffers;
    __global__ void k(int at) { buffers.output[at] = buffers.input[at]; }
"""


@pytest.mark.parametrize("no_fast_path", ["", "1"])
def test_a_write_through_a_variable_bumps_the_version(
    project, driver, fresh_import, monkeypatch, no_fast_path
):
    monkeypatch.setenv("AOTC_NO_FAST_PATH", no_fast_path)
    project.kernel(REACHED, "grid = 1\nblock = 1", targets=["compute_80"]).build()
    pkg, x, y = fresh_import("build", "pkg"), tensor(4), tensor(4)
    with driver.primary():
        step = pkg.k.bind(0)

        def launch_six_times():
            for _ in range(3):
                pkg.k(0), step()

        launch_six_times()
        pkg.k.globals["buffers"] = {"input": x, "output": y}
        hits = pkg.k._hits
        launch_six_times()
        assert pkg.k._hits - hits == (0 if no_fast_path else 2)
        with pkg.runtime.dry_run():
            pkg.k(0)
        pkg.k(0, device=1)
        assert (x._version, y._version) == (0, 6)

        pkg.k.globals["buffers"] = {"input": y, "output": x}
        launch_six_times()
        assert (x._version, y._version) == (6, 6)


def test_autograd_notices_a_write_through_a_variable(project, driver, fresh_import):
    project.kernel(REACHED, "grid = 1\nblock = 1", targets=["cpu"]).build()
    kernel = fresh_import("build", "pkg").k
    w, x = torch.ones(4, requires_grad=True), torch.ones(4)
    kernel.globals["buffers"] = {"input": torch.zeros(4), "output": x}
    loss = (w * x).sum()
    kernel(0)
    assert x.tolist() == [0, 1, 1, 1]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_stream_and_the_context_may_change_between_calls(fast, driver, monkeypatch):
    k, should_hit = fast
    streams = {0: 0}
    api, _kept = exchange_api_with_streams(streams)
    monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", api)
    x = tensor(4)
    step = k.gain.bind(x, 1.0, 0, 0)
    for streams[0] in (0, driver.stream(), 0, driver.stream()):
        for current in (0, 1):
            with driver.primary(current):
                k.gain(x, 1.0, 0, 0), step()
            assert [(e.device, e.stream) for e in driver.events("launch")] == [(0, streams[0])] * 2
    assert min(k.gain._hits, step._hits) >= 3 * should_hit


def test_a_context_that_was_reset_costs_no_extra_bump(k, driver):
    x = tensor(4, device=1)
    for _ in range(3):
        k.gain(x, 1.0, 0, 0), k.gain(x, 1.0, 0, 0)
        driver.call("cuDevicePrimaryCtxReset_v2", 1)
    assert (x._version, k.gain._hits) == (6, 3)


def test_no_reference_to_a_tensor_is_leaked(fast, driver):
    k, _ = fast
    x, y = tensor(4), tensor(4)
    k.axpy(2.0, x, y, 4)
    before = sys.getrefcount(x), sys.getrefcount(y), x._use_count(), y._use_count()
    for _ in range(100):
        k.axpy(2.0, x, y=y, n=4), k.axpy(2.0, x, y, 4)
    assert (sys.getrefcount(x), sys.getrefcount(y), x._use_count(), y._use_count()) == before


def test_torch_compile_leaves_the_tracer_alone(k, driver, recwarn):
    x = tensor(4)

    @torch.compile(backend="eager")
    def step(t):
        k.gain(x, 1.0, 0, 0)
        return t + 1

    with driver.primary():
        assert [step(torch.ones(1)).item() for _ in range(3)] == [2] * 3
    assert (len(driver.events("launch")), k.gain._hits) == (3, 2)
    assert [str(each.message) for each in recwarn if "fast_path/t" in str(each.message)] == []
