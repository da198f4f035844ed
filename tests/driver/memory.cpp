// Memory. A device address is not mapped, so a client that reads one on the host crashes.
#include "driver.h"

namespace {

enum Kind { DEVICE, PINNED, MANAGED };

unsigned long long next_id = 1;

struct Allocation {
  Kind kind;
  CUcontext context;
  size_t size;
  Bytes contents;  // of device memory; the other kinds are the host's own
  unsigned long long context_id = context->id, id = next_id++;
  bool is_from_pool = false;
};

constexpr CUdeviceptr FIRST_ADDRESS = 0x7000'0000'0000'0000;
std::map<CUdeviceptr, Allocation> allocations;
CUdeviceptr next_address = FIRST_ADDRESS;

std::pair<const CUdeviceptr, Allocation>& containing(CUdeviceptr address, size_t size) {
  auto after = allocations.upper_bound(address);
  require(after != allocations.begin(), CUDA_ERROR_INVALID_VALUE, "not CUDA memory");
  auto& found = *std::prev(after);
  require(address + size <= found.first + found.second.size, CUDA_ERROR_INVALID_VALUE,
          "not CUDA memory");
  CUcontext context = found.second.context;
  require(context->alive && context->id == found.second.context_id, CUDA_ERROR_INVALID_VALUE,
          "gone with its context");
  return found;
}

constexpr std::align_val_t PAGE{4096};

void* host_pages(size_t size) { return operator new(size, PAGE, std::nothrow); }

}  // namespace

unsigned char* bytes_at(CUdeviceptr address, size_t size) {
  auto& [start, allocation] = containing(address, size);
  return allocation.kind == DEVICE ? &allocation.contents[address - start]
                                   : (unsigned char*)address;
}

bool is_device_address(CUdeviceptr address) { return address >= FIRST_ADDRESS; }

CUdeviceptr allocate(const Bytes& contents, CUcontext context) {
  CUdeviceptr address = next_address;
  next_address += (contents.size() / 256 + 2) * 256;
  allocations.insert_or_assign(address, Allocation{DEVICE, context, contents.size(), contents});
  return address;
}

void release(CUdeviceptr address) {
  require(allocations.erase(address), CUDA_ERROR_INVALID_VALUE, "not an allocation");
  Event("free").add("address", address);
}

const Bytes& contents_at(CUdeviceptr address) { return allocations.at(address).contents; }

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  API({
    forbid_unsafe_call();
    require(size, CUDA_ERROR_INVALID_VALUE, "zero bytes");
    require(size < DEVICE_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, "more than the device has");
    *address = allocate(Bytes(size, 0xCD), current_context());
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
  API({
    check_stream(stream, current_context());
    require(!is_capturing(stream), CUDA_ERROR_NOT_SUPPORTED, "the test driver has no memory nodes");
    *address = allocate(Bytes(size, 0xCD), current_context());
    allocations.at(*address).is_from_pool = true;
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned) {
  API({
    forbid_unsafe_call();
    *address = (CUdeviceptr)memset(host_pages(size), 0, size);
    allocations.insert_or_assign(*address, Allocation{MANAGED, current_context(), size, {}});
  });
}

CUresult cuMemHostAlloc(void** memory, size_t size, unsigned) {
  API({
    forbid_unsafe_call();
    *memory = memset(host_pages(size), 0xCD, size);
    allocations.insert_or_assign((CUdeviceptr)*memory,
                                 Allocation{PINNED, current_context(), size, {}});
  });
}

CUresult cuMemFreeHost(void* memory) {
  API({
    forbid_unsafe_call();
    require(allocations.erase((CUdeviceptr)memory), CUDA_ERROR_INVALID_VALUE, "not an allocation");
    operator delete(memory, PAGE);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned) {
  API({ *address = (CUdeviceptr)bytes_at((CUdeviceptr)memory, 1); });
}

CUresult cuMemGetInfo(size_t* available, size_t* total) {
  API({
    size_t used = 0;
    for (auto& [address, allocation] : allocations) {
      if (allocation.context->device == current_context()->device) {
        used += allocation.contents.size();
      }
    }
    *total = DEVICE_MEMORY;
    *available = DEVICE_MEMORY - std::min(used, DEVICE_MEMORY);
  });
}

CUresult cuMemHostRegister(void* memory, size_t size, unsigned) {
  API({
    allocations.insert_or_assign((CUdeviceptr)memory,
                                 Allocation{PINNED, current_context(), size, {}});
  });
}

CUresult cuMemHostUnregister(void* memory) {
  API({
    require(allocations.erase((CUdeviceptr)memory), CUDA_ERROR_INVALID_VALUE, "not registered");
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  API({
    current_context();
    forbid_unsafe_call();
    release(address);
  });
}

static void read_attribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const Allocation& found = containing(address, 1).second;
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    *(int*)value = found.context->device;
  } else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    *(unsigned*)value = found.kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
    *(CUdeviceptr*)value = address;
  } else if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID) {
    *(unsigned long long*)value = found.id;
  } else if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED) {
    *(unsigned*)value = found.kind == MANAGED;
  } else if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) {
    *(void**)value = found.is_from_pool ? found.context : nullptr;  // any handle
  } else {
    throw Refusal{CUDA_ERROR_INVALID_VALUE, "attribute " + std::to_string(attribute)};
  }
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (idle) {
    *(int*)value = 0;
    return CUDA_SUCCESS;
  }
  API({ read_attribute(value, attribute, address); });
}

// Unlike the call above, it gives defaults for memory that is not CUDA's.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  if (idle) {
    for (unsigned at = 0; at < count; ++at) {
      bool is_type = attributes[at] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
      *(int*)values[at] = is_type ? CU_MEMORYTYPE_DEVICE : 0;
    }
    return CUDA_SUCCESS;
  }
  API({
    bool is_known = true;
    try {
      containing(address, 1);
    } catch (const Refusal&) {
      is_known = false;
    }
    for (unsigned at = 0; at < count; ++at) {
      if (is_known) {
        read_attribute(values[at], attributes[at], address);
      } else {
        bool is_device = attributes[at] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
        *(int*)values[at] = is_device ? CU_DEVICE_INVALID : 0;
      }
    }
  });
}
