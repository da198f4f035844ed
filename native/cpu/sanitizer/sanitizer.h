// The sanitizer: races by PTX's memory model, and uses of undefined values.
//
// Two accesses race if they overlap and one writes, unless one happens before the other, or both
// are atomic and each is in the other's scope. One host thread runs a sanitized launch, so a single
// counter gives every access a time. What happens before a thread's next access is then a set of
// bounds on those times.
//
//   replay.c     runs a launch again, with other undefined values, with logs, or in another order
//   accesses.c   the check of each access, and the usual case in which a cell suffices
//   races.c      the general case: a list of earlier accesses, and what excuses a conflict
//   logs.c       what a store has superseded, where threads store one value
//   reports.c    the text of a race
//   undefined.c  reads of what nothing wrote
//   ordering.c   barriers, fences, and release and acquire
//   async.c      operations that go on until they are waited for, and proxy fences
//   peers.c      a cluster's barrier, and how long a block's shared memory must last
//   shadow.c     the cells of each address, and the journal of what was overwritten
//   clocks.c     vector clocks
//   tables.c     memory, and hash tables
//
// Everything here belongs to one worker, and is freed with it.
#pragma once

#include "../runtime.h"

// ---- tables.c

typedef struct {
  u64 key;
  void* value;  // null in a free entry
} TableEntry;

// Zero is an empty one.
typedef struct {
  TableEntry* entries;
  u64 capacity;
  u64 count;
} Table;

// Zeroed memory, aligned to 8 bytes. Faults if there is none.
void* take(Sanitizer* sanitizer, u64 size);

// Null if the key is absent.
void* find(const Table* table, u64 key);

// A key that is absent gets `size` zeroed bytes.
void* find_or_add(Sanitizer* sanitizer, Table* table, u64 key, u64 size);

// Mixes all the bits of a number.
static inline u64 scramble(u64 x) {
  x = (x ^ x >> 32) * 0x9E3779B97F4A7C15;
  return x ^ x >> 29;
}

// ---- clocks.c

// A map from keys to times, in which null is the empty one. Each variable that holds a clock owns
// a reference, so it must be changed only by the functions below.
typedef struct Clock Clock;

// 0 if the key is absent.
u32 time_in(const Clock* clock, u64 key);

void set_clock(Sanitizer* sanitizer, Clock** clock, Clock* value);

// Each of these leaves every key with the later of its two times.
void join_clock(Sanitizer* sanitizer, Clock** clock, Clock* other);
void raise_clock(Sanitizer* sanitizer, Clock** clock, u64 key, u32 time);

// ---- shadow.c

enum { THREAD_BITS = 10, MAX_SOURCES = 1 << (32 - THREAD_BITS) };

#define TOO_MANY_SOURCES \
  "the source has over 4 million accesses, which the sanitizer cannot tell apart. Split it"

// When and by which thread an access was made. Its block follows from the time.
typedef struct {
  u32 time;  // 0 if there was no access
  u32 thread : THREAD_BITS;
  u32 source : 32 - THREAD_BITS;  // see `source_of`
} Epoch;

typedef struct Record {
  Epoch epoch;
  struct Record* next;  // an older one
} Record;

// The history of one granule. Mostly that is a plain write and one or two plain reads, of which
// the second lies apart, in the page's `other_reads`. Any other history is a list.
typedef struct {
  // In a cell that has `records`, its time is IS_LISTED, and its thread counts the reads that were
  // added since the list was last pruned.
  Epoch write;
  union {
    Epoch read;
    Record* records;
  };
} Cell;

#define IS_LISTED (~0u)

enum { PAGE_BITS = 12, PAGE_SIZE = 1 << PAGE_BITS, MAX_GRANULE = 16 };

// Of unordered accesses like the current one, so many stay: enough for the lanes of a warp.
enum { MAX_ALIKE = WARP_SIZE };

