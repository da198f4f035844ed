__device__ __noinline__ __attribute__((weak)) float hook(float x) { return x; }

__global__ void apply(float* x, int n) { x[n] = hook(x[n]); }
__global__ void clear(float* x) { *x = 0; }
__global__ void clear(int* x) { *x = 0; }
