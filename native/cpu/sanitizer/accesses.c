// The check of each access. Nearly all the sanitizer's time is spent here.
//
// Most accesses are plain, and barriers order them after every conflicting one in their cell. Those
// just update the cell. races.c takes all the rest, and would do the same for these.
#include "sanitizer.h"

void start_sanitizer(Worker* worker) {
  const Launch* launch = worker->launch;
  if (launch->program->access_count > MAX_SOURCES) {
    fault_of_launch(worker, TOO_MANY_SOURCES);
  }
  Sanitizer* sanitizer = allocate(worker, sizeof(Sanitizer));
  sanitizer->worker = worker;
  sanitizer->is_strict = launch->is_strict;
  sanitizer->orders_finely = launch->kernel->orders_finely;
  sanitizer->has_suppressions = launch->race_suppressions != NULL;
  // Any kernel may have stores of one value. They need logs, and so a replay if it can have one.
  bool may_need_logs = !launch->is_strict;
  sanitizer->logs_everything = may_need_logs && launch->kernel->uses_heap;
  sanitizer->keeps_journal =
      launch->kernel->may_need_replay || (may_need_logs && !launch->kernel->uses_heap);
  for (u32 i = 0; i < launch->array_count; ++i) {
    sanitizer->keeps_journal |= launch->arrays[i].is_uninitialised;
  }
  worker->sanitizer = sanitizer;
  start_logs(sanitizer, NULL);
}

// A thread's stores have been made once another thread runs, or once it checks another store in the
// same state space: see `Checks.plan` in aotc/ptx/c/checks.py.
static NOINLINE void resolve_if_stored(ResidentBlock* resident, u32 thread, const Region* region,
                                       const Access* first, const Access* end) {
  Worker* worker = resident->worker;
  if (worker->sanitizer->pending_races[0].later.epoch.thread != thread) {
    resolve_pending_races(worker, GENERIC);
    return;
  }
  for (const Access* access = first; access < end; ++access) {
    if (access->flags & WRITES) {
      resolve_pending_races(worker, region->space);
      return;
    }
  }
}

// ---- The general case

static void check_granules(Current* current, u64 address, u64 width) {
  u64 granule = address;
  while (granule < address + width) {
    Page* page = fetch_page(current->sanitizer, granule, width);
    check_granule(current, page, granule);
    granule += 1 << page->shift;
  }
}

static NOINLINE void check_in_full(ResidentBlock* resident, Thread* thread, const Region* region,
                                   u64 address, u32 width, const Access* access) {
  Sanitizer* sanitizer = resident->sanitizer;
  u32 source = number_source(sanitizer, thread, access);
  Current current = {
      .sanitizer = sanitizer,
      .resident = resident,
      .thread = thread,
      .region = region,
      .viewpoint = viewpoint_of(resident, thread, region->space == SHARED),
      .epoch = {sanitizer->now, index_of(&resident->block, thread), source},
      .source = source_of(sanitizer, source),
      .element = access->element,
  };
  if (access->unused_elements) {
    for (u32 i = 0; i * access->element < width; ++i) {
      if (!(access->unused_elements >> i & 1)) {
        check_granules(&current, address + i * access->element, access->element);
      }
    }
  } else {
    check_granules(&current, address, width);
  }
  if (access->flags & STRONG && !(access->flags & (OF_MBARRIER | ASYNC))) {
    acquire_and_release(&current, address, width);
  }
}

void watch_range(ResidentBlock* resident, Thread* thread, const Region* region, u64 address,
                 u32 width, const Access* access) {
  if (resident->sanitizer->pending_count) {
    resolve_if_stored(resident, index_of(&resident->block, thread), region, access, access + 1);
  }
  check_in_full(resident, thread, region, address, width, access);
}

// ---- The usual case

// The cell of a granule that a plain access reaches.
typedef struct {
  Sanitizer* sanitizer;
  Page* page;
  u64 granule;
  Cell* cell;
} Place;

static ALWAYS_INLINE Epoch* other_read_of(Place place) {
  return &place.page->other_reads[place.cell - place.page->cells];
}

// These two return false, and change nothing, if the general case is needed.
static ALWAYS_INLINE bool record_read(Viewpoint from, Place place, Epoch epoch) {
  // Of two reads that are not ordered, the earlier stays too, unless one from further away does.
  Distance distance = distance_of(from, place.cell->read);
  if (distance != ORDERED) {
    if (!place.page->other_reads) {
      return false;
    }
    Epoch* other = other_read_of(place);
    Distance other_distance = distance_of(from, *other);
    if (other_distance != ORDERED && place.sanitizer->orders_finely) {
      return false;
    }
    if (distance >= other_distance) {
      *other = place.cell->read;
    }
  }
  place.cell->read = epoch;
  return true;
}

static ALWAYS_INLINE bool record_write(Viewpoint from, Place place, Epoch epoch, bool is_shared) {
  if (distance_of(from, place.cell->read) != ORDERED) {
    return false;
  }
  if (place.page->other_reads) {
    if (distance_of(from, *other_read_of(place)) != ORDERED) {
      return false;
    }
    *other_read_of(place) = (Epoch){0};
  }
  if (!is_shared && place.sanitizer->keeps_journal && !place.cell->write.time) {
    save_granule(place.sanitizer, place.page, place.granule);
  }
  *place.cell = (Cell){.write = epoch};
  return true;
}

