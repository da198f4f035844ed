static __global__ void child(int* x) { atomicAdd(x, 1); }

__global__ void parent(int* x) { child<<<2, 32>>>(x); }
