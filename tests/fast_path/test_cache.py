"""Which calls the fast path takes, what ends its traces, and what it keeps alive."""

import contextlib
import copy
import gc
import inspect
import shutil
import sys
import weakref

import numpy as np
import pytest

from tests.arrays import DLPackArray, InterfaceArray
from tests.fast_path.differential import tune
from tests.project import run_bare


def counts(k, launcher):
    info = k.runtime.fast_path_info(launcher)
    return info["hits"], info["misses"]


@pytest.mark.parametrize("current", [None, 0, 1])
def test_new_arrays_sizes_and_types_all_hit(k, driver, current):
    with contextlib.nullcontext() if current is None else driver.primary(current):
        for n in range(1, 301):
            dtype, block = [("float32", 128), ("float64", 256), ("float16", 128)][n % 3]
            x = k.runtime.Buffer(37 * n, dtype, device=0)
            k.axpy(2.0, x, InterfaceArray(driver, (n,), dtype), 37 * n)
            launch = driver.launch()
            assert (launch.device, launch.grid[0]) == (0, -(-37 * n // block))
    assert k.runtime.fast_path_info(k.axpy) == {"hits": 297, "misses": 3, "reason": ""}


def test_every_form_of_call_hits(k, driver):
    x, stream = InterfaceArray(driver), driver.stream()
    scene = {"tag": 1, "rays": [k.trace.Ray(1, (1, 2, 3, 4))] * 2, "weights": x, "sign": -1}
    scene |= {"grid": [[1, 2], [3.5, 4]], "in": 5, "next": None}
    for launcher, arguments, named in [
        (k.axpy, (2,), {"n": np.int64(9), "y": 256, "x": None, "T": "float", "stream": stream}),
        (k.axpy.variant(T="float"), (np.float32(2), x, x, 9), {"grid": (2, 3), "device": "cuda"}),
        (k.axpy.bind(2.0, x, x, 9), (), {}),
        (k.scale, (x, 2.0), {}),
        (k.rows, (InterfaceArray(driver, (5, 6), strides=(56, 4)), 4), {}),
        (k.nested, (1, scene), {}),
        (k.integers, (-1, 1, 1, 1, 1, 1, -(2**63), np.uint64(2**64 - 1), 2**100, np.True_, 1), {}),
        (k.narrow, (0.1, 0.2, float("nan")), {}),
        (k.clustered, (8,), {"dependent": True}),
        (k.resident, (4,), {}),
        (k.staged, (x, 20_000), {}),
    ]:
        for _ in range(4):
            launcher(*arguments, **named)
        first, *others = driver.events("launch")
        assert others == [first] * 3 and launcher._hits >= 2, launcher


def test_it_says_why_it_cannot_take_a_call(k, p, driver):
    on_stream = InterfaceArray(driver, stream=driver.stream())
    for launcher, arguments, named, reason in [
        (k.gain, (DLPackArray(np.zeros(4, "f4")), 1.0, 0, 0), {}, "read through __dlpack__"),
        (k.activate, (on_stream,), {"stream": 0}, "has to be ordered"),
        (k.huge, (bytes(32760), 1), {}, "too many or too large"),
        (p.tick, (1,), {"device": "cpu"}, "nothing on a GPU"),
    ]:
        launcher(*arguments, **named), launcher(*arguments, **named)
        info = k.runtime.fast_path_info(launcher)
        assert (info["hits"], reason in info["reason"]) == (0, True), info
    with pytest.raises(TypeError, match="expected a kernel, a variant or a bound launch"):
        k.runtime.fast_path_info("axpy")


def test_any_stream_of_the_context_hits(k, driver):
    streams = [driver.stream() for _ in range(20)] + [driver.stream(1)]
    with driver.primary():
        for stream in streams:
            k.gain(0, 1.0, 0, 0, stream=stream)
    launches = [(launch.stream, launch.device) for launch in driver.events("launch")]
    assert (launches, counts(k, k.gain)) == (
        list(zip(streams, [0] * 20 + [1], strict=True)),
        (19, 2),
    )


def test_empty_launches_do_not_keep_a_later_call_out(k):
    for n in [0] * 100 + [5, 6]:
        k.axpy(1.0, 256, 256, n, T="float")
    assert counts(k, k.axpy) == (1, 101)


def test_a_number_that_overrides_its_value_is_asked(k, driver):
    real = type("Real", (float,), {"__float__": lambda self: 7.0})(1)
    whole = type("Whole", (int,), {"__index__": lambda self: 7})(1)
    for _ in range(3):
        k.gain(0, real, 7, 0), k.gain(0, 7.0, whole, 0), k.gain(0, 7.0, 7, 0)
    assert len({tuple(launch.arguments) for launch in driver.events("launch")}) == 1


def test_a_launcher_is_copied_as_a_function_is(k):
    step = k.bare.bind(grid=1, block=1)
    held = [k.axpy, k.axpy.variants[0], step]
    assert copy.deepcopy(held) == list(map(copy.copy, held)) == held
    assert not inspect.signature(step).parameters


def test_after_preload_a_launch_needs_no_file(site, driver_folder, tmp_path):
    shutil.copytree(site / "samples", tmp_path / "samples")
    script = """
        import shutil, sys, samples
        x = samples.runtime.Buffer(8, "float32")
        samples.gain.preload()
        shutil.rmtree(samples.__path__[0])
        modules = set(sys.modules)
        samples.gain(x, 1.0, 0, 0), samples.gain(x, 1.0, 0, 0)
        print(samples.gain._hits, set(sys.modules) - modules)
    """
    assert run_bare(script, [tmp_path], driver=driver_folder) == "1 set()\n"


def test_a_cached_address_must_still_be_aligned(k):
    null = [None] * 8
    k.pointers(None, 4096, *null), k.pointers(None, 4112, *null)
    with pytest.raises(ValueError, match="quads .*not aligned to 16"):
        k.pointers(None, 4104, *null)
    assert counts(k, k.pointers) == (1, 2)


def test_hooks_see_every_launch(k, driver):
    k.gain(0, 1.0, 0, 0), driver.events()
    with k.runtime.dry_run() as run:
        k.gain(0, 1.0, 0, 0)
    with k.runtime.profile() as timings:
        k.gain(0, 1.0, 0, 0)
    k.gain(0, 1.0, 0, 0)
    assert (len(run.launches), len(timings.spans), len(driver.events("launch"))) == (1, 1, 2)
    assert counts(k, k.gain) == (1, 3)


def test_a_write_to_a_variable_reaches_a_cached_launch_in_another_context(k, driver):
    launch = k.filter.variant(T="float").bind(256)
    with driver.primary():
        launch(), launch(), launch()
        with driver.own_context():
            k.filter.globals["taps"] = (1, 2, 3)
        launch(), launch()
    assert driver.events("launch")[3].variables["taps"] == np.float32([1, 2, 3]).tobytes()
    assert counts(k, launch) == (2, 3)


def test_tuning_replaces_a_cached_choice_and_each_bucket_keeps_its_own(t, driver):
    y = t.runtime.Buffer(4096, "float32")
    t.add(y, y, 64), t.add(y, y, 64)
    tune(driver, t.runtime, t.add, {64: 128, 4096: 64})
    driver.events()
    hits = t.add._hits
    for n in (64, 4096, 33, 2049, 64, 4096):
        t.add(y, y, n)
    assert [launch.block[0] for launch in driver.events("launch")] == [128, 64] * 3
    assert t.add._hits == hits + 4


def test_a_hot_call_gets_in_after_many_that_cannot(k, driver):
    uncacheable = DLPackArray(np.zeros(4, "f4"))
    for _ in range(100):
        k.gain(uncacheable, 1.0, 0, 0)
    for _ in range(600):
        k.gain(uncacheable, 1.0, 0, 0), k.gain(256, 1.0, 0, 0)
    assert k.gain._hits > 300


def test_a_full_program_starts_again(k, driver, monkeypatch):
    k.bare(grid=1, block=1)
    monkeypatch.setattr("samples.runtime.fast_path.program._CAPACITY", 50)
    driver.events()
    for cluster in [*range(1, 9)] * 2:
        (
            k.bare(grid=cluster, block=1, cluster=cluster),
            k.bare(grid=cluster, block=1, cluster=cluster),
        )
        assert [launch.cluster[0] for launch in driver.events("launch")] == [cluster] * 2
        assert len(k.bare._program.finished()[0]) < 100 * 40
    assert k.bare._hits >= 16 and k.bare._misses > 9


def test_no_reference_is_leaked_or_lost(k, driver):
    x, wrong, ray = (
        InterfaceArray(driver),
        InterfaceArray(driver, dtype="i4"),
        k.trace.Ray(1, [1.5] * 4),
    )
    big, name = 2**40, "".join(["flo", "at"])

    def calls():
        k.axpy(2.5, x, x, n=9, T=name), k.trace(ray), k.trace({"id": 1, "dir": ray.dir})
        k.opaque(b"1234", b"5678")
        for arguments in ((2.5, x, wrong, 9), (2.5, x, x, big), (name, x, x, 9)):
            with contextlib.suppress(TypeError, OverflowError):
                k.axpy(*arguments[:3], n=arguments[3], T=name)
        driver.fail_next("cuLaunchKernelEx", 700)
        with contextlib.suppress(k.runtime.DriverError):
            k.trace(ray)

    def usage():
        driver.take_refusals(), gc.collect(), sys._clear_type_cache()
        watched = (
            x,
            wrong,
            ray,
            ray.dir,
            big,
            name,
            x.interface["shape"],
            x.interface["data"],
            k.axpy,
        )
        return [*map(sys.getrefcount, watched)], sys.getallocatedblocks(), sys.getrefcount(None)

    for _ in range(500):  # until the caches of Python and ctypes are warm
        calls()
    usage()
    references, blocks, nones = usage()
    for _ in range(1000):
        calls()
    after = usage()
    assert after[0] == references
    assert (after[1], after[2]) == pytest.approx((blocks, nones), abs=500)
    assert k.axpy._hits > 1000


def test_tracing_keeps_no_argument_alive_even_until_a_collection(k, driver):
    gc.disable()
    try:
        for make in (lambda: InterfaceArray(driver), lambda: k.runtime.Buffer(4, "float32")):
            x = make()
            alive = weakref.ref(x)
            k.gain(x, 1.0, 0, 0), k.gain(x, 1.0, 0, 0)
            step = k.gain.bind(x, 1.0, 0, 0)
            step(), step(), step()
            del x, step
            assert alive() is None
    finally:
        gc.enable()


REPORT = """
    import samples
    for _ in range(3):
        samples.gain(0, 1.0, 0, 0)
    print(*samples.runtime.fast_path_info(samples.gain).values())
"""


def test_where_the_extension_cannot_serve_python_does(site, driver_folder, tmp_path):
    def report(path, **environment):
        return run_bare(REPORT, [path], driver=driver_folder, **environment)

    assert report(site) == report(site, AOTC_NO_FAST_PATH="0") == "2 1 \n"
    assert report(site, AOTC_NO_FAST_PATH="1") == "0 3 AOTC_NO_FAST_PATH is set\n"
    archive = shutil.make_archive(tmp_path / "samples", "zip", site)
    shutil.copytree(site / "samples", tmp_path / "damaged/samples")
    for library in (tmp_path / "damaged").rglob("_cache_*.so"):
        library.write_bytes(b"")
    for path in (archive, tmp_path / "damaged"):
        assert report(path).startswith("0 3 its extension cannot be loaded here")
