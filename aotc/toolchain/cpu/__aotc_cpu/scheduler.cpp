// Runs whole blocks on the calling thread. runtime/cpu.py calls it on each core.
//
// A block's threads run one after another in a plain loop, until one has to wait. Its part of the
// stack is then copied aside, and the loop starts again with the next. CUDA forbids pointers to
// another thread's locals, so they can all share one stack, and a kernel without barriers pays
// for none of this. When all have waited or exited, those whose wait is over are copied back.
//
// Which lanes __activemask() finds depends on how a warp's branches part and rejoin. Code that calls
// it is compiled unoptimised, to stop at each basic block, and of a warp's lanes those furthest
// behind in the program always go first.
#include "scheduler.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "checks.h"

__thread uint3 threadIdx, blockIdx;
__thread dim3 blockDim, gridDim;

namespace __aotc {

__thread bool is_in_step;

// runtime/cpu.py mirrors it.
struct Launch {
  Threads* threads;
  const char* arguments;
  dim3 grid, block;
  Bits blocks_at_once, next_block;
  int is_stopped;
  uint3 faulty_block, faulty_thread;
  char fault[1024];
};

namespace {

constexpr unsigned MOST_CALLS = 32;

enum class Wait { none, turn, block, lanes, step };

struct Thread {
  Wait wait;  // none, once it has exited
  unsigned mask, present;
  uint3 index;
  Site site;
  const char* name;
  Bits value;
  unsigned depth;
  void* path[MOST_CALLS];  // for a step, the address in each function, from the kernel inwards
  char *low, *saved;  // the end of its stack, and the copy
  size_t room;
  jmp_buf context;
};

struct Block {
  Launch* launch;
  unsigned size, started, waiting;
  Thread* threads;  // made when the first has to wait
  char* top;        // of the stack that they share
  Tally tally;
  unsigned ready_count, ready_next;
  unsigned short ready[1024];
  Bits exchanged[1024];
  jmp_buf scheduler, exit;
};

__thread Block* block;
__thread bool is_resumed;

unsigned number_of(uint3 index) { return (index.z * blockDim.y + index.y) * blockDim.x + index.x; }

uint3 index_of(Bits number, dim3 extent) {
  if (number < extent.x) return {unsigned(number), 0, 0};
  Bits row = number / extent.x;
  return {unsigned(number % extent.x), unsigned(row % extent.y), unsigned(row / extent.y)};
}

bool is_same(const char* a, const char* b) { return a == b || !strcmp(a, b); }
bool is_same(Site a, Site b) { return a.line == b.line && is_same(a.file, b.file); }

void* allocated(void* memory, Site site) {
  if (!memory) fail(site, "there is no memory to keep a waiting thread in");
  return memory;
}

// Waiting and resuming

[[noreturn, gnu::noinline]] void set_aside(Thread& thread) {
  thread.low = (char*)__builtin_frame_address(0);
  size_t size = block->top - thread.low;
  if (size > thread.room) {
    thread.saved = (char*)allocated(realloc(thread.saved, size), thread.site);
    thread.room = size;
  }
  memcpy(thread.saved, thread.low, size);
  leave();
}

Thread& this_thread() {
  if (!block->threads) block->threads = (Thread*)allocated(calloc(block->size, sizeof(Thread)), {});
  return block->threads[number_of(threadIdx)];
}

[[gnu::noinline]] Thread& wait_for(Wait wait, Site site, const char* name = "", unsigned mask = 0, Bits value = 0) {
  Thread& thread = this_thread();
  if (!is_resumed) block->started = &thread - block->threads + 1;
  ++block->waiting;
  bool was_in_step = is_in_step;
  is_in_step = false;
  thread.wait = wait, thread.index = threadIdx, thread.site = site;
  thread.name = name, thread.mask = mask, thread.value = value;
  if (!_setjmp(thread.context)) set_aside(thread);
  is_in_step = was_in_step;
  return thread;
}

[[noreturn, gnu::noinline]] void bring_back(Thread& thread) {
  memcpy(thread.low, thread.saved, block->top - thread.low);
  _longjmp(thread.context, 1);
}

[[noreturn, gnu::noinline]] void resume(Thread& thread) {
  --block->waiting;
  thread.wait = Wait::none;
  threadIdx = thread.index;
  is_resumed = true;
  // The copy must be made from below the stack that it overwrites.
  void* gap = __builtin_alloca(block->top - thread.low + 256);
  asm volatile("" : : "r"(gap) : "memory");
  bring_back(thread);
}

[[noreturn, gnu::noinline]] void start() {
  block->top = (char*)__builtin_frame_address(0);
  threadIdx = index_of(block->started, blockDim);
  block->started = block->size;  // unless one has to wait
  block->launch->threads(block->launch->arguments);
  __builtin_unreachable();
}

// Whose wait is over

template <class Test>
unsigned lanes_where(unsigned first, Test test) {
  unsigned found = 0;
  for (unsigned lane = 0; lane < 32 && first + lane < block->size; ++lane)
    found |= unsigned(test(block->threads[first + lane])) << lane;
  return found;
}

void release(unsigned first, unsigned lanes) {
  for (unsigned rest = lanes; rest; rest &= rest - 1) {
    unsigned number = first + __builtin_ctz(rest);
    Thread& thread = block->threads[number];
    thread.present = lanes;
    if (thread.wait != Wait::step) block->exchanged[number] = thread.value;
    block->ready[block->ready_count++] = number;
  }
}

unsigned partners_of(const Thread& thread, unsigned first) {
  return lanes_where(first, [&](const Thread& other) {
    return other.wait == thread.wait && other.mask == thread.mask &&
           (thread.wait == Wait::lanes ? is_same(other.name, thread.name) : is_same(other.site, thread.site));
  });
}

unsigned live_lanes(unsigned first) {
  return lanes_where(first, [](const Thread& thread) { return thread.wait != Wait::none; });
}

bool release_groups(unsigned first, Wait wait) {
  unsigned before = block->ready_count;
  unsigned rest = lanes_where(first, [&](const Thread& thread) { return thread.wait == wait; });
  while (rest) {
    const Thread& thread = block->threads[first + __builtin_ctz(rest)];
    unsigned partners = partners_of(thread, first);
    if (!(thread.mask & live_lanes(first) & ~partners)) release(first, partners);
    rest &= ~partners;
  }
  return block->ready_count > before;
}

// Negative if `a` is the further behind.
long compare_paths(const Thread& a, const Thread& b) {
  for (unsigned at = 0; at < a.depth && at < b.depth; ++at)
    if (a.path[at] != b.path[at]) return (char*)a.path[at] - (char*)b.path[at];
  return long(a.depth) - b.depth;
}

void release_hindmost(unsigned first) {
  const Thread* hindmost = nullptr;
  for (unsigned number = first; number < first + 32 && number < block->size; ++number) {
    const Thread& thread = block->threads[number];
    if (thread.wait == Wait::step && (!hindmost || compare_paths(thread, *hindmost) < 0)) hindmost = &thread;
  }
  if (!hindmost) return;
  release(first, lanes_where(first, [&](const Thread& thread) {
            return thread.wait == Wait::step && !compare_paths(thread, *hindmost);
          }));
}

[[noreturn]] void fail_to_meet(const Thread& thread, const Thread& absent) {
  threadIdx = thread.index;
  fail(thread.site, "%s can never be passed, since thread (%u, %u, %u) waits in %s at %s:%d%s", thread.name,
       absent.index.x, absent.index.y, absent.index.z, absent.name, absent.site.file, absent.site.line,
       absent.wait == Wait::lanes && absent.mask != thread.mask ? ", with another mask" : "");
}

void release_block() {
  block->tally = {};
  for (unsigned first = 0; first < block->size; first += 32) {
    unsigned live = live_lanes(first);
    if (!live) continue;
    const Thread& thread = block->threads[first + __builtin_ctz(live)];
    // Whole warps may wait at different barriers, as on a GPU. The lanes of one may not.
    unsigned absent = (thread.wait == Wait::lanes ? live & thread.mask : live) & ~partners_of(thread, first);
    if (absent) fail_to_meet(thread, block->threads[first + __builtin_ctz(absent)]);
    release(first, live);
  }
  for (unsigned at = 0; at < block->ready_count; ++at) block->tally.votes += block->exchanged[block->ready[at]];
  block->tally.threads = block->ready_count;
}

void find_ready() {
  block->ready_count = block->ready_next = 0;
  for (unsigned first = 0; first < block->size; first += 32) {
    if (!release_groups(first, Wait::lanes)) release_hindmost(first);
    release_groups(first, Wait::turn);
  }
  if (!block->ready_count) release_block();
}

[[gnu::noinline]] void run_block() {
  block->started = 0;
  is_resumed = false;
  _setjmp(block->scheduler);  // every thread comes back here, when it waits or exits
  if (block->started < block->size) start();
  if (!block->waiting) return;
  if (block->ready_next == block->ready_count) find_ready();
  resume(block->threads[block->ready[block->ready_next++]]);
}

double now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

bool is_stopped() { return __atomic_load_n(&block->launch->is_stopped, __ATOMIC_RELAXED); }

// Blocks start in order, so one may wait for an earlier one, as on a GPU.
[[gnu::noinline]] bool run_blocks(Launch& launch, double deadline) {
  Bits count = Bits(gridDim.x) * gridDim.y * gridDim.z;
  do {
    Bits first = __atomic_fetch_add(&launch.next_block, launch.blocks_at_once, __ATOMIC_RELAXED);
    for (Bits number = first; number < first + launch.blocks_at_once; ++number) {
      if (number >= count || is_stopped()) return false;
      blockIdx = index_of(number, gridDim);
      run_block();
    }
  } while (now() < deadline);
  return true;
}

}  // namespace

uint3& threadIdx_() noexcept { return threadIdx; }
const uint3& blockIdx_() noexcept { return blockIdx; }
const dim3& blockDim_() noexcept { return blockDim; }
const dim3& gridDim_() noexcept { return gridDim; }
const bool& is_resumed_() noexcept { return is_resumed; }

unsigned lane() { return number_of(threadIdx) % 32; }

void leave() { _longjmp(block->scheduler, 1); }

Tally meet_block(bool vote, Site site) {
  wait_for(Wait::block, site, "__syncthreads", 0, vote);
  return block->tally;
}

Lanes meet_lanes(const char* name, unsigned mask, Bits value, Site site) {
  if (!(mask >> lane() & 1)) fail(site, "the mask of %s, %#x, leaves out the lane that calls it", name, mask);
  Thread& thread = wait_for(Wait::lanes, site, name, mask, value);
  return {thread.present, block->exchanged + ((&thread - block->threads) & ~31)};
}

unsigned converged_lanes() { return this_thread().present; }

// The compiler calls it at the start of each basic block. A frame starts with its caller's frame
// and the address to return to.
extern "C" void __sanitizer_cov_trace_pc() {
  if (!is_in_step) return;
  void** const innermost = (void**)__builtin_frame_address(0);
  auto is_kernels = [](void** frame) { return frame && (char*)frame < block->top; };
  unsigned depth = 0;
  for (void** frame = innermost; is_kernels(frame); frame = (void**)frame[0]) ++depth;
  Thread& thread = this_thread();
  thread.depth = depth < MOST_CALLS ? depth : MOST_CALLS;
  for (void** frame = innermost; depth--; frame = (void**)frame[0])
    if (depth < MOST_CALLS) thread.path[depth] = frame[1];
  wait_for(Wait::step, {});
}

void give_way() {
  if (is_stopped()) _longjmp(block->exit, 1);
  wait_for(Wait::turn, {});
}

void fail(Site site, const char* format, ...) {
  Launch& launch = *block->launch;
  if (!__atomic_exchange_n(&launch.is_stopped, 1, __ATOMIC_RELAXED)) {
    launch.faulty_block = blockIdx, launch.faulty_thread = threadIdx;
    int used = snprintf(launch.fault, sizeof launch.fault, "%.300s:%d: ", site.file, site.line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(launch.fault + used, sizeof launch.fault - used, format, arguments);
    va_end(arguments);
  }
  _longjmp(block->exit, 1);
}

// Starts blocks for about so many seconds, and says whether any are left.
extern "C" [[gnu::visibility("default")]] int aotc_run(Launch* launch, double seconds) {
  Block own{};
  block = &own;
  gridDim = launch->grid, blockDim = launch->block;
  own.launch = launch, own.size = blockDim.x * blockDim.y * blockDim.z;
  volatile bool has_more = false;
  if (!_setjmp(own.exit)) has_more = run_blocks(*launch, now() + seconds);
  for (unsigned number = 0; block->threads && number < block->size; ++number) free(block->threads[number].saved);
  free(block->threads);
  is_in_step = false;
  fflush(stdout);
  return has_more;
}

}  // namespace __aotc
