// Tensor cores: mma and wmma, and the instructions that load and store their matrices.
//
// Each lane's fragment of a matrix lies in its `exchange`, as the PTX ISA lays it out for mma. wmma
// leaves its layout open, and gets the same one.
#include <string.h>

#include "products.h"

enum { MAX_ELEMENTS = 16 * 256 };  // the largest matrix is of single bits
enum { MAX_FRAGMENT_WORDS = 8 };

// ---- Fragments

typedef struct {
  u32 row;
  u32 column;
} Position;

// Where element number `index` of a lane's fragment lies in its matrix, whose elements have `bits`
// bits. A fragment with more words than it needs has its elements twice.
static inline Position position_of(const MatrixOperation* operation, Role role, u32 bits, u32 lane,
                                   u32 index) {
  u32 group = lane / GROUP_SIZE;
  u32 member = lane % GROUP_SIZE;
  u32 tiles_in_m = operation->m / GROUP_COUNT;
  if (role == MATRIX_C) {  // in tiles of 8 x 8, of which a lane has two neighbouring elements
    u32 tile = index / 2;
    return (Position){.row = GROUP_COUNT * (tile % tiles_in_m) + group,
                      .column = 2 * GROUP_SIZE * (tile / tiles_in_m) + 2 * member + index % 2};
  }
  // A and B are in tiles of which a lane has one word, whose elements are neighbours along k.
  u32 per_word = bits < 32 ? 32 / bits : 1;
  u32 tile = index / per_word;
  u32 tile_depth = GROUP_SIZE * per_word;
  u32 tiles_in_k = operation->k / tile_depth;
  u32 k_in_tile = member * per_word + index % per_word;
  if (role == MATRIX_A) {
    return (Position){.row = GROUP_COUNT * (tile % tiles_in_m) + group,
                      .column = tile_depth * (tile / tiles_in_m % tiles_in_k) + k_in_tile};
  }
  u32 tiles_in_n = operation->n / GROUP_COUNT;
  return (Position){.row = tile_depth * (tile % tiles_in_k) + k_in_tile,
                    .column = GROUP_COUNT * (tile / tiles_in_k % tiles_in_n) + group};
}

// How many elements each lane has of the operand at `index` in `formats` and `registers`.
static inline u32 fragment_length(const MatrixOperation* operation, u32 index) {
  return operation->registers[index] * 32 / formats[operation->formats[index]].bits;
}

// ---- Products

// Decodes an operand whose fragments start at `first_word` of each `exchange`. `matrix` gets it row
// by row, or for B column by column.
static void gather(const Thread* lanes, Role role, u32 first_word, Term* matrix) {
  const MatrixOperation* operation = lanes->matrix_operation;
  Format format = operation->formats[role];
  u32 bits = formats[format].bits;
  u32 line_length = role == MATRIX_C ? operation->n : operation->k;
  for (u32 i = 0; i < fragment_length(operation, role); ++i) {
    // `position_of` divides, so the positions of the other lanes are derived from these two.
    Position first = position_of(operation, role, bits, 0, i);
    Position second = position_of(operation, role, bits, 1, i);
    u32 member_stride = (second.row - first.row) + (second.column - first.column);
    u32 start = role == MATRIX_B ? first.column * line_length + first.row
                                 : first.row * line_length + first.column;
    for (u32 lane = 0; lane < WARP_SIZE; ++lane) {
      u32 offset = lane / GROUP_SIZE * line_length + lane % GROUP_SIZE * member_stride;
      matrix[start + offset] =
          decode(get_element(lanes[lane].exchange + first_word, i, bits), format);
    }
  }
}

// mma. Takes the fragments of A, B and C, one after another, and gives that of D.
static void multiply(Thread* lanes) {
  const MatrixOperation* operation = lanes->matrix_operation;
  Term a[MAX_ELEMENTS];
  Term b[MAX_ELEMENTS];
  Term c[MAX_ELEMENTS];
  gather(lanes, MATRIX_A, 0, a);
  gather(lanes, MATRIX_B, operation->registers[MATRIX_A], b);
  gather(lanes, MATRIX_C, operation->registers[MATRIX_A] + operation->registers[MATRIX_B], c);
  u32 bits = formats[operation->formats[MATRIX_D]].bits;
  for (u32 i = 0; i < fragment_length(operation, MATRIX_D); ++i) {
    Position first = position_of(operation, MATRIX_C, bits, 0, i);
    for (u32 lane = 0; lane < WARP_SIZE; ++lane) {
      u32 row = first.row + lane / GROUP_SIZE;
      u32 column = first.column + lane % GROUP_SIZE * 2;
      u64 value = dot_product(operation, &a[row * operation->k], &b[column * operation->k],
                              c[row * operation->n + column]);
      put_element(lanes[lane].exchange, i, bits, value);
    }
  }
}

// ---- Loads and stores. The first two words of `exchange` are an address, for the lane's `check`.

enum { ADDRESS_WORDS = 2 };

static u64 address_of(const Thread* thread) {
  return thread->exchange[0] | (u64)thread->exchange[1] << 32;
}

