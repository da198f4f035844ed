// CUDA's built-ins, each in a kernel whose result is known. They run on a GPU and on the CPU alike.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr unsigned ALL = 0xffffffff;

__device__ int thread_number() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
__device__ int block_size() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ int block_number() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }

// With `wait`, the indices have to survive a barrier.
__global__ void indices(uint3* out, bool wait) {
  if (wait) __syncthreads();
  uint3* own = out + 2 * (block_number() * block_size() + thread_number());
  own[0] = blockIdx, own[1] = threadIdx;
}

// The threads from `n` on exit before the barrier.
template <class T>
__global__ void reverse(T* x, int n) {
  extern __shared__ __align__(16) unsigned char bytes[];
  __shared__ int offset;
  T* slots = reinterpret_cast<T*>(bytes);
  int t = threadIdx.x;
  if (t >= n) return;
  if (t == n - 1) offset = blockIdx.x;
  slots[t] = x[blockIdx.x * n + t];
  __syncthreads();
  x[blockIdx.x * n + t] = slots[n - 1 - t] + offset;
}
template __global__ void reverse(double*, int);

namespace other {
extern __shared__ int words[];
}

__global__ void extern_arrays_overlap(int* out) {
  extern __shared__ float reals[];
  if (threadIdx.x == 1) reals[2] = 1.0f;
  __syncthreads();
  if (threadIdx.x == 0) out[0] = other::words[2];
}

// Each thread's own array and call stack must come back whole after every barrier.
__device__ __noinline__ int descend(int depth, int* __restrict__ shared) {
  int own[5];
  for (int i = 0; i < 5; ++i) own[i] = threadIdx.x * i + depth;
  shared[threadIdx.x] = own[depth % 5];
  __syncthreads();
  int next = shared[(threadIdx.x + 1) % blockDim.x];
  __syncthreads();
  return next + own[(depth + 1) % 5] + (depth ? descend(depth - 1, shared) : 0);
}

__global__ void recursion(int* out, int depth) {
  __shared__ int shared[64];
  out[threadIdx.x] = descend(depth, shared);
}

__global__ void barrier_votes(int* out) {
  int t = threadIdx.x;
  int found[] = {__syncthreads_count(t % 3 == 0), __syncthreads_and(t < 99), __syncthreads_and(t < 69),
                 __syncthreads_or(t == 69), __syncthreads_or(t == 70)};
  for (int i = 0; i < 5; ++i) out[5 * t + i] = found[i];
}

__global__ void shuffles(long long* out, int offset, int width) {
  long long own = (1ll << 40) + thread_number();
  out += 4 * thread_number();
  out[0] = __shfl_sync(ALL, own, offset, width);
  out[1] = __shfl_up_sync(ALL, own, offset, width);
  out[2] = __shfl_down_sync(ALL, own, offset, width);
  out[3] = __shfl_xor_sync(ALL, own, offset, width);
}

__global__ void votes(unsigned* out) {
  int lane = threadIdx.x, is_alike;
  out += 8 * lane;
  out[0] = __ballot_sync(ALL, lane % 3 == 0);
  out[1] = 2 * __all_sync(ALL, lane < 32) + __all_sync(ALL, lane < 31);
  out[2] = 2 * __any_sync(ALL, lane == 31) + __any_sync(ALL, lane == 32);
  out[3] = __match_any_sync(ALL, lane / 8);
  out[4] = __match_all_sync(ALL, 1.5f, &is_alike) + is_alike;
  // The two halves go their own ways.
  if (lane < 16) out[5] = __shfl_sync(0xffff, lane, 3);
  else out[5] = __ballot_sync(0xffff0000, lane % 2);
  __syncwarp();
  if (lane >= 20) return;
  out[6] = __ballot_sync(0xfffff, 1);
  out[7] = __uni_sync(0xfffff, lane > 40);
}

struct Counters {
  unsigned long long wide;
  double precise;
  float real;
  int sum, least, most, locked, lock;
  unsigned any, all, odd, up, down;
  __half2 halves;
};

