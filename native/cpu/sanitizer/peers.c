// A cluster's barrier, and how long a block's shared memory must last.
//
// A peer may use that memory only while the block is sure to be running. So the block keeps each
// visitor's last access, and each of those must happen before one of its own threads exits. The
// same holds for a bulk copy's completion.
#include "sanitizer.h"

// What the threads have done before they arrived.
typedef struct {
  ThreadClocks released;
  Clock* reached;  // the same, even if they arrived with no release
} Arrivals;

struct ClusterOrder {
  Arrivals arriving;
  Arrivals ended;  // as of the end of the last phase
};

static void set_arrivals(Sanitizer* sanitizer, Arrivals* arrivals, const Arrivals* value) {
  for (ClockKind kind = 0; kind < CLOCK_COUNT; ++kind) {
    set_clock(sanitizer, &arrivals->released.of[kind], value->released.of[kind]);
  }
  set_clock(sanitizer, &arrivals->reached, value->reached);
}

void watch_cluster_start(Cluster* cluster) {
  Sanitizer* sanitizer = cluster->worker->sanitizer;
  if (!cluster->order) {
    cluster->order = take(sanitizer, sizeof(ClusterOrder));
    start_logs(sanitizer, cluster->blocks[0]->block.cluster_shared);
  }
  if (cluster->order->arriving.reached) {
    set_arrivals(sanitizer, &cluster->order->arriving, &(Arrivals){0});
    set_arrivals(sanitizer, &cluster->order->ended, &(Arrivals){0});
  }
  for (u32 rank = 0; rank < cluster->worker->cluster_size; ++rank) {
    ResidentBlock* resident = cluster->blocks[rank];
    watch_block_start(resident);
    resident->order->knows_peers_run = false;
    set_clock(sanitizer, &resident->order->outlived, NULL);
  }
}

bool is_of_cluster(const Current* current, Epoch earlier) {
  const Cluster* cluster = current->resident->cluster;
  u64 block = block_at(current->sanitizer, earlier.time);
  for (u32 rank = 0; rank < cluster->worker->cluster_size; ++rank) {
    if (cluster->blocks[rank]->number == block) {
      return true;
    }
  }
  return false;
}

// ---- The barrier

void watch_cluster_arrival(ResidentBlock* resident, Thread* thread, u32 flags) {
  Sanitizer* sanitizer = resident->sanitizer;
  Arrivals* arrivals = &resident->cluster->order->arriving;
  Clock** released = arrivals->released.of;
  Clock** clocks = resident->order->threads[thread->index].of;
  add_past(resident, thread->index, &arrivals->reached);
  if (!(flags & RELEASES)) {
    ClockKind fenced = resident->block.cluster_nctarank > 1 ? FENCED_IN_DEVICE : FENCED_IN_BLOCK;
    join_clock(sanitizer, &released[ACQUIRED], clocks[fenced]);
    return;
  }
  add_past(resident, thread->index, &released[ACQUIRED]);
  for (ClockKind kind = ACQUIRED + 1; kind < clocks_passed_on(sanitizer); ++kind) {
    join_clock(sanitizer, &released[kind], clocks[kind]);
  }
}

void watch_cluster_phase_end(Cluster* cluster) {
  set_arrivals(cluster->worker->sanitizer, &cluster->order->ended, &cluster->order->arriving);
}

void watch_cluster_wait(ResidentBlock* resident, Thread* thread) {
  Sanitizer* sanitizer = resident->sanitizer;
  BlockOrder* order = resident->order;
  const Arrivals* ended = &resident->cluster->order->ended;
  for (ClockKind kind = 0; kind < CLOCK_COUNT; ++kind) {
    join_clock(sanitizer, &order->threads[thread->index].of[kind], ended->released.of[kind]);
  }
  set_clock(sanitizer, &order->outlived, ended->reached);
  order->has_clocks = true;
  order->knows_peers_run = true;
}

// ---- Visits

// The last access of one thread, or the last operation of those that one wait is for.
typedef struct {
  ResidentBlock* visitor;
  Epoch epoch;
} Visit;

// Faults, unless the manifest suppresses it. `what` is what the owner may do too late or too soon.
static void report_visit(const Visit* visit, const ResidentBlock* owner, const char* what,
                         const char* advice) {
  Sanitizer* sanitizer = owner->sanitizer;
  Block* block = &visit->visitor->block;
  Source source = source_of(sanitizer, visit->epoch.source);
  if (is_race_suppressed(sanitizer, source.site, source.caller)) {
    return;
  }
  Fault* details = &owner->worker->launch->fault;
  details->finding = ABSENT_BLOCK;
  details->advice = advice;
  Thread thread = {.caller = source.caller};  // the real one may have moved on
  split_index(visit->epoch.thread, block->ntid, thread.tid);
  fault(block, &thread, source.site, "%s of the shared memory of block %s may come %s",
        name_of_access(sanitizer, visit->epoch), name_index(owner->number, block->nctaid).text,
        what);
}

void watch_visit(ResidentBlock* resident, Thread* thread, ResidentBlock* owner,
                 const Access* access) {
  Sanitizer* sanitizer = resident->sanitizer;
  u32 index = index_of(&resident->block, thread);
  Visit visit = {resident, {sanitizer->now, index, number_source(sanitizer, thread, access)}};
  if (owner != resident && !resident->order->knows_peers_run) {
    report_visit(&visit, owner, "before that block has started",
                 "Put a sync of the cluster before the first use of a peer's memory.");
  }
  // No clock would show that a wait has seen an arrival that releases nothing.
  if (access->flags & OF_MBARRIER && !(access->flags & RELEASES)) {
    return;
  }
  u64 key = thread_key(resident->block.cluster_ctarank, index);
  if (access->flags & ASYNC) {
    const Operation* operation = operation_of(sanitizer, visit.epoch);
    // Real kernels exit with their last store in flight, so that is an idiom.
    if (operation->kind == BY_BULK_READS && !sanitizer->is_strict) {
      return;
    }
    key = operation->kind == BY_MBARRIER ? operation->key
                                         : key_of_kind(OF_OPERATIONS + operation->kind, key);
  }
  *(Visit*)find_or_add(sanitizer, &owner->order->visits, key, sizeof(Visit)) = visit;
}

// `exited` has all that happens before the exit of the block `owner`.
static void check_visit(const Visit* visit, const ResidentBlock* owner, const Clock* exited) {
  const Sanitizer* sanitizer = owner->sanitizer;
  const char* what = "after that block has exited";
  if (source_of(sanitizer, visit->epoch.source).flags & ASYNC) {
    const Operation* operation = operation_of(sanitizer, visit->epoch);
    if (!is_complete_in(exited, operation)) {
      report_visit(visit, owner, what, advice_for_operation(operation));
    }
  } else if (!is_in_clock(sanitizer, exited, visit->epoch)) {
    report_visit(visit, owner, what,
                 "Have that block wait until its peers are done: at a sync of the cluster, or for "
                 "their last arrivals at its mbarriers.");
  }
}

void watch_block_exit(ResidentBlock* resident) {
  Sanitizer* sanitizer = resident->sanitizer;
  BlockOrder* order = resident->order;
  if (!order->visits.count) {
    return;
  }
  for (u32 index = 0; index < resident->worker->thread_count; ++index) {
    join_clock(sanitizer, &order->outlived, order->threads[index].of[ACQUIRED]);
  }
  for (u64 i = 0; i < order->visits.capacity; ++i) {
    const Visit* visit = order->visits.entries[i].value;
    if (visit && visit->epoch.time >= order->started) {
      check_visit(visit, resident, order->outlived);
    }
  }
}
