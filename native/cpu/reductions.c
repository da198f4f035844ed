// What cp.reduce.async.bulk and red.async do to each element. Other workers may do so at once.
#include <string.h>

#include "tma.h"

static bool is_float(ElementType type) { return type >= TMA_F16; }

bool can_reduce(Reduction reduction, ElementType type) {
  bool is_word = type >= TMA_U32 && type <= TMA_S64;
  switch (reduction) {
    case TMA_OVERWRITE: return true;
    case TMA_ADD: return is_word || is_float(type);
    case TMA_MIN:
    case TMA_MAX: return is_word || type == TMA_F16 || type == TMA_BF16;
    case TMA_INC:
    case TMA_DEC: return type == TMA_U32;
    default: return is_word;
  }
}

static u64 combine_integers(Reduction reduction, ElementType type, u64 old, u64 value) {
  bool is_less = old < value;
  if (type == TMA_S32) {
    is_less = (s32)old < (s32)value;
  } else if (type == TMA_S64) {
    is_less = (s64)old < (s64)value;
  }
  switch (reduction) {
    case TMA_ADD: return old + value;
    case TMA_MIN: return is_less ? old : value;
    case TMA_MAX: return is_less ? value : old;
    case TMA_INC: return is_less ? old + 1 : 0;
    case TMA_DEC: return !old || old > value ? value : old - 1;
    case TMA_AND: return old & value;
    case TMA_OR: return old | value;
    default: return old ^ value;
  }
}

// f32 has over twice the bits of either half type, so to round a sum twice is to round it once.
static f32 combine_halves(Reduction reduction, f32 old, f32 value) {
  switch (reduction) {
    case TMA_MIN: return min_f32(old, value);
    case TMA_MAX: return max_f32(old, value);
    default: return old + value;
  }
}

static u64 combine(Reduction reduction, ElementType type, u64 old, u64 value) {
  switch (type) {
    case TMA_F16: return to_f16(combine_halves(reduction, from_f16(old), from_f16(value)));
    case TMA_BF16: return to_bf16(combine_halves(reduction, from_bf16(old), from_bf16(value)));
    case TMA_F32:
    case TMA_TF32: return f32_bits(as_f32(old) + as_f32(value));
    case TMA_F32_FTZ:
    case TMA_TF32_FTZ: return f32_bits(flush(flush(as_f32(old)) + flush(as_f32(value))));
    case TMA_F64: return f64_bits(as_f64(old) + as_f64(value));
    default: return combine_integers(reduction, type, old, value);
  }
}

#define DEFINE_REDUCE(word)                                                                \
  static void reduce_##word(word* to, word value, Reduction reduction, ElementType type) { \
    word old = __atomic_load_n(to, __ATOMIC_RELAXED);                                      \
    word updated;                                                                          \
    do {                                                                                   \
      updated = combine(reduction, type, old, value);                                      \
    } while (!__atomic_compare_exchange_n(to, &old, updated, true, __ATOMIC_RELAXED,       \
                                          __ATOMIC_RELAXED));                              \
  }

DEFINE_REDUCE(u16)
DEFINE_REDUCE(u32)
DEFINE_REDUCE(u64)

void write_elements(u8* to, const u8* from, u32 size, Reduction reduction, ElementType type) {
  if (reduction == TMA_OVERWRITE) {
    memmove(to, from, size);
    return;
  }
  u32 element = size_of_element(type);
  for (u32 offset = 0; offset < size; offset += element) {
    switch (element) {
      case sizeof(u16):
        reduce_u16((u16*)(to + offset), *(u16*)(from + offset), reduction, type);
        break;
      case sizeof(u32):
        reduce_u32((u32*)(to + offset), *(u32*)(from + offset), reduction, type);
        break;
      default: reduce_u64((u64*)(to + offset), *(u64*)(from + offset), reduction, type); break;
    }
  }
}
