// Tensor maps: making one as the driver does, changing it in a kernel, and reading it for a copy.
#include <string.h>

#include "tma.h"

_Static_assert(sizeof(TensorMap) <= MAP_SIZE, "it must fit a CUtensorMap");

// Libraries clear bit 85 of a map, to avoid a bug of the driver's. That bit of this is 0.
enum { MARK = 0x7F5A0C7A };
_Static_assert(offsetof(TensorMap, mark) == 8 && !(MARK >> (85 - 64) & 1), "bit 85 must be 0");

// The values of cuda.h.
enum { SUCCESS = 0, INVALID_VALUE = 1 };
enum { U4_ALIGN8 = TMA_TYPE_COUNT, U4_ALIGN16, U6_ALIGN16 };
enum { NOT_INTERLEAVED, INTERLEAVE_16, INTERLEAVE_32 };
enum { NO_SWIZZLE, SWIZZLE_32, SWIZZLE_64, SWIZZLE_128, ATOM_32, ATOM_32_FLIP_8, ATOM_64 };
enum { MAX_L2_PROMOTION = 3, MAX_BOX = 256, MAX_ELEMENT_STRIDE = 8, MAX_BOX_BYTES = 228 << 10 };
#define MAX_SIZE (1ull << 31)
#define STRIDE_LIMIT (1ull << 40)

static const u8 element_bits[] = {
    [TMA_U8] = 8,        [TMA_U16] = 16,  [TMA_U32] = 32,     [TMA_S32] = 32,
    [TMA_U64] = 64,      [TMA_S64] = 64,  [TMA_F16] = 16,     [TMA_F32] = 32,
    [TMA_F64] = 64,      [TMA_BF16] = 16, [TMA_F32_FTZ] = 32, [TMA_TF32] = 32,
    [TMA_TF32_FTZ] = 32, [U4_ALIGN8] = 4, [U4_ALIGN16] = 4,   [U6_ALIGN16] = 6,
};

u32 size_of_element(ElementType type) { return element_bits[type] / 8; }

// ---- The driver's rules. Each function returns the first that a map breaks, or null.

static bool is_padded(const TensorMap* map) {
  return map->type == U4_ALIGN16 || map->type == U6_ALIGN16;
}

static const char* flaw_of_dimensions(const TensorMap* map) {
  u32 unit = map->interleave == INTERLEAVE_32 || is_padded(map) ? 2 * CHUNK_SIZE : CHUNK_SIZE;
  if (map->rank < (map->interleave ? 3 : 1) || map->rank > MAX_RANK) {
    return "its rank is out of range";
  }
  if (map->address % unit) {
    return "its address is misaligned";
  }
  u64 box_bits = element_bits[map->type];
  for (u32 axis = 0; axis < map->rank; ++axis) {
    if (!map->sizes[axis] || map->sizes[axis] > MAX_SIZE) {
      return "a size is not from 1 to 2**31";
    }
    if (!map->box[axis] || map->box[axis] > MAX_BOX) {
      return "a size of its box is not from 1 to 256";
    }
    if (!map->element_strides[axis] || map->element_strides[axis] > MAX_ELEMENT_STRIDE) {
      return "an element stride is not from 1 to 8";
    }
    if (axis && (map->strides[axis - 1] % unit || map->strides[axis - 1] >= STRIDE_LIMIT)) {
      return "a stride is misaligned, or is not below 2**40";
    }
    box_bits *= map->box[axis] / map->element_strides[axis];
  }
  return box_bits > 8 * MAX_BOX_BYTES ? "its box has more than 228 KiB" : NULL;
}

static const char* flaw_of_packing(const TensorMap* map) {
  enum { PADDED_ROW = 128 };
  bool is_u6 = map->type == U6_ALIGN16;
  if (map->type == U4_ALIGN8 && map->sizes[0] % 2) {
    return "a row has an odd number of packed values";
  }
  if (!is_padded(map)) {
    return NULL;
  }
  if (map->sizes[0] % PADDED_ROW || map->box[0] != PADDED_ROW || (is_u6 && map->interleave)) {
    return "its rows do not suit its padded type";
  }
  bool may_swizzle = map->swizzle == NO_SWIZZLE || map->swizzle == SWIZZLE_128 ||
                     map->swizzle == ATOM_32 || (is_u6 && map->swizzle == ATOM_64);
  return may_swizzle ? NULL : "its swizzle does not suit its padded type";
}

static const char* flaw_of_modes(const TensorMap* map) {
  u32 row_bits = map->box[0] * element_bits[map->type];
  u32 span = CHUNK_SIZE << MIN(map->swizzle, SWIZZLE_128);
  if (row_bits % (8 * CHUNK_SIZE)) {
    return "a row of its box is no multiple of 16 bytes";
  }
  if (!map->interleave && map->swizzle && row_bits > 8 * span) {
    return "a row of its box is wider than its swizzle";
  }
  if (map->interleave == INTERLEAVE_32 && map->swizzle != SWIZZLE_32) {
    return "its swizzle does not suit its interleave";
  }
  if (map->fills_with_nan && (map->type < TMA_F16 || map->type > TMA_TF32_FTZ)) {
    return "it fills with NaN, and its type is no float";
  }
  return flaw_of_packing(map);
}

static const char* flaw_of(const TensorMap* map) {
  if (map->type > U6_ALIGN16 || map->interleave > INTERLEAVE_32 || map->swizzle > ATOM_64 ||
      map->fills_with_nan > 1) {
    return "its type or one of its modes is unknown";
  }
  const char* flaw = flaw_of_dimensions(map);
  return flaw ? flaw : flaw_of_modes(map);
}

