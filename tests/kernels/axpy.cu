#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) axpy(float a, const T* x, T* y, int n) {}

enum Op { Relu, Gelu };
template <class T, Op OP> __global__ void activate(T* x) {}
