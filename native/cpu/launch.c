// One worker's share of a launch: which clusters it runs, and how it ends.
//
// Clusters start in the grid's order, and most run to their end at once. One that seems to wait for
// another is put in a queue, where it takes turns with the rest. A fault or a signal ends a worker
// by a jump to `run_worker`, and the others follow at their next `check_interrupt`.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#endif

enum { ALLOCATION_ALIGNMENT = 1024, ARGUMENT_ALIGNMENT = 8 };
enum { NANOSECONDS_BETWEEN_SIGNAL_CHECKS = 50 * 1000 * 1000, NANOSECONDS_PER_READING = 1000 };
// The work between two checks for an interrupt in a loop, where a thread's run up to a yield is 1.
enum { WORK_OF_LOOP = 1 << 12 };
// In a reversed trial, each run of so many blocks starts from its last. Any GPU holds them at once.
enum { REVERSED_BLOCKS = 8 };

// ---- The host thread

// A kernel's clock. Under the sanitizer it counts its readings, so that a launch can be replayed.
static u64 nanoseconds(Block* block) {
  if (!block->is_sanitized) {
    return real_time();
  }
  worker_of(block)->clock += NANOSECONDS_PER_READING;
  return worker_of(block)->clock;
}

// Gives up the GIL, if this worker has it, and prepares the thread to run kernels.
static void leave_python(Worker* worker) {
  if (worker->python) {
    worker->python_thread = worker->python->save_thread();
  }
  // A kernel's arithmetic must not depend on how the host thread rounds, flushes subnormals or
  // traps. PyTorch and XLA set those, and a new thread inherits them.
  use_default_floats(&worker->callers_floats);
  worker->next_signal_check = coarse_time() + NANOSECONDS_BETWEEN_SIGNAL_CHECKS;
}

// Undoes `leave_python`.
static void enter_python(Worker* worker) {
  restore_floats(&worker->callers_floats);
  if (worker->python) {
    worker->python->restore_thread(worker->python_thread);
  }
}

// ---- Ending early

void check_interrupt(Block* block) {
  Worker* worker = worker_of(block);
  bool is_overdue = worker->trial.is_replay && worker->work > worker->trial.max_work;
  if (is_overdue || __atomic_load_n(&worker->launch->is_stopped, __ATOMIC_RELAXED)) {
    stop(worker);
  }
  if (!worker->python || coarse_time() < worker->next_signal_check) {
    return;
  }
  enter_python(worker);
  worker->is_interrupted = worker->python->check_signals() != 0;
  leave_python(worker);
  if (worker->is_interrupted) {
    stop(worker);
  }
}

static void check_interrupt_in_loop(Block* block) {
  worker_of(block)->work += WORK_OF_LOOP;
  check_interrupt(block);
}

static NORETURN void fail(Block* block, Thread* thread, u32 site, const char* cause) {
  fault(block, thread, site, "%s", cause);
}

// ---- A worker's memory

void* allocate(Worker* worker, size_t size) {
  void** allocation = calloc(1, size + ALLOCATION_ALIGNMENT);
  if (!allocation) {
    fault_of_launch(worker, "the host is out of memory");
  }
  *allocation = worker->allocations;
  worker->allocations = allocation;
  u64 padded = (u64)allocation + ALLOCATION_ALIGNMENT;
  u64 start = padded & -(u64)ALLOCATION_ALIGNMENT;
  // The padding on both sides would hide an overrun from AddressSanitizer.
  ASAN_POISON_MEMORY_REGION(allocation + 1, start - (u64)(allocation + 1));
  ASAN_POISON_MEMORY_REGION((void*)(start + size), padded - start);
  return (void*)start;
}

void free_worker(Worker* worker) {
  while (worker->allocations) {
    void** allocation = worker->allocations;
    worker->allocations = *allocation;
    free(allocation);
  }
}

// Copies the launch's arguments to the offsets at which the kernel reads them.
static void lay_out_parameters(Worker* worker) {
  const KernelInfo* kernel = worker->launch->kernel;
  u64 size = 0;
  if (kernel->parameter_count) {
    const Parameter* last = &kernel->parameters[kernel->parameter_count - 1];
    size = last->offset + last->size;
  }
  u8* params = allocate(worker, size);
  const u8* argument = worker->launch->arguments;
  for (u32 i = 0; i < kernel->parameter_count; ++i) {
    const Parameter* parameter = &kernel->parameters[i];
    memcpy(params + parameter->offset, argument, parameter->size);
    argument += (parameter->size + ARGUMENT_ALIGNMENT - 1) & -ARGUMENT_ALIGNMENT;
  }
  worker->parameters =
      (Region){.begin = (u64)params, .size = size, .name = "the arguments", .space = PARAM};
}

