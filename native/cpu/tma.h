// What the files of TMA share: tensor_maps.c, tiles.c, reductions.c and transfers.c.
#pragma once

#include "runtime.h"

enum { CHUNK_SIZE = 16 };  // the unit of every address and size, and of a swizzle

// Swizzles of `span` bytes exchange the chunks of each line by the number of that line, which
// comes from the address itself. With a span of one chunk, nothing moves.
static inline u64 swizzled(u64 address, u32 span, u32 first_line) {
  enum { LINE_SIZE = 128 };
  u64 line = address / LINE_SIZE - first_line;
  return address ^ (line * CHUNK_SIZE & (span - 1));
}

// ---- tensor_maps.c

enum { MAP_SIZE = 128, MAP_ALIGNMENT = 64 };

// The cpu target's CUtensorMap, which cuda.h leaves opaque. It holds the arguments of
// cuTensorMapEncodeTiled, with the innermost dimension first.
typedef struct {
  u64 address;
  u32 mark;  // tells it from a GPU's
  u8 type;
  u8 rank;
  u8 interleave;
  u8 swizzle;
  u64 strides[MAX_RANK - 1];  // in bytes, from the second dimension on
  u32 sizes[MAX_RANK];
  u32 box[MAX_RANK];
  u32 element_strides[MAX_RANK];
  u32 fills_with_nan;
  u64 origin;  // if a kernel has set `address`: the start of the array that it is derived from, or
               // 0
} TensorMap;

// The map of a copy. Faults unless it is valid, and the cpu target can use it.
TensorMap read_map(Block* block, Thread* thread, const BulkCopy* copy);

// In bytes.
u32 size_of_element(ElementType type);

// ---- tiles.c

// The part of a tensor that a copy moves.
typedef struct {
  TensorMap map;
  s32 coordinates[MAX_RANK];
} Tile;

// Faults if a GPU would refuse the tile's coordinates, or its address in shared memory.
Tile tile_of(Block* block, Thread* thread, const BulkCopy* copy, bool is_load);

// The bytes that it counts for on an mbarrier, with those that are out of bounds.
u32 size_of_tile(const Tile* tile);

// Each checks one side of the copy.
void check_tile_in_global(Block* block, Thread* thread, const Tile* tile, u32 check);
void check_tile_in_shared(Block* block, Thread* thread, const Tile* tile, Checked start);

void load_tile(const Tile* tile, u8* shared);
void store_tile(const Tile* tile, const u8* shared, Reduction reduction);

// ---- reductions.c

bool can_reduce(Reduction reduction, ElementType type);

// Copies whole elements, or combines each with the one at its destination, atomically.
void write_elements(u8* to, const u8* from, u32 size, Reduction reduction, ElementType type);
