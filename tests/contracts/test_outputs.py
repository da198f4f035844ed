"""Outputs: who allocates them, where, and what a call returns."""

import asyncio
import contextlib
import copy
import gc
import importlib
import struct
import sys
import types
import weakref
from pathlib import Path

import numpy as np
import pytest

from aotc.runtime.driver.streams import PER_THREAD
from tests.arrays import InterfaceArray
from tests.project import run_bare

ROOT = Path(__file__).parents[2]


def pointer(launch, at):
    return struct.unpack("Q", launch.arguments[at])[0]


@pytest.mark.parametrize("device", [0, 1])
def test_an_output_is_a_buffer_on_the_arrays_gpu(c, driver, device):
    for x in (
        c.runtime.Buffer((2, 3, 8), "float16", device=device),
        InterfaceArray(driver, (2, 3, 8), "f2", device=device),
    ):
        y = c.rows(x)
        assert (y.shape, y.dtype, y.device.ordinal) == ((2, 3, 8), "float16", device)
        assert pointer(driver.launch(), 1) == y.address


def test_several_come_in_c_order_and_start_from_zero(c):
    x = np.arange(5, dtype="f4")
    counts, total = c.stats(x, limit=2.5)
    assert (type(counts), counts.dtype, counts.tolist()) == (np.ndarray, "int32", [3, 2])
    assert (total.shape, total.dtype, total) == ((), "float64", 10)
    assert not counts.ctypes.data % 64

    again, _ = c.stats(x, counts, limit=2.5)  # one that is given is left as it is
    assert again is counts
    assert counts.tolist() == [6, 4]


def test_zeros_are_written_on_the_launchs_stream(c, driver):
    x, stream = c.runtime.Buffer(5, "float32"), driver.stream()
    for _ in range(3):
        counts, total = c.stats(x, limit=0.0, stream=stream)
        *memsets, launch = driver.events("memset", "launch")
        assert [(e.address, e.size) for e in memsets] == [(counts.address, 8), (total.address, 8)]
        assert {e.stream for e in (*memsets, launch)} == {stream}
    assert counts.to_numpy().tolist() == [0, 0]
    assert c.stats._hits == 2


def test_an_empty_grid_still_gives_its_outputs(c, driver):
    counts, total = c.stats(c.runtime.Buffer(0, "float32"), limit=0)
    assert (counts.to_numpy().tolist(), total.to_numpy()) == ([0, 0], 0)
    assert c.rows(c.runtime.Buffer((0, 4), "float32")).shape == (0, 4)
    assert driver.events("launch") == []


def test_with_no_array_the_device_option_places_it(c):
    assert c.iota(n=3, device="cpu").to_numpy().tolist() == [0, 1, 2]
    assert c.iota(n=3, device=1).device.ordinal == 1
    with pytest.raises(
        ValueError, match="out: a dimension must be a whole number from 0, but n is"
    ):
        c.iota(n=-1)


def test_it_counts_elements_as_the_input_of_its_type_does(c):
    for dtype in ("complex64", np.dtype([("x", "f4"), ("y", "f4")])):
        x = c.runtime.Buffer((3, 4), dtype)
        assert c.spectrum(x).nbytes == x.nbytes


def test_a_bound_launch_with_no_blocks_zeroes_again(c):
    step = c.stats.bind(np.ones(0, "f4"), limit=0)
    step()[0][:] = 3
    assert step()[0].tolist() == [0, 0]


def test_a_bound_launch_returns_the_same_outputs_zeroed_again(c, driver):
    step = c.stats.bind(np.ones(4, "f4"), limit=0)
    assert step()[0] is step()[0]
    assert step()[0].tolist() == [0, 4]

    step = c.stats.bind(c.runtime.Buffer(4, "float32"), limit=0)
    assert len({id(step()) for _ in range(4)}) == 1
    assert (len(driver.events("memset")), step._hits) == (8, 2)


def test_execute_returns_them(c):
    x = np.ones(4, "f4")
    assert c.runtime.execute("stats", x, limit=0)[1] == 4
    assert asyncio.run(c.runtime.execute_async("stats", x, limit=0))[1] == 4
    with c.runtime.register("stats", lambda x, limit: "its own", backend="numpy"):
        assert c.stats(x, limit=0, backend="numpy") == "its own"


