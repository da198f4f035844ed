// cuTensorMapEncodeTiled, held to cuda.h's rules and to those that an H100's driver adds. Strides
// may come in any order, and be 0. The map gets the arguments as they came, so that a test can read
// them back from a launch.
#include "driver.h"

namespace {

struct Encoded {
  uint64_t address, flags, strides[4];
  uint32_t sizes[5], box[5], element_strides[5];
  uint8_t type, rank, interleave, swizzle, promotion, fill;
};
static_assert(sizeof(Encoded) <= sizeof(CUtensorMap));

unsigned bits_of(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B:
    case CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B: return 4;
    case CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B: return 6;
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 8;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return 16;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return 64;
    default: return 32;
  }
}

void rule(bool holds, const char* why) { require(holds, CUDA_ERROR_INVALID_VALUE, why); }

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* element_strides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  API({
    require(capability(current_context()->device) >= 90, CUDA_ERROR_NOT_SUPPORTED,
            "TMA before sm_90");
    rule((uintptr_t)map % 64 == 0, "the map is not aligned");
    rule(unsigned(type) <= CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B &&
             unsigned(interleave) <= CU_TENSOR_MAP_INTERLEAVE_32B &&
             unsigned(swizzle) <= CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B &&
             unsigned(promotion) <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B &&
             unsigned(fill) <= CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
         "not an enumerator");
    rule(capability(current_context()->device) >= 100 ||
             (type < CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B),
         "a type or a swizzle of Blackwell's");
    bool is_plain = interleave == CU_TENSOR_MAP_INTERLEAVE_NONE,
         is_wide = interleave == CU_TENSOR_MAP_INTERLEAVE_32B;
    bool is_u6 = type == CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B;
    bool is_padded = is_u6 || type == CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B;
    unsigned unit = is_wide || is_padded ? 32 : 16, bits = bits_of(type);

    rule(rank >= (is_plain ? 1u : 3u) && rank <= 5, "the rank");
    rule((uintptr_t)address % unit == 0, "the address");
    Encoded encoded{(uintptr_t)address,
                    0,
                    {},
                    {},
                    {},
                    {},
                    uint8_t(type),
                    uint8_t(rank),
                    uint8_t(interleave),
                    uint8_t(swizzle),
                    uint8_t(promotion),
                    uint8_t(fill)};
    uint64_t box_bits = bits;
    for (unsigned i = 0; i < rank; ++i) {
      rule(sizes[i] && sizes[i] <= 1ull << 31, "a size");
      rule(box[i] && box[i] <= 256, "a side of the box");
      rule(element_strides[i] && element_strides[i] <= 8, "an element stride");
      encoded.sizes[i] = sizes[i];
      encoded.box[i] = box[i];
      encoded.element_strides[i] = element_strides[i];
      box_bits *= box[i] / element_strides[i];
    }
    rule(box_bits <= 8 * 228 * 1024, "a box that no SM can hold");
    for (unsigned i = 0; i + 1 < rank; ++i) {
      rule(strides[i] % unit == 0 && strides[i] < 1ull << 40, "a stride");
      encoded.strides[i] = strides[i];
    }

    rule(type != CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B || sizes[0] % 2 == 0,
         "an odd number of packed values");
    rule(!is_padded || (sizes[0] % 128 == 0 && box[0] == 128), "the row of a padded type");
    rule(!is_u6 || is_plain, "interleaved 6-bit values");
    rule(!is_padded || swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ||
             swizzle == CU_TENSOR_MAP_SWIZZLE_128B ||
             swizzle == CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B ||
             (is_u6 && swizzle == CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B),
         "the swizzle of a padded type");

    unsigned span = swizzle == CU_TENSOR_MAP_SWIZZLE_32B   ? 32
                    : swizzle == CU_TENSOR_MAP_SWIZZLE_64B ? 64
                                                           : 128;
    rule(box[0] * bits % 128 == 0, "the bytes in a row of the box");
    rule(!is_plain || swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || box[0] * bits <= 8 * span,
         "a row beyond the swizzle");
    rule(!is_wide || swizzle == CU_TENSOR_MAP_SWIZZLE_32B, "the swizzle of a 32-byte interleave");
    bool is_float =
        type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 && type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
    rule(is_float || fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, "NaN among integers");

    // The driver bug that Triton and CUTLASS work around, at its worst:
    // on Blackwell, bit 85 is set for any tensor.
    if (int sm = capability(current_context()->device); 100 <= sm && sm < 130) {
      encoded.flags = 1 << (85 - 64);
    }
    memset(map, 0, sizeof *map);
    memcpy(map, &encoded, sizeof encoded);
  });
}
