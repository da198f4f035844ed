// The arithmetic that translated code and the runtime share: mostly, the floating-point formats and
// roundings that C lacks. All of it assumes that the host rounds to nearest and keeps subnormals.
#pragma once

#include "abi.h"

#define INLINE static inline __attribute__((always_inline, unused))
#define HELPER static inline __attribute__((unused))

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)

// `distance` in steps of 1 << `shift` bytes. Rotating puts a misaligned distance's low bits on top,
// so one comparison with a bound finds both faults.
INLINE u64 aligned_steps(u64 distance, int shift) {
  return distance >> shift | distance << (-shift & 63);
}

// ---- Floats as bits

enum { F32_FRACTION_BITS = 23, F64_FRACTION_BITS = 52, F64_BIAS = 1023 };
enum { F16_EXPONENT_BITS = 5, F16_FRACTION_BITS = 10, E4M3_EXPONENT_BITS = 4 };

// The NaNs are the ones that a GPU makes. bfloat16 has the same as f16.
enum { F32_INFINITY = 0x7F800000, F32_NAN = 0x7FFFFFFF, F16_NAN = 0x7FFF };

typedef union {
  f32 real;
  u32 bits;
} Single;

typedef union {
  f64 real;
  u64 bits;
} Double;

INLINE u32 f32_bits(f32 x) { return (Single){.real = x}.bits; }
INLINE u64 f64_bits(f64 x) { return (Double){.real = x}.bits; }
INLINE f32 as_f32(u32 x) { return (Single){.bits = x}.real; }
INLINE f64 as_f64(u64 x) { return (Double){.bits = x}.real; }

// ---- Narrow formats, of up to 8 bits of exponent. A `code` is an encoding without its sign.

INLINE u32 nan_code(int exponent_bits, int fraction_bits) {
  return (1u << (exponent_bits + fraction_bits)) - 1;
}

// The code after that of the largest finite value. It is infinity, or in e4m3, which has none, NaN.
INLINE u32 overflow_code(int exponent_bits, int fraction_bits) {
  u32 nan = nan_code(exponent_bits, fraction_bits);
  return exponent_bits == E4M3_EXPONENT_BITS ? nan : nan >> fraction_bits << fraction_bits;
}

// The encoding of `x`, rounded once. If it `saturates`, even infinity becomes a finite value.
HELPER u32 narrow(f64 x, int exponent_bits, int fraction_bits, Rounding rounding, int saturates) {
  if (x != x) {
    return nan_code(exponent_bits, fraction_bits);
  }
  u64 bits = f64_bits(x);
  int is_negative = bits >> 63;
  int exponent = (int)(bits >> F64_FRACTION_BITS & 0x7FF) - F64_BIAS;
  u64 leading_one = (u64)(exponent > -F64_BIAS) << F64_FRACTION_BITS;
  u64 significand = (bits & ((1ull << F64_FRACTION_BITS) - 1)) | leading_one;

  // Cut toward zero. The significand's leading one carries into the exponent's field.
  int min_exponent = 2 - (1 << (exponent_bits - 1));
  int dropped = F64_FRACTION_BITS - fraction_bits;
  u64 code = 0;
  if (exponent < min_exponent) {
    dropped = MIN(dropped + min_exponent - exponent, 60);  // more would round the same way
  } else {
    code = (u64)(exponent - min_exponent) << fraction_bits;
  }
  code += significand >> dropped;

  u64 half = 1ull << (dropped - 1);
  u64 remainder = significand & (2 * half - 1);
  int is_nearest = rounding == NEAREST;
  int is_away_from_zero = rounding == (is_negative ? DOWNWARD : UPWARD);
  if (is_nearest) {
    int tie_goes_up = code & 1;
    code += remainder + tie_goes_up > half;
  } else {
    code += remainder && is_away_from_zero;
  }

  u32 overflow = overflow_code(exponent_bits, fraction_bits);
  if (code >= overflow) {
    int is_infinite = exponent == F64_BIAS + 1;
    int overflows = !saturates && (is_nearest || is_away_from_zero || is_infinite);
    code = overflows ? overflow : overflow - 1;
  }
  return (u32)code | (u32)is_negative << (exponent_bits + fraction_bits);
}

// The value of an encoding, which is exact.
HELPER f32 widen(u32 bits, int exponent_bits, int fraction_bits) {
  u32 code = bits & nan_code(exponent_bits, fraction_bits);
  u32 overflow = overflow_code(exponent_bits, fraction_bits);
  f32 magnitude;
  if (code < overflow) {
    // Multiplying corrects the exponent's bias, and normalises a subnormal.
    f32 scale = as_f32((u32)(255 - (1 << (exponent_bits - 1))) << F32_FRACTION_BITS);
    magnitude = as_f32(code << (F32_FRACTION_BITS - fraction_bits)) * scale;
  } else {
    int is_infinite = code == overflow && exponent_bits != E4M3_EXPONENT_BITS;
    magnitude = as_f32(is_infinite ? F32_INFINITY : F32_NAN);
  }
  u32 sign = bits >> (exponent_bits + fraction_bits) & 1;
  return as_f32(f32_bits(magnitude) | sign << 31);
}

