// Running a kernel's `setup` for a cached launch. See __aotc_setup_library.h for the other side.
#pragma once

#include "launch.h"

// An aotc::Launch.
typedef struct {
  int32_t sm_count;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t cluster[3];
  uint32_t shared;
} SetupLaunch;

typedef struct {
  SetupLaunch launch;
  void* encode_tiled;
  uint64_t min_large_span;
  const char* arguments;
  char* parameters;
} SetupCall;

// Python has checked one launch. Another is as legal if it differs only in its grid, and that is
// a multiple of `grid_step`, from one step up to `max_grid`.
typedef struct {
  const char* (*function)(SetupCall* call);  // returns null, or why it refuses
  SetupLaunch initial;
  SetupLaunch expected;
  uint32_t grid_step[3];
  uint32_t max_grid[3];
  uint64_t min_large_span;
  uint64_t arguments_offset;  // both in the image
  uint64_t parameters_offset;
} Setup;

static inline bool is_like_expected(const Setup* setup, const SetupLaunch* made) {
  const SetupLaunch* expected = &setup->expected;
  for (int axis = 0; axis < 3; ++axis) {
    uint32_t blocks = made->grid[axis];
    if (blocks == 0 || blocks > setup->max_grid[axis] || blocks % setup->grid_step[axis]) {
      return false;
    }
    if (made->block[axis] != expected->block[axis]) {
      return false;
    }
    if (made->cluster[axis] != expected->cluster[axis]) {
      return false;
    }
  }
  return made->shared == expected->shared;
}

// Puts the parameters and the grid in the image. Returns false if Python must judge the call.
static inline bool run_setup(const Setup* setup, const Launch* launch, char* image) {
  const Driver* driver = &launch->driver;
  SetupCall call = {
      .launch = setup->initial,
      .encode_tiled = (void*)driver->cuTensorMapEncodeTiled,
      .min_large_span = setup->min_large_span,
      .arguments = image + setup->arguments_offset,
      .parameters = image + setup->parameters_offset,
  };
  void* context = launch->context;  // the driver encodes a map only in a context
  if (context && driver->cuCtxPushCurrent_v2(context) != CUDA_SUCCESS) {
    return false;
  }
  const char* refusal = setup->function(&call);
  if (context && driver->cuCtxPopCurrent_v2(&context) != CUDA_SUCCESS) {
    return false;
  }
  if (refusal || !is_like_expected(setup, &call.launch)) {
    return false;
  }
  CUlaunchConfig* config = (CUlaunchConfig*)image;
  __builtin_memcpy(config->grid, call.launch.grid, sizeof config->grid);
  return true;
}
