// Kernels that ask which lanes are active. They are apart, since the CPU runs all such a file slowly.

// One atomic for all the lanes that come here together.
__device__ int take_ticket(int* counter) {
  unsigned active = __activemask(), lane = threadIdx.x % 32, leader = __ffs(active) - 1;
  int first = 0;
  if (lane == leader) first = atomicAdd(counter, __popc(active));
  return __shfl_sync(active, first, leader) + __popc(active & ((1u << lane) - 1));
}

// Lanes in two branches, or in two turns of a loop, must not be taken for one group.
__global__ void tickets(int* counters) {
  if (threadIdx.x % 3) take_ticket(counters);
  else take_ticket(counters + 1);
  for (int turn = 2; turn < 5; ++turn)
    if (threadIdx.x % turn == 1) take_ticket(counters + turn);
  __syncthreads();
  int sum = threadIdx.x;
  unsigned active = __activemask();
  for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(active, sum, offset);
  if (threadIdx.x == 32) counters[5] = sum;
}
