__constant__ float bias;
__device__ int ticks;

template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) axpy(float a, const T* x, T* y, int n) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) y[i] += a * x[i] + bias;
}

extern "C" __global__ void tick(int by) { ticks += by; }
