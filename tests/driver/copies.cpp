// Copies and memsets. One on a stream has its effect when it is queued, or when its graph is
// launched.
#include "driver.h"

namespace {

// The memory of a synchronous copy, which runs on the legacy stream.
void* copyable(CUdeviceptr address, size_t size) {
  check_stream(CU_STREAM_LEGACY, current_context());
  return size ? bytes_at(address, size) : nullptr;
}

// Under unified addressing, any address that is not a device's is the host's.
void* device_or_host(CUdeviceptr address, size_t size) {
  return is_device_address(address) ? bytes_at(address, size) : (void*)address;
}

void copy_on(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t size) {
  check_stream(stream, current_context());
  if (!size) {
    return;
  }
  device_or_host(to, size);
  device_or_host(from, size);
  auto describe = [=](Event& event) {
    event.add("address", to).add("source", from).add("size", size);
  };
  auto perform = [=](CUstream) {
    memmove(device_or_host(to, size), device_or_host(from, size), size);
  };
  submit(stream, {"copy", describe, perform});
}

template <class Element>
void fill_on(CUstream stream, CUdeviceptr to, Element value, size_t count) {
  check_stream(stream, current_context());
  size_t size = count * sizeof value;
  if (!size) {
    return;
  }
  require(to % sizeof value == 0, CUDA_ERROR_INVALID_VALUE, "a misaligned memset");
  bytes_at(to, size);
  auto describe = [=](Event& event) { event.add("address", to).add("size", size); };
  auto perform = [=](CUstream) { std::fill_n((Element*)bytes_at(to, size), count, value); };
  submit(stream, {"memset", describe, perform});
}

void require_cuda_memory(CUdeviceptr address, size_t size) {
  if (size) {
    bytes_at(address, size);
  }
}

}  // namespace

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  API({
    std::copy_n((const char*)from, size, (char*)copyable(to, size));
    Event("upload").add("address", to).add("size", size);
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  API({
    std::copy_n((const char*)copyable(from, size), size, (char*)to);
    Event("download").add("address", from).add("size", size);
  });
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D* copy) {
  API({
    require(copy->srcMemoryType == CU_MEMORYTYPE_UNIFIED &&
                copy->dstMemoryType == CU_MEMORYTYPE_UNIFIED &&
                !(copy->srcXInBytes | copy->srcY | copy->dstXInBytes | copy->dstY),
            CUDA_ERROR_NOT_SUPPORTED, "the test driver copies only from address to address");
    size_t width = copy->WidthInBytes;
    for (size_t pitch : {copy->srcPitch, copy->dstPitch}) {
      require(width <= pitch && pitch < 1u << 31, CUDA_ERROR_INVALID_VALUE, "an illegal pitch");
    }
    for (size_t row = 0; row < copy->Height; ++row) {
      auto from = (const char*)copyable(copy->srcDevice + row * copy->srcPitch, width);
      std::copy_n(from, width, (char*)copyable(copy->dstDevice + row * copy->dstPitch, width));
    }
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  API({ copy_on(stream, to, from, size); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  API({
    require_cuda_memory(to, size);
    copy_on(stream, to, (CUdeviceptr)from, size);
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  API({
    require_cuda_memory(from, size);
    copy_on(stream, (CUdeviceptr)to, from, size);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  API({
    require_cuda_memory(to, size);
    require_cuda_memory(from, size);
    copy_on(stream, to, from, size);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  if (idle) {
    return CUDA_SUCCESS;
  }
  API({ fill_on(stream, to, value, count); });
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  API({ fill_on(stream, to, value, count); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  API({ fill_on(stream, to, value, count); });
}

CUresult cuMemsetD2D32Async(CUdeviceptr to, size_t pitch, unsigned value, size_t width,
                            size_t height, CUstream stream) {
  API({
    check_stream(stream, current_context());
    require(to % 4 == 0 && pitch % 4 == 0, CUDA_ERROR_INVALID_VALUE, "a misaligned memset");
    require(width && height && 4 * width <= pitch, CUDA_ERROR_INVALID_VALUE, "an illegal pitch");
    size_t size = (height - 1) * pitch + 4 * width;
    bytes_at(to, size);
    auto describe = [=](Event& event) { event.add("address", to).add("size", size); };
    auto perform = [=](CUstream) {
      for (size_t row = 0; row < height; ++row) {
        std::fill_n((unsigned*)bytes_at(to + row * pitch, 4 * width), width, value);
      }
    };
    submit(stream, {"memset", describe, perform});
  });
}
