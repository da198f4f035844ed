// Figures that the source implies: 400 bytes of shared memory, 256 of stack, and 3 barriers.
extern "C" __global__ void plain(float* x) { x[threadIdx.x] = 1; }

namespace ops {
template <class T>
__global__ void __launch_bounds__(128) tiled(T* x, int n) {
  __shared__ T tile[400 / sizeof(T)];
  tile[threadIdx.x] = x[0];
  asm volatile("bar.sync 2;" ::: "memory");
  x[1] = tile[n];
}
template __global__ void tiled(float*, int);
template __global__ void tiled(double*, int);
}  // namespace ops

__global__ void local(float* x, int n) {
  float held[64];
  for (int i = 0; i < n; ++i) held[i] = x[i];
  x[0] = held[n / 2];
}

#if !defined(__CUDACC_RTC__)
int main() {}
#endif
