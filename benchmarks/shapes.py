"""Host time of a launch with shapes, a rule and an output, beside one that has none of them."""

import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import aotc
from benchmarks.harness import print_setting, print_table
from benchmarks.host_time import KERNELS, measure
from tests.cuda_tensors import on_gpu
from tests.driver import Driver, build_driver

CHECKS = {
    "no keys": "by_hand(x, y, 0.001953125, 64, 512)",
    "shapes, a condition and a rule; sizes given": "rows(x, y, 0.001953125, 64, 512)",
    "the same; sizes left out": "rows(x, y, 0.001953125)",
    "the same; a computed float too": "rows(x, y)",
}
ALLOCATING = {
    "torch.empty, no launch": "torch.empty(shape, dtype=dtype, device=device)",
    "x.new_empty(shape), no launch": "x.new_empty(shape)",
    "rows(x, y)": "rows(x, y)",
    "rows(x)": "rows(x)",
}


def load_allocator(folder):
    root, library = Path(torch.__file__).parent, folder / "allocator.so"
    flags = [
        "-std=c++20",
        "-O2",
        "-shared",
        "-fPIC",
        "-Wall",
        "-Werror",
        "-isystem",
        root / "include",
    ]
    inputs = [KERNELS / "cuda_allocator.cpp", root / "lib/libtorch_cpu.so", root / "lib/libc10.so"]
    subprocess.run(["c++", *flags, *inputs, "-o", library], check=True)
    torch.ops.load_library(library)
    torch.cuda._lazy_init = lambda: None  # which a CPU build refuses


def main():
    os.environ["TEST_DRIVER_GPUS"] = "90"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        driver = Driver(build_driver(folder) / "libcuda.so.1")
        driver.call("cuInit", 0)
        load_allocator(folder)
        aotc.build(KERNELS, out=folder, kernels=["rows", "rows_by_hand"], targets=["sm_90", "cpu"])
        sys.path.insert(0, name)
        package = importlib.import_module("launch_kernels")
        x, y = (on_gpu(torch.empty(64, 512), address) for address in (4096, 8192))
        names = {"rows": package.rows, "by_hand": package.rows_by_hand, "torch": torch}
        names |= {"x": x, "y": y, "shape": (64, 512), "dtype": x.dtype, "device": x.device}

        print_setting()
        with driver.primary():
            print_table("checking and deriving", measure(driver, names, CHECKS), "us")
            seconds = measure(driver, names, ALLOCATING)
        added = seconds["rows(x)"] - seconds["rows(x, y)"]
        print_table("allocating", seconds | {"what allocating adds": added}, "us")


if __name__ == "__main__":
    main()
