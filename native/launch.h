// The driver calls of a cached launch. Types and numbers follow cuda.h.
//
// The extension does not link to the driver: Python passes the addresses of its functions. The
// queries here return false if the driver gives an error that only Python can explain.
#pragma once

#include <stdbool.h>

#include "stable_abi.h"

typedef struct {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared;
  void* stream;
  void* attributes;
  unsigned attribute_count;
} CUlaunchConfig;

typedef struct {
  _Alignas(128) unsigned char bytes[128];
} CUtensorMap;

// Each is named for its symbol, and returns a CUresult.
typedef struct {
  int (*cuCtxGetId)(void* context, unsigned long long* id);
  int (*cuCtxGetCurrent)(void** context);
  int (*cuCtxPushCurrent_v2)(void* context);
  int (*cuCtxPopCurrent_v2)(void** context);
  int (*cuStreamGetCtx)(void* stream, void** context);
  int (*cuPointerGetAttributes)(unsigned count, int* attributes, void** values, uint64_t address);
  int (*cuLaunchKernelEx)(const CUlaunchConfig* config, void* function, void** parameters,
                          void** extra);
  int (*cuStreamIsCapturing)(void* stream, int* status);
  int (*cuEventRecord)(void* event, void* stream);
  int (*cuMemsetD8Async)(uint64_t address, unsigned char value, size_t count, void* stream);
  int (*cuMemsetD16Async)(uint64_t address, unsigned short value, size_t count, void* stream);
  int (*cuMemsetD32Async)(uint64_t address, unsigned value, size_t count, void* stream);
  int (*cuMemsetD2D32Async)(uint64_t address, size_t pitch, unsigned value, size_t width,
                            size_t height, void* stream);
  int (*cuTensorMapEncodeTiled)(CUtensorMap* map, int data_type, uint32_t rank, void* address,
                                const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                                const uint32_t* element_strides, int interleave, int swizzle,
                                int l2_promotion, int oob_fill);
} Driver;

// Writes a `value` of `width` bytes `count` times, `pitch` bytes apart. Only a value of four bytes
// may have a pitch other than its width.
typedef struct {
  uint64_t address;
  uint64_t count;
  uint64_t pitch;
  uint64_t value;
  uint64_t width;
} Memset;

// The arguments of cuTensorMapEncodeTiled, for the map that goes at `offset` in the image.
typedef struct {
  uint64_t offset;
  uint64_t address;
  uint64_t sizes[5];
  uint64_t strides[5];
  uint32_t box[5];
  uint32_t element_strides[5];
  uint32_t data_type;
  uint32_t rank;
  uint32_t interleave;
  uint32_t swizzle;
  uint32_t l2_promotion;
  uint32_t oob_fill;
  uint64_t clears_large_flag;  // see `must_clear_large_flag` in the runtime's backends/cuda
} TiledMap;

enum { LARGE_FLAG = 85 };  // its bit in a CUtensorMap

// A launch, with gaps for what varies from call to call. Its `image` holds:
//   first a CUlaunchConfig, and its attributes;
//   the values of the parameters;
//   at `parameters_offset`, the offset in the image of each of those values;
//   at `maps_offset`, `map_count` of TiledMap;
//   at `memsets_offset`, `memset_count` of Memset, which fill the outputs before the launch.
typedef struct {
  Driver driver;
  void* function;
  void* context;  // to push around the launch; null if it is the current one
  void* event;    // to record after the launch, unless it goes into a graph; or null
  uint64_t parameters_offset;
  uint64_t parameter_count;
  uint64_t maps_offset;
  uint64_t map_count;
  uint64_t memsets_offset;
  uint64_t memset_count;
  uint64_t image_size;
  char image[];
} Launch;

enum { CUDA_SUCCESS = 0 };
enum { CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2 };
enum { NO_CONTEXT = -1, NOT_CUDA_MEMORY = -1 };

// A null context is the current one. If there is none, its id is NO_CONTEXT.
static inline bool context_id(const Driver* driver, void* context, int64_t* result) {
  // cuCtxGetId takes null too. But with no context it fails, which compute-sanitizer reports.
  if (!context && driver->cuCtxGetCurrent(&context) != CUDA_SUCCESS) {
    return false;
  }
  unsigned long long id = NO_CONTEXT;
  if (context && driver->cuCtxGetId(context, &id) != CUDA_SUCCESS) {
    return false;
  }
  *result = (int64_t)id;
  return true;
}

static inline bool stream_context(const Driver* driver, void* stream, int64_t* result) {
  void* context;
  if (driver->cuStreamGetCtx(stream, &context) != CUDA_SUCCESS) {
    return false;
  }
  *result = (intptr_t)context;
  return true;
}

