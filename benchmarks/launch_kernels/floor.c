// What a launch costs with no Python at all.
#include <cuda.h>

int launch_many(CUfunction function, int groups, CUdeviceptr x, CUdeviceptr y, int n, long count) {
  for (long call = 0; call < count; ++call) {
    float a = 2;
    void* parameters[16];
    for (int at = 0; at < 4 * groups; at += 4) {
      parameters[at] = &a;
      parameters[at + 1] = &x;
      parameters[at + 2] = &y;
      parameters[at + 3] = &n;
    }
    CUlaunchConfig config = {(n + 127) / 128, 1, 1, 128, 1, 1, 0, 0, 0, 0};
    CUresult status = cuLaunchKernelEx(&config, function, parameters, 0);
    if (status) {
      return status;
    }
  }
  return 0;
}

// What the driver takes to encode the maps of `count` calls of by_maps.
int encode_many(void* address, int rows, int cols, int count) {
  const cuuint64_t sizes[] = {cols, rows};
  const cuuint64_t strides[] = {cols * sizeof(float)};
  const cuuint32_t box[] = {32, 64};
  const cuuint32_t steps[] = {1, 1};
  for (int at = 0; at < 4 * count; ++at) {
    CUtensorMap map;
    CUresult status = cuTensorMapEncodeTiled(
        &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, address, sizes, strides, box, steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (status) {
      return status;
    }
  }
  return 0;
}
