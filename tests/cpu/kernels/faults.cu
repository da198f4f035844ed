// A test names the line of each fault.
#include <cassert>
#include <cstdio>

__global__ void asserts(int limit) {
  __syncthreads();
  assert(blockIdx.y * 100 + threadIdx.x != limit);
}

__global__ void split_barrier() {
  if (threadIdx.x < 40) __syncthreads();
  else __syncthreads();
}

__global__ void barrier_or_shuffle(int* out) {
  if (threadIdx.x == 37) *out = __shfl_sync(~0u, 1, 0);
  __syncthreads();
}

__global__ void two_masks() { __syncwarp(threadIdx.x % 32 < 2 ? 7 : ~0u); }
__global__ void not_in_mask() { __syncwarp(~8u); }
__global__ void divides(int* out, int by) { *out = 7 / (by - int(threadIdx.x)); }
__global__ void shifts(unsigned* out, int by) { *out = (1u << by) - 1; }
__global__ void casts(int* out, float x) { *out = int(x); }
__global__ void misaligned(char* bytes) { *(float4*)(bytes + 4) = float4{}; }
__global__ void traps() { __trap(); }

// Not faults.
__global__ void barrier_for_each_warp(int* out) {
  __shared__ int passed;
  if (threadIdx.x < 32) {
    __syncthreads();
    *out = passed;
  } else {
    passed = 9;
    __syncthreads();
  }
}

__global__ void prints(double x) { printf("%d of %d: %.1f %s\n", threadIdx.x, blockDim.x, x, "done"); }

// It says that it has started, and ends when told to.
__global__ void waits(int* flags) {
  atomicAdd(flags, 1);
  while (!atomicAdd(flags + 1, 0)) __nanosleep(1);
}

__global__ void loops(unsigned step, unsigned* out) {
  unsigned state = 1;
  while (state) state = state * step + 2;
  *out = 1;
}

struct View {
  const float* data;
  int n;
};

__global__ void last_of(View view, float* out) { *out = view.data[view.n - 1]; }
__global__ void overloaded(float* out) { *out = 1; }
__global__ void overloaded(int* out) { *out = 2; }

// The other blocks never end or wait, so each block needs a core of its own.
__global__ void traps_in_the_last_block(unsigned step, unsigned* out) {
  if (blockIdx.x == gridDim.x - 1) __trap();
  unsigned state = 1;
  while (state) state = state * step + 2;
  *out = 1;
}
