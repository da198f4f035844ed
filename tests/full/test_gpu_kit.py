"""The kit that `make gpu-kit` packed, run against a test driver that plays R580."""

import json
import re
import sys
from functools import partial

import pytest

from aotc.runtime.targets import CPU, runs_on
from tests.full.environments import run
from tests.gpu_kit import running
from tests.gpu_kit.running import KIT

# With Tegra GPUs, and one that is yet to come.
GPUS = (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121, 130)


@pytest.fixture
def run_kit(driver_folder, tmp_path):
    return partial(running.run_kit, tmp_path, LD_LIBRARY_PATH=str(driver_folder))


def records():
    return [json.loads(path.read_text()) for path in KIT.glob("build/*/_kernels/build_*.json")]


def assert_fails_only_by_its_assertions(output):
    """The test driver computes nothing, so every test that looks only at results must fail."""
    failures = re.findall(r"^(?:FAILED|ERROR) \S+.*? - (\w+)", output, re.M)
    assert len(failures) > 40 and " passed" not in output.splitlines()[-1]
    assert set(failures) <= {"AssertionError", "assert"}, output


def test_it_is_small_and_built_by_cuda_13_0():
    assert sum(path.stat().st_size for path in KIT.rglob("*") if path.is_file()) < 60 << 20
    compilers = sorted(record["compiler"].rpartition(".")[0] for record in records())
    assert compilers == ["NVRTC 13.0"] * 5 + ["nvcc 13.0"]


def test_every_kernel_has_code_for_each_gpu_that_has_its_features():
    def expected_gpus(module):
        if module == "libraries_for_turing":
            return [75]
        if module == "since_90a":
            return [90]
        if module == "nested":  # only those that cudadevrt has code for
            return [gpu for gpu in GPUS if gpu not in (87, 130)]
        oldest = {"libraries": 80, "double_tiles": 90, "double_arrays": 90, "clusters": 90}
        oldest = oldest.get(module, 75)
        if module.startswith("since_"):
            oldest = int(module.removeprefix("since_"))
        return [gpu for gpu in GPUS if gpu >= oldest]

    # The package of setups is for Hopper and later.
    of_nvrtc = [record for record in records() if record["compiler"].startswith("NVRTC")]
    variants = [variant for record in of_nvrtc for variant in record["variants"]]
    assert len(variants) > 100
    for variant in variants:
        targets = set(variant["targets"]) - {CPU}
        gpus = [gpu for gpu in GPUS if any(runs_on(target, gpu) for target in targets)]
        assert gpus == expected_gpus(variant["kernel"].partition(".")[0]), variant["name"]


@pytest.mark.parametrize("gpu", ["75", "87", "110", "121"])
def test_its_launches_are_legal_on_other_gpus(run_kit, gpu):
    steps = "core, fast", "benchmark", "driver"
    verdicts, outputs = run_kit(sys.executable, *steps, TEST_DRIVER_GPUS=gpu)
    assert list(verdicts.values()) == ["failed (1)", "passed", "passed"]
    assert_fails_only_by_its_assertions(outputs["core, fast path"])


def test_on_a_python_with_no_packages(run_kit, tmp_path):
    if not any(KIT.glob(f"wheels/*-cp3{sys.version_info.minor}-*")):
        pytest.skip("the kit has no NumPy for this Python; see KIT_PYTHONS in the Makefile")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    verdicts, outputs = run_kit(tmp_path / "bare/bin/python")
    suites = ["core, fast path", "core, Python path", "instructions"]
    assert [verdicts.pop(name) for name in suites] == ["failed (1)"] * 3
    assert list(verdicts.values()) == ["skipped"] * 14 + ["passed"] * 2
    for name in suites:
        assert_fails_only_by_its_assertions(outputs[name])
    # Only a launch that moves a Buffer to another stream misses, since Python orders it.
    assert re.search(r"traced first: {'hit': \d\d+, 'missed': 7}", outputs["core, fast path"])
    assert "aotc, Buffers" in outputs["benchmark"]


def test_the_driver_step_gives_the_test_drivers_answers(run_kit):
    _, outputs = run_kit(sys.executable, "driver")
    answers = json.loads(outputs["driver"])
    assert answers["machine"] == {"capability": 90, "driver": 13000}
    assert [name for name, survey in answers.items() if "the process ends" in survey] == []
    assert answers["launches.shapes"]["grid (0, 1, 1)"] == 1
    assert answers["captures.beside_global"]["query an event"].startswith("900, and the capture")


def test_beside_frameworks_that_see_no_gpu(run_kit):
    verdicts, outputs = run_kit(sys.executable, "torch, fast", "jax, fast", "benchmark")
    assert "PyTorch sees no GPU" in outputs["torch, fast path"]
    assert "JAX sees no GPU" in outputs["jax, fast path"]
    assert verdicts["benchmark"] == "passed"
    assert re.search(r"cuda.core, addresses +\d", outputs["benchmark"])


def test_a_step_that_is_out_of_time_stops_no_other(run_kit):
    verdicts, _ = run_kit(sys.executable, "core", "--seconds", "0.1")
    assert list(verdicts.values()) == ["out of time"] * 2
