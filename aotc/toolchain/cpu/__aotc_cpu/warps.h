// Barriers, and what the lanes of a warp do together.
#pragma once

#include "scheduler.h"

namespace __aotc {

template <class To, class From>
To with_bits_of(From value) {
  To result{};
  memcpy((void*)&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

// A lane that has exited, or that the mask leaves out, gives zero.
template <class T>
T from_lane(const char* name, unsigned mask, T value, unsigned source, int width, Site site) {
  if (width < 1 || width > 32 || width & (width - 1))
    fail(site, "the width of %s, %d, is not a power of two up to 32", name, width);
  Lanes lanes = meet_lanes(name, mask, with_bits_of<Bits>(value), site);
  return with_bits_of<T>(lanes.present >> source & 1 ? lanes.values[source] : 0);
}

// Which lane each shuffle reads, within segments of `width` lanes. A GPU takes five bits of an offset.
inline unsigned segment(int width) { return lane() & -width; }
inline unsigned lane_at(int index, int width) { return segment(width) + (index & (width - 1)); }
inline unsigned lane_below(unsigned by, int width) { return lane() - (lane() - segment(width) >= by % 32 ? by % 32 : 0); }
inline unsigned lane_or_own(unsigned other, int width) { return other < segment(width) + width ? other : lane(); }
inline unsigned lane_above(unsigned by, int width) { return lane_or_own(lane() + by % 32, width); }
inline unsigned lane_across(int bits, int width) { return lane_or_own(lane() ^ (bits & 31), width); }

struct Match {
  unsigned present, alike;
};

inline Match match(const char* name, unsigned mask, Bits own, Bits wanted, Site site) {
  Lanes lanes = meet_lanes(name, mask, own, site);
  unsigned alike = 0;
  for (unsigned lane = 0; lane < 32; ++lane) alike |= unsigned(lanes.values[lane] == wanted) << lane;
  return {lanes.present, alike & lanes.present};
}

template <class T, class Combine>
T reduce(const char* name, unsigned mask, T value, Combine combine, Site site) {
  Lanes lanes = meet_lanes(name, mask, with_bits_of<Bits>(value), site);
  for (unsigned others = lanes.present & ~(1u << lane()); others; others &= others - 1)
    value = combine(value, with_bits_of<T>(lanes.values[__builtin_ctz(others)]));
  return value;
}

}  // namespace __aotc

#define __AOTC_SITE __aotc::Site site = {__builtin_FILE(), __builtin_LINE()}

inline void __syncthreads(__AOTC_SITE) { __aotc::meet_block(false, site); }
inline int __syncthreads_count(int vote, __AOTC_SITE) { return __aotc::meet_block(vote, site).votes; }
inline int __syncthreads_or(int vote, __AOTC_SITE) { return __aotc::meet_block(vote, site).votes > 0; }
inline int __syncthreads_and(int vote, __AOTC_SITE) { return __aotc::meet_block(!vote, site).votes == 0; }

inline void __syncwarp(unsigned mask = ~0u, __AOTC_SITE) { __aotc::meet_lanes(__func__, mask, 0, site); }
inline unsigned __activemask() { return __aotc::converged_lanes(); }

inline unsigned __ballot_sync(unsigned mask, int vote, __AOTC_SITE) {
  return __aotc::match(__func__, mask, vote != 0, 1, site).alike;
}
inline int __any_sync(unsigned mask, int vote, __AOTC_SITE) {
  return __aotc::match(__func__, mask, vote != 0, 1, site).alike != 0;
}
inline int __all_sync(unsigned mask, int vote, __AOTC_SITE) {
  return __aotc::match(__func__, mask, vote != 0, 0, site).alike == 0;
}
inline int __uni_sync(unsigned mask, int vote, __AOTC_SITE) {
  return __aotc::match(__func__, mask, vote != 0, !vote, site).alike == 0;
}

#define __AOTC_SHUFFLE(T, name, Offset, source)                                                 \
  inline T name(unsigned mask, T value, Offset offset, int width = 32, __AOTC_SITE) {           \
    return __aotc::from_lane(#name, mask, value, __aotc::source(offset, width), width, site);   \
  }

#define __AOTC_SHUFFLES(T)                                  \
  __AOTC_SHUFFLE(T, __shfl_sync, int, lane_at)              \
  __AOTC_SHUFFLE(T, __shfl_up_sync, unsigned, lane_below)   \
  __AOTC_SHUFFLE(T, __shfl_down_sync, unsigned, lane_above) \
  __AOTC_SHUFFLE(T, __shfl_xor_sync, int, lane_across)

#define __AOTC_EXCHANGES(T)                                                              \
  __AOTC_SHUFFLES(T)                                                                     \
  inline unsigned __match_any_sync(unsigned mask, T value, __AOTC_SITE) {                \
    auto bits = __aotc::with_bits_of<__aotc::Bits>(value);                               \
    return __aotc::match(__func__, mask, bits, bits, site).alike;                        \
  }                                                                                      \
  inline unsigned __match_all_sync(unsigned mask, T value, int* is_alike, __AOTC_SITE) { \
    auto bits = __aotc::with_bits_of<__aotc::Bits>(value);                               \
    __aotc::Match found = __aotc::match(__func__, mask, bits, bits, site);               \
    return (*is_alike = found.alike == found.present) ? mask : 0;                        \
  }

__AOTC_EXCHANGES(int)
__AOTC_EXCHANGES(unsigned)
__AOTC_EXCHANGES(long)
__AOTC_EXCHANGES(unsigned long)
__AOTC_EXCHANGES(long long)
__AOTC_EXCHANGES(unsigned long long)
__AOTC_EXCHANGES(float)
__AOTC_EXCHANGES(double)

#define __AOTC_REDUCE(T, name, combined)                                                  \
  inline T name(unsigned mask, T value, __AOTC_SITE) {                                    \
    return __aotc::reduce(#name, mask, value, [](T a, T b) { return combined; }, site);   \
  }

__AOTC_REDUCE(int, __reduce_add_sync, a + b)
__AOTC_REDUCE(int, __reduce_min_sync, a < b ? a : b)
__AOTC_REDUCE(int, __reduce_max_sync, a > b ? a : b)
__AOTC_REDUCE(unsigned, __reduce_add_sync, a + b)
__AOTC_REDUCE(unsigned, __reduce_min_sync, a < b ? a : b)
__AOTC_REDUCE(unsigned, __reduce_max_sync, a > b ? a : b)
__AOTC_REDUCE(unsigned, __reduce_and_sync, a & b)
__AOTC_REDUCE(unsigned, __reduce_or_sync, a | b)
__AOTC_REDUCE(unsigned, __reduce_xor_sync, a ^ b)
