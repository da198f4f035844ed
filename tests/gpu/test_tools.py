"""NVIDIA's tools, on a program that uses a package."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def test_compute_sanitizer_reports_no_call_of_aotcs():
    """It takes each driver call that fails for an error, even one that only asks a question."""
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_examples.py"]
    result = subprocess.run(
        ["compute-sanitizer", *tests], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    if "Device not supported" in result.stdout:
        pytest.skip("compute-sanitizer does not support this machine")
    assert " passed" in result.stdout and "ERROR SUMMARY: 0 errors" in result.stdout, result.stdout
