#include <cuda.h>

// The map is over-aligned, so its offset differs from one architecture to the next.
extern "C" __global__ void tensor_map(int* out, const __grid_constant__ CUtensorMap map, char last) {}
