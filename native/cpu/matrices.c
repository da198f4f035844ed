// Tensor cores. Each lane's part of a matrix lies in its `exchange`, as the PTX ISA lays out `mma`.
// `wmma` leaves its layout open, and gets the same one.
#include <math.h>
#include <string.h>

#include "runtime.h"

// The largest matrix: 16 x 256 single bits.
enum { MOST_ELEMENTS = 4096 };

// The bits of each format; and of a float's exponent and fraction.
static const struct {
  u8 bits, exponent, fraction;
} formats[] = {
    [F16] = {16, 5, 10}, [BF16] = {16, 8, 7}, [TF32] = {32, 8, 10}, [F32] = {32, 8, 23}, [F64] = {64, 11, 52},
    [E4M3] = {8, 4, 3},  [E5M2] = {8, 5, 2},  [S32] = {32, 0, 0},   [S8] = {8, 0, 0},    [U8] = {8, 0, 0},
    [S4] = {4, 0, 0},    [U4] = {4, 0, 0},    [B1] = {1, 0, 0},
};

typedef struct {
  u32 row, column;
} Place;

// Where a lane's element number `at` lies. A lane with more words than it needs has its part twice.
static inline Place place_of(const Matrices* shape, Role role, u32 bits, u32 lane, u32 at) {
  u32 group = lane / 4, member = lane % 4, down = shape->m / 8;
  if (role == MATRIX_C)
    return (Place){group + 8 * (at / 2 % down), 8 * (at / 2 / down) + 2 * member + at % 2};
  u32 each = bits < 32 ? 32 / bits : 1, word = at / each, deep = shape->k / (4 * each),
      k = member * each + at % each;
  if (role == MATRIX_A) return (Place){group + 8 * (word % down), k + 4 * each * (word / down % deep)};
  return (Place){k + 4 * each * (word % deep), group + 8 * (word / deep % (shape->n / 8))};
}

static inline u64 get(const void* data, u64 at, u32 bits) {
  u64 value = 0;
  if (bits < 8) return ((const u8*)data)[at * bits / 8] >> at * bits % 8 & ((1 << bits) - 1);
  return bits == 16   ? ((const u16*)data)[at]
         : bits == 32 ? ((const u32*)data)[at]
                      : (memcpy(&value, (const u8*)data + at * bits / 8, bits / 8), value);
}

// One of less than a byte must have been zero.
static inline void put(void* data, u64 at, u32 bits, u64 value) {
  if (bits < 8) ((u8*)data)[at * bits / 8] |= value << at * bits % 8;
  else memcpy((u8*)data + at * bits / 8, &value, bits / 8);
}

// A number, with the exponent that the tensor core takes it to have.
typedef struct {
  f64 value;
  int exponent;
} Term;

enum { NO_EXPONENT = -10000 };

static inline Term term_of(u64 bits, Format format) {
  int e = formats[format].exponent, f = formats[format].fraction, size = formats[format].bits;
  if (format == F64) return (Term){as_f64(bits), 0};
  if (!e)
    return (Term){
        format == S32 || format == S8 || format == S4 ? (s64)(bits << (64 - size)) >> (64 - size) : (s64)bits,
        0};
  if (format == TF32) bits >>= 13;
  int field = bits >> f & ((1 << e) - 1);
  f32 value = e == 8 ? as_f32(bits << (23 - f)) : widen(bits, e, f);
  return (Term){value, value == 0 ? NO_EXPONENT : (field ? field : 1) - ((1 << (e - 1)) - 1)};
}

