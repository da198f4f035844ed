// What translated code is written in. `b` is always the block, and `t` the thread.
#include "numbers.h"

static const Runtime* rt;

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, least, most) MIN(MAX(x, least), most)

#ifdef __FMA__
#define NEEDS_FMA 1
#else
#define NEEDS_FMA 0
#endif

typedef unsigned __int128 b128 __attribute__((aligned(8)));  // as a frame of saved registers is
typedef u64 u128 __attribute__((vector_size(16)));
typedef u64 u256 __attribute__((vector_size(32)));

// Rotating puts a misaligned address's low bits on top, so one comparison finds both faults.
INLINE u64 steps(u64 distance, int shift) { return distance >> shift | distance << (-shift & 63); }

static __attribute__((noinline, cold, unused)) void check(Block* b, Thread* t, u32 number, u64 address) {
  rt->check(b, t, number, address);
}

#define CHECK(number, window, shift, address) \
  if (UNLIKELY(steps((address) - windows[window].base, shift) >= windows[window].count)) \
  check(b, t, number, address)

// `offset` is from the start of `size` bytes of the thread's own stack.
#define CHECK_LOCAL(number, span, shift, offset, size) \
  if (UNLIKELY((size) < (span) || steps(offset, shift) > ((size) - (span)) >> (shift))) \
  rt->fail_locally(b, t, number, offset, size)

// A loop lets the runtime look for Ctrl-C now and then.
#define POLL(turns) \
  if (UNLIKELY(!++turns)) rt->poll(b)

#define ATOMIC(type, pointer, old, update) \
  do { \
    type updated; \
    old = __atomic_load_n((type*)(pointer), __ATOMIC_RELAXED); \
    do updated = (update); \
    while (!__atomic_compare_exchange_n((type*)(pointer), &old, updated, 1, __ATOMIC_ACQ_REL, \
                                        __ATOMIC_RELAXED)); \
  } while (0)

// The `__atomic` built-ins would need libatomic for 16 bytes.
#define WIDE_ATOMIC(type, pointer, old, update) \
  for (type seen = 0; \
       old = seen, (seen = __sync_val_compare_and_swap((unsigned __int128*)(pointer), old, update)) != old;)

HELPER u64 reverse_bits(u64 x) {
  x = __builtin_bswap64(x);
  x = (x & 0x0F0F0F0F0F0F0F0F) << 4 | (x >> 4 & 0x0F0F0F0F0F0F0F0F);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  return (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
}

// The built-in would need libgcc, on a processor that has no such instruction.
HELPER u32 count_bits(u64 x) {
  x -= x >> 1 & 0x5555555555555555;
  x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
  return ((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56;
}

INLINE u64 low_bits(u32 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }
INLINE u32 highest_bit(u64 x) { return x ? 63 - __builtin_clzll(x) : ~0u; }

// `x` has `bits` bits.
INLINE u64 extract_bits(u64 x, u32 start, u32 length, u32 bits, int is_signed) {
  u32 taken = start >= bits ? 0 : MIN(length, bits - start);
  int is_negative = is_signed && length && (x >> MIN(start + length - 1, bits - 1) & 1);
  return (taken ? x >> start & low_bits(taken) : 0) | (is_negative ? ~low_bits(taken) : 0);
}

INLINE u64 insert_bits(u64 field, u64 x, u32 start, u32 length) {
  return start >= 64 ? x : (x & ~(low_bits(length) << start)) | (field & low_bits(length)) << start;
}

// Each nibble of `selector` picks a byte, or with its top bit that byte's sign.
INLINE u32 permute(u32 low, u32 high, u32 selector) {
  u64 bytes = (u64)high << 32 | low;
#define PICK(n) \
  (u32)(u8)((s8)(bytes >> 8 * (selector >> 4 * n & 7)) >> (selector >> 4 * n & 8 ? 7 : 0)) << 8 * n
  return PICK(0) | PICK(1) | PICK(2) | PICK(3);
}

HELPER u32 nth_set_bit(u32 mask, u32 base, s32 offset) {
  if (!offset) return base < 32 && (mask >> base & 1) ? base : ~0u;
  for (s32 step = offset > 0 ? 1 : -1; base < 32; base += step)
    if ((mask >> base & 1) && !(offset -= step)) return base;
  return ~0u;
}
