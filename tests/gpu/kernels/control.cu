// Calls, the heap, and the ways in which threads wait for each other.
#include <cuda/atomic>

__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int from_next_lane(int x) { return __shfl_down_sync(~0u, x, 1); }
__device__ __noinline__ int fibonacci(int x) { return x < 2 ? x : fibonacci(x - 1) + fibonacci(x - 2); }
__device__ int (*functions[])(int) = {twice, from_next_lane, fibonacci};

__global__ void through_pointers(int which, int* x) { x[threadIdx.x] = functions[which](x[threadIdx.x]); }

struct Shape {
  __device__ virtual ~Shape() {}
  __device__ virtual int area() const = 0;
};

struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
};

struct Strip : Shape {
  int* lengths;
  __device__ Strip(int length) : lengths(new int[2]{length, 3}) {}
  __device__ ~Strip() override { delete[] lengths; }
  __device__ int area() const override { return lengths[0] * lengths[1]; }
};

// Each thread uses and deletes what its neighbour made.
__global__ void virtual_calls(int* out) {
  __shared__ Shape* shapes[64];
  int t = threadIdx.x;
  shapes[t] = t % 3 ? (Shape*)new Square(t) : new Strip(t);
  __syncthreads();
  out[blockIdx.x * 64 + t] = shapes[t ^ 33]->area();
  delete shapes[t ^ 33];
}

__device__ __noinline__ void add_one(int* where, int* spaces) {
  *where += 1;
  *spaces = 10 * *spaces + __isGlobal(where) + 2 * __isShared(where) + 3 * __isLocal(where);
}

__global__ void generic_addresses(int (*out)[4]) {
  __shared__ int shared[64];
  int t = threadIdx.x, local = 200 + t;
  shared[t] = 100 + t;
  for (int* each : {&out[t][0], &shared[t], &local}) add_one(each, &out[t][3]);
  out[t][1] = shared[t];
  out[t][2] = local;
}

// The first warp makes what the second takes, while the others have long ended.
__global__ void named_barriers(int rounds, int* out) {
  __shared__ int handed[32];
  int lane = threadIdx.x % 32;
  for (int round = 0; round < rounds && threadIdx.x < 64; ++round) {
    if (threadIdx.x < 32) {
      handed[lane] = round * lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[lane] += handed[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

// As reductions were written before Volta.
__global__ void lockstep_sum(const int* x, int* out) {
  __shared__ int partial[64];
  int t = threadIdx.x;
  partial[t] = x[t];
  __syncthreads();
  if (t >= 32) return;
  volatile int* sums = partial;
#pragma unroll
  for (int distance = 32; distance; distance /= 2) sums[t] += sums[t + distance];
  if (t == 0) *out = sums[0];
}

// Each warp waits for the one after it, in its own block or the next. So all must be resident.
__global__ void relay(volatile int* flags, int* out) {
  int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, count = gridDim.x * blockDim.x / 32;
  if (threadIdx.x % 32) return;
  while (warp + 1 < count && !flags[warp + 1]) continue;
  __threadfence();
  out[warp] = 1 + (warp + 1 < count ? out[warp + 1] : 0);
  __threadfence();
  flags[warp] = 1;
}

__global__ void under_a_lock(int* lock, int* total) {
  cuda::atomic_ref<int, cuda::thread_scope_device> is_taken(*lock);
  while (is_taken.exchange(1, cuda::memory_order_acquire)) continue;
  *total += threadIdx.x;
  is_taken.store(0, cuda::memory_order_release);
}

// The block that ends last adds up what all have written.
__global__ void last_block_sums(int* partial, unsigned* count, int* out) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = blockIdx.x;
    __threadfence();
    is_last = atomicInc(count, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  for (int at = threadIdx.x; is_last && at < gridDim.x; at += blockDim.x) atomicAdd(out, partial[at]);
}

// Lanes must stay together however long they run, and after a loop that some of them leave early.
__global__ void lockstep_rounds(const volatile int* x, int n, int rounds, int* out) {
  __shared__ volatile int sums[32];
  int t = threadIdx.x;
  for (int round = 0; round < rounds; ++round) {
    int own = round;
    for (int at = t; at < n; at += 32) own += x[at];
    sums[t] = own;
    for (int distance = 16; distance; distance /= 2)
      if (t < distance) sums[t] += sums[t + distance];
    if (t == 0) out[round] = sums[0];
  }
}

struct Link {
  const Link* outer;
  int value;
};

__device__ __noinline__ int sum_of_outer(const Link* outer, int depth) {
  Link own{outer, depth};
  return (depth ? sum_of_outer(&own, depth - 1) : 0) + (outer ? outer->value : 0);
}

__global__ void frames_of_callers(int depth, int* out) { *out = sum_of_outer(nullptr, depth); }

struct Best {
  double value;
  int index;
};

// It copies the padding of `Best`, and guesses before it swaps.
__global__ void argmax(const int* x, int* out) {
  __shared__ Best best[64];
  int t = threadIdx.x, at = 64 * blockIdx.x + t;
  best[t].value = x[at], best[t].index = at;
  for (int distance = 32; __syncthreads(), distance; distance /= 2)
    if (t < distance && best[t + distance].value > best[t].value) best[t] = best[t + distance];
  if (t) return;
  for (int old = *out, guess = -1; old != guess && x[old] < best[0].value;)
    guess = old, old = atomicCAS(out, guess, best[0].index);
}