// One lane's part of wmma.load or wmma.store. After the address comes the stride, in elements, and
// then the fragment that is to be stored.
static void move_fragment(Block* block, Thread* thread, bool stores) {
  const MatrixOperation* operation = thread->matrix_operation;
  u32 bits = formats[operation->formats[0]].bits;
  u64 start = address_of(thread);
  u32 stride = thread->exchange[ADDRESS_WORDS];
  if (start % 16 || stride * bits % (16 * 8)) {
    fault(
        block, thread, thread->site,
        "a fragment's address, %#llx, and its stride of %u elements must be multiples of 16 bytes",
        start, stride);
  }
  u32 fragment[MAX_FRAGMENT_WORDS] __attribute__((aligned(8))) = {0};
  if (stores) {
    memcpy(fragment, thread->exchange + ADDRESS_WORDS + 1, sizeof fragment);
  }
  u32 length = fragment_length(operation, 0);
  for (u32 i = 0; i < length; ++i) {
    Position position = position_of(operation, operation->role, bits, thread->index % WARP_SIZE, i);
    u64 index = operation->is_transposed ? (u64)position.column * stride + position.row
                                         : (u64)position.row * stride + position.column;
    u64 bit_offset = index * bits;
    u8* memory = checked(block, thread, thread->check, start + bit_offset / 8);
    if (stores) {
      put_element(memory, 0, bits, get_element(fragment, i, bits));
    } else {
      put_element(fragment, i, bits, get_element(memory, bit_offset % 8 / bits, bits));
    }
  }
  memcpy(thread->exchange, fragment, sizeof fragment);
}

static u8* row_of(Block* block, Thread* thread) {
  return checked(block, thread, thread->check, address_of(thread));
}

// ldmatrix or stmatrix, of up to four 8 x 8 matrices. Eight lanes give the addresses of each one's
// rows, and every lane holds two of its elements. Those that are to be stored follow the address.
static void move_rows(Block* block, Thread* lanes, bool stores) {
  const MatrixOperation* operation = lanes->matrix_operation;
  u32 matrix_count = operation->registers[0];
  u16 rows[WARP_SIZE][8];
  for (u32 lane = 0; !stores && lane < 8 * matrix_count; ++lane) {
    memcpy(rows[lane], row_of(block, &lanes[lane]), sizeof rows[lane]);
  }
  for (u32 lane = 0; lane < WARP_SIZE; ++lane) {
    u16* fragment = (u16*)(lanes[lane].exchange + (stores ? ADDRESS_WORDS : 0));
    for (u32 i = 0; i < 2 * matrix_count; ++i) {
      u16(*matrix)[8] = &rows[i / 2 * 8];
      u32 row = lane / GROUP_SIZE;
      u32 column = lane % GROUP_SIZE * 2 + i % 2;
      u16* element = operation->is_transposed ? &matrix[column][row] : &matrix[row][column];
      if (stores) {
        *element = fragment[i];
      } else {
        fragment[i] = *element;
      }
    }
  }
  for (u32 lane = 0; stores && lane < 8 * matrix_count; ++lane) {
    memcpy(row_of(block, &lanes[lane]), rows[lane], sizeof rows[lane]);
  }
}

// movmatrix. Each lane holds two elements of an 8 x 8 matrix, in row order.
static void transpose(Thread* lanes) {
  u16 matrix[8 * 8];
  for (u32 lane = 0; lane < WARP_SIZE; ++lane) {
    memcpy(&matrix[2 * lane], lanes[lane].exchange, sizeof(u32));
  }
  for (u32 i = 0; i < 8 * 8; ++i) {
    u16* fragment = (u16*)lanes[i / 2].exchange;
    fragment[i % 2] = matrix[i % 8 * 8 + i / 8];
  }
}

static void load_registers(Thread* thread) {
  const u32* inputs = thread->matrix_operation->inputs;
  for (u32 i = 0; i < sizeof thread->matrix_operation->inputs / sizeof(u32); ++i) {
    if (inputs[i]) {
      thread->exchange[i] = *(u32*)(thread->frame + inputs[i]);
    }
  }
}

static void store_registers(Thread* thread) {
  const u32* outputs = thread->matrix_operation->outputs;
  for (u32 i = 0; i < MAX_FRAGMENT_WORDS; ++i) {
    if (outputs[i]) {
      *(u32*)(thread->frame + outputs[i]) = thread->exchange[i];
    }
  }
}

void run_matrix_operation(Block* block, Thread* lanes) {
  for (u32 lane = 0; lane < WARP_SIZE; ++lane) {
    load_registers(&lanes[lane]);
  }
  Collective collective = lanes->collective;
  switch (collective) {
    case MULTIPLY_MATRICES: multiply(lanes); break;
    case TRANSPOSE_MATRIX: transpose(lanes); break;
    case LOAD_MATRIX:
    case STORE_MATRIX: move_rows(block, lanes, collective == STORE_MATRIX); break;
    default:
      for (u32 lane = 0; lane < WARP_SIZE; ++lane) {
        move_fragment(block, &lanes[lane], collective == STORE_FRAGMENT);
      }
  }
  for (u32 lane = 0; lane < WARP_SIZE; ++lane) {
    store_registers(&lanes[lane]);
  }
  if (block->is_sanitized) {
    resolve_pending_races(worker_of(block), GENERIC);
  }
}
