// Shuffles, votes, matches and reductions, on the words that each lane has in its `exchange`.
#include "runtime.h"

const char* name_of_operation(u32 operation) {
  static const char* const names[] = {"__syncwarp",  "__shfl_up_sync", "__shfl_down_sync", "__shfl_xor_sync",
                                      "__shfl_sync", "a vote",         "a match"};
  return operation <= MATCH        ? names[operation]
         : operation <= REDUCE_XOR ? "a reduction"
                                   : "a tensor-core instruction";
}

// A lane that takes no part gives zero. The second word says whether the source was in range.
static void shuffle(Thread* lanes, u32 mask, Operation mode) {
  u32 values[32] = {0};
  FOR_EACH_LANE(lane, mask) values[lane] = lanes[lane].exchange[0];
  FOR_EACH_LANE(lane, mask) {
    u32* exchange = lanes[lane].exchange;
    int own = lane, step = exchange[1] & 31, segment = exchange[2] >> 8 & 31;
    int first = own & segment, bound = first | (exchange[2] & 31 & ~segment);
    int source = mode == SHUFFLE_UP     ? own - step
                 : mode == SHUFFLE_DOWN ? own + step
                 : mode == SHUFFLE_XOR  ? own ^ step
                                        : first | (step & ~segment);
    bool is_in_range = mode == SHUFFLE_UP ? source >= bound : source <= bound;
    exchange[0] = values[is_in_range ? source : own], exchange[1] = is_in_range;
  }
}

static void match(Thread* lanes, u32 mask) {
  u64 values[32];
  FOR_EACH_LANE(lane, mask) values[lane] = lanes[lane].exchange[0] | (u64)lanes[lane].exchange[1] << 32;
  FOR_EACH_LANE(lane, mask) {
    u32 alike = 0;
    FOR_EACH_LANE(other, mask) alike |= (u32)(values[other] == values[lane]) << other;
    lanes[lane].exchange[0] = alike, lanes[lane].exchange[1] = mask;
  }
}

static u32 combined(Operation operation, u32 a, u32 b) {
  switch (operation) {
    case REDUCE_ADD: return a + b;
    case REDUCE_MIN: return (s32)a < (s32)b ? a : b;
    case REDUCE_MAX: return (s32)a > (s32)b ? a : b;
    case REDUCE_UNSIGNED_MIN: return a < b ? a : b;
    case REDUCE_UNSIGNED_MAX: return a > b ? a : b;
    case REDUCE_AND: return a & b;
    case REDUCE_XOR: return a ^ b;
    default: return a | b;
  }
}

// A ballot is the `or` of each lane's own bit.
static void reduce(Thread* lanes, u32 mask, Operation operation) {
  u32 total = 0;
  FOR_EACH_LANE(lane, mask) {
    u32 value = lanes[lane].exchange[0] << (operation == BALLOT ? lane : 0);
    total = mask & ((1u << lane) - 1) ? combined(operation, total, value) : value;
  }
  FOR_EACH_LANE(lane, mask) lanes[lane].exchange[0] = total, lanes[lane].exchange[1] = mask;
}

void operate(Resident* resident, Thread* lanes, u32 mask) {
  Thread* first = &lanes[__builtin_ctz(mask)];
  Operation operation = first->operation;
  if (operation == SYNC_WARP) return;
  if (operation <= SHUFFLE_INDEX) return shuffle(lanes, mask, operation);
  if (operation == MATCH) return match(lanes, mask);
  if (operation <= REDUCE_XOR) return reduce(lanes, mask, operation);
  if (~mask)
    fault(&resident->block, first, first->site, "a tensor-core instruction needs all 32 lanes, and has %#x",
          mask);
  operate_on_matrices(&resident->block, lanes);
}
