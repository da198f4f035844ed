// wgmma: the product that four warps make together, of matrices in shared memory.
//
// A product is checked when it is issued, and lands as late as it may: when one of its warps waits
// for it, or touches its accumulators (see aotc/ptx/c/accumulators.py). Only then does it read
// shared memory. So a stage that is refilled too early gives a wrong result, as it might on a GPU.
#include "products.h"
#include "tma.h"

enum { MAX_PENDING_PRODUCTS = 32 };
enum { ROWS = 64, WARP_ROWS = ROWS / WARPGROUP_WARPS, MAX_COLUMNS = 256, MAX_DEPTH = 256 };
enum { FRAGMENT_WORDS = 4 };  // of A
enum { CORE_LINES = 8 };      // a "core matrix" has so many lines, of one chunk each

typedef struct {
  // Each warp may be at its own copy of the instruction, with other registers.
  const MatrixOperation* operations[WARPGROUP_WARPS];
  u8* frames[WARPGROUP_SIZE];
  u64 descriptors[2];
  u32 group;
  bool accumulates[WARPGROUP_SIZE];
  u32 fragments[WARPGROUP_SIZE][FRAGMENT_WORDS];
} Product;

// One warpgroup's products that have not landed: a ring, from `first` up to `end`.
struct ProductQueue {
  u32 first;
  u32 end;
  u32 last_site;  // of the last that it has issued, for reports
  u32 last_caller;
  Product products[MAX_PENDING_PRODUCTS];
};

// A row by row, and B column by column.
struct Factors {
  Term a[ROWS * MAX_DEPTH];
  Term b[MAX_COLUMNS * MAX_DEPTH];
};

static ProductQueue* queue_of(ResidentBlock* resident, const Thread* thread) {
  if (!resident->product_queues) {
    u32 count = (resident->worker->thread_count + WARPGROUP_SIZE - 1) / WARPGROUP_SIZE;
    resident->product_queues = allocate(resident->worker, count * sizeof(ProductQueue));
  }
  return &resident->product_queues[thread->index / WARPGROUP_SIZE];
}

void reset_products(ResidentBlock* resident) {
  u32 count = resident->product_queues ? resident->worker->thread_count / WARPGROUP_SIZE : 0;
  for (u32 index = 0; index < count; ++index) {
    resident->product_queues[index].first = resident->product_queues[index].end;
  }
}

// ---- Matrices in shared memory. A "line" is a row of A, or a column of B.

// A matrix descriptor, in bytes, and what its instruction adds to it.
typedef struct {
  u32 start;
  u32 leading_offset;
  u32 stride_offset;
  u32 base_offset;
  u32 span;            // of its swizzle, or one chunk
  bool is_transposed;  // so a chunk has one k of eight lines, and not several of one line
  u32 chunk_length;    // in elements
  u32 depth;
} Layout;

typedef struct {
  u32 address;
  u32 line;  // of its first element
  u32 k;
} Chunk;

static Layout layout_of(const Block* block, const Product* product, Role role) {
  enum { FIELD = 0x3FFF };
  static const u8 spans[] = {CHUNK_SIZE, 128, 64, 32};
  const MatrixOperation* operation = product->operations[0];
  u64 descriptor = product->descriptors[role];
  return (Layout){
      .start = block->shared_start + (descriptor & FIELD) * CHUNK_SIZE,
      .leading_offset = (descriptor >> 16 & FIELD) * CHUNK_SIZE,
      .stride_offset = (descriptor >> 32 & FIELD) * CHUNK_SIZE,
      .base_offset = descriptor >> 49 & 7,
      .span = spans[descriptor >> 62],
      .is_transposed = operation->transposes[role],
      .chunk_length = 8 * CHUNK_SIZE / formats[operation->formats[role]].bits,
      .depth = operation->k,
  };
}

// Every line has 32 bytes. So the chunks from 2 * n up to 2 * m have the lines from n up to m, if
// those are multiples of 8.
static Chunk chunk_of(const Layout* layout, u32 index) {
  bool is_swizzled = layout->span > CHUNK_SIZE;
  Chunk chunk;
  u32 offset;
  if (layout->is_transposed) {
    u32 across = index / layout->depth;
    u32 in_span = layout->span / CHUNK_SIZE;
    u32 line_step = is_swizzled ? layout->leading_offset : layout->stride_offset;
    u32 k_step = is_swizzled ? layout->stride_offset : layout->leading_offset;
    chunk.line = across * layout->chunk_length;
    chunk.k = index % layout->depth;
    offset = across / in_span * line_step + across % in_span * CHUNK_SIZE +
             chunk.k / CORE_LINES * k_step + chunk.k % CORE_LINES * layout->span;
  } else {
    u32 k_step = is_swizzled ? CHUNK_SIZE : layout->leading_offset;
    chunk.line = index / 2;
    chunk.k = index % 2 * layout->chunk_length;
    offset = chunk.line / CORE_LINES * layout->stride_offset +
             chunk.line % CORE_LINES * layout->span + index % 2 * k_step;
  }
  chunk.address = swizzled(layout->start + offset, layout->span, layout->base_offset);
  return chunk;
}

