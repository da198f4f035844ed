// The manifest suppresses some of these faults, by their lines.
#include "helpers.cuh"

__global__ void ties(int* winner, bool has_another) {
  __shared__ int other;
  if (has_another) other = threadIdx.x;
  __syncthreads();
  *winner = threadIdx.x;
  if (has_another) winner[1] = other;
}

__global__ void in_helper(int* x) {
  if (threadIdx.x == 0) store(x, 1);
  if (threadIdx.x == 32) store_apart(x, 2);
}

// A suppressed access must not hide the race of two others.
__global__ void between(int* x) {
  if (threadIdx.x < 3) threadIdx.x == 1 ? store(x, 1) : (void)(*x = threadIdx.x + 5);
}

__global__ void uses_garbage(int* x) {
  __shared__ int tile[64]; x[threadIdx.x] = *(volatile int*)&tile[threadIdx.x];
}

// Only the first store races with the other threads'.
__global__ void overwrites(volatile int* x) {
  if (threadIdx.x == 0) *x = 1;
  *x = 2;
}
