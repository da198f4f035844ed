// The little of POSIX that the test driver needs and MinGW lacks.
#pragma once

#include <string>

extern "C" void* LoadLibraryA(const char* name);
extern "C" void* GetProcAddress(void* library, const char* name);

enum { RTLD_NOW, RTLD_NOLOAD };

// conda-forge's names for the two that decompress.
inline void* dlopen(const std::string& soname, int) {
  if (soname == "libcuda.so.1") {
    return LoadLibraryA("nvcuda.dll");
  }
  if (soname == "libzstd.so.1") {
    return LoadLibraryA("zstd.dll");
  }
  return LoadLibraryA(soname == "liblz4.so.1" ? "liblz4.dll" : soname.c_str());
}

inline void* dlsym(void* library, const char* name) { return GetProcAddress(library, name); }
