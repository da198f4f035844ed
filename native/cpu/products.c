// A tensor core's sums. They are formed as the hardware forms them, which is not as IEEE 754 does,
// so that results can match a GPU's to the bit.
#include "products.h"

#include <math.h>

static u32 round_to_f16(f64 x) {
  return narrow(x, F16_EXPONENT_BITS, F16_FRACTION_BITS, NEAREST, false);
}

// One step of a dot product: `c` and `count` products are cut toward zero to multiples of one unit,
// which the largest of them sets, and are then added exactly. `result` is F16 or F32.
static u32 add_products(const MatrixOperation* operation, const Term* a, const Term* b, u32 count,
                        Term c, Format result) {
  int max_exponent = c.exponent;
  f64 sum = c.value;
  for (u32 k = 0; k < count; ++k) {
    max_exponent = MAX(a[k].exponent + b[k].exponent, max_exponent);
    sum += a[k].value * b[k].value;
  }
  // That plain sum stands if it is infinite or NaN, or if every term is zero.
  if (isfinite(sum) && max_exponent > EXPONENT_OF_ZERO / 2) {
    f64 scale = as_f64((u64)(F64_BIAS + operation->precision - max_exponent) << F64_FRACTION_BITS);
    s64 units = (s64)(c.value * scale);
    for (u32 k = 0; k < count; ++k) {
      units += (s64)(a[k].value * b[k].value * scale);
    }
    sum = units / scale;
  }
  if (result == F16) {
    return round_to_f16(sum);
  }
  if (isnan(sum)) {
    return F32_NAN;
  }
  // It is rounded toward zero, except that an overflow gives infinity.
  u32 bits = f32_bits(fabs(sum) >= 0x1p128 ? (f32)sum : round_f32(sum, TO_ZERO));
  if (operation->precision < F32_FRACTION_BITS) {  // the sum keeps no more bits than its terms
    bits &= ~0u << (F32_FRACTION_BITS - operation->precision);
  }
  return bits;
}

// A GPU with no such instruction for fp8 takes the lower pair of each register as halves, and then
// the upper pair. Only then does it add `c`, as any sum is added. `k` is at most 32.
static u32 add_through_halves(const MatrixOperation* operation, const Term* a, const Term* b,
                              Term c, Format result) {
  u32 count = operation->k / 2;
  Term sum = {.exponent = EXPONENT_OF_ZERO};
  for (u32 pair = 0; pair < 2; ++pair) {
    Term a_halves[16];
    Term b_halves[16];
    for (u32 i = 0; i < count; ++i) {
      u32 k = i / 2 * 4 + 2 * pair + i % 2;
      a_halves[i] = decode(to_f16(a[k].value), F16);
      b_halves[i] = decode(to_f16(b[k].value), F16);
    }
    sum = decode(add_products(operation, a_halves, b_halves, count, sum, result), result);
  }
  f64 total = sum.value + c.value;
  if (result == F16) {
    return round_to_f16(total);
  }
  return isnan(total) ? F32_NAN : f32_bits((f32)total);
}

u64 dot_product(const MatrixOperation* operation, const Term* a, const Term* b, Term c) {
  Format source = operation->formats[MATRIX_A];
  Format result = operation->formats[MATRIX_D];
  if (source == F64) {
    f64 sum = c.value;
    for (u32 k = 0; k < operation->k; ++k) {
      sum = rounded(FUSED_MULTIPLY_ADD, operation->rounding, a[k].value, b[k].value, sum);
    }
    return f64_bits(sum);
  }
  if (!formats[source].exponent_bits) {  // integers, whose sums are exact in a double
    f64 sum = c.value;
    for (u32 k = 0; k < operation->k; ++k) {
      sum += operation->is_xor ? a[k].value != b[k].value : a[k].value * b[k].value;
    }
    return (u32)(s64)(operation->saturates ? CLAMP(sum, -0x1p31, 0x1p31 - 1) : sum);
  }
  if (operation->is_through_halves) {
    return add_through_halves(operation, a, b, c, result);
  }
  u32 bits = 0;
  for (u32 k = 0; k < operation->k; k += operation->step) {
    u32 count = MIN(operation->k - k, operation->step);
    bits = add_products(operation, a + k, b + k, count, c, result);
    c = decode(bits, result);
  }
  return bits;
}
