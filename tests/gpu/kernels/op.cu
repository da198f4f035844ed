extern "C" __device__ int op(int x) { return x + 5; }
