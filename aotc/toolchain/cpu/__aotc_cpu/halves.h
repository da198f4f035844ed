// What cuda_fp16.h and cuda_bf16.h give only to device code.
#pragma once

#define __AOTC_HALF_FUNCTION(T, T2, name, function)    \
  inline T h##name(T x) { return T(function(float(x))); } \
  inline T2 h2##name(T2 x) { return {h##name(x.x), h##name(x.y)}; }

#define __AOTC_HALF_FUSED(T, T2, suffix, finished)      \
  inline T __hfma##suffix(T a, T b, T c) {              \
    double sum = double(float(a)) * float(b) + float(c); \
    return T(finished);                                 \
  }                                                     \
  inline T2 __hfma2##suffix(T2 a, T2 b, T2 c) { return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; }

#define __AOTC_HALF_TO_INTEGER(T, name, Integer)                                            \
  inline Integer name##_rn(T x) { return __aotc::saturated<Integer>(nearbyintf(float(x))); } \
  inline Integer name##_ru(T x) { return __aotc::saturated<Integer>(ceilf(float(x))); }      \
  inline Integer name##_rd(T x) { return __aotc::saturated<Integer>(floorf(float(x))); }

#define __AOTC_HALVES(T, T2, stem)                            \
  __AOTC_SHUFFLES(T)                                          \
  __AOTC_SHUFFLES(T2)                                         \
  __AOTC_ATOMIC_IN_SCOPE(T, atomicAdd, __hadd(old, value), )   \
  __AOTC_ATOMIC_IN_SCOPE(T2, atomicAdd, __hadd2(old, value), ) \
  __AOTC_HALF_FUSED(T, T2, , sum)                             \
  __AOTC_HALF_FUSED(T, T2, _relu, sum < 0 ? 0 : sum)          \
  __AOTC_HALF_FUSED(T, T2, _sat, sum > 1 ? 1 : sum > 0 ? sum : 0) \
  __AOTC_HALF_FUNCTION(T, T2, ceil, ceilf)                    \
  __AOTC_HALF_FUNCTION(T, T2, cos, cosf)                      \
  __AOTC_HALF_FUNCTION(T, T2, exp, expf)                      \
  __AOTC_HALF_FUNCTION(T, T2, exp10, exp10f)                  \
  __AOTC_HALF_FUNCTION(T, T2, exp2, exp2f)                    \
  __AOTC_HALF_FUNCTION(T, T2, floor, floorf)                  \
  __AOTC_HALF_FUNCTION(T, T2, log, logf)                      \
  __AOTC_HALF_FUNCTION(T, T2, log10, log10f)                  \
  __AOTC_HALF_FUNCTION(T, T2, log2, log2f)                    \
  __AOTC_HALF_FUNCTION(T, T2, rcp, __frcp_rn)                 \
  __AOTC_HALF_FUNCTION(T, T2, rint, rintf)                    \
  __AOTC_HALF_FUNCTION(T, T2, rsqrt, rsqrtf)                  \
  __AOTC_HALF_FUNCTION(T, T2, sin, sinf)                      \
  __AOTC_HALF_FUNCTION(T, T2, sqrt, sqrtf)                    \
  __AOTC_HALF_FUNCTION(T, T2, tanh, tanhf)                    \
  __AOTC_HALF_FUNCTION(T, T2, tanh_approx, tanhf)             \
  __AOTC_HALF_FUNCTION(T, T2, trunc, truncf)                  \
  __AOTC_HALF_TO_INTEGER(T, stem##2short, short)              \
  __AOTC_HALF_TO_INTEGER(T, stem##2ushort, unsigned short)    \
  __AOTC_HALF_TO_INTEGER(T, stem##2int, int)                  \
  __AOTC_HALF_TO_INTEGER(T, stem##2uint, unsigned)            \
  __AOTC_HALF_TO_INTEGER(T, stem##2ll, long long)             \
  __AOTC_HALF_TO_INTEGER(T, stem##2ull, unsigned long long)

#ifdef __CUDA_FP16_H__
__AOTC_HALVES(__half, __half2, __half)
#endif

#ifdef __CUDA_BF16_H__
__AOTC_HALVES(__nv_bfloat16, __nv_bfloat162, __bfloat16)
#endif
