// Each is wrong unless `is_fixed`. The comments name the two accesses of a race.
#include <cuda_pipeline_primitives.h>

__global__ void read_after_write(int* x, bool is_fixed) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = x[threadIdx.x];  // read_after_write: write
  if (is_fixed) __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x % 32];  // read_after_write: other
}

__global__ void write_after_read(int* x, bool is_fixed) {
  __shared__ int tile[64];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[63 - threadIdx.x];  // write_after_read: other
  if (is_fixed) __syncthreads();
  tile[threadIdx.x] = -1;  // write_after_read: write
}

__global__ void within_a_warp(int* x, bool is_fixed) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = x[threadIdx.x];  // within_a_warp: write
  if (is_fixed) __syncwarp();
  x[threadIdx.x] = tile[threadIdx.x ^ 1];  // within_a_warp: other
}

__global__ void between_blocks(int* x, bool is_fixed) {
  if (threadIdx.x) return;
  if (is_fixed) atomicAdd(x, 1);
  else *x += 1;  // between_blocks: write, between_blocks: other
}

__global__ void flag_without_fence(int* x, bool is_fixed) {
  volatile int* flag = x;
  if (threadIdx.x) return;
  if (blockIdx.x == 0) {
    x[1] = 7;  // flag_without_fence: write
    if (is_fixed) __threadfence();
    *flag = -1;
  } else {
    while (*flag != -1) continue;
    __threadfence();
    x[2] = x[1];  // flag_without_fence: other
  }
}

__global__ void copy_not_awaited(int* x, bool is_fixed) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(tile + threadIdx.x, x + threadIdx.x, 4);  // copy_not_awaited: write
  __pipeline_commit();
  if (is_fixed) __pipeline_wait_prior(0);
  __syncthreads();
  x[threadIdx.x] = tile[63 - threadIdx.x];  // copy_not_awaited: other
}

__global__ void unwritten(int* x, bool is_fixed) {
  __shared__ int tile[64];
  if (is_fixed || blockIdx.x == 0 || threadIdx.x < 60) tile[threadIdx.x] = 1;
  __syncthreads();
  atomicAdd(x, tile[63 - threadIdx.x]);  // unwritten
}

// Not a race.
__global__ void raise_one_flag(int* x) { *x = 1; }

__global__ void loads_ahead(unsigned* x) {
  __shared__ uint4 rows[8];
  asm("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(x[threadIdx.x]) : "l"(rows + threadIdx.x % 8));
}

__global__ void read_after_atomic(int* x, bool is_fixed) {
  atomicAdd(x, 1);  // read_after_atomic: write
  if (is_fixed) __syncthreads();
  if (threadIdx.x) x[threadIdx.x] = *x;  // read_after_atomic: other
}

__global__ void spins_on_a_fence(int* flag) {
  while (threadIdx.x == 0 && !*flag) __threadfence();
  if (threadIdx.x == 32) atomicExch(flag, 1);
}
