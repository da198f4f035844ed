"""Calls beside the real allocators, streams and graphs of PyTorch and Numba."""

import numpy as np
import pytest


def launches(driver):
    return [event for event in driver.events("launch") if "square" in event.symbol]


@pytest.mark.parametrize("no_fast_path", ["0", "1"])
def test_a_call_with_no_tensor_is_captured(
    torch, stateful_site, driver, fresh_import, monkeypatch, no_fast_path
):
    monkeypatch.setenv("AOTC_NO_FAST_PATH", no_fast_path)
    s, x = fresh_import(stateful_site, "stateful"), torch.empty(8, device="cuda")
    buffer, address = s.runtime.Buffer(8, "float32"), x.data_ptr()
    step = s.square.bind(address, address, 8)

    def calls():
        for _ in range(3):
            s.square(address, address, 8), s.square(buffer, buffer), step()

    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        calls()
    assert [(e.stream, bool(e.captured)) for e in launches(driver)] == [(0, False)] * 9
    with torch.cuda.graph(graph, stream=side):
        calls()
    assert [(e.stream, bool(e.captured)) for e in launches(driver)] == [
        (side.cuda_stream, True)
    ] * 9
    graph.replay()
    assert [bool(e.replayed) for e in launches(driver)] == [True] * 9
    calls()
    assert {e.stream for e in launches(driver)} == {0}


@pytest.mark.parametrize("is_older_release", [False, True])
def test_scratch_is_held_only_for_a_graph_that_is_not_pytorchs(
    torch, c, driver, monkeypatch, is_older_release
):
    if is_older_release:
        monkeypatch.setattr(torch.cuda.CUDAGraph, "get_currently_capturing_graph", None, False)
    x, y, side = (
        torch.empty(100, device="cuda"),
        torch.empty(100, device="cuda"),
        torch.cuda.Stream(),
    )

    def tensors_held_by_calls(**options):
        before = torch.cuda.memory_stats()["allocation.all.current"]
        for _ in range(3):
            c.queue(x, y, **options)
        return torch.cuda.memory_stats()["allocation.all.current"] - before

    with torch.cuda.stream(side):
        assert (tensors_held_by_calls(), tensors_held_by_calls(stream=side)) == (0, 0)
    assert c.queue._hits == 4
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=side):
        assert tensors_held_by_calls() == 0
        with torch.cuda.stream(torch.cuda.default_stream()):
            assert tensors_held_by_calls(stream=side) == 0
    with driver.capturing(side.cuda_stream):
        assert tensors_held_by_calls(stream=side) == 6  # each call has two
        with torch.cuda.stream(side):
            assert tensors_held_by_calls() == 6


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_a_tensor_of_a_buffer_is_ordered_after_its_launches(torch, s, driver, on_side_stream):
    buffer, own = s.runtime.Buffer(8, "float32"), torch.cuda.Stream()
    current = torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream()
    reader = current.cuda_stream or 1
    s.square(buffer, buffer, stream=own)
    driver.events()
    with torch.cuda.stream(current):
        assert torch.as_tensor(buffer, device="cuda").data_ptr() == buffer.address
    assert {(e.stream, e.on) for e in driver.events("wait")} == {(reader, own.cuda_stream)}
    with torch.cuda.stream(current):
        torch.as_tensor(buffer, device="cuda").copy_(torch.empty(8, device="cuda"))
    s.square(buffer, buffer, stream=own)
    events = [(e.call, e.stream) for e in driver.events("copy", "record", "wait")]
    after_the_copy = events[events.index(("copy", current.cuda_stream)) + 1 :]
    assert after_the_copy[:2] == [("record", reader), ("wait", own.cuda_stream)]


def test_streams_of_either_class_of_pytorch(torch, s, driver):
    x, general = torch.empty(8, device="cuda"), torch.Stream("cuda")
    with general:
        handle = torch.cuda.current_stream().cuda_stream
    for _ in range(3):
        s.square(x, x, stream=general)
    assert handle and [e.stream for e in launches(driver)] == [handle] * 3
    with pytest.raises(ValueError, match="stream: it is a stream of cpu"):
        s.square(x, x, stream=torch.Stream("cpu"))


def test_an_op_on_pinned_tensors_runs_on_the_cpu(torch, s, driver):
    x = torch.arange(4.0).pin_memory()
    y = s.square.torch_op()(x)
    assert (y.tolist(), y.is_cpu, launches(driver)) == ([0, 1, 4, 9], True, [])


def test_the_fast_path_denies_a_gradient_only_where_one_is_needed(torch, s):
    for _ in range(3):
        for requires_grad, is_enabled in [(False, True), (True, False), (True, True)]:
            x = torch.empty(4, device="cuda", requires_grad=requires_grad)
            with torch.set_grad_enabled(is_enabled):
                y = s.square(x)
            assert y.requires_grad == (requires_grad and is_enabled)
    assert s.runtime.fast_path_info(s.square) == {"hits": 7, "misses": 2, "reason": ""}
    with pytest.raises(RuntimeError, match="square has no gradient"):
        y.backward(torch.empty_like(y))


def test_slices_of_a_tensor_that_overlap_are_refused_on_the_fast_path_too(torch, s):
    x = torch.empty(16, device="cuda")
    for _ in range(2):
        s.square(x[:8], x[8:]), s.square(x[8:], x[:8])
    with pytest.raises(ValueError, match="y: the kernel may write it, and it shares part"):
        s.square(x[:8], x[7:15])
    assert s.square._hits == 3


def test_a_broadcast_array_of_numba_is_refused(numba_cuda, s):
    dense = numba_cuda.to_device(np.ones(32, "f4"))
    broadcast = numba_cuda.to_device(np.broadcast_to(np.float32(1), (32,)))
    s.square(dense, dense), s.square(dense, dense)
    with pytest.raises(ValueError, match=r"x.*contiguous.*\(0,\)"):
        s.square(broadcast, dense)
