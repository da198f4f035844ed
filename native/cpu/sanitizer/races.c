// Judging an access by the earlier accesses of its granule.
//
// The history is a list: first all but the plain reads, and then those, each from the newest. An
// access leaves it when a later one supersedes it, which means that whatever would race with the
// old one must race with the new one too. So an atomic never replaces a plain access.
// Stores of one value are the exception, which logs.c makes up for.
#include <string.h>

#include "sanitizer.h"

// Each of these flags lets an access pass beside some others.
enum {
  EXCUSES = STRONG | DEVICE_WIDE | CLUSTER_WIDE | IN_FLIGHT | IS_FLAG | IS_GUESS | SUPPRESSED
};

// ---- Sources

static Source new_source(const Sanitizer* sanitizer, const Access* access, u32 caller) {
  Source source = {
      .flags = access->flags, .site = access->site, .caller = caller, .is_copy = access->is_copy};
  if (sanitizer->has_suppressions) {
    const u32* numbers = sanitizer->worker->launch->race_suppressions;
    source.suppression = suppression_of(numbers, access->site, caller);
    source.flags |= source.suppression ? SUPPRESSED : 0;
  }
  return source;
}

u32 number_source(Sanitizer* sanitizer, const Thread* thread, const Access* access) {
  const Program* program = sanitizer->worker->launch->program;
  u64 index = access - program->accesses;
  if (!thread->caller) {
    return index;
  }
  u64 key = index << 32 | thread->caller;
  u32* number = find_or_add(sanitizer, &sanitizer->source_numbers, key, sizeof(u32));
  if (!*number) {
    u32 count = sanitizer->source_count;
    *number = program->access_count + count;
    if (*number >= MAX_SOURCES) {
      fault_of_launch(sanitizer->worker, TOO_MANY_SOURCES);
    }
    sanitizer->sources = with_room(sanitizer, sanitizer->sources, count,
                                   &sanitizer->source_capacity, sizeof(Source));
    sanitizer->sources[count] = new_source(sanitizer, access, thread->caller);
    ++sanitizer->source_count;
  }
  return *number;
}

Source source_of(const Sanitizer* sanitizer, u32 number) {
  const Program* program = sanitizer->worker->launch->program;
  if (number >= program->access_count) {
    return sanitizer->sources[number - program->access_count];
  }
  return new_source(sanitizer, &program->accesses[number], 0);
}

static u32 flags_of(const Sanitizer* sanitizer, const Record* record) {
  return source_of(sanitizer, record->epoch.source).flags;
}

// ---- A conflict between the current access and one that does not happen before it

typedef struct {
  Epoch epoch;
  Source source;
  Distance distance;
  const u8* value;  // what it has stored in the granule, if it is a store
} Earlier;

// The current access, at one granule.
typedef struct {
  Current* current;
  u64 granule;
  u32 size;
  bool is_logged;
  bool meets_a_store;        // it passes only if it stores what an unordered store has
  bool is_pending;           // a race is among the pending ones
  bool follows_an_observer;  // an atomic update that happens before it has read all that is older
  // Of the plain stores in the history, which have all stored one value:
  bool follows_a_store;    // some happens before the current access
  bool is_beside_a_store;  // some does not
} Visit;

static bool is_store(u32 flags) { return (flags & (READS | WRITES)) == WRITES; }

static bool is_observing_update(u32 flags) { return flags & OBSERVES && flags & WRITES; }

static bool are_in_scope(const Current* current, const Earlier* earlier) {
  enum { COVERS_CLUSTER = DEVICE_WIDE | CLUSTER_WIDE | OF_MBARRIER };
  u32 ours = current->source.flags;
  u32 theirs = earlier->source.flags;
  if (ours & theirs & (DEVICE_WIDE | OF_MBARRIER) || earlier->distance != IN_OTHER_BLOCK) {
    return true;
  }
  return ours & COVERS_CLUSTER && theirs & COVERS_CLUSTER && is_of_cluster(current, earlier->epoch);
}

// Whether the memory model allows the pair.
static bool is_allowed(const Visit* visit, const Earlier* earlier) {
  const Current* current = visit->current;
  u32 ours = current->source.flags;
  u32 theirs = earlier->source.flags;
  if (ours & theirs & ATOMIC && are_in_scope(current, earlier)) {
    return true;
  }
  // An update by a volatile read and write is not atomic, so what it has read may be stale.
  if (theirs & STRONG && theirs & WRITES && !(ours & IS_UPDATE) &&
      is_observed(current, earlier->epoch, visit->granule)) {
    return true;
  }
  // An acquiring fence keeps a read from taking a stale line of the cache. A strong one takes none.
  return ours & STRONG && ours & (READS | IS_UPDATE) && is_seen(current, earlier->epoch);
}

