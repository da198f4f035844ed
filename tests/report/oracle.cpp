// NVIDIA's occupancy calculator, given NVIDIA's own table of each GPU's limits.
#include <cuda/__device/arch_traits.h>
#include <cuda_occupancy.h>

// For the error that the table throws at a GPU that it lacks.
const char* cudaGetErrorString(cudaError_t) { return "unknown GPU"; }
const char* cudaGetErrorName(cudaError_t) { return "unknown GPU"; }

// Gives the blocks that fit, the threads that a multiprocessor holds, and each resource's limit.
extern "C" int occupancy(int capability, int threads, int registers, int shared, int barriers,
                         int* answer) {
  auto gpu = cuda::arch_traits_for(cuda::compute_capability{capability});
  cudaOccDeviceProp device;
  device.computeMajor = capability / 10;
  device.computeMinor = capability % 10;
  device.maxThreadsPerBlock = gpu.max_threads_per_block;
  device.maxThreadsPerMultiprocessor = gpu.max_threads_per_multiprocessor;
  device.regsPerBlock = gpu.max_registers_per_block;
  device.regsPerMultiprocessor = gpu.max_registers_per_multiprocessor;
  device.warpSize = gpu.warp_size;
  device.sharedMemPerBlock = gpu.max_shared_memory_per_block;
  device.sharedMemPerMultiprocessor = gpu.max_shared_memory_per_multiprocessor;
  device.sharedMemPerBlockOptin = gpu.max_shared_memory_per_block_optin;
  device.reservedSharedMemPerBlock = gpu.reserved_shared_memory_per_block;
  device.numSms = 1;

  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = gpu.max_threads_per_block;
  kernel.numRegs = registers;
  kernel.numBlockBarriers = barriers;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  kernel.maxDynamicSharedSizeBytes = gpu.max_shared_memory_per_block_optin;

  cudaOccDeviceState state;
  cudaOccResult result{};
  int status =
      cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared);
  answer[0] = result.activeBlocksPerMultiprocessor;
  answer[1] = gpu.max_threads_per_multiprocessor;
  // Not limitingFactors, which keeps the others when barriers are the tighter limit.
  answer[2] = result.blockLimitWarps;
  answer[3] = result.blockLimitRegs;
  answer[4] = result.blockLimitSharedMem;
  answer[5] = result.blockLimitBlocks;
  answer[6] = result.blockLimitBarriers;
  return status;
}
