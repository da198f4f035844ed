// Modules, which belong to one context, and libraries, which cuda.core uses and which do not.
#include <fstream>
#include <iterator>

#include "driver.h"

struct CUlib_st {
  Bytes image;
  std::map<unsigned long long, CUmodule> modules;  // by context id
};

struct CUkern_st {
  CUlibrary library;
  std::string name;
};

namespace {

std::set<CUmodule> modules;
std::set<CUfunction> functions;
std::set<CUkernel> kernels;

CUmodule load(const Bytes& image) {
  CUcontext context = current_context();
  auto module =
      new CUmod_st{context, context->id, load_code(image, capability(context->device)), {}, {}};
  for (auto& [name, contents] : module->code.variables) {
    module->variables[name] = allocate(contents, context);
  }
  Event(module->code.target.empty() ? "load_ptx" : "load")
      .add("context", context->id)
      .add("device", context->device)
      .add("target", module->code.target);
  return *modules.insert(module).first;
}

CUmodule loaded(CUmodule module) {
  require(modules.count(module), CUDA_ERROR_INVALID_HANDLE, "not a module");
  require(module->context_id == current_context()->id, CUDA_ERROR_INVALID_HANDLE,
          "loaded in another context");
  return module;
}

CUfunction function_in(CUmodule module, const std::string& name) {
  require(module->code.kernels.count(name), CUDA_ERROR_NOT_FOUND, "no such kernel");
  if (!module->functions.count(name)) {
    const KernelCode& code = module->code.kernels[name];
    module->functions[name] = {module, name, code, 48 * 1024 - code.static_shared};
  }
  return *functions.insert(&module->functions[name]).first;
}

CUfunction function_of(CUkernel kernel) {
  auto& modules = kernel->library->modules;
  unsigned long long id = current_context()->id;
  if (!modules.count(id)) {
    modules.emplace(id, load(kernel->library->image));
  }
  return function_in(modules[id], kernel->name);
}

}  // namespace

CUfunction resolve_function(CUfunction handle) {
  if (kernels.count((CUkernel)handle)) {
    return function_of((CUkernel)handle);
  }
  require(functions.count(handle), CUDA_ERROR_INVALID_HANDLE, "not a function");
  loaded(handle->module);
  return handle;
}

void require_loaded(CUfunction function) {
  require(functions.count(function), CUDA_ERROR_INVALID_HANDLE, "the kernel's module was unloaded");
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  API({ *module = load(copy_image(image)); });
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return cuModuleLoadData(module, image);
}

// The options are for the PTX compiler, and change nothing that the test driver reads.
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
  return cuModuleLoadData(module, image);
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  API({
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), CUDA_ERROR_FILE_NOT_FOUND, "no such file");
    *module = load(Bytes(std::istreambuf_iterator<char>(file), {}));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  API({
    forbid_unsafe_call();
    for (auto& [name, function] : loaded(module)->functions) {
      functions.erase(&function);
    }
    modules.erase(module);
    Event("unload").add("device", module->context->device);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  API({ *function = function_in(loaded(module), name); });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  API({
    require(loaded(module)->variables.count(name), CUDA_ERROR_NOT_FOUND, "no such variable");
    *address = module->variables[name];
    *size = contents_at(*address).size();
  });
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  API({ *library = new CUlib_st{copy_image(image), {}}; });
}

CUresult cuLibraryUnload(CUlibrary) { API({}); }

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  API({
    kernels.insert(*kernel = new CUkern_st{library, name});
    function_of(*kernel);
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  API({
    CUfunction function = resolve_function(handle);
    const KernelCode& code = function->code;
    switch (attribute) {
      case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = code.max_threads; break;
      case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = code.static_shared; break;
      case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        *value = function->max_dynamic_shared;
        break;
      case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
        *value = 0;
        break;  // only reported, by Triton and Numba
      case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = code.registers; break;
      case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: *value = code.explicit_cluster; break;
      case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: *value = code.required_cluster[0]; break;
      case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: *value = code.required_cluster[1]; break;
      case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: *value = code.required_cluster[2]; break;
      default: throw Refusal{CUDA_ERROR_INVALID_VALUE, "attribute " + std::to_string(attribute)};
    }
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  API({
    CUfunction function = resolve_function(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      int limit = device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                                   current_context()->device);
      require(0 <= value && value + (int)function->code.static_shared <= limit,
              CUDA_ERROR_INVALID_VALUE, "more shared memory than the device has");
      function->max_dynamic_shared = value;
    } else {
      require(attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
              CUDA_ERROR_INVALID_VALUE, "the attribute cannot be set");
      function->large_clusters = value;
    }
    Event("set_attribute").add("attribute", attribute).add("value", value);
  });
}

CUresult cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache) {
  API({ resolve_function(handle); });
}

// Counts threads and shared memory only, which is enough to give a cooperative launch a limit.
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                     size_t shared) {
  API({
    CUdevice device = current_context()->device;
    size_t per_block = resolve_function(handle)->code.static_shared + shared + 1024;
    size_t available =
        device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device) + 1024;
    require(threads > 0, CUDA_ERROR_INVALID_VALUE, "no threads");
    *blocks = std::min<int>(
        {32, int(available / per_block),
         device_attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device) / threads});
  });
}
