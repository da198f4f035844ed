// Shadow memory: a cell for each granule that is accessed, and a journal of what is overwritten.
//
// Pages are found by host address, so arrays that overlap share theirs. They are made at their
// first use, so memory grows with what a kernel touches.
#include <string.h>

#include "sanitizer.h"

// ---- Cells

void push_record(Sanitizer* sanitizer, Record** records, Epoch epoch) {
  Record* record = sanitizer->free_records;
  if (record) {
    sanitizer->free_records = record->next;
  } else {
    record = take(sanitizer, sizeof(Record));
  }
  *record = (Record){.epoch = epoch, .next = *records};
  *records = record;
}

void drop_record(Sanitizer* sanitizer, Record** link) {
  Record* record = *link;
  *link = record->next;
  record->next = sanitizer->free_records;
  sanitizer->free_records = record;
}

Record* copy_of_records(Sanitizer* sanitizer, const Record* records) {
  Record* copy = NULL;
  Record** end = &copy;
  for (const Record* record = records; record; record = record->next) {
    push_record(sanitizer, end, record->epoch);
    end = &(*end)->next;
  }
  return copy;
}

static Cell copy_of(Sanitizer* sanitizer, Cell cell) {
  if (cell.write.time == IS_LISTED) {
    cell.records = copy_of_records(sanitizer, cell.records);
  }
  return cell;
}

void add_other_reads(Sanitizer* sanitizer, Page* page) {
  page->other_reads = take(sanitizer, (PAGE_SIZE >> page->shift) * sizeof(Epoch));
}

static void add_logs(Sanitizer* sanitizer, Page* page) {
  page->logs = take(sanitizer, (PAGE_SIZE >> page->shift) * sizeof(Log));
}

void keep_logs(Sanitizer* sanitizer, Page* page, u64 address, u32 size) {
  if (!page->logs) {
    add_logs(sanitizer, page);
  }
  u32 first = address % PAGE_SIZE >> page->shift;
  for (u32 i = first; i < first + (size >> page->shift); ++i) {
    page->logs[i].is_kept = true;
    page->cells[i].write.time = IS_LISTED;
  }
}

// Gives a page finer granules, each with the history of the one that it was part of.
static void split(Sanitizer* sanitizer, Page* page, u32 shift) {
  const Page coarse = *page;
  u32 count = PAGE_SIZE >> shift;
  page->shift = shift;
  page->cells = take(sanitizer, count * sizeof(Cell));
  if (coarse.other_reads) {
    add_other_reads(sanitizer, page);
  }
  if (coarse.logs) {
    add_logs(sanitizer, page);
  }
  for (u32 i = 0; coarse.cells && i < count; ++i) {
    u32 whole = i >> (coarse.shift - shift);
    page->cells[i] = copy_of(sanitizer, coarse.cells[whole]);
    if (coarse.other_reads) {
      page->other_reads[i] = coarse.other_reads[whole];
    }
    if (coarse.logs) {
      page->logs[i] = copy_of_log(sanitizer, coarse.logs[whole]);
    }
  }
}

Page* fetch_page(Sanitizer* sanitizer, u64 address, u64 width) {
  u64 number = address >> PAGE_BITS;
  Page** recent = &sanitizer->recent_pages[number % RECENT_PAGES];
  if (!*recent || (*recent)->number != number) {
    *recent = find_or_add(sanitizer, &sanitizer->pages, number, sizeof(Page));
  }
  Page* page = *recent;
  u32 shift = __builtin_ctzll(address | width | MAX_GRANULE);
  if (!page->cells || shift < page->shift) {
    page->number = number;
    split(sanitizer, page, shift);
    if (sanitizer->logs_everything && !page->logs) {
      keep_logs(sanitizer, page, number << PAGE_BITS, PAGE_SIZE);
    }
  }
  return page;
}

static void clear_cell(Sanitizer* sanitizer, Page* page, u32 index) {
  Cell* cell = &page->cells[index];
  while (cell->write.time == IS_LISTED && cell->records) {
    drop_record(sanitizer, &cell->records);
  }
  *cell = (Cell){0};
  Log* log = log_of(page, index);
  if (log) {
    clear_log(sanitizer, log);
    cell->write.time = IS_LISTED;
  }
  if (page->other_reads) {
    page->other_reads[index] = (Epoch){0};
  }
}

