// What a library of setups has besides its source: the way into each setup, and the few functions
// of CUDA's that a setup may call. setup_library.py gives those their usual names.
#pragma once

#include "__aotc_setup.h"

#ifndef __CUDA_ARCH__

#include <cuda.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <exception>
#include <new>

#define __AOTC_EXPORT extern "C" __attribute__((visibility("default")))

namespace __aotc {

// As `SetupCall` in the runtime. Each value in `arguments` and `parameters` is padded to 8 bytes.
struct __aotc_SetupCall {
  aotc::Launch launch;
  decltype(&cuTensorMapEncodeTiled) encode_tiled;
  unsigned long long min_large_span;  // as the runtime's CUDA backend has it
  const char* arguments;
  char* parameters;
};

enum { ERROR_SIZE = 512 };

// A call in progress. They can nest, since `encode_tiled` may run Python, and so any finaliser.
struct Frame {
  __aotc_SetupCall* call;
  jmp_buf after_assertion;
  char error[ERROR_SIZE];
};

static thread_local Frame* current;  // null while the library is being loaded

// Fails the call once its setup has returned. The first cause is kept, since later ones follow.
static void fail(const char* cause, const char* detail) {
  if (current && !current->error[0]) {
    snprintf(current->error, ERROR_SIZE, "%s%s", cause, detail);
  }
}

// ---- Calling a setup

template <size_t... Bytes>
struct __aotc_Sizes {};

template <class... T>
__aotc_Sizes<sizeof(T)...> sizes_of(List<T...>);

// `Sizes` are those of the kernel's parameters on the GPU.
template <class Setup, class Sizes>
using __aotc_HasSizes = std::is_same<decltype(sizes_of(typename Setup::Parameters())), Sizes>;

// Room for a T, which need have no default constructor. It is aligned, as the packed values are not.
template <class T>
struct Room {
  alignas(T) char bytes[sizeof(T)] = {};
  static constexpr size_t PADDED_SIZE = (sizeof(T) + 7) / 8 * 8;

