// Telling a wait from work, and reporting one that can never end.
#include <string.h>

#include "runtime.h"

// A cluster whose threads have only waited for one another for so long is taken to be deadlocked. A
// wait may have a timeout, so it cannot be known at once.
enum { MIN_STALLED_ROUNDS = 64, MAX_STALLED_NANOSECONDS = 1000 * 1000 * 1000 };

// ---- States

enum { HASH_SEED = 1 };

// Adds the whole words among `size` bytes to a hash.
static u64 hash_words(u64 hash, const void* memory, u32 size) {
  const u64* words = memory;
  for (u32 i = 0; i < size / sizeof(u64); ++i) {
    hash = hash_word(hash, words[i]);
  }
  return hash;
}

static u64 hash_thread(u64 hash, const Block* block, const Thread* thread) {
  hash = hash_words(hash, thread->saved, block->saved_size);
  return hash_words(hash, thread->local, block->local_size);
}

// Covers all that a block has of its own: its shared memory, and each thread's two stacks.
static u64 hash_block(u64 hash, ResidentBlock* resident) {
  Block* block = &resident->block;
  u32 shared_size = shared_size_of(block);
  u32 tail_size = shared_size % sizeof(u64);
  u64 tail = 0;
  memcpy(&tail, block->shared + shared_size - tail_size, tail_size);
  hash = hash_words(hash, block->shared, shared_size);
  hash = hash_words(hash, &tail, sizeof tail);
  for (u32 index = 0; index < resident->worker->thread_count; ++index) {
    hash = hash_thread(hash, block, &resident->threads[index]);
  }
  return hash;
}

u64 hash_cluster(const Cluster* cluster) {
  u64 hash = HASH_SEED;
  for (u32 rank = 0; rank < cluster->worker->cluster_size; ++rank) {
    hash = hash_block(hash, cluster->blocks[rank]);
  }
  return hash;
}

// Brent's cycle detection: the state is compared with the one at the last poll whose number was
// 2^n.
bool is_repeating(const Block* block, Thread* thread) {
  u64 hash = hash_thread(HASH_SEED, block, thread);
  if (thread->poll_count && hash == thread->earlier_hash) {
    return true;
  }
  ++thread->poll_count;
  bool is_power_of_two = (thread->poll_count & (thread->poll_count - 1)) == 0;
  if (is_power_of_two) {
    thread->earlier_hash = hash;
  }
  return false;
}

// ---- Deadlocks

// A function that has a barrier may be inlined in both branches of an `if`, and still be one call.
bool are_at_one_line(Block* block, const Thread* a, const Thread* b) {
  if (a->site == b->site) {
    return true;
  }
  const Site* sites = program_of(block)->sites;
  return sites[a->site].blamed == sites[b->site].blamed;
}

static const char* name_of_wait(const Thread* thread) {
  if (thread->state == AT_COLLECTIVE) {
    return name_of_collective(thread->collective);
  }
  if (thread->state == AT_CLUSTER_BARRIER) {
    return "the cluster's barrier";
  }
  return thread->exchange[BARRIER_NUMBER] ? "a named barrier" : "__syncthreads";
}

static bool wait_alike(Block* block, const Thread* a, const Thread* b) {
  if (a->state != b->state || !are_at_one_line(block, a, b)) {
    return false;
  }
  if (a->state == AT_COLLECTIVE) {
    return a->mask == b->mask;
  }
  return a->state == AT_CLUSTER_BARRIER ||
         a->exchange[BARRIER_NUMBER] == b->exchange[BARRIER_NUMBER];
}

// Returns a thread that waits otherwise than `*first` does, or null. If `*first` is null, the first
// thread that is looked at takes its place.
static const Thread* find_other_wait(ResidentBlock* resident, bool skips_arrived_warps,
                                     const Thread** first) {
  for (u32 index = 0; index < resident->worker->warp_count; ++index) {
    const Warp* warp = &resident->warps[index];
    if (skips_arrived_warps && warp->arrived) {
      continue;
    }
    FOR_EACH_LANE (lane, warp->live) {
      const Thread* thread = &resident->threads[WARP_SIZE * index + lane];
      if (!*first) {
        *first = thread;
      } else if (!wait_alike(&resident->block, thread, *first)) {
        return thread;
      }
    }
  }
  return NULL;
}

void report_deadlock(ResidentBlock* resident) {
  Block* block = &resident->block;
  // A warp whose own lanes disagree, so that it has not arrived, is the likeliest cause.
  const Thread* first = NULL;
  const Thread* other = find_other_wait(resident, true, &first);
  if (!other) {
    other = find_other_wait(resident, false, &first);
  }
  if (!other) {
    fault(block, first, first->site,
          "%s can never be passed, since too few threads are left to come to it",
          name_of_wait(first));
  }
  bool has_other_mask =
      first->state == AT_COLLECTIVE && other->state == AT_COLLECTIVE && first->mask != other->mask;
  fault(block, first, first->site, "%s can never be passed, since thread %s waits in %s at %s%s",
        name_of_wait(first), name_index(other->index, block->ntid).text, name_of_wait(other),
        line_of(block, other->site, other->caller), has_other_mask ? ", with another mask" : "");
}

// ---- Stalls

typedef void ThreadReport(Block* block, const Thread* thread);

static void report_stall(Block* block, const Thread* thread) {
  fault(block, thread, thread->site,
        "a wait on an mbarrier or on shared memory can never end, since every thread that is left "
        "in the %s waits too",
        block->cluster_nctarank > 1 ? "cluster" : "block");
}

static void report_spinning_threads(const Cluster* cluster, ThreadReport* report) {
  for (u32 rank = 0; rank < cluster->worker->cluster_size; ++rank) {
    ResidentBlock* resident = cluster->blocks[rank];
    for (u32 index = 0; index < cluster->worker->warp_count; ++index) {
      FOR_EACH_LANE (lane, resident->warps[index].spinning) {
        report(&resident->block, &resident->threads[WARP_SIZE * index + lane]);
      }
    }
  }
}

void check_stall(Cluster* cluster) {
  cluster->stalled_rounds = cluster->has_moved ? 0 : cluster->stalled_rounds + 1;
  if (cluster->stalled_rounds < MIN_STALLED_ROUNDS) {
    return;
  }
  land_loads(cluster, NULL);  // a thread may be watching the data, and not its mbarrier
  u64 hash = hash_cluster(cluster);
  if (cluster->stalled_rounds == MIN_STALLED_ROUNDS) {
    cluster->stalled_since = real_time();
    cluster->stalled_hash = hash;
  } else if (hash != cluster->stalled_hash) {
    cluster->stalled_rounds = 0;
  }
  if (cluster->stalled_rounds && real_time() - cluster->stalled_since >= MAX_STALLED_NANOSECONDS) {
    report_spinning_threads(cluster, report_missing_bytes);
    report_spinning_threads(cluster, report_stall);
  }
}
