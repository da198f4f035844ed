// A cluster: where its blocks lie, their distributed shared memory, and its barrier.
//
// The blocks' shared memories lie SHARED_STRIDE apart in one allocation. So a shared address means
// the same in every block, and `mapa` is arithmetic.
#include "runtime.h"

void place_blocks(Cluster* cluster) {
  const Worker* worker = cluster->worker;
  const Launch* launch = worker->launch;
  cluster->ended_phases = 0;
  cluster->live_thread_count = worker->cluster_size * worker->thread_count;
  cluster->pending_arrivals = cluster->live_thread_count;
  if (worker->cluster_size == 1 && cluster->number < launch->grid[0]) {  // which needs no division
    ResidentBlock* resident = cluster->blocks[0];
    resident->number = cluster->number;
    resident->block.ctaid[0] = cluster->number;
    resident->block.ctaid[1] = 0;
    resident->block.ctaid[2] = 0;
    return;
  }
  u32 extent[3];
  for (u32 axis = 0; axis < 3; ++axis) {
    extent[axis] = launch->grid[axis] / launch->cluster[axis];
  }
  u32 place[3];
  split_index(cluster->number, extent, place);
  for (u32 rank = 0; rank < worker->cluster_size; ++rank) {
    ResidentBlock* resident = cluster->blocks[rank];
    u32* ctaid = resident->block.ctaid;
    for (u32 axis = 0; axis < 3; ++axis) {
      ctaid[axis] = place[axis] * launch->cluster[axis] + resident->block.cluster_ctaid[axis];
    }
    resident->number = ((u64)ctaid[2] * launch->grid[1] + ctaid[1]) * launch->grid[0] + ctaid[0];
  }
}

// ---- Distributed shared memory

ResidentBlock* owner_of(ResidentBlock* resident, u64 address) {
  u64 offset = address - (u64)resident->block.cluster_shared;
  if (resident->block.cluster_nctarank == 1 || offset >= resident->block.cluster_shared_size) {
    return resident;
  }
  return resident->cluster->blocks[offset / SHARED_STRIDE];
}

void reach_peer(ResidentBlock* resident, Thread* thread, ResidentBlock* peer,
                const Access* access) {
  if (peer->has_exited) {
    fault(&resident->block, thread, access->site,
          "the shared memory of block %s is used after that block has exited. Have it wait until "
          "its peers are done, as at a sync of the cluster before its end",
          name_index(peer->number, peer->block.nctaid).text);
  }
  if (resident->block.is_sanitized) {
    watch_visit(resident, thread, peer, access);
  }
}

// ---- The barrier. A phase ends once each thread has arrived or has exited.

static void count_arrival(ResidentBlock* resident, Thread* thread, u32 flags) {
  Cluster* cluster = resident->cluster;
  if (resident->block.is_sanitized) {
    watch_cluster_arrival(resident, thread, flags);
  }
  --cluster->pending_arrivals;
  if (cluster->pending_arrivals) {
    return;
  }
  ++cluster->ended_phases;
  cluster->pending_arrivals = cluster->live_thread_count;
  if (resident->block.is_sanitized) {
    watch_cluster_phase_end(cluster);
  }
}

void arrive_in_cluster(Block* block, Thread* thread, u32 site, u32 flags) {
  if (thread->cluster_arrivals != thread->cluster_waits) {
    fault(block, thread, site,
          "the thread arrives at the cluster's barrier twice. It must wait there in between");
  }
  ++thread->cluster_arrivals;
  count_arrival(resident_of(block), thread, flags);
}

void leave_cluster(ResidentBlock* resident, Thread* thread) {
  --resident->cluster->live_thread_count;
  if (thread->cluster_arrivals <= resident->cluster->ended_phases) {
    count_arrival(resident, thread, RELEASES);
  }
}

bool may_pass_cluster_barrier(const Cluster* cluster, const Thread* thread) {
  return thread->cluster_waits < cluster->ended_phases;
}

void pass_cluster_barrier(ResidentBlock* resident, Thread* thread) {
  ++thread->cluster_waits;
  if (resident->block.is_sanitized) {
    watch_cluster_wait(resident, thread);
  }
}