// ---- On the host

// cuTensorMapEncodeTiled, for the cpu target: it has that signature, and returns a CUresult. Any
// thread may call it at any time. `result` is written only if it succeeds.
EXPORT int aotc_encode_tiled(void* result, u32 type, u32 rank, void* address, const u64* sizes,
                             const u64* strides, const u32* box, const u32* element_strides,
                             u32 interleave, u32 swizzle, u32 l2_promotion, u32 fill) {
  bool has_arrays = sizes && box && element_strides && (strides || rank == 1);
  if (!result || (u64)result % MAP_ALIGNMENT || !has_arrays || rank > MAX_RANK ||
      l2_promotion > MAX_L2_PROMOTION || (type | interleave | swizzle) > 0xFF) {
    return INVALID_VALUE;
  }
  TensorMap map = {
      .address = (u64)address,
      .mark = MARK,
      .type = type,
      .rank = rank,
      .interleave = interleave,
      .swizzle = swizzle,
      .fills_with_nan = fill,
  };
  for (u32 axis = 0; axis < rank; ++axis) {
    map.sizes[axis] = MIN(sizes[axis], MAX_SIZE + 1);
    map.box[axis] = box[axis];
    map.element_strides[axis] = element_strides[axis];
    if (axis) {
      map.strides[axis - 1] = strides[axis - 1];
    }
  }
  if (flaw_of(&map)) {
    return INVALID_VALUE;
  }
  memset(result, 0, MAP_SIZE);
  memcpy(result, &map, sizeof map);
  return SUCCESS;
}

// ---- In a kernel

// tensormap.replace numbers three of the types otherwise than cuda.h does.
static u8 type_from_ptx(u64 code) {
  switch (code) {
    case 8: return TMA_F32_FTZ;
    case 9: return TMA_F64;
    case 10: return TMA_BF16;
    default: return code;
  }
}

void replace_in_map(Block* block, Thread* thread, u32 number, u64 address, MapField field,
                    u32 index, u64 value) {
  TensorMap* map = (TensorMap*)checked(block, thread, number, address);
  if (index >= (field == MAP_GLOBAL_STRIDE ? MAX_RANK - 1 : MAX_RANK)) {
    fault(block, thread, access_of(block, number)->site,
          "tensormap.replace names dimension %u, which no tensor map has", index);
  }
  map->mark = MARK;  // Triton makes its maps so, from zeros
  switch (field) {
    case MAP_RANK: map->rank = value + 1; break;
    case MAP_BOX_DIM: map->box[index] = value; break;
    case MAP_GLOBAL_DIM: map->sizes[index] = value; break;
    case MAP_GLOBAL_STRIDE: map->strides[index] = value; break;
    case MAP_ELEMENT_STRIDE: map->element_strides[index] = value; break;
    case MAP_ELEMTYPE: map->type = type_from_ptx(value); break;
    case MAP_INTERLEAVE_LAYOUT: map->interleave = value; break;
    case MAP_SWIZZLE_MODE: map->swizzle = value; break;
    case MAP_FILL_MODE: map->fills_with_nan = value; break;
  }
}

void move_map(Block* block, Thread* thread, u32 number, u64 address, u32 base_check, u64 base) {
  TensorMap* map = (TensorMap*)checked(block, thread, number, address);
  map->address = base;
  map->origin = origin_of(block, thread, base_check, base);
}

void copy_map(Block* block, Thread* thread, u32 to_check, u64 to, u32 from_check, u64 from) {
  const u8* source = checked(block, thread, from_check, from);
  memmove(checked(block, thread, to_check, to), source, MAP_SIZE);
  if (block->is_sanitized) {
    watch_map_release(block, thread);
  }
}

TensorMap read_map(Block* block, Thread* thread, const BulkCopy* copy) {
  u32 site = access_of(block, copy->map.check)->site;
  const u8* memory = unchecked(block, thread, copy->map.check, copy->map.address);
  if ((u64)memory - (u64)thread->local < block->local_size) {
    fault(block, thread, site,
          "a tensor map is in local memory, where TMA cannot read it. Declare its parameter "
          "`const __grid_constant__`, and pass on its address, not a copy");
  }
  if ((u64)memory - (u64)block->cluster_shared < block->cluster_shared_size) {
    fault(block, thread, site,
          "a tensor map is in shared memory, where TMA cannot read it. Copy it to global memory");
  }
  TensorMap map;
  memcpy(&map, checked_range(block, thread, copy->map.check, copy->map.address, MAP_SIZE),
         sizeof map);
  if (map.mark != MARK) {
    fault(block, thread, site,
          "a copy is given no tensor map that was made for the cpu target. Pass a "
          "runtime.TensorMap of a host array");
  }
  const char* flaw = flaw_of(&map);
  if (flaw) {
    fault(block, thread, site, "the kernel has made a tensor map invalid: %s", flaw);
  }
  if (map.rank != copy->rank) {
    fault(block, thread, site, "a copy of %u dimensions is given a tensor map of %u", copy->rank,
          map.rank);
  }
  if (map.interleave || map.type >= TMA_TYPE_COUNT || map.swizzle > SWIZZLE_128) {
    fault(block, thread, site,
          "the cpu target cannot run a copy whose tensor map is interleaved, or has one of "
          "Blackwell's packed types or swizzles");
  }
  return map;
}