void forget_accesses(Worker* worker, u64 address, u64 size) {
  for (u64 start = address; start < address + size; start += MAX_GRANULE) {
    Page* page = find(&worker->sanitizer->pages, start >> PAGE_BITS);
    for (u32 offset = 0; page && offset < MAX_GRANULE; offset += 1 << page->shift) {
      clear_cell(worker->sanitizer, page, (start + offset) % PAGE_SIZE >> page->shift);
    }
  }
}

// ---- The journal

static bool has_bit(const u64* set, u32 offset) { return set[offset / 64] >> offset % 64 & 1; }

// Granules only get finer, so a granule is either saved whole or not at all.
void save_granule(Sanitizer* sanitizer, Page* page, u64 granule) {
  if (!page->journal) {
    page->journal = take(sanitizer, sizeof(Journal));
  }
  Journal* journal = page->journal;
  u32 offset = granule % PAGE_SIZE;
  u32 size = 1 << page->shift;
  if (has_bit(journal->written, offset)) {
    return;
  }
  journal->written[offset / 64] |= ((1ull << size) - 1) << offset % 64;
  if (size == sizeof(u32)) {  // the usual size, for which the copy is then one instruction
    memcpy(journal->saved + offset, (void*)granule, sizeof(u32));
  } else {
    memcpy(journal->saved + offset, (void*)granule, size);
  }
}

static Journal* journal_of(const Sanitizer* sanitizer, u64 address) {
  const Page* page = sanitizer->recent_pages[(address >> PAGE_BITS) % RECENT_PAGES];
  if (!page || page->number != address >> PAGE_BITS) {
    page = find(&sanitizer->pages, address >> PAGE_BITS);
  }
  return page ? page->journal : NULL;
}

bool is_written(const Sanitizer* sanitizer, u64 address) {
  const Journal* journal = journal_of(sanitizer, address);
  return journal && has_bit(journal->written, address % PAGE_SIZE);
}

// Other bytes of the page may belong to anything in the process, and are not touched.
static void swap_page(const Page* page) {
  u8* memory = (u8*)(page->number << PAGE_BITS);
  Journal* journal = page->journal;
  for (u32 offset = 0; offset < PAGE_SIZE; ++offset) {
    if (has_bit(journal->written, offset)) {
      u8 byte = memory[offset];
      memory[offset] = journal->saved[offset];
      journal->saved[offset] = byte;
    }
  }
}

void swap_writes(Sanitizer* sanitizer) {
  for (u64 i = 0; i < sanitizer->pages.capacity; ++i) {
    const Page* page = sanitizer->pages.entries[i].value;
    if (page && page->journal) {
      swap_page(page);
    }
  }
}

// Marks the padding of each struct in an array. Copying a struct copies that too, undefined or not.
static void mark_padding(Sanitizer* sanitizer, const PointerArgument* pointer,
                         const Region* array) {
  u32 size = pointer->item_size;
  for (u64 offset = 0; offset < array->size; ++offset) {
    u64 address = array->begin + offset;
    Journal* journal = pointer->is_padding[offset % size] ? journal_of(sanitizer, address) : NULL;
    if (journal) {
      journal->padding[address % PAGE_SIZE / 64] |= 1ull << address % 64;
    }
  }
}

// It is a sum, so the order of the pages does not matter.
static u64 hash_of_page(const Page* page) {
  const Journal* journal = page->journal;
  u64 hash = 0;
  for (u32 offset = 0; offset < PAGE_SIZE; ++offset) {
    if (has_bit(journal->written, offset) && !has_bit(journal->padding, offset)) {
      u64 address = page->number << PAGE_BITS | offset;
      hash += scramble(scramble(address << 8 | *(u8*)address));
    }
  }
  return hash;
}

u64 hash_of_writes(Sanitizer* sanitizer) {
  const Worker* worker = sanitizer->worker;
  const KernelInfo* kernel = worker->launch->kernel;
  for (u32 i = 0; i < kernel->pointer_count; ++i) {
    if (kernel->pointers[i].is_padding && worker->pointees[i]) {
      mark_padding(sanitizer, &kernel->pointers[i], worker->pointees[i]);
    }
  }
  u64 hash = 0;
  for (u64 i = 0; i < sanitizer->pages.capacity; ++i) {
    const Page* page = sanitizer->pages.entries[i].value;
    if (page && page->journal) {
      hash += hash_of_page(page);
    }
  }
  return hash;
}
