// printf, assert, and double arithmetic in the directed roundings. A call's `io` has its result and
// then its parameters, 16 bytes apart.
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime.h"

// As on a GPU, each value lies at a multiple of its own size.
static u64 next_value(const u8** values, u64 size) {
  u64 value = 0;
  *values = (const u8*)(((u64)*values + size - 1) & -size);
  memcpy(&value, *values, size);
  return *values += size, value;
}

// A format may ask for more than it was given, or take any value for text.
static const char* text_at(Block* block, Thread* thread, u64 address) {
  Region mapping;
  if (!address) return "(null)";
  if (!find_mapping(resident_of(block)->worker, address, &mapping) && !is_in_heap(address))
    fault(block, thread, thread->site, "printf takes %#llx for text, and there is no memory there", address);
  return (const char*)address;
}

// Prints the conversion that starts at `at`, and returns its last character.
static const char* print_one(Block* block, Thread* thread, const char* at, const u8** values) {
  char conversion[80] = "%", *end = conversion + 1;
  bool is_long = false;
  for (++at; *at && strchr("-+ #0123456789.*hlzjtL", *at) && end < conversion + 60; ++at) {
    if (*at == '*') end += sprintf(end, "%d", (int)next_value(values, 4));
    else if (strchr("lzjtL", *at)) is_long = true;
    else *end++ = *at;
  }
  bool is_integer = *at && strchr("diouxX", *at);
  sprintf(end, "%s%c", is_integer && is_long ? "ll" : "", *at);
  if (*at == '%') putchar('%');
  else if (is_integer && is_long) printf(conversion, next_value(values, 8));
  else if (is_integer || *at == 'c') printf(conversion, (int)next_value(values, 4));
  else if (*at && strchr("aAeEfFgG", *at)) printf(conversion, as_f64(next_value(values, 8)));
  else if (*at == 'p') printf(conversion, (void*)next_value(values, 8));
  else if (*at == 's') printf(conversion, text_at(block, thread, next_value(values, 8)));
  else fputs(conversion, stdout);
  return *at ? at : at - 1;
}

void device_printf(Block* block, Thread* thread, u8* io) {
  const char* format = text_at(block, thread, *(u64*)(io + 16));
  // A copy, so that a format that asks for too many values reads zeros.
  u8 given[1024] __attribute__((aligned(8))) = {0};
  u64 offset = *(u64*)(io + 32) - (u64)thread->local;
  if (offset < block->local_size)
    memcpy(given, thread->local + offset,
           block->local_size - offset < 512 ? block->local_size - offset : 512);
  const u8* values = given;
  int count = 0;
  for (const char* at = format; *at && values < given + 512; ++at) {
    if (*at != '%') putchar(*at);
    else count += at[1] != '%', at = print_one(block, thread, at, &values);
  }
  fflush(stdout);
  *(int*)io = count;
}

void device_assert(Block* block, Thread* thread, u8* io) {
  fault(block, thread, thread->site, "assert(%s) failed", text_at(block, thread, *(u64*)io));
}

f64 rounded(Arithmetic arithmetic, Rounding rounding, f64 a, f64 b, f64 c) {
  static const int modes[] = {
      [NEAREST] = FE_TONEAREST, [TO_ZERO] = FE_TOWARDZERO, [DOWNWARD] = FE_DOWNWARD, [UPWARD] = FE_UPWARD};
  volatile f64 x = a, y = b, z = c, result;  // or the compiler could move the arithmetic out
  if (rounding != NEAREST) fesetround(modes[rounding]);
  result = arithmetic == ADD           ? x + y
           : arithmetic == MULTIPLY    ? x * y
           : arithmetic == DIVIDE      ? x / y
           : arithmetic == SQUARE_ROOT ? sqrt(x)
                                       : fma(x, y, z);
  if (rounding != NEAREST) fesetround(FE_TONEAREST);
  return result;
}