// When the newest store that a plain read follows was made, among the barriers of the reader.
typedef enum { NO_STORE, BEFORE_BLOCK_BARRIER, BEFORE_WARP_BARRIER, SINCE_BARRIERS } Recency;

// An access in a log. See logs.c.
typedef struct LogEntry {
  Epoch epoch;
  u32 flags;
  Recency recency;
  Record* stores;         // of a plain read: the plain stores that happen before it
  u8 value[MAX_GRANULE];  // of a write, by its address's low bits. See `settle_last_write`
  struct LogEntry* next;  // an older one
} LogEntry;

typedef struct {
  bool is_kept;  // if so, its cell is always a list, so that races.c sees every access
  LogEntry* entries;
} Log;

// What a page of global memory held before the launch wrote it. The sets have a bit for each byte.
typedef struct {
  u8 saved[PAGE_SIZE];
  u64 written[PAGE_SIZE / 64];
  u64 padding[PAGE_SIZE / 64];  // filled in only for `hash_of_writes`
} Journal;

// The shadow of PAGE_SIZE bytes. Its granules are as wide as its narrowest access so far.
typedef struct {
  u64 number;
  u32 shift;  // a granule has 1 << shift bytes
  Cell* cells;
  Epoch* other_reads;  // null until a cell needs one
  Log* logs;           // null unless some granule has one
  Journal* journal;    // null until global memory is written
} Page;

// The page of an address, with granules that divide both the address and `width`.
Page* fetch_page(Sanitizer* sanitizer, u64 address, u64 width);

void add_other_reads(Sanitizer* sanitizer, Page* page);

// Gives a log to each granule in some bytes of a page. Nothing may have accessed them yet.
void keep_logs(Sanitizer* sanitizer, Page* page, u64 address, u32 size);

// Null if the granule has none.
static inline Log* log_of(const Page* page, u32 index) {
  return page->logs && page->logs[index].is_kept ? &page->logs[index] : NULL;
}

// Puts an access at the head of a list, or takes the record at `link` out of one.
void push_record(Sanitizer* sanitizer, Record** records, Epoch epoch);
void drop_record(Sanitizer* sanitizer, Record** link);

Record* copy_of_records(Sanitizer* sanitizer, const Record* records);

// Call this before a granule of global memory is written, if the launch `keeps_journal`.
void save_granule(Sanitizer* sanitizer, Page* page, u64 granule);

// Whether the launch has written a byte of global memory.
bool is_written(const Sanitizer* sanitizer, u64 address);

// Exchanges what the launch has written with what was there before. So a second call undoes it.
void swap_writes(Sanitizer* sanitizer);

// Of the bytes that the launch has written, and their addresses. Structs' padding is left out.
u64 hash_of_writes(Sanitizer* sanitizer);

// ---- ordering.c

// The vector clocks of a thread. An access is in a clock if its time is below the one that the
// clock has for its thread, its warp or its block.
typedef enum {
  ACQUIRED,  // what happens before the thread's next access
  // What was released to an address that it has read. A fence of that scope will acquire it.
  SEEN_IN_BLOCK,
  SEEN_IN_DEVICE,
  // What came before its last fence of at least that scope. A strong write will release it.
  FENCED_IN_BLOCK,
  FENCED_IN_DEVICE,
  CLOCK_COUNT,
} ClockKind;

typedef struct {
  Clock* of[CLOCK_COUNT];
} ThreadClocks;

// When the last wgmma of a group was issued.
typedef struct {
  u32 group;
  u32 time;
} ProductIssue;

enum { RECENT_GROUPS = 16 };  // of a warpgroup. That is more than a wait leaves in flight

