// The cpu runtime: it runs the blocks of translated kernels, and checks their accesses.
//
// Python calls `aotc_run` on one `Launch` from several host threads. Each has a `Worker`, which
// takes clusters from the launch and runs their blocks in `ResidentBlock`s. Without clusters, each
// block is one. Workers share only the launch, the kernel's global memory and the heap, so nothing
// else here needs a lock.
//
// A function that "faults" records the launch's error and jumps out to `run_worker`. So it may not
// be called with a lock held, and scratch memory comes from `allocate`, which needs no freeing.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "host.h"

#define NORETURN __attribute__((noreturn))
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))

enum { MAX_WARPS = 32, MAX_BARRIERS = 16 };  // of a block
enum { MAX_CLUSTER = 16 };                   // blocks
enum { WARPGROUP_WARPS = 4, WARPGROUP_SIZE = WARPGROUP_WARPS * WARP_SIZE };

// As on an H100. A block that waits for a later one can go on only if both are resident.
enum { MAX_RESIDENT_WARPS = 132 * 64, MAX_RESIDENT_BLOCKS = 132 * 32 };

// ---- Sets of lanes, or of warps, as bit masks

#define ALL_LANES (~0u)

// The lowest member of a set, which must not be empty.
static inline u32 first_lane(u32 lanes) { return __builtin_ctz(lanes); }

// Whether a set has a member. If so, `lane` gets the lowest.
static inline bool find_first_lane(u32 lanes, u32* lane) {
  if (!lanes) {
    return false;
  }
  *lane = first_lane(lanes);
  return true;
}

// Declares `lane`, and loops over a set from its lowest member. `mask` is evaluated once.
#define FOR_EACH_LANE(lane, mask) \
  for (u32 rest_ = (mask), lane; find_first_lane(rest_, &lane); rest_ &= rest_ - 1)
#define FOR_EACH_WARP FOR_EACH_LANE

// ---- What Python fills in. aotc/runtime/backends/cpu/abi.py mirrors these.

// A range of memory that accesses are checked against: an array of the call, a variable, and so on.
typedef struct {
  u64 begin;
  u64 size;
  u64 pointer;       // what the kernel was given, which in a reversed array is not `begin`
  const char* name;  // null for memory that the launch was not told of
  u32 itemsize;      // 0 unless it is an array
  u32 position;      // of the argument that an array was given in
  u32 is_writable;
  u32 is_const;          // an array that the call does not count as written
  u32 is_uninitialised;  // an `empty` or `partial` output
  u32 must_be_written;   // an `empty` one
  u32 space;
  u32 is_watched;  // by the sanitizer, which skips what nothing writes. The runtime sets this
} Region;

// The functions of Python's C API with which a worker lets signal handlers run.
typedef struct {
  void* (*save_thread)(void);
  void (*restore_thread)(void*);
  int (*check_signals)(void);
} PythonApi;

// The faults that only the sanitizer finds.
typedef enum { NO_FINDING, RACE, UNDEFINED_VALUE, UNWRITTEN_OUTPUT, ABSENT_BLOCK } Finding;

typedef struct {
  u32 is_of_thread;  // if not, it is of the whole launch, and has no thread and no site
  u32 block[3];
  u32 thread[3];
  u32 site;
  u32 caller;
  u32 finding;
  u32 earlier_site;  // of the other access of a race
  u32 earlier_caller;
  u32 is_reversed;     // it shows only if blocks and warps start in another order
  const char* advice;  // may be null
  char text[1000];
} Fault;

