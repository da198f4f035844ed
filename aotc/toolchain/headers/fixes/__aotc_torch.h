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
