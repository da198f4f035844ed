#include <cuda_bf16.h>

// Blocks take tiles from a queue. `visits` counts how often each was taken.
template <int BLOCK>
__global__ void queue(const float* x, float* y, int* next, int* visits, int n, int tiles) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  __shared__ int tile, earlier;
  while (true) {
    if (threadIdx.x == 0) {
      tile = atomicAdd(next, 1);
      earlier = tile < tiles ? visits[tile]++ : 0;
    }
    __syncthreads();
    if (tile >= tiles) return;
    int i = tile * BLOCK + threadIdx.x;
    if (i < n) y[i] = 2 * x[i] + earlier;
    __syncthreads();
  }
}

// The largest of every gridDim.x'th value. A bucket with no value keeps its fill.
template <class T>
__global__ void largest(const T* x, T* best, int n) {
  for (int i = blockIdx.x; i < n; i += gridDim.x) best[blockIdx.x] = max(best[blockIdx.x], x[i]);
}

__global__ void fills(short* a, long long* b, double2* c, bool* d, __nv_bfloat16* e, int* f) {}

template <int SPLIT>
__global__ void partials(const float* x, float* sums, float* spare, int n, int sm_count) {
  float sum = 0;
  for (int i = blockIdx.x; i < n; i += sm_count) sum += x[i];
  spare[blockIdx.x] = sum;
  sums[blockIdx.x] = spare[blockIdx.x];
}

struct Window { int2 origin; float gain; };

__global__ void image(const float* x, const float* bias, float* y, dim3 grid, Window window) {
  unsigned i = blockIdx.x;
  y[i] = x[i] * window.gain + (bias ? bias[i % grid.x] : 0) + grid.z + window.origin.x + window.origin.y;
}
