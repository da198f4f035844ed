// mbarriers, which count arrivals and the bytes of bulk copies.
//
// Those copies land as late as they may: when a thread tests a phase that lacks nothing else. By
// then they have all been issued, so a count that is too low is known for sure.
#include "runtime.h"

// PTX leaves the layout open. The same bits are the state that an arrival returns, and the
// translation of mbarrier.pending_count reads the lowest 20.
typedef union {
  struct {
    u64 pending_arrivals : 20;
    u64 expected_arrivals : 20;
    s64 pending_bytes : 21;
    u64 phase : 3;
  };
  u64 bits;
} Mbarrier;

static void end_phase_if_complete(ResidentBlock* owner, Mbarrier* mbarrier) {
  owner->cluster->has_moved = true;
  if (mbarrier->pending_arrivals || mbarrier->pending_bytes) {
    return;
  }
  mbarrier->pending_arrivals = mbarrier->expected_arrivals;
  ++mbarrier->phase;
  if (owner->block.is_sanitized) {
    watch_phase_end(owner, (u64)mbarrier);
  }
}

void complete_bytes(ResidentBlock* owner, void* address, u32 size) {
  Mbarrier* mbarrier = address;
  mbarrier->pending_bytes -= size;
  end_phase_if_complete(owner, mbarrier);
}

// The bytes in flight to an mbarrier that has all its arrivals. Faults if it expects fewer.
static u32 checked_bytes_in_flight(Block* block, Thread* thread, u32 site,
                                   const Mbarrier* mbarrier) {
  u32 expected = mbarrier->pending_bytes;
  u32 copy_site = 0;
  u32 in_flight = bytes_in_flight(resident_of(block)->cluster, mbarrier, &copy_site);
  if (in_flight > expected) {
    fault(block, thread, site,
          "an mbarrier expects %u bytes, and its copies bring %u, the last from %s. Give expect_tx "
          "the bytes of all the copies of a phase, and issue none for the next until it has ended",
          expected, in_flight, line_of(block, copy_site, 0));
  }
  return in_flight;
}

// Lands the copies of a phase, if they are all that it lacks.
static void land_if_due(Block* block, Thread* thread, u32 site, const Mbarrier* mbarrier) {
  if (mbarrier->pending_arrivals || mbarrier->pending_bytes <= 0) {
    return;
  }
  if (checked_bytes_in_flight(block, thread, site, mbarrier) == (u32)mbarrier->pending_bytes) {
    land_loads(resident_of(block)->cluster, mbarrier);
  }
}

void report_missing_bytes(Block* block, const Thread* thread) {
  const Mbarrier* mbarrier = thread->mbarrier;
  if (!mbarrier || mbarrier->pending_arrivals || !mbarrier->pending_bytes) {
    return;
  }
  int missing = mbarrier->pending_bytes;
  fault(block, thread, thread->site,
        "a wait on an mbarrier can never end, since it expects %d bytes %s than its copies bring. "
        "Give expect_tx the bytes of all the copies of a phase",
        missing > 0 ? missing : -missing, missing > 0 ? "more" : "fewer");
}

static bool has_ended(const Mbarrier* mbarrier, MbarrierOperation test, u64 operand) {
  if (test == TEST_PARITY) {
    return (mbarrier->phase ^ operand) & 1;
  }
  return mbarrier->phase != (Mbarrier){.bits = operand}.phase;
}

static bool test_phase(Block* block, Thread* thread, u32 number, u64 address,
                       MbarrierOperation test, u64 operand) {
  const Access* access = access_of(block, number);
  const Mbarrier* mbarrier = (Mbarrier*)unchecked(block, thread, number, address);
  // A thread that spins needs a check only at its first test and its last.
  bool is_repeated = thread->mbarrier == mbarrier;
  if (!is_repeated) {
    checked(block, thread, number, address);
  }
  if (!has_ended(mbarrier, test, operand)) {
    land_if_due(block, thread, access->site, mbarrier);
  }
  thread->waits_in_block = !has_ended(mbarrier, test, operand);
  if (thread->waits_in_block) {
    thread->mbarrier = mbarrier;
    return false;
  }
  thread->mbarrier = NULL;
  if (is_repeated) {
    checked(block, thread, number, address);
  }
  if (block->is_sanitized) {
    watch_mbarrier_wait(resident_of(block), thread, (u64)mbarrier, access->flags);
  }
  return true;
}

u64 use_mbarrier(Block* block, Thread* thread, u32 number, u64 address, MbarrierOperation operation,
                 u64 operand) {
  if (operation == TEST_STATE || operation == TEST_PARITY) {
    return test_phase(block, thread, number, address, operation, operand);
  }
  Mbarrier* mbarrier = (Mbarrier*)checked(block, thread, number, address);
  const Access* access = access_of(block, number);
  if (operation == INITIALISE) {
    *mbarrier = (Mbarrier){.pending_arrivals = operand, .expected_arrivals = operand};
    return 0;
  }
  land_if_due(block, thread, access->site, mbarrier);  // this may be meant for the next phase
  const Mbarrier before = *mbarrier;
  if (operation == EXPECT_BYTES) {
    mbarrier->pending_bytes += (s32)operand;
  } else if ((u32)operand > before.pending_arrivals) {
    fault(block, thread, access->site, "an mbarrier gets %u arrivals, and expects %u more%s",
          (u32)operand, (u32)before.pending_arrivals,
          before.pending_bytes && !before.pending_arrivals
              ? ", since its phase still waits for bytes. Before a stage is refilled, wait until "
                "it has been released"
              : "");
  } else {
    mbarrier->pending_arrivals -= operand;
  }
  if (operation == DROP) {
    mbarrier->expected_arrivals -= operand;
  }
  if (!mbarrier->pending_arrivals && !mbarrier->pending_bytes) {  // no copy may outlast the phase
    checked_bytes_in_flight(block, thread, access->site, mbarrier);
  }
  if (block->is_sanitized) {
    watch_mbarrier_arrival(resident_of(block), thread, (u64)mbarrier, access->flags);
  }
  end_phase_if_complete(owner_of(resident_of(block), (u64)mbarrier), mbarrier);
  return before.bits;
}
