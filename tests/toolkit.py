"""The CUDA that the tests run on. `make test-full` repeats some on CUDA 12."""

import sys

import pytest

from aotc.toolchain.nvidia.installation import find_toolkit

MAJOR = find_toolkit().version[0]
RUNTIME_WHEEL = "nvidia-cuda-runtime-cu12" if MAJOR == 12 else "nvidia-cuda-runtime"


needs_setups = pytest.mark.skipif(
    MAJOR < 13 or sys.platform != "linux", reason="a setup needs Linux, and CUDA 13's wheel of nvcc"
)


def needs_cuda_13(reason):
    return pytest.mark.skipif(MAJOR < 13, reason=reason)
