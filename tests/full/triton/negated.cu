#include <cuda_fp16.h>

__global__ void negated(const __half* x, __half* y, int n) { y[blockIdx.x] = -x[blockIdx.x]; }
