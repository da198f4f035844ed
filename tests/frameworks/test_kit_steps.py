"""The GPU kit's steps for the frameworks, whose tests here assert what reaches the driver."""

import os
import re
import sys

import pytest

from tests.driver.build import framework_environment
from tests.gpu_kit.running import run_kit


@pytest.fixture
def outputs_of(driver_folder, compiler_caches, tmp_path):
    """The output of each step that a word names. All of them must pass."""

    def outputs_of(word):
        # Triton looks for a C compiler on the path. The others are from `compiler_caches`.
        names = "PATH", "TORCHINDUCTOR_", "TRITON_"
        inherited = {name: value for name, value in os.environ.items() if name.startswith(names)}
        environment = inherited | framework_environment(driver_folder)
        verdicts, outputs = run_kit(tmp_path, sys.executable, word, **environment)
        assert set(verdicts.values()) == {"passed"}, "\n".join(outputs.values())
        return outputs

    return outputs_of


@pytest.mark.parametrize(
    ("library", "steps"), [("torch", 3), ("jax", 3), ("numba", 2), ("cuda_core", 2), ("triton", 2)]
)
def test_a_librarys_tests_pass_and_none_is_skipped(outputs_of, library, steps):
    outputs = outputs_of(library)
    assert len(outputs) == steps
    for output in outputs.values():
        assert re.search(r"^\d+ passed(, \d+ warnings?)? in", output, re.M), output


def test_the_benchmark_times_tensors_and_triton(outputs_of):
    output = outputs_of("benchmark")["benchmark"]
    for rival in ("aotc, PyTorch tensors", "Triton, PyTorch tensors", "cuda.core, addresses"):
        assert re.search(rf"{rival} +\d", output), output
