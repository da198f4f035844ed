#include <cute/tensor.hpp>

using namespace cute;

// One 64x64x16 product on Hopper's tensor cores, from shared memory.
__global__ void __launch_bounds__(128) wgmma(const half_t* a, const half_t* b, float* c) {
  auto layout = tile_to_shape(GMMA::Layout_K_INTER_Atom<half_t>{}, Shape<_64, _16>{});
  __shared__ alignas(128) half_t a_tile[64 * 16], b_tile[64 * 16];
  Tensor sa = make_tensor(make_smem_ptr(a_tile), layout);
  Tensor sb = make_tensor(make_smem_ptr(b_tile), layout);
  for (int i = threadIdx.x; i < 64 * 16; i += 128) sa(i) = a[i], sb(i) = b[i];
  __syncthreads();

  auto mma = make_tiled_mma(SM90_64x64x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>{});
  auto thread = mma.get_slice(threadIdx.x);
  Tensor out = thread.partition_C(make_tensor(make_gmem_ptr(c), Shape<_64, _64>{}));
  Tensor sum = thread.make_fragment_C(out);
  clear(sum);
  warpgroup_arrive();
  gemm(mma, thread.make_fragment_A(thread.partition_A(sa)),
       thread.make_fragment_B(thread.partition_B(sb)), sum);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  copy(sum, out);
}
