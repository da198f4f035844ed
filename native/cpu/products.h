// The numbers of the tensor cores, for mma in matrices.c and wgmma in warpgroups.c.
#pragma once

#include <string.h>

#include "runtime.h"

// A warp is eight groups of four lanes. Each group holds parts of one row, or in B of one column.
enum { GROUP_SIZE = 4, GROUP_COUNT = 8 };

// An integer format has no exponent.
static const struct {
  u8 bits;
  u8 exponent_bits;
  u8 fraction_bits;
} formats[] = {
    [F16] = {16, 5, 10},  [BF16] = {16, 8, 7}, [TF32] = {32, 8, 10}, [F32] = {32, 8, 23},
    [F64] = {64, 11, 52}, [E4M3] = {8, 4, 3},  [E5M2] = {8, 5, 2},   [S32] = {32, 0, 0},
    [S8] = {8, 0, 0},     [U8] = {8, 0, 0},    [S4] = {4, 0, 0},     [U4] = {4, 0, 0},
    [B1] = {1, 0, 0},
};

// Element number `index` of a packed array, whose elements have `bits` bits.
static inline u64 get_element(const void* data, u64 index, u32 bits) {
  if (bits < 8) {
    return ((const u8*)data)[index * bits / 8] >> index * bits % 8 & ((1 << bits) - 1);
  }
  if (bits == 16) {
    return ((const u16*)data)[index];
  }
  if (bits == 32) {
    return ((const u32*)data)[index];
  }
  u64 value = 0;
  memcpy(&value, (const u8*)data + index * bits / 8, bits / 8);
  return value;
}

// An element of less than a byte must have been zero.
static inline void put_element(void* data, u64 index, u32 bits, u64 value) {
  u8* first_byte = (u8*)data + index * bits / 8;
  if (bits < 8) {
    *first_byte |= value << index * bits % 8;
  } else {
    memcpy(first_byte, &value, bits / 8);
  }
}

// A number, with the exponent that a tensor core takes it to have. A subnormal is not normalised.
typedef struct {
  f64 value;
  int exponent;  // used only for the floats narrower than f64
} Term;

enum { EXPONENT_OF_ZERO = -10000 };

static inline Term decode(u64 bits, Format format) {
  int exponent_bits = formats[format].exponent_bits;
  int fraction_bits = formats[format].fraction_bits;
  if (format == F64) {
    return (Term){.value = as_f64(bits)};
  }
  if (!exponent_bits) {
    bool is_signed = format == S32 || format == S8 || format == S4;
    int unused_bits = 64 - formats[format].bits;
    return (Term){.value = is_signed ? (s64)(bits << unused_bits) >> unused_bits : (s64)bits};
  }
  if (format == TF32) {
    bits >>= F32_FRACTION_BITS - fraction_bits;
  }
  f32 value = exponent_bits == 8 ? as_f32(bits << (F32_FRACTION_BITS - fraction_bits))
                                 : widen(bits, exponent_bits, fraction_bits);
  int biased_exponent = bits >> fraction_bits & ((1 << exponent_bits) - 1);
  int bias = (1 << (exponent_bits - 1)) - 1;
  int exponent = value == 0 ? EXPONENT_OF_ZERO : MAX(biased_exponent, 1) - bias;
  return (Term){.value = value, .exponent = exponent};
}

// The bits of one element of D, from a row of A, a column of B and an element of C.
u64 dot_product(const MatrixOperation* operation, const Term* a, const Term* b, Term c);
