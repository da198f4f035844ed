// Links and PTX compiles, really done, by the nvJitLink whose path the build gives as NVJITLINK.
#include <nvJitLink.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "driver.h"

#ifndef _WIN32
#include <sys/wait.h>
#endif

namespace {

struct Input {
  nvJitLinkInputType type;
  Bytes data;
  std::string name;
};

Bytes contents(FILE* file) {
  Bytes data(lseek(fileno(file), 0, SEEK_END));
  lseek(fileno(file), 0, SEEK_SET);
  require(read(fileno(file), data.data(), data.size()) == (ssize_t)data.size(), CUDA_ERROR_UNKNOWN,
          "read");
  fclose(file);
  return data;
}

#define JIT(name) from_library<decltype(name)>(NVJITLINK, #name)

// Writes the cubin to `image`, unless the link fails, and the logs to `messages`.
void link_into(const std::vector<Input>& inputs, const std::vector<std::string>& flags, FILE* image,
               FILE* messages) {
  std::vector<const char*> options{"-no-cache"};
  for (auto& flag : flags) {
    options.push_back(flag.c_str());
  }
  nvJitLinkHandle link;
  if (JIT(nvJitLinkCreate)(&link, options.size(), options.data())) {
    return;
  }
  auto put = [&](FILE* file, auto get_size, auto get) {
    size_t size = 0;
    if (get_size(link, &size) || !size) {
      return;
    }
    std::string data(size, 0);
    get(link, data.data());
    fwrite(data.data(), 1, size, file);
    fflush(file);
  };
  bool added = std::all_of(inputs.begin(), inputs.end(), [&](const Input& input) {
    return !JIT(nvJitLinkAddData)(link, input.type, input.data.data(), input.data.size(),
                                  input.name.c_str());
  });
  if (added && !JIT(nvJitLinkComplete)(link)) {
    put(image, JIT(nvJitLinkGetLinkedCubinSize), JIT(nvJitLinkGetLinkedCubin));
  }
  put(messages, JIT(nvJitLinkGetErrorLogSize), JIT(nvJitLinkGetErrorLog));
  put(messages, JIT(nvJitLinkGetInfoLogSize), JIT(nvJitLinkGetInfoLog));
}

// The cubin, or nothing. Where it can, it runs in a child: nvJitLink may crash after any failure.
Bytes run_linker(const std::vector<Input>& inputs, std::vector<std::string> flags,
                 std::string& log) {
  JIT(nvJitLinkCreate);  // load it once, in this process
  FILE *image = tmpfile(), *messages = tmpfile();
#ifdef _WIN32
  link_into(inputs, flags, image, messages);
#else
  pid_t child = fork();
  if (child == 0) {
    new (&lock) std::recursive_mutex;  // nvJitLink looks for a driver, and finds this one
    dup2(fileno(messages), 2);
    link_into(inputs, flags, image, messages);
    _exit(0);
  }
  waitpid(child, nullptr, 0);
#endif
  Bytes cubin = contents(image), text = contents(messages);
  std::remove_copy(text.begin(), text.end(), std::back_inserter(log), 0);
  return log.find("Multiple definition") == log.npos ? cubin : Bytes();
}

}  // namespace

struct CUlinkState_st {
  CUcontext context;
  int capability;
  std::vector<std::string> flags;
  std::map<CUjit_option, void**> values;  // the caller's, which must outlive the state
  std::map<CUjit_option, size_t> capacities;
  std::vector<Input> inputs;
  Bytes cubin;

