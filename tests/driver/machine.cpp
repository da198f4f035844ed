// Initialisation, errors, the record, and the controls that tests use.
#include <pthread.h>

#include <cstdlib>
#include <sstream>

#include "driver.h"

std::recursive_mutex lock;
std::atomic<bool> idle;

namespace {

enum { NOT_CALLED, FAILED, READY } init_state;
bool forked_after_init;
std::vector<int> gpus;
std::string record;
std::map<std::string, CUresult> planned_failures;

int from_environment(const char* name, int otherwise) {
  return getenv(name) ? atoi(getenv(name)) : otherwise;
}

#define NAMED(code) {code, #code}
const std::map<CUresult, const char*> error_names = {
    NAMED(CUDA_SUCCESS),
    NAMED(CUDA_ERROR_INVALID_VALUE),
    NAMED(CUDA_ERROR_OUT_OF_MEMORY),
    NAMED(CUDA_ERROR_NOT_INITIALIZED),
    NAMED(CUDA_ERROR_NO_DEVICE),
    NAMED(CUDA_ERROR_INVALID_DEVICE),
    NAMED(CUDA_ERROR_INVALID_IMAGE),
    NAMED(CUDA_ERROR_INVALID_CONTEXT),
    NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU),
    NAMED(CUDA_ERROR_INVALID_PTX),
    NAMED(CUDA_ERROR_JIT_COMPILER_NOT_FOUND),
    NAMED(CUDA_ERROR_UNSUPPORTED_PTX_VERSION),
    NAMED(CUDA_ERROR_INVALID_HANDLE),
    NAMED(CUDA_ERROR_ILLEGAL_STATE),
    NAMED(CUDA_ERROR_NOT_FOUND),
    NAMED(CUDA_ERROR_NOT_READY),
    NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
    NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),
    NAMED(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE),
    NAMED(CUDA_ERROR_NOT_SUPPORTED),
    NAMED(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_MERGE),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_UNJOINED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_ISOLATION),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT),
    NAMED(CUDA_ERROR_CAPTURED_EVENT),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD),
    NAMED(CUDA_ERROR_INVALID_CLUSTER_SIZE),
};

}  // namespace

Event::Event(const char* call) : json_(std::string("{\"call\": \"") + call + '"') {}
Event::~Event() { record += json_ + "}\n"; }

Event& Event::add_json(const char* key, const std::string& json) {
  json_ += std::string(", \"") + key + "\": " + json;
  return *this;
}
Event& Event::add(const char* key, unsigned long long number) {
  return add_json(key, std::to_string(number));
}
Event& Event::add(const char* key, const std::string& text) {
  return add_json(key, '"' + text + '"');
}
Event& Event::add(const char* key, Dim3 d) {
  using std::to_string;
  return add_json(key, "[" + to_string(d[0]) + "," + to_string(d[1]) + "," + to_string(d[2]) + "]");
}

std::string hex(const void* data, size_t size) {
  std::string text;
  for (size_t at = 0; at < size; ++at) {
    for (int shift : {4, 0}) {
      text += "0123456789abcdef"[((const unsigned char*)data)[at] >> shift & 15];
    }
  }
  return text;
}

void begin_call(const char* name) {
  require(!forked_after_init, CUDA_ERROR_NOT_INITIALIZED, "called in a forked child");
  require(init_state == READY, CUDA_ERROR_NOT_INITIALIZED, "called before cuInit");
  pass_host_time(name);
  if (!planned_failures.empty()) {
    fail_if_planned(name);
  }
}

void fail_if_planned(const std::string& name) {
  if (auto planned = planned_failures.extract(name)) {
    throw Refusal{planned.mapped(), "as planned"};
  }
}

void record_refusal(const char* function, const Refusal& refusal) {
  if (idle) {
    return;
  }
  Event("refused").add("function", function).add("code", refusal.code).add("why", refusal.why);
  if (getenv("TEST_DRIVER_LOG")) {
    fprintf(stderr, "The test driver refused %s: %s\n", function, refusal.why.c_str());
  }
}

bool was_init_called() { return init_state != NOT_CALLED; }

std::vector<int> listed_gpus() {
  std::vector<int> capabilities;
  std::istringstream listed(getenv("TEST_DRIVER_GPUS") ? getenv("TEST_DRIVER_GPUS") : "90");
  for (std::string sm; std::getline(listed, sm, ',');) {
    capabilities.push_back(std::stoi(sm));
  }
  return capabilities;
}

int driver_version() { return from_environment("TEST_DRIVER_VERSION", CUDA_VERSION); }

int capability(CUdevice device) {
  require(0 <= device && device < (int)gpus.size(), CUDA_ERROR_INVALID_DEVICE, "no such device");
  return gpus[device];
}

CUresult cuInit(unsigned flags) {
  std::lock_guard guard(lock);
  // What real drivers do in a forked child.
  if (forked_after_init && init_state == FAILED) {
    abort();
  }
  if (forked_after_init) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  if (flags) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (init_state == READY) {
    return CUDA_SUCCESS;
  }
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { forked_after_init = true; });
#endif
  init_state = FAILED;
  if (int code = from_environment("TEST_DRIVER_INIT_ERROR", 0)) {
    return CUresult(code);
  }
  gpus = listed_gpus();
  if (gpus.empty()) {
    return CUDA_ERROR_NO_DEVICE;
  }
  init_state = READY;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = driver_version();
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char** name) {
  *name = error_names.count(code) ? error_names.at(code) : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char** meaning) {
  *meaning = error_names.count(code) ? "the test driver refused" : nullptr;
  return *meaning ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The driver's log stays empty: the reason for a refusal is in the record.
CUresult cuLogsRegisterCallback(CUlogsCallback, void*, CUlogsCallbackHandle* handle) {
  if (handle) {
    *handle = nullptr;
  }
  return CUDA_SUCCESS;
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle) { return CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int* count) {
  API({ *count = gpus.size(); });
}

extern "C" {

// The events since the last call, as lines of JSON.
const char* testDriverTakeRecord() {
  static std::string taken;
  std::lock_guard guard(lock);
  taken = std::move(record);
  record.clear();
  return taken.c_str();
}

void testDriverFailNext(const char* function, int code) {
  std::lock_guard guard(lock);
  planned_failures[function] = CUresult(code);
}

// For benchmarks: the calls that a launch makes return at once, unchecked and unrecorded.
void testDriverSetIdle(int value) { idle = value; }
}
