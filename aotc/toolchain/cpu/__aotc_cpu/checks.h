// What the compiler's checks call. Each marks a place where a GPU would fault, or would go on with
// a value that a CPU does not give. The names and the first field are the sanitizer's interface.
#pragma once

#include "scheduler.h"

namespace __aotc {

struct Check {
  const char* file;
  unsigned line, column;
  Site site() const { return {file, int(line)}; }
};

extern "C" {

void __ubsan_handle_divrem_overflow_abort(Check* check) {
  fail(check->site(), "an integer is divided by zero, or the least integer by -1");
}

void __ubsan_handle_shift_out_of_bounds_abort(Check* check) {
  fail(check->site(), "a shift is negative, or not below its type's width, which C++ leaves undefined. "
                      "Shift a wider type, or test the count");
}

void __ubsan_handle_float_cast_overflow_abort(Check* check) {
  fail(check->site(), "a float is cast to an integer type that cannot hold it, which C++ leaves undefined. "
                      "Clamp it, or use __float2int_rz and its kin");
}

void __ubsan_handle_missing_return(Check* check) { fail(check->site(), "the function ends without returning a value"); }

void __ubsan_handle_type_mismatch_v1_abort(Check* check, void* pointer) {
  if (!pointer) fail(check->site(), "a null pointer is used");
  fail(check->site(), "the address %p is misaligned for its type", pointer);
}

// kernel.h gives this name to the C library's __assert_fail.
void __aotc_assert_fail(const char* assertion, const char* file, unsigned line, const char*) {
  fail({file, int(line)}, "assert(%s) failed", assertion);
}
}

}  // namespace __aotc
