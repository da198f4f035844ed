"""The kit that `make gpu-kit` packed, run against a test driver that plays R580."""

import json
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from aotc.runtime.targets import CPU, runs_on
from tests.full.environments import run
from tests.gpu_kit import running
from tests.gpu_kit.running import KIT

# With Tegra GPUs, and one that is yet to come.
GPUS = (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121, 130)

# What the `driver` step printed on an H100, under driver 580.178.04.
H100 = Path(running.__file__).with_name("h100.json")
# Where the test driver answers otherwise. Mostly it refuses what cuda.h does not promise.
DIFFERENCES = {
    "images.lifetimes": {
        f"{target} at offset {offset}, erased once loaded"
        for target in ("sm_90", "compute_75")
        for offset in (4, 1)
    },
    "contexts.across_contexts": {
        "another's function and stream",
        "that, on the function's stream",
        "freeing with no context",
    },
    "contexts.events": {
        "querying one that was never recorded",
        "waiting for it",
        "making a stream wait for it",
    },
    # The real driver crashes.
    "contexts.destroyed_stream": {"its context", "the process ends"},
    "contexts.false_stream": {"its context", "the process ends"},
    # The first gets the same error, but from a later call.
    "links.inputs": {"a function that is defined twice", "PTX without its NUL"},
    "links.options": {"optimisation level 5"},
    "tensor_maps.single_changes": {"sizes (4294967296, 4, 8)", "interleave 2"},
}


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
    assert re.search(r"traced first: {'hit': \d\d+, 'missed': 9}", outputs["core, fast path"])
    assert "aotc, Buffers" in outputs["benchmark"]


def test_the_test_driver_answers_as_an_h100s_did(run_kit):
    _, outputs = run_kit(sys.executable, "driver")
    ours, real = json.loads(outputs["driver"]), json.loads(H100.read_text())
    assert list(ours) == list(real)

    # An x is a refusal. Ours adds those of its two stricter rules, on sizes and on interleaves.
    verdicts = ("".join(each.pop("tensor_maps.random_changes").values()) for each in (ours, real))
    pairs = Counter(zip(*verdicts, strict=True))
    assert (pairs[".", "x"], pairs["x", "."], pairs.total()) == (0, 164, 4000)

    for survey, answers in real.items():
        asked = {q for q in answers | ours[survey] if not q.startswith("ran:")}  # it runs no kernel
        differing = {q for q in asked if answers.get(q) != ours[survey].get(q)}
        assert differing == DIFFERENCES.get(survey, set()), survey


def test_beside_frameworks_that_see_no_gpu(run_kit):
    verdicts, outputs = run_kit(sys.executable, "torch, fast", "jax, fast", "benchmark")
    assert "PyTorch sees no GPU" in outputs["torch, fast path"]
    assert "JAX sees no GPU" in outputs["jax, fast path"]
    assert verdicts["benchmark"] == "passed"
    assert re.search(r"cuda.core, addresses +\d", outputs["benchmark"])


def test_a_step_that_is_out_of_time_stops_no_other(run_kit):
    verdicts, _ = run_kit(sys.executable, "core", "--seconds", "0.1")
    assert list(verdicts.values()) == ["out of time"] * 2
