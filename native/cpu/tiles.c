// The copy of a tile between a tensor and shared memory.
//
// A tile is a list of rows along the innermost dimension. In shared memory they follow one another,
// and are then swizzled. What lies outside the tensor is filled by a load, and skipped by a store.
#include <string.h>

#include "tma.h"

enum { TILE_ALIGNMENT = 128 };  // in shared memory
enum { NAN_FILL = 0x7FF7 };     // repeated, it is a NaN of every width
enum { TF32_EXPONENT_BITS = 8, TF32_FRACTION_BITS = 10 };

// The bytes of a row from `begin` up to `end` are in the tensor.
typedef struct {
  u64 address;  // of byte 0, in global memory
  u32 begin;
  u32 end;
} Row;

// TMA has no element stride for the innermost dimension.
static u32 row_size_of(const TensorMap* map) { return map->box[0] * size_of_element(map->type); }

static u32 steps_along(const TensorMap* map, u32 axis) {
  return (map->box[axis] + map->element_strides[axis] - 1) / map->element_strides[axis];
}

static u64 row_count_of(const TensorMap* map) {
  u64 count = 1;
  for (u32 axis = 1; axis < map->rank; ++axis) {
    count *= steps_along(map, axis);
  }
  return count;
}

static Row row_of(const Tile* tile, u32 index) {
  const TensorMap* map = &tile->map;
  s64 element = size_of_element(map->type);
  s64 first = tile->coordinates[0];
  Row row = {
      .address = map->address + first * element,
      .begin = CLAMP(-first, 0, (s64)map->box[0]) * element,
      .end = CLAMP(map->sizes[0] - first, 0, (s64)map->box[0]) * element,
  };
  for (u32 axis = 1; axis < map->rank; ++axis) {
    u32 steps = steps_along(map, axis);
    s64 coordinate = tile->coordinates[axis] + (s64)(index % steps * map->element_strides[axis]);
    if (coordinate < 0 || coordinate >= map->sizes[axis]) {
      return (Row){0};
    }
    row.address += coordinate * map->strides[axis - 1];
    index /= steps;
  }
  return row;
}

// Where the chunk at `offset` in a row lies in shared memory. A swizzled row takes the whole span.
static u64 chunk_of(const TensorMap* map, u64 start, u32 row, u32 offset) {
  u32 span = CHUNK_SIZE << map->swizzle;
  u32 pitch = map->swizzle ? span : row_size_of(map);
  return swizzled(start + (u64)row * pitch + offset, span, 0);
}

u32 size_of_tile(const Tile* tile) { return row_count_of(&tile->map) * row_size_of(&tile->map); }

// ---- Checks

Tile tile_of(Block* block, Thread* thread, const BulkCopy* copy, bool is_load) {
  Tile tile = {.map = read_map(block, thread, copy)};
  memcpy(tile.coordinates, copy->coordinates, sizeof tile.coordinates);
  u32 site = access_of(block, copy->map.check)->site;
  u64 in_shared = is_load ? copy->to.address : copy->from.address;
  if (in_shared % TILE_ALIGNMENT) {
    fault(block, thread, site,
          "a tile in shared memory is misaligned: its address is no multiple of 128 bytes");
  }
  u64 size = row_count_of(&tile.map) * row_size_of(&tile.map);
  if (size > shared_size_of(block)) {
    fault(block, thread, site, "a tile of %llu bytes does not fit the block's shared memory", size);
  }
  if ((s64)tile.coordinates[0] * size_of_element(tile.map.type) % CHUNK_SIZE) {
    fault(block, thread, site,
          "a tile is misaligned: its innermost coordinate, %d, is no multiple of 16 bytes",
          tile.coordinates[0]);
  }
  for (u32 axis = 0; !is_load && axis < tile.map.rank; ++axis) {
    if (tile.coordinates[axis] < 0) {
      fault(block, thread, site,
            "a tile is stored at the coordinate %d. Only a load may start below 0",
            tile.coordinates[axis]);
    }
  }
  if (!can_reduce(copy->reduction, tile.map.type)) {
    fault(block, thread, site, "TMA has no such reduction for the type of its tensor map");
  }
  return tile;
}

void check_tile_in_global(Block* block, Thread* thread, const Tile* tile, u32 check) {
  u32 row_count = row_count_of(&tile->map);
  for (u32 index = 0; index < row_count; ++index) {
    Row row = row_of(tile, index);
    if (row.begin < row.end) {
      check_from_base(block, thread, check, tile->map.address, tile->map.origin,
                      row.address + row.begin, row.end - row.begin);
    }
  }
}

void check_tile_in_shared(Block* block, Thread* thread, const Tile* tile, Checked start) {
  u32 row_count = row_count_of(&tile->map);
  u32 row_size = row_size_of(&tile->map);
  for (u32 index = 0; index < row_count; ++index) {
    for (u32 offset = 0; offset < row_size; offset += CHUNK_SIZE) {
      checked(block, thread, start.check, chunk_of(&tile->map, start.address, index, offset));
    }
  }
}

// ---- Moving it

// A map of tf32 is of an array of f32, which a load rounds.
static void round_to_tf32(u8* data, u32 size) {
  for (u32* word = (u32*)data; word < (u32*)(data + size); ++word) {
    u32 code = narrow(as_f32(*word), TF32_EXPONENT_BITS, TF32_FRACTION_BITS, NEAREST, false);
    *word = code << (F32_FRACTION_BITS - TF32_FRACTION_BITS);
  }
}

void load_tile(const Tile* tile, u8* shared) {
  const TensorMap* map = &tile->map;
  u32 row_count = row_count_of(map);
  u32 row_size = row_size_of(map);
  u16 fill[CHUNK_SIZE / sizeof(u16)];
  for (u32 i = 0; i < CHUNK_SIZE / sizeof(u16); ++i) {
    fill[i] = map->fills_with_nan ? NAN_FILL : 0;
  }
  for (u32 index = 0; index < row_count; ++index) {
    Row row = row_of(tile, index);
    for (u32 offset = 0; offset < row_size; offset += CHUNK_SIZE) {
      u8* chunk = (u8*)chunk_of(map, (u64)shared, index, offset);
      memcpy(chunk, fill, CHUNK_SIZE);
      if (offset < row.begin || offset >= row.end) {
        continue;
      }
      u32 size = MIN(row.end - offset, CHUNK_SIZE);
      memcpy(chunk, (u8*)(row.address + offset), size);
      if (map->type == TMA_TF32 || map->type == TMA_TF32_FTZ) {
        round_to_tf32(chunk, size);
      }
    }
  }
}

void store_tile(const Tile* tile, const u8* shared, Reduction reduction) {
  const TensorMap* map = &tile->map;
  u32 row_count = row_count_of(map);
  for (u32 index = 0; index < row_count; ++index) {
    Row row = row_of(tile, index);
    for (u32 offset = row.begin; offset < row.end; offset += CHUNK_SIZE) {
      const u8* chunk = (u8*)chunk_of(map, (u64)shared, index, offset);
      u32 size = MIN(row.end - offset, CHUNK_SIZE);
      write_elements((u8*)(row.address + offset), chunk, size, reduction, map->type);
    }
  }
}
