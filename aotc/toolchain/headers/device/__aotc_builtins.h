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
constexpr size_t __digits(const char* __text, int __base, size_t __sum = 0) {
  return !*__text ? __sum
                  : __digits(__text + 1, __base, __sum * __base + (*__text <= '9' ? *__text - '0' : (*__text | 32) - 'a' + 10));
}
constexpr size_t __payload(const char* __text) {
  return *__text != '0' ? __digits(__text, 10) : (__text[1] | 32) == 'x' ? __digits(__text + 2, 16) : __digits(__text, 8);
}
template <class _Bits>
constexpr _Bits __nan_bits(_Bits __infinity, _Bits __quiet, size_t __payload, bool __is_quiet) {
  return __infinity | __payload % __quiet | (__is_quiet ? __quiet : __payload % __quiet ? 0 : __quiet / 2);
}
constexpr double __nan(const char* __text, bool __is_quiet) {
  return __builtin_bit_cast(double, __nan_bits(size_t(0x7ff) << 52, size_t(1) << 51, __payload(__text), __is_quiet));
}
constexpr float __nanf(const char* __text, bool __is_quiet) {
  return __builtin_bit_cast(float, __nan_bits(0xffu << 23, 1u << 22, __payload(__text), __is_quiet));
}
}

#define __builtin_acos(...) __aotc_global::acos(double(__VA_ARGS__))
#define __builtin_acosf(...) __aotc_global::acosf(__VA_ARGS__)
#define __builtin_acosh(...) __aotc_global::acosh(double(__VA_ARGS__))
#define __builtin_acoshf(...) __aotc_global::acoshf(__VA_ARGS__)
#define __builtin_asin(...) __aotc_global::asin(double(__VA_ARGS__))
#define __builtin_asinf(...) __aotc_global::asinf(__VA_ARGS__)
#define __builtin_asinh(...) __aotc_global::asinh(double(__VA_ARGS__))
#define __builtin_asinhf(...) __aotc_global::asinhf(__VA_ARGS__)
#define __builtin_atan(...) __aotc_global::atan(double(__VA_ARGS__))
#define __builtin_atanf(...) __aotc_global::atanf(__VA_ARGS__)
#define __builtin_atan2(x, y) __aotc_global::atan2(double(x), double(y))
#define __builtin_atan2f(x, y) __aotc_global::atan2f(x, y)
#define __builtin_atanh(...) __aotc_global::atanh(double(__VA_ARGS__))
#define __builtin_atanhf(...) __aotc_global::atanhf(__VA_ARGS__)
#define __builtin_cbrt(...) __aotc_global::cbrt(double(__VA_ARGS__))
#define __builtin_cbrtf(...) __aotc_global::cbrtf(__VA_ARGS__)
#define __builtin_ceil(...) __aotc_global::ceil(double(__VA_ARGS__))
#define __builtin_ceilf(...) __aotc_global::ceilf(__VA_ARGS__)
#define __builtin_cos(...) __aotc_global::cos(double(__VA_ARGS__))
#define __builtin_cosf(...) __aotc_global::cosf(__VA_ARGS__)
#define __builtin_cosh(...) __aotc_global::cosh(double(__VA_ARGS__))
#define __builtin_coshf(...) __aotc_global::coshf(__VA_ARGS__)
#define __builtin_erf(...) __aotc_global::erf(double(__VA_ARGS__))
#define __builtin_erff(...) __aotc_global::erff(__VA_ARGS__)
#define __builtin_erfc(...) __aotc_global::erfc(double(__VA_ARGS__))
#define __builtin_erfcf(...) __aotc_global::erfcf(__VA_ARGS__)
#define __builtin_exp(...) __aotc_global::exp(double(__VA_ARGS__))
#define __builtin_expf(...) __aotc_global::expf(__VA_ARGS__)
#define __builtin_exp10(...) __aotc_global::exp10(double(__VA_ARGS__))
#define __builtin_exp10f(...) __aotc_global::exp10f(__VA_ARGS__)
#define __builtin_exp2(...) __aotc_global::exp2(double(__VA_ARGS__))
#define __builtin_exp2f(...) __aotc_global::exp2f(__VA_ARGS__)
#define __builtin_expm1(...) __aotc_global::expm1(double(__VA_ARGS__))
#define __builtin_expm1f(...) __aotc_global::expm1f(__VA_ARGS__)
#define __builtin_fabs(...) __aotc_global::fabs(double(__VA_ARGS__))
#define __builtin_fabsf(...) __aotc_global::fabsf(__VA_ARGS__)
#define __builtin_fdim(x, y) __aotc_global::fdim(double(x), double(y))
#define __builtin_fdimf(x, y) __aotc_global::fdimf(x, y)
#define __builtin_floor(...) __aotc_global::floor(double(__VA_ARGS__))
#define __builtin_floorf(...) __aotc_global::floorf(__VA_ARGS__)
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
#define __builtin_ilogb(...) __aotc_global::ilogb(double(__VA_ARGS__))
#define __builtin_ilogbf(...) __aotc_global::ilogbf(__VA_ARGS__)
#define __builtin_j0(...) __aotc_global::j0(double(__VA_ARGS__))
#define __builtin_j0f(...) __aotc_global::j0f(__VA_ARGS__)
#define __builtin_j1(...) __aotc_global::j1(double(__VA_ARGS__))
#define __builtin_j1f(...) __aotc_global::j1f(__VA_ARGS__)
#define __builtin_jn(n, x) __aotc_global::jn(n, double(x))
#define __builtin_jnf(n, x) __aotc_global::jnf(n, x)
#define __builtin_ldexp(x, n) __aotc_global::ldexp(double(x), n)
#define __builtin_ldexpf(x, n) __aotc_global::ldexpf(x, n)
#define __builtin_lgamma(...) __aotc_global::lgamma(double(__VA_ARGS__))
#define __builtin_lgammaf(...) __aotc_global::lgammaf(__VA_ARGS__)
#define __builtin_llrint(...) __aotc_global::llrint(double(__VA_ARGS__))
#define __builtin_llrintf(...) __aotc_global::llrintf(__VA_ARGS__)
#define __builtin_llround(...) __aotc_global::llround(double(__VA_ARGS__))
#define __builtin_llroundf(...) __aotc_global::llroundf(__VA_ARGS__)
#define __builtin_log(...) __aotc_global::log(double(__VA_ARGS__))
#define __builtin_logf(...) __aotc_global::logf(__VA_ARGS__)
#define __builtin_log10(...) __aotc_global::log10(double(__VA_ARGS__))
#define __builtin_log10f(...) __aotc_global::log10f(__VA_ARGS__)
#define __builtin_log1p(...) __aotc_global::log1p(double(__VA_ARGS__))
#define __builtin_log1pf(...) __aotc_global::log1pf(__VA_ARGS__)
#define __builtin_log2(...) __aotc_global::log2(double(__VA_ARGS__))
#define __builtin_log2f(...) __aotc_global::log2f(__VA_ARGS__)
#define __builtin_logb(...) __aotc_global::logb(double(__VA_ARGS__))
#define __builtin_logbf(...) __aotc_global::logbf(__VA_ARGS__)
#define __builtin_lrint(...) __aotc_global::lrint(double(__VA_ARGS__))
#define __builtin_lrintf(...) __aotc_global::lrintf(__VA_ARGS__)
#define __builtin_lround(...) __aotc_global::lround(double(__VA_ARGS__))
#define __builtin_lroundf(...) __aotc_global::lroundf(__VA_ARGS__)
#define __builtin_modf(x, whole) __aotc_global::modf(double(x), whole)
#define __builtin_modff(x, whole) __aotc_global::modff(x, whole)
#define __builtin_nearbyint(...) __aotc_global::nearbyint(double(__VA_ARGS__))
#define __builtin_nearbyintf(...) __aotc_global::nearbyintf(__VA_ARGS__)
#define __builtin_nextafter(x, y) __aotc_global::nextafter(double(x), double(y))
#define __builtin_nextafterf(x, y) __aotc_global::nextafterf(x, y)
#define __builtin_pow(x, y) __aotc_global::pow(double(x), double(y))
#define __builtin_powf(x, y) __aotc_global::powf(x, y)
#define __builtin_remainder(x, y) __aotc_global::remainder(double(x), double(y))
#define __builtin_remainderf(x, y) __aotc_global::remainderf(x, y)
#define __builtin_remquo(x, y, n) __aotc_global::remquo(double(x), double(y), n)
#define __builtin_remquof(x, y, n) __aotc_global::remquof(x, y, n)
#define __builtin_rint(...) __aotc_global::rint(double(__VA_ARGS__))
#define __builtin_rintf(...) __aotc_global::rintf(__VA_ARGS__)
#define __builtin_round(...) __aotc_global::round(double(__VA_ARGS__))
#define __builtin_roundf(...) __aotc_global::roundf(__VA_ARGS__)
#define __builtin_scalbln(x, n) __aotc_global::scalbln(double(x), n)
#define __builtin_scalblnf(x, n) __aotc_global::scalblnf(x, n)
#define __builtin_scalbn(x, n) __aotc_global::scalbn(double(x), n)
#define __builtin_scalbnf(x, n) __aotc_global::scalbnf(x, n)
#define __builtin_sin(...) __aotc_global::sin(double(__VA_ARGS__))
#define __builtin_sinf(...) __aotc_global::sinf(__VA_ARGS__)
#define __builtin_sincos(x, sine, cosine) __aotc_global::sincos(double(x), sine, cosine)
#define __builtin_sincosf(x, sine, cosine) __aotc_global::sincosf(x, sine, cosine)
#define __builtin_sinh(...) __aotc_global::sinh(double(__VA_ARGS__))
#define __builtin_sinhf(...) __aotc_global::sinhf(__VA_ARGS__)
#define __builtin_sqrt(...) __aotc_global::sqrt(double(__VA_ARGS__))
#define __builtin_sqrtf(...) __aotc_global::sqrtf(__VA_ARGS__)
#define __builtin_tan(...) __aotc_global::tan(double(__VA_ARGS__))
#define __builtin_tanf(...) __aotc_global::tanf(__VA_ARGS__)
#define __builtin_tanh(...) __aotc_global::tanh(double(__VA_ARGS__))
#define __builtin_tanhf(...) __aotc_global::tanhf(__VA_ARGS__)
#define __builtin_tgamma(...) __aotc_global::tgamma(double(__VA_ARGS__))
#define __builtin_tgammaf(...) __aotc_global::tgammaf(__VA_ARGS__)
#define __builtin_trunc(...) __aotc_global::trunc(double(__VA_ARGS__))
#define __builtin_truncf(...) __aotc_global::truncf(__VA_ARGS__)
#define __builtin_y0(...) __aotc_global::y0(double(__VA_ARGS__))
#define __builtin_y0f(...) __aotc_global::y0f(__VA_ARGS__)
#define __builtin_y1(...) __aotc_global::y1(double(__VA_ARGS__))
#define __builtin_y1f(...) __aotc_global::y1f(__VA_ARGS__)
#define __builtin_yn(n, x) __aotc_global::yn(n, double(x))
#define __builtin_ynf(n, x) __aotc_global::ynf(n, x)
#define __builtin_powi(x, n) __aotc_global::__powi<double>(x, n)
#define __builtin_powif(x, n) __aotc_global::__powi<float>(x, n)
#define __builtin_signbit(...) int(__aotc_global::signbit(__VA_ARGS__))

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
