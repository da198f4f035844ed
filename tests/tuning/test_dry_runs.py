"""Dry runs and real runs."""

import asyncio
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from tests.arrays import InterfaceArray
from tests.project import run_bare


def on_another_thread(call):
    thread = threading.Thread(target=call)
    thread.start(), thread.join()


def test_a_launch_is_skipped_exactly_when_a_dry_run_is_open_and_its_thread_holds_no_real_run(
    k, p, driver
):
    def made(call):
        call()
        return len(driver.events("launch"))

    with driver.primary():
        bound = k.bare.bind(grid=1, block=1)
        variant = k.axpy.variant(T="float")
        calls = [bound, lambda: variant(1.0, 256, 256, 4), lambda: p.runtime.execute("tick", 1)]
        for call in calls * 2:
            assert made(call) == made(call) == 1
            with p.runtime.dry_run() as outer:
                with k.runtime.dry_run() as inner:
                    assert made(call) == 0
                assert made(call) == made(lambda call=call: on_another_thread(call)) == 0
                with k.runtime.real_run():
                    with p.runtime.real_run():
                        assert made(call) == 1
                    assert made(call) == 1
                    assert made(lambda call=call: on_another_thread(call)) == 0
                assert made(call) == 0
            assert (len(inner.launches), len(outer.launches)) == (1, 5)


def test_it_checks_loads_and_records(k, p, driver):
    x, y = InterfaceArray(driver, (300,), device=1), np.ones(300, "f4")
    p.runtime.register("fill", lambda array: array.fill(0), backend="numpy")
    with pytest.raises(ValueError, match="512 threads is more"), k.runtime.dry_run() as run:
        k.axpy(1.0, x, x, 300)
        p.axpy(1.0, y, y, 300, BLOCK=256)
        p.runtime.execute("fill", y)
        k.axpy(1.0, x, x, 300, block=512)
    assert [(e.call, e.device) for e in driver.events("load", "launch")] == [("load", 1)]
    assert y.tolist() == [1] * 300
    assert [launch[1:] for launch in run.launches] == [
        ((3, 1, 1), (128, 1, 1), 0, "cuda", 1),
        ((2, 1, 1), (256, 1, 1), 0, "cpu", None),
        (None, None, None, "numpy", None),
    ]
    assert run.counts == {"axpy[T=float, BLOCK=128]": 1, "axpy[T=float, BLOCK=256]": 1, "fill": 1}
    k.axpy(1.0, x, x, 300)
    assert driver.launch()


def test_stand_ins_serve_only_a_dry_run(k, p, driver):
    real = InterfaceArray(driver, dtype="f8", device=1)
    stand_ins = [
        np.ones(4),
        k.runtime.Placeholder((2, 2), "float64"),
        SimpleNamespace(shape=(4,), dtype=np.dtype("f8")),
        ((4,), np.float64),
    ]
    for package in (k, p):
        for x in stand_ins:
            with k.runtime.dry_run() as run:
                package.axpy(1.0, x, real, 4)
                step = package.axpy.bind(1.0, real, x, 4)
                step()
                with pytest.raises(TypeError, match="expected an array of float32"):
                    package.axpy(1.0, x, x, 4, T="float")
                with k.runtime.real_run(), pytest.raises(TypeError):
                    package.axpy(1.0, x, real, 4)
            assert [(each.variant.params["T"], each.device) for each in run.launches] == [
                ("double", 1)
            ] * 2
            with pytest.raises(TypeError, match="y: it stood in for a device array in a dry run"):
                step()
    assert driver.events("launch") == []


def test_with_no_gpu_or_no_driver(site, driver_folder):
    script = """
        import array, samples
        from samples import runtime
        runtime.register("axpy", print, backend="python")
        with runtime.dry_run() as run:
            x = runtime.to_device(array.array("d", range(600)), device=1)
            runtime.preload(device=1)
            samples.axpy(2.0, x, ((600,), "float64"), 600, device="cuda:1", stream=64)
            runtime.execute("axpy", 2.0, x, x, 1)
            samples.rows.bind(runtime.Placeholder((3, 40), "float32"), 60)()
            samples.filter.globals["taps"] = (1, 2, 3)
            samples.axpy(2.0, 256, 256, 0, T="float")
            for wrong in ({"block": 512}, {"n": 0.5}):
                try:
                    samples.axpy(**{"a": 2.0, "x": x, "y": x, "n": 9} | wrong)
                except (TypeError, ValueError) as error:
                    print(str(error).split(": ")[1])
        for launch in run.launches:
            print(launch.variant.name, launch.grid, launch.device)
    """
    for driver in (None, driver_folder):
        printed = run_bare(
            script, [site], driver=driver, TEST_DRIVER_GPUS="", CUDA_VISIBLE_DEVICES=""
        )
        assert printed.splitlines() == [
            "block",
            "n (int)",
            "axpy[T=double, BLOCK=256] (3, 1, 1) None",
            "axpy[T=double, BLOCK=256] (1, 1, 1) None",
            "rows (3, 40, 2) None",
        ]


def test_execute_async_decides_when_it_is_called(p):
    y = np.ones(4, "f4")

    def call(a):
        return p.runtime.execute_async("axpy", a, np.ones(4, "f4"), y, 4)

    before = call(1.0)
    with p.runtime.dry_run() as run:
        skipped = call(10.0)
        with p.runtime.real_run():
            real = call(100.0)
        asyncio.run(before), asyncio.run(real)
    asyncio.run(skipped)
    assert (y[0], len(run.launches)) == (102, 1)
