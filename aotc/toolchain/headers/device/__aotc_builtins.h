#pragma once
// The built-in functions of GCC that nvcc lets device code call, and that NVRTC lacks. As macros,
// they cost nothing until they are used.
#include "cmath"

// Qualified, since a source's own `sqrt` may well call __builtin_sqrt. A call may start with `::`.
namespace __aotc_global {
using namespace ::std;
using ::exp10; using ::exp10f; using ::j0; using ::j0f; using ::j1; using ::j1f; using ::jn;
using ::jnf; using ::y0; using ::y0f; using ::y1; using ::y1f; using ::yn; using ::ynf;
using ::sincos; using ::sincosf; using ::labs; using ::llabs; using ::memcpy; using ::memset;
using ::malloc; using ::free; using ::printf;

template <class _Tp> inline _Tp __powi(_Tp __x, int __n) {
  _Tp __power = 1;
  for (unsigned __left = __n < 0 ? 0u - __n : __n; __left; __left /= 2, __x *= __x)
    if (__left % 2) __power *= __x;
  return __n < 0 ? 1 / __power : __power;
}

// A NaN's payload is written as an integer literal is. A signalling one cannot be 0.
constexpr unsigned long __digits(const char* __text, int __base, unsigned long __sum = 0) {
  return !*__text ? __sum
                  : __digits(__text + 1, __base, __sum * __base + (*__text <= '9' ? *__text - '0' : (*__text | 32) - 'a' + 10));
}
constexpr unsigned long __payload(const char* __text) {
  return *__text != '0' ? __digits(__text, 10) : (__text[1] | 32) == 'x' ? __digits(__text + 2, 16) : __digits(__text, 8);
}
template <class _Bits>
constexpr _Bits __nan_bits(_Bits __infinity, _Bits __quiet, unsigned long __payload, bool __is_quiet) {
  return __infinity | __payload % __quiet | (__is_quiet ? __quiet : __payload % __quiet ? 0 : __quiet / 2);
}
constexpr double __nan(const char* __text, bool __is_quiet) {
  return __builtin_bit_cast(double, __nan_bits(0x7fful << 52, 1ul << 51, __payload(__text), __is_quiet));
}
constexpr float __nanf(const char* __text, bool __is_quiet) {
  return __builtin_bit_cast(float, __nan_bits(0xffu << 23, 1u << 22, __payload(__text), __is_quiet));
}
}