// Records the accesses from `first` on, for as long as they are of the usual kind. Returns the one
// that is not, or else `end`. It has then done `*done` bytes of that one.
static ALWAYS_INLINE const Access* record_accesses(ResidentBlock* resident, Thread* thread,
                                                   const Region* region, u64 start,
                                                   const Access* first, const Access* end,
                                                   u32* done, bool is_shared) {
  Sanitizer* sanitizer = resident->sanitizer;
  const Viewpoint from = viewpoint_of(resident, thread, is_shared);
  // A read is undefined if the last write is older than this.
  const u32 min_write_time = is_shared ? resident->order->started : region->is_uninitialised;
  const bool has_plain_sources = !thread->caller && !sanitizer->has_suppressions;
  for (const Access* access = first; access < end; ++access) {
    const u64 address = start + access->offset;
    const u32 width = access->width;
    u32 flags = access->flags;
    u32 source = access - resident->accesses;
    if (UNLIKELY(!has_plain_sources)) {
      source = number_source(sanitizer, thread, access);
      flags = source_of(sanitizer, source).flags;
    }
    const Epoch epoch = {sanitizer->now, from.thread, source};
    // The access is aligned to its width, so it lies in one page.
    Page* page = sanitizer->recent_pages[(address >> PAGE_BITS) % RECENT_PAGES];
    *done = 0;
    if (UNLIKELY(flags > WRITES || access->unused_elements || !page ||
                 page->number != address >> PAGE_BITS ||
                 (address | width) & ((1 << page->shift) - 1))) {
      return access;
    }
    const u32 size = 1 << page->shift;
    Place place = {sanitizer, page, address, &page->cells[address % PAGE_SIZE >> page->shift]};
    do {
      const Epoch write = place.cell->write;
      if (write.time == IS_LISTED || distance_of(from, write) != ORDERED ||
          (flags == READS && write.time < min_write_time)) {
        return access;
      }
      bool is_recorded = flags == WRITES ? record_write(from, place, epoch, is_shared)
                                         : record_read(from, place, epoch);
      if (!is_recorded) {
        return access;
      }
      *done += size;
      place.granule += size;
      ++place.cell;
    } while (*done < width);
  }
  return end;
}

static NOINLINE void check_one_by_one(ResidentBlock* resident, Thread* thread, const Region* region,
                                      u64 start, const Access* first, const Access* end, u32 done) {
  check_in_full(resident, thread, region, start + first->offset + done, first->width - done, first);
  for (const Access* access = first + 1; access < end; ++access) {
    check_in_full(resident, thread, region, start + access->offset, access->width, access);
  }
}

static NOINLINE void check_accesses(ResidentBlock* resident, Thread* thread, const Region* region,
                                    u64 start, const Access* first, const Access* end) {
  const Sanitizer* sanitizer = resident->sanitizer;
  if (UNLIKELY(sanitizer->pending_count)) {
    resolve_if_stored(resident, index_of(&resident->block, thread), region, first, end);
  }
  u32 done = 0;
  const Access* rest =
      region->space == SHARED
          ? record_accesses(resident, thread, region, start, first, end, &done, true)
          : record_accesses(resident, thread, region, start, first, end, &done, false);
  if (UNLIKELY(rest != end)) {
    check_one_by_one(resident, thread, region, start, rest, end, done);
  }
}

// ---- The first write of a granule of global memory

// Whether some accesses are one plain store, or a plain load and then a store of the same bytes.
static bool are_one_write(const Region* region, const Access* first, const Access* last) {
  if (last->flags != WRITES) {
    return false;
  }
  return first == last ||
         (first + 1 == last && first->flags == READS && !region->is_uninitialised &&
          first->offset == last->offset && first->width == last->width);
}

// That is all that an elementwise kernel does. With no history there is nothing to compare, which
// halves such a kernel's time.
static bool record_first_write(ResidentBlock* resident, Thread* thread, u64 address,
                               const Access* write) {
  Sanitizer* sanitizer = resident->sanitizer;
  Page* page = sanitizer->recent_pages[(address >> PAGE_BITS) % RECENT_PAGES];
  if (!page || page->number != address >> PAGE_BITS || write->width != 1 << page->shift ||
      thread->caller || sanitizer->has_suppressions || sanitizer->pending_count) {
    return false;
  }
  Cell* cell = &page->cells[address % PAGE_SIZE >> page->shift];
  if (cell->write.time || cell->read.time) {
    return false;
  }
  u32 source = write - resident->accesses;
  cell->write = (Epoch){sanitizer->now, index_of(&resident->block, thread), source};
  if (sanitizer->keeps_journal) {
    save_granule(sanitizer, page, address);
  }
  return true;
}

void watch_accesses(ResidentBlock* resident, Thread* thread, const Region* region, u64 start,
                    const Access* first, const Access* end) {
  const Access* last = end - 1;
  if (region->space == SHARED || !are_one_write(region, first, last) ||
      !record_first_write(resident, thread, start + last->offset, last)) {
    check_accesses(resident, thread, region, start, first, end);
  }
}
