// Floating-point formats and roundings that C lacks.
#pragma once

#include "abi.h"

#define INLINE static inline __attribute__((always_inline, unused))
#define HELPER static inline __attribute__((unused))

typedef union {
  f32 real;
  u32 bits;
} Single;
typedef union {
  f64 real;
  u64 bits;
} Double;
INLINE u32 f32_bits(f32 x) { return (Single){x}.bits; }
INLINE u64 f64_bits(f64 x) { return (Double){x}.bits; }
INLINE f32 as_f32(u32 x) { return (Single){.bits = x}.real; }
INLINE f64 as_f64(u64 x) { return (Double){.bits = x}.real; }

// The bits of `x` in a format of `e` bits of exponent and `f` of fraction. With 4 bits of exponent,
// it has no infinity. Every NaN becomes the one that a GPU makes.
HELPER u32 narrow(f64 x, int e, int f, Rounding rounding, int saturates) {
  u64 bits = f64_bits(x), nan = (1ull << (e + f)) - 1, top = e == 4 ? nan : nan >> f << f;
  if (x != x) return (u32)nan;
  int is_negative = bits >> 63, exponent = (int)(bits >> 52 & 0x7FF) - 1023, least = 2 - (1 << (e - 1));
  u64 digits = (bits & 0xFFFFFFFFFFFFF) | (u64)(exponent > -1023) << 52;
  int shift = 52 - f + (exponent < least ? least - exponent : 0);
  if (shift > 60) shift = 60;
  // The leading 1 of `digits` carries into the exponent's field.
  u64 code = (exponent < least ? 0 : (u64)(exponent - least) << f) + (digits >> shift);
  u64 half = 1ull << (shift - 1), rest = digits & (2 * half - 1);
  int is_outward = rounding == (is_negative ? DOWNWARD : UPWARD), is_nearest = rounding <= NEAREST_AWAY;
  code += is_nearest ? rest + (rounding == NEAREST_AWAY || (code & 1)) > half : rest && is_outward;
  if (code >= top) code = saturates || !(is_nearest || is_outward || exponent == 1024) ? top - 1 : top;
  return (u32)code | (u32)is_negative << (e + f);
}

HELPER f32 widen(u32 bits, int e, int f) {
  u32 nan = (1u << (e + f)) - 1, top = e == 4 ? nan : nan >> f << f, code = bits & nan;
  f32 scale = as_f32((u32)(255 - (1 << (e - 1))) << 23);
  f32 size =
      code < top ? as_f32(code << (23 - f)) * scale : as_f32(code == top && e != 4 ? 0x7F800000 : 0x7FFFFFFF);
  return as_f32(f32_bits(size) | (bits >> (e + f) & 1) << 31);
}

// These two are the commonest, and the processor has them.
#if defined(__aarch64__) || (defined(__F16C__) && defined(__clang__))
typedef union {
  __fp16 real;
  u16 bits;
} Half;
INLINE f32 from_f16(u16 bits) { return (Half){.bits = bits}.real; }
INLINE u16 to_f16(f32 x) { return x != x ? 0x7FFF : (Half){x}.bits; }
#elif defined(__F16C__)
typedef short Halves __attribute__((vector_size(16)));
typedef float Floats __attribute__((vector_size(16)));
INLINE f32 from_f16(u16 bits) { return __builtin_ia32_vcvtph2ps((Halves){(short)bits})[0]; }
INLINE u16 to_f16(f32 x) { return x != x ? 0x7FFF : __builtin_ia32_vcvtps2ph((Floats){x}, 0)[0]; }
#else
INLINE f32 from_f16(u16 bits) { return widen(bits, 5, 10); }
INLINE u16 to_f16(f32 x) { return narrow(x, 5, 10, NEAREST, 0); }
#endif

INLINE f32 from_bf16(u16 bits) { return as_f32((u32)bits << 16); }
INLINE u16 to_bf16(f32 x) { return x != x ? 0x7FFF : (f32_bits(x) + 0x7FFF + (f32_bits(x) >> 16 & 1)) >> 16; }

// The sum, with its last bit set if it is not exact. Rounding that again, to a narrower format and
// in any way, gives what rounding the exact sum would.
HELPER f64 sticky_sum(f64 a, f64 b, Rounding rounding) {
  f64 sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
  if (sum == 0 && rounding == DOWNWARD) return -(-a - b);
  if (!(error < 0 || error > 0) || (f64_bits(sum) & 1)) return sum;
  return as_f64(f64_bits(sum) + ((error > 0) == (sum > 0) ? 1 : -1));
}

// `x` as a float, without the general case's shifts.
HELPER f32 round_f32(f64 x, Rounding rounding) {
  f32 near = (f32)x;
  int is_over = rounding == TO_ZERO    ? __builtin_fabs(near) > __builtin_fabs(x)
                : rounding == DOWNWARD ? near > x
                                       : near < x;
  if (rounding == NEAREST || !is_over) return near;
  return as_f32(f32_bits(near) + (__builtin_fabs(near) > __builtin_fabs(x) ? -1 : 1));
}

// The two halves of a 64-bit integer, each exact as a double.
#define HIGH_PART(x) ((f64)((x) >> 32) * 4294967296.0)
#define LOW_PART(x) ((f64)(u32)(x))

INLINE f32 flush(f32 x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
INLINE u16 flush_f16(u16 bits) { return bits & 0x7C00 ? bits : bits & 0x8000; }
INLINE u16 flush_bf16(u16 bits) { return bits & 0x7F80 ? bits : bits & 0x8000; }
// `x` without its lower word, to which `carry` is first added. A subnormal becomes zero.
INLINE f64 upper_word(f64 x, u32 carry) {
  return __builtin_fabs(x) < 0x1p-1022 ? __builtin_copysign(0, x) : as_f64((f64_bits(x) + carry) >> 32 << 32);
}
INLINE f64 saturate(f64 x) { return x > 0 ? x < 1 ? x : 1 : 0; }
INLINE f64 relu(f64 x) { return x <= 0 ? 0 : x; }

// A NaN is passed over, and -0 is less than 0.
#define EXTREMES(type) \
  INLINE type min_##type(type a, type b) { \
    return a == b ? as_##type(type##_bits(a) | type##_bits(b)) : a < b || b != b ? a : b; \
  } \
  INLINE type max_##type(type a, type b) { \
    return a == b ? as_##type(type##_bits(a) & type##_bits(b)) : a > b || b != b ? a : b; \
  }
EXTREMES(f32) EXTREMES(f64)
