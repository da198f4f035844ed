// A stand-in for libcudart.so.13, over the test driver. NVIDIA's own cannot run here, since it asks
// the driver for undocumented tables. This one has the documented calls that PyTorch and XLA make,
// and the hooks that nvcc's host code calls. Where both have a code, it has the same number.
#include <cuda_runtime_api.h>

#include <utility>

#include "../driver.h"

namespace {

struct Configuration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};

thread_local std::vector<Configuration> configurations;  // of the <<<...>>> launches under way
thread_local cudaError_t last_error;
std::map<const void*, const char*> symbols;  // of kernels, by their host functions
std::map<int, CUcontext> primaries;

cudaError_t result(CUresult status) {
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_NOT_READY) {
    last_error = cudaError_t(status);
  }
  return cudaError_t(status);
}

CUresult use_primary_context(int device) {
  std::lock_guard guard(lock);
  if (!primaries.count(device)) {
    CUcontext context;
    if (CUresult status = cuDevicePrimaryCtxRetain(&context, device)) {
      return status;
    }
    primaries[device] = context;
  }
  return cuCtxSetCurrent(primaries[device]);
}

bool has_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

// The runtime works in the thread's context, and gives a thread that has none that of GPU 0.
CUresult enter() {
  if (CUresult status = cuInit(0)) {
    return status;
  }
  return has_context() ? CUDA_SUCCESS : use_primary_context(0);
}

CUresult launch(const void* function, cudaStream_t stream) {
  std::lock_guard guard(lock);
  return testDriverLibraryKernel(symbols.count(function) ? symbols[function] : "", stream);
}

CUresult copy_and_wait(void* to, const void* from, size_t size) {
  CUresult status = cuMemcpyAsync(CUdeviceptr(to), CUdeviceptr(from), size, CU_STREAM_LEGACY);
  return status ? status : cuStreamSynchronize(CU_STREAM_LEGACY);
}

