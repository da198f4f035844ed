import triton
import triton.language as tl


@triton.jit
def total(x, y, n):
    sums = tl.zeros((1024,), tl.float32)
    for start in tl.range(0, n, 1024, num_stages=3):
        offsets = start + tl.arange(0, 1024)
        sums += tl.load(x + offsets, offsets < n, other=0).to(tl.float32)
    tl.store(y, tl.sum(sums, 0))


@triton.jit
def tiles_of(x, m, n):
    return tl.make_tensor_descriptor(x, [m, n], [n, 1], [32, 256])


@triton.jit
def doubled(x, y, m, n):
    row = tl.program_id(0) * 32
    tiles_of(y, m, n).store([row, 0], tiles_of(x, m, n).load([row, 0]) * 2)


@triton.jit
def clustered(y, bias, n: tl.int32, DTYPE: tl.constexpr, value=1.5, BLOCK: tl.constexpr = 1024):
    tl.static_assert(bias is None)
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + offsets, value.to(DTYPE), offsets < n)
