"""However a kernel reaches its memory, a call that is tuned takes effect once."""

import numpy as np
import pytest


def addresses(*arrays):
    return np.array([array.ctypes.data for array in arrays], "u8")


ONE = np.ones(1, "f4")
TRACED = {
    "in_struct": lambda y: [{"from": ONE, "to": y}],
    "casts_const_away": lambda y: [y],
    "only_reads": lambda y: [addresses(ONE), y],
}
UNTRACED = {
    "behind_pointer": lambda y: [addresses(ONE, y).view("u1")],
    "in_table": lambda y: [addresses(y)],
    "in_integer": lambda y: [y.ctypes.data],
    "in_variable": lambda y: [],
}


@pytest.mark.parametrize("name", TRACED)
def test_a_store_that_is_traced_to_an_array_is_undone(t, name):
    y = np.zeros(1, "f4")
    with t.runtime.autotune() as tuner:
        getattr(t.hidden, name)(*TRACED[name](y))
    assert (y, len(tuner.results)) == (1, 2)


@pytest.mark.parametrize("name", UNTRACED)
def test_any_other_must_be_named(t, name):
    kernel, y = getattr(t.hidden, name), np.zeros(1, "f4")
    t.hidden.globals.on("cpu")["remembered"] = y
    with t.runtime.autotune() as tuner:
        with pytest.warns(t.runtime.TuningWarning, match="not tuned: it writes through an addr"):
            kernel(*UNTRACED[name](y), device="cpu")
        assert (y, tuner.results) == (1, [])
        kernel(*UNTRACED[name](y), device="cpu", options={"writes": [y]})
    assert (y, len(tuner.results)) == (2, 2)


def test_linked_code_is_read_too_and_only_once(project, driver, fresh_import, monkeypatch):
    project.write("f.cu", "__device__ void f(const float* y) { *const_cast<float*>(y) += 1; }")
    source = "__device__ void f(const float*); __global__ void k(const float* y) { f(y); }"
    settings = 'link = ["f.cu"]\nparams = { S = [0, 4] }\ntune = ["S"]\nshared = "S"\nblock = 1'
    project.kernel(source, settings, targets=["sm_90", "cpu"]).build()
    monkeypatch.delattr("aotc.pipeline.execute.workers.Workers")  # the cache must have it all
    project.kernel(source, f"{settings}\ngrid = 1", targets=["sm_90", "cpu"]).build()
    pkg, y = fresh_import("build", "pkg"), np.zeros(1, "f4")
    with pkg.runtime.autotune() as tuner:
        pkg.k(y)
    assert (y, len(tuner.results)) == (1, 2)
