"""The cpu target: an elementwise kernel beside NumPy, and a tiled one beside Numba's simulator."""

import importlib
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import aotc
from benchmarks.harness import print_setting, print_table, take_turns

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

SIZES = (1 << 16, 1 << 20, 1 << 24)
SIDE = 128


def seconds(call, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def on_cores(count, call):
    os.environ["AOTC_CPU_THREADS"] = str(count or "")
    call()


def elementwise(kernels, n):
    x, y, scratch = np.ones(n, "f4"), np.zeros(n, "f4"), np.zeros(n, "f4")
    ours = partial(kernels.axpy, 2.0, x, y, n)
    ours()
    assert (y == 2).all()
    rivals = {
        "NumPy, allocating nothing": lambda: np.add(y, np.multiply(x, 2.0, out=scratch), out=y),
        "NumPy, y += a * x": lambda: np.add(y, 2.0 * x, out=y),
        "aotc": partial(on_cores, None, ours),
        "aotc, one core": partial(on_cores, 1, ours),
    }
    repeats = SIZES[-1] // n
    return take_turns({name: partial(seconds, f, repeats) for name, f in rivals.items()}, 41)


def simulated_transpose():
    """templates/transpose.cu, line for line."""
    global cuda  # the simulator swaps this name for one of its own
    from numba import cuda

    @cuda.jit
    def transpose(x, y, rows, cols):
        tile = cuda.shared.array((32, 33), np.float32)
        top, left, lane = cuda.blockIdx.y * 32, cuda.blockIdx.x * 32, cuda.threadIdx.x
        for r in range(cuda.threadIdx.y, 32, 8):
            if top + r < rows and left + lane < cols:
                tile[r, lane] = x[top + r, left + lane]
        cuda.syncthreads()
        for c in range(cuda.threadIdx.y, 32, 8):
            if left + c < cols and top + lane < rows:
                y[left + c, top + lane] = tile[lane, c]

    return transpose[(SIDE // 32, SIDE // 32), (32, 8)]


def tiled(kernels):
    x = np.random.default_rng(0).random((SIDE, SIDE), "f4")

    def checked(transpose, repeats):
        y = np.zeros_like(x)
        taken = seconds(partial(on_cores, None, partial(transpose, x, y, SIDE, SIDE)), repeats)
        assert (y == x.T).all()
        return taken

    rivals = {
        "aotc": partial(checked, kernels.transpose, 100),
        "Numba's simulator": partial(checked, simulated_transpose(), 1),
    }
    return take_turns(rivals, 5)


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(__file__).parents[1]
        aotc.build(root, out=folder, kernels=["axpy", "transpose"], targets="cpu", cache=False)
        sys.path.insert(0, folder)
        kernels = importlib.import_module("mykernels")
        print_setting()
        for n in SIZES:
            print_table(f"axpy of {n:,} floats", elementwise(kernels, n), "ms")
        print_table(f"transpose of {SIDE} x {SIDE}", tiled(kernels), "ms")


if __name__ == "__main__":
    main()
