"""Measuring candidates: for real on the CPU, and on the test driver with scripted times."""

import asyncio
import collections
import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.runtime.tuning import results, snapshot
from aotc.runtime.tuning.buckets import rounded_up
from tests.project import run_bare

BLOCKS = (32, 64, 128, 256)


def verdicts(tuner):
    return {r["variant"]["BLOCK"]: r.get("fault", "sound").partition(":")[0] for r in tuner.results}


@pytest.fixture
def script(t, driver):
    """Each candidate's milliseconds. A launch adds 1 to y[0], or what `adds` says."""

    def play(*times, adds=(1, 1, 1, 1)):
        for block, time, addend in zip(BLOCKS, times, adds, strict=True):
            symbol = t.add.variant(T="float", BLOCK=block).symbol
            driver.script(symbol, block, time, adds=(1, addend))

    return play


@pytest.fixture
def y(t):
    return t.runtime.to_device(np.zeros(4096, "f4"))


def blocks(driver):
    return [launch.block[0] for launch in driver.events("launch")]


def test_on_the_cpu(t):
    x, y = np.ones(300, "f4"), np.ones(300, "f4")
    message = r"BLOCK=128\] is disqualified for a wrong result: y has 2.01 at 299, where 2 was"
    with t.runtime.autotune() as tuner, pytest.warns(t.runtime.TuningWarning, match=message):
        t.add(x, y, 300)
    assert verdicts(tuner) == {32: "sound", 64: "cannot run", 128: "wrong result", 256: "sound"}
    assert tuner.results[0]["samples"] == 3
    assert tuner.results[0]["device"].startswith("cpu")
    np.testing.assert_array_equal(y, 1 + x * np.float32(1.000001))
    assert t.add.globals.on("cpu")["launches"] == 1
    assert t.runtime.choice("add", x, y, 300).variant.params["BLOCK"] == 256


def test_a_tolerance_and_an_awaited_launch(t):
    x, y = np.ones(300, "f4"), np.ones(300, "f4")
    with t.runtime.autotune(rtol=0.1) as tuner:
        asyncio.run(t.runtime.execute_async("add", x, y, 300))
    assert (verdicts(tuner)[128], y[0]) == ("sound", 2)
    with t.runtime.autotune(rtol=0, again=True) as tuner, pytest.warns(t.runtime.TuningWarning):
        t.add(x, y, 300), t.add(x, y, 300)
    assert (len(tuner.results), verdicts(tuner)[256], y[0]) == (4, "wrong result", 4)


def test_samples_are_taken_in_turns_and_clear_losers_dropped(t, driver, script, y):
    script(9, 1.1, 5, 1)
    t.add(y, y, 1000, stream=(stream := driver.stream()))
    assert blocks(driver) == [32], "it was not asked to tune"
    events = driver.library.testDriverLiveEvents()
    with t.runtime.autotune() as tuner, t.runtime.profile() as timings:
        t.add(y, y, 1000, stream=stream)
        launches = driver.events("launch")
        assert [each.block[0] for each in launches] == [*BLOCKS * 4, *(64, 256) * 18, 256]
        assert {each.stream for each in launches} == {stream}
        t.add(y, y, 513), t.add.bind(y, y, 1024)(), t.runtime.execute("add", y, y, 600)
        t.add(y, y, 1000, BLOCK=32)
        assert blocks(driver) == [256, 256, 256, 32]
    assert [r["microseconds"] for r in tuner.results] == [9000, 1100, 5000, 1000]
    assert {r["bucket"]["n"] for r in tuner.results} == {1024}
    assert y.to_numpy()[0] == 6
    assert sum(row.calls for row in timings.rows) == 5
    assert driver.library.testDriverLiveEvents() == events


def test_the_choice_falls_back_to_the_nearest_bucket_and_then_the_default(t, driver, script, y):
    with t.runtime.autotune():
        script(4, 1, 3, 2), t.add(y, y, 16)
        script(4, 3, 2, 1), t.add(y, y, 4000)
    driver.events()
    other = t.runtime.Buffer(4, "float32", device=1)
    doubles = t.runtime.Buffer(4, "float64")
    for array, n, block, source, measured in [
        (y, 9, 64, "tuned", {"n": 16}),
        (y, 100, 64, "nearest", {"n": 16}),
        (y, 1000, 256, "nearest", {"n": 4096}),
        (other, 9, 32, "default", None),
        (doubles, 9, 32, "default", None),
    ]:
        choice = t.runtime.choice(t.add, array, array, n)
        assert (choice.source, choice.measured) == (source, measured)
        driver.forget_scripts()
        t.add(array, array, n), t.add(array, array, n)
        assert blocks(driver) == [block] * 2 == [choice.variant.params["BLOCK"]] * 2
    assert "won {'n': 16}, the nearest bucket to {'n': 128}" in repr(
        t.runtime.choice("add", y, y, 99)
    )
    assert t.runtime.choice("add", y, y, 9, BLOCK=32).source == "given"
    with pytest.raises(TypeError, match="n .int.: expected"):
        t.add(y, y, "9")


