// The logs of granules in which threads store one value.
//
// In a cell, a store stands for the accesses before it. That is enough to find a race, but not to
// excuse one: `*x = 2` is harmless beside another thread's `*x = 2`, and is not if that thread has
// first read the word or stored 1 there. A log keeps those accesses, with the value of each write.
//
// Logs are slow, and few granules need one. So a run notes where it has excused a store, and
// replay.c runs the launch again with logs for those places.
#include <string.h>

#include "sanitizer.h"

// ---- Where they are kept

// A place is MAX_GRANULE bytes. Its key is its address, or else this bit and its offset in shared
// memory, which lies elsewhere in each run and each cluster.
#define IN_SHARED_MEMORY (1ull << 63)

void note_excused_store(const Race* race) {
  Sanitizer* sanitizer = race->later.sanitizer;
  u64 key = race->address;
  if (race->region.space == SHARED) {
    key = IN_SHARED_MEMORY | (race->address - (u64)race->later.resident->block.cluster_shared);
  }
  find_or_add(sanitizer, &sanitizer->unlogged_places, key & -(u64)MAX_GRANULE, 1);
}

void start_logs(Sanitizer* sanitizer, const u8* shared) {
  const Sanitizer* earlier_run = sanitizer->worker->trial.logs_places_of;
  if (!earlier_run) {
    return;
  }
  const Table* places = &earlier_run->unlogged_places;
  for (u64 i = 0; i < places->capacity; ++i) {
    u64 key = places->entries[i].key;
    bool is_shared = key & IN_SHARED_MEMORY;
    if (places->entries[i].value && is_shared == (shared != NULL)) {
      u64 address = (u64)shared + (key & ~IN_SHARED_MEMORY);
      keep_logs(sanitizer, fetch_page(sanitizer, address, MAX_GRANULE), address, MAX_GRANULE);
    }
  }
}

// ---- Entries

static LogEntry* push_entry(Sanitizer* sanitizer, LogEntry** link, LogEntry contents) {
  LogEntry* entry = sanitizer->free_entries;
  if (entry) {
    sanitizer->free_entries = entry->next;
  } else {
    entry = take(sanitizer, sizeof(LogEntry));
  }
  *entry = contents;
  entry->next = *link;
  *link = entry;
  return entry;
}

static void drop_entry(Sanitizer* sanitizer, LogEntry** link) {
  LogEntry* entry = *link;
  while (entry->stores) {
    drop_record(sanitizer, &entry->stores);
  }
  *link = entry->next;
  entry->next = sanitizer->free_entries;
  sanitizer->free_entries = entry;
}

Log copy_of_log(Sanitizer* sanitizer, Log log) {
  Log copy = {.is_kept = log.is_kept};
  LogEntry** end = &copy.entries;
  for (const LogEntry* entry = log.entries; entry; entry = entry->next) {
    LogEntry* added = push_entry(sanitizer, end, *entry);
    added->stores = copy_of_records(sanitizer, entry->stores);
    end = &added->next;
  }
  return copy;
}

void clear_log(Sanitizer* sanitizer, Log* log) {
  while (log->entries) {
    drop_entry(sanitizer, &log->entries);
  }
}

void settle_last_write(Log* log, u64 granule, u32 size) {
  for (LogEntry* entry = log->entries; entry; entry = entry->next) {
    if (entry->flags & WRITES) {
      memcpy(entry->value + granule % MAX_GRANULE, (void*)granule, size);
      return;
    }
  }
}

// ---- Adding an access

static Recency recency_of(Viewpoint from, Epoch store) {
  if (store.time < from.synchronised) {
    return BEFORE_BLOCK_BARRIER;
  }
  return store.time < from.warp_synchronised ? BEFORE_WARP_BARRIER : SINCE_BARRIERS;
}

// Gives a plain read the stores that it follows. If only whole blocks and whole warps synchronise,
// what follows the newest of them follows them all.
static void add_stores(const Current* current, const Record* history, LogEntry* read) {
  Sanitizer* sanitizer = current->sanitizer;
  for (const Record* record = history; record; record = record->next) {
    u32 flags = source_of(sanitizer, record->epoch.source).flags;
    if (flags == READS || (read->stores && !sanitizer->orders_finely)) {
      return;
    }
    if (flags == WRITES && happens_before(current, record->epoch)) {
      if (!read->stores) {
        read->recency = recency_of(current->viewpoint, record->epoch);
      }
      push_record(sanitizer, &read->stores, record->epoch);
    }
  }
}

// Drops entries like `added` as races.c drops records. But a read is not like one whose stores
// other barriers have passed on. And writes of the granule's value are counted apart from the rest,
// so that no number of them hides another value.
static void prune(const Current* current, Log* log, const LogEntry* added, u64 granule, u32 size) {
  u32 max_alike = current->sanitizer->orders_finely ? MAX_ALIKE : 0;
  struct {
    u32 count;
    bool has_one_at[DISTANCE_COUNT];
  } alike[2] = {0};
  LogEntry** link = &log->entries;
  while (*link) {
    const LogEntry* entry = *link;
    bool is_needed = true;
    if (entry->flags == added->flags && entry->recency == added->recency) {
      const u8* value = entry->value + granule % MAX_GRANULE;
      bool differs = entry->flags & WRITES && memcmp(value, (void*)granule, size) != 0;
      Distance distance = distance_of(current->viewpoint, entry->epoch);
      is_needed = alike[differs].count < max_alike || !alike[differs].has_one_at[distance];
      alike[differs].has_one_at[distance] = true;
      ++alike[differs].count;
    }
    if (is_needed) {
      link = &(*link)->next;
    } else {
      drop_entry(current->sanitizer, link);
    }
  }
}

void add_to_log(const Current* current, Log* log, const Record* history, u64 granule, u32 size) {
  LogEntry added = {.epoch = current->epoch, .flags = current->source.flags};
  if (may_read_back(added.flags)) {
    add_stores(current, history, &added);
  }
  prune(current, log, &added, granule, size);
  push_entry(current->sanitizer, &log->entries, added);
}