static Thread* new_threads(Worker* worker) {
  const KernelInfo* kernel = worker->launch->kernel;
  u64 count = kernel->yields ? worker->thread_count : 1;
  Thread* threads = allocate(worker, count * sizeof(Thread));
  u8* local = allocate(worker, count * kernel->local_size);
  u8* saved = allocate(worker, count * kernel->saved_size);
  for (u32 index = 0; index < count; ++index) {
    Thread* thread = &threads[index];
    split_index(index, worker->launch->block, thread->tid);
    thread->index = index;
    thread->local = local + (u64)index * kernel->local_size;
    thread->saved = (u64*)(saved + (u64)index * kernel->saved_size);
  }
  return threads;
}

static ResidentBlock* new_resident(Cluster* cluster, u32 rank) {
  Worker* worker = cluster->worker;
  const Launch* launch = worker->launch;
  ResidentBlock* resident = allocate(worker, sizeof(ResidentBlock));
  resident->worker = worker;
  resident->cluster = cluster;
  resident->checks = launch->program->checks;
  resident->accesses = launch->program->accesses;
  resident->sanitizer = worker->sanitizer;
  resident->block = (Block){
      .ntid = {launch->block[0], launch->block[1], launch->block[2]},
      .nctaid = {launch->grid[0], launch->grid[1], launch->grid[2]},
      .cluster_nctaid = {launch->cluster[0], launch->cluster[1], launch->cluster[2]},
      .cluster_ctarank = rank,
      .cluster_nctarank = worker->cluster_size,
      .is_explicit_cluster = launch->is_explicit_cluster,
      .shared_start = rank * SHARED_STRIDE,
      .static_shared = launch->kernel->shared_size,
      .dynamic_shared = launch->dynamic_shared,
      .local_size = launch->kernel->local_size,
      .saved_size = launch->kernel->saved_size,
      .params_size = worker->parameters.size,
      .is_sanitized = launch->is_sanitized,
      .params = (u8*)worker->parameters.begin,
      .grid_workspace = launch->is_cooperative ? (u64)launch->grid_workspace : 0,
  };
  Block* block = &resident->block;
  split_index(rank, launch->cluster, block->cluster_ctaid);
  block->cluster_shared_size = (worker->cluster_size - 1) * SHARED_STRIDE + shared_size_of(block);
  block->cluster_shared = rank ? cluster->blocks[0]->block.cluster_shared
                               : allocate(worker, block->cluster_shared_size);
  block->shared = block->cluster_shared + block->shared_start;
  block->windows = allocate(worker, launch->program->window_count * sizeof(Window));
  resident->threads = new_threads(worker);
  place_variables(resident);
  return resident;
}

static Cluster* new_cluster(Worker* worker) {
  const Launch* launch = worker->launch;
  if (worker->cluster_size > 1 &&
      launch->kernel->shared_size + launch->dynamic_shared > SHARED_STRIDE) {
    fault_of_launch(worker,
                    "the kernel has too many shared variables for a cluster on the cpu target, "
                    "which leaves a gap after each. Put some in one array");
  }
  Cluster* cluster = allocate(worker, sizeof(Cluster));
  cluster->worker = worker;
  for (u32 rank = 0; rank < worker->cluster_size; ++rank) {
    cluster->blocks[rank] = new_resident(cluster, rank);
  }
  return cluster;
}

// ---- Choosing the next cluster

// A worker's clusters: those that it has taken but not started, and those that are resident.
typedef struct {
  u64 grid_size;
  u64 next;  // the clusters from `next` up to `end` are this worker's to start
  u64 end;
  u32 resident_count;
  Cluster* first_waiting;  // a queue
  Cluster* last_waiting;
  Cluster* spare;  // a stack of those that have ended
} Clusters;

// Whether the worker has a cluster to start. It takes more from the launch if it must.
static bool find_unstarted(Launch* launch, Clusters* clusters) {
  if (clusters->next == clusters->end && clusters->end < clusters->grid_size) {
    u64 first =
        __atomic_fetch_add(&launch->next_cluster, launch->clusters_at_once, __ATOMIC_RELAXED);
    clusters->next = MIN(first, clusters->grid_size);
    clusters->end = MIN(first + launch->clusters_at_once, clusters->grid_size);
  }
  return clusters->next < clusters->end;
}

// The cluster that takes the place of cluster `number` in a reversed trial.
static u64 reversed(const Worker* worker, u64 number, u64 grid_size) {
  u32 count = MAX(REVERSED_BLOCKS / worker->cluster_size, 1);
  u64 first = number - number % count;
  u64 last = MIN(first + count, grid_size) - 1;
  return last - (number - first);
}

// `find_unstarted` must have found one.
static Cluster* start_next(Worker* worker, Clusters* clusters) {
  Cluster* cluster = clusters->spare;
  if (cluster) {
    clusters->spare = cluster->next;
  } else {
    cluster = new_cluster(worker);
  }
  cluster->number = worker->trial.is_reversed
                        ? reversed(worker, clusters->next, clusters->grid_size)
                        : clusters->next;
  ++clusters->next;
  ++clusters->resident_count;
  start_cluster(cluster);
  return cluster;
}