#define __builtin_acos(x) __aotc_global::acos(double(x))
#define __builtin_acosf(x) __aotc_global::acosf(x)
#define __builtin_acosh(x) __aotc_global::acosh(double(x))
#define __builtin_acoshf(x) __aotc_global::acoshf(x)
#define __builtin_asin(x) __aotc_global::asin(double(x))
#define __builtin_asinf(x) __aotc_global::asinf(x)
#define __builtin_asinh(x) __aotc_global::asinh(double(x))
#define __builtin_asinhf(x) __aotc_global::asinhf(x)
#define __builtin_atan(x) __aotc_global::atan(double(x))
#define __builtin_atanf(x) __aotc_global::atanf(x)
#define __builtin_atan2(x, y) __aotc_global::atan2(double(x), double(y))
#define __builtin_atan2f(x, y) __aotc_global::atan2f(x, y)
#define __builtin_atanh(x) __aotc_global::atanh(double(x))
#define __builtin_atanhf(x) __aotc_global::atanhf(x)
#define __builtin_cbrt(x) __aotc_global::cbrt(double(x))
#define __builtin_cbrtf(x) __aotc_global::cbrtf(x)
#define __builtin_ceil(x) __aotc_global::ceil(double(x))
#define __builtin_ceilf(x) __aotc_global::ceilf(x)
#define __builtin_cos(x) __aotc_global::cos(double(x))
#define __builtin_cosf(x) __aotc_global::cosf(x)
#define __builtin_cosh(x) __aotc_global::cosh(double(x))
#define __builtin_coshf(x) __aotc_global::coshf(x)
#define __builtin_erf(x) __aotc_global::erf(double(x))
#define __builtin_erff(x) __aotc_global::erff(x)
#define __builtin_erfc(x) __aotc_global::erfc(double(x))
#define __builtin_erfcf(x) __aotc_global::erfcf(x)
#define __builtin_exp(x) __aotc_global::exp(double(x))
#define __builtin_expf(x) __aotc_global::expf(x)
#define __builtin_exp10(x) __aotc_global::exp10(double(x))
#define __builtin_exp10f(x) __aotc_global::exp10f(x)
#define __builtin_exp2(x) __aotc_global::exp2(double(x))
#define __builtin_exp2f(x) __aotc_global::exp2f(x)
#define __builtin_expm1(x) __aotc_global::expm1(double(x))
#define __builtin_expm1f(x) __aotc_global::expm1f(x)
#define __builtin_fabs(x) __aotc_global::fabs(double(x))
#define __builtin_fabsf(x) __aotc_global::fabsf(x)
#define __builtin_fdim(x, y) __aotc_global::fdim(double(x), double(y))
#define __builtin_fdimf(x, y) __aotc_global::fdimf(x, y)
#define __builtin_floor(x) __aotc_global::floor(double(x))
#define __builtin_floorf(x) __aotc_global::floorf(x)
#define __builtin_fma(x, y, z) __aotc_global::fma(double(x), double(y), double(z))
#define __builtin_fmaf(x, y, z) __aotc_global::fmaf(x, y, z)
#define __builtin_fmax(x, y) __aotc_global::fmax(double(x), double(y))
#define __builtin_fmaxf(x, y) __aotc_global::fmaxf(x, y)
#define __builtin_fmin(x, y) __aotc_global::fmin(double(x), double(y))
#define __builtin_fminf(x, y) __aotc_global::fminf(x, y)
#define __builtin_fmod(x, y) __aotc_global::fmod(double(x), double(y))
#define __builtin_fmodf(x, y) __aotc_global::fmodf(x, y)
#define __builtin_frexp(x, n) __aotc_global::frexp(double(x), n)
#define __builtin_frexpf(x, n) __aotc_global::frexpf(x, n)
#define __builtin_hypot(x, y) __aotc_global::hypot(double(x), double(y))
#define __builtin_hypotf(x, y) __aotc_global::hypotf(x, y)
#define __builtin_ilogb(x) __aotc_global::ilogb(double(x))
#define __builtin_ilogbf(x) __aotc_global::ilogbf(x)
#define __builtin_j0(x) __aotc_global::j0(double(x))
#define __builtin_j0f(x) __aotc_global::j0f(x)
#define __builtin_j1(x) __aotc_global::j1(double(x))
#define __builtin_j1f(x) __aotc_global::j1f(x)
#define __builtin_jn(n, x) __aotc_global::jn(n, double(x))
#define __builtin_jnf(n, x) __aotc_global::jnf(n, x)
#define __builtin_ldexp(x, n) __aotc_global::ldexp(double(x), n)
#define __builtin_ldexpf(x, n) __aotc_global::ldexpf(x, n)
#define __builtin_lgamma(x) __aotc_global::lgamma(double(x))
#define __builtin_lgammaf(x) __aotc_global::lgammaf(x)
#define __builtin_llrint(x) __aotc_global::llrint(double(x))
#define __builtin_llrintf(x) __aotc_global::llrintf(x)
#define __builtin_llround(x) __aotc_global::llround(double(x))
#define __builtin_llroundf(x) __aotc_global::llroundf(x)
#define __builtin_log(x) __aotc_global::log(double(x))
#define __builtin_logf(x) __aotc_global::logf(x)
#define __builtin_log10(x) __aotc_global::log10(double(x))
#define __builtin_log10f(x) __aotc_global::log10f(x)
#define __builtin_log1p(x) __aotc_global::log1p(double(x))
#define __builtin_log1pf(x) __aotc_global::log1pf(x)
#define __builtin_log2(x) __aotc_global::log2(double(x))
#define __builtin_log2f(x) __aotc_global::log2f(x)
#define __builtin_logb(x) __aotc_global::logb(double(x))
#define __builtin_logbf(x) __aotc_global::logbf(x)
#define __builtin_lrint(x) __aotc_global::lrint(double(x))
#define __builtin_lrintf(x) __aotc_global::lrintf(x)
#define __builtin_lround(x) __aotc_global::lround(double(x))
#define __builtin_lroundf(x) __aotc_global::lroundf(x)
#define __builtin_modf(x, whole) __aotc_global::modf(double(x), whole)
#define __builtin_modff(x, whole) __aotc_global::modff(x, whole)
#define __builtin_nearbyint(x) __aotc_global::nearbyint(double(x))
#define __builtin_nearbyintf(x) __aotc_global::nearbyintf(x)
#define __builtin_nextafter(x, y) __aotc_global::nextafter(double(x), double(y))
#define __builtin_nextafterf(x, y) __aotc_global::nextafterf(x, y)
#define __builtin_pow(x, y) __aotc_global::pow(double(x), double(y))
#define __builtin_powf(x, y) __aotc_global::powf(x, y)
#define __builtin_remainder(x, y) __aotc_global::remainder(double(x), double(y))
#define __builtin_remainderf(x, y) __aotc_global::remainderf(x, y)
#define __builtin_remquo(x, y, n) __aotc_global::remquo(double(x), double(y), n)
#define __builtin_remquof(x, y, n) __aotc_global::remquof(x, y, n)
#define __builtin_rint(x) __aotc_global::rint(double(x))
#define __builtin_rintf(x) __aotc_global::rintf(x)
#define __builtin_round(x) __aotc_global::round(double(x))
#define __builtin_roundf(x) __aotc_global::roundf(x)
#define __builtin_scalbln(x, n) __aotc_global::scalbln(double(x), n)
#define __builtin_scalblnf(x, n) __aotc_global::scalblnf(x, n)
#define __builtin_scalbn(x, n) __aotc_global::scalbn(double(x), n)
#define __builtin_scalbnf(x, n) __aotc_global::scalbnf(x, n)
#define __builtin_sin(x) __aotc_global::sin(double(x))
#define __builtin_sinf(x) __aotc_global::sinf(x)
#define __builtin_sincos(x, sine, cosine) __aotc_global::sincos(double(x), sine, cosine)
#define __builtin_sincosf(x, sine, cosine) __aotc_global::sincosf(x, sine, cosine)
#define __builtin_sinh(x) __aotc_global::sinh(double(x))
#define __builtin_sinhf(x) __aotc_global::sinhf(x)
#define __builtin_sqrt(x) __aotc_global::sqrt(double(x))
#define __builtin_sqrtf(x) __aotc_global::sqrtf(x)
#define __builtin_tan(x) __aotc_global::tan(double(x))
#define __builtin_tanf(x) __aotc_global::tanf(x)
#define __builtin_tanh(x) __aotc_global::tanh(double(x))
#define __builtin_tanhf(x) __aotc_global::tanhf(x)
#define __builtin_tgamma(x) __aotc_global::tgamma(double(x))
#define __builtin_tgammaf(x) __aotc_global::tgammaf(x)
#define __builtin_trunc(x) __aotc_global::trunc(double(x))
#define __builtin_truncf(x) __aotc_global::truncf(x)
#define __builtin_y0(x) __aotc_global::y0(double(x))
#define __builtin_y0f(x) __aotc_global::y0f(x)
#define __builtin_y1(x) __aotc_global::y1(double(x))
#define __builtin_y1f(x) __aotc_global::y1f(x)
#define __builtin_yn(n, x) __aotc_global::yn(n, double(x))
#define __builtin_ynf(n, x) __aotc_global::ynf(n, x)
#define __builtin_powi(x, n) __aotc_global::__powi<double>(x, n)
#define __builtin_powif(x, n) __aotc_global::__powi<float>(x, n)
#define __builtin_signbit(x) int(__aotc_global::signbit(x))

