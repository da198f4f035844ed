#pragma once
// The overloads that nvcc's math functions have and NVRTC's lack. Since they decide results, even a
// source that clashes with the other stand-ins gets them, and so without -default-device.

// An integer, or a mix of types, is computed as double. So is a long double, which a GPU lacks.
// <type_traits> would take longer to parse.
template <class _Tp> struct __aotc_number {};
#define __AOTC_NUMBER(type, kind) template <> struct __aotc_number<type> { enum { __kind = kind }; };
__AOTC_NUMBER(float, 1) __AOTC_NUMBER(double, 2) __AOTC_NUMBER(long double, 4) __AOTC_NUMBER(bool, 8)
__AOTC_NUMBER(char, 8) __AOTC_NUMBER(signed char, 8) __AOTC_NUMBER(unsigned char, 8)
__AOTC_NUMBER(short, 8) __AOTC_NUMBER(unsigned short, 8) __AOTC_NUMBER(int, 8) __AOTC_NUMBER(unsigned, 8)
__AOTC_NUMBER(long, 8) __AOTC_NUMBER(unsigned long, 8) __AOTC_NUMBER(long long, 8)
__AOTC_NUMBER(unsigned long long, 8) __AOTC_NUMBER(wchar_t, 8) __AOTC_NUMBER(char16_t, 8)
__AOTC_NUMBER(char32_t, 8)

template <int __kinds> struct __aotc_mixed { typedef int __type; };
template <> struct __aotc_mixed<1> {};
template <> struct __aotc_mixed<2> {};
template <class _Tp, class _Up = _Tp, class _Vp = _Tp>
using __aotc_promoted = typename __aotc_mixed<
    __aotc_number<_Tp>::__kind | __aotc_number<_Up>::__kind | __aotc_number<_Vp>::__kind>::__type;

#define __AOTC_UNARY(name)                       \
  template <class _Tp, __aotc_promoted<_Tp> = 0> \
  __device__ inline auto name(_Tp __x) -> decltype(::name(0.0)) { return ::name(double(__x)); }
#define __AOTC_BINARY(name)                                      \
  template <class _Tp, class _Up, __aotc_promoted<_Tp, _Up> = 0> \
  __device__ inline double name(_Tp __x, _Up __y) { return ::name(double(__x), double(__y)); }
#define __AOTC_WITH_EXPONENT(name, type)         \
  template <class _Tp, __aotc_promoted<_Tp> = 0> \
  __device__ inline double name(_Tp __x, type __n) { return ::name(double(__x), __n); }

__AOTC_UNARY(acos) __AOTC_UNARY(acosh) __AOTC_UNARY(asin) __AOTC_UNARY(asinh) __AOTC_UNARY(atan)
__AOTC_UNARY(atanh) __AOTC_UNARY(cbrt) __AOTC_UNARY(ceil) __AOTC_UNARY(cos) __AOTC_UNARY(cosh)
__AOTC_UNARY(erf) __AOTC_UNARY(erfc) __AOTC_UNARY(exp) __AOTC_UNARY(exp2) __AOTC_UNARY(expm1)
__AOTC_UNARY(fabs) __AOTC_UNARY(floor) __AOTC_UNARY(ilogb) __AOTC_UNARY(lgamma) __AOTC_UNARY(llrint)
__AOTC_UNARY(llround) __AOTC_UNARY(log) __AOTC_UNARY(log10) __AOTC_UNARY(log1p) __AOTC_UNARY(log2)
__AOTC_UNARY(logb) __AOTC_UNARY(lrint) __AOTC_UNARY(lround) __AOTC_UNARY(nearbyint)
__AOTC_UNARY(rint) __AOTC_UNARY(round) __AOTC_UNARY(sin) __AOTC_UNARY(sinh) __AOTC_UNARY(sqrt)
__AOTC_UNARY(tan) __AOTC_UNARY(tanh) __AOTC_UNARY(tgamma) __AOTC_UNARY(trunc) __AOTC_BINARY(atan2)
__AOTC_BINARY(copysign) __AOTC_BINARY(fdim) __AOTC_BINARY(fmax) __AOTC_BINARY(fmin)
__AOTC_BINARY(fmod) __AOTC_BINARY(hypot) __AOTC_BINARY(nextafter) __AOTC_BINARY(remainder)
__AOTC_WITH_EXPONENT(frexp, int*) __AOTC_WITH_EXPONENT(ldexp, int) __AOTC_WITH_EXPONENT(scalbn, int)
__AOTC_WITH_EXPONENT(scalbln, long)

