#pragma once
// For nvcc and the cpu target, whose standard library gives 0 for each limit of these types.
#include <limits>

#include "__aotc_narrow_floats.h"

#define __AOTC_SPECIALISE(type, ...) \
  template <> struct numeric_limits<type> : __aotc_narrow_limits<type, float_round_style, float_denorm_style> {};
namespace std {
__AOTC_NARROW_FLOATS(__AOTC_SPECIALISE)
}
#undef __AOTC_SPECIALISE