// A warp's lanes reconverge at each volatile access. But if they update one place in the same
// step, as in `*sum += x`, all but one of the updates are lost.
static bool is_warp_synchronous(const Current* current, const Earlier* earlier) {
  u32 ours = current->source.flags;
  u32 theirs = earlier->source.flags;
  if (earlier->distance != IN_OTHER_LANE || !((ours | theirs) & VOLATILE)) {
    return false;
  }
  u32 step = current->resident->order->warp_reconverged[current->epoch.thread / WARP_SIZE];
  return !(ours & theirs & IS_UPDATE && earlier->epoch.time >= step);
}

// A warp issues its loads and stores in order. So a lane may overwrite what another has read, once
// both have been through a shuffle, a vote or a tensor-core instruction.
static bool is_read_before_exchange(const Current* current, const Earlier* earlier) {
  const u32* exchanged = current->resident->order->exchanged;
  u32 since = MIN(exchanged[current->epoch.thread], exchanged[earlier->epoch.thread]);
  bool is_read = !(earlier->source.flags & WRITES);
  return is_read && earlier->distance == IN_OTHER_LANE && earlier->epoch.time < since;
}

// A wgmma cannot complete before all its warps have issued it, and so have made their loads. So one
// thread that has waited for it may free a stage for its whole warpgroup.
static bool is_read_before_product(const Current* current, const Earlier* earlier) {
  return may_read_back(earlier->source.flags) && precedes_awaited_product(current, earlier->epoch);
}

// To PTX a volatile access is a relaxed atomic. But data that is passed by one is nearly always a
// race, so only a flag, or a mere look at what atomics update, is taken to be meant so.
static bool is_volatile_flag(const Current* current, const Earlier* earlier) {
  u32 ours = current->source.flags;
  u32 theirs = earlier->source.flags;
  if (!(ours & STRONG && theirs & STRONG && are_in_scope(current, earlier))) {
    return false;
  }
  return (ours | theirs) & IS_FLAG || ((ours | theirs) & ATOMIC && !(ours & theirs & WRITES));
}

static bool is_guess_beside_atomic(u32 ours, u32 theirs) {
  return (ours & IS_GUESS && theirs & STRONG) || (theirs & IS_GUESS && ours & STRONG);
}

// Where threads store one value, a read need follow only one of those stores.
static bool is_read_of_common_value(const Visit* visit, const Earlier* earlier) {
  u32 ours = visit->current->source.flags;
  u32 theirs = earlier->source.flags;
  return (may_read_back(ours) && theirs == WRITES && visit->follows_a_store) ||
         (ours == WRITES && may_read_back(theirs) && visit->is_beside_a_store);
}

// Whether the pair is a race that real code relies on. docs/sanitizer.md lists these.
static bool is_idiom(const Visit* visit, const Earlier* earlier) {
  const Current* current = visit->current;
  return is_warp_synchronous(current, earlier) || is_read_before_exchange(current, earlier) ||
         is_read_before_product(current, earlier) || is_volatile_flag(current, earlier) ||
         is_guess_beside_atomic(current->source.flags, earlier->source.flags) ||
         is_read_of_common_value(visit, earlier);
}

static void report_unless_suppressed(Current* current, const Race* race) {
  u32 suppression = current->source.suppression;
  if (!suppression) {
    suppression = source_of(current->sanitizer, race->earlier.source).suppression;
  }
  if (!suppression) {
    report_race(race);
  }
  count_suppressed(current, suppression);
}

static Race race_with(const Visit* visit, const Earlier* earlier) {
  Race race = {
      .later = *visit->current,
      .earlier = earlier->epoch,
      .region = *visit->current->region,
      .address = visit->granule,
      .size = visit->size,
      .lacks_fence = is_seen(visit->current, earlier->epoch),
      .is_logged = visit->is_logged,
  };
  memcpy(race.earlier_value, earlier->value, visit->size);
  return race;
}

// Stores of one value are an idiom too, but the value is known only once the store has been made.
static void add_pending_race(Visit* visit, const Earlier* earlier) {
  Sanitizer* sanitizer = visit->current->sanitizer;
  visit->meets_a_store = true;
  if (visit->is_pending) {
    return;
  }
  visit->is_pending = !(earlier->source.flags & SUPPRESSED);
  sanitizer->pending_races =
      with_room(sanitizer, sanitizer->pending_races, sanitizer->pending_count,
                &sanitizer->pending_capacity, sizeof(Race));
  sanitizer->pending_races[sanitizer->pending_count] = race_with(visit, earlier);
  ++sanitizer->pending_count;
}