// Python owns a launch and all that it points to, and keeps them until every worker has returned.
typedef struct {
  const Program* program;
  const KernelInfo* kernel;
  const u8* arguments;       // each starts at a multiple of 8
  const char* const* names;  // of the arguments
  Region* arrays;
  u32 array_count;
  u32 grid[3];
  u32 block[3];
  u32 cluster[3];  // which divides the grid
  u32 is_explicit_cluster;
  u32 dynamic_shared;
  u32 is_cooperative;
  u32 is_sanitized;      // if so, it has only one worker
  u32 is_strict;         // the sanitizer allows no idiom
  u32 holds_addresses;   // some array may be a table of pointers
  u32 clusters_at_once;  // how many a worker takes at a time
  // By site: the number, from 1, of the manifest's first suppression that names it, or else 0.
  // Either is null if the manifest has none of its kind.
  const u32* race_suppressions;
  const u32* undefined_suppressions;
  u64* suppression_uses;  // a count for each

  // The rest start as zero.
  u32 is_stopped;         // atomic. Python sets it too
  u32 has_fault;          // atomic
  Fault fault;            // only the worker that sets `has_fault` writes this
  u64 next_cluster;       // atomic
  u32 grid_workspace[2];  // the memory of a cooperative grid's barrier
  u64 heap_owner;         // marks what its malloc gave; 0 before the first. Under the heap's lock
  u64 earliest_exit;      // atomic. See grid.c
} Launch;

// ---- A worker's own state

// Every live lane is in exactly one of the other sets.
typedef struct {
  u32 live;
  u32 ready;
  u32 reconverging;
  u32 spinning;
  u32 at_collective;
  u32 at_barrier;  // waiting for the rest of the warp to come to it
  u32 arrived;     // counted by a barrier, and waiting for other warps
  u32 at_cluster_barrier;
  u32 divergent_steps;  // since all its reconverging lanes were last at one place
} Warp;

typedef struct {
  u32 waiting_warps;  // a set, without those that only arrive
  u32 thread_count;   // that have arrived, in whole warps
  u32 true_votes;
  u32 voter_count;
  u32 expected_count;  // 0 for all the warps that are live
} Barrier;

typedef struct CopyQueue CopyQueue;
typedef struct Transfer Transfer;
typedef struct ProductQueue ProductQueue;
typedef struct Factors Factors;
typedef struct BlockOrder BlockOrder;
typedef struct ClusterOrder ClusterOrder;
typedef struct Operation Operation;
typedef struct Cluster Cluster;
typedef struct Sanitizer Sanitizer;
typedef struct Mapping Mapping;
typedef struct Worker Worker;

// A block that has started. Once it has ended, its memory serves another.
typedef struct ResidentBlock {
  Block block;  // first, so that `resident_of` is a cast
  Worker* worker;
  // The program's and the worker's. A sanitized access would spend most of its time fetching them.
  const Check* checks;
  const Access* accesses;
  Sanitizer* sanitizer;
  Cluster* cluster;
  Thread* threads;               // just one, if the kernel never yields
  Region* variables;             // by their indices in the program
  CopyQueue* copy_queues;        // by thread
  ProductQueue* product_queues;  // by warpgroup. Null until its first wgmma
  BlockOrder* order;             // for the sanitizer
  Warp warps[MAX_WARPS];
  Barrier barriers[MAX_BARRIERS];
  u64 number;  // its linear index in the grid
  u32 live_warp_count;
  u32 grid_arrivals;  // how often it has come to the grid's barrier
  bool has_exited;
} ResidentBlock;

// Bulk copies that have not landed, from the oldest.
typedef struct {
  Transfer* first;
  Transfer* last;
} Transfers;

// Blocks that run together, on one worker. Once they have ended, its memory serves another.
struct Cluster {
  Worker* worker;
  Cluster* next;                       // in the worker's queue, or among its spare ones
  ResidentBlock* blocks[MAX_CLUSTER];  // by rank
  u64 number;                          // its linear index among the grid's
  u32 live_block_count;
  // Its barrier.
  u32 ended_phases;
  u32 live_thread_count;
  u32 pending_arrivals;
  Transfers loads;  // to shared memory
  Transfers stores;
  ClusterOrder* order;     // for the sanitizer
  u32 polling_iterations;  // of a polling loop, in the current round of its warps
  bool has_moved;          // in that round, it did more than wait for its own threads
  u64 stalled_rounds;      // in a row, in which it did not
  u64 stalled_since;
  u64 stalled_hash;
};

