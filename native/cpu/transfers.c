// Bulk copies and st.async, from their issue until they land.
//
// A copy is checked when it is issued, but reads and writes nothing until it is waited for. So a
// kernel that lacks a wait gets stale data here, as it might on a GPU. A "load" goes to shared
// memory and completes on an mbarrier. A "store" goes to global memory, in a bulk group.
#include "tma.h"

struct Transfer {
  Transfer* next;
  u8* to;  // with a tile, the side in global memory is not used
  const u8* from;
  u32 size;
  u32 site;
  Reduction reduction;
  ElementType type;
  bool has_tile;
  bool has_value;
  Tile tile;
  u64 value[2];
  // Of a load.
  ResidentBlock* owner;  // of its mbarrier
  void* mbarrier;
  Operation* operation;  // for the sanitizer
  // Of a store.
  ResidentBlock* issuer;
  u32 thread;
  u32 group;
};

// ---- Queues

static void push(Worker* worker, Transfers* queue, const Transfer* contents) {
  Transfer* transfer = worker->spare_transfers;
  if (transfer) {
    worker->spare_transfers = transfer->next;
  } else {
    transfer = allocate(worker, sizeof(Transfer));
  }
  *transfer = *contents;
  transfer->next = NULL;
  if (queue->first) {
    queue->last->next = transfer;
  } else {
    queue->first = transfer;
  }
  queue->last = transfer;
}

// Removes the transfer after `previous`, or with null the first. Returns the one after that.
static Transfer* remove_after(Worker* worker, Transfers* queue, Transfer* previous) {
  Transfer** link = previous ? &previous->next : &queue->first;
  Transfer* removed = *link;
  *link = removed->next;
  if (queue->last == removed) {
    queue->last = previous;
  }
  removed->next = worker->spare_transfers;
  worker->spare_transfers = removed;
  return *link;
}

// ---- Issuing

static void check_shared_side(Block* block, Thread* thread, const Transfer* transfer,
                              Checked side) {
  if (transfer->has_tile) {
    check_tile_in_shared(block, thread, &transfer->tile, side);
  } else if (transfer->size) {
    checked_range(block, thread, side.check, side.address, transfer->size);
  }
  ResidentBlock* resident = resident_of(block);
  u64 start = (u64)unchecked(block, thread, side.check, side.address);
  if (block->is_sanitized && owner_of(resident, start) == resident) {
    watch_visit(resident, thread, resident, access_of(block, side.check));
  }
}

static void check_global_side(Block* block, Thread* thread, const Transfer* transfer,
                              Checked side) {
  if (transfer->has_tile) {
    check_tile_in_global(block, thread, &transfer->tile, side.check);
  } else if (transfer->size) {
    checked_range(block, thread, side.check, side.address, transfer->size);
  }
}

static Space space_of(Block* block, Checked side) {
  return resident_of(block)->checks[side.check].space;
}

static u64 hash_of(const BulkCopy* copy) {
  const u64 words[] = {copy->to.check, copy->to.address, copy->from.address, copy->map.address,
                       copy->size};
  u64 hash = 0;
  for (u32 i = 0; i < sizeof words / sizeof(u64); ++i) {
    hash = hash_word(hash, words[i]);
  }
  for (u32 axis = 0; axis < copy->rank; ++axis) {
    hash = hash_word(hash, copy->coordinates[axis]);
  }
  return hash;
}

static void check_store(Block* block, Thread* thread, const BulkCopy* copy,
                        const Transfer* transfer) {
  ResidentBlock* resident = resident_of(block);
  if (block->is_sanitized) {
    if (copy->reduction == TMA_OVERWRITE && is_repeated_store(resident, thread, hash_of(copy))) {
      return;
    }
    watch_issue_in_group(resident, thread, BY_BULK_READS, transfer->group);
  }
  check_shared_side(block, thread, transfer, copy->from);
  if (block->is_sanitized) {
    watch_issue_in_group(resident, thread, BY_BULK_WRITES, transfer->group);
  }
  check_global_side(block, thread, transfer, copy->to);
}

static void issue_store(Block* block, Thread* thread, const BulkCopy* copy, Transfer* transfer) {
  ResidentBlock* resident = resident_of(block);
  transfer->to = unchecked(block, thread, copy->to.check, copy->to.address);
  transfer->issuer = resident;
  transfer->thread = index_of(block, thread);
  transfer->group = thread->bulk_commits + 1;
  check_store(block, thread, copy, transfer);
  push(resident->worker, &resident->cluster->stores, transfer);
}

// A load to one block. Only one of a multicast's `checks_source`.
static void issue_load(Block* block, Thread* thread, const BulkCopy* copy, Transfer* transfer,
                       bool checks_source) {
  ResidentBlock* resident = resident_of(block);
  transfer->mbarrier = checked(block, thread, copy->mbarrier.check, copy->mbarrier.address);
  transfer->owner = owner_of(resident, (u64)transfer->mbarrier);
  transfer->to = unchecked(block, thread, copy->to.check, copy->to.address);
  if (block->is_sanitized) {
    transfer->operation = watch_issue(resident, thread, (u64)transfer->mbarrier);
  }
  if (checks_source && space_of(block, copy->from) == SHARED) {
    check_shared_side(block, thread, transfer, copy->from);
  } else if (checks_source) {
    check_global_side(block, thread, transfer, copy->from);
  }
  check_shared_side(block, thread, transfer, copy->to);
  if (owner_of(resident, (u64)transfer->to) != transfer->owner) {
    fault(block, thread, transfer->site,
          "a copy goes to one block, and its mbarrier is in another. Map both to the same rank");
  }
  push(resident->worker, &resident->cluster->loads, transfer);
}

