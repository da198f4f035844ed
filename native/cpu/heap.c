// A kernel's malloc and free.
//
// The heap is one reservation of address space, with an equal range for each size class. A range is
// cut into cells of one power of two, each with a header. So any address tells its allocation,
// which the bounds checks need. All the launches of a package share the heap.
#include "runtime.h"

// Cells are of 32 bytes to 64 MiB. A GPU's whole heap is 8 MiB by default.
enum { MIN_CELL_SIZE = 32, CLASS_COUNT = 22, RANGE_SIZE = 1 << 26 };
#define HEAP_SIZE ((u64)CLASS_COUNT * RANGE_SIZE)

// A class reuses no cell until it has used this much, so that a stale pointer is likely noticed.
enum { QUARANTINE_SIZE = 1 << 20 };

// The header of a cell. What malloc gives follows it.
typedef struct Cell {
  u64 size;  // that was asked for; 0 while the cell is free
  union {
    struct Cell* next;  // while it is free
    u64 owner;          // otherwise, the `heap_owner` of the launch that took it
  };
} Cell;

typedef struct {
  u64 used_size;      // from the start of its range
  Cell* oldest_free;  // a queue
  Cell* newest_free;
} SizeClass;

// These, and the headers, change only under the lock. A bounds check reads `heap`, a class's
// `used_size` and a cell's `size` without it, so those are atomic.
static u8* heap;  // null until the first malloc
static SizeClass classes[CLASS_COUNT];
static u64 owner_count;

static bool is_locked;

static void lock(void) {
  while (__atomic_exchange_n(&is_locked, true, __ATOMIC_ACQUIRE)) {
  }
}

static void unlock(void) { __atomic_store_n(&is_locked, false, __ATOMIC_RELEASE); }

// A child has none of the other threads, so none of them may be changing the heap as it is forked.
void start_heap(void) {
  static bool has_started;
  if (!__atomic_exchange_n(&has_started, true, __ATOMIC_RELAXED)) {
    around_forks(lock, unlock);
  }
}

static u64 cell_size(u32 class_index) { return (u64)MIN_CELL_SIZE << class_index; }

static Cell* cell_at(u32 class_index, u64 offset) {
  return (Cell*)(heap + (u64)class_index * RANGE_SIZE + offset);
}

static u64 contents_of(const Cell* cell) { return (u64)(cell + 1); }

bool is_in_heap(u64 address) {
  u64 start = (u64)__atomic_load_n(&heap, __ATOMIC_ACQUIRE);
  return start && address - start < HEAP_SIZE;
}

// For these two, `address` must be in the heap.
static u32 class_of(u64 address) { return (address - (u64)heap) / RANGE_SIZE; }

static Cell* cell_of(u64 address) {
  return (Cell*)(heap + ((address - (u64)heap) & -cell_size(class_of(address))));
}

bool find_allocation(u64 address, Region* found) {
  const Cell* cell = cell_of(address);
  // A cell that was never used may not be committed.
  u64 used_size = __atomic_load_n(&classes[class_of(address)].used_size, __ATOMIC_ACQUIRE);
  bool has_header = cell < cell_at(class_of(address), used_size);
  *found = (Region){
      .begin = contents_of(cell),
      .size = has_header ? __atomic_load_n(&cell->size, __ATOMIC_RELAXED) : 0,
      .name = "what malloc gave",
      .is_writable = true,
      .space = GLOBAL,
      .is_watched = true,
  };
  return found->size != 0;
}

// Returns whether there is a heap. The caller holds the lock.
static bool reserve_heap(void) {
  if (!heap) {
    __atomic_store_n(&heap, reserve_memory(HEAP_SIZE), __ATOMIC_RELEASE);
  }
  return heap != NULL;
}

// A free cell with room for `size` bytes, or null. The caller holds the lock, and sets the header.
static Cell* take_cell(u64 size) {
  u32 class_index = 0;
  while (class_index < CLASS_COUNT && cell_size(class_index) - sizeof(Cell) < size) {
    ++class_index;
  }
  if (!size || class_index == CLASS_COUNT || !reserve_heap()) {
    return NULL;
  }
  SizeClass* size_class = &classes[class_index];
  Cell* cell = size_class->oldest_free;
  if (cell && size_class->used_size >= QUARANTINE_SIZE) {
    size_class->oldest_free = cell->next;
    return cell;
  }
  if (size_class->used_size + cell_size(class_index) > RANGE_SIZE) {
    return NULL;
  }
  cell = cell_at(class_index, size_class->used_size);
  if (!commit_memory(cell, cell_size(class_index))) {
    return NULL;
  }
  __atomic_fetch_add(&size_class->used_size, cell_size(class_index), __ATOMIC_RELEASE);
  return cell;
}

// The cell must be allocated. The caller holds the lock.
static void free_cell(Cell* cell) {
  SizeClass* size_class = &classes[class_of((u64)cell)];
  __atomic_store_n(&cell->size, 0, __ATOMIC_RELAXED);
  cell->next = NULL;
  if (size_class->oldest_free) {
    size_class->newest_free->next = cell;
  } else {
    size_class->oldest_free = cell;
  }
  size_class->newest_free = cell;
}

void device_malloc(Block* block, Thread* thread, u8* io) {
  (void)thread;
  Launch* launch = worker_of(block)->launch;
  u64 size = *io_item(io, 1);
  lock();
  Cell* cell = take_cell(size);
  if (cell) {
    if (!launch->heap_owner) {
      ++owner_count;
      launch->heap_owner = owner_count;
    }
    cell->owner = launch->heap_owner;
    __atomic_store_n(&cell->size, size, __ATOMIC_RELAXED);
  }
  unlock();
  if (cell && block->is_sanitized) {
    forget_accesses(worker_of(block), contents_of(cell), size);
  }
  *io_item(io, 0) = cell ? contents_of(cell) : 0;
}

void device_free(Block* block, Thread* thread, u8* io) {
  u64 address = *io_item(io, 0);
  if (!address) {
    return;
  }
  lock();
  Region found;
  bool is_allocated =
      is_in_heap(address) && find_allocation(address, &found) && address == found.begin;
  if (is_allocated) {
    free_cell(cell_of(address));
  }
  unlock();
  if (!is_allocated) {
    fault(block, thread, thread->site,
          "free is given %#llx, which malloc has not given, or which is freed", address);
  }
}

// Frees what a launch that was stopped had not come to free. No worker may still be running it.
EXPORT void aotc_free_allocations(const Launch* launch) {
  if (!launch->heap_owner) {
    return;
  }
  lock();
  for (u32 index = 0; index < CLASS_COUNT; ++index) {
    for (u64 offset = 0; offset < classes[index].used_size; offset += cell_size(index)) {
      Cell* cell = cell_at(index, offset);
      if (cell->size && cell->owner == launch->heap_owner) {
        free_cell(cell);
      }
    }
  }
  unlock();
}
