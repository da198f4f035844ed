// The kernels of the launch benchmarks. Only their signatures matter.
#include <cuda.h>

template <class T>
__global__ void four(float a, const T* x, T* y, int n) {}

template <class T>
__global__ void sixteen(float a, const T* x, T* y, int n,
                        float a1, const T* x1, T* y1, int n1,
                        float a2, const T* x2, T* y2, int n2,
                        float a3, const T* x3, T* y3, int n3) {}

// As attention kernels take theirs: four tensors, their sizes and strides, and some settings.
struct Params {
  const float *q, *k, *v;
  float *out;
  long long q_batch_stride, q_head_stride, q_row_stride, k_batch_stride, k_head_stride,
      k_row_stride, v_batch_stride, v_head_stride, v_row_stride, out_batch_stride, out_head_stride,
      out_row_stride;
  int n, batch, heads, kv_heads, rows, kv_rows, width, window_left, window_right, splits, page_size;
  float scale, softcap, dropout;
  bool is_causal, is_local, is_paged;
};

__global__ void by_struct(Params p) {}

__global__ void by_values(
    const float* q, const float* k, const float* v, float* out, long long q_batch_stride,
    long long q_head_stride, long long q_row_stride, long long k_batch_stride,
    long long k_head_stride, long long k_row_stride, long long v_batch_stride,
    long long v_head_stride, long long v_row_stride, long long out_batch_stride,
    long long out_head_stride, long long out_row_stride, int n, int batch, int heads, int kv_heads,
    int rows, int kv_rows, int width, int window_left, int window_right, int splits, int page_size,
    float scale, float softcap, float dropout, bool is_causal, bool is_local, bool is_paged) {}

// As an fp8 GEMM on Hopper takes its two factors, their scales and the product.
__global__ void by_maps(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                        const __grid_constant__ CUtensorMap c, const __grid_constant__ CUtensorMap d,
                        int rows, int cols) {}

__global__ void by_pointers(const float* a, const float* b, const float* c, float* d, int rows,
                            int cols) {}

template <class T, int W>
__global__ void rows(const T* x, T* y, float scale, int rows, int cols) {}
