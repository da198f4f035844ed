// The process's own memory map. A pointer that a kernel reads from a table may be to an array that
// the launch was not told of, and then all that can be checked is that the memory is there.
#include "runtime.h"

struct Mapping {
  u64 begin;
  u64 end;
  bool is_writable;
  Mapping* next;
};

enum { MAPPINGS_PER_ALLOCATION = 256 };

// The making of `worker->mappings`.
typedef struct {
  Worker* worker;
  Mapping* unused;
  u32 unused_count;
} Listing;

// Neighbours with the same rights are joined, since one array may lie across them.
static void add_mapping(void* context, u64 begin, u64 end, bool is_writable) {
  Listing* listing = context;
  Mapping* last = listing->worker->mappings;
  if (last && last->end == begin && last->is_writable == is_writable) {
    last->end = end;
    return;
  }
  if (!listing->unused_count) {
    listing->unused = allocate(listing->worker, MAPPINGS_PER_ALLOCATION * sizeof(Mapping));
    listing->unused_count = MAPPINGS_PER_ALLOCATION;
  }
  --listing->unused_count;
  Mapping* mapping = &listing->unused[listing->unused_count];
  *mapping = (Mapping){.begin = begin, .end = end, .is_writable = is_writable, .next = last};
  listing->worker->mappings = mapping;
}

bool find_mapping(Worker* worker, u64 address, Region* found) {
  if (!worker->mappings) {
    visit_mappings(add_mapping, &(Listing){.worker = worker});
  }
  for (const Mapping* mapping = worker->mappings; mapping; mapping = mapping->next) {
    if (mapping->begin <= address && address < mapping->end) {
      *found = (Region){
          .begin = mapping->begin,
          .size = mapping->end - mapping->begin,
          .is_writable = mapping->is_writable,
          .space = GLOBAL,
          .is_watched = mapping->is_writable,
      };
      return true;
    }
  }
  return false;
}
