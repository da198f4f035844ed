// The macros and integer helpers that translated code is written in.
//
// The macros rely on the names in a translated function: `b` is the block, `t` the thread, and
// `windows` the block's windows. The code is compiled with -fwrapv, so signed integers wrap.
#include "dll.h"
#include "numbers.h"

static const Runtime* rt;

#ifdef __FMA__
#define NEEDS_FMA 1
#else
#define NEEDS_FMA 0
#endif

// A frame of saved registers is aligned to 8 bytes only.
typedef unsigned __int128 b128 __attribute__((aligned(8)));
typedef u64 u128 __attribute__((vector_size(16)));
typedef u64 u256 __attribute__((vector_size(32)));

// ---- Checks

// Out of line and cold, so that a hot loop has only the comparison.
static __attribute__((noinline, cold, unused)) void check(Block* b, Thread* t, u32 number,
                                                          u64 address) {
  rt->check(b, t, number, address);
}

// Check `number` of the program, for an alignment of 1 << `shift` bytes.
#define CHECK(number, window, shift, address)                              \
  do {                                                                     \
    if (UNLIKELY(aligned_steps((address) - windows[window].base, shift) >= \
                 windows[window].count)) {                                 \
      check(b, t, number, address);                                        \
    }                                                                      \
  } while (0)

// The same for `span` bytes at `offset` in a range of the thread's stack, which has `size` bytes.
#define CHECK_LOCAL(number, span, shift, offset, size)                           \
  do {                                                                           \
    if (UNLIKELY((size) < (span) ||                                              \
                 aligned_steps(offset, shift) > ((size) - (span)) >> (shift))) { \
      rt->fail_locally(b, t, number, offset, size);                              \
    }                                                                            \
  } while (0)

// Lets the runtime look for Ctrl-C whenever the 16-bit `counter` wraps.
#define CHECK_INTERRUPT(counter)    \
  do {                              \
    ++(counter);                    \
    if (UNLIKELY((counter) == 0)) { \
      rt->check_interrupt(b);       \
    }                               \
  } while (0)

// ---- The accumulators of wgmma. See accumulators.py.

// Call the first before an accumulator is copied or overwritten, and the second before any other
// use.
#define LAND_PRODUCTS(group)                       \
  do {                                             \
    if (UNLIKELY((group) > t->awaited_products)) { \
      rt->land_products(b, t, group);              \
    }                                              \
  } while (0)

#define USE_PRODUCT(group, site)                   \
  do {                                             \
    if (UNLIKELY((group) > t->awaited_products)) { \
      rt->use_product(b, t, group, site);          \
    }                                              \
  } while (0)

// ---- Atomics

// Call this before an atomic of up to a word, which would turn `value` into `update`. That is an
// expression in the variable `old`.
#define CHECK_OVERHANG(site, old, value, update)                   \
  do {                                                             \
    if (UNLIKELY(t->overhang)) {                                   \
      old = (value);                                               \
      rt->check_overhang(b, t, site, old ^ (typeof(old))(update)); \
    }                                                              \
  } while (0)

// Replaces `*pointer` by `update`, an expression in the variable `old`, which is left with the
// value that was replaced.
#define ATOMIC(type, pointer, old, update)                                                      \
  do {                                                                                          \
    type updated;                                                                               \
    old = __atomic_load_n((type*)(pointer), __ATOMIC_RELAXED);                                  \
    do {                                                                                        \
      updated = (update);                                                                       \
    } while (!__atomic_compare_exchange_n((type*)(pointer), &old, updated, 1, __ATOMIC_ACQ_REL, \
                                          __ATOMIC_RELAXED));                                   \
  } while (0)

// The same for 16 bytes, for which the `__atomic` built-ins would need libatomic.
#define WIDE_ATOMIC(type, pointer, old, update)                                       \
  do {                                                                                \
    type seen = 0;                                                                    \
    do {                                                                              \
      old = seen;                                                                     \
      seen = __sync_val_compare_and_swap((unsigned __int128*)(pointer), old, update); \
    } while (seen != old);                                                            \
  } while (0)

// ---- redux of floats

// A negative float's other bits grow as it falls. To flip them, or flip them back:
INLINE u32 flip_if_negative(u32 bits) { return bits >> 31 ? bits ^ 0x7FFFFFFF : bits; }

// An s32 that is ordered as the floats are, with -0 below +0, and every NaN at one end.
INLINE u32 key_of_f32(f32 x, int is_nan_largest) {
  if (x != x) {
    return is_nan_largest ? 0x7FFFFFFF : 0x80000000;
  }
  return flip_if_negative(f32_bits(x));
}

INLINE f32 f32_of_key(u32 key) {
  f32 x = as_f32(flip_if_negative(key));
  return x != x ? as_f32(F32_NAN) : x;
}

// ---- Bits

// brev
HELPER u64 reverse_bits(u64 x) {
  x = __builtin_bswap64(x);
  x = (x & 0x0F0F0F0F0F0F0F0F) << 4 | (x >> 4 & 0x0F0F0F0F0F0F0F0F);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  return (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
}

// popc. The built-in would need libgcc, on a processor that has no such instruction.
HELPER u32 count_bits(u64 x) {
  x -= x >> 1 & 0x5555555555555555;
  x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
  return ((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56;
}

// A mask of the lowest `count` bits.
INLINE u64 low_bits(u32 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

// bfind: the position of the highest set bit, or ~0 if there is none.
INLINE u32 highest_bit(u64 x) { return x ? 63 - __builtin_clzll(x) : ~0u; }

// bfe, of an `x` that has `bits` bits. The field may reach past them.
INLINE u64 extract_bits(u64 x, u32 start, u32 length, u32 bits, int is_signed) {
  u32 taken = start >= bits ? 0 : MIN(length, bits - start);
  u32 sign_position = MIN(start + length - 1, bits - 1);
  int is_negative = is_signed && length && (x >> sign_position & 1);
  u64 field = taken ? x >> start & low_bits(taken) : 0;
  return field | (is_negative ? ~low_bits(taken) : 0);
}

// bfi
INLINE u64 insert_bits(u64 field, u64 x, u32 start, u32 length) {
  if (start >= 64) {
    return x;
  }
  return (x & ~(low_bits(length) << start)) | (field & low_bits(length)) << start;
}

// The low three bits of `nibble` pick one of `bytes`. Its fourth asks for that byte's sign instead.
INLINE u32 pick_byte(u64 bytes, u32 nibble) {
  s8 byte = bytes >> 8 * (nibble & 7);
  return (u8)(byte >> (nibble & 8 ? 7 : 0));
}

// prmt: each of the four low nibbles of `selector` picks a byte of the result.
INLINE u32 permute(u32 low, u32 high, u32 selector) {
  u64 bytes = (u64)high << 32 | low;
  return pick_byte(bytes, selector) | pick_byte(bytes, selector >> 4) << 8 |
         pick_byte(bytes, selector >> 8) << 16 | pick_byte(bytes, selector >> 12) << 24;
}

// fns: the position of set bit number `offset`, counted up or down from `base`; or ~0.
HELPER u32 nth_set_bit(u32 mask, u32 base, s32 offset) {
  if (offset == 0) {
    return base < 32 && (mask >> base & 1) ? base : ~0u;
  }
  s32 step = offset > 0 ? 1 : -1;
  for (u32 position = base; position < 32; position += step) {
    if (mask >> position & 1) {
      offset -= step;
      if (offset == 0) {
        return position;
      }
    }
  }
  return ~0u;
}