@pytest.mark.parametrize(
    ("size", "named", "message"),
    [
        (
            8,
            {"adds": 5},
            r"block \(1, 0, 0\), thread \(1, 0, 0\): .*kernels.cu:\d+: .*5. is read, and",
        ),
        (8, {"skips": 6}, r"^flawed: span.out\[6\] was never written"),
        (7, {}, r"^flawed: span.out\[4\] was never written"),
        (3, {}, r"^flawed: span.out\[0\] was never written.*the grid has no blocks"),
    ],
)
def test_the_sanitizer_watches_an_empty_output(c, size, named, message):
    x = np.arange(size, dtype="f4")
    for own in (x, c.runtime.to_device(x, device="cpu")):
        assert c.flawed({"in": own}, **named).shape == (size,)
        with c.runtime.sanitize(), pytest.raises(c.runtime.KernelError, match=message):
            c.flawed({"in": own}, **named)


def test_the_sanitizer_passes_what_is_written_given_or_zeroed(c):
    x = np.arange(8, dtype="f4")
    with c.runtime.sanitize() as sanitizer:
        assert c.flawed({"in": x}).tolist() == x.tolist()
        assert c.flawed({"in": x[:0]}).size == 0
        given = c.flawed({"in": x, "out": np.ones(8, "f4")}, skips=6, adds=5)
        assert given.tolist() == [0, 1, 2, 3, 4, 6, 1, 7]
        assert c.stats(x, limit=9)[0].tolist() == [8, 0]
    assert sanitizer.launches == 3


@pytest.mark.usefixtures("no_garbage")
def test_a_buffer_that_a_graph_writes_stays_alive(c, driver):
    x, stream = c.runtime.Buffer((2, 4), "float32"), driver.stream()
    c.rows(x, stream=stream)
    assert len(driver.events("free")) == 1  # any other goes at once
    with driver.capturing(stream):
        c.rows(c.rows(x, stream=stream), stream=stream)
    assert [event.call for event in driver.events("launch", "free")] == ["launch"] * 2


@pytest.mark.usefixtures("no_garbage")
def test_a_graphs_buffers_are_freed_by_a_capture_after_its_end(c, driver):
    x, stream = c.runtime.Buffer((2, 4), "float32"), driver.stream()
    c.runtime.preload()

    def freed_by_a_capture():
        driver.run_destructors()
        driver.events()
        with driver.capturing(stream):
            c.rows(x, stream=stream)
        return {event.address for event in driver.events("free")}

    with driver.capturing(stream) as graph:
        dropped = {c.rows(x, stream=stream).address for _ in range(2)}
        held = c.rows(x, stream=stream)
    executable = driver.get("cuGraphInstantiateWithFlags", graph, 0)
    assert freed_by_a_capture() == set()
    driver.call("cuGraphDestroy", graph)
    assert freed_by_a_capture() == set()
    driver.call("cuGraphExecDestroy", executable)
    assert freed_by_a_capture() == dropped
    assert freed_by_a_capture() == set()
    address = held.address
    del held
    assert [event.address for event in driver.events("free")] == [address]


def test_a_graph_may_outlive_python(contracts_site, driver_folder):
    script = """
        import ctypes
        import contracts as c
        from tests.driver import Driver

        driver = Driver()
        x, stream = c.runtime.Buffer((2, 4), "float32"), driver.stream()
        c.runtime.preload()
        with driver.capturing(stream) as graph:
            c.rows(x, stream=stream)
        driver.call("cuGraphDestroy", graph)
        ctypes.pythonapi.Py_AtExit(driver.library.testDriverRunDestructors)
        print("captured")
    """
    assert run_bare(script, [contracts_site, ROOT], driver=driver_folder) == "captured\n"


@pytest.fixture(params=["ExternalStream", "from_external"])
def cupy(request, driver, monkeypatch):
    """CuPy's ways to select a device and a stream. An array notes those it was made under."""
    state = {"device": 0, "stream": 1}

    @contextlib.contextmanager
    def using(name, value):
        before, state[name] = state[name], value
        if name == "device" and driver.current_context():  # as cudaSetDevice does
            driver.call("cuCtxSetCurrent", driver.get("cuDevicePrimaryCtxRetain", value))
        yield
        state[name] = before

    class ndarray(InterfaceArray):
        __module__ = "cupy"

        def __init__(self, shape, dtype):
            super().__init__(driver, shape, dtype, device=state["device"], stream=state["stream"])
            self.dtype, self.made_under = np.dtype(dtype), dict(state)
            self.device = types.SimpleNamespace(id=state["device"])

    cuda = types.SimpleNamespace(
        Device=lambda ordinal: using("device", ordinal),
        Stream=types.SimpleNamespace(),
        get_device_id=lambda: state["device"],
        get_current_stream=lambda ordinal: types.SimpleNamespace(ptr=0),
    )
    if request.param == "ExternalStream":
        cuda.ExternalStream = lambda handle: using("stream", handle)
    else:
        cuda.Stream.from_external = lambda stream: using("stream", stream.__cuda_stream__()[1])
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(empty=ndarray, cuda=cuda))
    return sys.modules["cupy"]


