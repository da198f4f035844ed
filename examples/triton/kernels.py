"""Triton kernels. Nothing here knows of aotc, so Triton can launch them too."""

import triton
import triton.language as tl


@triton.jit
def softmax(x, y, cols, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0).to(tl.int64) * cols + columns
    row = tl.load(x + offsets, columns < cols, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + offsets, powers / tl.sum(powers, 0), columns < cols)


@triton.autotune(
    configs=[
        triton.Config({"BM": 64, "BN": 64}, num_warps=4),
        triton.Config({"BM": 128, "BN": 64}, num_warps=8),
    ],
    key=["m", "n", "k"],
)
@triton.jit
def linear(x, w, y, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """y = x @ w.T, on tensor descriptors. They use TMA from sm_90, and plain loads before it."""
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        total = tl.dot(x.load([row, start]), w.load([column, start]).T, total)
    y.store([row, column], total.to(tl.float16))
