// What translated code cannot do without the C library: assert, and f64 in the directed roundings.
#include <math.h>

#include "runtime.h"

void device_assert(Block* block, Thread* thread, u8* io) {
  const char* condition = text_at(block, thread, *io_item(io, 0), ~0ull);
  fault(block, thread, thread->site, "assert(%s) failed", condition);
}

f64 rounded(Arithmetic arithmetic, Rounding rounding, f64 a, f64 b, f64 c) {
  // Volatile, or the compiler could move the arithmetic past the changes of mode.
  volatile f64 x = a;
  volatile f64 y = b;
  volatile f64 z = c;
  volatile f64 result;
  if (rounding != NEAREST) {
    set_rounding(rounding);
  }
  switch (arithmetic) {
    case ADD: result = x + y; break;
    case MULTIPLY: result = x * y; break;
    case DIVIDE: result = x / y; break;
    case SQUARE_ROOT: result = sqrt(x); break;
    default: result = fma(x, y, z); break;
  }
  if (rounding != NEAREST) {
    set_rounding(NEAREST);
  }
  return result;
}
