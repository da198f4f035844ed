// NVIDIA's headers and the standard ones, side by side.
#include <cstdint>
#include <cuda.h>
#include <cuda_runtime.h>
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cub/cub.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/std/cmath>
#include <curand_kernel.h>
#if __CUDACC_VER_MAJOR__ >= 13
#include <thrust/complex.h>
using thrust::complex;
#else
#include <cuda/std/complex>
using cuda::std::complex;
#endif
#include <array>
#include <bit>
#include <optional>
#include <span>
#include <tuple>
namespace cg = cooperative_groups;
namespace wmma = nvcuda::wmma;

__global__ void k(cuda::std::uint64_t seed, __half* h, __nv_bfloat16* b, __nv_fp8_e4m3* e,
                  complex<float>* z, float* x, cuuint64_t n) {
  curandStatePhilox4_32_10_t state;
  curand_init(seed, threadIdx.x, 0, &state);
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> tile;
  wmma::fill_fragment(tile, curand_normal(&state) + float(*h) + float(*b) + float(*e));
  wmma::store_matrix_sync(x, tile, 16, wmma::mem_row_major);
  float total = cub::BlockReduce<float, 128>().Sum(abs(*z));
  auto [sum, count] = std::make_tuple(total, std::popcount(n));
  count += std::apply([](int a, int b) { return a * b; }, std::array{count, 2});
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  sum = cg::reduce(warp, sum * count, cg::plus<float>());
  cuda::atomic_ref<float>(std::span(x, n)[1]) += sum;
  x[2] = std::optional<float>().value_or(INFINITY);
}
