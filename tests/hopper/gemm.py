"""Calling kernels/gemm.cu."""

import re
from pathlib import Path

import numpy as np

KERNELS = Path(__file__).parent / "kernels"


def enumerators(file, name):
    listed = re.search(rf"enum {name} {{(.*?)}}", (KERNELS / file).read_text(), re.DOTALL)[1]
    return re.findall(r"\w+", listed)


STEPS = enumerators("gemm.cu", "Step")


def factors(m, n, k):
    """Small integers, so that every sum is exact."""
    random = np.random.default_rng(0)
    return [random.integers(-4, 5, (rows, k)).astype("f2") for rows in (m, n)]


def multiply(hopper, a, b, blocks=2, omitted="NONE"):
    (m, k), n, tiles = a.shape, len(b), hopper.runtime.TensorMap
    d = np.zeros((m, n), "f4")
    hopper.gemm(
        tiles(a, (64, 64), swizzle=128, readonly=True),
        tiles(b, (32, 64), swizzle=128, readonly=True),
        tiles(d, (64, 32)),
        *(m, n, k),
        STEPS.index(omitted),
        grid=blocks,
    )
    return d