// What is ordered for a block's threads. Barriers of the whole block and of a whole warp are
// plain times, so most kernels need no vector clock at all.
struct BlockOrder {
  u32 started;
  u32 resumed;
  u32 resumed_for_shared;  // 0 if no other block reaches its shared memory
  u32 synchronised;        // at the last barrier of the whole block
  u32 warp_synchronised[MAX_WARPS];
  u32 warp_reconverged[MAX_WARPS];
  u32 exchanged[MAX_WARPS * WARP_SIZE];  // by thread: at its last warp function
  bool has_clocks;                       // if not, all those below are empty
  ThreadClocks* threads;
  ThreadClocks arrivals[MAX_BARRIERS];  // of warps that have arrived and gone on
  Table releases;                       // by address: what this block's threads have released there
  ProductIssue issues[MAX_WARPS / WARPGROUP_WARPS][RECENT_GROUPS];  // a ring for each warpgroup
  // See peers.c.
  bool knows_peers_run;
  Clock* outlived;
  Table visits;
};

// The keys of a clock. A block has one for each of its threads, one for each of its warps, and one
// for itself. The highest bits of a key tell the other kinds.
enum { FIRST_WARP_KEY = 1 << THREAD_BITS, BLOCK_KEY = FIRST_WARP_KEY + MAX_WARPS };
typedef enum {
  OF_THREADS,
  OF_WORD,
  OF_ISSUES,
  OF_OPERATIONS
} KeyKind;  // and one for each further `Completion`

static inline u64 thread_key(u64 block, u32 thread) { return block << (THREAD_BITS + 1) | thread; }
static inline u64 key_of_kind(u32 kind, u64 key) { return (u64)kind << 61 | key; }

// From `start` until the next slice's, the worker ran this block.
typedef struct {
  u32 start;
  u64 block;
} TimeSlice;

// The instruction of an access, and the user's call that led to it.
typedef struct {
  u32 flags;
  u32 site;
  u32 caller;
  u32 suppression;  // its number from 1, if the flags have SUPPRESSED
  bool is_copy;     // see `Access`
} Source;

// What barriers order for one thread. These are copies, so that a loop keeps them in registers.
typedef struct {
  const ResidentBlock* resident;
  u32 thread;
  u32 resumed;  // 0 for memory that no other block reaches
  u32 synchronised;
  u32 warp_synchronised;
} Viewpoint;

// An access while it is checked.
typedef struct {
  Sanitizer* sanitizer;
  ResidentBlock* resident;
  Thread* thread;
  const Region* region;
  Viewpoint viewpoint;
  Epoch epoch;
  Source source;
  u32 element;  // its width in bytes, for reports
  // What the check has found.
  bool reads_strong_write;  // the last write of its memory is atomic or volatile
  bool observes_other;      // and so is some write that may not happen before it
  bool is_counted;          // as a use of a suppression
} Current;

// Advances the time, and returns it. Faults once it is used up.
u32 tick(Sanitizer* sanitizer);

// The number of the block that ran at a time.
u64 block_at(const Sanitizer* sanitizer, u32 time);

// Whether a clock has an access, which is not ASYNC.
bool is_in_clock(const Sanitizer* sanitizer, const Clock* clock, Epoch epoch);

// Adds to `clock` all that a thread has done, and all that happens before that.
void add_past(ResidentBlock* resident, u32 thread, Clock** clock);

// The first so many of a thread's clocks are those that a barrier passes on.
u32 clocks_passed_on(const Sanitizer* sanitizer);

void clear_clocks(Sanitizer* sanitizer, ThreadClocks* clocks, u32 count);

// Resets the order of a block that starts.
void watch_block_start(ResidentBlock* resident);

// What the arrivals at an mbarrier of the block `owner` have released.
Clock** arrivals_at(ResidentBlock* owner, u64 mbarrier);

static inline ThreadClocks* clocks_of(const Current* current) {
  return &current->resident->order->threads[current->epoch.thread];
}

// Whether an earlier access, which is not ASYNC, happens before the current one.
bool happens_before(const Current* current, Epoch earlier);

// Whether it was released to an address that the thread has read, and lacks only a fence.
bool is_seen(const Current* current, Epoch earlier);

// Whether a strong load of `address` came after it, and happens before the current access.
bool is_observed(const Current* current, Epoch earlier, u64 address);