static void check_lines(Block* block, Thread* thread, const Product* product, Role role, u32 first,
                        u32 count) {
  Layout layout = layout_of(block, product, role);
  for (u32 index = 2 * first; index < 2 * (first + count); ++index) {
    checked(block, thread, thread->matrix_operation->check, chunk_of(&layout, index).address);
  }
}

// ---- Landing

static Term factor_of(const MatrixOperation* operation, Role role, const void* data, u32 index) {
  Format format = operation->formats[role];
  Term term = decode(get_element(data, index, formats[format].bits), format);
  if (operation->negates[role]) {
    term.value = -term.value;
  }
  return term;
}

static void read_lines(const Block* block, const Product* product, Role role, u32 count,
                       Term* lines) {
  Layout layout = layout_of(block, product, role);
  u32 step = layout.is_transposed ? layout.depth : 1;
  for (u32 index = 0; index < 2 * count; ++index) {
    Chunk chunk = chunk_of(&layout, index);
    const u8* data = block->cluster_shared + chunk.address;
    Term* first = &lines[chunk.line * layout.depth + chunk.k];
    for (u32 i = 0; i < layout.chunk_length; ++i) {
      first[i * step] = factor_of(product->operations[0], role, data, i);
    }
  }
}

// The upper of a thread's two rows of A and of D. The other is GROUP_COUNT below it.
static u32 row_of(u32 thread) {
  return thread / WARP_SIZE * WARP_ROWS + thread % WARP_SIZE / GROUP_SIZE;
}

// Each warp's part of A is laid out as for mma.
static void read_fragments(const Product* product, Term* rows) {
  const MatrixOperation* operation = product->operations[0];
  u32 per_word = 32 / formats[operation->formats[MATRIX_A]].bits;
  for (u32 thread = 0; thread < WARPGROUP_SIZE; ++thread) {
    for (u32 word = 0; word < FRAGMENT_WORDS; ++word) {
      u32 row = row_of(thread) + word % 2 * GROUP_COUNT;
      u32 k = (word / 2 * GROUP_SIZE + thread % GROUP_SIZE) * per_word;
      for (u32 i = 0; i < per_word; ++i) {
        rows[row * operation->k + k + i] =
            factor_of(operation, MATRIX_A, &product->fragments[thread][word], i);
      }
    }
  }
}

// A thread has two neighbours in each of its rows, from every eight columns.
static void accumulate(const Product* product, const Factors* factors, u32 thread) {
  const MatrixOperation* operation = product->operations[thread / WARP_SIZE];
  Format format = operation->formats[MATRIX_D];
  u32 bits = formats[format].bits;
  u32 per_word = 32 / bits;
  for (u32 i = 0; i < operation->n / 2; ++i) {
    u32 row = row_of(thread) + i / 2 % 2 * GROUP_COUNT;
    u32 column = i / 4 * 2 * GROUP_SIZE + thread % GROUP_SIZE * 2 + i % 2;
    u8* word = product->frames[thread] + operation->accumulators[i / per_word];
    u64 before = product->accumulates[thread] ? get_element(word, i % per_word, bits) : 0;
    u64 after = dot_product(operation, &factors->a[row * operation->k],
                            &factors->b[column * operation->k], decode(before, format));
    put_element(word, i % per_word, bits, after);
  }
}

// For these two, the queue must not be empty.
static const Product* oldest_product(const ProductQueue* queue) {
  return &queue->products[queue->first % MAX_PENDING_PRODUCTS];
}

static void land_oldest(ResidentBlock* resident, ProductQueue* queue) {
  Worker* worker = resident->worker;
  if (!worker->factors) {
    worker->factors = allocate(worker, sizeof(Factors));
  }
  const Product* product = oldest_product(queue);
  const MatrixOperation* operation = product->operations[0];
  ++queue->first;
  if (operation->registers[MATRIX_A]) {
    read_fragments(product, worker->factors->a);
  } else {
    read_lines(&resident->block, product, MATRIX_A, ROWS, worker->factors->a);
  }
  read_lines(&resident->block, product, MATRIX_B, operation->n, worker->factors->b);
  for (u32 thread = 0; thread < WARPGROUP_SIZE; ++thread) {
    accumulate(product, worker->factors, thread);
  }
}

