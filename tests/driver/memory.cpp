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
};

constexpr size_t CAPACITY = size_t(1) << 32;
std::map<CUdeviceptr, Allocation> allocations;
CUdeviceptr next_address = 0x7000'0000'0000'0000;

std::pair<const CUdeviceptr, Allocation>& containing(CUdeviceptr address, size_t size) {
  auto after = allocations.upper_bound(address);
  require(after != allocations.begin(), CUDA_ERROR_INVALID_VALUE, "not CUDA memory");
  auto& found = *std::prev(after);
  require(address + size <= found.first + found.second.size, CUDA_ERROR_INVALID_VALUE, "not CUDA memory");
  CUcontext context = found.second.context;
  require(context->alive && context->id == found.second.context_id, CUDA_ERROR_INVALID_VALUE, "gone with its context");
  return found;
}

void* copyable(CUdeviceptr address, size_t size) {
  current_context();
  forbid_during_capture(false);
  return bytes_at(address, size);
}

}  // namespace

unsigned char* bytes_at(CUdeviceptr address, size_t size) {
  auto& [start, allocation] = containing(address, size);
  return allocation.kind == DEVICE ? &allocation.contents[address - start] : (unsigned char*)address;
}

CUdeviceptr allocate(const Bytes& contents, CUcontext context) {
  CUdeviceptr address = next_address;
  next_address += (contents.size() / 256 + 2) * 256;
  allocations.insert_or_assign(address, Allocation{DEVICE, context, contents.size(), contents});
  return address;
}

const Bytes& contents_at(CUdeviceptr address) { return allocations.at(address).contents; }

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  API({
    forbid_during_capture(true);
    require(size, CUDA_ERROR_INVALID_VALUE, "zero bytes");
    require(size < CAPACITY, CUDA_ERROR_OUT_OF_MEMORY, "more than the device has");
    *address = allocate(Bytes(size, 0xCD), current_context());
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned) {
  API({
    *address = (CUdeviceptr)calloc(size, 1);
    allocations.insert_or_assign(*address, Allocation{MANAGED, current_context(), size, {}});
  });
}

CUresult cuMemHostAlloc(void** memory, size_t size, unsigned) {
  API({
    forbid_during_capture(true);
    *memory = memset(malloc(size), 0xCD, size);
    allocations.insert_or_assign((CUdeviceptr)*memory, Allocation{PINNED, current_context(), size, {}});
  });
}

CUresult cuMemHostRegister(void* memory, size_t size, unsigned) {
  API({ allocations.insert_or_assign((CUdeviceptr)memory, Allocation{PINNED, current_context(), size, {}}); });
}

CUresult cuMemHostUnregister(void* memory) {
  API({ require(allocations.erase((CUdeviceptr)memory), CUDA_ERROR_INVALID_VALUE, "not registered"); });
}

CUresult cuMemFree(CUdeviceptr address) {
  API({
    current_context();
    forbid_during_capture(true);
    require(allocations.erase(address), CUDA_ERROR_INVALID_VALUE, "not an allocation");
    Event("free").add("address", address);
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  API({
    memcpy(copyable(to, size), from, size);
    Event("upload").add("address", to).add("size", size);
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  API({
    memcpy(to, copyable(from, size), size);
    Event("download").add("address", from).add("size", size);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  API({
    check_stream(stream, current_context());
    memcpy(bytes_at(to, size), bytes_at(from, size), size);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  if (idle) return CUDA_SUCCESS;
  API({
    check_stream(stream, current_context());
    memset(bytes_at(to, size), value, size);
    Event("memset").add("address", to).add("size", size).add("stream", (unsigned long long)stream);
  });
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D* copy) {
  API({
    require(copy->srcMemoryType == CU_MEMORYTYPE_UNIFIED && copy->dstMemoryType == CU_MEMORYTYPE_UNIFIED &&
                !(copy->srcXInBytes | copy->srcY | copy->dstXInBytes | copy->dstY),
            CUDA_ERROR_NOT_SUPPORTED, "the test driver copies only from address to address");
    for (size_t pitch : {copy->srcPitch, copy->dstPitch})
      require(copy->WidthInBytes <= pitch && pitch < 1u << 31, CUDA_ERROR_INVALID_VALUE, "an illegal pitch");
    for (size_t row = 0; row < copy->Height; ++row)
      memcpy(copyable(copy->dstDevice + row * copy->dstPitch, copy->WidthInBytes),
             copyable(copy->srcDevice + row * copy->srcPitch, copy->WidthInBytes), copy->WidthInBytes);
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (idle) return *(int*)value = 0, CUDA_SUCCESS;
  // Asking about host memory breaks no rule, so the answer is kept out of the record.
  CUresult answer = CUDA_SUCCESS, status = api(__func__, [&] {
    const Allocation* found;
    try {
      found = &containing(address, 1).second;
    } catch (const Refusal& refusal) {
      answer = refusal.code;
      return;
    }
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      *(int*)value = found->context->device;
    else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *(unsigned*)value = found->kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    else if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
      *(unsigned long long*)value = found->id;
    else if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED)
      *(unsigned*)value = found->kind == MANAGED;
    else
      throw Refusal{CUDA_ERROR_INVALID_VALUE, "attribute " + std::to_string(attribute)};
  });
  return status ? status : answer;
}

// Unlike the call above, it leaves the defaults for memory that is not CUDA's.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
  for (unsigned at = 0; at < count; ++at)
    if (cuPointerGetAttribute(values[at], attributes[at], address)) *(unsigned*)values[at] = 0;
  return CUDA_SUCCESS;
}
