"""Running tests/gpu on the cpu target."""

import os
import re
import subprocess
import sys
from pathlib import Path

GPU_TESTS = Path(__file__).parents[1] / "gpu"


def output_on_cpu(packages, *tests, **settings):
    """What pytest prints for those files of tests/gpu, given the folder that has their packages."""
    settings |= {"AOTC_PACKAGES": str(packages), "AOTC_TEST_ON_CPU": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *tests],
        cwd=GPU_TESTS,
        env=os.environ | settings | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    return result.stdout


def passes_on_cpu(packages, *tests, **settings):
    """How many tests there are, all of which must pass."""
    output = output_on_cpu(packages, *tests, **settings)
    summary = re.search(r"^(\d+) passed(, \d+ skipped)?(, \d+ warnings?)? in", output, re.M)
    assert summary, output
    return int(summary[1])
