// cp.async, the asynchronous copy of up to 16 bytes.
//
// A cp.async reads its source at once, but lands as late as it may: when its thread waits for its
// group. So a kernel that lacks the wait gets stale data here, as it might on a GPU.
#include <string.h>

#include "runtime.h"

enum { MAX_PENDING_COPIES = 64, MAX_COPY_SIZE = 16 };

typedef struct {
  u64 to;
  u32 to_check;
  u32 group;
  u32 size;
  u8 data[MAX_COPY_SIZE];
} Copy;

// One thread's copies that have not landed: a ring, from `first` up to `end`. All three counters
// may wrap, so only their differences count.
struct CopyQueue {
  u32 first;
  u32 end;
  u32 open_group;  // the one that the next commit closes
  Copy copies[MAX_PENDING_COPIES];
};

static CopyQueue* queue_of(Block* block, Thread* thread) {
  return &resident_of(block)->copy_queues[index_of(block, thread)];
}

void reset_copies(ResidentBlock* resident) {
  u32 count = resident->worker->thread_count;
  if (!resident->copy_queues) {
    resident->copy_queues = allocate(resident->worker, count * sizeof(CopyQueue));
  }
  for (u32 index = 0; index < count; ++index) {
    resident->copy_queues[index].first = resident->copy_queues[index].end;
  }
}

// For these two, the queue must not be empty.
static const Copy* oldest_copy(const CopyQueue* queue) {
  return &queue->copies[queue->first % MAX_PENDING_COPIES];
}

static void land_oldest(Block* block, Thread* thread, CopyQueue* queue) {
  const Copy* copy = oldest_copy(queue);
  ++queue->first;
  memcpy(checked(block, thread, copy->to_check, copy->to), copy->data, copy->size);
}

void copy_async(Block* block, Thread* thread, u32 issue_check, u32 to_check, u64 to, u32 from_check,
                u64 from, u32 source_size) {
  u32 size = access_of(block, to_check)->width;
  if (source_size > size) {
    fault(block, thread, access_of(block, to_check)->site,
          "cp.async reads %u bytes for a copy of %u", source_size, size);
  }
  CopyQueue* queue = queue_of(block, thread);
  if (queue->end - queue->first == MAX_PENDING_COPIES) {
    land_oldest(block, thread, queue);
  }
  checked(block, thread, issue_check, to);
  Copy* copy = &queue->copies[queue->end % MAX_PENDING_COPIES];
  ++queue->end;
  *copy = (Copy){.to = to, .to_check = to_check, .group = queue->open_group, .size = size};
  if (source_size == size) {
    memcpy(copy->data, checked(block, thread, from_check, from), size);
  } else if (source_size) {
    memcpy(copy->data, checked_range(block, thread, from_check, from, source_size), source_size);
  }
}

void commit_copies(Block* block, Thread* thread) { ++queue_of(block, thread)->open_group; }

void await_copies(Block* block, Thread* thread, int groups_left) {
  CopyQueue* queue = queue_of(block, thread);
  while (queue->first != queue->end) {
    int commits_since = queue->open_group - oldest_copy(queue)->group;
    if (commits_since <= groups_left) {
      break;
    }
    land_oldest(block, thread, queue);
  }
}
