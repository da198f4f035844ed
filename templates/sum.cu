#include "reduce.cuh"

// Blocks add their parts in any order, so the last bits can differ from run to run.
template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) sum(const T* x, T* total, long long n) {
  T part = 0;
  long long threads = (long long)gridDim.x * BLOCK;
  for (long long i = (long long)blockIdx.x * BLOCK + threadIdx.x; i < n; i += threads) part += x[i];
  part = block_reduce<BLOCK>(part, Add());
  if (threadIdx.x == 0) atomicAdd(total, part);
}
