#include <cuda.h>

struct Maps {
  CUtensorMap from;
  int tag;
};

extern "C" __global__ void copy(const __grid_constant__ CUtensorMap map, float* out, int rows, int cols) {}
extern "C" __global__ void held(const __grid_constant__ Maps maps) {}
