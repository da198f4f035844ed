// Contexts: a stack for each thread, and a primary one for each device.
#include "driver.h"

namespace {

thread_local std::vector<CUcontext> stack;
std::set<CUcontext> contexts;
std::vector<CUcontext> destroyed;
std::map<CUdevice, CUcontext> primaries;
unsigned long long next_id = 1;

// A destroyed context's handle is given out again, as an allocator would. Its id never is.
CUcontext create(CUdevice device) {
  capability(device);
  CUcontext context = destroyed.empty() ? new CUctx_st : destroyed.back();
  if (!destroyed.empty()) {
    destroyed.pop_back();
  }
  *context = CUctx_st{device, next_id++};
  return *contexts.insert(context).first;
}

CUcontext usable(CUcontext context) {
  require(contexts.count(context), CUDA_ERROR_INVALID_CONTEXT, "no context, or not a context");
  require(context->alive, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was destroyed");
  return context;
}

CUcontext or_current(CUcontext context) {
  return usable(context || stack.empty() ? context : stack.back());
}

}  // namespace

CUcontext current_context() { return or_current(nullptr); }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  API({
    if (!primaries.count(device)) {
      primaries.emplace(device, create(device));
    }
    *context = primaries[device];
    if (!(*context)->alive) {
      (*context)->id = next_id++;
    }
    (*context)->alive = true;
    ++(*context)->retained;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  API({
    require(primaries.count(device) && primaries[device]->retained, CUDA_ERROR_INVALID_CONTEXT,
            "not retained");
    if (--primaries[device]->retained == 0) {
      primaries[device]->alive = false;
    }
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  API({
    if (primaries.count(device)) {
      primaries[device]->alive = false;
    }
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  API({
    capability(device);
    *flags = 0;
    *active = primaries.count(device) && primaries[device]->alive;
  });
}

// The flags say how the host waits, and here it never does.
CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned) {
  API({ capability(device); });
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
  API({ stack.push_back(*context = create(device)); });
}

CUresult cuCtxDestroy(CUcontext context) {
  API({
    usable(context)->alive = false;
    destroyed.push_back(context);
    if (!stack.empty() && stack.back() == context) {
      stack.pop_back();
    }
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  if (idle) {
    *context = stack.empty() ? nullptr : stack.back();
    return CUDA_SUCCESS;
  }
  API({ *context = stack.empty() ? nullptr : stack.back(); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  API({
    if (context) {
      usable(context);
    }
    if (!stack.empty()) {
      stack.pop_back();
    }
    if (context) {
      stack.push_back(context);
    }
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (idle) {
    stack.push_back(context);
    return CUDA_SUCCESS;
  }
  API({ stack.push_back(usable(context)); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (idle) {
    *context = stack.back();
    stack.pop_back();
    return CUDA_SUCCESS;
  }
  API({
    require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT, "no context to pop");
    if (context) {
      *context = stack.back();
    }
    stack.pop_back();
  });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  if (idle && !context && stack.empty()) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  if (idle) {
    *id = (context ? context : stack.back())->id;
    return CUDA_SUCCESS;
  }
  // Nothing else tells whether a context has been destroyed, so this is kept out of the record.
  if (context && !context->alive) {
    return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  }
  API({ *id = or_current(context)->id; });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  API({ current_context()->limits[limit] = value; });
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  API({
    auto& limits = current_context()->limits;
    *value = limits.count(limit) ? limits[limit] : 1 << 20;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  API({ *device = current_context()->device; });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  API({ *device = or_current(context)->device; });
}

extern "C" CUresult cuCtxSynchronize_v2(CUcontext given) {
  return api("cuCtxSynchronize", [&] {
    CUcontext context = or_current(given);
    forbid_waiting_for(context);
    require_open_gate(nullptr);
    wait_for();
    Event("synchronize").add("context", context->id);
  });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }
