#pragma once
// PyTorch's device types share their headers with host code, such as `operator<<`. These
// declarations let that code be read. No kernel can call it, since nothing here is defined.
#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <type_traits>
#include <utility>

namespace std {
template <class _Char, class _Traits> class basic_ostream {
 public:
  template <class _Tp, enable_if_t<!is_class<_Tp>::value, int> = 0> basic_ostream& operator<<(const _Tp&);
};
template <class _Char, class _Traits> class basic_istream {
 public:
  template <class _Tp> basic_istream& operator>>(_Tp&);
};
class string;
template <class...> class unordered_map;
template <class _Tp> struct hash {
  size_t operator()(_Tp) const;
};
}

// CUDA_KERNEL_ASSERT calls glibc's name for it, which only nvcc maps to the device's.
extern "C" __attribute__((__noreturn__)) inline __host__ __device__ void __assert_fail(
    const char* __text, const char* __file, unsigned __line, const char* __function) noexcept {
  __assertfail(__text, __file, __line, __function, 1);
  __builtin_unreachable();
}
