// Once all of a block's threads have waited or exited: whose wait is over, or why none ever will be.
#pragma once

#include <string.h>

#include "block.h"

namespace __aotc {
namespace {

bool is_same(const char* a, const char* b) { return a == b || !strcmp(a, b); }
bool is_same(Site a, Site b) { return a.line == b.line && is_same(a.file, b.file); }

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

}  // namespace
}  // namespace __aotc
