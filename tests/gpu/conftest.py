"""Tests for a real GPU. They need pytest, NumPy, and the packages from `make gpu-packages`.

With AOTC_TEST_ON_CPU set, they run on the cpu target, of the kernels that have one.
"""

import importlib
import os
import sys
from pathlib import Path

import pytest

PACKAGES = os.environ.get("AOTC_PACKAGES") or Path(__file__).parents[2] / "build"


def prebuilt(name):
    sys.path.insert(0, str(PACKAGES))
    try:
        package = importlib.import_module(name)
    except ImportError:
        pytest.exit(
            f"{name} is not in {PACKAGES}. Run `make gpu-packages`, or set AOTC_PACKAGES.", 2
        )
    if os.environ.get("AOTC_TEST_ON_CPU"):
        assert str(package.runtime.Buffer(1).device) == "cpu", "hide the GPUs"
        return package
    try:
        package.runtime.devices()
    except package.runtime.Error as error:
        pytest.exit(f"These tests need a GPU, but {error}", 2)
    return package


@pytest.fixture(scope="session")
def mykernels():
    return prebuilt("mykernels")


@pytest.fixture(scope="session")
def probes():
    return prebuilt("probes")
