"""The blocks of a launch reuse one shared memory on the CPU, and must not race through it."""

import numpy as np

# Its stores of one value make the sanitizer replay the launch, with a log of their address.
SOURCE = r"""
__global__ void k(int* y) {
  __shared__ __align__(16) int tile[4];
  tile[threadIdx.x % 4] = blockIdx.x;
  asm volatile("fence.proxy.async;");
  __syncthreads();
  if (threadIdx.x == 0) {
    unsigned source = __cvta_generic_to_shared(tile);
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 :: "l"(y + 4 * blockIdx.x), "r"(source) : "memory");
  }
  __syncthreads();
  y[8 + 64 * blockIdx.x + threadIdx.x] = tile[0];
}
"""


def test_a_store_does_not_race_with_an_earlier_blocks_bulk_copy(project, fresh_import):
    project.kernel(SOURCE, 'emulate = "sm_90"\nblock = 64\ngrid = 2', targets=["cpu"]).build()
    pkg, y = fresh_import("build", "pkg"), np.ones(136, "i4")
    with pkg.runtime.sanitize():
        pkg.k(y)
    assert y[:8].tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
