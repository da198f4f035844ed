"""NVIDIA's libraries and other projects' kernels on the cpu target, all under the sanitizer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.full.test_real_sources import CUTLASS, SOURCES

RANDOM = np.random.default_rng(0)


@pytest.fixture
def built(project, fresh_import, monkeypatch):
    monkeypatch.syspath_prepend(SOURCES)
    monkeypatch.setenv("AOTC_SANITIZE", "1")

    def built(source, settings=""):
        project.kernel(source, settings, targets=["cpu"]).build()
        return fresh_import("build", "pkg").k

    return built


def test_a_cutlass_gemm(built):
    from pathlib import Path

    gemm = built((Path(__file__).parent / "gemm.cu").read_text(), CUTLASS)
    for m, n, k in [(128, 128, 256), (70, 100, 40)]:
        a, b = RANDOM.integers(-9, 9, (m, k)), RANDOM.integers(-9, 9, (n, k))
        d = np.zeros((m, n), "f4")
        gemm(a.astype("f2"), b.astype("f2"), d, m, n, k, grid=(2, 2), block=128)
        assert_array_equal(d, a @ b.T)
