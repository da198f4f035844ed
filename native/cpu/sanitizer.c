// Races, and reads of what nothing wrote. One host thread runs the launch, so one clock serves all.
//
// Each granule of memory remembers its last write and two reads. An earlier access is ordered before
// this one if its time is below what this thread knows of its thread, its warp or its block. What
// one lane learns, its whole warp is taken to know. So a race may be missed, but none is made up.
#include <stdio.h>
#include <string.h>

#include "runtime.h"

enum { PAGE_BITS = 16, PAGE_LISTS = 1 << 12, MOST_DOUBTS = 16 };
enum { INDEX_BITS = (1 << 10) - 1, IS_IN_FLIGHT = 1 << 14, IS_STRONG = 1 << 15 };

// `time` is 0 if there was no access. `thread` is an index, with those flags.
typedef struct {
  u32 time;
  u16 thread, site;
} Stamp;

typedef struct {
  Stamp write, read;
} Cell;

// A second reader is rare in global memory, so those lie apart, and mostly stay untouched.
typedef struct Page {
  u64 number;
  struct Page* next;
  Cell* cells;
  Stamp* other_reads;
  bool has_other_reads;
} Page;

// A write that races, unless it turns out to leave the value as it was.
typedef struct {
  u64 address;
  u32 value;
  Stamp own, earlier;
  bool was_write;
  Region region;
  u32 element;
} Doubt;

typedef struct {
  u32 time;
  u64 block;
} Turn;

struct Shadow {
  u32 now, last_release, shift, doubt_count;
  bool has_stamped;  // global memory, in this turn
  Page* pages[PAGE_LISTS];
  Doubt doubts[MOST_DOUBTS];
  Turn* turns;  // which block ran from each time on
  u64 turn_count, turn_capacity;
};

struct Clocks {
  u32 started, resumed, synchronised;                   // the last is of the last barrier of the whole block
  u32 acquired;                                         // other blocks' accesses before this time are ordered
  u32 released[32], at_barrier[16][32], knows[32][32];  // times by warp
  u32 release_seen[32], last_release;
  u32 lanes[32][32][32];  // by warp and lane, times by lane
  Page shared;
};

// At the end of its range the clock stands still, and everything then counts as ordered.
static u32 tick(Shadow* shadow) { return shadow->now += shadow->now != ~0u; }

static void join(u32* times, const u32* others) {
  for (int at = 0; at < 32; ++at) times[at] = others[at] > times[at] ? others[at] : times[at];
}

static Page new_page(Worker* worker, u64 number, u64 size) {
  u64 count = (size >> worker->shadow->shift) + 1;
  return (Page){number, NULL, allocate(worker, count * sizeof(Cell)), allocate(worker, count * sizeof(Stamp)),
                false};
}

static inline Page* page_of(Worker* worker, u64 address) {
  u64 number = address >> PAGE_BITS;
  Page **list = &worker->shadow->pages[number % PAGE_LISTS], *page = *list;
  while (page && page->number != number) page = page->next;
  if (page) return page;
  page = allocate(worker, sizeof(Page));
  *page = new_page(worker, number, 1 << PAGE_BITS);
  return page->next = *list, *list = page;
}

void watch_block(Resident* resident, bool is_new) {
  Worker* worker = resident->worker;
  if (!worker->shadow) {
    worker->shadow = allocate(worker, sizeof(Shadow));
    worker->shadow->shift = __builtin_ctz(worker->launch->kernel->granule);
  }
  Shadow* shadow = worker->shadow;
  u64 shared_size = worker->launch->program->shared_size + resident->block.dynamic_shared;
  if (!resident->clocks) {
    resident->clocks = allocate(worker, sizeof(Clocks));
    resident->clocks->shared = new_page(worker, 0, shared_size);
  }
  Clocks* clocks = resident->clocks;
  clocks->resumed = tick(shadow);
  if (is_new) {  // what is left of earlier blocks is older than all that is to come
    clocks->started = clocks->synchronised = shadow->now, clocks->acquired = 0;
    memset(resident->block.shared, 0xFF, shared_size);  // NaNs, for a read that may be discarded and is not
    return;
  }
  if (shadow->turn_count == shadow->turn_capacity) {
    Turn* turns = allocate(worker, (shadow->turn_capacity = 2 * shadow->turn_capacity + 64) * sizeof(Turn));
    shadow->turns = memcpy(turns, shadow->turns ? shadow->turns : turns, shadow->turn_count * sizeof(Turn));
  }
  shadow->turn_count += shadow->has_stamped || !shadow->turn_count;
  shadow->turns[shadow->turn_count - 1] = (Turn){shadow->now, resident->number};
  shadow->has_stamped = false;
}

