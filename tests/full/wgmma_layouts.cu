#include <cute/tensor.hpp>

using namespace cute;

// d = a @ b.T, of 64 x 64 halves. CuTe lays both out in shared memory, and makes the descriptors.
template <class Atom, GMMA::Major MAJOR>
__device__ void multiply(const half_t* a, const half_t* b, float* d, half_t* shared) {
  using Square = Shape<_64, _64>;
  Tensor in_a = make_tensor(make_smem_ptr(shared), tile_to_shape(Atom{}, Square{}));
  Tensor in_b = make_tensor(make_smem_ptr(shared + 64 * 64), tile_to_shape(Atom{}, Square{}));
#pragma unroll 1
  for (int i = threadIdx.x; i < 64 * 64; i += 128) in_a(i / 64, i % 64) = a[i], in_b(i / 64, i % 64) = b[i];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();

  auto mma = make_tiled_mma(SM90_64x64x16_F32F16F16_SS<MAJOR, MAJOR>{});
  auto thread = mma.get_slice(threadIdx.x);
  Tensor out = thread.partition_C(make_tensor(make_gmem_ptr(d), Square{}, LayoutRight{}));
  Tensor sum = thread.make_fragment_C(out);
  clear(sum);
  warpgroup_fence_operand(sum);
  warpgroup_arrive();
  gemm(mma, thread.make_fragment_A(thread.partition_A(in_a)), thread.make_fragment_B(thread.partition_B(in_b)), sum);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sum);
  copy(sum, out);
}

#define BOTH_WAYS(swizzle) \
  multiply<GMMA::Layout_K_##swizzle##_Atom<half_t>, GMMA::Major::K>(a, b, *d++, shared); \
  multiply<GMMA::Layout_MN_##swizzle##_Atom<half_t>, GMMA::Major::MN>(a, b, *d++, shared);

__global__ void __launch_bounds__(128) k(const half_t* a, const half_t* b, float (*d)[64 * 64]) {
  __shared__ alignas(1024) half_t shared[2 * 64 * 64];
  BOTH_WAYS(INTER) BOTH_WAYS(SW32) BOTH_WAYS(SW64) BOTH_WAYS(SW128)
}
