// A strict stand-in for libcuda.so.1. It runs no kernel. It checks every call against cuda.h's
// rules, and records what arrived. The environment sets the machine that it plays:
//
//   TEST_DRIVER_GPUS        capabilities, such as "80,90"; empty for none
//   TEST_DRIVER_VERSION     what cuDriverGetVersion answers
//   TEST_DRIVER_INIT_ERROR  makes cuInit fail with this code
//   TEST_DRIVER_LOG         also prints each refusal on stderr
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

using Bytes = std::vector<unsigned char>;
using Dim3 = std::array<unsigned, 3>;

struct KernelCode {
  std::vector<size_t> parameter_sizes;
  unsigned registers = 0, static_shared = 0, max_cluster = UINT32_MAX;
  unsigned bound_threads = 1024;  // from __launch_bounds__
  unsigned max_threads = 1024;    // within that, and what its registers allow
  Dim3 required_block{}, required_cluster{};
  bool explicit_cluster = false, blocks_are_clusters = false;
};

struct Code {
  std::string target;
  std::map<std::string, KernelCode> kernels;
  std::map<std::string, Bytes> variables;
};

struct CUctx_st {
  int device;
  unsigned long long id;
  bool alive = true;
  int retained = 0;
  std::map<CUlimit, size_t> limits{};
};

struct CUfunc_st {
  CUmodule module;
  std::string name;
  KernelCode code;
  unsigned max_dynamic_shared;
  bool large_clusters = false;
};

struct CUmod_st {
  CUcontext context;
  unsigned long long context_id;
  Code code;
  std::map<std::string, CUfunc_st> functions;
  std::map<std::string, CUdeviceptr> variables;
};

struct CUstream_st {
  CUcontext context;
  bool blocking;
  int priority;
  unsigned long long id;
};

// A place in a capture: how many nodes of each stream come before it. The id is 0 outside any.
struct CapturePoint {
  unsigned long long capture_id = 0;
  std::map<CUstream, size_t> nodes_before;
};

// A call that breaks a rule throws this, and `api` turns it into the CUresult.
struct Refusal {
  CUresult code;
  std::string why;
};

inline void require(bool holds, CUresult code, const char* why) {
  if (!holds) {
    throw Refusal{code, why};
  }
}

template <class Function>
Function* from_library(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  void* function = handle ? dlsym(handle, name) : nullptr;
  if (!function) {
    throw Refusal{CUDA_ERROR_NOT_SUPPORTED, std::string("the tests need ") + library};
  }
  return (Function*)function;
}

// One line of the record, as JSON.
class Event {
 public:
  explicit Event(const char* call);
  Event& add(const char* key, unsigned long long number);
  Event& add(const char* key, const std::string& text);
  Event& add(const char* key, Dim3 dimensions);
  Event& add_json(const char* key, const std::string& json);
  ~Event();

 private:
  std::string json_;
};

// What a stream can be given, and a graph can hold.
struct Work {
  const char* call;                       // its name in the record
  std::function<void(Event&)> describe;   // adds its own fields to the record
  std::function<void(CUstream)> perform;  // has its effect
};

std::string hex(const void* data, size_t size);

// machine.cpp
extern std::recursive_mutex lock;
extern std::atomic<bool> idle;
void begin_call(const char* name);
void fail_if_planned(const std::string& name);
void record_refusal(const char* function, const Refusal& refusal);
bool was_init_called();
std::vector<int> listed_gpus();
int driver_version();
int capability(CUdevice device);

// devices.cpp
constexpr size_t DEVICE_MEMORY = size_t(1) << 32;
int device_attribute(CUdevice_attribute attribute, CUdevice device);

// contexts.cpp
CUcontext current_context();

// streams.cpp
CUcontext context_of(CUstream stream);
inline bool is_legacy(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY; }
void check_stream(CUstream stream, CUcontext context);

// captures.cpp
bool is_capturing(CUstream stream);
void submit(CUstream stream, const Work& work);  // does it and records it, or captures it
CapturePoint capture_point(CUstream stream);
void wait_in_capture(CUstream stream, const CapturePoint& point);
void forbid_unsafe_call();
void forbid_legacy_stream(CUcontext context);
void forbid_waiting_for(CUstream stream);
void forbid_waiting_for(CUcontext context);
void forbid_waiting_for(const CapturePoint& point);

// timeline.cpp
void pass_host_time(const char* call);
double enqueue(CUstream stream, double milliseconds);  // returns when the work will end
void close_gate(CUstream stream, const unsigned* flag, unsigned ticket);
void require_open_gate(CUstream stream);
unsigned long long next_point();
bool is_reached(unsigned long long point);
void wait_for(unsigned long long point = -1);

// memory.cpp
CUdeviceptr allocate(const Bytes& contents, CUcontext context);
void release(CUdeviceptr address);
const Bytes& contents_at(CUdeviceptr address);
unsigned char* bytes_at(CUdeviceptr address, size_t size);
bool is_device_address(CUdeviceptr address);

// images.cpp
Bytes copy_image(const void* image);
Code load_code(const Bytes& image, int capability);
std::string linked_target(const Bytes& fatbin, int capability);  // empty if none fits
int toolkit_of(const Bytes& input, int capability);  // as cuDriverGetVersion would spell it

// link.cpp
Bytes compile_ptx(const std::string& ptx, const std::string& architecture);

// modules.cpp
CUfunction resolve_function(CUfunction handle);
void require_loaded(CUfunction function);

template <class Body>
CUresult api(const char* name, Body body) {
  std::lock_guard guard(lock);
  try {
    begin_call(name);
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    record_refusal(name, refusal);
    return refusal.code;
  }
}

#define API(...) return api(__func__, [&] __VA_ARGS__)

#ifndef _WIN32
// The build links this in place of __cxa_atexit, so that no static object is destroyed: a
// framework's threads may still call while the process exits.
extern "C" __attribute__((weak, visibility("hidden"))) int __wrap___cxa_atexit(void (*)(void*),
                                                                               void*, void*) {
  return 0;
}
#endif

// For the stand-ins in libraries/.
extern "C" CUresult testDriverLacks(const char* function);
extern "C" CUresult testDriverLibraryKernel(const char* symbol, CUstream stream);