def test_cupy_allocates_on_the_launchs_device_and_stream(c, driver, cupy):
    x, stream = cupy.empty((2, 4), "f2"), driver.stream()
    for _ in range(3):
        y = c.rows(x)
        assert (type(y), y.dtype, pointer(driver.launch(), 1)) == (cupy.empty, "float16", y.address)
    assert c.rows._hits == 2
    assert c.rows(x, stream=stream).made_under == {"device": 0, "stream": stream}
    with cupy.cuda.Device(1):
        x = cupy.empty((4,), "f4")
    assert c.stats(x, limit=0)[0].made_under == {"device": 1, "stream": 1}


def test_cupys_scratch_outlives_a_call_only_for_a_graph(c, driver, cupy, monkeypatch):
    x, y, stream = cupy.empty((100,), "f4"), cupy.empty((100,), "f4"), driver.stream()
    pool = {shape: cupy.empty(shape, "i4") for shape in ((), (4,))}
    alive = weakref.WeakSet()

    def empty(shape, dtype):
        alive.add(array := copy.copy(pool[shape]))
        return array

    monkeypatch.setattr(cupy, "empty", empty)
    for options in ({}, {}, {"stream": stream}, {"stream": stream}):
        c.queue(x, y, **options)
    assert not alive
    for _ in range(3):
        with driver.capturing(stream) as graph:
            c.queue(x, y, stream=stream), c.queue(x, y, stream=stream)
        assert len(alive) == 4  # each call has two, and those of earlier graphs are gone
        driver.call("cuGraphDestroy", graph)
        driver.run_destructors()


@pytest.mark.parametrize(("is_stream_ordered", "frees"), [(False, 4), (True, 0)])
@pytest.mark.usefixtures("no_garbage")
def test_dropping_a_graphs_scratch_spoils_no_capture(
    c, driver, cupy, monkeypatch, is_stream_ordered, frees
):
    x, y, stream = cupy.empty((100,), "f4"), cupy.empty((100,), "f4"), driver.stream()
    with_pool, finalisers = cupy.empty, []

    def free(address):
        with driver.primary():
            driver.call("cuMemFree_v2", address)

    def without_pool(shape, dtype):
        array = with_pool(shape, dtype)
        if is_stream_ordered:
            with driver.primary():
                array.interface["data"] = driver.get("cuMemAllocAsync", 64, stream), False
        finalisers.append(weakref.finalize(array, free, array.interface["data"][0]))
        return array

    monkeypatch.setattr(cupy, "empty", without_pool)
    c.runtime.preload()
    for _ in range(3):
        step = c.queue.bind(x, y, stream=stream)
        with driver.capturing(stream) as graph:
            step()
        del step
        gc.collect()
        driver.call("cuGraphDestroy", graph)
        driver.run_destructors()
    for finaliser in finalisers:
        finaliser.detach()
    assert len(driver.events("free")) == frees


@pytest.mark.usefixtures("no_garbage")
def test_a_finaliser_may_launch_into_the_capture_that_runs_it(c, driver):
    x, stream = c.runtime.Buffer((2, 4), "float32"), driver.stream()
    c.runtime.preload()
    with driver.capturing(stream) as graph:
        weakref.finalize(c.rows(x, stream=stream), lambda: c.rows(x, stream=stream))
    driver.call("cuGraphDestroy", graph)
    driver.run_destructors()
    driver.events()
    with driver.capturing(stream):
        c.rows(x, stream=stream)
    calls = [event.call for event in driver.events("launch", "free")]
    assert sorted(calls) == ["free", "launch", "launch"]


@pytest.mark.usefixtures("no_garbage")
def test_a_graphs_lock_is_freed_after_a_race_or_a_failure(c, driver, monkeypatch):
    x, stream = c.runtime.Buffer((2, 4), "float32"), driver.stream()
    c.runtime.preload()
    graphs = importlib.import_module(f"{c.runtime.__name__}.driver.graphs")
    allocate, free, locks = graphs._allocate_lock, graphs._free_lock, set()

    def allocate_counted():
        lock = allocate()
        locks.add(lock)
        return lock

    def free_counted(lock):
        locks.discard(lock)  # an earlier test's graph may go too
        free(lock)

    monkeypatch.setattr(graphs, "_allocate_lock", allocate_counted)
    monkeypatch.setattr(graphs, "_free_lock", free_counted)
    for is_first in (True, False):  # the finaliser races with the second capture's own call
        with driver.capturing(stream) as graph:
            if is_first:
                weakref.finalize(c.rows(x, stream=stream), lambda: c.rows(x, stream=stream))
            else:
                c.rows(x, stream=stream)
        driver.call("cuGraphDestroy", graph)
        driver.run_destructors()
    assert locks
    driver.fail_next("cuUserObjectCreate", 2)
    with driver.capturing(stream), pytest.raises(c.runtime.DriverError, match="UserObject"):
        c.rows(x, stream=stream)
    assert [refusal.function for refusal in driver.take_refusals()] == ["cuUserObjectCreate"]
    assert not locks