template <class _Tp, class _Up, class _Vp, __aotc_promoted<_Tp, _Up, _Vp> = 0>
__device__ inline double fma(_Tp __x, _Up __y, _Vp __z) { return ::fma(double(__x), double(__y), double(__z)); }
template <class _Tp, class _Up, __aotc_promoted<_Tp, _Up> = 0>
__device__ inline double remquo(_Tp __x, _Up __y, int* __q) { return ::remquo(double(__x), double(__y), __q); }
template <class _Tp, class = char[__aotc_number<_Tp>::__kind == 4 ? 1 : -1]>
__device__ inline double abs(_Tp __x) { return ::fabs(double(__x)); }

// What std must not take from NVRTC. All are templates, so that under `using namespace std` they
// yield to NVRTC's own, where a second plain function would make the call ambiguous.
#define __AOTC_OF_ONE(result, name, ...)                                               \
  template <int = 0> __device__ inline result name(float __x) { return __VA_ARGS__; }  \
  template <int = 0> __device__ inline result name(double __x) { return __VA_ARGS__; } \
  template <class _Tp, __aotc_promoted<_Tp> = 0> __device__ inline result name(_Tp __x) { return name<>(double(__x)); }
#define __AOTC_OF_TWO(of_floats, of_doubles, name, ...)                                                \
  template <int = 0> __device__ inline of_floats name(float __x, float __y) { return __VA_ARGS__; }    \
  template <int = 0> __device__ inline of_doubles name(double __x, double __y) { return __VA_ARGS__; } \
  template <class _Tp, class _Up, __aotc_promoted<_Tp, _Up> = 0>                                       \
  __device__ inline of_doubles name(_Tp __x, _Up __y) { return name<>(double(__x), double(__y)); }
#define __AOTC_COMPARISON(name, ...) __AOTC_OF_TWO(bool, bool, name, __VA_ARGS__)

namespace __aotc_math {
template <class _Tp> __device__ inline _Tp __power(_Tp __x, _Tp __y) { return ::pow(__x, __y); }
enum { __nan, __infinite, __zero, __subnormal, __normal };  // as FP_NAN and the rest
template <class _Tp> __device__ inline int __classify(_Tp __x) {
  _Tp __least = sizeof(_Tp) == 4 ? 1.17549435082228751e-38 : 2.2250738585072014e-308;
  return ::isnan(__x) ? __nan : ::isinf(__x) ? __infinite : __x == 0 ? __zero
         : ::fabs(__x) < __least ? __subnormal : __normal;
}
}

// NVRTC's pow(float, int) returns a float, and no declaration can hide it. So a call of it leaves a
// mark that ptxas refuses, and aotc compiles again with every `pow` renamed. See power.py.
// The warning also marks a call that makes no code, as in decltype or before an error.
[[deprecated("__AOTC_RENAME_POW")]] __device__ inline float pow(float, int) { asm volatile("__AOTC_RENAME_POW;"); return 0; }
__device__ inline double pow(double __x, int __n) { return ::pow(__x, double(__n)); }
#ifdef __AOTC_RENAME_POW
#define pow __aotc_as_nvcc_pow
#endif

namespace __aotc_math {
__AOTC_OF_TWO(float, double, pow, __aotc_math::__power(__x, __y))
__AOTC_OF_ONE(bool, isfinite, ::isfinite(__x)) __AOTC_OF_ONE(bool, isinf, ::isinf(__x))
__AOTC_OF_ONE(bool, isnan, ::isnan(__x)) __AOTC_OF_ONE(bool, signbit, ::signbit(__x))
__AOTC_OF_ONE(int, fpclassify, __aotc_math::__classify(__x))
__AOTC_OF_ONE(bool, isnormal, __aotc_math::__classify(__x) == __normal)
__AOTC_COMPARISON(isgreater, __x > __y) __AOTC_COMPARISON(isgreaterequal, __x >= __y)
__AOTC_COMPARISON(isless, __x < __y) __AOTC_COMPARISON(islessequal, __x <= __y)
__AOTC_COMPARISON(islessgreater, __x < __y || __x > __y)
__AOTC_COMPARISON(isunordered, __x != __x || __y != __y)
}

using __aotc_math::fpclassify; using __aotc_math::isfinite; using __aotc_math::isgreater;
using __aotc_math::isgreaterequal; using __aotc_math::isinf; using __aotc_math::isless;
using __aotc_math::islessequal; using __aotc_math::islessgreater; using __aotc_math::isnan;
using __aotc_math::isnormal; using __aotc_math::isunordered; using __aotc_math::pow;
using __aotc_math::signbit;

#undef __AOTC_NUMBER
#undef __AOTC_UNARY
#undef __AOTC_BINARY
#undef __AOTC_WITH_EXPONENT
#undef __AOTC_OF_ONE
#undef __AOTC_OF_TWO
#undef __AOTC_COMPARISON