// The products and `c` are cut toward zero to multiples of one unit, and then added exactly.
static u32 add_products(const Matrices* shape, const Term* a, const Term* b, u32 count, Term c,
                        Format result) {
  int largest = c.exponent;
  f64 plain = c.value;
  for (u32 k = 0; k < count; ++k) {
    if (a[k].exponent + b[k].exponent > largest) largest = a[k].exponent + b[k].exponent;
    plain += a[k].value * b[k].value;
  }
  if (isfinite(plain) && largest > NO_EXPONENT / 2) {
    f64 units = as_f64((u64)(1023 + shape->precision - largest) << 52);
    s64 sum = (s64)(c.value * units);
    for (u32 k = 0; k < count; ++k) sum += (s64)(a[k].value * b[k].value * units);
    plain = sum / units;
  }
  if (result == F16) return narrow(plain, 5, 10, NEAREST, 0);
  if (plain != plain) return 0x7FFFFFFF;
  u32 bits = f32_bits(fabs(plain) >= 0x1p128 ? (f32)plain : round_f32(plain, TO_ZERO));
  // The sum keeps no more bits than its terms.
  return shape->precision < 23 ? bits & ~0u << (23 - shape->precision) : bits;
}

// A GPU with no such instruction for fp8 takes the lower pair of each register as halves, and then
// the upper pair. Only then does it add `c`, as any sum is added.
static u32 add_through_halves(const Matrices* shape, const Term* a, const Term* b, Term c, Format result) {
  Term halves[2][16], sum = {0, NO_EXPONENT};
  for (u32 pair = 0; pair < 2; ++pair) {
    for (u32 at = 0; at < shape->k / 2u; ++at) {
      u32 k = at / 2 * 4 + 2 * pair + at % 2;
      halves[0][at] = term_of(to_f16(a[k].value), F16), halves[1][at] = term_of(to_f16(b[k].value), F16);
    }
    sum = term_of(add_products(shape, halves[0], halves[1], shape->k / 2, sum, result), result);
  }
  f64 total = sum.value + c.value;
  return result == F16    ? narrow(total, 5, 10, NEAREST, 0)
         : total != total ? 0x7FFFFFFF
                          : f32_bits((f32)total);
}

static u64 dot(const Matrices* shape, const Term* a, const Term* b, Term c) {
  Format kind = shape->formats[0], result = shape->formats[3];
  f64 sum = c.value;
  if (kind == F64) {
    for (u32 k = 0; k < shape->k; ++k)
      sum = rounded(FUSED_MULTIPLY_ADD, shape->rounding, a[k].value, b[k].value, sum);
    return f64_bits(sum);
  }
  if (!formats[kind].exponent) {
    for (u32 k = 0; k < shape->k; ++k)
      sum += shape->is_xor ? a[k].value != b[k].value : a[k].value * b[k].value;
    return (u32)(s64)(shape->saturates ? fmin(fmax(sum, -0x1p31), 0x1p31 - 1) : sum);
  }
  if (shape->is_through_halves) return add_through_halves(shape, a, b, c, result);
  u32 bits = 0;
  for (u32 k = 0; k < shape->k; k += shape->step) {
    bits =
        add_products(shape, a + k, b + k, shape->k - k < shape->step ? shape->k - k : shape->step, c, result);
    c = term_of(bits, result);
  }
  return bits;
}

static void multiply(Thread* lanes) {
  const Matrices* shape = lanes->matrices;
  Term terms[3][MOST_ELEMENTS];  // the rows of a, the columns of b, and the rows of c
  for (u32 role = MATRIX_A, start = 0; role <= MATRIX_C; start += shape->registers[role++]) {
    u32 bits = formats[shape->formats[role]].bits;
    for (u32 at = 0; at < shape->registers[role] * 32 / bits; ++at) {
      Place first = place_of(shape, role, bits, 0, at), next = place_of(shape, role, bits, 1, at);
      u32 length = role == MATRIX_C ? shape->n : shape->k,
          step = next.row + next.column - first.row - first.column;
      Term* own = &terms[role][role == MATRIX_B ? first.column * length + first.row
                                                : first.row * length + first.column];
      for (u32 lane = 0; lane < 32; ++lane)
        own[lane / 4 * length + lane % 4 * step] =
            term_of(get(lanes[lane].exchange + start, at, bits), shape->formats[role]);
    }
  }
  u32 bits = formats[shape->formats[3]].bits;
  for (u32 at = 0; at < shape->registers[3] * 32 / bits; ++at) {
    Place first = place_of(shape, MATRIX_C, bits, 0, at);
    for (u32 lane = 0; lane < 32; ++lane) {
      u32 row = first.row + lane / 4, column = first.column + lane % 4 * 2;
      u64 value = dot(shape, &terms[MATRIX_A][row * shape->k], &terms[MATRIX_B][column * shape->k],
                      terms[MATRIX_C][row * shape->n + column]);
      put(lanes[lane].exchange, at, bits, value);
    }
  }
}

