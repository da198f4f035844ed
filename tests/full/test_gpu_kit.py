"""The kit that `make gpu-kit` packed, run against a test driver that plays R580."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.full.environments import run

KIT = Path(__file__).parents[2] / "build/gpu-kit"


@pytest.fixture
def run_kit(driver_folder, tmp_path):
    """Runs a copy of it. Returns each step's verdict, and each step's output."""
    kit = shutil.copytree(KIT, tmp_path / "kit")
    machine = {"TEST_DRIVER_GPUS": "90", "TEST_DRIVER_VERSION": "13000"}

    def run_kit(python, *arguments):
        command = [python, kit / "run.py", *arguments]
        environment = machine | {"LD_LIBRARY_PATH": str(driver_folder)}
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.stderr == ""
        report = (tmp_path / "gpu-report.md").read_text()
        verdicts = dict(re.findall(r"^\| ([^|]+) \| ([^|]+) \| \d+ \|$", report, re.M))
        assert bool(result.returncode) == bool(set(verdicts.values()) - {"passed", "skipped"})
        return verdicts, dict(re.findall(r"^## (.*?)\n\n````text\n(.*?)````", report, re.M | re.S))

    return run_kit


def test_it_is_small_and_built_by_cuda_13_0():
    assert sum(path.stat().st_size for path in KIT.rglob("*") if path.is_file()) < 60 << 20
    records = [json.loads(path.read_text()) for path in KIT.glob("build/*/_kernels/build_*.json")]
    assert [record["compiler"][:11] for record in records] == ["NVRTC 13.0."] * 5


def test_on_a_python_with_no_packages(run_kit, tmp_path):
    if not any(KIT.glob(f"wheels/*-cp3{sys.version_info.minor}-*")):
        pytest.skip("the kit has no NumPy for this Python; see KIT_PYTHONS in the Makefile")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    verdicts, outputs = run_kit(tmp_path / "bare/bin/python")
    suites = ["core, fast path", "core, Python path", "instructions"]
    assert [verdicts.pop(name) for name in suites] == ["failed (1)"] * 3
    assert list(verdicts.values()) == ["skipped"] * 10 + ["passed"] * 2
    # The test driver computes nothing. So every test must fail, and only by its assertions.
    for name in suites:
        failures = re.findall(r"^(?:FAILED|ERROR) \S+.*? - (\w+)", outputs[name], re.M)
        assert len(failures) > 40 and " passed" not in outputs[name].splitlines()[-1]
        assert set(failures) <= {"AssertionError", "assert"}, outputs[name]
    # Only a launch that moves a Buffer to another stream misses, since Python orders it.
    assert re.search(r"traced first: {'hit': \d\d+, 'missed': 5}", outputs["core, fast path"])
    assert "aotc, Buffers" in outputs["benchmark"]
    assert "a launch with {'grid': (0, 1, 1)}: 1" in outputs["driver"]


def test_beside_frameworks_that_see_no_gpu(run_kit):
    verdicts, outputs = run_kit(sys.executable, "torch, fast", "jax, fast", "benchmark")
    assert "PyTorch sees no GPU" in outputs["torch, fast path"]
    assert "JAX sees no GPU" in outputs["jax, fast path"]
    assert verdicts["benchmark"] == "passed"
    assert re.search(r"cuda.core, addresses +\d", outputs["benchmark"])


def test_a_step_that_is_out_of_time_stops_no_other(run_kit):
    verdicts, _ = run_kit(sys.executable, "core", "--seconds", "0.1")
    assert list(verdicts.values()) == ["out of time"] * 2
