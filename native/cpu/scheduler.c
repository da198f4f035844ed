// Running one cluster's threads, on one host thread.
//
// A translated thread is a coroutine: it runs until it needs another thread, and yields with a
// `State`. The warps of all the blocks take turns. In its turn, a warp runs each ready lane, and
// then does whatever makes lanes ready again: a collective, a reconvergence, or an arrival at a
// barrier. If no lane of the cluster can run, that is a deadlock. If lanes only spin, other
// clusters get a turn.
#include <string.h>

#include "runtime.h"

// How many steps a warp takes in one turn.
enum { MAX_STEPS = 1024 };
// For how many steps lanes that are behind may hold up those ahead, in case they wait for those.
enum { MAX_DIVERGENT_STEPS = 1 << 17 };
// In how many rounds of its warps a block may spin, before other blocks get a turn.
enum { MAX_SPINS = 16 };
// A block that polls is hashed after this many iterations, to see whether it makes progress. The
// number has many divisors, so that a short cycle is sampled at the same point each time.
enum { ITERATIONS_PER_SAMPLE = 60 };
// How often it is sampled, for each unit of patience, before other blocks get a turn anyway.
enum { MAX_SAMPLES = 4 };

static u32 index_of_warp(const ResidentBlock* resident, const Warp* warp) {
  return warp - resident->warps;
}

static void start_block(ResidentBlock* resident) {
  Worker* worker = resident->worker;
  resident->grid_arrivals = 0;
  resident->has_exited = false;
  if (worker->launch->kernel->copies_asynchronously) {
    reset_copies(resident);
  }
  if (!worker->launch->kernel->yields) {
    return;
  }
  for (u32 index = 0; index < worker->thread_count; ++index) {
    Thread* thread = &resident->threads[index];
    thread->saved[0] = 0;
    thread->caller = 0;
    thread->poll_count = 0;
    thread->weak_iterations = 0;
    thread->cluster_arrivals = 0;
    thread->cluster_waits = 0;
    thread->product_commits = 0;
    thread->awaited_products = 0;
    thread->mbarrier = NULL;
  }
  reset_products(resident);
  for (u32 index = 0; index < worker->warp_count; ++index) {
    u32 lanes = lanes_of(worker, index);
    resident->warps[index] = (Warp){.live = lanes, .ready = lanes};
  }
  memset(resident->barriers, 0, sizeof resident->barriers);
  resident->live_warp_count = worker->warp_count;
}

void start_cluster(Cluster* cluster) {
  const Worker* worker = cluster->worker;
  cluster->live_block_count = worker->cluster_size;
  cluster->stalled_rounds = 0;
  place_blocks(cluster);
  drop_loads(cluster);
  for (u32 rank = 0; rank < worker->cluster_size; ++rank) {
    start_block(cluster->blocks[rank]);
  }
  if (worker->launch->is_sanitized) {
    watch_cluster_start(cluster);
  }
}

static void end_block(ResidentBlock* resident) {
  resident->has_exited = true;
  --resident->cluster->live_block_count;
  if (resident->block.is_sanitized) {
    watch_block_exit(resident);
  }
  if (resident->worker->launch->is_cooperative) {
    leave_grid(resident);
  }
}

u32 lanes_of(const Worker* worker, u32 warp) {
  u32 threads_left = worker->thread_count - WARP_SIZE * warp;
  return threads_left >= WARP_SIZE ? ALL_LANES : (1u << threads_left) - 1;
}

// Whether a thread that has yielded in one of the polling states is SPINNING or RECONVERGING.
static State classify_poll(ResidentBlock* resident, Thread* thread) {
  resident->cluster->polling_iterations =
      thread->state == POLLING_WEAKLY ? ITERATIONS_PER_WEAK_POLL : 1;
  if (thread->state != POLLING_AND_STORING && is_repeating(&resident->block, thread)) {
    return SPINNING;
  }
  return RECONVERGING;
}

