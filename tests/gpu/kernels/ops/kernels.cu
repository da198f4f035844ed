__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T, int W>
__global__ void scale(const T* x, const T* bias, T* y, int rows, int cols, T gain) {
  int i = thread();
  if (i < rows * cols) y[i] = gain * x[i] + (bias ? bias[i % cols] : 0);
}

__global__ void accumulate(float* total, const float* x, int n, int* calls) {
  if (thread() < n) total[thread()] += x[thread()];
  if (calls && !thread()) ++*calls;
}

__global__ void moments(const float* x, float* sums, int* signs, int n) {
  if (thread() >= n) return;
  atomicAdd(sums, x[thread()]), atomicAdd(sums + 1, x[thread()] * x[thread()]);
  signs[thread()] = x[thread()] > 0;
}

struct Window {
  int start, step;
};

// As extensions write them, with no types and nothing const.
struct Params {
  void *x, *y, *unused;
  Window window;
  int n, count;
  float2 line;
  bool negates;
};

template <class T> __global__ void pick(Params p) {
  if (thread() >= p.count) return;
  T value = ((T*)p.x)[p.window.start + thread() * p.window.step] * p.line.x + p.line.y;
  ((T*)p.y)[thread()] = p.negates ? -value : value;
}

template <int D> __global__ void heads(const float* q, float* halves, int n) {
  if (thread() < n * D / 2) halves[thread()] = q[2 * thread()];
}

__global__ void overruns(const float* x, float* y, int n) { y[thread()] = x[thread()]; }

__global__ void repeat(const float4* x, float4* y, int n, int times) {
  if (thread() < times * n) y[thread()] = x[thread() % n];
}

// `counts` and `spare` are scratch, so a call that left either dirty would change the next.
__global__ void pool(const float* x, const float* bias, float* best, int* per_sm, long long* counts,
                     int* spare, int2 extent, int buckets) {
  int bucket = blockIdx.x;
  float extra = counts[bucket]++ + spare[bucket]++ + (bias ? *bias : 0);
  for (int i = bucket; i < extent.x; i += buckets) best[bucket] = max(best[bucket], x[i] * extent.y + extra);
}