def test_a_dry_run_provokes_tuning_and_skips_the_winner(t, driver, script, y):
    script(4, 3, 0.1, 1, adds=(1, 1, 2, 1))
    with t.runtime.dry_run() as run, t.runtime.autotune() as tuner:
        t.add(t.runtime.Placeholder(9, "float32"), y, 9)
        assert tuner.results == []
        with pytest.warns(t.runtime.TuningWarning, match="y has 2 at 0, where 1 was expected"):
            t.add(y, y, 9)
    assert collections.Counter(blocks(driver)) == {32: 4, 64: 4, 128: 1, 256: 22}
    assert [launch.block[0] for launch in run.launches] == [32, 256]
    assert y.to_numpy()[0] == 0


def test_one_that_was_wrong_once_wins_no_other_bucket(t, driver, script, y):
    with t.runtime.autotune():
        script(4, 1, 2, 3), t.add(y, y, 64)
        assert blocks(driver)[-1] == 64
        with pytest.warns(t.runtime.TuningWarning, match="BLOCK=64"):
            script(4, 1, 2, 3, adds=(1, 0, 1, 1)), t.add(y, y, 7)
    t.add(y, y, 63)
    assert blocks(driver)[-1] == 128


def test_a_callers_own_grid_gets_the_default(t, driver, script, y):
    with t.runtime.autotune():
        script(4, 1, 2, 3), t.add(y, y, 64), t.add(y, y, 64), driver.events()
        t.add(y, y, 64, grid=2), t.runtime.execute("add", y, y, 1000, block=32)
    assert blocks(driver) == [32, 32]


def test_outputs_are_held_to_the_default_of_all_the_candidates(t):
    y, spare = np.zeros(1, "f4"), np.zeros(1, "f4")
    scratch = {"scratch": [spare, "last"]}
    with t.runtime.autotune(), pytest.warns(t.runtime.TuningWarning, match="y has 100 at 0"):
        t.pair(y, spare, 1, FAULTY=True, options=scratch)
    for options, wrong in [({"scratch": [spare]}, "last"), ({"scratch": ["last"]}, "spare")]:
        with t.runtime.autotune(again=True), pytest.warns(t.runtime.TuningWarning, match=wrong):
            t.pair(y, spare, 1, FAULTY=False, options=options)
    with t.runtime.autotune(again=True) as tuner:
        with pytest.raises(t.runtime.KernelError, match="assert"):
            t.pair(y, spare, 0, FAULTY=False)
        assert tuner.results == []
        t.pair(y, spare, 1, FAULTY=False, options=scratch)
    t.pair(y, spare, 1)
    assert (y[0], spare[0]) == (104, 4)

    # The winner would need 320,000 bytes of shared memory.
    for call in (t.pair, lambda *a: t.pair.bind(*a)(), lambda *a: t.runtime.execute("pair", *a)):
        spare[0] = 0
        call(y, spare, 20_000)
        assert spare[0] == 1


def test_a_candidate_that_cannot_launch(t, driver, script, y):
    x = t.runtime.Buffer(4, "float32", device=1)
    with t.runtime.autotune() as tuner:
        t.staged(x, x, 4)
        assert "more than the 166912 that a block can have" in tuner.results[0]["fault"]
        assert driver.events("launch")[-1].shared == 1024

        driver.fail_next("cuLaunchKernelEx", 701)
        script(1, 3, 2, 4), t.add(y, y, 4)
        assert blocks(driver)[-1] == 128
        driver.fail_next("cuLaunchKernelEx", 700)
        with pytest.raises(t.runtime.DriverError):
            t.add(y, y, 400)
    assert (len(tuner.results), y.to_numpy()[0]) == (6, 1)
    driver.take_refusals()


def test_never_during_capture(t, driver, script, y):
    script(2, 1, 3, 4), t.runtime.preload("add")
    with t.runtime.autotune():
        with driver.capturing(stream := driver.stream()):
            t.add(y, y, 4, stream=stream)
        assert blocks(driver) == [32]
        t.add(y, y, 4, stream=stream)
    assert blocks(driver)[-1] == 64


def test_an_address_that_is_written_must_be_named(t, driver, script, y):
    script(2, 1, 3, 4)
    with t.runtime.autotune() as tuner:
        with pytest.warns(t.runtime.TuningWarning, match="not tuned: .* an address in y.*writes"):
            t.add(y.address, y.address, 4, T="float")
        assert (blocks(driver), tuner.results) == ([32], [])
        t.add(y.address, y.address, 4, T="float", options={"writes": [(y.address, 16, "float32")]})
        with pytest.raises(
            TypeError, match=r"writes\[0\]: expected an array on the launch's device"
        ):
            t.add(y, y, 400, options={"writes": [y.address]})
    assert (len(tuner.results), y.to_numpy()[0]) == (4, 2)