// How one run of a sanitized launch differs from another.
typedef struct {
  bool is_replay;    // it prints nothing, and will be undone
  bool is_reversed;  // blocks and warps start in another order
  bool counts_suppressions;
  u8 poison;  // each byte of the first `poisoned_count` undefined values. The rest are zero
  u64 poisoned_count;
  u64 reported_read;                // the number, from 1, of an undefined read that is a fault
  u64 max_work;                     // of a replay, after which it is stopped
  const Sanitizer* logs_places_of;  // null, or an earlier run. See sanitizer/logs.c
} Trial;

// One host thread's share of a launch.
struct Worker {
  Launch* launch;
  const PythonApi* python;  // null unless this is the thread that Python launched from
  void* python_thread;
  FloatEnvironment callers_floats;  // the host thread's own rounding, flushing and traps
  u64 next_signal_check;            // a time
  u32 thread_count;                 // of a block
  u32 warp_count;
  u32 cluster_size;
  // For each of the kernel's `pointers`: its array; an empty region at 0 if it is null; or NULL.
  const Region** pointees;
  Region parameters;
  Region workspace;
  bool may_know_other_memory;
  Mapping* mappings;
  Transfer* spare_transfers;
  Factors* factors;     // where a wgmma decodes its matrices
  bool is_interrupted;  // a signal handler has raised
  Sanitizer* sanitizer;
  Trial trial;
  u64 work;   // a rough measure, which is the same in each run of a sanitized launch
  u64 clock;  // and so is this, which such a launch gets for the time
  u64 printed_hash;
  char* printed;  // where printf puts a call's text together
  u64 printed_capacity;
  void** allocations;  // a list, linked through the first word of each
  jmp_buf end;
};

static inline ResidentBlock* resident_of(Block* block) { return (ResidentBlock*)block; }
static inline Worker* worker_of(Block* block) { return resident_of(block)->worker; }
static inline const Program* program_of(Block* block) { return worker_of(block)->launch->program; }

// The bytes of a block's shared memory, both static and dynamic.
static inline u32 shared_size_of(Block* block) {
  return block->static_shared + block->dynamic_shared;
}

// A thread's linear index. Unlike `thread->index`, it is right in a kernel that never yields.
static inline u32 index_of(const Block* block, const Thread* thread) {
  return (thread->tid[2] * block->ntid[1] + thread->tid[1]) * block->ntid[0] + thread->tid[0];
}

// Writes the coordinates of a linear index, which must lie in a block or a grid of size `extent`.
static inline void split_index(u64 index, const u32 extent[3], u32 coordinates[3]) {
  u64 row = index / extent[0];
  coordinates[0] = index % extent[0];
  coordinates[1] = row % extent[1];
  coordinates[2] = row / extent[1];
}

// Item number `index` of a call's `io`, where no item is wider than IO_ALIGNMENT.
static inline u64* io_item(u8* io, u32 index) { return (u64*)(io + index * IO_ALIGNMENT); }

// A short text for a message. It is returned by value, so `name_index(...).text` needs no buffer.
typedef struct {
  char text[160];
} Name;

// Adds a word to a hash.
static inline u64 hash_word(u64 hash, u64 word) {
  return (hash ^ hash >> 29 ^ word) * 0x9E3779B97F4A7C15;
}

// Adds a text to a hash.
static inline u64 hash_text(u64 hash, const char* text) {
  for (const char* cursor = text; *cursor; ++cursor) {
    hash = hash_word(hash, *cursor);
  }
  return hash;
}

// ---- launch.c

