"""The packages and files that users made with earlier releases, beside those of today."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from aotc.runtime.tuning import results
from tests.released.conftest import edit_source


@pytest.fixture
def old(released, driver, fresh_import):
    yield fresh_import(released.root / "build", "released")
    # These releases learn that there is no context, or no such memory, from a call that fails.
    questions = {("cuCtxGetId", 201), ("cuPointerGetAttribute", 1)}
    assert {(each.function, each.code) for each in driver.take_refusals()} <= questions


def test_its_package_and_report_are_read(released):
    saved, found = json.loads(Path("inspect.json").read_text()), released.inspect()
    assert found["functions"] == saved["functions"]
    diff = json.loads(released.run("diff", "inspect.json", "build", "--json").stdout)
    assert (diff["compared"], diff["changes"]) == (len(saved["functions"]), [])
    assert diff["compared"] >= 8


def test_its_package_is_compared_with_a_new_one(released):
    edit_source(released, "x[i] *= by;", "x[i] = sinf(x[i]) * by;")
    released.build("-o", "new")
    diff = json.loads(released.run("diff", "build", "new", "--json", status=None).stdout)
    assert diff["compared"] >= 8
    assert any(change["name"].startswith("scale[") for change in diff["changes"])


def test_its_manifest_trace_and_results_are_read_and_its_package_is_replaced_whole(released):
    assert [r["kernel"] for r in results.read("kernels.tuning.json")].count("scale") in (2, 4)
    built = released.build("--only-traced", "trace.json")
    assert built["variants"] == 2 <= built["pruned"]
    released.build("--only-traced", "trace.json", "-o", "fresh")
    upgraded, fresh = (released.root / out / "released" for out in ("build", "fresh"))
    assert released.files(upgraded) == released.files(fresh)


def test_each_package_takes_the_others_buffers_and_errors(old, t, driver):
    theirs, ours = old.runtime.Buffer(8, "float32"), t.runtime.Buffer(8, "float32")
    for _ in range(2):
        old.scale(ours, 2.0, 1000), t.add(theirs, theirs, 8)
    assert [launch.block[0] for launch in driver.events("launch")] == [128, 32] * 2
    assert t.runtime.fast_path_info(t.add)["hits"] == 1
    assert old.runtime.DriverError is t.runtime.DriverError


@pytest.mark.parametrize("released", ["2"], indirect=True)  # the first ordered no Buffers
@pytest.mark.parametrize("owner", ["old", "t"])
def test_a_buffer_is_ordered_between_their_streams(old, t, driver, request, owner):
    x = request.getfixturevalue(owner).runtime.Buffer(8, "float32")
    with driver.primary():
        first, second = driver.stream(), driver.stream()
        driver.events()
        for _ in range(3):
            old.scale(x, 2.0, 8, stream=first), t.add(x, x, 8, stream=second)
    events = driver.events("launch", "wait")
    order = [(event.call, event.stream) for event in events][-10:]
    turn = [("wait", first), ("launch", first), ("wait", second), ("launch", second)]
    assert order == (turn * 3)[-10:]


@pytest.mark.parametrize("opener", ["old", "t"])
def test_the_hooks_of_either_reach_both(old, t, driver, request, opener):
    runtime, x = request.getfixturevalue(opener).runtime, t.runtime.Buffer(64, "float32")

    def launch_both():
        old.scale(x, 2.0, 64), t.add(x, x, 64)
        return len(driver.events("launch"))

    with driver.primary():
        assert launch_both() == launch_both() == 2
        with runtime.dry_run() as run:
            assert (launch_both(), len(run.launches)) == (0, 2)
            with runtime.real_run():
                assert launch_both() == 2
        with runtime.profile() as timings:
            launch_both()
        assert [row.timed for row in timings.rows] == [1, 1]
        with runtime.autotune() as tuner:
            launch_both()
        assert [result["kernel"] for result in tuner.results] == ["scale"] * 2 + ["add"] * 4


@pytest.mark.parametrize("host", ["old", "t"])
def test_either_registry_serves_the_others_kernels(old, t, driver, request, host):
    runtime, x = request.getfixturevalue(host).runtime, t.runtime.Buffer(8, "float32")
    guest, name, arguments = (t, "add", (x, x, 8)) if host == "old" else (old, "scale", (x, 2, 8))
    runtime.register(guest)
    runtime.preload(name), runtime.execute(name, *arguments)
    runtime.execute(runtime.kernels[name].variant(T="float"), *arguments)
    asyncio.run(runtime.execute_async(name, *arguments))
    assert len(driver.events("launch")) == 3
    assert runtime.choice(name, *arguments).variant.kernel is getattr(guest, name)
    assert runtime.best_device(name).ordinal == 0
    assert len(runtime.validate(name, *arguments[:2], 0.5)) == 1
    runtime.register(name, lambda *arguments: "by python", backend="python")
    assert runtime.execute(name, *arguments, backend="python", T="float") == "by python"
    runtime.close(name)
    assert len(driver.events("unload")) == 1


@pytest.mark.parametrize("order", ["released, tunable", "tunable, released"])
def test_whichever_is_imported_first_traces_both(released, tunable_site, monkeypatch, order):
    monkeypatch.setenv("PYTHONPATH", f"build:{tunable_site}")
    script = f"import {order}; x = ((8,), 'float32'); released.scale(x, 2, 8); tunable.add(x, x, 8)"
    released.run("trace", "--dry", "-o", "both.json", "--", sys.executable, "-c", script)
    packages = json.loads(Path("both.json").read_text())["packages"]
    for package, kernel, candidates in (("released", "scale", 2), ("tunable", "add", 4)):
        traced = packages[package]["kernels"][kernel]
        assert [used["calls"] for used in traced["used"]] == [1]
        assert [len(each["variants"]) for each in traced["signatures"]] == [candidates] * 2
