"""The GPU suite, as far as it can be tried without a GPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import aotc

GPU_TESTS = Path(__file__).parents[1] / "gpu"


@pytest.fixture
def run_gpu_suite(examples, tmp_path):
    """Runs it from a copy, with only the prebuilt packages beside it and no aotc to import."""
    shutil.copytree(GPU_TESTS, tmp_path / "tests/gpu")
    shutil.copytree(examples, tmp_path / "build" / examples.name)
    aotc.build(GPU_TESTS / "kernels", out=tmp_path / "build", targets=["sm_80", "sm_90"])
    main = "import sys, pytest; sys.modules.update(aotc=None, cuda=None); sys.exit(pytest.main())"

    def run(**environment):
        command = [
            sys.executable,
            "-c",
            main,
            "tests/gpu",
            "-q",
            "--tb=no",
            "-rfE",
            "-p",
            "no:cacheprovider",
        ]
        environment = os.environ | environment | {"COLUMNS": "300"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_the_gpu_suite_makes_legal_launches_and_notices_that_none_computes(
    run_gpu_suite, driver_folder
):
    result = run_gpu_suite(LD_LIBRARY_PATH=str(driver_folder), TEST_DRIVER_GPUS="90,80")
    failures = re.findall(r"^(?:FAILED|ERROR) \S+.*? - (\w+)", result.stdout, re.M)
    assert len(failures) > 40, result.stdout
    assert set(failures) <= {"AssertionError", "assert"}, result.stdout
    assert " passed" not in result.stdout

    result = run_gpu_suite(LD_LIBRARY_PATH=str(driver_folder), TEST_DRIVER_GPUS="")
    assert result.returncode != 0
    assert "sees no GPU" in result.stdout + result.stderr