// Each block gets the data, and the signal, at the same offsets in its own shared memory.
static void issue_multicast(Block* block, Thread* thread, const BulkCopy* copy,
                            Transfer* transfer) {
  if (!copy->multicast || copy->multicast >> block->cluster_nctarank) {
    fault(block, thread, transfer->site,
          "a multicast has the mask %#x, and the cluster has %u blocks. Launch it with the "
          "`cluster` that the mask is for",
          copy->multicast, block->cluster_nctarank);
  }
  bool has_own = copy->multicast >> block->cluster_ctarank & 1;
  u32 reader = has_own ? block->cluster_ctarank : first_lane(copy->multicast);
  FOR_EACH_LANE (rank, copy->multicast) {
    BulkCopy part = *copy;
    part.to.address = copy->to.address % SHARED_STRIDE + rank * SHARED_STRIDE;
    part.mbarrier.address = copy->mbarrier.address % SHARED_STRIDE + rank * SHARED_STRIDE;
    issue_load(block, thread, &part, transfer, rank == reader);
  }
}

void copy_bulk(Block* block, Thread* thread, const BulkCopy* copy) {
  bool is_load = space_of(block, copy->to) != GLOBAL;
  Transfer transfer = {
      .size = copy->size,
      .site = access_of(block, copy->to.check)->site,
      .reduction = copy->reduction,
      .type = copy->type,
      .has_tile = copy->rank != 0,
      .has_value = copy->has_value,
      .value = {copy->value[0], copy->value[1]},
  };
  if (transfer.has_tile) {
    transfer.tile = tile_of(block, thread, copy, is_load);
    transfer.size = size_of_tile(&transfer.tile);
  }
  if (!copy->has_value) {
    if (transfer.size % CHUNK_SIZE) {
      fault(block, thread, transfer.site, "a bulk copy has %u bytes, which is no multiple of 16",
            transfer.size);
    }
    transfer.from = unchecked(block, thread, copy->from.check, copy->from.address);
  }
  if (!is_load) {
    issue_store(block, thread, copy, &transfer);
  } else if (copy->is_multicast) {
    issue_multicast(block, thread, copy, &transfer);
  } else {
    issue_load(block, thread, copy, &transfer, !copy->has_value);
  }
}

// ---- Landing

static void move_bytes(const Transfer* transfer) {
  const u8* from = transfer->has_value ? (const u8*)transfer->value : transfer->from;
  if (transfer->size) {
    write_elements(transfer->to, from, transfer->size, transfer->reduction, transfer->type);
  }
}

static void land_load(const Transfer* load) {
  if (load->has_tile) {
    load_tile(&load->tile, load->to);
  } else {
    move_bytes(load);
  }
  if (load->operation) {
    watch_completion(load->owner, load->operation, (u64)load->mbarrier);
  }
  if (load->size) {
    complete_bytes(load->owner, load->mbarrier, load->size);
  }
}

static void land_store(const Transfer* store) {
  if (store->has_tile) {
    store_tile(&store->tile, store->from, store->reduction);
  } else {
    move_bytes(store);
  }
}

u32 bytes_in_flight(const Cluster* cluster, const void* mbarrier, u32* site) {
  u32 total = 0;
  for (const Transfer* load = cluster->loads.first; load; load = load->next) {
    if (load->mbarrier == mbarrier) {
      total += load->size;
      *site = load->site;
    }
  }
  return total;
}

void land_loads(Cluster* cluster, const void* mbarrier) {
  Transfer* previous = NULL;
  Transfer* load = cluster->loads.first;
  while (load) {
    if (!mbarrier || load->mbarrier == mbarrier) {
      land_load(load);
      load = remove_after(cluster->worker, &cluster->loads, previous);
    } else {
      previous = load;
      load = load->next;
    }
  }
}

void drop_loads(Cluster* cluster) {
  while (cluster->loads.first) {
    remove_after(cluster->worker, &cluster->loads, NULL);
  }
}

void land_stores(Cluster* cluster) {
  while (cluster->stores.first) {
    land_store(cluster->stores.first);
    remove_after(cluster->worker, &cluster->stores, NULL);
  }
}

// A wait for only the reads lands the writes too. The sanitizer knows the difference.
void await_bulk_copies(Block* block, Thread* thread, u32 groups_left, int only_reads) {
  if (thread->bulk_commits <= groups_left) {
    return;
  }
  ResidentBlock* resident = resident_of(block);
  Transfers* stores = &resident->cluster->stores;
  u32 group = thread->bulk_commits - groups_left;
  u32 index = index_of(block, thread);
  Transfer* previous = NULL;
  Transfer* store = stores->first;
  while (store) {
    if (store->issuer == resident && store->thread == index && store->group <= group) {
      land_store(store);
      store = remove_after(resident->worker, stores, previous);
    } else {
      previous = store;
      store = store->next;
    }
  }
  if (block->is_sanitized) {
    watch_bulk_wait(resident, thread, group, only_reads);
  }
}