// ---- A warp's turn. `lanes` is the warp's first thread.

// Runs each ready lane until it yields, and moves it to the set for its state.
static void run_lanes(ResidentBlock* resident, Warp* warp, Thread* lanes) {
  const KernelInfo* kernel = resident->worker->launch->kernel;
  Function* run = kernel->run;
  u32 lanes_in[POLLING] = {0};  // by state, for those before the polling ones
  FOR_EACH_LANE (lane, warp->ready) {
    Thread* thread = &lanes[lane];
    bool has_yielded = run(&resident->block, thread, (Frame){.saved = thread->saved});
    State state = has_yielded ? thread->state : EXITED;
    if (state >= POLLING) {
      state = classify_poll(resident, thread);
    }
    lanes_in[state] |= 1u << lane;
    if (resident->block.is_sanitized) {
      resolve_pending_races(resident->worker, GENERIC);
    }
  }
  resident->worker->work += __builtin_popcount(warp->ready);
  warp->ready = 0;
  warp->live &= ~lanes_in[EXITED];
  warp->reconverging |= lanes_in[RECONVERGING];
  warp->spinning |= lanes_in[SPINNING];
  warp->at_collective |= lanes_in[AT_COLLECTIVE];
  warp->at_barrier |= lanes_in[AT_BARRIER];
  warp->at_cluster_barrier |= lanes_in[AT_CLUSTER_BARRIER];
  if (kernel->has_cluster_barrier) {
    FOR_EACH_LANE (lane, lanes_in[EXITED]) {
      leave_cluster(resident, &lanes[lane]);
    }
  }
}

// Those of a warp's lanes at the cluster's barrier that may go on.
static u32 released_lanes(const ResidentBlock* resident, const Warp* warp) {
  const Thread* lanes = &resident->threads[WARP_SIZE * index_of_warp(resident, warp)];
  u32 released = 0;
  FOR_EACH_LANE (lane, warp->at_cluster_barrier) {
    released |= (u32)may_pass_cluster_barrier(resident->cluster, &lanes[lane]) << lane;
  }
  return released;
}

static void release_lanes(ResidentBlock* resident, Warp* warp, Thread* lanes) {
  u32 released = released_lanes(resident, warp);
  FOR_EACH_LANE (lane, released) {
    pass_cluster_barrier(resident, &lanes[lane]);
  }
  warp->at_cluster_barrier &= ~released;
  warp->ready |= released;
}

// Call this once a warp's live lanes are at a wgmma. If its whole warpgroup is, that is issued, and
// the four warps are made ready.
static void try_warpgroup(ResidentBlock* resident, Warp* warp, Thread* lanes) {
  u32 first_warp = index_of_warp(resident, warp) / WARPGROUP_WARPS * WARPGROUP_WARPS;
  u32 first_thread = first_warp * WARP_SIZE;
  if (first_thread + WARPGROUP_SIZE > resident->worker->thread_count) {
    const Thread* thread = &lanes[first_lane(warp->live)];
    fault(
        &resident->block, thread, thread->site,
        "wgmma needs a whole warpgroup of 128 threads, and the block has only %u from thread %u on",
        resident->worker->thread_count - first_thread, first_thread);
  }
  Thread* threads = &resident->threads[first_thread];
  for (u32 index = 0; index < WARPGROUP_SIZE; ++index) {
    const Warp* its_warp = &resident->warps[first_warp + index / WARP_SIZE];
    if (its_warp->at_collective != ALL_LANES || threads[index].collective != ISSUE_PRODUCT) {
      return;
    }
  }
  for (u32 index = first_warp; index < first_warp + WARPGROUP_WARPS; ++index) {
    resident->warps[index].at_collective = 0;
    resident->warps[index].ready = ALL_LANES;
  }
  issue_product(resident, threads);
}