CUresult describe_device(cudaDeviceProp* properties, int device) {
  *properties = {};
  if (CUresult status = cuDeviceGetName(properties->name, sizeof properties->name, device)) {
    return status;
  }
  cuDeviceGetUuid(&properties->uuid, device);
  properties->totalGlobalMem = DEVICE_MEMORY;
#define SET(field, attribute) \
  properties->field = device_attribute(CU_DEVICE_ATTRIBUTE_##attribute, device)
  SET(major, COMPUTE_CAPABILITY_MAJOR);
  SET(minor, COMPUTE_CAPABILITY_MINOR);
  SET(multiProcessorCount, MULTIPROCESSOR_COUNT);
  SET(warpSize, WARP_SIZE);
  SET(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
  SET(maxThreadsDim[0], MAX_BLOCK_DIM_X);
  SET(maxThreadsDim[1], MAX_BLOCK_DIM_Y);
  SET(maxThreadsDim[2], MAX_BLOCK_DIM_Z);
  SET(maxGridSize[0], MAX_GRID_DIM_X);
  SET(maxGridSize[1], MAX_GRID_DIM_Y);
  SET(maxGridSize[2], MAX_GRID_DIM_Z);
  SET(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
  SET(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR);
  SET(regsPerBlock, MAX_REGISTERS_PER_BLOCK);
  SET(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR);
  SET(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK);
  SET(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  SET(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  SET(l2CacheSize, L2_CACHE_SIZE);
  SET(unifiedAddressing, UNIFIED_ADDRESSING);
  return CUDA_SUCCESS;
}

CUresult describe_pointer(cudaPointerAttributes* found, const void* pointer) {
  *found = {};
  auto address = CUdeviceptr(pointer);
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* type = &found->type;
  if (cuPointerGetAttributes(1, &attribute, &type, address) || !found->type) {
    found->device = cudaInvalidDeviceId;  // pageable memory
    return CUDA_SUCCESS;
  }
  unsigned is_managed;
  cuPointerGetAttribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
  if (is_managed) {
    found->type = cudaMemoryTypeManaged;
  }
  found->devicePointer = (void*)address;
  found->hostPointer = found->type == cudaMemoryTypeDevice ? nullptr : (void*)address;
  return cuPointerGetAttribute(&found->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
}

// A library's kernel is never read. It passes for one that was built for the GPU, and has no
// limits.
CUresult describe_kernel(cudaFuncAttributes* found) {
  *found = {};
  found->maxThreadsPerBlock = 1024;
  found->ptxVersion = capability(current_context()->device);
  found->binaryVersion = found->ptxVersion;
  return CUDA_SUCCESS;
}

}  // namespace

// A function's body: prepare, and then make one call of the driver.
#define AFTER(preparation, call)                 \
  {                                              \
    CUresult prepared = preparation;             \
    return result(prepared ? prepared : (call)); \
  }
#define AFTER_INIT(call) AFTER(cuInit(0), call)
#define IN_CONTEXT(call) AFTER(enter(), call)

extern "C" {

// Errors and versions

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t code) {
  const char* name;
  return cuGetErrorName(CUresult(code), &name) ? "unrecognized error code" : name;
}

const char* cudaGetErrorString(cudaError_t code) { return cudaGetErrorName(code); }
cudaError_t cudaDriverGetVersion(int* version) { return result(cuDriverGetVersion(version)); }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status)
    AFTER_INIT(cuGetProcAddress(name, function, version, flags,
                                (CUdriverProcAddressQueryResult*)status))

    // Devices

    cudaError_t cudaGetDeviceCount(int* count) AFTER_INIT(cuDeviceGetCount(count)) cudaError_t
    cudaSetDevice(int device) AFTER_INIT(use_primary_context(device)) cudaError_t
    cudaGetDevice(int* device)
        AFTER_INIT(has_context() ? cuCtxGetDevice(device) : cuDeviceGet(device, 0)) cudaError_t
    cudaGetDeviceProperties(cudaDeviceProp* found, int device)
        AFTER_INIT(describe_device(found, device)) cudaError_t
    cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device)
        AFTER_INIT(cuDeviceGetAttribute(value, CUdevice_attribute(attribute), device)) cudaError_t
    cudaDeviceCanAccessPeer(int* can, int device, int peer)
        AFTER_INIT(cuDeviceCanAccessPeer(can, device, peer)) cudaError_t cudaDeviceSynchronize()
            IN_CONTEXT(cuCtxSynchronize())

    // Memory

    cudaError_t cudaMemGetInfo(size_t* available, size_t* total)
        IN_CONTEXT(cuMemGetInfo(available, total)) cudaError_t
    cudaMalloc(void** memory, size_t size)
        IN_CONTEXT(cuMemAlloc((CUdeviceptr*)memory, size)) cudaError_t
    cudaMallocManaged(void** memory, size_t size, unsigned flags)
        IN_CONTEXT(cuMemAllocManaged((CUdeviceptr*)memory, size, flags)) cudaError_t
    cudaFree(void* memory)
        IN_CONTEXT(memory ? cuMemFree(CUdeviceptr(memory)) : CUDA_SUCCESS) cudaError_t
    cudaHostAlloc(void** memory, size_t size, unsigned flags)
        IN_CONTEXT(cuMemHostAlloc(memory, size, flags)) cudaError_t cudaFreeHost(void* memory)
            IN_CONTEXT(cuMemFreeHost(memory)) cudaError_t
    cudaHostRegister(void* memory, size_t size, unsigned flags)
        IN_CONTEXT(cuMemHostRegister(memory, size, flags)) cudaError_t
    cudaHostUnregister(void* memory) IN_CONTEXT(cuMemHostUnregister(memory)) cudaError_t
    cudaPointerGetAttributes(cudaPointerAttributes* found, const void* pointer)
        AFTER_INIT(describe_pointer(found, pointer)) cudaError_t
    cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind)
        IN_CONTEXT(copy_and_wait(to, from, size)) cudaError_t
    cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream)
        IN_CONTEXT(cuMemcpyAsync(CUdeviceptr(to), CUdeviceptr(from), size, stream)) cudaError_t
    cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream)
        IN_CONTEXT(cuMemsetD8Async(CUdeviceptr(to), value, size, stream))

    // Streams and events

    cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest)
        IN_CONTEXT(cuCtxGetStreamPriorityRange(least, greatest)) cudaError_t
    cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags)
        IN_CONTEXT(cuStreamCreate(stream, flags)) cudaError_t
    cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority)
        IN_CONTEXT(cuStreamCreateWithPriority(stream, flags, priority)) cudaError_t
    cudaStreamGetPriority(cudaStream_t stream, int* priority)
        IN_CONTEXT(cuStreamGetPriority(stream, priority)) cudaError_t
    cudaStreamDestroy(cudaStream_t stream) IN_CONTEXT(cuStreamDestroy(stream)) cudaError_t
    cudaStreamQuery(cudaStream_t stream) IN_CONTEXT(cuStreamQuery(stream)) cudaError_t
    cudaStreamSynchronize(cudaStream_t stream) IN_CONTEXT(cuStreamSynchronize(stream)) cudaError_t
    cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
        IN_CONTEXT(cuStreamWaitEvent(stream, event, flags)) cudaError_t
    cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags)
        IN_CONTEXT(cuEventCreate(event, flags)) cudaError_t cudaEventDestroy(cudaEvent_t event)
            IN_CONTEXT(cuEventDestroy(event)) cudaError_t
    cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
        IN_CONTEXT(cuEventRecord(event, stream)) cudaError_t
    cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
        IN_CONTEXT(flags ? testDriverLacks("an external event")
                         : cuEventRecord(event, stream)) cudaError_t
    cudaEventQuery(cudaEvent_t event) IN_CONTEXT(cuEventQuery(event)) cudaError_t
    cudaEventSynchronize(cudaEvent_t event) IN_CONTEXT(cuEventSynchronize(event)) cudaError_t
    cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end)
        IN_CONTEXT(cuEventElapsedTime(milliseconds, start, end))

    // Capture and graphs

    cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode)
        AFTER_INIT(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode*)mode)) cudaError_t
    cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode)
        IN_CONTEXT(cuStreamBeginCapture(stream, CUstreamCaptureMode(mode))) cudaError_t
    cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph)
        IN_CONTEXT(cuStreamEndCapture(stream, graph)) cudaError_t
    cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status)
        IN_CONTEXT(cuStreamIsCapturing(stream, (CUstreamCaptureStatus*)status)) cudaError_t
    cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                             unsigned long long* id, cudaGraph_t* graph, const cudaGraphNode_t**,
                             const cudaGraphEdgeData**, size_t* dependencies)
        IN_CONTEXT(cuStreamGetCaptureInfo(stream, (CUstreamCaptureStatus*)status, (cuuint64_t*)id,
                                          graph, nullptr, nullptr, dependencies)) cudaError_t
    cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count)
        IN_CONTEXT(cuGraphGetNodes(graph, nodes, count)) cudaError_t
    cudaGraphDestroy(cudaGraph_t graph) IN_CONTEXT(cuGraphDestroy(graph)) cudaError_t
    cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                  unsigned long long flags)
        IN_CONTEXT(cuGraphInstantiateWithFlags(executable, graph, flags)) cudaError_t
    cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags)
        IN_CONTEXT(cuGraphInstantiateWithFlags(executable, graph, flags)) cudaError_t
    cudaGraphExecDestroy(cudaGraphExec_t executable)
        IN_CONTEXT(cuGraphExecDestroy(executable)) cudaError_t
    cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
        IN_CONTEXT(cuGraphLaunch(executable, stream))

    // A library's own kernels

    cudaError_t
    cudaLaunchKernel(const void* function, dim3, dim3, void**, size_t, cudaStream_t stream)
        IN_CONTEXT(launch(function, stream)) cudaError_t
    cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void**)
        IN_CONTEXT(launch(function, config->stream)) cudaError_t
    cudaFuncGetAttributes(cudaFuncAttributes* found, const void*) IN_CONTEXT(describe_kernel(found))

        cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*,
                                                                           int, size_t, unsigned) {
  *blocks = 1;
  return cudaSuccess;
}

// The hooks of nvcc's host code, which crt/host_runtime.h and crt/device_functions.h declare

void** __cudaRegisterFatBinary(void*) {
  static void* handle;
  return &handle;
}

void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, ...) {}

void __cudaRegisterFunction(void**, const char* function, char*, const char* symbol, ...) {
  std::lock_guard guard(lock);
  symbols[function] = symbol;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                       cudaStream_t* stream) {
  Configuration pushed = configurations.back();
  configurations.pop_back();
  *grid = pushed.grid;
  *block = pushed.block;
  *shared = pushed.shared;
  *stream = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = cudaKernel_t(function);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3, dim3, void**, size_t, cudaStream_t stream)
    IN_CONTEXT(launch(kernel, stream))

}  // extern "C"

// What each of the generated stubs calls.
extern "C" __attribute__((visibility("hidden"))) int lacks(const char* function) {
  cuInit(0);
  return result(testDriverLacks(function));
}
