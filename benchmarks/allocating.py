"""A package whose calls can allocate `cuda:0` tensors, with a CPU build of PyTorch."""

import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import aotc
from benchmarks.host_time import KERNELS
from tests.driver import Driver, build_driver


@contextlib.contextmanager
def allocating_package(kernels, targets):
    """Gives the test driver and the package."""
    os.environ["TEST_DRIVER_GPUS"] = "90"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        driver = Driver(build_driver(folder) / "libcuda.so.1")
        driver.call("cuInit", 0)
        load_allocator(folder)
        aotc.build(KERNELS, out=folder, kernels=kernels, targets=targets)
        sys.path.insert(0, name)
        yield driver, importlib.import_module("launch_kernels")


def load_allocator(folder):
    root, library = Path(torch.__file__).parent, folder / "allocator.so"
    flags = ["-std=c++20", "-O2", "-shared", "-fPIC", "-Wall", "-Werror"]
    inputs = [KERNELS / "cuda_allocator.cpp", root / "lib/libtorch_cpu.so", root / "lib/libc10.so"]
    subprocess.run(
        ["c++", *flags, "-isystem", root / "include", *inputs, "-o", library], check=True
    )
    torch.ops.load_library(library)
    torch.cuda._lazy_init = lambda: None  # which a CPU build refuses