// Runs each collective whose live lanes have all come to it, and makes them ready.
static void run_collectives(ResidentBlock* resident, Warp* warp, Thread* lanes) {
  u32 unvisited = warp->at_collective;
  while (unvisited) {
    const Thread* first = &lanes[first_lane(unvisited)];
    u32 present = 0;
    FOR_EACH_LANE (lane, unvisited) {
      bool is_same = lanes[lane].mask == first->mask && lanes[lane].collective == first->collective;
      present |= (u32)is_same << lane;
    }
    if (present & ~first->mask) {
      const Thread* outsider = &lanes[first_lane(present & ~first->mask)];
      fault(&resident->block, outsider, outsider->site,
            "the mask of %s, %#x, leaves out the lane that calls it",
            name_of_collective(first->collective), first->mask);
    }
    unvisited &= ~present;
    if (present != (first->mask & warp->live)) {
      continue;
    }
    if (resident->block.is_sanitized && first->collective == SYNC_WARP) {
      watch_warp_sync(resident, index_of_warp(resident, warp), first->mask);
    } else if (resident->block.is_sanitized) {
      watch_exchange(resident, index_of_warp(resident, warp), present);
    }
    if (first->collective == ISSUE_PRODUCT) {
      try_warpgroup(resident, warp, lanes);
      continue;
    }
    run_collective(&resident->block, lanes, present);
    warp->at_collective &= ~present;
    warp->ready |= present;
  }
}

// Compares where two threads have yielded, by their `saved` stacks from the kernel's frame down.
// The result is negative if `a` is at the earlier place, and 0 if both are at the same.
static s64 compare_places(const u64* a, const u64* b) {
  while (*a == *b && *a >> 32) {
    u32 to_callee = *a >> 32;
    a += to_callee;
    b += to_callee;
  }
  return (s64)(u32)*a - (u32)*b;
}

// Makes ready those of the reconverging lanes that are furthest behind, so that lanes meet again
// where their paths do. There must be some.
static void reconverge(ResidentBlock* resident, Warp* warp, Thread* lanes) {
  u32 group = 1u << first_lane(warp->reconverging);
  FOR_EACH_LANE (lane, warp->reconverging & ~group) {
    s64 order = compare_places(lanes[lane].saved, lanes[first_lane(group)].saved);
    if (order < 0) {
      group = 1u << lane;
    } else if (order == 0) {
      group |= 1u << lane;
    }
  }
  FOR_EACH_LANE (lane, group) {
    lanes[lane].mask = group;
  }
  if (resident->block.is_sanitized) {
    watch_reconvergence(resident, index_of_warp(resident, warp));
  }
  warp->reconverging &= ~group;
  warp->ready |= group;
  warp->divergent_steps = warp->reconverging ? warp->divergent_steps + 1 : 0;
}

// If enough threads have arrived at a barrier, makes its warps ready and resets it. Each of their
// lanes gets the number of true votes and the number of voters, in its `exchange`.
static void try_barrier(ResidentBlock* resident, u32 number) {
  Barrier* barrier = &resident->barriers[number];
  u32 expected_count = barrier->expected_count;
  if (!expected_count) {
    expected_count = WARP_SIZE * resident->live_warp_count;
  }
  if (!barrier->thread_count || barrier->thread_count < expected_count) {
    return;
  }
  if (resident->block.is_sanitized) {
    watch_barrier(resident, number);
  }
  FOR_EACH_WARP (index, barrier->waiting_warps) {
    Warp* warp = &resident->warps[index];
    FOR_EACH_LANE (lane, warp->arrived) {
      u32* exchange = resident->threads[WARP_SIZE * index + lane].exchange;
      exchange[0] = barrier->true_votes;
      exchange[1] = barrier->voter_count;
    }
    warp->ready = warp->arrived;
    warp->arrived = 0;
  }
  *barrier = (Barrier){0};
}

