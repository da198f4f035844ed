// The sanitizer's memory, its growing arrays and its hash tables. Nothing is freed before the end.
#include <string.h>

#include "sanitizer.h"

// Each chunk is as large as all before it, within these bounds.
enum { MIN_CHUNK_SIZE = 1 << 16, MAX_CHUNK_SIZE = 1 << 25 };
enum { MIN_CAPACITY = 16 };

static void add_chunk(Sanitizer* sanitizer, u64 needed) {
  u64 size = MAX(needed, MAX(MIN_CHUNK_SIZE, MIN(sanitizer->taken_size, MAX_CHUNK_SIZE)));
  sanitizer->unused = allocate(sanitizer->worker, size);
  sanitizer->unused_size = size;
  sanitizer->taken_size += size;
  // Faulting in small pages would cost a simple kernel more than all its checks.
  prefer_huge_pages(sanitizer->unused, size);
}

void* take(Sanitizer* sanitizer, u64 size) {
  size = (size + 7) & -8ull;
  if (size > sanitizer->unused_size) {
    add_chunk(sanitizer, size);
  }
  void* memory = sanitizer->unused;
  sanitizer->unused += size;
  sanitizer->unused_size -= size;
  return memory;
}

void* with_room(Sanitizer* sanitizer, void* items, u32 count, u32* capacity, u64 item_size) {
  if (count < *capacity) {
    return items;
  }
  *capacity = MAX(2 * count, MIN_CAPACITY);
  void* larger = take(sanitizer, *capacity * item_size);
  if (count) {
    memcpy(larger, items, count * item_size);
  }
  return larger;
}

// The entry of a key, or the free one in which it belongs. The table must have a free entry.
static TableEntry* entry_for(const Table* table, u64 key) {
  u64 mask = table->capacity - 1;
  u64 index = scramble(key) & mask;
  while (table->entries[index].value && table->entries[index].key != key) {
    index = (index + 1) & mask;
  }
  return &table->entries[index];
}

void* find(const Table* table, u64 key) {
  return table->count ? entry_for(table, key)->value : NULL;
}

static void grow(Sanitizer* sanitizer, Table* table) {
  Table larger = {.capacity = MAX(2 * table->capacity, MIN_CAPACITY), .count = table->count};
  larger.entries = take(sanitizer, larger.capacity * sizeof(TableEntry));
  for (u64 i = 0; i < table->capacity; ++i) {
    if (table->entries[i].value) {
      *entry_for(&larger, table->entries[i].key) = table->entries[i];
    }
  }
  *table = larger;
}

void* find_or_add(Sanitizer* sanitizer, Table* table, u64 key, u64 size) {
  if (2 * table->count >= table->capacity) {
    grow(sanitizer, table);
  }
  TableEntry* entry = entry_for(table, key);
  if (!entry->value) {
    *entry = (TableEntry){.key = key, .value = take(sanitizer, size)};
    ++table->count;
  }
  return entry->value;
}