// Call this once an atomic or volatile access has been checked.
void acquire_and_release(const Current* current, u64 address, u32 width);

// ---- async.c

// A bulk copy, an st.async or a wgmma. Its accesses all have the time of its issue. It happens
// before whatever has `key` in its clock, with at least the value of `completed`.
struct Operation {
  Completion kind;
  u32 completed;  // the number of its group; or the time of its landing, and 0 before that
  u64 key;
  Clock* past;  // of its thread, which it releases to its mbarrier
};

typedef struct ProxyFence ProxyFence;

// From the oldest.
typedef struct {
  ProxyFence* items;
  u32 count;
  u32 capacity;
} ProxyFences;

// That of an ASYNC access.
const Operation* operation_of(const Sanitizer* sanitizer, Epoch epoch);

bool is_complete_in(const Clock* clock, const Operation* operation);

// Whether the operation of an earlier ASYNC access has completed before the current access.
bool is_complete(const Current* current, Epoch earlier);

// Whether both are ASYNC, and whatever waits for the current one waits for the earlier one too.
bool completes_in_order(const Current* current, Epoch earlier);

// Whether a thread made the access before a wgmma, whose wait happens before the current access.
bool precedes_awaited_product(const Current* current, Epoch earlier);

// Whether a proxy fence lies between a write and the current access, which that happens before.
bool is_proxy_fenced(const Current* current, Epoch write);

// The same for a read of the tensor map that holds `address`. That needs a release of the tensormap
// proxy, and then an acquire of this map in the reader's own block.
bool is_map_fenced(const Current* current, Epoch write, u64 address);

// ---- peers.c

// Whether an access was made by a block of the current one's cluster.
bool is_of_cluster(const Current* current, Epoch earlier);

// ---- races.c and reports.c

// Two accesses that conflict, and that nothing orders.
typedef struct {
  Current later;
  Epoch earlier;
  Region region;  // `later.region` may be gone when the race is reported
  u64 address;
  u32 size;
  bool lacks_fence;        // see `is_seen`
  bool lacks_proxy_fence;  // they are ordered, but in different proxies
  bool is_logged;          // its granule has a log
  u8 earlier_value[MAX_GRANULE];
} Race;

// The number that an epoch keeps for an access of the program, as a thread now makes it.
u32 number_source(Sanitizer* sanitizer, const Thread* thread, const Access* access);
Source source_of(const Sanitizer* sanitizer, u32 number);

// Whether a read may be one of a value that threads have stored.
static inline bool may_read_back(u32 flags) { return (flags & ~IS_GUESS) == READS; }

// Checks an access against the history of one granule, and adds it. Faults on a race.
void check_granule(Current* current, Page* page, u64 granule);

NORETURN void report_race(const Race* race);

// As "a volatile write".
const char* name_of_access(const Sanitizer* sanitizer, Epoch epoch);

// How to wait for an operation.
const char* advice_for_operation(const Operation* operation);

// Whether the manifest suppresses a race at a site. If so, that is counted.
bool is_race_suppressed(Sanitizer* sanitizer, u32 site, u32 caller);

// ---- logs.c

// Notes a race of two stores that has passed, since their values are equal, in a granule with no
// log.
void note_excused_store(const Race* race);

// Starts the logs that the run's `Trial` asks for: those in a new cluster's shared memory,
// or with null those in global memory.
void start_logs(Sanitizer* sanitizer, const u8* shared);

Log copy_of_log(Sanitizer* sanitizer, Log log);
void clear_log(Sanitizer* sanitizer, Log* log);

// A write is checked before it is made, so its entry has no value until the next write calls this.
void settle_last_write(Log* log, u64 granule, u32 size);

// `history` is the list in the granule's cell.
void add_to_log(const Current* current, Log* log, const Record* history, u64 granule, u32 size);

// ---- undefined.c

// Call this before a read of a granule that nothing has written. It gives the granule a value.
void read_undefined(Current* current, u64 granule, u32 size);

