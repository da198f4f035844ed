"""Host time of `torch_op()`, beside ops that are written by hand around the same launch."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

import torch

import aotc
from benchmarks.harness import print_setting, print_table
from benchmarks.host_time import KERNELS, measure
from benchmarks.shapes import load_allocator
from tests.cuda_tensors import on_gpu
from tests.driver import Driver, build_driver

CALLS = {
    "define and impl": "bare(x)",
    "torch_op": "ours(x)",
    "define, impl and register_autograd": "guarded(x)",
    "custom_op": "custom(x)",
    "the kernel itself": "rows(x)",
}


def by_hand(rows, library):
    def launch(x: torch.Tensor) -> torch.Tensor:
        return rows(x)

    for name in ("bare", "guarded"):
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, launch, "CUDA")
    torch.library.register_autograd("peer::guarded", lambda ctx, dy: dy, lib=library)
    torch.library.custom_op("peer::custom", launch, mutates_args=())
    return {name: getattr(torch.ops.peer, name).default for name in ("bare", "guarded", "custom")}


def main():
    os.environ["TEST_DRIVER_GPUS"] = "90"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        driver = Driver(build_driver(folder) / "libcuda.so.1")
        driver.call("cuInit", 0)
        load_allocator(folder)
        aotc.build(KERNELS, out=folder, kernels=["rows"], targets=["sm_90"])
        sys.path.insert(0, name)
        rows = importlib.import_module("launch_kernels").rows
        library = torch.library.Library("peer", "FRAGMENT")
        names = by_hand(rows, library) | {"rows": rows, "ours": rows.torch_op()}
        names["x"] = on_gpu(torch.empty(64, 512), 4096)

        print_setting()
        with driver.primary():
            print_table("with autograd on", measure(driver, names, CALLS), "us")
            with torch.inference_mode():
                print_table("in inference mode", measure(driver, names, CALLS), "us")


if __name__ == "__main__":
    main()
