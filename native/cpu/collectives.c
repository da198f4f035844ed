// A warp's shuffles, votes, matches and reductions.
//
// The scheduler has gathered the lanes of `mask`. Each has left its operands in the first words of
// its `exchange`, and finds its results there. aotc/ptx/c/collectives.py writes the other side.
#include "runtime.h"

enum { LANE_BITS = WARP_SIZE - 1 };

const char* name_of_collective(Collective collective) {
  switch (collective) {
    case SYNC_WARP: return "__syncwarp";
    case SHUFFLE_UP: return "__shfl_up_sync";
    case SHUFFLE_DOWN: return "__shfl_down_sync";
    case SHUFFLE_XOR: return "__shfl_xor_sync";
    case SHUFFLE_INDEX: return "__shfl_sync";
    case BALLOT: return "a vote";
    case MATCH: return "a match";
    case REDUCE_ADD ... REDUCE_XOR: return "a reduction";
    case ISSUE_PRODUCT: return "wgmma";
    case AWAIT_PRODUCTS: return "wgmma.wait_group";
    default: return "a tensor-core instruction";
  }
}

// Takes shfl's operands a, b and c. Gives the value, and whether the source lane was in range. A
// source that takes no part gives an undefined value.
static void shuffle(Block* block, Thread* lanes, u32 mask, Collective mode) {
  u32 values[WARP_SIZE] = {0};
  FOR_EACH_LANE (lane, mask) {
    values[lane] = lanes[lane].exchange[0];
  }
  FOR_EACH_LANE (lane, mask) {
    u32* exchange = lanes[lane].exchange;
    int self = lane;
    int operand = exchange[1] & LANE_BITS;
    int clamp = exchange[2] & LANE_BITS;
    int segment_mask = exchange[2] >> 8 & LANE_BITS;
    int segment_start = self & segment_mask;
    int bound = segment_start | (clamp & ~segment_mask);
    int source;
    switch (mode) {
      case SHUFFLE_UP: source = self - operand; break;
      case SHUFFLE_DOWN: source = self + operand; break;
      case SHUFFLE_XOR: source = self ^ operand; break;
      default: source = segment_start | (operand & ~segment_mask); break;
    }
    bool is_in_range = mode == SHUFFLE_UP ? source >= bound : source <= bound;
    exchange[0] = values[is_in_range ? source : self];
    exchange[1] = is_in_range;
    if (block->is_sanitized && is_in_range && !(mask >> source & 1)) {
      exchange[0] = read_absent_lane(block, &lanes[lane], source);
    }
  }
}

// Takes a value in two words. Gives the lanes that have the same value, and `mask`.
static void match(Thread* lanes, u32 mask) {
  u64 values[WARP_SIZE];
  FOR_EACH_LANE (lane, mask) {
    values[lane] = lanes[lane].exchange[0] | (u64)lanes[lane].exchange[1] << 32;
  }
  FOR_EACH_LANE (lane, mask) {
    u32 matching = 0;
    FOR_EACH_LANE (other, mask) {
      matching |= (u32)(values[other] == values[lane]) << other;
    }
    lanes[lane].exchange[0] = matching;
    lanes[lane].exchange[1] = mask;
  }
}

// Gives every lane `result`, and `mask`.
static void broadcast(Thread* lanes, u32 mask, u32 result) {
  FOR_EACH_LANE (lane, mask) {
    lanes[lane].exchange[0] = result;
    lanes[lane].exchange[1] = mask;
  }
}

// Takes a predicate, as 0 or 1.
static void ballot(Thread* lanes, u32 mask) {
  u32 votes = 0;
  FOR_EACH_LANE (lane, mask) {
    votes |= lanes[lane].exchange[0] << lane;
  }
  broadcast(lanes, mask, votes);
}

static u32 combine(Collective reduction, u32 a, u32 b) {
  switch (reduction) {
    case REDUCE_ADD: return a + b;
    case REDUCE_MIN: return MIN((s32)a, (s32)b);
    case REDUCE_MAX: return MAX((s32)a, (s32)b);
    case REDUCE_UNSIGNED_MIN: return MIN(a, b);
    case REDUCE_UNSIGNED_MAX: return MAX(a, b);
    case REDUCE_AND: return a & b;
    case REDUCE_XOR: return a ^ b;
    default: return a | b;
  }
}

// Takes one word.
static void reduce(Thread* lanes, u32 mask, Collective reduction) {
  u32 first = first_lane(mask);
  u32 total = lanes[first].exchange[0];
  FOR_EACH_LANE (lane, mask & ~(1u << first)) {
    total = combine(reduction, total, lanes[lane].exchange[0]);
  }
  broadcast(lanes, mask, total);
}

void run_collective(Block* block, Thread* lanes, u32 mask) {
  const Thread* first = &lanes[first_lane(mask)];
  switch (first->collective) {
    case SYNC_WARP: break;
    case SHUFFLE_UP ... SHUFFLE_INDEX: shuffle(block, lanes, mask, first->collective); break;
    case BALLOT: ballot(lanes, mask); break;
    case MATCH: match(lanes, mask); break;
    case REDUCE_ADD ... REDUCE_XOR: reduce(lanes, mask, first->collective); break;
    default:
      if (mask != ALL_LANES) {
        fault(block, first, first->site,
              "a tensor-core instruction needs all 32 lanes, and has %#x", mask);
      }
      if (first->collective == AWAIT_PRODUCTS) {
        await_products(resident_of(block), lanes);
      } else {
        run_matrix_operation(block, lanes);
      }
  }
}