// Conversions of f16, to nearest, are the commonest. Most processors have instructions for them.
#if defined(__aarch64__) || (defined(__F16C__) && defined(__clang__))
typedef union {
  __fp16 real;
  u16 bits;
} Half;
INLINE f32 from_f16(u16 bits) { return (Half){.bits = bits}.real; }
INLINE u16 to_f16(f32 x) { return x != x ? F16_NAN : (Half){.real = x}.bits; }
#elif defined(__F16C__)
typedef short Halves __attribute__((vector_size(16)));
typedef float Floats __attribute__((vector_size(16)));
INLINE f32 from_f16(u16 bits) { return __builtin_ia32_vcvtph2ps((Halves){(short)bits})[0]; }
INLINE u16 to_f16(f32 x) { return x != x ? F16_NAN : __builtin_ia32_vcvtps2ph((Floats){x}, 0)[0]; }
#else
INLINE f32 from_f16(u16 bits) { return widen(bits, F16_EXPONENT_BITS, F16_FRACTION_BITS); }
INLINE u16 to_f16(f32 x) { return narrow(x, F16_EXPONENT_BITS, F16_FRACTION_BITS, NEAREST, 0); }
#endif

INLINE f32 from_bf16(u16 bits) { return as_f32((u32)bits << 16); }

// Adding just under half a step, and one more if the result would be odd, rounds ties to even.
INLINE u16 to_bf16(f32 x) {
  return x != x ? F16_NAN : (f32_bits(x) + 0x7FFF + (f32_bits(x) >> 16 & 1)) >> 16;
}

// cvt.rna.tf32, by ptxas's steps. They keep only a NaN's upper bits, which may leave infinity.
INLINE u32 to_tf32_away(f32 x, int saturates) {
  enum { STEP = 1 << 13 };
  u32 bits = f32_bits(x);
  if (__builtin_isfinite(x)) {
    bits += STEP / 2;
  }
  bits -= bits % STEP;
  if (saturates && !__builtin_isfinite(as_f32(bits))) {
    bits -= STEP;
  }
  return bits;
}

// ---- Directed rounding

// The sum, rounded to odd: its last bit is set if it is not exact. Rounding that again, to a
// narrower format and in any mode, gives what rounding the exact sum would.
HELPER f64 sticky_sum(f64 a, f64 b, Rounding rounding) {
  f64 sum = a + b;
  f64 part_of_b = sum - a;
  f64 error =
      (a - (sum - part_of_b)) + (b - part_of_b);  // Knuth's TwoSum. NaN if `sum` is infinite
  if (sum == 0 && rounding == DOWNWARD) {
    return -(-a - b);  // in this mode, x - x is -0
  }
  int is_inexact = error < 0 || error > 0;
  if (!is_inexact || (f64_bits(sum) & 1)) {
    return sum;
  }
  return as_f64(f64_bits(sum) + ((error > 0) == (sum > 0) ? 1 : -1));
}

// `x` as an f32. It is faster than `narrow`.
HELPER f32 round_f32(f64 x, Rounding rounding) {
  f32 nearest = (f32)x;
  int has_grown = __builtin_fabs(nearest) > __builtin_fabs(x);
  int is_on_wrong_side;
  switch (rounding) {
    case TO_ZERO: is_on_wrong_side = has_grown; break;
    case DOWNWARD: is_on_wrong_side = nearest > x; break;
    case UPWARD: is_on_wrong_side = nearest < x; break;
    default: return nearest;
  }
  if (!is_on_wrong_side) {
    return nearest;
  }
  return as_f32(f32_bits(nearest) + (has_grown ? -1 : 1));
}

// The two halves of a 64-bit integer, each exact as a double.
#define HIGH_PART(x) ((f64)((x) >> 32) * 0x1p32)
#define LOW_PART(x) ((f64)(u32)(x))

// ---- Modifiers

// .ftz: a subnormal becomes a zero of its sign.
INLINE f32 flush(f32 x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
INLINE u16 flush_f16(u16 bits) { return bits & 0x7C00 ? bits : bits & 0x8000; }
INLINE u16 flush_bf16(u16 bits) { return bits & 0x7F80 ? bits : bits & 0x8000; }

// `x` without its lower word, to which `carry` is first added. A subnormal becomes zero.
INLINE f64 upper_word(f64 x, u32 carry) {
  if (__builtin_fabs(x) < 0x1p-1022) {
    return __builtin_copysign(0, x);
  }
  return as_f64((f64_bits(x) + carry) >> 32 << 32);
}

// .sat makes a NaN 0, and .relu keeps it.
INLINE f64 saturate(f64 x) { return x > 0 ? MIN(x, 1) : 0; }
INLINE f64 relu(f64 x) { return x <= 0 ? 0 : x; }

// PTX's min and max pass over a NaN, and take -0 to be less than 0.
#define DEFINE_MIN_AND_MAX(type)                         \
  INLINE type min_##type(type a, type b) {               \
    if (a == b) {                                        \
      return as_##type(type##_bits(a) | type##_bits(b)); \
    }                                                    \
    return a < b || b != b ? a : b;                      \
  }                                                      \
  INLINE type max_##type(type a, type b) {               \
    if (a == b) {                                        \
      return as_##type(type##_bits(a) & type##_bits(b)); \
    }                                                    \
    return a > b || b != b ? a : b;                      \
  }
DEFINE_MIN_AND_MAX(f32)
DEFINE_MIN_AND_MAX(f64)
