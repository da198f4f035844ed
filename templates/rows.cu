// Kernels that give each row of a matrix to one block. They compute in float, whatever T is.
#include <cuda_fp16.h>

#include "reduce.cuh"

template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) softmax(const T* x, T* y, int rows, int cols) {
  const T* in = x + (size_t)blockIdx.x * cols;
  T* out = y + (size_t)blockIdx.x * cols;

  // Subtracting the largest value keeps expf from overflowing.
  float largest = cols ? float(in[0]) : 0;
  for (int c = threadIdx.x; c < cols; c += BLOCK) largest = fmaxf(largest, float(in[c]));
  largest = block_reduce<BLOCK>(largest, Max());

  float total = 0;
  for (int c = threadIdx.x; c < cols; c += BLOCK) total += expf(float(in[c]) - largest);
  float scale = 1 / block_reduce<BLOCK>(total, Add());

  for (int c = threadIdx.x; c < cols; c += BLOCK) out[c] = T(expf(float(in[c]) - largest) * scale);
}

template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK)
rms_norm(const T* x, const T* weight, T* y, int rows, int cols, float epsilon) {
  const T* in = x + (size_t)blockIdx.x * cols;
  T* out = y + (size_t)blockIdx.x * cols;

  float squares = 0;
  for (int c = threadIdx.x; c < cols; c += BLOCK) squares += float(in[c]) * float(in[c]);
  float scale = rsqrtf(block_reduce<BLOCK>(squares, Add()) / cols + epsilon);

  for (int c = threadIdx.x; c < cols; c += BLOCK) out[c] = T(float(in[c]) * scale * float(weight[c]));
}