// Runs blocks until the launch has none left, or is stopped. The worker must be zero but for its
// `launch`, `python` and `trial`. It keeps its memory until `free_worker`.
void run_worker(Worker* worker);
void free_worker(Worker* worker);

// Zeroed memory, aligned to 1024 bytes, which the worker owns until it ends. Faults if there is
// none.
void* allocate(Worker* worker, size_t size);

// Leaves the launch, as a fault does, if another worker has faulted or a signal handler has raised.
void check_interrupt(Block* block);

// ---- faults.c

// Ends the worker, and has the others end.
NORETURN void stop(Worker* worker);

// Each ends the launch, with a fault of one thread or of the whole.
NORETURN void fault(Block* block, const Thread* thread, u32 site, const char* format, ...)
    __attribute__((format(printf, 4, 5)));
NORETURN void fault_of_launch(Worker* worker, const char* format, ...)
    __attribute__((format(printf, 2, 3)));

// The "file:line" that a site's stack is blamed on; or, if that is in a library, the caller's.
const char* line_of(Block* block, u32 site, u32 caller);

// The "(x, y, z)" of a linear index.
Name name_index(u64 index, const u32 extent[3]);

// ---- scheduler.c

// The lanes that a warp was started with.
u32 lanes_of(const Worker* worker, u32 warp);

// Prepares a cluster, whose `number` is set, to run from the kernel's start.
void start_cluster(Cluster* cluster);

// Runs a started cluster. Returns true once it has ended, or false if it seems to wait for another
// one, and should be run again later. `patience`, from 1, scales how long it may poll before
// that.
bool run_cluster(Cluster* cluster, u32 patience);

// ---- waits.c

// A polling thread is blocked once its saved state repeats. Call this at each poll.
bool is_repeating(const Block* block, Thread* thread);

// Of its shared memory, and of its threads' stacks.
u64 hash_cluster(const Cluster* cluster);

// Whether two threads have yielded at what is one call in the source.
bool are_at_one_line(Block* block, const Thread* a, const Thread* b);

// Every live thread must be at a collective or a barrier.
NORETURN void report_deadlock(ResidentBlock* resident);

// Call this after each round. Faults once the cluster has long been stalled, with nothing in it
// changing from one round to the next.
void check_stall(Cluster* cluster);

// ---- clusters.c

// Gives each block of a cluster that starts its place in the grid, and resets their barrier.
void place_blocks(Cluster* cluster);

// The block of the cluster whose part of shared memory has a host address; or else `resident`.
ResidentBlock* owner_of(ResidentBlock* resident, u64 address);

// Call this before an access to another block's shared memory. Faults if that has exited.
void reach_peer(ResidentBlock* resident, Thread* thread, ResidentBlock* peer, const Access* access);

// barrier.cluster.arrive. `flags` is RELEASES or 0.
void arrive_in_cluster(Block* block, Thread* thread, u32 site, u32 flags);

// Call this for each thread that exits, if the kernel `has_cluster_barrier`.
void leave_cluster(ResidentBlock* resident, Thread* thread);

// Whether a thread that is AT_CLUSTER_BARRIER may go on; and the end of its wait.
bool may_pass_cluster_barrier(const Cluster* cluster, const Thread* thread);
void pass_cluster_barrier(ResidentBlock* resident, Thread* thread);

// ---- grid.c. Only for a cooperative launch.

// Call this for each access to the grid's workspace. Faults if the barrier can never be passed.
void use_grid_barrier(ResidentBlock* resident, Thread* thread, const Access* access);

// Call this once a block has ended.
void leave_grid(ResidentBlock* resident);

// ---- collectives.c and matrices.c. `lanes` is the first thread of a warp.

// Every lane of `mask`, which is not empty, must be at the same collective.
void run_collective(Block* block, Thread* lanes, u32 mask);

// What a CUDA programmer calls it.
const char* name_of_collective(Collective collective);