static void retire(Clusters* clusters, Cluster* cluster) {
  cluster->next = clusters->spare;
  clusters->spare = cluster;
  --clusters->resident_count;
}

static void enqueue(Clusters* clusters, Cluster* cluster) {
  cluster->next = NULL;
  if (clusters->first_waiting) {
    clusters->last_waiting->next = cluster;
  } else {
    clusters->first_waiting = cluster;
  }
  clusters->last_waiting = cluster;
}

// The queue must not be empty.
static Cluster* dequeue(Clusters* clusters) {
  Cluster* cluster = clusters->first_waiting;
  clusters->first_waiting = cluster->next;
  return cluster;
}

static void run_clusters(Worker* worker) {
  Launch* launch = worker->launch;
  const u32 max_blocks = MIN(MAX_RESIDENT_WARPS / worker->warp_count, MAX_RESIDENT_BLOCKS);
  const u32 max_resident = max_blocks / worker->cluster_size;
  const u64 block_count = (u64)launch->grid[0] * launch->grid[1] * launch->grid[2];
  Clusters clusters = {.grid_size = block_count / worker->cluster_size};
  bool has_ended = false;
  while (true) {
    bool can_start = clusters.resident_count < max_resident && find_unstarted(launch, &clusters);
    Cluster* cluster;
    // The cluster that has just ended may be the one that the queue was waiting for.
    if (clusters.first_waiting && (has_ended || !can_start)) {
      cluster = dequeue(&clusters);
    } else if (can_start) {
      cluster = start_next(worker, &clusters);
    } else {
      break;
    }
    check_interrupt(&cluster->blocks[0]->block);

    // Each cluster in the queue makes the next more patient, so that a long loop that only works
    // does not bring the whole grid into memory. A cooperative grid is meant to be there.
    bool may_start_more =
        clusters.next < clusters.grid_size && clusters.resident_count < max_resident;
    u32 patience = may_start_more && !launch->is_cooperative ? clusters.resident_count : 1;
    has_ended = run_cluster(cluster, patience);
    land_stores(cluster);  // another cluster may be waiting for them
    if (has_ended) {
      retire(&clusters, cluster);
    } else {
      enqueue(&clusters, cluster);
    }
  }
}

// `stop` jumps here. The worker lives in the caller's frame, since a jump leaves the locals of this
// one indeterminate.
static NOINLINE void run_until_stopped(Worker* worker) {
  if (SET_JUMP(worker->end) != 0) {
    return;
  }
  lay_out_parameters(worker);
  find_regions(worker);
  if (worker->launch->is_sanitized) {
    start_sanitizer(worker);
  }
  run_clusters(worker);
  if (worker->launch->is_sanitized) {
    check_outputs(worker);
  }
}

void run_worker(Worker* worker) {
  const u32* block = worker->launch->block;
  worker->thread_count = block[0] * block[1] * block[2];
  worker->warp_count = (worker->thread_count + WARP_SIZE - 1) / WARP_SIZE;
  const u32* cluster = worker->launch->cluster;
  worker->cluster_size = cluster[0] * cluster[1] * cluster[2];
  leave_python(worker);
  run_until_stopped(worker);
  enter_python(worker);
}

// ---- What Python calls

// Runs blocks until the launch has none left, or is stopped. Its program must have been started,
// and its block must have from 1 to 1024 threads. With `python`, the caller holds the GIL, and has
// it again on return, with an exception set if a signal handler raised one.
EXPORT void aotc_run(Launch* launch, const PythonApi* python) {
  if (launch->is_sanitized) {
    run_sanitized(launch, python);
    return;
  }
  Worker worker = {.launch = launch, .python = python};
  run_worker(&worker);
  free_worker(&worker);
}

// Gives a library the runtime, and its variables their initial values.
EXPORT void aotc_start(const Program* program) {
  static const Runtime runtime = {
      .check = run_check,
      .fail = fail,
      .fail_locally = fail_locally,
      .check_interrupt = check_interrupt_in_loop,
      .check_overhang = check_overhang,
      .fence = watch_fence,
      .copy_async = copy_async,
      .commit_copies = commit_copies,
      .await_copies = await_copies,
      .copy_bulk = copy_bulk,
      .await_bulk_copies = await_bulk_copies,
      .replace_in_map = replace_in_map,
      .move_map = move_map,
      .copy_map = copy_map,
      .proxy_fence = watch_proxy_fence,
      .release_maps = watch_map_release,
      .acquire_map = watch_map_acquire,
      .land_products = land_products,
      .use_product = use_product,
      .arrive_in_cluster = arrive_in_cluster,
      .use_mbarrier = use_mbarrier,
      .vprintf = device_printf,
      .assertfail = device_assert,
      .malloc = device_malloc,
      .free = device_free,
      .nanoseconds = nanoseconds,
      .rounded = rounded,
      .ex2 = exp2f,
      .lg2 = log2f,
      .sin = sinf,
      .cos = cosf,
      .tanh = tanhf,
  };
  start_heap();
  program->start(&runtime);
}
