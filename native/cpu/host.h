// All that the cpu runtime asks of the operating system. host_linux.c and host_windows.c answer.
#pragma once

#include <setjmp.h>
#include <stdbool.h>

#include "../../aotc/ptx/c/numbers.h"

#ifdef _WIN32
typedef u32 FloatEnvironment;  // MXCSR
// With no frame, longjmp only restores registers, as on Linux. It would otherwise unwind the stack.
#define SET_JUMP(buffer) _setjmp(buffer, NULL)
#else
#include <fenv.h>
typedef fenv_t FloatEnvironment;
#define SET_JUMP(buffer) setjmp(buffer)
#endif

// In nanoseconds, from any start. The second is cheaper, and may be some milliseconds behind.
u64 real_time(void);
u64 coarse_time(void);

// Saves how this thread rounds, flushes subnormals and traps, and sets IEEE 754's defaults.
void use_default_floats(FloatEnvironment* saved);
void restore_floats(const FloatEnvironment* saved);

void set_rounding(Rounding rounding);

// Address space that is never given back, or null. A part must be committed before it is used, and
// then starts as zero.
void* reserve_memory(u64 size);
bool commit_memory(void* start, u64 size);

// A hint that all of this memory will soon be used.
void prefer_huge_pages(void* start, u64 size);

// Calls `visit` for each range of addresses that the process can read, from the lowest.
typedef void MappingVisitor(void* context, u64 begin, u64 end, bool is_writable);
void visit_mappings(MappingVisitor* visit, void* context);

// Writes to standard output, in one piece and past any buffer.
void write_whole(const char* text, u64 length);

// Has `before` called ahead of any fork, and `after` in both processes.
void around_forks(void (*before)(void), void (*after)(void));
