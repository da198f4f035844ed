// What a kernel asks of the scheduler, and what the scheduler asks of the generated table.
#pragma once

#include <vector_types.h>

#pragma GCC visibility push(hidden)

extern __thread uint3 threadIdx, blockIdx;
extern __thread dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace __aotc {

using Bits = unsigned long long;

// As a default argument, it is the caller's place.
struct Site {
  const char* file;
  int line;
  Site(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
};

struct Tally {
  int threads, votes;
};

struct Lanes {
  unsigned present;
  const Bits* values;  // by lane
};

// Waits for every thread of the block that has not exited.
Tally meet_block(bool vote, Site site);

// Waits for every lane of `mask` that has not exited. `name` must be the same for them all.
Lanes meet_lanes(const char* name, unsigned mask, Bits value, Site site);

// The lanes that came here together. Only code that is compiled to run in step can ask.
unsigned converged_lanes();
extern __thread bool is_in_step;

// Lets the block's other threads run, in case this one is waiting for one of them.
void give_way();

// Ends the launch. Python raises the message, with the block and the thread.
[[noreturn]] void fail(Site site, const char* format, ...) __attribute__((format(printf, 2, 3)));

// Each use of a thread-local costs a call. The compiler can take these out of a loop.
[[gnu::const]] uint3& threadIdx_() noexcept;
[[gnu::const]] const uint3& blockIdx_() noexcept;
[[gnu::const]] const dim3& blockDim_() noexcept;
[[gnu::const]] const dim3& gridDim_() noexcept;
[[gnu::const]] const bool& is_resumed_() noexcept;  // once a thread has been, all have been started

[[noreturn]] void leave();

unsigned lane();

// Runs the block's threads from threadIdx on, and leaves.
using Threads = void(const char* arguments);

// Both tables end with a null symbol.
struct Kernel {
  const char* symbol;
  Threads* threads;
  unsigned max_threads, static_shared;
};
struct Variable {
  const char* symbol;
  const volatile void* address;
  Bits size;
};

}  // namespace __aotc

#pragma GCC visibility pop
