// Launches: checked against the image and the device, then recorded.
#include "driver.h"

namespace {

struct Attributes {
  Dim3 cluster{};
  bool cooperative = false, dependent = false;
};

unsigned long long volume(Dim3 d) { return 1ull * d[0] * d[1] * d[2]; }

Attributes read_attributes(const CUlaunchConfig& config) {
  Attributes found;
  for (unsigned n = 0; n < config.numAttrs; ++n) {
    const CUlaunchAttributeValue& value = config.attrs[n].value;
    switch (config.attrs[n].id) {
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: found.cooperative = value.cooperative; break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        found.dependent = value.programmaticStreamSerializationAllowed;
        break;
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        found.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
        require(volume(found.cluster), CUDA_ERROR_INVALID_CLUSTER_SIZE, "an empty cluster");
        break;
      default: throw Refusal{CUDA_ERROR_INVALID_VALUE, "an unknown launch attribute"};
    }
  }
  return found;
}

void check_shape(CUfunction function, Dim3 grid, Dim3 block, unsigned shared) {
  const KernelCode& code = function->code;
  require(grid[0] && grid[1] && grid[2] && grid[0] < 1u << 31 && grid[1] < 65536 && grid[2] < 65536,
          CUDA_ERROR_INVALID_VALUE, "an illegal grid");
  require(volume(block) && block[0] <= 1024 && block[1] <= 1024 && block[2] <= 64 &&
              volume(block) <= code.bound_threads,
          CUDA_ERROR_INVALID_VALUE, "an illegal block");
  require(volume(block) <= code.max_threads, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
          "too many registers");
  require(!code.required_block[0] || block == code.required_block, CUDA_ERROR_INVALID_VALUE,
          "not the required block");
  require(shared <= function->max_dynamic_shared, CUDA_ERROR_INVALID_VALUE,
          "too much shared memory");
}

unsigned largest_cluster(CUfunction function) { return function->large_clusters ? 16 : 8; }

void check_cluster(CUfunction function, Dim3 grid, Dim3 asked, int sm) {
  Dim3 required = function->code.required_cluster, cluster = asked[0] ? asked : required;
  require(cluster[0] || !function->code.explicit_cluster, CUDA_ERROR_INVALID_CLUSTER_SIZE,
          "no cluster");
  if (!cluster[0]) {
    return;
  }
  require(sm >= 90, CUDA_ERROR_NOT_SUPPORTED, "clusters need sm_90");
  require(!required[0] || cluster == required, CUDA_ERROR_INVALID_CLUSTER_SIZE,
          "not the required cluster");
  require(volume(cluster) <= std::min(largest_cluster(function), function->code.max_cluster),
          CUDA_ERROR_INVALID_CLUSTER_SIZE, "too large a cluster");
  for (int axis : {0, 1, 2}) {
    require(grid[axis] % cluster[axis] == 0, CUDA_ERROR_INVALID_CLUSTER_SIZE,
            "it does not divide the grid");
  }
}

void check_residency(CUfunction function, Dim3 grid, Dim3 block, unsigned shared, CUdevice device) {
  int blocks = 0;
  cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, volume(block), shared);
  require(volume(grid) <=
              1ull * blocks * device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device),
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "the blocks cannot all be resident");
}

std::string arguments_json(const KernelCode& code, void** parameters) {
  std::string json;
  for (size_t n = 0; n < code.parameter_sizes.size(); ++n) {
    require(parameters && parameters[n], CUDA_ERROR_INVALID_VALUE, "a parameter is missing");
    json += (n ? ",\"" : "\"") + hex(parameters[n], code.parameter_sizes[n]) + '"';
  }
  return "[" + json + "]";
}

std::string variables_json(CUmodule module) {
  std::string json;
  for (auto& [name, address] : module->variables) {
    const Bytes& contents = contents_at(address);
    json += (json.empty() ? "\"" : ",\"") + name + "\":\"" + hex(contents.data(), contents.size()) +
            '"';
  }
  return "{" + json + "}";
}

// What a kernel is to seem to do, by its symbol and the width of its block.
struct Script {
  double milliseconds;
  int pointer;  // which argument, or -1
  float addend;
};
std::map<std::pair<std::string, unsigned>, Script> scripts;