def test_a_file_of_results_spares_the_next_process(t, driver, script, y, tmp_path):
    file = tmp_path / "results.json"
    script(2, 1, 3, 4)
    with t.runtime.autotune(file):
        t.add(y, y, 4)
    lines = file.read_text().splitlines()
    assert json.loads(lines[2].rstrip(","))["variant"] == {"T": "float", "BLOCK": 64}
    file.write_text("\n".join([*lines[:3], *lines[4:]]))

    t.add._chooser = None  # as in a new process
    driver.events()
    with t.runtime.autotune(file) as tuner:
        t.add(y, y, 4)
    assert verdicts(tuner) == {128: "sound"}
    assert blocks(driver) == [32, *[128] * 4, 64], "the default runs once, for its output"
    assert file.read_text().count("microseconds") == 4

    file.write_text("{}")
    with pytest.raises(ValueError, match="results.json: it is not a file of tuning results"):
        t.runtime.autotune(file).__enter__()


def test_processes_that_share_a_file_lose_nothing(tunable_site, driver_folder, tmp_path):
    script = f"""
        import os, tunable
        children = [os.fork() or None for _ in range(2)]
        x = tunable.runtime.Buffer(4, "float32")
        own = 7 * sum(2**at for at, child in enumerate(children) if child)
        with tunable.runtime.autotune({str(tmp_path / "all.json")!r}):
            for power in range(own, own + 7):
                tunable.add(x, x, 2**power)
        try:
            while os.wait():
                pass
        except ChildProcessError:
            pass
    """
    run_bare(script, [tunable_site], driver=driver_folder, TEST_DRIVER_GPUS="90")
    assert len(results.read(tmp_path / "all.json")) == 4 * 7 * len(BLOCKS)


@pytest.mark.parametrize(
    ("dtype", "expected", "found", "differs"),
    [
        ("float32", [1, 1e-9, 1], [1.00005, -1e-6, 1], False),
        ("float32", [np.nan, np.inf, -0.0], [np.nan, np.inf, 0], False),
        ("float32", [1, 2], [1, np.nan], True),
        ("float32", [np.inf, 1], [3e38, 1], True),
        ("float32", [1e30, 1, 1], [1e30, 1, 2], True),
        ("float16", [1000], [1001], False),
        ("float64", [1], [1 + 1e-7], True),
        ("int32", [10**9], [10**9 + 1], True),
    ],
)
def test_comparing(dtype, expected, found, differs):
    old, new = (np.array(values, dtype).tobytes() for values in (expected, found))
    region = snapshot.Region("y", 0, len(old), dtype)
    assert bool(snapshot.compare(region, old, new, None, None)) == differs


def test_comparing_bfloat16_far_into_an_array():
    old = struct.pack("<H", 0x3F80) * 100_000
    region = snapshot.Region("y", 0, len(old), "bfloat16")
    assert not snapshot.compare(region, old, old[:-2] + b"\x81\x3f", None, None)
    fault = snapshot.compare(region, old, old[:-2] + b"\x00\x40", None, None)
    assert fault == "y has 2 at 99999, where 1 was expected"


def test_buckets():
    values = [0, 1, 2, 3, 1024, 1025, -3, np.int64(5), 0.3, 4.0, True, "a", float("inf")]
    assert list(map(rounded_up, values)) == [
        0,
        1,
        2,
        4,
        1024,
        2048,
        -4,
        8,
        0.5,
        4,
        True,
        "a",
        "inf",
    ]


RESULT = st.fixed_dictionaries(
    {
        **{name: st.sampled_from("ab") for name in ("kernel", "device", "target", "code")},
        "bucket": st.dictionaries(st.just("n"), st.sampled_from([1, 2, "x"])),
        "variant": st.just({}),
        "microseconds": st.integers(0, 3),
    },
    optional={"fault": st.just("wrong result")},
)


@given(st.lists(RESULT, max_size=8), st.lists(RESULT, max_size=8))
def test_files_merge_in_any_order(first, second):
    both = results.merged(first + second)
    assert both == results.merged(results.merged(second) + results.merged(first) + both)
    assert results.parse(json.dumps({"schema": 1, "results": both})) == both


JSON = st.recursive(st.none() | st.floats() | st.text(max_size=2), lambda inner: st.lists(inner))


@given(RESULT, st.sampled_from(["kernel", "bucket", "microseconds", "fault"]), JSON, st.booleans())
def test_a_damaged_result_is_refused_or_usable(result, field, value, is_nested):
    damaged = result | {field: {"n": value} if is_nested else value}
    try:
        parsed = results.parse(json.dumps({"schema": 1, "results": [result, damaged]}))
    except ValueError as error:
        assert str(error).startswith("result 2 has")
    else:
        assert results.merged(parsed)