static u64 block_at(const Shadow* shadow, u32 time) {
  u64 low = 0, high = shadow->turn_count;
  while (high - low > 1) *(shadow->turns[(low + high) / 2].time <= time ? &low : &high) = (low + high) / 2;
  return shadow->turns[low].block;
}

static bool is_of_own_block(Resident* resident, Stamp earlier) {
  const Clocks* clocks = resident->clocks;
  if (earlier.time >= clocks->resumed || earlier.time < clocks->started)
    return earlier.time >= clocks->resumed;
  return block_at(resident->worker->shadow, earlier.time) == resident->number;
}

static inline bool is_ordered(Resident* resident, bool is_shared, u32 thread, Stamp earlier) {
  const Clocks* clocks = resident->clocks;
  u32 other = earlier.thread & INDEX_BITS, time = earlier.time;
  if (!time || time == ~0u) return true;
  if (!is_shared && time < clocks->resumed && !is_of_own_block(resident, earlier))
    return time < clocks->acquired;
  if (other == thread || time < clocks->synchronised || time < clocks->knows[thread / 32][other / 32])
    return true;
  return other / 32 == thread / 32 && time < clocks->lanes[thread / 32][thread % 32][other % 32];
}

static const char* verb_of(Stamp stamp, bool writes) {
  return stamp.thread & IS_STRONG ? writes ? "an atomic or volatile write" : "an atomic or volatile read"
         : writes                 ? "a write"
                                  : "a read";
}

static NORETURN void report_race(Resident* resident, const Doubt* race, bool writes) {
  Block* block = &resident->block;
  u32 index = race->own.thread & INDEX_BITS, row = index / block->ntid[0];
  Thread thread = {.tid = {index % block->ntid[0], row % block->ntid[1], row / block->ntid[1]}};
  char element[160], other[96], of_block[96] = "";
  if (race->region.space != SHARED && !is_of_own_block(resident, race->earlier)) {
    u64 number = block_at(resident->worker->shadow, race->earlier.time), line = number / block->nctaid[0];
    snprintf(of_block, sizeof of_block, " of block (%llu, %llu, %llu)", number % block->nctaid[0],
             line % block->nctaid[1], line / block->nctaid[1]);
  }
  fault(block, &thread, race->own.site, "%s of %s in %s memory races with %s by %s%s at %s",
        verb_of(race->own, writes), name_element(element, &race->region, race->address, race->element),
        race->region.space == SHARED ? "shared" : "global", verb_of(race->earlier, race->was_write),
        name_thread(other, block, race->earlier.thread & INDEX_BITS), of_block,
        line_of(block, NULL, race->earlier.site));
}

static u32 value_at(const Shadow* shadow, u64 address) {
  u32 value = 0;
  return memcpy(&value, (void*)address, 1 << shadow->shift), value;
}

// Many threads may well store one value in one place, as to raise a flag.
void settle_writes(Resident* resident) {
  Shadow* shadow = resident->worker->shadow;
  for (u32 at = 0; at < shadow->doubt_count; ++at)
    if (value_at(shadow, shadow->doubts[at].address) != shadow->doubts[at].value)
      report_race(resident, &shadow->doubts[at], true);
  shadow->doubt_count = 0;
}

