// Operations that go on until they are waited for: bulk copies, st.async and wgmma.
//
// An operation's accesses are checked when it is issued, against what happens before its thread. It
// is then in flight for every thread that has not learned of its completion, whether or not it has
// landed here. That knowledge is a key in the clocks, and is passed on as all the rest is. So the
// verdict does not depend on when an operation lands.
#include "../tma.h"
#include "sanitizer.h"

// ---- Issue and completion

static u64 group_key(const ResidentBlock* resident, u32 thread, Completion kind) {
  u32 owner = kind == BY_PRODUCTS ? thread / WARPGROUP_SIZE : thread;
  return key_of_kind(OF_OPERATIONS + kind, thread_key(resident->number, owner));
}

// The time of this key is that of the issue of a warpgroup's last wgmma that was waited for.
static u64 issue_key(u64 block, u32 thread) {
  return key_of_kind(OF_ISSUES, thread_key(block, thread / WARPGROUP_SIZE));
}

static Operation* start_operation(Sanitizer* sanitizer, Operation contents) {
  Operation* operation =
      find_or_add(sanitizer, &sanitizer->operations, tick(sanitizer), sizeof(Operation));
  *operation = contents;
  return operation;
}

const Operation* operation_of(const Sanitizer* sanitizer, Epoch epoch) {
  return find(&sanitizer->operations, epoch.time);
}

Operation* watch_issue(ResidentBlock* resident, Thread* thread, u64 mbarrier) {
  Operation operation = {.kind = BY_MBARRIER,
                         .key = key_of_kind(OF_OPERATIONS + BY_MBARRIER, mbarrier)};
  add_past(resident, index_of(&resident->block, thread), &operation.past);
  return start_operation(resident->sanitizer, operation);
}

void watch_issue_in_group(ResidentBlock* resident, Thread* thread, Completion kind, u32 group) {
  u32 index = index_of(&resident->block, thread);
  u64 key = group_key(resident, index, kind);
  start_operation(resident->sanitizer, (Operation){.kind = kind, .completed = group, .key = key});
  if (kind == BY_PRODUCTS) {
    resident->order->issues[index / WARPGROUP_SIZE][group % RECENT_GROUPS] =
        (ProductIssue){.group = group, .time = resident->sanitizer->now};
  }
}

// CUTLASS has every lane of a warp issue the same store, which is the idiom of stores of one value.
// The worker's `work` stays the same only until those lanes have yielded.
bool is_repeated_store(ResidentBlock* resident, Thread* thread, u64 hash) {
  Sanitizer* sanitizer = resident->sanitizer;
  if (sanitizer->is_strict) {
    return false;
  }
  u32 index = index_of(&resident->block, thread);
  u64 key = hash_word(hash_word(hash, resident->worker->work),
                      thread_key(resident->number, index / WARP_SIZE));
  u32* lanes = find_or_add(sanitizer, &sanitizer->bulk_stores, key, sizeof(u32));
  u32 lane_bit = 1u << index % WARP_SIZE;
  bool is_repeated = *lanes && !(*lanes & lane_bit);
  *lanes |= lane_bit;
  return is_repeated;
}

void watch_completion(ResidentBlock* owner, Operation* operation, u64 mbarrier) {
  Sanitizer* sanitizer = owner->sanitizer;
  Clock** arrivals = arrivals_at(owner, mbarrier);
  operation->completed = tick(sanitizer);
  join_clock(sanitizer, arrivals, operation->past);
  raise_clock(sanitizer, arrivals, operation->key, operation->completed);
  set_clock(sanitizer, &operation->past, NULL);
}

void watch_bulk_wait(ResidentBlock* resident, Thread* thread, u32 group, bool only_reads) {
  u32 index = index_of(&resident->block, thread);
  Clock** clock = &resident->order->threads[index].of[ACQUIRED];
  raise_clock(resident->sanitizer, clock, group_key(resident, index, BY_BULK_READS), group);
  if (!only_reads) {
    raise_clock(resident->sanitizer, clock, group_key(resident, index, BY_BULK_WRITES), group);
  }
  resident->order->has_clocks = true;
}

// The time of the last wgmma in the groups up to one. What an earlier block has left is older.
static u32 last_issue(const ProductIssue issues[RECENT_GROUPS], u32 group) {
  u32 time = 0;
  for (u32 i = 0; i < RECENT_GROUPS; ++i) {
    if (issues[i].group <= group) {
      time = MAX(time, issues[i].time);
    }
  }
  return time;
}

// A product is one operation of its four warps. So the wait of any one is for the whole of it.
void watch_products_wait(ResidentBlock* resident, Thread* lanes, u32 group) {
  Sanitizer* sanitizer = resident->sanitizer;
  BlockOrder* order = resident->order;
  u32 first = lanes->index;
  Clock* learned = NULL;
  raise_clock(sanitizer, &learned, group_key(resident, first, BY_PRODUCTS), group);
  raise_clock(sanitizer, &learned, issue_key(resident->number, first),
              last_issue(order->issues[first / WARPGROUP_SIZE], group));
  for (u32 index = first; index < first + WARP_SIZE; ++index) {
    join_clock(sanitizer, &order->threads[index].of[ACQUIRED], learned);
  }
  set_clock(sanitizer, &learned, NULL);
  order->has_clocks = true;
}

bool is_complete_in(const Clock* clock, const Operation* operation) {
  return operation->completed && time_in(clock, operation->key) >= operation->completed;
}

bool is_complete(const Current* current, Epoch earlier) {
  return is_complete_in(clocks_of(current)->of[ACQUIRED],
                        operation_of(current->sanitizer, earlier));
}