  T& value() { return *reinterpret_cast<T*>(bytes); }
  void construct(std::true_type) { new (bytes) T(); }
  void construct(std::false_type) {}
};

template <class Function, class... Made>
const char* with_values(List<>, List<>, Function setup, char*, const char*, Made&... made) {
  return setup(made...);
}

template <class Next, class... Rest, class Function, class... Made>
const char* with_values(List<>, List<Next, Rest...>, Function setup, char* parameters,
                        const char* arguments, Made&... made) {
  Room<Next> room;
  memcpy(room.bytes, arguments, sizeof room.bytes);
  return with_values(List<>(), List<Rest...>(), setup, parameters, arguments + room.PADDED_SIZE,
                     made..., room.value());
}

template <class Next, class... Rest, class Arguments, class Function, class... Made>
const char* with_values(List<Next, Rest...>, Arguments, Function setup, char* parameters,
                        const char* arguments, Made&... made) {
  Room<Next> room;
  room.construct(std::is_default_constructible<Next>());
  const char* refusal = with_values(List<Rest...>(), Arguments(), setup,
                                    parameters + room.PADDED_SIZE, arguments, made..., room.value());
  memcpy(parameters, room.bytes, sizeof room.bytes);
  return refusal;
}

template <class Setup, class Function>
const char* with_exceptions_caught(Function setup, __aotc_SetupCall* call) {
  try {
    return with_values(typename Setup::Parameters(), typename Setup::Arguments(), setup,
                       call->parameters, call->arguments, call->launch);
  } catch (const std::exception& exception) {
    fail("it threw: ", exception.what());
  } catch (...) {
    fail("it threw an exception", "");
  }
  return nullptr;
}

// Apart from its caller, whose variables `longjmp` would otherwise leave undefined.
template <class Setup, class Function>
const char* with_assertions_caught(Function setup) {
  if (setjmp(current->after_assertion)) {
    return nullptr;
  }
  return with_exceptions_caught<Setup>(setup, current->call);
}

// Returns null, or a text that lasts until this thread's next call.
template <class Setup, class Function>
const char* __aotc_run(Function setup, __aotc_SetupCall* call) {
  static thread_local char last_error[ERROR_SIZE];
  Frame frame;
  frame.call = call;
  frame.error[0] = 0;
  Frame* const outer = current;
  current = &frame;
  const char* refusal = with_assertions_caught<Setup>(setup);
  current = outer;
  return frame.error[0] ? strcpy(last_error, frame.error) : refusal;
}

// ---- What a setup may call

// A failed `assert` would end the process. This skips destructors, and so may leak.
__AOTC_EXPORT void aotc_assert_fail(const char* condition, const char* file, unsigned line,
                                    const char*) {
  const char* slash = strrchr(file, '/');
  char text[ERROR_SIZE / 2];
  snprintf(text, sizeof text, "%s:%u: assertion failed: ", slash ? slash + 1 : file, line);
  if (!current) {
    fprintf(stderr, "%s%s\n", text, condition);
    abort();
  }
  fail(text, condition);
  longjmp(current->after_assertion, 1);
}

// The bytes from an array's first element to the end of its last.
static unsigned long long span_of(CUtensorMapDataType type, cuuint32_t rank,
                                  const cuuint64_t* sizes, const cuuint64_t* strides) {
  static const int bits_by_type[] = {8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4, 6};
  unsigned long long span = sizes[0] * bits_by_type[type] / 8;
  for (cuuint32_t axis = 1; axis < rank; ++axis) {
    span += (sizes[axis] - 1) * strides[axis - 1];
  }
  return span;
}

// A map that is refused fails the call, not this function: CuTe would print it all, and assert.
__AOTC_EXPORT CUresult aotc_encode(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                   void* address, const cuuint64_t* sizes,
                                   const cuuint64_t* strides, const cuuint32_t* box,
                                   const cuuint32_t* element_strides,
                                   CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                   CUtensorMapL2promotion l2_promotion,
                                   CUtensorMapFloatOOBfill oob_fill) {
  enum { LARGE_FLAG = 85 };
  if (!current) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  const __aotc_SetupCall* call = current->call;
  alignas(128) CUtensorMap encoded = {};
  const CUtensorMap blank = {};
  const CUresult status = call->encode_tiled(&encoded, type, rank, address, sizes, strides, box,
                                             element_strides, interleave, swizzle, l2_promotion,
                                             oob_fill);
  // If Ctrl-C stops a callback of Python's as it starts, its status means nothing.
  if (status != CUDA_SUCCESS || memcmp(&encoded, &blank, sizeof blank) == 0) {
    fail("a tensor map was refused", "");
  } else if (span_of(type, rank, sizes, strides) < call->min_large_span) {
    reinterpret_cast<unsigned char*>(&encoded)[LARGE_FLAG / 8] &= ~(1 << LARGE_FLAG % 8);
  }
  memcpy(map, &encoded, sizeof encoded);
  return CUDA_SUCCESS;
}

__AOTC_EXPORT cudaError_t aotc_entry_point(const char* symbol, void** function, unsigned long long,
                                           cudaDriverEntryPointQueryResult* status) {
  const bool is_known = strcmp(symbol, "cuTensorMapEncodeTiled") == 0;
  *function = is_known ? reinterpret_cast<void*>(aotc_encode) : nullptr;
  if (status) {
    *status = is_known ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  }
  if (!is_known) {
    fail("of the driver's functions it may call only cuTensorMapEncodeTiled, not ", symbol);
  }
  return cudaSuccess;
}

__AOTC_EXPORT cudaError_t aotc_entry_point_by_version(const char* symbol, void** function, unsigned,
                                                      unsigned long long flags,
                                                      cudaDriverEntryPointQueryResult* status) {
  return aotc_entry_point(symbol, function, flags, status);
}

// A setup sees one device: that of its launch.
__AOTC_EXPORT cudaError_t aotc_get_device(int* device) {
  *device = 0;
  return cudaSuccess;
}

__AOTC_EXPORT cudaError_t aotc_get_attribute(int* value, cudaDeviceAttr attribute, int) {
  if (!current || attribute != cudaDevAttrMultiProcessorCount) {
    fail("of the device's attributes it may read only the number of SMs", "");
    return cudaErrorNotSupported;
  }
  *value = current->call->launch.sm_count;
  return cudaSuccess;
}

// CuTe asks, to work round a fault of older drivers. The toolkit's version keeps that on.
__AOTC_EXPORT cudaError_t aotc_driver_version(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

__AOTC_EXPORT const char* aotc_error_string(cudaError_t status) {
  return status == cudaSuccess ? "no error" : "not supported in a setup";
}

// nvcc makes a host function that launches each kernel of the source.
__AOTC_EXPORT cudaError_t aotc_refuse_launch() {
  fail("it may not launch a kernel", "");
  return cudaErrorNotSupported;
}

// nvcc also registers the source's kernels and variables with a runtime, and here there is none.
__AOTC_EXPORT void* aotc_register_nothing() { return nullptr; }

}  // namespace __aotc

#endif