static __attribute__((noinline)) void suspect(Resident* resident, const Region* region, u64 address,
                                              const Access* access, Stamp own, Stamp earlier,
                                              bool was_write) {
  Shadow* shadow = resident->worker->shadow;
  if (own.thread & earlier.thread & IS_STRONG) return;
  Doubt race = {address, value_at(shadow, address), own, earlier, was_write, *region, access->element};
  if ((access->flags & (WRITES | LANDS_LATER)) != WRITES)
    report_race(resident, &race, access->flags & WRITES);
  if (shadow->doubt_count < MOST_DOUBTS) shadow->doubts[shadow->doubt_count++] = race;
}

// Any strong read may have seen what was released before it.
static void acquire(Resident* resident, u32 warp) {
  Clocks* clocks = resident->clocks;
  clocks->acquired = resident->worker->shadow->last_release;
  if (clocks->release_seen[warp] == clocks->last_release) return;
  clocks->release_seen[warp] = clocks->last_release;
  join(clocks->knows[warp], clocks->released);
}

static void release_to(Resident* resident, u32 warp, u32* times) {
  join(times, resident->clocks->knows[warp]);
  times[warp] = tick(resident->worker->shadow);
}

void watch_release(Block* block, Thread* thread) {
  Resident* resident = resident_of(block);
  release_to(resident, index_of(block, thread) / 32, resident->clocks->released);
  resident->worker->shadow->last_release = resident->clocks->last_release = resident->worker->shadow->now;
}

// Cooperative groups clear their own bits of the reserved memory, whatever it holds.
static bool must_be_written(const Region* region, u32 flags) {
  if (region->space != SHARED) return region->is_uninitialised;
  return !(flags & MAY_BE_DISCARDED) && strcmp(region->name, "reserved shared memory") != 0;
}

static NORETURN __attribute__((cold)) void report_early_read(Resident* resident, Thread* thread, u32 site,
                                                             const Region* region, u64 address,
                                                             const Access* access, const Stamp* copy) {
  char element[160];
  name_element(element, region, address, access->element);
  if (copy)
    fault(&resident->block, thread, site, "%s is read, and nothing has waited for the copy to it at %s",
          element, line_of(&resident->block, NULL, copy->site));
  fault(&resident->block, thread, site, "%s is read, and nothing has written it%s", element,
        region->space == SHARED ? " in this block's shared memory" : ": it is an `empty` output");
}

// Nearly all the sanitizer's time is here, so each kind of memory gets a copy of its own.
static inline __attribute__((always_inline)) void stamp(Resident* resident, Thread* thread,
                                                        const Region* region, u64 start, const Access* access,
                                                        const Access* end, bool is_shared) {
  Worker* worker = resident->worker;
  Clocks* clocks = resident->clocks;
  const u32 index = index_of(&resident->block, thread), shift = worker->shadow->shift;
  const u32 born = is_shared ? clocks->started : 1, settled = is_shared ? clocks->synchronised : 1;
  const u32 caller = thread->caller, now = worker->shadow->now;
  const u64 shared = (u64)resident->block.shared;
  Stamp judged = {0};  // neighbouring cells mostly have one last reader
  for (bool follows_read = true; access < end; ++access) {
    const u32 flags = access->flags;
    const bool is_callers = caller && worker->launch->program->sites[access->site].in_library;
    const u32 kind = (flags & STRONG ? IS_STRONG : 0) | (flags & LANDS_LATER ? IS_IN_FLIGHT : 0);
    const Stamp own = {now, index | kind, is_callers ? caller : access->site};
    const u64 address = start + access->offset, limit = address + access->width;
    bool is_written = false;
    for (u64 at = address >> shift << shift; at < limit; at += 1 << shift) {
      Page* page = is_shared ? &clocks->shared : page_of(worker, at);
      u64 number = (is_shared ? at - shared : at % (1 << PAGE_BITS)) >> shift;
      Cell* cell = &page->cells[number];
      const Stamp write = cell->write, read = cell->read;
      is_written |= write.time >= born;
      if (write.thread & IS_IN_FLIGHT && flags & READS && write.time >= born)
        report_early_read(resident, thread, own.site, region, at, access, &cell->write);
      if (write.time >= settled && !is_ordered(resident, is_shared, index, write))
        suspect(resident, region, at, access, own, write, true);
      if (read.time != judged.time || read.thread != judged.thread)
        follows_read = is_ordered(resident, is_shared, index, judged = read);
      if (!(flags & WRITES)) {
        if (follows_read) cell->read = own;
        else page->other_reads[number] = own, page->has_other_reads = true;
        continue;
      }
      if (!follows_read) suspect(resident, region, at, access, own, read, false);
      if (page->has_other_reads && !is_ordered(resident, is_shared, index, page->other_reads[number]))
        suspect(resident, region, at, access, own, page->other_reads[number], false);
      cell->write = own;
    }
    if (!is_written && flags & READS && must_be_written(region, flags))
      report_early_read(resident, thread, own.site, region, address, access, NULL);
  }
}

