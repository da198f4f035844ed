#pragma once

struct Add {
  template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Every thread of the block must call it, and each gets the result.
template <int BLOCK, class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  static_assert(BLOCK % 32 == 0, "a block must be whole warps");
  __shared__ T of_warp[BLOCK / 32];
  for (int lanes = 16; lanes; lanes >>= 1)
    value = combine(value, __shfl_down_sync(0xffffffff, value, lanes));
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  T result = of_warp[0];
  for (int warp = 1; warp < BLOCK / 32; ++warp) result = combine(result, of_warp[warp]);
  __syncthreads();  // before a later call writes of_warp again
  return result;
}