// ---- The state of a launch

enum { RECENT_PAGES = 256 };

struct Sanitizer {
  Worker* worker;
  u32 now;
  bool is_strict;
  bool orders_finely;  // see `KernelInfo`
  bool has_suppressions;
  bool keeps_journal;     // it has outputs to check, or it may have to be replayed
  bool logs_everything;   // it cannot be replayed with only the logs that it needs
  bool has_communicated;  // one thread has read another's atomic or volatile write
  u64 undefined_count;    // of reads

  Page* recent_pages[RECENT_PAGES];  // by their numbers' low bits
  Table pages;
  Table chains;           // by address. See ordering.c
  Table operations;       // by their times
  Table bulk_stores;      // see `is_repeated_store`
  Table unlogged_places;  // a set. See `note_excused_store`

  // Unordered stores, which are races if their values differ. They have yet to be made.
  Race* pending_races;
  u32 pending_count;
  u32 pending_capacity;

  ProxyFences async_fences;
  ProxyFences map_releases;
  ProxyFences map_acquires;

  TimeSlice* slices;
  u32 slice_count;
  u32 slice_capacity;

  // Those of the accesses that are made in a call, whose numbers follow the program's.
  Table source_numbers;
  Source* sources;
  u32 source_count;
  u32 source_capacity;

  u8* unused;  // what `take` hands out next
  u64 unused_size;
  u64 taken_size;
  Clock* free_clocks;
  Record* free_records;
  LogEntry* free_entries;
};

// Makes room for one more item in an array that has `count` of them, and returns the array.
void* with_room(Sanitizer* sanitizer, void* items, u32 count, u32* capacity, u64 item_size);

// The number from 1 of the first suppression that names the site or its caller, or else 0.
// `numbers` is one of the launch's two tables.
static inline u32 suppression_of(const u32* numbers, u32 site, u32 caller) {
  if (!numbers) {
    return 0;
  }
  return numbers[site] ? numbers[site] : numbers[caller];
}

// Counts a use of a suppression, once for each access of a launch.
static inline void count_suppressed(Current* current, u32 suppression) {
  Worker* worker = current->sanitizer->worker;
  if (!current->is_counted && worker->trial.counts_suppressions) {
    ++worker->launch->suppression_uses[suppression - 1];
  }
  current->is_counted = true;
}

// How far an earlier access is from a thread, if no barrier of a block or a warp orders them.
typedef enum { ORDERED, IN_OTHER_LANE, IN_OTHER_WARP, IN_OTHER_BLOCK, DISTANCE_COUNT } Distance;

static ALWAYS_INLINE Viewpoint viewpoint_of(const ResidentBlock* resident, const Thread* thread,
                                            bool is_shared) {
  const BlockOrder* order = resident->order;
  u32 index = index_of(&resident->block, thread);
  return (Viewpoint){
      .resident = resident,
      .thread = index,
      .resumed = is_shared ? order->resumed_for_shared : order->resumed,
      .synchronised = order->synchronised,
      .warp_synchronised = order->warp_synchronised[index / WARP_SIZE],
  };
}

// In memory that no other block reaches, an access from before the block started is of no concern,
// and so is ORDERED.
static ALWAYS_INLINE Distance distance_of(Viewpoint from, Epoch earlier) {
  if (earlier.time < from.resumed) {
    if (!earlier.time) {
      return ORDERED;
    }
    if (earlier.time < from.resident->order->started ||
        block_at(from.resident->sanitizer, earlier.time) != from.resident->number) {
      return IN_OTHER_BLOCK;
    }
  }
  if (earlier.time < from.synchronised || earlier.thread == from.thread) {
    return ORDERED;
  }
  if (earlier.thread / WARP_SIZE != from.thread / WARP_SIZE) {
    return IN_OTHER_WARP;
  }
  return earlier.time < from.warp_synchronised ? ORDERED : IN_OTHER_LANE;
}