// Some accesses of one check, at their offsets from `start`. One that acquires or releases is alone.
void watch_accesses(Resident* resident, Thread* thread, const Region* region, u64 start, const Access* first,
                    const Access* end) {
  Shadow* shadow = resident->worker->shadow;
  u32 index = index_of(&resident->block, thread);
  if (shadow->doubt_count && (shadow->doubts[0].own.thread & INDEX_BITS) != index &&
      !resident->worker->launch->kernel->waits)
    settle_writes(resident);
  if ((first->flags & (STRONG | READS)) == (STRONG | READS)) acquire(resident, index / 32);
  shadow->has_stamped |= region->space != SHARED;
  if (region->space == SHARED) stamp(resident, thread, region, start, first, end, true);
  else stamp(resident, thread, region, start, first, end, false);
  if (first->flags & RELEASES) watch_release(&resident->block, thread);
}

void watch_warp_sync(Resident* resident, u32 warp, u32 lanes) {
  Clocks* clocks = resident->clocks;
  u32 now = tick(resident->worker->shadow), times[32] = {0};
  if (lanes == resident->warps[warp].live) {
    clocks->knows[warp][warp] = now;
    return;
  }
  FOR_EACH_LANE(lane, lanes) join(times, clocks->lanes[warp][lane]), times[lane] = now;
  FOR_EACH_LANE(lane, lanes) memcpy(clocks->lanes[warp][lane], times, sizeof times);
}

void watch_arrival(Resident* resident, u32 warp, u32 barrier) {
  release_to(resident, warp, resident->clocks->at_barrier[barrier]);
}

void watch_barrier(Resident* resident, u32 barrier, u32 warps) {
  Clocks* clocks = resident->clocks;
  if ((u32)__builtin_popcount(warps) == resident->live_warps)
    clocks->synchronised = tick(resident->worker->shadow);
  else FOR_EACH_LANE(warp, warps) join(clocks->knows[warp], clocks->at_barrier[barrier]);
}

void forget_accesses(Worker* worker, u64 address, u64 size) {
  for (u64 at = address; at < address + size; at += 1 << worker->shadow->shift) {
    Page* page = page_of(worker, at);
    u64 number = at % (1 << PAGE_BITS) >> worker->shadow->shift;
    page->cells[number] = (Cell){0}, page->other_reads[number] = (Stamp){0};
  }
}

// An element counts as written if any of it is, since a record may have padding.
void check_outputs(Resident* resident) {
  Worker* worker = resident->worker;
  for (const Region* array = worker->launch->arrays;
       array < worker->launch->arrays + worker->launch->array_count; ++array)
    for (u64 offset = 0; array->is_uninitialised && offset < array->size; offset += array->itemsize) {
      bool is_written = false;
      for (u64 at = array->begin + offset; !is_written && at < array->begin + offset + array->itemsize; ++at)
        is_written = page_of(worker, at)->cells[at % (1 << PAGE_BITS) >> worker->shadow->shift].write.time;
      char element[160];
      if (!is_written)
        fault(&resident->block, NULL, 0, "%s was never written, and it is an `empty` output",
              name_element(element, array, array->begin + offset, 1));
    }
}
