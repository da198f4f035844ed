// A strict stand-in for libcuda.so.1. It runs no kernel. It checks every call against cuda.h's
// rules, and records what arrived. The environment sets the machine that it plays:
//
//   TEST_DRIVER_GPUS        capabilities, such as "80,90"; empty for none
//   TEST_DRIVER_VERSION     what cuDriverGetVersion answers
//   TEST_DRIVER_INIT_ERROR  makes cuInit fail with this code
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

using Bytes = std::vector<unsigned char>;
using Dim3 = std::array<unsigned, 3>;

struct KernelCode {
  std::vector<size_t> parameter_sizes;
  unsigned registers = 0, static_shared = 0, max_threads = 1024, max_cluster = 16;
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
  bool blocking, capturing = false;
};

// A call that breaks a rule throws this, and `api` turns it into the CUresult.
struct Refusal {
  CUresult code;
  std::string why;
};

inline void require(bool holds, CUresult code, const char* why) {
  if (!holds) throw Refusal{code, why};
}

template <class Function>
Function* from_library(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  void* function = handle ? dlsym(handle, name) : nullptr;
  if (!function) throw Refusal{CUDA_ERROR_NOT_SUPPORTED, std::string("the tests need ") + library};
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

std::string hex(const void* data, size_t size);

// machine.cpp
extern std::recursive_mutex lock;
extern std::atomic<bool> idle;
void begin_call(const char* name);
void fail_if_planned(const std::string& name);
bool was_init_called();
int driver_version();
int capability(CUdevice device);
int device_attribute(CUdevice_attribute attribute, CUdevice device);

// contexts.cpp
CUcontext current_context();

// streams.cpp
CUcontext context_of(CUstream stream);
void check_stream(CUstream stream, CUcontext context);
bool is_capturing(CUstream stream);
void forbid_during_capture(bool relaxed_mode_allows);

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
const Bytes& contents_at(CUdeviceptr address);
unsigned char* bytes_at(CUdeviceptr address, size_t size);

// images.cpp
Bytes copy_image(const void* image);
Code load_code(const Bytes& image, int capability);
int toolkit_of(const Bytes& input, int capability);  // as cuDriverGetVersion would spell it

// link.cpp
Bytes compile_ptx(const std::string& ptx, const std::string& architecture);

// modules.cpp
CUfunction resolve_function(CUfunction handle);

template <class Body>
CUresult api(const char* name, Body body) {
  std::lock_guard guard(lock);
  try {
    begin_call(name);
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    if (!idle) Event("refused").add("function", name).add("code", refusal.code).add("why", refusal.why);
    return refusal.code;
  }
}

#define API(...) return api(__func__, [&] __VA_ARGS__)