void land_products(Block* block, Thread* thread, u32 group) {
  ProductQueue* queue = queue_of(resident_of(block), thread);
  while (queue->first != queue->end && oldest_product(queue)->group <= group) {
    land_oldest(resident_of(block), queue);
  }
}

// ptxas would put in the wait that is missing, so without the sanitizer the result is right.
void use_product(Block* block, Thread* thread, u32 group, u32 site) {
  if (block->is_sanitized) {
    const ProductQueue* queue = queue_of(resident_of(block), thread);
    watch_early_use(resident_of(block), thread, site, queue->last_site, queue->last_caller);
  }
  land_products(block, thread, group);
}

void await_products(ResidentBlock* resident, Thread* lanes) {
  u32 groups_left = lanes->exchange[0];
  if (lanes->product_commits <= lanes->awaited_products + groups_left) {
    return;
  }
  u32 group = lanes->product_commits - groups_left;
  land_products(&resident->block, lanes, group);
  for (u32 lane = 0; lane < WARP_SIZE; ++lane) {
    lanes[lane].awaited_products = group;
  }
  if (resident->block.is_sanitized) {
    watch_products_wait(resident, lanes, group);
  }
}

// ---- Issuing

static bool are_alike(const MatrixOperation* a, const MatrixOperation* b) {
  return a == b || (a->n == b->n && a->registers[MATRIX_A] == b->registers[MATRIX_A] &&
                    !memcmp(a->formats, b->formats, sizeof a->formats) &&
                    !memcmp(a->transposes, b->transposes, sizeof a->transposes) &&
                    !memcmp(a->negates, b->negates, sizeof a->negates));
}

static void take_operands(Block* block, Thread* threads, Product* product) {
  const u32* descriptors = &threads->exchange[PRODUCT_DESCRIPTORS];
  memcpy(product->descriptors, descriptors, sizeof product->descriptors);
  product->group = threads->product_commits + 1;
  for (u32 index = 0; index < WARPGROUP_SIZE; ++index) {
    Thread* thread = &threads[index];
    const MatrixOperation* operation = thread->matrix_operation;
    const Thread* first_of_warp = &threads[index - index % WARP_SIZE];
    if (!are_alike(operation, threads->matrix_operation) ||
        operation != first_of_warp->matrix_operation) {
      fault(block, thread, thread->site,
            "the threads of a warpgroup must all make the same wgmma, and its first is at %s",
            line_of(block, threads->site, threads->caller));
    }
    if (memcmp(&thread->exchange[PRODUCT_DESCRIPTORS], descriptors, sizeof product->descriptors)) {
      fault(block, thread, thread->site,
            "the threads of a warpgroup give wgmma different descriptors. Each must describe the "
            "whole of its matrix");
    }
    // Otherwise some would wait for the wrong group, and it could land in a frame that is gone.
    if (thread->product_commits != threads->product_commits) {
      fault(block, thread, thread->site,
            "the threads of a warpgroup have committed different numbers of groups before this "
            "wgmma, %u and %u. All 128 must make each wgmma.commit_group",
            threads->product_commits, thread->product_commits);
    }
    product->operations[index / WARP_SIZE] = operation;
    product->frames[index] = thread->frame;
    product->accumulates[index] = thread->exchange[PRODUCT_ACCUMULATES];
    for (u32 word = 0; word < operation->registers[MATRIX_A]; ++word) {
      u32 offset = operation->inputs[word];
      product->fragments[index][word] =
          offset ? *(u32*)(thread->frame + offset) : thread->exchange[word];
    }
  }
}

void issue_product(ResidentBlock* resident, Thread* threads) {
  Block* block = &resident->block;
  ProductQueue* queue = queue_of(resident, threads);
  if (queue->end - queue->first == MAX_PENDING_PRODUCTS) {
    land_oldest(resident, queue);
  }
  Product* product = &queue->products[queue->end % MAX_PENDING_PRODUCTS];
  take_operands(block, threads, product);
  if (block->is_sanitized) {
    watch_issue_in_group(resident, threads, BY_PRODUCTS, product->group);
  }
  // Each warp reads its own rows of A and all of B, and must be ordered after their writes.
  const MatrixOperation* operation = threads->matrix_operation;
  for (u32 warp = 0; warp < WARPGROUP_WARPS; ++warp) {
    Thread* thread = &threads[warp * WARP_SIZE];
    if (!operation->registers[MATRIX_A]) {
      check_lines(block, thread, product, MATRIX_A, warp * WARP_ROWS, WARP_ROWS);
    }
    if (!warp || block->is_sanitized) {
      check_lines(block, thread, product, MATRIX_B, 0, operation->n);
    }
  }
  ++queue->end;
  queue->last_site = threads->site;
  queue->last_caller = threads->caller;
  resident->cluster->has_moved = true;
}
