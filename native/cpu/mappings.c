// The process's own memory, which is all that can be checked of a pointer that came from elsewhere.
#include <stdio.h>

#include "runtime.h"

struct Mapping {
  u64 begin, end;
  bool is_writable;
  Mapping* next;
};

enum { AT_ONCE = 256 };

// Neighbours that allow the same are joined, since one array may lie across them.
static void read_mappings(Worker* worker) {
  FILE* file = fopen("/proc/self/maps", "re");
  Mapping *unused = NULL, *end = NULL, next;
  char rights[5];
  worker->mappings = NULL;
  while (file && fscanf(file, "%llx-%llx %4s%*[^\n]", &next.begin, &next.end, rights) == 3) {
    Mapping* last = next.next = worker->mappings;
    next.is_writable = rights[1] == 'w';
    if (rights[0] != 'r') continue;
    if (last && last->end == next.begin && last->is_writable == next.is_writable) {
      last->end = next.end;
      continue;
    }
    if (unused == end) unused = allocate(worker, AT_ONCE * sizeof(Mapping)), end = unused + AT_ONCE;
    *(worker->mappings = unused++) = next;
  }
  if (file) fclose(file);
}

bool find_mapping(Worker* worker, u64 address, Region* found) {
  if (!worker->mappings) read_mappings(worker);
  for (const Mapping* each = worker->mappings; each; each = each->next)
    if (each->begin <= address && address < each->end) {
      *found = (Region){.begin = each->begin,
                        .size = each->end - each->begin,
                        .is_writable = each->is_writable,
                        .space = GLOBAL,
                        .is_watched = each->is_writable};
      return true;
    }
  return false;
}
