// Kernels whose manifest says what a launcher would. Those that also run on the CPU compute.
#include <cuda_fp16.h>

template <class T> struct Traits {
  static constexpr int shared_bytes = 64 * sizeof(T);
};

#ifdef __AOTC_CPU__
enum { STAGES = 1 };
#elif __CUDA_ARCH__ >= 900
enum { STAGES = 4 };
#else
enum { STAGES = 2 };
#endif

template <class T, int W>
__global__ void rows(const T* x, T* y, int rows, int cols, float scale) {}

__global__ void product(const float* a, const float* b, float* c, int m, int n, int k) {}

// Several outputs, of other types, before an argument that is required.
__global__ void stats(const float* x, int* counts, double* total, short n, float limit) {
  for (int i = 0; i < n; ++i) counts[x[i] > limit] += 1, *total += x[i];
}

__global__ void iota(int* out, int n) { out[blockIdx.x] = blockIdx.x; }

struct Span {
  const float* in;
  float* out;
  int n;
};

// Thread `skips` writes nothing, and thread `adds` reads its element first.
__global__ void flawed(Span span, int skips, int adds) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i != skips) span.out[i] = span.in[i] + (i == adds ? span.out[i] : 0);
}

template <int BLOCK, int W> __global__ void tiled(const float* x, float* y, int n, int tiles) {}

template <int D> __global__ void heads(const float* q, int count, double scale, __half small, bool wide) {}

__global__ void staged(float* x, int stages) {
  if (x) x[threadIdx.x] = stages;
}

__global__ void spectrum(const float2* in, float2* out, int n) {}

struct Extent {
  int rows, size;
};

template <class T> struct Params {
  const T* x;
  T* y;
  long long x_stride;
  Extent extent;
  float scale, bias;
  int lambda[2];
  const float* mask;
};

template <class T> __global__ void attend(Params<T> p) {}

__global__ void fill(float* x, Extent extent) {}