def test_a_trace_asks_about_cupys_per_thread_stream_only_in_its_context(c, driver, cupy):
    cupy.cuda.get_current_stream = lambda ordinal: types.SimpleNamespace(ptr=PER_THREAD)
    x, y = (c.runtime.Buffer((2, 4), "float32") for _ in range(2))
    with driver.primary():
        for _ in range(3):
            c.rows(x, y)
    c.rows(x, y)
    assert (c.rows._hits, driver.take_refusals()) == (2, [])


@pytest.mark.parametrize(("current", "hits"), [(0, 2), (1, 0), (None, 0)])
def test_no_other_contexts_per_thread_stream_is_asked_about_a_graph(c, driver, cupy, current, hits):
    x, y = cupy.empty((100,), "f4"), cupy.empty((100,), "f4")
    x.interface["stream"] = y.interface["stream"] = PER_THREAD
    step = c.queue.bind(x, y, stream=PER_THREAD)
    with contextlib.nullcontext() if current is None else driver.primary(current):
        for _ in range(4):
            step()
    assert step._hits == hits


def test_an_allocation_by_cupy_leaves_the_callers_context_current(c, driver, cupy):
    x = cupy.empty((2, 4), "f2")
    with driver.own_context() as own:
        for _ in range(3):
            c.rows(x)
            assert (driver.current_context(), driver.launch().context) == (own, driver.context_id())


HITS = """
    struct Hit { int id; float at[2]; double distance; };
    __global__ void k(const float* x, Hit* hits, int n) {
      for (int i = 0; i < n; ++i) hits[i] = {i, {x[i], 1}, 2.0 * x[i]};
    }
"""


def test_an_output_of_structs_is_an_array_of_records(project, driver, fresh_import):
    contract = 'shapes = { x = ["n"], hits = ["n"] }\noutputs = { hits = "empty" }'
    project.kernel(HITS, f"{contract}\ngrid = 1\nblock = 1", targets=["sm_90", "cpu"]).build()
    pkg = fresh_import("build", "pkg")
    hits = pkg.k(np.float32([3, 4]))
    assert (hits["id"].tolist(), hits["at"].tolist()) == ([0, 1], [[3, 1], [4, 1]])
    assert (hits["distance"].tolist(), hits.itemsize) == ([6, 8], 24)
    for _ in range(3):
        on_gpu = pkg.k(InterfaceArray(driver, (5,)))
        assert (on_gpu.nbytes, on_gpu.to_numpy().dtype) == (120, hits.dtype)
    assert pkg.k(InterfaceArray(driver, (5,)), on_gpu) is on_gpu


def test_a_dry_run_returns_the_like_of_what_it_was_given(contracts_site):
    script = """
        import contracts as c
        from contracts import runtime
        with runtime.dry_run() as run:
            print(c.rows(c.rows(runtime.Placeholder((2, 3, 8), "float16"))))
            print(c.stats(((7,), "float32"), limit=0)[0], c.rows(runtime.Buffer((2, 6), "float32")))
            c.staged(runtime.Placeholder((64,), "float32"))
        print(*run.counts.values(), run.launches[-1].shared, dict(c.stats.variant().constants))
    """
    assert run_bare(script, [contracts_site]).splitlines() == [
        "Placeholder(shape=(2, 3, 8), dtype='float16')",
        "Placeholder(shape=(2,), dtype='int32') <Buffer float32[2, 6] on cpu>",
        "2 1 1 1 2048 {'BINS': 2}",
    ]


def test_without_the_extension(contracts_site, driver_folder):
    script = """
        import contracts as c
        x = c.runtime.Buffer((2, 4), "float32")
        step = c.rows.bind(x)
        print(len({id(step()) for _ in range(5)}), step(), c.rows(x), step._misses)
    """
    printed = run_bare(script, [contracts_site], driver=driver_folder, AOTC_NO_FAST_PATH="1")
    assert printed.count("<Buffer float32[2, 4]") == 2
    assert (printed[0], printed.split()[-1]) == ("1", "6")