// All 32 lanes must be at the same tensor-core instruction.
void run_matrix_operation(Block* block, Thread* lanes);

// ---- warpgroups.c

// Empties the queues of a block that starts.
void reset_products(ResidentBlock* resident);

// wgmma.mma_async. `threads` is the first of a warpgroup, all of which must be at one.
void issue_product(ResidentBlock* resident, Thread* threads);

// wgmma.wait_group, of a whole warp.
void await_products(ResidentBlock* resident, Thread* lanes);

// Each lands the products of the thread's warpgroup, up to the end of a group. The second is for
// an instruction that uses their results before the wait, which the sanitizer reports.
void land_products(Block* block, Thread* thread, u32 group);
void use_product(Block* block, Thread* thread, u32 group, u32 site);

// ---- memory.c. `number` is that of a check, and `address` is in the check's state space.

// Fills in a worker's regions. Its `parameters` must be laid out.
void find_regions(Worker* worker);

// Fills in a new resident block's `variables`. Its shared memory must be allocated.
void place_variables(ResidentBlock* resident);

// Faults unless all the accesses of a check are allowed. Then it opens the window, if it can.
void run_check(Block* block, Thread* thread, u32 number, u64 address);

// The access of a check that has only one.
static inline const Access* access_of(Block* block, u32 number) {
  const ResidentBlock* resident = resident_of(block);
  return &resident->accesses[resident->checks[number].first_access];
}

// An address as a host pointer, with no check.
u8* unchecked(Block* block, const Thread* thread, u32 number, u64 address);

// Checks an address, as translated code does, and returns it as a host pointer.
u8* checked(Block* block, Thread* thread, u32 number, u64 address);

// The same for a check of one access, whose width is known only at run time. It uses no window.
u8* checked_range(Block* block, Thread* thread, u32 number, u64 address, u32 width);

// The start of the array that an address is derived from, which need not hold it; or 0.
u64 origin_of(Block* block, Thread* thread, u32 number, u64 address);

// Checks a row of a tile in global memory. If an array of the call holds the map's `base`, or else
// its `origin`, that array must hold the row too, and for a store it must not be const.
void check_from_base(Block* block, Thread* thread, u32 number, u64 base, u64 origin, u64 address,
                     u32 width);

// Call this before an atomic for which the check has set `overhang`. Faults if it is to change a
// bit outside its array.
void check_overhang(Block* block, Thread* thread, u32 site, u64 changed_bits);

// Reports a check that has failed at `offset` in a range of the thread's stack, of `size` bytes.
NORETURN void fail_locally(Block* block, Thread* thread, u32 number, s64 offset, u64 size);

// The text at a generic address, of which the caller may read up to a NUL or `max_length` bytes.
// Faults if those leave their array. The thread's `site` must be set.
const char* text_at(Block* block, Thread* thread, u64 address, u64 max_length);

// As "x[3]", for a host address in or near a region. `element` is used if it has no itemsize.
Name name_element(const Region* region, u64 address, u32 element);

// ---- mappings.c

// Whether the process can read `address`. If so, `found` gets the memory around it.
bool find_mapping(Worker* worker, u64 address, Region* found);

// ---- heap.c

// Call this before any launch.
void start_heap(void);

bool is_in_heap(u64 address);

// `address` must be in the heap. Returns whether its cell is allocated; `found` gets the
// allocation.
bool find_allocation(u64 address, Region* found);

// `io` has the result, and then the size. The allocation outlives a launch that ends normally.
void device_malloc(Block* block, Thread* thread, u8* io);

// `io` has the pointer. Faults unless it is null or allocated.
void device_free(Block* block, Thread* thread, u8* io);

// ---- copies.c. Copies need a kernel that `copies_asynchronously`.

// Gives each thread of a block that starts an empty queue.
void reset_copies(ResidentBlock* resident);

