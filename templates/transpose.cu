#include <cuda_fp16.h>

// A block of 32 x 8 threads turns a 32 x 32 tile in shared memory, so that it both reads and
// writes whole rows.
template <class T>
__global__ void __launch_bounds__(256) transpose(const T* x, T* y, int rows, int cols) {
  __shared__ T tile[32][33];  // the extra column spreads a column over all the banks
  const int top = blockIdx.y * 32, left = blockIdx.x * 32, lane = threadIdx.x;

  for (int r = threadIdx.y; r < 32; r += 8)
    if (top + r < rows && left + lane < cols) tile[r][lane] = x[size_t(top + r) * cols + left + lane];
  __syncthreads();
  for (int c = threadIdx.y; c < 32; c += 8)
    if (left + c < cols && top + lane < rows) y[size_t(left + c) * rows + top + lane] = tile[lane][c];
}