bool completes_in_order(const Current* current, Epoch earlier) {
  const Sanitizer* sanitizer = current->sanitizer;
  return current->source.flags & ASYNC &&
         operation_of(sanitizer, earlier)->key == operation_of(sanitizer, current->epoch)->key;
}

bool precedes_awaited_product(const Current* current, Epoch earlier) {
  const Clock* clock = clocks_of(current)->of[ACQUIRED];
  u64 block = block_at(current->sanitizer, earlier.time);
  return earlier.time < time_in(clock, issue_key(block, earlier.thread));
}

// ---- Proxy fences. One counts if the write happens before it, and it before the operation.

// With what happens before it, as a `Viewpoint` and a clock have that.
struct ProxyFence {
  Epoch epoch;
  u64 block;
  Clock* acquired;
  u32 synchronised;
  u32 warp_synchronised;
  Space space;  // of a fence of the async proxy
  u64 map;      // the address that an acquire of the tensormap proxy names
};

static ProxyFence* add_fence(Block* block, Thread* thread, ProxyFences* fences) {
  ResidentBlock* resident = resident_of(block);
  Sanitizer* sanitizer = resident->sanitizer;
  const BlockOrder* order = resident->order;
  u32 index = index_of(block, thread);
  fences->items =
      with_room(sanitizer, fences->items, fences->count, &fences->capacity, sizeof(ProxyFence));
  ProxyFence* fence = &fences->items[fences->count];
  ++fences->count;
  *fence = (ProxyFence){
      .epoch = {.time = tick(sanitizer), .thread = index},
      .block = resident->number,
      .synchronised = order->synchronised,
      .warp_synchronised = order->warp_synchronised[index / WARP_SIZE],
  };
  set_clock(sanitizer, &fence->acquired, order->threads[index].of[ACQUIRED]);
  return fence;
}

void watch_proxy_fence(Block* block, Thread* thread, Space space) {
  add_fence(block, thread, &resident_of(block)->sanitizer->async_fences)->space = space;
}

void watch_map_release(Block* block, Thread* thread) {
  add_fence(block, thread, &resident_of(block)->sanitizer->map_releases);
}

void watch_map_acquire(Block* block, Thread* thread, u64 address) {
  add_fence(block, thread, &resident_of(block)->sanitizer->map_acquires)->map = address;
}

// The index of the first fence that is later than a time.
static u32 first_fence_after(const ProxyFences* fences, u32 time) {
  u32 low = 0;
  u32 high = fences->count;
  while (low < high) {
    u32 middle = low + (high - low) / 2;
    if (fences->items[middle].epoch.time <= time) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// The fence must be later than the write, which was made in `block`.
static bool follows_write(const Sanitizer* sanitizer, const ProxyFence* fence, Epoch write,
                          u64 block) {
  if (fence->block == block) {
    bool is_in_warp = fence->epoch.thread / WARP_SIZE == write.thread / WARP_SIZE;
    if (fence->epoch.thread == write.thread || write.time < fence->synchronised ||
        (is_in_warp && write.time < fence->warp_synchronised)) {
      return true;
    }
  }
  return is_in_clock(sanitizer, fence->acquired, write);
}

static bool lies_between(const Current* current, const ProxyFence* fence, Epoch write, u64 block) {
  return (fence->space == GENERIC || fence->space == current->region->space) &&
         follows_write(current->sanitizer, fence, write, block) &&
         happens_before(current, fence->epoch);
}

bool is_proxy_fenced(const Current* current, Epoch write) {
  const Sanitizer* sanitizer = current->sanitizer;
  const ProxyFence* fences = sanitizer->async_fences.items;
  u64 block = block_at(sanitizer, write.time);
  u32 first = first_fence_after(&sanitizer->async_fences, write.time);
  u32 end = sanitizer->async_fences.count;
  // Mostly the writer itself has fenced, about when the rest of its block did.
  for (u32 i = first; i < MIN(end, first + sanitizer->worker->thread_count); ++i) {
    bool is_writers = fences[i].epoch.thread == write.thread && fences[i].block == block;
    if (is_writers && lies_between(current, &fences[i], write, block)) {
      return true;
    }
  }
  // Or else the thread that issues the operation has, just before.
  for (u32 i = end; i > first; --i) {
    if (lies_between(current, &fences[i - 1], write, block)) {
      return true;
    }
  }
  return false;
}

// Whether a release of the tensormap proxy lies between a write and an acquire.
static bool is_released_to(const Sanitizer* sanitizer, const ProxyFence* acquire, Epoch write) {
  const ProxyFences* releases = &sanitizer->map_releases;
  u64 block = block_at(sanitizer, write.time);
  u32 end = first_fence_after(releases, acquire->epoch.time);
  for (u32 i = first_fence_after(releases, write.time); i < end; ++i) {
    const ProxyFence* release = &releases->items[i];
    if (follows_write(sanitizer, release, write, block) &&
        follows_write(sanitizer, acquire, release->epoch, release->block)) {
      return true;
    }
  }
  return false;
}

bool is_map_fenced(const Current* current, Epoch write, u64 address) {
  const ProxyFences* acquires = &current->sanitizer->map_acquires;
  for (u32 i = first_fence_after(acquires, write.time); i < acquires->count; ++i) {
    const ProxyFence* acquire = &acquires->items[i];
    if (address - acquire->map < MAP_SIZE && acquire->block == current->resident->number &&
        happens_before(current, acquire->epoch) &&
        is_released_to(current->sanitizer, acquire, write)) {
      return true;
    }
  }
  return false;
}