#define __builtin_inf() HUGE_VAL
#define __builtin_inff() INFINITY
#define __builtin_huge_val() HUGE_VAL
#define __builtin_huge_valf() INFINITY
#define __builtin_nan(text) __aotc_global::__nan(text, true)
#define __builtin_nanf(text) __aotc_global::__nanf(text, true)
#define __builtin_nans(text) __aotc_global::__nan(text, false)
#define __builtin_nansf(text) __aotc_global::__nanf(text, false)

#define __builtin_abs(n) __aotc_global::abs(int(n))
#define __builtin_labs(n) __aotc_global::labs(n)
#define __builtin_llabs(n) __aotc_global::llabs(n)
#define __builtin_clz(n) __clz(n)
#define __builtin_clzll(n) __clzll(n)
#define __builtin_ctz(n) (__ffs(n) - 1)
#define __builtin_ctzll(n) (__ffsll(n) - 1)
#define __builtin_ffs(n) __ffs(n)
#define __builtin_ffsll(n) __ffsll(n)
#define __builtin_popcount(n) __popc(n)
#define __builtin_popcountll(n) __popcll(n)

#define __builtin_free(pointer) __aotc_global::free(pointer)
#define __builtin_malloc(size) __aotc_global::malloc(size)
#define __builtin_memcpy(...) __aotc_global::memcpy(__VA_ARGS__)
#define __builtin_memset(...) __aotc_global::memset(__VA_ARGS__)
#define __builtin_printf(...) __aotc_global::printf(__VA_ARGS__)