// The attribute must have at most four bytes. It is NOT_CUDA_MEMORY for an unknown address.
static inline bool pointer_attribute(const Driver* driver, int attribute, int64_t address,
                                     int64_t* result) {
  int memory_type = 0;
  int value = 0;
  int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, attribute};
  void* values[] = {&memory_type, &value};
  if (driver->cuPointerGetAttributes(2, attributes, values, (uint64_t)address) != CUDA_SUCCESS) {
    return false;
  }
  *result = memory_type ? value : NOT_CUDA_MEMORY;
  return true;
}

// 1 if the stream is being captured into a graph, and otherwise 0.
static inline bool capture_status(const Driver* driver, void* stream, int64_t* result) {
  int status = 0;
  if (driver->cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS) {
    return false;
  }
  *result = status != 0;
  return true;
}

// Records the event, unless the stream is being captured. Returns a CUresult.
static inline int record_event(const Driver* driver, void* event, void* stream) {
  int is_capturing;
  int status = driver->cuStreamIsCapturing(stream, &is_capturing);
  if (status != CUDA_SUCCESS || is_capturing) {
    return status;
  }
  return driver->cuEventRecord(event, stream);
}

// Encodes each map into its place in the image. It needs the launch's context, and returns a
// CUresult.
static inline int encode_maps(const Launch* launch, char* image) {
  const TiledMap* maps = (const TiledMap*)(image + launch->maps_offset);
  for (uint64_t i = 0; i < launch->map_count; ++i) {
    const TiledMap* map = &maps[i];
    CUtensorMap encoded = {0};  // the image is not aligned as the driver requires
    int status = launch->driver.cuTensorMapEncodeTiled(
        &encoded, map->data_type, map->rank, (void*)map->address, map->sizes, map->strides,
        map->box, map->element_strides, map->interleave, map->swizzle, map->l2_promotion,
        map->oob_fill);
    if (status != CUDA_SUCCESS) {
      return status;
    }
    if (map->clears_large_flag) {
      encoded.bytes[LARGE_FLAG / 8] &= ~(1 << LARGE_FLAG % 8);
    }
    __builtin_memcpy(image + map->offset, &encoded, sizeof encoded);
  }
  return CUDA_SUCCESS;
}

// Returns a CUresult.
static inline int run_memset(const Driver* driver, const Memset* set, void* stream) {
  if (set->count == 0) {
    return CUDA_SUCCESS;
  }
  if (set->width == 1) {
    return driver->cuMemsetD8Async(set->address, set->value, set->count, stream);
  }
  if (set->width == 2) {
    return driver->cuMemsetD16Async(set->address, set->value, set->count, stream);
  }
  if (set->pitch == set->width) {
    return driver->cuMemsetD32Async(set->address, set->value, set->count, stream);
  }
  return driver->cuMemsetD2D32Async(set->address, set->pitch, set->value, 1, set->count, stream);
}

// Returns a CUresult.
static inline int fill_outputs(const Launch* launch, const char* image, void* stream) {
  const Memset* memsets = (const Memset*)(image + launch->memsets_offset);
  int status = CUDA_SUCCESS;
  for (uint64_t i = 0; i < launch->memset_count && status == CUDA_SUCCESS; ++i) {
    status = run_memset(&launch->driver, &memsets[i], stream);
  }
  return status;
}

// Launches, and returns a CUresult. `image` is the caller's own copy of the launch's, with its gaps
// filled, and its offsets become pointers. The caller holds the GIL, which is released meanwhile.
static inline int launch_kernel(const Launch* launch, char* image) {
  const Driver* driver = &launch->driver;
  CUlaunchConfig* config = (CUlaunchConfig*)image;
  void** parameters = launch->parameter_count ? (void**)(image + launch->parameters_offset) : NULL;
  for (uint64_t i = 0; i < launch->parameter_count; ++i) {
    parameters[i] = image + (uintptr_t)parameters[i];
  }
  if (config->attribute_count) {
    config->attributes = config + 1;
  }

  void* context = launch->context;
  int push_status = context ? driver->cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
  if (push_status != CUDA_SUCCESS) {
    return push_status;
  }
  PyThreadState* thread = PyEval_SaveThread();  // a launch waits if the GPU's queue is full
  int status = encode_maps(launch, image);
  if (status == CUDA_SUCCESS) {
    status = fill_outputs(launch, image, config->stream);
  }
  if (status == CUDA_SUCCESS) {
    status = driver->cuLaunchKernelEx(config, launch->function, parameters, NULL);
  }
  if (launch->event && status == CUDA_SUCCESS) {
    status = record_event(driver, launch->event, config->stream);
  }
  int pop_status = context ? driver->cuCtxPopCurrent_v2(&context) : CUDA_SUCCESS;
  PyEval_RestoreThread(thread);
  return status != CUDA_SUCCESS ? status : pop_status;
}