// cp.async, of up to 16 bytes: the width of its checks. Those from `source_size` on become zero.
// The destination is checked by `issue_check` now, and by `to_check` when the copy lands.
void copy_async(Block* block, Thread* thread, u32 issue_check, u32 to_check, u64 to, u32 from_check,
                u64 from, u32 source_size);

// cp.async.commit_group
void commit_copies(Block* block, Thread* thread);

// Lands all but the thread's last `groups_left` groups. With -1, uncommitted copies land too.
void await_copies(Block* block, Thread* thread, int groups_left);

// ---- mbarriers.c

// Returns the answer of a test, and otherwise the mbarrier's state before the operation.
u64 use_mbarrier(Block* block, Thread* thread, u32 number, u64 address, MbarrierOperation operation,
                 u64 operand);

// Counts the bytes of a copy that has landed. `mbarrier` is a host address in the block `owner`.
void complete_bytes(ResidentBlock* owner, void* mbarrier, u32 size);

// If the thread waits for an mbarrier that has all its arrivals, faults with the bytes it lacks.
void report_missing_bytes(Block* block, const Thread* thread);

// ---- transfers.c

// Checks a copy, and leaves it in flight.
void copy_bulk(Block* block, Thread* thread, const BulkCopy* copy);

// Lands all but the thread's last `groups_left` bulk groups.
void await_bulk_copies(Block* block, Thread* thread, u32 groups_left, int only_reads);

// The bytes of the copies in flight that complete on an mbarrier. `site` gets the last one's.
u32 bytes_in_flight(const Cluster* cluster, const void* mbarrier, u32* site);

// Lands those copies; with null, all that go to shared memory.
void land_loads(Cluster* cluster, const void* mbarrier);

// Lands all the copies that go to global memory.
void land_stores(Cluster* cluster);

// Forgets the copies that an earlier cluster has left in flight.
void drop_loads(Cluster* cluster);

// ---- tensor_maps.c

// tensormap.replace; the same of the map's base address, whose origins are those of `base_check`;
// and tensormap.cp_fenceproxy.
void replace_in_map(Block* block, Thread* thread, u32 number, u64 address, MapField field,
                    u32 index, u64 value);
void move_map(Block* block, Thread* thread, u32 number, u64 address, u32 base_check, u64 base);
void copy_map(Block* block, Thread* thread, u32 to_check, u64 to, u32 from_check, u64 from);

// ---- printf.c

// `io` has the result, the format, and the address of the values on the thread's stack.
void device_printf(Block* block, Thread* thread, u8* io);

// ---- library.c

// `io` starts with the text of the condition. It always faults.
void device_assert(Block* block, Thread* thread, u8* io);

// One operation on as many of `a`, `b` and `c` as it takes.
f64 rounded(Arithmetic arithmetic, Rounding rounding, f64 a, f64 b, f64 c);

// ---- sanitizer/. Only for a sanitized launch. Addresses are the host's.

// Runs a launch as `aotc_run` does, and as often as its checks need.
void run_sanitized(Launch* launch, const PythonApi* python);

// Call this before a worker starts any block.
void start_sanitizer(Worker* worker);

// Call the first when a cluster starts, and the second each time before one of its blocks runs.
void watch_cluster_start(Cluster* cluster);
void watch_block_resume(ResidentBlock* resident);

// Call this before the accesses from `first` up to `end`, which must be the program's own, and lie
// in `region` at their offsets from `start`. A strong one must be alone. Faults on a race.
void watch_accesses(ResidentBlock* resident, Thread* thread, const Region* region, u64 start,
                    const Access* first, const Access* end);

// The same for one access, at any address and of any width.
void watch_range(ResidentBlock* resident, Thread* thread, const Region* region, u64 address,
                 u32 width, const Access* access);

// Call this once the watched stores to a state space have been made; with GENERIC, those to any.
// Faults if one that raced has changed its memory.
void resolve_pending_races(Worker* worker, Space space);

