"""Streams, contexts, threads, graph capture, and `bind` among them."""

import gc
import struct
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.arrays import DLPackArray, InterfaceArray


class Stream:
    def __init__(self, handle):
        self.handle = handle

    def __cuda_stream__(self):
        return 0, self.handle


def test_an_image_is_loaded_once_in_each_context_that_uses_it(k, driver):
    assert driver.events() == []
    for device in (0, 1, 2, 0, 1, 2):
        k.gain(0, 1.0, 0, 0, device=device)
        k.bare(grid=1, block=1, device=f"cuda:{device}")
    loads = [(load.device, load.target) for load in driver.events("load")]
    assert loads == [(0, "sm_90"), (1, "sm_80"), (2, "compute_90")]


def test_the_callers_context_is_used_and_left_current(k, driver):
    gain = k.gain.variant()
    for _ in range(3):  # each context gets the handle of the one before
        with driver.own_context(device=1) as context:
            for _ in range(3):
                gain(0, 1.0, 0, 0)
                assert driver.launch().context == driver.context_id()
            k.gain(InterfaceArray(driver, device=1), 1.0, 0, 0)
            assert driver.launch().context == driver.context_id()
            k.gain(InterfaceArray(driver, device=0), 1.0, 0, 0)
            assert driver.launch().device == 0
            assert driver.current_context() == context


def test_a_primary_context_that_was_reset_is_loaded_anew(k, driver):
    k.bare(grid=1, block=1, device=1)
    before = driver.launch().context
    driver.call("cuDevicePrimaryCtxReset_v2", 1)
    k.bare(grid=1, block=1, device=1)
    assert driver.launch().context != before


def test_without_a_context_an_address_chooses_the_gpu(k, driver):
    k.gain(driver.allocate(4, device=1), 1.0, 0, 0)
    assert driver.launch().device == 1


def test_a_stream_chooses_the_gpu_for_addresses(k, driver):
    stream = driver.stream(device=1)
    with driver.primary(0):
        for _ in range(3):
            k.gain(0, 1.0, 0, 0, stream=stream)
            launch = driver.launch()
            assert (launch.device, launch.stream) == (1, stream)
    with pytest.raises(ValueError, match="stream: it is on GPU 1"):
        k.gain(0, 1.0, 0, 0, stream=stream, device=0)


def test_a_stream_on_another_gpu_than_the_arrays(k, driver):
    with pytest.raises(ValueError, match=r"stream: it is on GPU 1 .*not on GPU 0"):
        k.gain(InterfaceArray(driver), 1.0, 0, 0, stream=driver.stream(1))


def test_managed_and_empty_arrays_follow_the_stream_to_its_gpu(k, driver):
    for array in (InterfaceArray(driver, managed=True), InterfaceArray(driver, (0,))):
        with driver.primary(0):
            k.gain(array, 1.0, 0, 0, stream=driver.stream(1))
        assert driver.launch().device == 1


def test_a_stream_object_is_asked_each_time(k, driver):
    first, second = driver.stream(), driver.stream()
    stream = Stream(first)
    with driver.primary():
        for stream.handle in (first, first, first, second, 0, 0, 0, 1, 2):
            k.gain(0, 1.0, 0, 0, stream=stream)
            assert driver.launch().stream == stream.handle


def test_the_arrays_stream_is_the_default(k, driver):
    stream = driver.stream()
    x, y = InterfaceArray(driver, stream=stream), InterfaceArray(driver, stream=None)
    k.axpy(1.0, y, x, 8)
    (launch,) = driver.events("launch", "wait")
    assert launch.stream == stream


def test_arrays_on_different_streams_need_a_choice_and_are_then_ordered_both_ways(k, driver):
    first, second = driver.stream(), driver.stream()
    x, y = InterfaceArray(driver, stream=first), InterfaceArray(driver, stream=second)
    with pytest.raises(ValueError, match=r"stream: x is used on .* but y on .*Pass stream="):
        k.axpy(1.0, x, y, 8)
    k.axpy(1.0, x, y, 8, stream=second)
    before, launch, after = driver.events("launch", "wait")
    assert (before.stream, before.on) == (second, first)
    assert launch.stream == second
    assert (after.stream, after.on) == (first, second)


def test_streams_0_and_1_are_the_same(k, driver):
    k.gain(InterfaceArray(driver, stream=1), 1.0, 0, 0, stream=0)
    assert [event.call for event in driver.events("launch", "wait")] == ["launch"]