__global__ void atomics(Counters* c) {
  __shared__ int count;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 3), atomicSub(&count, 1);
  atomicAdd(&c->wide, 1ull << 32), atomicAdd(&c->precise, 0.5), atomicAdd(&c->real, 1);
  atomicMin(&c->least, -i), atomicMax(&c->most, i);
  atomicOr(&c->any, 1u << i % 31), atomicAnd(&c->all, ~(1u << i % 5)), atomicXor(&c->odd, i);
  atomicInc(&c->up, 6), atomicDec(&c->down, 6);
  if (i < 100) atomicAdd(&c->halves, __floats2half2_rn(1, -2));
  __syncthreads();
  if (threadIdx.x == 0) {
    atomicAdd(&c->sum, count);
    while (atomicCAS(&c->lock, 0, 1)) {
    }
    __threadfence();
    ++*(volatile int*)&c->locked;
    __threadfence();
    atomicExch(&c->lock, 0);
  }
}

// The first thread cannot go on until the last has run.
__global__ void waits_for_a_later_thread(int* flag) {
  if (threadIdx.x == blockDim.x - 1) atomicExch(flag, 1);
  if (threadIdx.x == 0) {
    while (!atomicAdd(flag, 0)) {
    }
    flag[1] = 7;
  }
}

__global__ void bits(const unsigned* in, unsigned* out) {
  unsigned x = in[2 * threadIdx.x], y = in[2 * threadIdx.x + 1];
  unsigned found[] = {
      unsigned(__popc(x)), unsigned(__clz(x)), unsigned(__ffs(x)), __brev(x), __umulhi(x, y),
      unsigned(__mulhi(x, y)), unsigned(__mul24(x, y)), __byte_perm(x, y, 0x7140), __funnelshift_l(x, y, 36),
      __funnelshift_rc(x, y, 36), __dp4a(x, y, 1u), unsigned(__dp4a(int(x), int(y), 1)), __usad(x, y, 1), min(x, -1)};
  for (int i = 0; i < 14; ++i) out[14 * threadIdx.x + i] = found[i];
}

__global__ void to_integers(const float* in, int* out) {
  float x = in[threadIdx.x];
  int found[] = {__float2int_rn(x), __float2int_rz(x), __float2int_ru(x), __float2int_rd(x), int(__float2uint_rn(x))};
  for (int i = 0; i < 5; ++i) out[5 * threadIdx.x + i] = found[i];
}

__global__ void roundings(float one, float three, int odd, float* out) {
  float found[] = {__fdiv_rd(one, three), __fdiv_ru(one, three), __fdiv_rz(-one, three), __fadd_ru(one, 1e-20f),
                   __fadd_rn(one, 1e-20f), __int2float_ru(odd), __int2float_rz(odd), one / three};
  for (int i = 0; i < 8; ++i) out[i] = found[i];
}

// Each of the inverses is given back to its function.
template <class T>
__global__ void functions(const T* in, T* out) {
  T x = in[threadIdx.x], sine, cosine;
  sincospi(5 * x, &sine, &cosine);
  T found[] = {rsqrt(x), rcbrt(x), sine, cosine, exp10(x), normcdf(x), erfcx(5 * x), erf(erfinv(x)),
               erfc(erfcinv(2 * x)), normcdf(normcdfinv(x)), max(x, T(0.5)), T(__expf(x)), T(__saturatef(2 * x))};
  for (int i = 0; i < 13; ++i) out[13 * threadIdx.x + i] = found[i];
}
template __global__ void functions(const float*, float*);
template __global__ void functions(const double*, double*);

__global__ void halves(const __half2* x, float4* out) {
  __half2 own = x[threadIdx.x], next = __shfl_xor_sync(ALL, own, 1);
  float2 fused = __half22float2(__hfma2(own, next, own));
  __nv_bfloat16 coarse = __float2bfloat16(__low2float(own));
  out[threadIdx.x] = make_float4(fused.x, fused.y, hsqrt(__habs(own.y)), __bfloat162float(coarse));
}

__constant__ float weights[3] = {1, 1, 1};
__device__ unsigned launches;

__global__ void weigh(float3 v, float* out) {
  out[0] = v.x * weights[0] + v.y * weights[1] + __ldg(out + 1) * v.z * weights[2];
  ++launches;
}
