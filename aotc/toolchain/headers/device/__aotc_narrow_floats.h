#pragma once
// The limits of CUDA's 16, 8, 6 and 4 bit floats, for any compiler. Their headers may come later.

// X(type, exponent bits, mantissa bits, whether it has a sign, which encodings are not finite)
#ifdef __AOTC_NO_NARROW_FLOATS
#define __AOTC_NARROW_FLOATS(X)
#else
#define __AOTC_NARROW_FLOATS(X)              \
  X(__half, 5, 10, true, __aotc_ieee)        \
  X(__nv_bfloat16, 8, 7, true, __aotc_ieee)  \
  X(__nv_fp8_e5m2, 5, 2, true, __aotc_ieee)  \
  X(__nv_fp8_e4m3, 4, 3, true, __aotc_nan)   \
  X(__nv_fp8_e8m0, 8, 0, false, __aotc_nan)  \
  X(__nv_fp8_ue5m3, 5, 3, false, __aotc_nan) \
  X(__nv_fp6_e3m2, 3, 2, true, __aotc_none)  \
  X(__nv_fp6_e2m3, 2, 3, true, __aotc_none)  \
  X(__nv_fp4_e2m1, 2, 1, true, __aotc_none)
#endif

// None of them, only the last, which is a NaN, or all that have the largest exponent.
enum __aotc_specials { __aotc_none, __aotc_nan, __aotc_ieee };

template <class _Tp> struct __aotc_format {};
#define __AOTC_FORMAT(type, exponent, mantissa, sign, specials)    \
  struct type;                                                     \
  template <> struct __aotc_format<type> {                         \
    static constexpr int __exponent = exponent, __mantissa = mantissa; \
    static constexpr bool __sign = sign;                           \
    static constexpr __aotc_specials __specials = specials;        \
  };
__AOTC_NARROW_FLOATS(__AOTC_FORMAT)
#undef __AOTC_FORMAT

#if __cplusplus >= 201402L
#define __AOTC_LIMIT __host__ __device__ constexpr
#else
#define __AOTC_LIMIT __host__ __device__
#endif

// Some of these types keep their bits protected.
template <class _Tp> struct __aotc_encoded : _Tp {
  __AOTC_LIMIT explicit __aotc_encoded(int __bits) : _Tp() { this->__x = decltype(this->__x)(__bits); }
};

// The two styles are enums of std or of cuda::std.
template <class _Tp, class _RoundStyle, class _DenormStyle> class __aotc_narrow_limits {
  typedef __aotc_format<_Tp> _Format;
  static constexpr int __m = _Format::__mantissa, __bias = (1 << (_Format::__exponent - 1)) - 1;
  static constexpr int __minus = 1 << (_Format::__exponent + __m), __unit = 1 << __m;
  static constexpr bool __is_ieee = _Format::__specials == __aotc_ieee;
  static constexpr int __largest = __minus - 1 - (__is_ieee ? __unit : _Format::__specials == __aotc_nan);

  static __AOTC_LIMIT _Tp __from(int __bits) { return __aotc_encoded<_Tp>(__bits); }
  static __AOTC_LIMIT _Tp __two_to_the(int __n) {
    return __from(__bias + __n > 0 ? (__bias + __n) * __unit : __unit >> (1 - __bias - __n));
  }

 public:
  static constexpr bool is_specialized = true, is_bounded = true, is_signed = _Format::__sign;
  static constexpr bool is_integer = false, is_exact = false, is_modulo = false;
  static constexpr bool is_iec559 = __is_ieee && __m > 2, has_infinity = __is_ieee;
  static constexpr bool has_quiet_NaN = _Format::__specials != __aotc_none, has_signaling_NaN = __is_ieee;
  static constexpr bool has_denorm_loss = false, traps = false, tinyness_before = false;
  // A format with no mantissa has neither zero nor subnormals, and rounds toward zero.
  static constexpr _DenormStyle has_denorm = _DenormStyle(__m != 0);
  static constexpr _RoundStyle round_style = _RoundStyle(__m != 0);
  static constexpr int radix = 2, digits = __m + 1;
  static constexpr int digits10 = __m * 30103 / 100000, max_digits10 = digits * 30103 / 100000 + 2;
  static constexpr int min_exponent = (__m ? 2 : 1) - __bias, min_exponent10 = (min_exponent - 1) * 30103 / 100000;
  static constexpr int max_exponent = (__largest >> __m) - __bias + 1, max_exponent10 = max_exponent * 30103 / 100000;

  static __AOTC_LIMIT _Tp(min)() noexcept { return __from(__m ? __unit : 0); }
  static __AOTC_LIMIT _Tp(max)() noexcept { return __from(__largest); }
  static __AOTC_LIMIT _Tp lowest() noexcept { return __from(is_signed ? __minus + __largest : 0); }
  static __AOTC_LIMIT _Tp epsilon() noexcept { return __two_to_the(-__m); }
  static __AOTC_LIMIT _Tp round_error() noexcept { return __two_to_the(__m ? -1 : 0); }
  static __AOTC_LIMIT _Tp denorm_min() noexcept { return __from(__m != 0); }
  static __AOTC_LIMIT _Tp infinity() noexcept { return __from(__is_ieee ? __largest + 1 : 0); }
  static __AOTC_LIMIT _Tp quiet_NaN() noexcept {
    return __from(has_quiet_NaN ? __largest + 1 + (__is_ieee ? __unit / 2 : 0) : 0);
  }
  static __AOTC_LIMIT _Tp signaling_NaN() noexcept { return __from(__is_ieee ? __largest + 1 + __unit / 4 : 0); }
};

#undef __AOTC_LIMIT