  void tell(const std::string& log, CUjit_option buffer, CUjit_option size) {
    if (values.count(buffer)) {
      *values[size] =
          (void*)(size_t)snprintf((char*)*values[buffer], capacities.at(size), "%s", log.c_str());
    }
  }
  void fail(const std::string& log, CUresult code) {
    tell(log, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    throw Refusal{code, log.substr(0, log.find_first_of("\"\n\\"))};
  }
};

namespace {

std::set<CUlinkState> states;

CUlinkState pending(CUlinkState state) {
  require(states.count(state), CUDA_ERROR_INVALID_HANDLE, "not a link");
  require(state->context == current_context(), CUDA_ERROR_INVALID_CONTEXT,
          "begun in another context");
  return state;
}

void add(CUlinkState state, CUjitInputType type, Bytes data, const char* name, unsigned count) {
  static const nvJitLinkInputType types[] = {NVJITLINK_INPUT_CUBIN, NVJITLINK_INPUT_PTX,
                                             NVJITLINK_INPUT_FATBIN, NVJITLINK_INPUT_OBJECT,
                                             NVJITLINK_INPUT_LIBRARY};
  require(pending(state)->cubin.empty(), CUDA_ERROR_INVALID_HANDLE, "the link is complete");
  require(type < CU_JIT_INPUT_NVVM, CUDA_ERROR_INVALID_VALUE, "no such kind of input");
  // cuda.h offers CU_JIT_FALLBACK_STRATEGY here, but R580 refuses it.
  require(count == 0, CUDA_ERROR_INVALID_VALUE, "an option for one input");
  std::string target;
  if (type == CU_JIT_INPUT_FATBINARY) {
    target = linked_target(data, state->capability);
  } else if (type == CU_JIT_INPUT_OBJECT || type == CU_JIT_INPUT_LIBRARY) {
    const std::string section = "nv_relfatbin";
    require(std::search(data.begin(), data.end(), section.begin(), section.end()) != data.end(),
            CUDA_ERROR_INVALID_IMAGE, "it has no relocatable device code");
  }
  Event("link_add").add("kind", type).add("name", name).add("target", target);
  if (type == CU_JIT_INPUT_FATBINARY && target.empty()) {
    return;  // R580 gives no error
  }
  if (toolkit_of(data, state->capability) > driver_version()) {
    require(type != CU_JIT_INPUT_FATBINARY, CUDA_ERROR_NO_BINARY_FOR_GPU, "the fatbin is too new");
    state->fail(
        std::string("error   : Input file '") + name + "' newer than toolkit",
        type == CU_JIT_INPUT_PTX ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_ERROR_INVALID_IMAGE);
  }
  // R580 takes an entry for sm_90a even in a link for sm_90.
  if (std::string& arch = state->flags.back(); !target.empty() && target.back() == 'a') {
    arch = "-arch=sm_" + std::to_string(state->capability) + "a";
  }
  Input input{types[type], data, name};
  if (type == CU_JIT_INPUT_PTX) {
    require(!data.empty() && data.back() == 0, CUDA_ERROR_INVALID_VALUE, "PTX must end in a NUL");
    std::string log;
    if (run_linker({input}, state->flags, log).empty() &&
        log.find("Undefined reference") == log.npos) {
      state->fail(log, CUDA_ERROR_INVALID_PTX);
    }
  }
  state->inputs.push_back(input);
}

}  // namespace

Bytes compile_ptx(const std::string& ptx, const std::string& architecture) {
  std::string log;
  Input input{NVJITLINK_INPUT_PTX, Bytes(ptx.c_str(), ptx.c_str() + ptx.size() + 1), "ptx"};
  Bytes cubin = run_linker({input}, {"-arch=sm_" + architecture}, log);
  require(!cubin.empty(), CUDA_ERROR_INVALID_PTX, "the PTX does not compile");
  return cubin;
}

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* result) {
  API({
    CUlinkState_st state{current_context(), 0, {}, {}, {}, {}, {}};
    std::string target = std::to_string(capability(state.context->device)), recorded;
    for (unsigned n = 0; n < count; ++n) {
      size_t value = state.capacities[options[n]] = (size_t)values[n];
      std::string number = std::to_string(value);
      state.values[options[n]] = &values[n];
      switch (options[n]) {
        case CU_JIT_MAX_REGISTERS: state.flags.push_back("-maxrregcount=" + number); break;
        case CU_JIT_THREADS_PER_BLOCK: state.flags.push_back("-Xptxas=-maxntid=" + number); break;
        case CU_JIT_GENERATE_DEBUG_INFO: state.flags.push_back("-g"); break;
        case CU_JIT_GENERATE_LINE_INFO: state.flags.push_back("-lineinfo"); break;
        case CU_JIT_LOG_VERBOSE: state.flags.push_back("-verbose"); break;
        case CU_JIT_OPTIMIZATION_LEVEL:
          require(value <= 4, CUDA_ERROR_INVALID_VALUE, "the optimisation level is 0 to 4");
          state.flags.push_back("-Xptxas=-O" + std::to_string(std::min<size_t>(value, 3)));
          break;
        case CU_JIT_TARGET:
          target =
              std::to_string(value & 0xFFFF) + (value & CU_COMPUTE_ACCELERATED_TARGET_BASE ? "a"
                                                : value & CU_COMPUTE_FAMILY_TARGET_BASE    ? "f"
                                                                                           : "");
          break;
        case CU_JIT_INFO_LOG_BUFFER:
        case CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES:
        case CU_JIT_ERROR_LOG_BUFFER:
        case CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: break;
        default: throw Refusal{CUDA_ERROR_INVALID_VALUE, "option " + std::to_string(options[n])};
      }
    }
    require(!state.values.count(CU_JIT_TARGET) || !state.values.count(CU_JIT_THREADS_PER_BLOCK),
            CUDA_ERROR_INVALID_VALUE, "a target cannot be combined with threads per block");
    state.capability = std::stoi(target);
    state.flags.push_back("-arch=sm_" + target);
    for (auto& flag : state.flags) {
      recorded += (recorded.empty() ? "" : " ") + flag;
    }
    Event("link_create").add("flags", recorded);
    states.insert(*result = new CUlinkState_st(state));
  });
}

CUresult cuLinkAddData(CUlinkState state, CUjitInputType type, void* data, size_t size,
                       const char* name, unsigned count, CUjit_option*, void**) {
  auto start = (unsigned char*)data;
  API({ add(state, type, Bytes(start, start + size), name ? name : "", count); });
}

CUresult cuLinkComplete(CUlinkState state, void** cubin, size_t* size) {
  API({
    require(pending(state)->cubin.empty(), CUDA_ERROR_INVALID_HANDLE, "the link is complete");
    std::string log;
    state->cubin = run_linker(state->inputs, state->flags, log);
    if (state->cubin.empty()) {
      state->fail(log, CUDA_ERROR_INVALID_SOURCE);
    }
    state->tell(log, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES);
    *cubin = state->cubin.data();
    if (size) {
      *size = state->cubin.size();
    }
  });
}

CUresult cuLinkDestroy(CUlinkState state) {
  API({
    pending(state);
    std::fill(state->cubin.begin(), state->cubin.end(), 0);  // it is no longer the caller's
    states.erase(state);
    Event{"link_destroy"};
  });
}