void resolve_pending_races(Worker* worker, Space space) {
  Sanitizer* sanitizer = worker->sanitizer;
  u32 kept_count = 0;
  u32 counted_source = MAX_SOURCES;  // an access may have a race at each of its granules
  for (u32 i = 0; i < sanitizer->pending_count; ++i) {
    Race race = sanitizer->pending_races[i];
    if (space != GENERIC && space != race.region.space) {
      sanitizer->pending_races[kept_count] = race;
      ++kept_count;
    } else if (memcmp(race.earlier_value, (void*)race.address, race.size) != 0) {
      race.later.is_counted |= race.later.epoch.source == counted_source;
      report_unless_suppressed(&race.later, &race);
      counted_source = race.later.epoch.source;
    } else if (!race.is_logged) {
      note_excused_store(&race);
    }
  }
  sanitizer->pending_count = kept_count;
}

static void judge(Visit* visit, const Earlier* earlier) {
  Current* current = visit->current;
  bool is_strict = current->sanitizer->is_strict;
  u32 ours = current->source.flags;
  u32 theirs = earlier->source.flags;
  bool are_stores = is_store(ours) && is_store(theirs);
  if (theirs & IN_FLIGHT || (ours & IN_FLIGHT && theirs & WRITES)) {
    // If threads make the same copy, their values are compared as they land.
    if (are_stores && current->source.site == earlier->source.site && !is_strict) {
      visit->meets_a_store = true;
      return;
    }
  } else if ((ours | theirs) & ASYNC) {
    if (!is_strict && is_read_before_product(current, earlier)) {
      return;
    }
  } else if (is_allowed(visit, earlier) || (!is_strict && is_idiom(visit, earlier))) {
    return;
  } else if (are_stores && !((ours | theirs) & IS_UPDATE) && !is_strict) {
    add_pending_race(visit, earlier);
    return;
  }
  Race race = race_with(visit, earlier);
  report_unless_suppressed(current, &race);
}

// Another proxy sees a thread's write only after a proxy fence, even if the two are ordered.
// CUTLASS has wgmma read what cp.async wrote with no such fence, so that is an idiom.
static void check_proxies(const Visit* visit, const Earlier* earlier) {
  Current* current = visit->current;
  u32 theirs = earlier->source.flags;
  if (!(theirs & WRITES) || theirs & ASYNC ||
      (earlier->source.is_copy && !current->sanitizer->is_strict)) {
    return;
  }
  bool is_fenced = current->source.flags & IN_MAP_PROXY
                       ? is_map_fenced(current, earlier->epoch, visit->granule)
                       : is_proxy_fenced(current, earlier->epoch);
  if (!is_fenced) {
    Race race = race_with(visit, earlier);
    race.lacks_proxy_fence = true;
    report_unless_suppressed(current, &race);
  }
}

// ---- The history

static Earlier earlier_at(const Current* current, Epoch epoch, const u8* value) {
  return (Earlier){
      .epoch = epoch,
      .source = source_of(current->sanitizer, epoch.source),
      .distance = distance_of(current->viewpoint, epoch),
      .value = value,
  };
}

static bool is_ordered(const Visit* visit, const Earlier* earlier, bool conflicts) {
  const Current* current = visit->current;
  if (earlier->source.flags & ASYNC) {
    return conflicts ? is_complete(current, earlier->epoch)
                     : completes_in_order(current, earlier->epoch);
  }
  if (visit->follows_an_observer && earlier->source.flags & STRONG &&
      earlier->source.flags & WRITES) {
    return true;
  }
  if (earlier->source.flags & IN_FLIGHT) {  // nothing is after it, until it lands
    return earlier->epoch.thread == current->epoch.thread && is_store(current->source.flags) &&
           earlier->source.site == current->source.site;
  }
  // The clocks are slow to search, and without a conflict that would only shorten the list.
  return earlier->distance == ORDERED || (conflicts && happens_before(current, earlier->epoch));
}

// The earlier access must happen before the current one.
static bool supersedes(const Current* current, const Earlier* earlier) {
  u32 ours = current->source.flags;
  u32 theirs = earlier->source.flags;
  if (ours & IN_FLIGHT) {  // it is replaced when it lands
    return true;
  }
  if ((theirs & WRITES && !(ours & WRITES)) || ours & ~theirs & EXCUSES) {
    return false;
  }
  // Atomics in other blocks have other scopes, and only writes can be observed.
  bool is_alike = earlier->distance != IN_OTHER_BLOCK && (ours & WRITES) == (theirs & WRITES);
  return !(ours & ATOMIC) || (is_alike && !(theirs & ~ours & OBSERVES));
}

