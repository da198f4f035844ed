// The math functions that CUDA adds to C's. Some C libraries declare a few, hence `extern "C"`.
#pragma once

#define __AOTC_EXTREMES(Result, A, B)                     \
  inline Result min(A a, B b) { return b < a ? b : a; }   \
  inline Result max(A a, B b) { return b > a ? b : a; }

#define __AOTC_INTEGER_EXTREMES(T)                    \
  __AOTC_EXTREMES(T, T, T)                            \
  __AOTC_EXTREMES(unsigned T, unsigned T, unsigned T) \
  __AOTC_EXTREMES(unsigned T, T, unsigned T)          \
  __AOTC_EXTREMES(unsigned T, unsigned T, T)

#define __AOTC_REAL_EXTREMES(A, B)                  \
  inline auto min(A a, B b) { return fmin(a, b); }  \
  inline auto max(A a, B b) { return fmax(a, b); }

__AOTC_INTEGER_EXTREMES(int)
__AOTC_INTEGER_EXTREMES(long)
__AOTC_INTEGER_EXTREMES(long long)
__AOTC_REAL_EXTREMES(float, float)
__AOTC_REAL_EXTREMES(double, double)
__AOTC_REAL_EXTREMES(float, double)
__AOTC_REAL_EXTREMES(double, float)

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
inline unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }

namespace __aotc {

using Wide = long double;

inline Wide sine_of_half_turns(Wide x) {
  Wide whole = nearbyintl(x), sine = sinl(M_PIl * (x - whole));
  return sine == 0 ? copysignl(0, x) : fmodl(whole, 2) ? -sine : sine;
}

inline Wide scaled_erfc(Wide x) {
  if (!(x > 100)) return x < -100 ? INFINITY : expl(x * x) * erfcl(x);
  Wide t = 1 / (2 * x * x);  // the asymptotic series
  return M_2_SQRTPIl / (2 * x) * (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t))));
}

// By Newton's method: on erf near zero, and on the logarithm of erfc elsewhere.
inline Wide inverse_erf(Wide y, Wide complement) {
  if (y < 0) return -inverse_erf(-y, complement);
  if (!(complement > 0)) return complement == 0 ? INFINITY : NAN;
  Wide x = y < 0.5 ? y : sqrtl(-logl(complement));
  for (int step = 0; step < 8; ++step)
    x -= (y < 0.5 ? (erfl(x) - y) * expl(x * x) : logl(complement / erfcl(x)) * scaled_erfc(x)) / M_2_SQRTPIl;
  return x;
}

inline Wide inverse_erfc(Wide y) { return inverse_erf(1 - y, y > 1 ? 2 - y : y); }

}  // namespace __aotc

// The function for double, the one for float, and the overload for float.
#define __AOTC_FUNCTION(name, result)                                   \
  extern "C" inline double name(double x) noexcept { return result; }   \
  extern "C" inline float name##f(float x) noexcept { return name(double(x)); } \
  inline float name(float x) { return name##f(x); }

__AOTC_FUNCTION(rsqrt, 1 / sqrt(x))
__AOTC_FUNCTION(rcbrt, 1 / cbrt(x))
__AOTC_FUNCTION(sinpi, __aotc::sine_of_half_turns(x))
__AOTC_FUNCTION(cospi, __aotc::sine_of_half_turns(0.5L - fabsl(remainderl(x, 2))))
__AOTC_FUNCTION(erfcx, __aotc::scaled_erfc(x))
__AOTC_FUNCTION(erfinv, __aotc::inverse_erf(x, 1 - fabsl(x)))
__AOTC_FUNCTION(erfcinv, __aotc::inverse_erfc(x))
__AOTC_FUNCTION(normcdf, erfcl(-x * M_SQRT1_2l) / 2)
__AOTC_FUNCTION(normcdfinv, -M_SQRT2l * __aotc::inverse_erfc(2.0L * x))

#define __AOTC_OF_SEVERAL(T, f)                                                                            \
  inline T rhypot##f(T x, T y) { return 1 / hypotl(x, y); }                                                \
  inline T norm3d##f(T x, T y, T z) { return hypotl(hypotl(x, y), z); }                                    \
  inline T norm4d##f(T x, T y, T z, T w) { return hypotl(hypotl(x, y), hypotl(z, w)); }                    \
  inline T rnorm3d##f(T x, T y, T z) { return 1 / hypotl(hypotl(x, y), z); }                               \
  inline T rnorm4d##f(T x, T y, T z, T w) { return 1 / hypotl(hypotl(x, y), hypotl(z, w)); }               \
  inline void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }

__AOTC_OF_SEVERAL(float, f)
__AOTC_OF_SEVERAL(double, )

inline float exp10(float x) { return exp10f(x); }
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
inline float fdividef(float x, float y) { return x / y; }

// The fast forms, which here are the precise ones.
extern "C" {
inline float __expf(float x) noexcept { return expf(x); }
inline float __exp10f(float x) noexcept { return exp10f(x); }
inline float __logf(float x) noexcept { return logf(x); }
inline float __log2f(float x) noexcept { return log2f(x); }
inline float __log10f(float x) noexcept { return log10f(x); }
inline float __sinf(float x) noexcept { return sinf(x); }
inline float __cosf(float x) noexcept { return cosf(x); }
inline float __tanf(float x) noexcept { return tanf(x); }
inline float __tanhf(float x) noexcept { return tanhf(x); }
inline float __powf(float x, float y) noexcept { return exp2(y * log2(double(x))); }  // NaN for x < 0
inline void __sincosf(float x, float* sine, float* cosine) noexcept { sincosf(x, sine, cosine); }
inline float __fdividef(float x, float y) noexcept { return x / y; }
inline float __saturatef(float x) noexcept { return x > 1 ? 1 : x > 0 ? x : 0; }
}
