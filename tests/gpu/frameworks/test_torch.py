"""PyTorch's tensors, streams, graphs and autograd. Each call is repeated, so that some hit."""

import ctypes
import importlib

import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("PyTorch sees no GPU", allow_module_level=True)

N = 100_003


def full(value, dtype=torch.float32, device="cuda"):
    return torch.full((N,), value, dtype=dtype, device=device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_each_type_on_each_gpu(mykernels, dtype):
    for device in range(torch.cuda.device_count()):
        x, y = full(1, dtype, device), full(1, dtype, device)
        for start in (0, 8, 16):
            mykernels.axpy(2.0, x[start:], y[start:], N - start)
        assert y[[0, 8, N - 1]].tolist() == [3, 5, 7]
    info = mykernels.runtime.fast_path_info(mykernels.axpy)
    assert info["hits"] or "AOTC_NO_FAST_PATH" in info["reason"], info


def test_a_release_that_was_checked_is_read_by_its_c_functions(mykernels):
    tensors = importlib.import_module("mykernels.runtime.fast_path.tensors")
    if ".".join(torch.__version__.split(".")[:2]) not in tensors._CHECKED_RELEASES:
        pytest.skip(f"PyTorch {torch.__version__} is read through its methods")
    x = full(0)
    assert tensors._libtorch()
    assert ctypes.c_void_p.from_address(id(x) + object.__basicsize__).value == x._cdata


def test_a_launch_waits_its_turn_on_the_current_stream(mykernels):
    x, y = full(0), full(0)
    step = mykernels.axpy.bind(1.0, x, y, N)
    for stream in (torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.default_stream()):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            x.fill_(1), y.fill_(1)
            mykernels.axpy(2.0, x, y, N), step()
            assert y.min().item() == 4


def test_a_stream_that_is_passed(mykernels):
    x, y, stream = full(0), full(0), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(20_000_000)
        x.fill_(1)
    for _ in range(3):
        mykernels.axpy(2.0, x, y, N, stream=stream.cuda_stream)
    stream.synchronize()
    assert y.min().item() == 6


def test_graph_capture(mykernels):
    x, y, graph = full(1), full(0), torch.cuda.CUDAGraph()
    mykernels.runtime.preload()
    with torch.cuda.graph(graph):
        for _ in range(3):
            mykernels.axpy(2.0, x, y, N)
    graph.replay(), graph.replay()
    assert y.min().item() == y.max().item() == 12


def test_outputs_on_a_stream_that_is_passed_and_in_a_graph(mykernels):
    x, stream, graph = full(1), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    mykernels.runtime.preload()
    torch.cuda.synchronize()
    totals = [mykernels.sum(x, stream=stream.cuda_stream) for _ in range(3)]
    stream.synchronize()
    with torch.cuda.graph(graph):
        totals += [mykernels.sum(x) for _ in range(3)]
    graph.replay(), graph.replay()
    assert torch.cat(totals).tolist() == [N] * 6


def test_autograd_notices_a_write_and_its_threads_can_launch(mykernels):
    for _ in range(3):
        w, x = full(1).requires_grad_(), full(1)
        loss = (w * x).sum()
        mykernels.axpy(2.0, full(1), x, N)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    total = full(0)
    w.register_hook(lambda gradient: mykernels.axpy(1.0, gradient.contiguous(), total, N))
    for _ in range(3):
        (w * 2).sum().backward()
    assert total.min().item() == 6


def test_a_cached_call_gives_up_no_check(mykernels):
    x, y, freed = full(1), full(0), full(1)
    view = freed[4:]
    freed.untyped_storage().resize_(0)
    for wrong, text in [(x._neg_view(), "lazy"), (view, "no memory"), (x[::2], "contiguous")]:
        mykernels.axpy(1.0, x, y, N)
        with pytest.raises((TypeError, ValueError), match=text):
            mykernels.axpy(1.0, wrong, y, 4)
    assert y.min().item() == y.max().item() == 3


def test_a_pinned_tensor(mykernels):
    x, y = full(1, device="cpu").pin_memory(), full(0)
    mykernels.axpy(2.0, x, y, N)
    assert y.min().item() == 2
