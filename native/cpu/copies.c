// Asynchronous copies and mbarriers. A copy lands as late as it may, so a missing wait shows.
#include <string.h>

#include "runtime.h"

enum { MOST_PENDING = 64, BULK_PIECE = 1 << 15 };

typedef struct {
  u64 to;
  u32 check, group, size;
  u8 data[16];
} Copy;

// One thread's, from `first` up to `end`.
struct Copies {
  u32 first, end, group;
  Copy pending[MOST_PENDING];
};

static Copies* copies_of(Block* block, Thread* thread) {
  return &resident_of(block)->copies[index_of(block, thread)];
}

static Access access_of(Block* block, u32 number, u32 width, u32 more_flags) {
  const Program* program = resident_of(block)->worker->launch->program;
  Access access = program->accesses[program->checks[number].first_access];
  return access.width = width, access.flags |= more_flags, access;
}

void reset_copies(Resident* resident) {
  u32 count = resident->worker->thread_count;
  if (!resident->copies) resident->copies = allocate(resident->worker, count * sizeof(Copies));
  for (u32 index = 0; index < count; ++index) resident->copies[index].first = resident->copies[index].end;
}

static void land_oldest(Block* block, Thread* thread, Copies* copies) {
  const Copy* oldest = &copies->pending[copies->first++ % MOST_PENDING];
  memcpy(checked(block, thread, oldest->check, oldest->to), oldest->data, oldest->size);
}

// The bytes from `copied` up to `size` become zero.
void copy(Block* block, Thread* thread, u32 to_check, u64 to, u32 from_check, u64 from, u32 size, u32 copied,
          int is_bulk) {
  for (u32 done = 0; is_bulk && done < size; done += BULK_PIECE) {
    u32 piece = size - done < BULK_PIECE ? size - done : BULK_PIECE;
    const u8* source =
        checked_as(block, thread, from_check, from + done, access_of(block, from_check, piece, 0));
    memmove(checked_as(block, thread, to_check, to + done, access_of(block, to_check, piece, 0)), source,
            piece);
  }
  if (is_bulk) return;
  Copies* copies = copies_of(block, thread);
  if (copied > size)
    fault(block, thread, access_of(block, to_check, 0, 0).site, "cp.async reads %u bytes for a copy of %u",
          copied, size);
  if (copies->end - copies->first == MOST_PENDING) land_oldest(block, thread, copies);
  if (block->is_sanitized)
    checked_as(block, thread, to_check, to, access_of(block, to_check, size, LANDS_LATER));
  else checked(block, thread, to_check, to);
  Copy* pending = &copies->pending[copies->end++ % MOST_PENDING];
  *pending = (Copy){to, to_check, copies->group, size, {0}};
  if (copied == size) memcpy(pending->data, checked(block, thread, from_check, from), size);
  else if (copied)
    memcpy(pending->data,
           checked_as(block, thread, from_check, from, access_of(block, from_check, copied, 0)), copied);
}

void commit_copies(Block* block, Thread* thread) { ++copies_of(block, thread)->group; }

// With -1 left, those that are in no group yet land too.
void await_copies(Block* block, Thread* thread, int groups_left) {
  Copies* copies = copies_of(block, thread);
  while (copies->first != copies->end &&
         (int)(copies->group - copies->pending[copies->first % MOST_PENDING].group) > groups_left)
    land_oldest(block, thread, copies);
}

// Its layout is left open. This is also the state that an arrival returns.
typedef union {
  struct {
    u64 pending : 20, expected : 20;
    s64 bytes : 21;
    u64 phase : 3;
  };
  u64 bits;
} Mbarrier;

u64 use_barrier(Block* block, Thread* thread, u32 number, u64 address, BarrierUse use, u64 operand) {
  Mbarrier *barrier = (Mbarrier*)checked(block, thread, number, address), before = *barrier;
  u32 site = access_of(block, number, 0, 0).site;
  if (use == INITIALISE) return *barrier = (Mbarrier){{.pending = operand, .expected = operand}}, 0;
  if (use == TEST_STATE) return before.phase != (Mbarrier){.bits = operand}.phase;
  if (use == TEST_PARITY) return (before.phase ^ operand) & 1;
  if (use == EXPECT_BYTES) barrier->bytes += (s32)operand;
  else if ((u32)operand > before.pending)
    fault(block, thread, site, "an mbarrier gets %u arrivals, and expects %u more", (u32)operand,
          (u32)before.pending);
  else barrier->pending -= operand, barrier->expected -= use == DROP ? operand : 0;
  if (!barrier->pending && !barrier->bytes) barrier->pending = barrier->expected, ++barrier->phase;
  return before.bits;
}
