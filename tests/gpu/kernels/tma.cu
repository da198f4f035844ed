// Each block has Hopper's TMA load a tile into shared memory, doubles it, and has TMA store it.
// What lies beyond the arrays' edges is loaded as zero, and not stored.
#include <cuda.h>

constexpr int ROWS = 8, COLS = 32;

extern "C" __global__ void double_tiles(const __grid_constant__ CUtensorMap from,
                                        const __grid_constant__ CUtensorMap to) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(128) float tile[ROWS][COLS];
  __shared__ unsigned long long barrier;
  const unsigned tile_at = __cvta_generic_to_shared(tile), barrier_at = __cvta_generic_to_shared(&barrier);
  const int col = blockIdx.x * COLS, row = blockIdx.y * ROWS;
  const bool is_leader = threadIdx.x == 0 && threadIdx.y == 0;

  if (is_leader) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier_at) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier_at), "n"(sizeof tile) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(tile_at), "l"(&from), "r"(col), "r"(row), "r"(barrier_at) : "memory");
  }
  __syncthreads();
  for (unsigned has_arrived = 0; !has_arrived;)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(has_arrived) : "r"(barrier_at) : "memory");

  tile[threadIdx.y][threadIdx.x] *= 2;

  // TMA is another proxy than the threads, and sees their writes only after this fence.
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (is_leader) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(&to), "r"(col), "r"(row), "r"(tile_at) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
#endif
}
