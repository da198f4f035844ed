"""A pipelined GEMM of TMA, wgmma and clusters on the cpu target, with and without the sanitizer."""

import importlib
import os
import sys
import tempfile
import time
from functools import partial

import aotc
from benchmarks.harness import print_setting, print_table, take_turns
from tests.hopper.gemm import KERNELS, factors, multiply

SIDE, BLOCKS = 512, 16


def seconds(hopper, a, b):
    start = time.perf_counter()
    d = multiply(hopper, a, b, BLOCKS)
    taken = time.perf_counter() - start
    assert (d == a.astype("f4") @ b.astype("f4").T).all()
    return taken


def sanitized_seconds(hopper, a, b):
    with hopper.runtime.sanitize():
        return seconds(hopper, a, b)


def main():
    os.environ["AOTC_CPU_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        aotc.build(KERNELS, out=folder, kernels=["gemm"])
        sys.path.insert(0, folder)
        given = importlib.import_module("hopper"), *factors(SIDE, SIDE, SIDE)
        rivals = {
            "aotc": partial(seconds, *given),
            "aotc, sanitized": partial(sanitized_seconds, *given),
        }
        print_setting()
        print_table(f"{SIDE} x {SIDE} x {SIDE} halves, on one core", take_turns(rivals, 5))


if __name__ == "__main__":
    main()