static void look_at_stores(Visit* visit, const Record* records) {
  for (const Record* record = records; record; record = record->next) {
    if (flags_of(visit->current->sanitizer, record) == WRITES) {
      bool is_before = happens_before(visit->current, record->epoch);
      visit->follows_a_store |= is_before;
      visit->is_beside_a_store |= !is_before;
    }
  }
}

// How many unordered accesses like the current one stay, besides the newest at each distance. Those
// few are enough if whole blocks and whole warps are all that a kernel ever synchronises.
// An update that observes the older ones stands for them, too.
static u32 max_alike(const Current* current) {
  u32 flags = current->source.flags;
  bool are_few_enough = is_observing_update(flags) || !current->sanitizer->orders_finely;
  return are_few_enough && flags != WRITES ? 0 : MAX_ALIKE;
}

// Judges each record, and drops those that are no longer needed. Returns whether any is a write.
static bool visit_records(Visit* visit, Record** link) {
  Current* current = visit->current;
  u32 ours = current->source.flags;
  u32 alike_count = 0;
  bool has_alike_at[DISTANCE_COUNT] = {0};
  bool has_write = false;
  while (*link) {
    Earlier earlier = earlier_at(current, (*link)->epoch, (const u8*)visit->granule);
    u32 theirs = earlier.source.flags;
    if (theirs & WRITES && !has_write) {
      has_write = true;
      current->reads_strong_write = theirs & STRONG;
    }
    current->observes_other |= theirs & WRITES && theirs & STRONG && earlier.distance != ORDERED;

    bool are_atomic = ours & theirs & ATOMIC && are_in_scope(current, &earlier);
    bool conflicts = (ours | theirs) & WRITES && !are_atomic;
    bool is_needed = true;
    if (is_ordered(visit, &earlier, conflicts)) {
      visit->follows_an_observer |= is_observing_update(theirs);
      is_needed = !supersedes(current, &earlier);
      if (ours & (IN_ASYNC_PROXY | IN_MAP_PROXY) && conflicts) {
        check_proxies(visit, &earlier);
      }
    } else if (conflicts) {
      judge(visit, &earlier);
    }
    // Each operation in flight is waited for by itself, so none stands for another.
    if (is_needed && theirs == ours && !(ours & ASYNC && current->region->space == SHARED)) {
      is_needed = alike_count < max_alike(current) || !has_alike_at[earlier.distance];
      has_alike_at[earlier.distance] = true;
      ++alike_count;
    }
    if (is_needed) {
      link = &(*link)->next;
    } else {
      drop_record(current->sanitizer, link);
    }
  }
  return has_write;
}

// In shared memory, an older access is of an earlier block.
static u32 min_time_of(const Current* current) {
  return current->region->space == SHARED ? current->resident->order->started : 1;
}

static bool starts_undefined(const Region* region) {
  return region->space == SHARED || region->is_uninitialised;
}

// Where a list's plain reads start.
static Record** reads_in(const Sanitizer* sanitizer, Record** link) {
  while (*link && flags_of(sanitizer, *link) != READS) {
    link = &(*link)->next;
  }
  return link;
}

static bool follows_write(const Current* current, Epoch write, u32 flags) {
  if (flags & ASYNC) {
    return is_complete(current, write);
  }
  return !(flags & IN_FLIGHT) && happens_before(current, write);
}

// A plain read conflicts with no other, and there may be many. So if it follows every write, it is
// added without a look at them. Returns false if it does not, or if the list is due to be pruned.
static bool add_read(const Current* current, Cell* cell) {
  if (cell->write.time != IS_LISTED || cell->write.thread == MAX_ALIKE) {
    return false;
  }
  bool is_defined = !starts_undefined(current->region);
  Record** reads = reads_in(current->sanitizer, &cell->records);
  for (const Record* record = cell->records; record != *reads; record = record->next) {
    u32 flags = flags_of(current->sanitizer, record);
    if (flags & WRITES && !follows_write(current, record->epoch, flags)) {
      return false;
    }
    is_defined |= flags & WRITES && record->epoch.time >= min_time_of(current);
  }
  if (is_defined) {
    push_record(current->sanitizer, reads, current->epoch);
    ++cell->write.thread;
  }
  return is_defined;
}

