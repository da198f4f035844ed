#include "index.cuh"

template <class T>
__global__ void axpy(T a, const T* x, T* y, long long n) {
  long long i = global_index();
  if (i < n) y[i] += a * x[i];
}
