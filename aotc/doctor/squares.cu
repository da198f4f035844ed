#include <cuda/std/cstdint>

extern "C" __global__ void squares(cuda::std::int32_t* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i * i;
}
