// wgmma, used rightly and wrongly. Every element of a and b is 1, so each sum is 16.
#include "hopper.cuh"

constexpr unsigned ONES = 0x3C003C00;

enum Mistake {
  NONE, NO_FENCE, NO_BARRIER, NO_WAIT, OVERWRITE, OWN_DESCRIPTORS, ONE_WARP, BEYOND, BY_CP_ASYNC, READ_BEFORE,
  OWN_COMMIT, OWN_SCALE,
};

__global__ void multiplies(const unsigned* ones, float* out, int mistake) {
  __shared__ alignas(1024) uint4 tile[64][8];
  for (int i = threadIdx.x; i < 64 * 8; i += blockDim.x) {
    if (mistake == BY_CP_ASYNC) PTX("cp.async.cg.shared.global [%0], [%1], 16;", "r"(address_of(&tile[0][i])), "l"(ones));
    else tile[0][i] = {ONES, ONES, ONES, ONES};  // fill
  }
  PTX("cp.async.wait_all;");
  if (mistake != NO_FENCE && mistake != BY_CP_ASYNC) fence_proxy();
  if (mistake != NO_BARRIER) __syncthreads();
  if (mistake == ONE_WARP && threadIdx.x >= 32) return;

  if (mistake == READ_BEFORE) out[threadIdx.x] = tile[0][0].x;  // early read
  float sums[4] = {};
  if (mistake == OWN_COMMIT && threadIdx.x < 32) commit_products();
  fence_products();
  if (mistake == OWN_SCALE && threadIdx.x >= 32)
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, -1, 1, 0, 0;"
                 : FOUR(sums, 0) : "l"(descriptor_of(tile)));
  else
    multiply(sums, tile[mistake == BEYOND ? 8 : 0], tile[mistake == OWN_DESCRIPTORS ? threadIdx.x / 32 * 8 : 0]);  // product
  commit_products();
  if (mistake == OVERWRITE) {
    if (threadIdx.x == 0) tile[0][0] = {};  // overwrite
    __syncthreads();
  }
  if (mistake != NO_WAIT) await_products<0>();
  if (mistake == READ_BEFORE && threadIdx.x == 0) tile[0][0] = {};
  pin(sums);
  out[threadIdx.x] = sums[0] + sums[3];  // total
}

// The sums of the first of two groups may be used while the second is in flight.
__global__ void __launch_bounds__(128, 1) overlaps(float* out, bool uses_second) {
  PTX("griddepcontrol.wait; setmaxnreg.dec.sync.aligned.u32 24;");  // neither of which does anything here
  __shared__ alignas(1024) uint4 tile[64][8];
  for (int i = threadIdx.x; i < 64 * 8; i += 128) tile[0][i] = {ONES, ONES, ONES, ONES};
  fence_proxy();
  __syncthreads();
  float first[4] = {}, second[4] = {};
  fence_products();
#pragma unroll 1
  for (int i = 0; i < 40; ++i) multiply(first, tile, tile);  // more than the runtime keeps pending
  commit_products();
  multiply(second, tile, tile);
  commit_products();
  await_products<1>();
  pin(first), pin(second);
  out[threadIdx.x] = first[1];
  if (uses_second) *(volatile float*)&out[threadIdx.x] = second[2];  // too soon
  await_products<0>();
}

// Every thread reads a scale between two products. One then overwrites it, after a wait for the first or for both.
__global__ void reads_between(float* out, bool waits_for_both) {
  __shared__ alignas(1024) uint4 tile[64][8];
  __shared__ float scale;
  for (int i = threadIdx.x; i < 64 * 8; i += 128) tile[0][i] = {ONES, ONES, ONES, ONES};
  if (threadIdx.x == 0) scale = *out;
  fence_proxy();
  __syncthreads();
  float sums[4] = {};
  fence_products();
  multiply(sums, tile, tile);
  commit_products();
  const float own = scale;  // read of the scale
  multiply(sums, tile, tile);
  commit_products();
  waits_for_both ? await_products<0>() : await_products<1>();
  if (threadIdx.x == 0) scale = 0;
  await_products<0>();
  pin(sums);
  out[threadIdx.x] = own + sums[0];
}

// The sums are in the caller's memory, so the compiler stores them as a part of the asm statement.
__device__ __noinline__ void multiply_into(float (&sums)[4], uint4* tile, bool refills) {
  fence_products();
  multiply(sums, tile, tile);
  commit_products();
  if (refills && threadIdx.x == 0) *tile = {};  // refill in the helper
  await_products<0>();
}

__global__ void calls_a_helper(float* out, bool refills) {
  __shared__ alignas(1024) uint4 tile[64][8];
  for (int i = threadIdx.x; i < 64 * 8; i += 128) tile[0][i] = {ONES, ONES, ONES, ONES};
  fence_proxy();
  __syncthreads();
  float sums[4] = {};
  multiply_into(sums, tile[0], false);
  multiply_into(sums, tile[0], refills);
  out[threadIdx.x] = sums[0] + sums[3];
}

// The store has the location of the asm statement, as the compiler's own would.
#define MULTIPLY_AND_STORE(sums, tile, out)                                                              \
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;" \
               : FOUR(sums, 0) : "l"(descriptor_of(tile)));                                              \
  commit_products();                                                                                     \
  out = sums[0];

__global__ void stores_in_a_macro(float* out) {
  __shared__ alignas(1024) uint4 tile[64][8];
  for (int i = threadIdx.x; i < 64 * 8; i += 128) tile[0][i] = {ONES, ONES, ONES, ONES};
  fence_proxy();
  __syncthreads();
  float sums[4] = {};
  fence_products();
  MULTIPLY_AND_STORE(sums, tile, out[threadIdx.x])
  await_products<0>();
}
