#include <cuda.h>

struct Maps {
  CUtensorMap from;
  int tag;
};

extern "C" __global__ void copy(const __grid_constant__ CUtensorMap map, float* out, int rows, int cols) {}
extern "C" __global__ void held(const __grid_constant__ Maps maps) {}

template <int BYTES, int BM>
__global__ void gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                     const __grid_constant__ CUtensorMap d, int m, int n, int k) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(128) char tile[BM * BYTES];
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];"
               ::"l"(&d), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
#endif
}

extern "C" __global__ void windows(const __grid_constant__ Maps maps, const __grid_constant__ CUtensorMap spare) {}
