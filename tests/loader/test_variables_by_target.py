"""A variable that an #if gives to only some of a package's targets."""

import pytest

SOURCE = """
    #if __CUDA_ARCH__ < 800
    __device__ int old_only;
    #endif
    extern "C" __global__ void k(int n) {}
"""
SETTINGS = 'params = { B = [32, 64] }\ntune = ["B"]\nblock = "B"\ngrid = 1'


@pytest.fixture
def pkg(project, driver, fresh_import):
    project.kernel(SOURCE, SETTINGS, targets=["sm_75", "sm_80", "sm_90"]).build()
    yield fresh_import("build", "pkg")
    assert {refusal.why for refusal in driver.take_refusals()} == {"no such variable"}


def test_a_gpu_that_lacks_it_skips_a_write_and_refuses_a_read(pkg, driver):
    pkg.k.globals["old_only"] = 1
    pkg.k(1)
    assert len(driver.events("launch")) == 1
    with pytest.raises(KeyError, match="an #if leaves the variable old_only out"):
        pkg.k.globals["old_only"]


def test_a_gpu_that_lacks_it_can_be_tuned(pkg):
    with pkg.runtime.autotune() as tuner:
        pkg.k(1)
    assert len(tuner.results) == 2