static u64 address_of(const Thread* thread) { return thread->exchange[0] | (u64)thread->exchange[1] << 32; }

// After the address comes the stride, in elements, and then what is to be stored.
static void move_fragment(Block* block, Thread* thread, bool stores) {
  const Matrices* shape = thread->matrices;
  u32 bits = formats[shape->formats[0]].bits, stride = thread->exchange[2],
      own[8] __attribute__((aligned(8))) = {0};
  u64 start = address_of(thread);
  if (start % 16 || stride * bits % 128)
    fault(block, thread, thread->site,
          "a fragment's address, %#llx, and its stride of %u elements must be multiples of 16 bytes", start,
          stride);
  if (stores) memcpy(own, thread->exchange + 3, sizeof own);
  for (u32 at = 0; at < shape->registers[0] * 32 / bits; ++at) {
    Place place = place_of(shape, shape->role, bits, thread->index % 32, at);
    u64 offset = (shape->is_transposed ? (u64)place.column * stride + place.row
                                       : (u64)place.row * stride + place.column) *
                 bits;
    u8* element = checked(block, thread, thread->check, start + offset / 8);
    if (stores) put(element, 0, bits, get(own, at, bits));
    else put(own, at, bits, get(element, offset % 8 / bits, bits));
  }
  memcpy(thread->exchange, own, sizeof own);
}

// Eight lanes give the addresses of an 8 x 8 matrix's rows, and each lane holds two of its elements.
static void move_rows(Block* block, Thread* lanes, bool stores) {
  const Matrices* shape = lanes->matrices;
  u16* rows[32];
  for (u32 row = 0; row < 8u * shape->registers[0]; ++row)
    rows[row] = (u16*)checked(block, &lanes[row], lanes[row].check, address_of(&lanes[row]));
  for (u32 lane = 0; lane < 32; ++lane)
    for (u32 at = 0; at < 2u * shape->registers[0]; ++at) {
      u32 row = lane / 4, column = lane % 4 * 2 + at % 2;
      u16* element = shape->is_transposed ? &rows[at / 2 * 8 + column][row] : &rows[at / 2 * 8 + row][column];
      if (stores) *element = ((u16*)(lanes[lane].exchange + 2))[at];
      else ((u16*)lanes[lane].exchange)[at] = *element;
    }
}

static void transpose(Thread* lanes) {
  u16 matrix[64];
  for (u32 lane = 0; lane < 32; ++lane) memcpy(&matrix[2 * lane], lanes[lane].exchange, 4);
  for (u32 at = 0; at < 64; ++at) ((u16*)lanes[at / 2].exchange)[at % 2] = matrix[at % 8 * 8 + at / 8];
}

void operate_on_matrices(Block* block, Thread* lanes) {
  Operation operation = lanes->operation;
  if (operation == MULTIPLY_MATRICES) return multiply(lanes);
  if (operation == TRANSPOSE_MATRIX) return transpose(lanes);
  if (operation == LOAD_MATRIX || operation == STORE_MATRIX)
    move_rows(block, lanes, operation == STORE_MATRIX);
  else
    for (u32 lane = 0; lane < 32; ++lane) move_fragment(block, &lanes[lane], operation == STORE_FRAGMENT);
  // Each lane's access is the whole warp's.
  if (block->is_sanitized)
    settle_writes(resident_of(block)), watch_warp_sync(resident_of(block), lanes->index / 32, ~0u);
}
