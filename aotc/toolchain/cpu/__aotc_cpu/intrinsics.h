// Integer, conversion and memory intrinsics, and arithmetic with a chosen rounding.
#pragma once

#include <fenv.h>

#include "warps.h"

// Bits

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed |= (x >> bit & 1) << (63 - bit);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

namespace __aotc {
inline Bits joined(unsigned low, unsigned high) { return Bits(high) << 32 | low; }
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selectors) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; ++byte) result |= (__aotc::joined(x, y) >> 8 * (selectors >> 4 * byte & 7) & 255) << 8 * byte;
  return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) { return __aotc::joined(low, high) << (by < 32 ? by : 32) >> 32; }
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return __aotc::joined(low, high) >> (by < 32 ? by : 32); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return __funnelshift_lc(low, high, by % 32); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return __funnelshift_rc(low, high, by % 32); }

// Integers

inline int __mul24(int x, int y) { return (x << 8 >> 8) * (y << 8 >> 8); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __mulhi(int x, int y) { return 1ll * x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return 1ull * x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) { return (unsigned __int128)x * y >> 64; }
inline int __hadd(int x, int y) { return (0ll + x + y) >> 1; }
inline int __rhadd(int x, int y) { return (1ll + x + y) >> 1; }
inline unsigned __uhadd(unsigned x, unsigned y) { return (0ull + x + y) >> 1; }
inline unsigned __urhadd(unsigned x, unsigned y) { return (1ull + x + y) >> 1; }
inline unsigned __sad(int x, int y, unsigned z) { return z + (x > y ? x - y : y - x); }
inline unsigned __usad(unsigned x, unsigned y, unsigned z) { return z + (x > y ? x - y : y - x); }

inline int __dp4a(char4 a, char4 b, int sum) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
inline unsigned __dp4a(uchar4 a, uchar4 b, unsigned sum) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
inline int __dp4a(int a, int b, int sum) { return __dp4a(__aotc::with_bits_of<char4>(a), __aotc::with_bits_of<char4>(b), sum); }
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  return __dp4a(__aotc::with_bits_of<uchar4>(a), __aotc::with_bits_of<uchar4>(b), sum);
}

// One type's bits as another's

inline int __float_as_int(float x) { return __aotc::with_bits_of<int>(x); }
inline unsigned __float_as_uint(float x) { return __aotc::with_bits_of<unsigned>(x); }
inline float __int_as_float(int x) { return __aotc::with_bits_of<float>(x); }
inline float __uint_as_float(unsigned x) { return __aotc::with_bits_of<float>(x); }
inline long long __double_as_longlong(double x) { return __aotc::with_bits_of<long long>(x); }
inline double __longlong_as_double(long long x) { return __aotc::with_bits_of<double>(x); }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline double __hiloint2double(int high, int low) { return __longlong_as_double(__aotc::joined(low, high)); }

// Rounding

namespace __aotc {

// The compiler cannot move a value's computation past this.
template <class T>
T pinned(T value) {
  asm volatile("" : "+m"(value) : : "memory");
  return value;
}

template <class Result, int mode, class Operation, class... Operands>
Result rounded(Operation operation, Operands... operands) {
  if (mode == FE_TONEAREST) return operation(operands...);
  fesetround(mode);
  Result result = pinned<Result>(operation(pinned(operands)...));
  fesetround(FE_TONEAREST);
  return result;
}

// As a GPU converts: it saturates, and gives NaN a value by the two types.
template <class Integer, class Real>
Integer saturated(Real whole) {
  constexpr Integer sign = Integer(1ull << (8 * sizeof(Integer) - 1));
  constexpr Integer least = std::is_signed_v<Integer> ? sign : 0, most = ~least;
  if (whole != whole) return sizeof(Integer) == 8 || sizeof(Real) == 8 ? sign : 0;
  return whole <= Real(least) ? least : whole >= Real(most) ? most : Integer(whole);
}

}  // namespace __aotc