// __syncwarp, which all the live lanes of `mask` have come to.
void watch_warp_sync(ResidentBlock* resident, u32 warp, u32 mask);

// Some lanes of a warp take part in any other collective.
void watch_exchange(ResidentBlock* resident, u32 warp, u32 lanes);

// Some lanes of a warp go on in lockstep.
void watch_reconvergence(ResidentBlock* resident, u32 warp);

// A warp arrives at a barrier and goes on; and a barrier lets its `waiting_warps` pass.
void watch_arrival(ResidentBlock* resident, u32 warp, u32 barrier);
void watch_barrier(ResidentBlock* resident, u32 barrier);

void watch_fence(Block* block, Thread* thread, u32 flags);

// A thread arrives at an mbarrier, which may be a peer's; its phase ends; and a thread finds that a
// phase has ended.
void watch_mbarrier_arrival(ResidentBlock* resident, Thread* thread, u64 mbarrier, u32 flags);
void watch_phase_end(ResidentBlock* owner, u64 mbarrier);
void watch_mbarrier_wait(ResidentBlock* resident, Thread* thread, u64 mbarrier, u32 flags);

// A thread arrives at its cluster's barrier, or exits; the phase ends; and a thread passes.
void watch_cluster_arrival(ResidentBlock* resident, Thread* thread, u32 flags);
void watch_cluster_phase_end(Cluster* cluster);
void watch_cluster_wait(ResidentBlock* resident, Thread* thread);

// Call this for an access that the shared memory of `owner` must outlast: a peer's, or a bulk
// copy's. Once that block has exited, call the second, which faults unless it was sure to.
void watch_visit(ResidentBlock* resident, Thread* thread, ResidentBlock* owner,
                 const Access* access);
void watch_block_exit(ResidentBlock* resident);

// How a thread learns that an asynchronous operation is complete. A bulk copy to global memory is
// two operations, since the wait for its reads is apart from that for its writes.
typedef enum { BY_MBARRIER, BY_BULK_READS, BY_BULK_WRITES, BY_PRODUCTS } Completion;

// Each starts an operation. The ASYNC accesses that are checked next are its own.
Operation* watch_issue(ResidentBlock* resident, Thread* thread, u64 mbarrier);
void watch_issue_in_group(ResidentBlock* resident, Thread* thread, Completion kind, u32 group);

// Whether a copy to global memory needs no check, since another lane has just issued the same one.
// `hash` is of all its operands.
bool is_repeated_store(ResidentBlock* resident, Thread* thread, u64 hash);

// An operation completes on its mbarrier, which is in the block `owner`.
void watch_completion(ResidentBlock* owner, Operation* operation, u64 mbarrier);

// A thread, or the whole warp that starts with `lanes`, has waited for the groups up to one.
void watch_bulk_wait(ResidentBlock* resident, Thread* thread, u32 group, bool only_reads);
void watch_products_wait(ResidentBlock* resident, Thread* lanes, u32 group);

// Reports a use of the accumulators of a wgmma that is in flight, unless that is suppressed.
void watch_early_use(ResidentBlock* resident, Thread* thread, u32 site, u32 product_site,
                     u32 product_caller);

// fence.proxy.async, for one state space, or with GENERIC for all.
void watch_proxy_fence(Block* block, Thread* thread, Space space);

// The two halves of fence.proxy.tensormap. An acquire is for the map at one address.
void watch_map_release(Block* block, Thread* thread);
void watch_map_acquire(Block* block, Thread* thread, u64 address);

// What a shuffle gives a thread whose source `lane` takes no part.
u32 read_absent_lane(Block* block, Thread* thread, u32 lane);

// Clears the history of global memory that malloc hands out anew, at a multiple of 16.
void forget_accesses(Worker* worker, u64 address, u64 size);

// Call this once every block has ended. Faults if an `empty` output has a gap.
void check_outputs(Worker* worker);
