extern "C" __device__ int op(int);

__global__ void apply(int* x) { *x = op(*x); }