def test_many_threads_at_once(k, driver):
    axpy = k.axpy.variant(T="float")
    bound = axpy.bind(-1.0, 256, 256, 1, device=0)

    def work(thread):
        with driver.primary(thread % 2):
            for _ in range(300):
                axpy(float(thread), 256 * thread, 0, 128 * thread)
                bound()
        axpy(float(thread), 256 * thread, 0, 128 * thread, device=thread % 2)
        return driver.current_context()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(1, 9))) == [None] * 8
    finally:
        sys.setswitchinterval(interval)
    events = driver.events("launch", "load")
    seen = [
        (*struct.unpack("<fQ", b"".join(e.arguments[:2])), e.grid[0], e.device)
        for e in events
        if e.call == "launch"
    ]
    expected = [(t, 256 * t, t, t % 2) for t in range(1, 9)] * 301 + [(-1, 256, 1, 0)] * 2400
    assert sorted(seen) == sorted(expected)
    assert len(events) - len(seen) == 2


@pytest.mark.parametrize("blocking", [False, True])
def test_graph_capture_after_preload(k, driver, blocking):
    stream = driver.stream(blocking=blocking)
    x, doomed = InterfaceArray(driver, stream=1), k.runtime.Buffer(8)
    k.runtime.preload()
    with driver.capturing(stream):
        k.axpy(1.0, x, x, 8, BLOCK=256, stream=stream)
        k.staged.bind(256, 20_000, stream=stream)()
        del doomed
    assert [event.captured for event in driver.events("launch")] == [1, 1]


def test_a_first_launch_may_be_captured(k, driver):
    stream = driver.stream()
    with driver.capturing(stream):
        k.bare(grid=1, block=1, stream=stream)
    assert driver.launch().captured


def test_writing_a_variable_during_capture_is_what_preload_avoids(k, driver):
    stream = driver.stream()
    k.filter.globals["taps"] = 4, 5, 6
    with driver.capturing(stream), pytest.raises(k.runtime.DriverError, match="CAPTURE.*preload"):
        k.filter.preload()
    assert len(driver.take_refusals()) == 1


def test_preload_passes_over_kernels_for_other_gpus(k, driver):
    k.runtime.preload("gain", device=1)
    assert len(driver.events("load")) == 1
    k.runtime.preload(device=1)
    with driver.primary(1):
        k.runtime.preload()
    assert driver.take_refusals() == []  # compute-sanitizer would report each
    with pytest.raises(k.runtime.NoImageError):
        k.runtime.preload("paired", device=1)
    with pytest.raises(ValueError, match="no kernel 'gian'"):
        k.runtime.preload("gian")
    assert {refusal.code for refusal in driver.take_refusals()} == {209}


def test_bind_launches_only_when_called(k, driver):
    step = k.axpy.bind(2.0, 256, 512, 1000, T="float")
    assert driver.events("launch") == []
    k.axpy(2.0, 256, 512, 1000, T="float")
    direct = driver.launch()
    step()
    with driver.primary():
        step()
        step()
    assert driver.events("launch") == [direct] * 3


def test_bind_stays_on_its_gpu(k, driver):
    with driver.primary(1):
        step = k.bare.bind(grid=1, block=1)
        step()
    with driver.primary(0):
        step()
    assert [launch.device for launch in driver.events("launch")] == [1, 1]


def test_bind_keeps_its_arrays_and_finds_their_stream_anew(k, driver):
    x, y = DLPackArray(np.zeros(8, "f4")), InterfaceArray(driver, stream=1)
    step, alive = k.axpy.bind(2.0, x, y, 8), weakref.ref(x)
    del x
    gc.collect()
    for stream in (driver.stream(), 1, 1):
        y.interface["stream"] = stream
        alive().streams.clear()
        step()
        assert [driver.launch().stream] == alive().streams == [stream]
    del step
    gc.collect()
    assert alive() is None


def test_bind_refuses_memory_that_has_moved(k, driver):
    x, buffer = InterfaceArray(driver), k.runtime.Buffer(8, "float32")
    steps = [k.gain.bind(array, 1.0, 0, 0) for array in (x, buffer)]
    x.interface["data"] = (x.address + 4, False)
    buffer.close()
    for step in steps:
        with pytest.raises(ValueError, match=r"gain: x: .*moved or been freed"):
            step()


def test_a_driver_fault_is_an_error_with_its_code(k, driver):
    step = k.bare.bind(grid=1, block=1)
    with driver.primary():
        for launch in [step, step] + [lambda: k.bare(grid=1, block=1)] * 3:
            driver.fail_next("cuLaunchKernelEx", 700)
            with pytest.raises(k.runtime.DriverError, match="bare.*ILLEGAL_ADDRESS.*earlier") as e:
                launch()
            assert e.value.code == 700
            launch()
    assert len(driver.take_refusals()) == 5