// Counts a warp, as 32 threads, at its barrier. All its live lanes must be AT_BARRIER. If they are
// not at the same one, they stay so, and the block will deadlock.
static void arrive(ResidentBlock* resident, Warp* warp, Thread* lanes) {
  Block* block = &resident->block;
  const Thread* first = &lanes[first_lane(warp->live)];
  u32 number = first->exchange[BARRIER_NUMBER];
  u32 expected_count = first->exchange[BARRIER_THREAD_COUNT];
  u32 flags = first->exchange[BARRIER_FLAGS];
  if (number >= MAX_BARRIERS || expected_count % WARP_SIZE) {
    fault(block, first, first->site, "there is no barrier %u of %u threads", number,
          expected_count);
  }
  u32 true_votes = 0;
  FOR_EACH_LANE (lane, warp->live) {
    const Thread* thread = &lanes[lane];
    if (thread->exchange[BARRIER_NUMBER] != number ||
        (flags & ALIGNED && !are_at_one_line(block, thread, first))) {
      return;
    }
    true_votes += thread->exchange[BARRIER_VOTE];
  }

  Barrier* barrier = &resident->barriers[number];
  barrier->thread_count += WARP_SIZE;
  barrier->true_votes += true_votes;
  barrier->voter_count += __builtin_popcount(warp->live);
  barrier->expected_count = expected_count;
  if (block->is_sanitized && flags & ONLY_ARRIVES) {
    watch_arrival(resident, index_of_warp(resident, warp), number);
  }
  warp->at_barrier = 0;
  if (flags & ONLY_ARRIVES) {
    warp->ready = warp->live;
  } else {
    warp->arrived = warp->live;
    barrier->waiting_warps |= 1u << index_of_warp(resident, warp);
  }
  try_barrier(resident, number);
}

// Gives a warp one turn. Returns whether it has a lane that may be waiting for another block.
static bool run_warp(ResidentBlock* resident, Warp* warp, Thread* lanes) {
  warp->ready |= warp->spinning;
  warp->spinning = 0;
  for (u32 step = 0; step < MAX_STEPS; ++step) {
    if (warp->ready) {
      run_lanes(resident, warp, lanes);
    }
    if (warp->at_cluster_barrier) {
      release_lanes(resident, warp, lanes);
    }
    if (warp->at_collective) {
      run_collectives(resident, warp, lanes);
    }
    if (!warp->ready && warp->reconverging) {
      reconverge(resident, warp, lanes);
    }
    if (!warp->ready) {
      if (warp->live && warp->at_barrier == warp->live) {
        arrive(resident, warp, lanes);
      }
      return warp->spinning != 0;
    }
  }
  while (warp->divergent_steps >= MAX_DIVERGENT_STEPS && warp->reconverging) {
    reconverge(resident, warp, lanes);
  }
  return true;
}

// ---- Waits

// Call this after a warp's turn. Returns whether it has ended with lanes that spin, all on their
// own cluster's shared memory, and with none that can do more.
static bool is_stalled(const Warp* warp, Thread* lanes) {
  bool is_stalled = warp->spinning && !warp->ready;
  FOR_EACH_LANE (lane, warp->spinning) {
    is_stalled &= lanes[lane].waits_in_block;
    lanes[lane].waits_in_block = false;
  }
  return is_stalled;
}

static bool can_run(const ResidentBlock* resident, const Warp* warp) {
  return warp->ready || warp->spinning ||
         (warp->at_cluster_barrier && released_lanes(resident, warp));
}

// Faults if no lane can run. A block that waits for more than the cluster's barrier is to blame.
static void check_deadlock(const Cluster* cluster) {
  ResidentBlock* blamed = NULL;
  for (u32 rank = 0; rank < cluster->worker->cluster_size; ++rank) {
    ResidentBlock* resident = cluster->blocks[rank];
    for (u32 index = 0; index < cluster->worker->warp_count; ++index) {
      const Warp* warp = &resident->warps[index];
      if (can_run(resident, warp)) {
        return;
      }
      if (warp->live && (!blamed || warp->live != warp->at_cluster_barrier)) {
        blamed = resident;
      }
    }
  }
  report_deadlock(blamed);
}