// Takes a cell's history out of it, as a list.
static Record* unpack(const Current* current, Page* page, u32 index) {
  Sanitizer* sanitizer = current->sanitizer;
  u32 min_time = min_time_of(current);
  Cell cell = page->cells[index];
  Record* records = NULL;
  if (cell.write.time == IS_LISTED) {
    records = cell.records;
    Record** link = &records;
    while (*link) {
      if ((*link)->epoch.time < min_time) {
        drop_record(sanitizer, link);
      } else {
        link = &(*link)->next;
      }
    }
    return records;
  }
  Epoch other_read = page->other_reads ? page->other_reads[index] : (Epoch){0};
  const Epoch from_last[] = {other_read, cell.read, cell.write};
  for (u32 i = 0; i < 3; ++i) {
    if (from_last[i].time >= min_time) {
      push_record(sanitizer, &records, from_last[i]);
    }
  }
  return records;
}

// Puts a history back, in the cell itself if it fits.
static void pack(Sanitizer* sanitizer, Page* page, u32 index, Record* records) {
  Epoch reads[2] = {0};
  Epoch write = {0};
  const Record* rest = records;
  if (rest && flags_of(sanitizer, rest) == WRITES) {
    write = rest->epoch;
    rest = rest->next;
  }
  for (u32 i = 0; i < 2 && rest && flags_of(sanitizer, rest) == READS; ++i) {
    reads[i] = rest->epoch;
    rest = rest->next;
  }
  if (rest || log_of(page, index)) {
    page->cells[index] = (Cell){.write.time = IS_LISTED, .records = records};
    return;
  }
  page->cells[index] = (Cell){.write = write, .read = reads[0]};
  if (reads[1].time && !page->other_reads) {
    add_other_reads(sanitizer, page);
  }
  if (page->other_reads) {
    page->other_reads[index] = reads[1];
  }
  while (records) {
    drop_record(sanitizer, &records);
  }
}

static void check_history(Visit* visit, Page* page, u32 index) {
  Current* current = visit->current;
  Sanitizer* sanitizer = current->sanitizer;
  const Region* region = current->region;
  u32 flags = current->source.flags;
  if (flags == READS && add_read(current, &page->cells[index])) {
    return;
  }
  Record* records = unpack(current, page, index);
  if (may_read_back(flags) || flags == WRITES) {
    look_at_stores(visit, records);
  }
  bool has_write = visit_records(visit, &records);
  if (flags & WRITES && region->space != SHARED && sanitizer->keeps_journal) {
    save_granule(sanitizer, page, visit->granule);
  }
  if (flags & READS && !has_write && starts_undefined(region)) {
    read_undefined(current, visit->granule, visit->size);
  }
  push_record(sanitizer, flags == READS ? reads_in(sanitizer, &records) : &records, current->epoch);
  pack(sanitizer, page, index, records);
}

// ---- The log

// A read cannot rely on a store that the current one overwrites. Had it come after the current one,
// it would not have found that store in the history either.
static void drop_overwritten(const Current* current, Record** link) {
  while (*link) {
    if (happens_before(current, (*link)->epoch)) {
      drop_record(current->sanitizer, link);
    } else {
      link = &(*link)->next;
    }
  }
}

// Judges a store by each access in the log, of which the history may have dropped any.
static void judge_by_log(Visit visit, Log* log) {
  const Current* current = visit.current;
  visit.follows_an_observer = false;
  for (LogEntry* entry = log->entries; entry; entry = entry->next) {
    if (entry->epoch.time < min_time_of(current)) {
      continue;
    }
    Earlier earlier = earlier_at(current, entry->epoch, entry->value + visit.granule % MAX_GRANULE);
    if (is_ordered(&visit, &earlier, true)) {
      visit.follows_an_observer |= is_observing_update(entry->flags);
      continue;
    }
    // Here each write has a value of its own, and each read has its own stores.
    visit.is_pending = false;
    drop_overwritten(current, &entry->stores);
    visit.is_beside_a_store = entry->stores != NULL;
    judge(&visit, &earlier);
  }
}

void check_granule(Current* current, Page* page, u64 granule) {
  u32 flags = current->source.flags;
  u32 index = granule % PAGE_SIZE >> page->shift;
  Log* log = log_of(page, index);
  Visit visit = {
      .current = current, .granule = granule, .size = 1 << page->shift, .is_logged = log != NULL};
  check_history(&visit, page, index);
  if (!log || flags & IN_FLIGHT) {  // a copy is logged when it lands
    return;
  }
  if (flags & WRITES) {
    settle_last_write(log, granule, visit.size);
  }
  if (visit.meets_a_store) {
    judge_by_log(visit, log);
  }
  add_to_log(current, log, page->cells[index].records, granule, visit.size);
}
