#include <aotc/launch.h>
#include <cuda.h>

#include <cassert>
#include <stdexcept>
#include <utility>

#include "../tma.cu"

struct alignas(64) Params {
  const float* x;
  float* y;
  int n;
  float gain = 2;
};

template <int BLOCK>
__global__ void scale(const __grid_constant__ Params p, char offset) {
  for (int i = blockIdx.x * BLOCK + threadIdx.x; i < p.n; i += gridDim.x * BLOCK) {
    p.y[i] += p.gain * p.x[i] + offset;
  }
}

enum class Fault { none, refuse, raise, fail, forget, widen, skip };

namespace host {
template <int BLOCK>
const char* prepare(aotc::Launch& launch, Params& params, char& offset, float* __restrict__ y,
                    const float* x, int n, short shift, const Fault fault) {
  if (fault == Fault::refuse || !y) return "no, thank you";
  if (fault == Fault::raise) throw std::runtime_error("out of ideas");
  assert(fault != Fault::fail);
  params.x = x;
  params.y = y;
  params.n = n;
  offset = shift;
  launch.grid = fault == Fault::skip ? 0 : min((n + BLOCK - 1) / BLOCK, launch.sm_count);
  if (fault != Fault::forget) launch.block = fault == Fault::widen ? 2048 : BLOCK;
  return nullptr;
}
}  // namespace host

// Host code that no setup reaches may use the CUDA runtime.
void launch_by_hand(Params p) {
  cudaMalloc(&p.y, 4);
  scale<32><<<1, 32>>>(p, 0);
}

__global__ void tiles(const __grid_constant__ CUtensorMap map, float* out) {
  extern __shared__ float staged[];
  *out = staged[0];
}

// It finds the driver's function as CUTLASS does.
const char* describe(aotc::Launch& launch, CUtensorMap& map, float*& to, const float* x, float* out,
                     int rows, int cols, unsigned box_rows, unsigned cluster) {
  decltype(&cuTensorMapEncodeTiled) encode;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, 0);
  const cuuint64_t sizes[] = {cuuint64_t(cols), cuuint64_t(rows)}, strides[] = {4 * sizes[0]};
  const cuuint32_t box[] = {32, box_rows}, steps[] = {1, 1};
  encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, (void*)x, sizes, strides, box, steps,
         CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  to = out;
  launch.grid = dim3(rows, 2);
  launch.block = 32;
  launch.cluster.x = cluster;
  launch.shared = 512 * box_rows;
  return nullptr;
}

const char* map_both(aotc::Launch& launch, CUtensorMap& from, CUtensorMap& to, const float* x,
                     float* y, unsigned rows, unsigned cols) {
  const cuuint64_t sizes[] = {cols, rows}, strides[] = {4 * sizes[0]};
  const cuuint32_t box[] = {COLS, ROWS}, steps[] = {1, 1};
  for (auto [map, array] : {std::pair{&from, const_cast<float*>(x)}, std::pair{&to, y}}) {
    cuTensorMapEncodeTiled(map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, array, sizes, strides, box, steps,
                           CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                           CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  launch.grid = dim3((cols + COLS - 1) / COLS, (rows + ROWS - 1) / ROWS);
  launch.block = dim3(COLS, ROWS);
  return nullptr;
}