// What the launch's script does, if it has one. It keeps nothing of the caller's, so a graph can
// hold it.
std::function<void(CUstream)> effect_of(CUfunction function, unsigned block_width,
                                        void** parameters) {
  auto found = scripts.find({function->name, block_width});
  Script script = found == scripts.end() ? Script{0, -1, 0} : found->second;
  CUdeviceptr target = script.pointer < 0 ? 0 : *(CUdeviceptr*)parameters[script.pointer];
  return [=](CUstream stream) {
    require_loaded(function);
    if (script.milliseconds) {
      enqueue(stream, script.milliseconds);
    }
    if (script.pointer >= 0) {
      *(float*)bytes_at(target, sizeof(float)) += script.addend;
    }
  };
}

}  // namespace

// The launch takes so long, and adds to the first float of one argument. A null symbol ends all
// scripts.
extern "C" void testDriverScript(const char* symbol, unsigned block, double milliseconds,
                                 int pointer, float addend) {
  std::lock_guard guard(lock);
  if (symbol) {
    scripts[{symbol, block}] = {milliseconds, pointer, addend};
  } else {
    scripts.clear();
  }
}

CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction handle,
                                            const CUlaunchConfig* config) {
  API({
    CUfunction function = resolve_function(handle);
    check_shape(function, {config->gridDimX, config->gridDimY, config->gridDimZ},
                {config->blockDimX, config->blockDimY, config->blockDimZ}, config->sharedMemBytes);
    const KernelCode& code = function->code;
    Dim3 cluster = read_attributes(*config).cluster;
    require(cluster[0] || code.required_cluster[0] || !code.explicit_cluster,
            CUDA_ERROR_INVALID_CLUSTER_SIZE, "no cluster");
    require(volume(cluster) <= code.max_cluster, CUDA_ERROR_INVALID_CLUSTER_SIZE,
            "a cluster beyond the launch bounds");
    *size = largest_cluster(function);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** parameters,
                          void** extra) {
  if (idle) {
    return CUDA_SUCCESS;
  }
  API({
    CUcontext context = current_context();
    CUfunction function = resolve_function(handle);
    Dim3 grid{config->gridDimX, config->gridDimY, config->gridDimZ};
    Dim3 block{config->blockDimX, config->blockDimY, config->blockDimZ};
    fail_if_planned("launch " + function->name);
    Attributes attributes = read_attributes(*config);
    int sm = capability(context->device);
    require(!extra, CUDA_ERROR_INVALID_VALUE, "`extra` needs offsets that vary by architecture");
    check_stream(config->hStream, context);
    if (function->code.blocks_are_clusters) {  // from here on, the shape is the one that runs
      if (volume(block) == 1) {
        block = function->code.required_block;
      }
      for (int axis : {0, 1, 2}) {
        grid[axis] *= function->code.required_cluster[axis];
      }
    }
    check_shape(function, grid, block, config->sharedMemBytes);
    check_cluster(function, grid, attributes.cluster, sm);
    if (attributes.cooperative) {
      check_residency(function, grid, block, config->sharedMemBytes, context->device);
    }
    require(!attributes.dependent || sm >= 90, CUDA_ERROR_NOT_SUPPORTED,
            "dependent launch needs sm_90");
    std::string arguments = arguments_json(function->code, parameters);
    if (function->name == "aotc_gate") {  // the one kernel whose meaning is known here
      require(!is_capturing(config->hStream), CUDA_ERROR_NOT_SUPPORTED, "a gate in a graph");
      auto flag = (unsigned*)bytes_at(*(CUdeviceptr*)parameters[0], sizeof(unsigned));
      return close_gate(config->hStream, flag, *(unsigned*)parameters[1]);
    }
    unsigned shared = config->sharedMemBytes;
    auto describe = [=](Event& event) {
      event.add("symbol", function->name)
          .add("target", function->module->code.target)
          .add("device", context->device)
          .add("context", context->id)
          .add("grid", grid)
          .add("block", block)
          .add("shared", shared)
          .add("cluster", attributes.cluster)
          .add("cooperative", attributes.cooperative)
          .add("dependent", attributes.dependent)
          .add_json("arguments", arguments)
          .add_json("variables", variables_json(function->module));
    };
    submit(config->hStream, {"launch", describe, effect_of(function, block[0], parameters)});
  });
}

// A kernel that a framework launches through libcudart. Only its name and its stream are known.
CUresult testDriverLibraryKernel(const char* symbol, CUstream stream) {
  API({
    check_stream(stream, current_context());
    auto describe = [=](Event& event) { event.add("symbol", symbol); };
    submit(stream, {"library_kernel", describe, [](CUstream) {}});
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void** parameters, void** extra) {
  CUlaunchConfig config{gx, gy, gz, bx, by, bz, shared, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, parameters, extra);
}
