// What happens before what, by the PTX ISA's chapter on memory consistency.
//
// Order comes from a barrier, from __syncwarp, and from a release and an acquire that meet at one
// address. A release is a fence and a later strong write, or one instruction that does both. An
// acquire is a strong read and a later fence, or again one instruction. Each must be in the other's
// scope. Shuffles, votes and tensor-core instructions order no memory.
#include "sanitizer.h"

// ---- Time

u32 tick(Sanitizer* sanitizer) {
  if (sanitizer->now == IS_LISTED - 1) {
    fault_of_launch(sanitizer->worker,
                    "the launch synchronises over 4 billion times, which is more than the "
                    "sanitizer can count. Sanitize a smaller problem");
  }
  ++sanitizer->now;
  return sanitizer->now;
}

u64 block_at(const Sanitizer* sanitizer, u32 time) {
  u32 low = 0;
  u32 high = sanitizer->slice_count;
  while (high - low > 1) {
    u32 middle = low + (high - low) / 2;
    if (sanitizer->slices[middle].start <= time) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return sanitizer->slices[low].block;
}

// ---- The keys of a clock

static u64 warp_key(u64 block, u32 warp) { return thread_key(block, FIRST_WARP_KEY + warp); }
static u64 block_key(u64 block) { return thread_key(block, BLOCK_KEY); }

// The time of this key is that of the last strong read of a word. See `is_observed`.
static u64 word_key(u64 address) { return key_of_kind(OF_WORD, address / sizeof(u32)); }

bool is_in_clock(const Sanitizer* sanitizer, const Clock* clock, Epoch epoch) {
  if (!clock) {
    return false;
  }
  u64 block = block_at(sanitizer, epoch.time);
  return epoch.time < time_in(clock, block_key(block)) ||
         epoch.time < time_in(clock, thread_key(block, epoch.thread)) ||
         epoch.time < time_in(clock, warp_key(block, epoch.thread / WARP_SIZE));
}

static bool is_in(const Current* current, ClockKind kind, Epoch earlier) {
  return is_in_clock(current->sanitizer, clocks_of(current)->of[kind], earlier);
}

bool happens_before(const Current* current, Epoch earlier) {
  return distance_of(current->viewpoint, earlier) == ORDERED || is_in(current, ACQUIRED, earlier);
}

bool is_seen(const Current* current, Epoch earlier) {
  return is_in(current, SEEN_IN_BLOCK, earlier) || is_in(current, SEEN_IN_DEVICE, earlier);
}

bool is_observed(const Current* current, Epoch earlier, u64 address) {
  return earlier.time < time_in(clocks_of(current)->of[ACQUIRED], word_key(address));
}

// ---- Blocks

void clear_clocks(Sanitizer* sanitizer, ThreadClocks* clocks, u32 count) {
  for (u32 i = 0; i < count; ++i) {
    for (ClockKind kind = 0; kind < CLOCK_COUNT; ++kind) {
      set_clock(sanitizer, &clocks[i].of[kind], NULL);
    }
  }
}

// The other times stay, since what an earlier block has left is older than all that is to come.
void watch_block_start(ResidentBlock* resident) {
  Worker* worker = resident->worker;
  Sanitizer* sanitizer = worker->sanitizer;
  if (!resident->order) {
    resident->order = take(sanitizer, sizeof(BlockOrder));
    resident->order->threads = take(sanitizer, worker->thread_count * sizeof(ThreadClocks));
  }
  BlockOrder* order = resident->order;
  if (order->has_clocks) {
    clear_clocks(sanitizer, order->threads, worker->thread_count);
    clear_clocks(sanitizer, order->arrivals, MAX_BARRIERS);
    order->has_clocks = false;
  }
  order->started = tick(sanitizer);
  order->synchronised = order->started;
}

void watch_block_resume(ResidentBlock* resident) {
  Sanitizer* sanitizer = resident->sanitizer;
  u32 count = sanitizer->slice_count;
  if (count && sanitizer->slices[count - 1].block == resident->number) {
    return;
  }
  resident->order->resumed = tick(sanitizer);
  resident->order->resumed_for_shared = resident->block.cluster_nctarank > 1 ? sanitizer->now : 0;
  sanitizer->slices =
      with_room(sanitizer, sanitizer->slices, count, &sanitizer->slice_capacity, sizeof(TimeSlice));
  sanitizer->slices[count] = (TimeSlice){.start = sanitizer->now, .block = resident->number};
  ++sanitizer->slice_count;
}

// ---- Barriers

// By the ISA, a fence and its strong access must be in one thread. Real code often has a barrier
// between them, as when every thread fences and then one signals. So unless the sanitizer is
// strict, a barrier passes on the halves of releases and acquires too.
u32 clocks_passed_on(const Sanitizer* sanitizer) {
  return sanitizer->is_strict ? ACQUIRED + 1 : CLOCK_COUNT;
}

// Adds the clocks of some of a warp's lanes to `total`.
static void gather(ResidentBlock* resident, u32 warp, u32 lanes, ThreadClocks* total) {
  Sanitizer* sanitizer = resident->sanitizer;
  const ThreadClocks* clocks = &resident->order->threads[WARP_SIZE * warp];
  FOR_EACH_LANE (lane, lanes & lanes_of(resident->worker, warp)) {
    for (ClockKind kind = 0; kind < clocks_passed_on(sanitizer); ++kind) {
      join_clock(sanitizer, &total->of[kind], clocks[lane].of[kind]);
    }
  }
}

// Gives them `total`, which must include their own.
static void scatter(ResidentBlock* resident, u32 warp, u32 lanes, const ThreadClocks* total) {
  Sanitizer* sanitizer = resident->sanitizer;
  ThreadClocks* clocks = &resident->order->threads[WARP_SIZE * warp];
  FOR_EACH_LANE (lane, lanes & lanes_of(resident->worker, warp)) {
    for (ClockKind kind = 0; kind < clocks_passed_on(sanitizer); ++kind) {
      set_clock(sanitizer, &clocks[lane].of[kind], total->of[kind]);
    }
  }
}

void watch_warp_sync(ResidentBlock* resident, u32 warp, u32 mask) {
  Sanitizer* sanitizer = resident->sanitizer;
  BlockOrder* order = resident->order;
  u32 now = tick(sanitizer);
  ThreadClocks total = {0};
  if (lanes_of(resident->worker, warp) & ~mask) {
    order->has_clocks = true;
    FOR_EACH_LANE (lane, mask) {
      u64 key = thread_key(resident->number, WARP_SIZE * warp + lane);
      raise_clock(sanitizer, &total.of[ACQUIRED], key, now);
    }
  } else {
    order->warp_synchronised[warp] = now;
  }
  if (order->has_clocks) {
    gather(resident, warp, mask, &total);
    scatter(resident, warp, mask, &total);
    clear_clocks(sanitizer, &total, 1);
  }
}

// Code often has one lane acquire, and shuffle what it has read to the others, as cooperative
// groups do. So unless the sanitizer is strict, lanes share their clocks, though not their own
// accesses.
void watch_exchange(ResidentBlock* resident, u32 warp, u32 lanes) {
  Sanitizer* sanitizer = resident->sanitizer;
  u32 now = tick(sanitizer);
  FOR_EACH_LANE (lane, lanes) {
    resident->order->exchanged[WARP_SIZE * warp + lane] = now;
  }
  if (resident->order->has_clocks && !sanitizer->is_strict) {
    ThreadClocks total = {0};
    gather(resident, warp, lanes, &total);
    scatter(resident, warp, lanes, &total);
    clear_clocks(sanitizer, &total, 1);
  }
}

void watch_reconvergence(ResidentBlock* resident, u32 warp) {
  resident->order->warp_reconverged[warp] = tick(resident->sanitizer);
}

void watch_arrival(ResidentBlock* resident, u32 warp, u32 barrier) {
  Sanitizer* sanitizer = resident->sanitizer;
  ThreadClocks* total = &resident->order->arrivals[barrier];
  resident->order->has_clocks = true;
  gather(resident, warp, ALL_LANES, total);
  raise_clock(sanitizer, &total->of[ACQUIRED], warp_key(resident->number, warp), tick(sanitizer));
}

void watch_barrier(ResidentBlock* resident, u32 number) {
  Worker* worker = resident->worker;
  BlockOrder* order = resident->order;
  const Barrier* barrier = &resident->barriers[number];
  u32 warps = barrier->waiting_warps;
  u32 waiting_count = __builtin_popcount(warps);
  // A barrier with no count also waits for the exits of the warps that do not come to it.
  u32 whole_count = barrier->expected_count ? worker->warp_count : resident->live_warp_count;
  ThreadClocks* total = &order->arrivals[number];
  if (waiting_count == whole_count) {
    order->synchronised = tick(worker->sanitizer);
    for (u32 warp = 0; order->has_clocks && warp < worker->warp_count; ++warp) {
      gather(resident, warp, ALL_LANES, total);
    }
  } else {
    FOR_EACH_WARP (warp, warps) {
      watch_arrival(resident, warp, number);
    }
  }
  if (order->has_clocks) {
    FOR_EACH_WARP (warp, warps) {
      scatter(resident, warp, ALL_LANES, total);
    }
    clear_clocks(worker->sanitizer, total, 1);
  }
}

// ---- Fences

// The clocks know only two scopes. In a launch with clusters, a cluster's counts as the device's.
static bool is_beyond_block(const ResidentBlock* resident, u32 flags) {
  return flags & DEVICE_WIDE || (flags & CLUSTER_WIDE && resident->block.cluster_nctarank > 1);
}

void add_past(ResidentBlock* resident, u32 thread, Clock** clock) {
  Sanitizer* sanitizer = resident->sanitizer;
  const BlockOrder* order = resident->order;
  u64 block = resident->number;
  u32 warp = thread / WARP_SIZE;
  join_clock(sanitizer, clock, order->threads[thread].of[ACQUIRED]);
  if (order->synchronised > order->started) {
    raise_clock(sanitizer, clock, block_key(block), order->synchronised);
  }
  if (order->warp_synchronised[warp] > order->synchronised) {
    raise_clock(sanitizer, clock, warp_key(block, warp), order->warp_synchronised[warp]);
  }
  raise_clock(sanitizer, clock, thread_key(block, thread), tick(sanitizer));
}

void watch_fence(Block* block, Thread* thread, u32 flags) {
  ResidentBlock* resident = resident_of(block);
  Sanitizer* sanitizer = resident->sanitizer;
  u32 index = index_of(block, thread);
  Clock** clocks = resident->order->threads[index].of;
  resident->order->has_clocks = true;
  if (flags & ACQUIRES) {
    join_clock(sanitizer, &clocks[ACQUIRED], clocks[SEEN_IN_BLOCK]);
    if (is_beyond_block(resident, flags)) {
      join_clock(sanitizer, &clocks[ACQUIRED], clocks[SEEN_IN_DEVICE]);
    }
  }
  if (flags & RELEASES) {
    add_past(resident, index, &clocks[FENCED_IN_BLOCK]);
    if (is_beyond_block(resident, flags)) {
      set_clock(sanitizer, &clocks[FENCED_IN_DEVICE], clocks[FENCED_IN_BLOCK]);
    }
  }
}

// ---- Release and acquire

// A release sequence: a strong write of an address, and the atomic updates that follow it. To read
// any of them is to read all the releases among them so far.
typedef struct {
  Clock* clock;  // what they have released to the whole device
  u32 started;
  // The last write's. The next access continues the chain only if each is in the other's scope.
  u64 block;
  bool is_device_wide;
} Chain;

// What one block's threads have released to an address, in any scope.
typedef struct {
  Clock* clock;
  u32 time;  // of its last use
} BlockRelease;

// The block's releases to `address`, without any that are older than `since` or than the block.
static Clock** released_in_block(ResidentBlock* resident, u64 address, u32 since) {
  Sanitizer* sanitizer = resident->sanitizer;
  BlockOrder* order = resident->order;
  BlockRelease* found = find_or_add(sanitizer, &order->releases, address, sizeof(BlockRelease));
  if (found->time < MAX(since, order->started)) {
    set_clock(sanitizer, &found->clock, NULL);
  }
  found->time = sanitizer->now;
  return &found->clock;
}

static void acquire(const Current* current, const Chain* chain, u64 address) {
  Sanitizer* sanitizer = current->sanitizer;
  Clock** clocks = clocks_of(current)->of;
  Clock* of_block = *released_in_block(current->resident, address, chain->started);
  u32 flags = current->source.flags;
  current->resident->order->has_clocks = true;
  // The last block to take a ticket often reads the others' results with no fence.
  bool acquires = flags & ACQUIRES || (flags & IS_TICKET && !sanitizer->is_strict);
  bool acquires_from_device = acquires && is_beyond_block(current->resident, flags);
  join_clock(sanitizer, &clocks[acquires ? ACQUIRED : SEEN_IN_BLOCK], of_block);
  join_clock(sanitizer, &clocks[acquires_from_device ? ACQUIRED : SEEN_IN_DEVICE], chain->clock);
}

static void release(const Current* current, Chain* chain, u64 address) {
  Sanitizer* sanitizer = current->sanitizer;
  Clock** clocks = clocks_of(current)->of;
  Clock** of_block = released_in_block(current->resident, address, chain->started);
  u32 flags = current->source.flags;
  join_clock(sanitizer, of_block, clocks[FENCED_IN_BLOCK]);
  join_clock(sanitizer, &chain->clock, clocks[FENCED_IN_DEVICE]);
  if (flags & RELEASES) {
    add_past(current->resident, current->epoch.thread, of_block);
    if (is_beyond_block(current->resident, flags)) {
      add_past(current->resident, current->epoch.thread, &chain->clock);
    }
  }
  chain->block = current->resident->number;
  chain->is_device_wide = is_beyond_block(current->resident, flags);
}

// A strong read orders the strong writes that it comes after, though nothing else of their threads.
// An update that does so stands for them in its cell's history. A load needs a key in the clock.
static void observe(const Current* current, u64 address, u32 width) {
  Sanitizer* sanitizer = current->sanitizer;
  u32 now = tick(sanitizer);
  for (u64 word = address; word < address + width; word += sizeof(u32)) {
    raise_clock(sanitizer, &clocks_of(current)->of[ACQUIRED], word_key(word), now);
  }
  current->resident->order->has_clocks = true;
}

void acquire_and_release(const Current* current, u64 address, u32 width) {
  Sanitizer* sanitizer = current->sanitizer;
  u32 flags = current->source.flags;
  Chain* chain = find(&sanitizer->chains, address);
  bool reads_chain = false;
  if (chain && flags & READS && current->reads_strong_write) {
    bool is_device_wide = chain->is_device_wide && is_beyond_block(current->resident, flags);
    reads_chain = is_device_wide || chain->block == current->resident->number;
  }
  if (flags & OBSERVES && current->observes_other) {
    sanitizer->has_communicated = true;
    if (!(flags & WRITES)) {
      observe(current, address, width);
    }
  }
  if (flags & OBSERVES && reads_chain) {
    acquire(current, chain, address);
  }
  bool has_release = flags & RELEASES || clocks_of(current)->of[FENCED_IN_BLOCK];
  if (!(flags & WRITES) || (!chain && !has_release)) {
    return;
  }
  if (!reads_chain) {
    chain = find_or_add(sanitizer, &sanitizer->chains, address, sizeof(Chain));
    set_clock(sanitizer, &chain->clock, NULL);
    chain->started = tick(sanitizer);
  }
  release(current, chain, address);
}

// ---- mbarriers. A wait acquires the arrivals of the phases that have ended, and no later one.
// It does so in any scope: CUTLASS leaves its own at the block's, also where peers arrive.

Clock** arrivals_at(ResidentBlock* owner, u64 mbarrier) {
  return released_in_block(owner, mbarrier + 1, 0);
}

static Clock** ended_phases_of(ResidentBlock* resident, u64 mbarrier) {
  return released_in_block(resident, mbarrier + 2, 0);
}

void watch_mbarrier_arrival(ResidentBlock* resident, Thread* thread, u64 mbarrier, u32 flags) {
  u32 index = index_of(&resident->block, thread);
  Clock** arrivals = arrivals_at(owner_of(resident, mbarrier), mbarrier);
  if (flags & RELEASES) {
    add_past(resident, index, arrivals);
  } else {
    Clock* fenced = resident->order->threads[index].of[FENCED_IN_BLOCK];
    join_clock(resident->sanitizer, arrivals, fenced);
  }
}

void watch_phase_end(ResidentBlock* owner, u64 mbarrier) {
  Clock* arrivals = *arrivals_at(owner, mbarrier);
  set_clock(owner->sanitizer, ended_phases_of(owner, mbarrier), arrivals);
}

void watch_mbarrier_wait(ResidentBlock* resident, Thread* thread, u64 mbarrier, u32 flags) {
  Clock** clocks = resident->order->threads[index_of(&resident->block, thread)].of;
  Clock** clock = &clocks[flags & ACQUIRES ? ACQUIRED : SEEN_IN_BLOCK];
  join_clock(resident->sanitizer, clock, *ended_phases_of(resident, mbarrier));
  resident->order->has_clocks = true;
}