#define __AOTC_IN_EACH_MODE(define, name, ...)               \
  define(name##_rn, FE_TONEAREST, nearbyint, __VA_ARGS__)    \
  define(name##_rz, FE_TOWARDZERO, trunc, __VA_ARGS__)       \
  define(name##_ru, FE_UPWARD, ceil, __VA_ARGS__)            \
  define(name##_rd, FE_DOWNWARD, floor, __VA_ARGS__)

#define __AOTC_TO_INTEGER(name, mode, whole, To, From) \
  inline To name(From x) { return __aotc::saturated<To>(whole(x)); }
#define __AOTC_UNARY(name, mode, whole, To, From, result) \
  inline To name(From x) { return __aotc::rounded<To, mode>([](From x) { return result; }, x); }
#define __AOTC_BINARY(name, mode, whole, T, op) \
  inline T name(T x, T y) { return __aotc::rounded<T, mode>([](T x, T y) { return x op y; }, x, y); }
#define __AOTC_FUSED(name, mode, whole, T) \
  inline T name(T x, T y, T z) { return __aotc::rounded<T, mode>([](T x, T y, T z) { return fma(x, y, z); }, x, y, z); }

#define __AOTC_ROUNDED(T, letter)                                    \
  __AOTC_IN_EACH_MODE(__AOTC_BINARY, __##letter##add, T, +)          \
  __AOTC_IN_EACH_MODE(__AOTC_BINARY, __##letter##sub, T, -)          \
  __AOTC_IN_EACH_MODE(__AOTC_BINARY, __##letter##mul, T, *)          \
  __AOTC_IN_EACH_MODE(__AOTC_BINARY, __##letter##div, T, /)          \
  __AOTC_IN_EACH_MODE(__AOTC_UNARY, __##letter##rcp, T, T, 1 / x)    \
  __AOTC_IN_EACH_MODE(__AOTC_UNARY, __##letter##sqrt, T, T, sqrt(x))

#define __AOTC_CONVERSIONS(Integer, name)                                   \
  __AOTC_IN_EACH_MODE(__AOTC_TO_INTEGER, __float2##name, Integer, float)    \
  __AOTC_IN_EACH_MODE(__AOTC_TO_INTEGER, __double2##name, Integer, double)  \
  __AOTC_IN_EACH_MODE(__AOTC_UNARY, __##name##2float, float, Integer, x)    \
  __AOTC_IN_EACH_MODE(__AOTC_UNARY, __##name##2double, double, Integer, x)

__AOTC_ROUNDED(float, f)
__AOTC_ROUNDED(double, d)
__AOTC_IN_EACH_MODE(__AOTC_FUSED, __fmaf, float)
__AOTC_IN_EACH_MODE(__AOTC_FUSED, __fma, double)
__AOTC_IN_EACH_MODE(__AOTC_UNARY, __double2float, float, double, x)
__AOTC_CONVERSIONS(int, int)
__AOTC_CONVERSIONS(unsigned, uint)
__AOTC_CONVERSIONS(long long, ll)
__AOTC_CONVERSIONS(unsigned long long, ull)

inline float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }

// Memory, where the hints mean nothing

#define __AOTC_LOAD(name) \
  template <class T> T name(const T* address) { return *address; }
#define __AOTC_STORE(name) \
  template <class T> void name(T* address, std::common_type_t<T> value) { *address = value; }

__AOTC_LOAD(__ldg)
__AOTC_LOAD(__ldca)
__AOTC_LOAD(__ldcg)
__AOTC_LOAD(__ldcs)
__AOTC_LOAD(__ldlu)
__AOTC_STORE(__stwb)
__AOTC_STORE(__stcg)
__AOTC_STORE(__stcs)
__AOTC_STORE(__stwt)

template <class T>
T __ldcv(const T* address) {
  __threadfence();
  return *address;
}

// The rest

[[noreturn]] inline void __trap(__AOTC_SITE) { __aotc::fail(site, "__trap() was called"); }

// In nanoseconds.
inline long long clock64() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000ll + time.tv_nsec;
}

// Launches never overlap here.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}
