"""What the tuner and a profile time, and what the tuner leaves alone."""

import numpy as np
import pytest

MICROSECONDS = {32: 4, 64: 2, 128: 3, 256: 5}


@pytest.fixture
def short_kernels(t, driver):
    for block, time in MICROSECONDS.items():
        driver.script(t.add.variant(T="float", BLOCK=block).symbol, block, time / 1000)
    return t.runtime.Buffer(256, "float32")


def test_the_tuner_times_no_work_of_the_hosts(t, short_kernels):
    with t.runtime.autotune() as tuner:
        t.add(short_kernels, short_kernels, 256)
    times = {result["variant"]["BLOCK"]: result["microseconds"] for result in tuner.results}
    assert times == pytest.approx(MICROSECONDS)


def test_nor_does_a_profile(t, driver, short_kernels):
    with t.runtime.profile() as timings:
        for stream in (None, driver.stream()):
            for block in MICROSECONDS:
                t.add(short_kernels, short_kernels, 256, BLOCK=block, stream=stream)
    times = [span.seconds * 1e6 for span in timings.spans]
    assert times == pytest.approx([*MICROSECONDS.values()] * 2)


def test_a_launch_that_fails_does_not_hold_its_stream(t, driver, short_kernels):
    with t.runtime.profile() as timings:
        t.add(short_kernels, short_kernels, 256)
        events = driver.library.testDriverLiveEvents()
        driver.fail_launch_of(t.add.variant(T="float").symbol, 701)
        with pytest.raises(t.runtime.DriverError):
            t.add(short_kernels, short_kernels, 256)
        short_kernels.tobytes()
        assert driver.library.testDriverLiveEvents() == events
    assert [(row.calls, row.timed) for row in timings.rows] == [(2, 1)]
    assert len(driver.take_refusals()) == 1


def test_without_a_jit_compiler_launches_are_still_timed(t, driver, short_kernels):
    t.add.preload()
    driver.fail_next("cuModuleLoadData", 221)
    with t.runtime.profile() as timings:
        t.add(short_kernels, short_kernels, 256), t.add(short_kernels, short_kernels, 256)
    assert timings.rows[0].timed == 2
    assert len(driver.take_refusals()) == 1


SOURCE = """
    // Adds 1 to its own elements. `other` stands for another thread, at work between them.
    template <int BLOCK> __global__ void k(float* x, int a, int b, int c, size_t other) {
      for (int i = 0; i < SHAPE0; ++i)
        for (int j = 0; j < SHAPE1; ++j)
          for (int l = 0; l < SHAPE2; ++l) x[i * a + j * b + l * c] += 1;
      *(float*)other += 1;
    }"""
SETTINGS = """
    entry = "k<{{ BLOCK }}>"
    defines = { SHAPE0 = 3, SHAPE1 = 2, SHAPE2 = 2 }
    params = { BLOCK = [1, 2] }
    tune = ["BLOCK"]
    strided = ["x"]
    block = 1
    grid = 1
"""
VIEWS = [
    lambda m: m[:3, :2, 2:4],
    lambda m: m[::-2, 1::2, ::3],
    lambda m: m.T[:3, 1:3, :2],
    lambda m: m.reshape(-1)[:36].reshape(3, 2, 2, 3)[..., 0],
]


def test_only_a_strided_arrays_own_elements_are_compared_and_put_back(
    project, driver, fresh_import
):
    project.kernel(SOURCE, SETTINGS, targets=["sm_90", "cpu"]).build()
    pkg = fresh_import("build", "pkg")
    for view_of in VIEWS:
        m = np.arange(6 * 4 * 4, dtype="f4").reshape(6, 4, 4)
        expected, x = m.copy(), view_of(m)
        view_of(expected)[...] += 1
        own = view_of(m.copy()).ravel().astype(int)
        gap = next(at for at in range(own.min(), own.max()) if at not in own)
        strides = [stride // 4 for stride in x.strides]
        with pkg.runtime.autotune(again=True) as tuner:
            pkg.k(x, *strides, m.ctypes.data + 4 * gap, options={"writes": []})
        assert not any("fault" in result for result in tuner.results)
        expected.flat[gap] += 3 + sum(result["samples"] for result in tuner.results)
        np.testing.assert_array_equal(m, expected)

        # The test driver's kernel adds to the gap, or to the array's first element.
        for pointer, times in [(4, None), (0, 1)]:
            for variant in pkg.k.variants:
                driver.script(variant.symbol, 1, 1, adds=(pointer, 1))
            expected = m.copy()
            with driver.pinned(m.ctypes.data, m.nbytes), pkg.runtime.autotune(again=True) as tuner:
                pkg.k(x, *strides, m.ctypes.data + 4 * gap, options={"writes": []})
            assert not any("fault" in result for result in tuner.results)
            launches = len(driver.events("launch"))
            expected.flat[own[0] if times else gap] += times or launches
            np.testing.assert_array_equal(m, expected)