// ---- A cluster's turn

// What a round has left spinning.
typedef struct {
  bool on_cluster;  // on the cluster's own shared memory
  bool on_others;   // perhaps on what another cluster does
} Spins;

// In a reversed trial, the last of several blocks or warps goes first.
static u32 in_turn(const Worker* worker, u32 turn, u32 count) {
  return worker->trial.is_reversed ? count - 1 - turn : turn;
}

// Gives each warp of a block one turn, if it can run.
static void run_warps(ResidentBlock* resident, Spins* spins) {
  const Worker* worker = resident->worker;
  for (u32 turn = 0; turn < worker->warp_count; ++turn) {
    u32 index = in_turn(worker, turn, worker->warp_count);
    Warp* warp = &resident->warps[index];
    if (!can_run(resident, warp)) {
      continue;
    }
    if (resident->block.is_sanitized) {
      watch_block_resume(resident);
    }
    Thread* lanes = &resident->threads[WARP_SIZE * index];
    bool has_spun = run_warp(resident, warp, lanes);
    if (is_stalled(warp, lanes)) {
      spins->on_cluster = true;
    } else {
      spins->on_others |= has_spun;
      resident->cluster->has_moved = true;
    }
    if (!warp->live) {
      // A barrier of the whole block now expects one warp fewer.
      --resident->live_warp_count;
      for (u32 number = 0; number < MAX_BARRIERS && resident->live_warp_count; ++number) {
        try_barrier(resident, number);
      }
      if (!resident->live_warp_count) {
        end_block(resident);
      }
    }
  }
}

// Gives each block a turn. Returns whether the cluster may be waiting for another. A consumer that
// spins while its producer works is not.
static bool run_round(Cluster* cluster) {
  const Worker* worker = cluster->worker;
  cluster->polling_iterations = 0;
  cluster->has_moved = false;
  Spins spins = {0};
  for (u32 turn = 0; turn < worker->cluster_size; ++turn) {
    run_warps(cluster->blocks[in_turn(worker, turn, worker->cluster_size)], &spins);
  }
  return spins.on_others || (spins.on_cluster && !cluster->has_moved);
}

// For a kernel that never yields.
static void run_to_end(ResidentBlock* resident) {
  Block* block = &resident->block;
  if (block->is_sanitized) {
    watch_block_resume(resident);
  }
  resident->worker->launch->kernel->run(block, resident->threads,
                                        (Frame){.saved = resident->threads->saved});
  if (block->is_sanitized) {
    resolve_pending_races(resident->worker, GENERIC);
  }
  end_block(resident);
}

// A cluster seems to wait for another if its lanes keep spinning, or if it polls and has not
// changed since the last sample, or if it has polled for longer than `patience` allows.
bool run_cluster(Cluster* cluster, u32 patience) {
  const Worker* worker = cluster->worker;
  if (!worker->launch->kernel->yields) {
    for (u32 turn = 0; turn < worker->cluster_size; ++turn) {
      run_to_end(cluster->blocks[in_turn(worker, turn, worker->cluster_size)]);
    }
    return true;
  }

  u32 spins = 0;
  u32 samples = 0;
  u32 iterations_since_sample = 0;
  u64 earlier_hash = 0;
  while (spins < MAX_SPINS) {
    spins += run_round(cluster);
    if (!cluster->live_block_count) {
      return true;
    }
    check_deadlock(cluster);
    check_stall(cluster);
    check_interrupt(&cluster->blocks[0]->block);
    iterations_since_sample += cluster->polling_iterations;
    if (iterations_since_sample >= ITERATIONS_PER_SAMPLE) {
      u64 hash = hash_cluster(cluster);
      ++samples;
      if (hash == earlier_hash || samples >= MAX_SAMPLES * patience) {
        return false;
      }
      earlier_hash = hash;
      iterations_since_sample = 0;
    }
  }
  return false;
}
