// Kernels whose memory and grid come from the manifest.

// Blocks take tiles from a queue, which must start at zero on every launch.
extern "C" __global__ void add_by_queue(int* x, int* next, int n) {
  __shared__ int tile;
  while (true) {
    if (threadIdx.x == 0) tile = atomicAdd(next, 1);
    __syncthreads();
    const int first = tile * blockDim.x;
    if (first >= n) return;
    if (first + threadIdx.x < n) x[first + threadIdx.x] += 1;
    __syncthreads();
  }
}

// Each block waits for all the others, so this ends only if the whole grid is resident.
extern "C" __global__ void meet(int* blocks, int* arrived) {
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {}
    *blocks = gridDim.x;
  }
}

// Adds 1 to the first item of each output. The others keep their fill.
extern "C" __global__ void bump(char* a, short* b, float* c, double* d) {
  a[0] += 1;
  b[0] += 1;
  c[0] += 1;
  d[0] += 1;
}

// Lets the next launch start at once, and is slow to write what that one reads.
extern "C" __global__ void double_after_wait(int* x) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  const int before = *x;
  for (const long long start = clock64(); clock64() - start < 100000;) {}
  *x = 2 * before + 1;
}
