// Bounds checks: the region that an address ought to be in, and the faults of one that leaves it.
//
// Translated code compares each address with a `Window`, and comes here only on a miss. Where the
// translator has traced an address to some arguments or variables, the access must stay in one of
// those, even if it would land in another array. Otherwise any region of the launch will do.
#include <stdio.h>
#include <string.h>

#include "runtime.h"

// A lower address is reported as a null pointer's, with some offset.
enum { NULL_RANGE = 1 << 20 };
// A lower word among the arguments is taken for a number, since nothing is mapped there.
enum { MIN_ADDRESS = 1 << 16 };
// A stray address is blamed on a region if it is within this many bytes, plus 4 times the size.
enum { BLAME_DISTANCE = 1 << 20 };
// A generic address this far past shared memory is an overrun, although the process has it mapped.
enum { SHARED_GUARD_SIZE = 512 };

static bool holds(const Region* region, u64 address) {
  return address - region->begin < region->size;
}

static bool holds_all(const Region* region, u64 address, u32 width) {
  return holds(region, address) && holds(region, address + width - 1);
}

static bool permits(const Region* region, const Access* access) {
  return region->is_writable || !(access->flags & WRITES);
}

static u64 end_of(const Region* region) { return region->begin + region->size; }

// ---- The regions of a launch

// The largest array that was given for a pointer; or else the first that it points into; or null.
static Region* array_of(Launch* launch, const PointerArgument* argument, u64 pointer) {
  Region* found = NULL;
  for (u32 i = 0; i < launch->array_count; ++i) {
    Region* array = &launch->arrays[i];
    if (array->pointer == pointer && array->position == argument->position) {
      if (!found || found->position != argument->position || array->size > found->size) {
        found = array;
      }
    } else if (!found && holds(array, pointer)) {
      found = array;
    }
  }
  return found;
}

// Has the sanitizer watch the arrays that overlap a written one. If that is null, any array may.
static void watch_overlapping(Launch* launch, const Region* written) {
  for (u32 i = 0; i < launch->array_count; ++i) {
    Region* array = &launch->arrays[i];
    array->is_watched |= !written || holds(written, array->begin) || holds(array, written->begin);
  }
}

void find_regions(Worker* worker) {
  Launch* launch = worker->launch;
  const KernelInfo* kernel = launch->kernel;
  worker->workspace = (Region){
      .begin = (u64)launch->grid_workspace,
      .size = sizeof launch->grid_workspace,
      .name = "the grid's barrier",
      .is_writable = true,
      .space = GLOBAL,
      .is_watched = true,
  };
  worker->pointees = allocate(worker, kernel->pointer_count * sizeof(Region*));
  Region* nulls = allocate(worker, kernel->pointer_count * sizeof(Region));
  for (u32 i = 0; i < kernel->pointer_count; ++i) {
    const PointerArgument* argument = &kernel->pointers[i];
    u64 pointer;
    memcpy(&pointer, (u8*)worker->parameters.begin + argument->offset, sizeof pointer);
    const Region* array = array_of(launch, argument, pointer);
    worker->pointees[i] = array;
    if (!array && !pointer) {
      nulls[i] = (Region){.name = launch->names[argument->position], .space = GLOBAL};
      worker->pointees[i] = &nulls[i];
    }
    if (launch->is_sanitized && argument->is_written && pointer) {
      watch_overlapping(launch, array);
    }
  }
  if (launch->is_sanitized) {
    for (u32 i = 0; i < launch->array_count; ++i) {
      launch->arrays[i].is_watched |= kernel->writes_anywhere || launch->arrays[i].is_uninitialised;
    }
  }
}

void place_variables(ResidentBlock* resident) {
  const Launch* launch = resident->worker->launch;
  const Program* program = launch->program;
  resident->variables = allocate(resident->worker, program->variable_count * sizeof(Region));
  // The others stay empty, since they may lie where this kernel's do.
  for (u32 i = 0; i < launch->kernel->variable_count; ++i) {
    u32 index = launch->kernel->variables[i];
    const Variable* variable = &program->variables[index];
    u64 base = variable->space == SHARED ? (u64)resident->block.shared : 0;
    u64 offset = variable->is_dynamic ? resident->block.static_shared : (u64)variable->address;
    resident->variables[index] = (Region){
        .begin = base + offset,
        .size = variable->is_dynamic ? launch->dynamic_shared : variable->size,
        .name = variable->name,
        .is_writable = variable->space != CONST,
        .space = variable->space,
        .is_watched = variable->space != CONST,
    };
  }
}

// ---- Finding an address's region

// Whether the kernel can reach a variable in which the host, or another launch, may have left an
// address. The compiler's strings cannot hold one.
static bool may_read_address_from_variable(const Launch* launch) {
  for (u32 i = 0; i < launch->kernel->variable_count; ++i) {
    const Variable* variable = &launch->program->variables[launch->kernel->variables[i]];
    bool is_text = !strncmp(variable->symbol, "$str", 4) || !strncmp(variable->symbol, "__", 2);
    if (variable->space != SHARED && variable->size >= sizeof(u64) && !is_text) {
      return true;
    }
  }
  return false;
}

// Whether some word of the arguments is an address of the process, but of none of the arrays.
static bool is_given_raw_address(Worker* worker) {
  const Launch* launch = worker->launch;
  const u64* words = (u64*)worker->parameters.begin;
  for (u64 i = 0; i < worker->parameters.size / sizeof(u64); ++i) {
    bool is_of_array = false;
    for (u32 j = 0; j < launch->array_count; ++j) {
      is_of_array |= words[i] - launch->arrays[j].begin <= launch->arrays[j].size;
    }
    Region unused;
    if (!is_of_array && words[i] >= MIN_ADDRESS && find_mapping(worker, words[i], &unused)) {
      return true;
    }
  }
  return false;
}

// If nothing that the kernel was given could hold an address, it knows of no other memory.
static bool may_know_other_memory(Worker* worker) {
  if (!worker->may_know_other_memory) {
    worker->may_know_other_memory = worker->launch->holds_addresses ||
                                    may_read_address_from_variable(worker->launch) ||
                                    is_given_raw_address(worker);
  }
  return worker->may_know_other_memory;
}

// 0 for an address in the region, and 1 for one next to it.
static u64 distance(const Region* region, u64 address) {
  if (address < region->begin) {
    return region->begin - address;
  }
  return holds(region, address) ? 0 : address - end_of(region) + 1;
}

// An access at a host address, and the search for the region that is nearest to it.
typedef struct {
  ResidentBlock* resident;
  ResidentBlock* owner;  // of the shared memory that the access may reach
  Thread* thread;
  const Check* check;
  const Access* access;
  u64 address;
  u32 width;
  const Region* array;  // the only one that will do, or null
  const Region* best;
  u64 best_score;
  // The launch keeps no record of these regions.
  Region stack;
  Region other;  // an allocation or a mapping
} Search;

// Of regions at one distance, as are overlapping arrays, one that allows the access is better.
static void consider(Search* search, const Region* region) {
  Space space = search->check->space;
  if (space != GENERIC && space != region->space) {
    return;
  }
  bool allows =
      holds_all(region, search->address, search->width) && permits(region, search->access);
  u64 gap = distance(region, search->address);
  u64 score = gap >> 62 ? ~0ull : 2 * gap + !allows;
  if (!search->best || score < search->best_score) {
    search->best = region;
    search->best_score = score;
  }
}

static const Region* stack_of(Search* search) {
  search->stack = (Region){
      .begin = (u64)search->thread->local,
      .size = search->resident->block.local_size,
      .name = "the thread's stack",
      .is_writable = true,
      .space = LOCAL,
  };
  return &search->stack;
}

// Returns false if the origin is a pointer to memory that the launch was not told of.
static bool consider_argument(Search* search, const Origin* origin) {
  const Worker* worker = search->resident->worker;
  const KernelInfo* kernel = worker->launch->kernel;
  // In a function that several kernels call, the origin may be another kernel's.
  for (u32 i = 0; i < kernel->pointer_count; ++i) {
    const PointerArgument* pointer = &kernel->pointers[i];
    u32 offset = pointer->offset - kernel->parameters[pointer->position].offset;
    if (pointer->position == origin->index && offset == origin->offset) {
      if (!worker->pointees[i]) {
        return false;
      }
      consider(search, worker->pointees[i]);
    }
  }
  return true;
}

// Considers each of the check's origins. Returns whether the address must be in one of those.
static bool consider_origins(Search* search) {
  ResidentBlock* resident = search->resident;
  Worker* worker = resident->worker;
  const Origin* origins = &worker->launch->program->origins[search->check->first_origin];
  bool are_known = true;
  for (u32 i = 0; i < search->check->origin_count; ++i) {
    const Origin* origin = &origins[i];
    switch (origin->kind) {
      case FROM_ARGUMENT: are_known &= consider_argument(search, origin); break;
      case FROM_VARIABLE:
        if (resident->variables[origin->index].name) {
          consider(search, &search->owner->variables[origin->index]);
        }
        break;
      case FROM_STACK: consider(search, stack_of(search)); break;
      case FROM_PARAMS: consider(search, &worker->parameters); break;
      case FROM_WORKSPACE: consider(search, &worker->workspace); break;
      case FROM_HEAP:
        if (is_in_heap(search->address) && find_allocation(search->address, &search->other)) {
          consider(search, &search->other);
        }
        break;
    }
  }
  return are_known && search->best;
}

static void consider_all(Search* search) {
  ResidentBlock* resident = search->resident;
  Worker* worker = resident->worker;
  const Launch* launch = worker->launch;
  for (u32 i = 0; i < launch->array_count; ++i) {
    consider(search, &launch->arrays[i]);
  }
  for (u32 i = 0; i < launch->kernel->variable_count; ++i) {
    consider(search, &search->owner->variables[launch->kernel->variables[i]]);
  }
  consider(search, &worker->parameters);
  consider(search, &worker->workspace);
}

// The region that the access ought to be in, which need not hold it; or null.
static const Region* region_for(Search* search) {
  if (search->array) {
    return search->array;
  }
  if (consider_origins(search)) {
    return search->best;
  }
  Block* block = &search->resident->block;
  Space space = search->check->space;
  u64 address = search->address;
  if (space == LOCAL || (space == GENERIC && holds(stack_of(search), address))) {
    return stack_of(search);
  }
  search->best = NULL;
  consider_all(search);
  const Region* nearest = search->best;
  if ((nearest && holds(nearest, address)) || (space != GENERIC && space != GLOBAL)) {
    return nearest;
  }
  if (is_in_heap(address)) {
    return find_allocation(address, &search->other) ? &search->other : NULL;
  }
  Worker* worker = search->resident->worker;
  bool is_near_shared =
      address - (u64)block->cluster_shared < block->cluster_shared_size + SHARED_GUARD_SIZE;
  if (!is_near_shared && may_know_other_memory(worker) &&
      find_mapping(worker, address, &search->other)) {
    return &search->other;
  }
  if (nearest && distance(nearest, address) < BLAME_DISTANCE + 4 * nearest->size) {
    return nearest;
  }
  return NULL;
}

// ---- Reports

static u32 element_size(const Region* region, u32 accessed_element) {
  return region->itemsize ? region->itemsize : accessed_element;
}

Name name_element(const Region* region, u64 address, u32 element) {
  Name name;
  if (!region->name) {
    snprintf(name.text, sizeof name.text, "%#llx", address);
    return name;
  }
  s64 offset = address - region->begin;
  s64 size = element_size(region, element);
  s64 index = offset / size - (offset % size < 0);  // rounded down
  snprintf(name.text, sizeof name.text, "%.120s[%lld]", region->name, index);
  return name;
}

static const char* name_of_region(const Region* region) {
  return region->name ? region->name : "its memory";
}

static const char* name_of_access(const Access* access) {
  if (!(access->flags & WRITES)) {
    return "a read";
  }
  return access->flags & READS ? "an atomic update" : "a write";
}

// Reports an access for which `region_for` has found no region.
static NORETURN void report_stray(Block* block, Thread* thread, const Check* check, u64 address,
                                  const Access* access) {
  const char* what = name_of_access(access);
  if (address < NULL_RANGE) {
    fault(block, thread, access->site, "a null pointer is used: %s goes to %#llx", what, address);
  }
  if (is_in_heap(address)) {
    fault(block, thread, access->site,
          "%s goes to %#llx, which malloc has not given, or which is freed", what, address);
  }
  if (check->space == SHARED) {
    fault(block, thread, access->site, "%s goes to shared memory, and the kernel has none", what);
  }
  fault(block, thread, access->site,
        "%s goes to %#llx, which is in no array or variable that the kernel was given", what,
        address);
}

// Reports an access that is in the right variable, but of a block that it cannot reach.
static void report_if_of_peer(Block* block, Thread* thread, const Check* check,
                              const Region* region, u64 address, const Access* access) {
  u64 rank = (address - (u64)block->cluster_shared) / SHARED_STRIDE;
  u64 offset = (address - region->begin) % SHARED_STRIDE;
  if (!worker_of(block)->launch->kernel->has_clusters || rank >= WARP_SIZE ||
      holds(region, address) || offset >= region->size) {
    return;
  }
  if (rank >= block->cluster_nctarank) {
    fault(block, thread, access->site,
          "%s goes to %s in the block of rank %llu, and the cluster has %u blocks. Check the rank, "
          "and the launch's `cluster`",
          name_of_access(access), region->name, rank, block->cluster_nctarank);
  }
  if (!check->reaches_peers) {
    fault(block, thread, access->site,
          "%s goes to %s in the block of rank %llu, which only an address in "
          ".shared::cluster reaches. A copy's source and the mbarrier of a wait are never there",
          name_of_access(access), region->name, rank);
  }
}

// Reports an access that its region does not allow.
static NORETURN void report(Block* block, Thread* thread, const Check* check, const Region* region,
                            u64 address, u32 width, const Access* access) {
  const char* what = name_of_access(access);
  if (!region->begin && !region->itemsize) {
    fault(block, thread, access->site, "a null pointer is used: %s goes through %s", what,
          region->name);
  }
  if (region->space == SHARED) {
    report_if_of_peer(block, thread, check, region, address, access);
  }
  Name element = name_element(region, address, access->element);
  if (!holds_all(region, address, width)) {
    u32 size = element_size(region, access->element);
    bool is_dynamic_shared =
        region->space == SHARED &&
        (region->begin - (u64)block->cluster_shared) % SHARED_STRIDE == block->static_shared;
    fault(block, thread, access->site,
          "%s of %u bytes at %s is out of bounds: %s has %llu elements of %u bytes%s", what, width,
          element.text, name_of_region(region), region->size / size, size,
          is_dynamic_shared ? ", by the launch's `shared`" : "");
  }
  if (address % check->alignment) {
    fault(block, thread, access->site,
          "%s at %s is misaligned: its address is no multiple of %u bytes", what, element.text,
          check->alignment);
  }
  fault(block, thread, access->site, "%s goes to %s, which is read-only", what, element.text);
}

// The compiler keeps all of a function's arrays in one range, and drops their names.
void fail_locally(Block* block, Thread* thread, u32 number, s64 offset, u64 size) {
  const Check* check = &program_of(block)->checks[number];
  // Only offsets are reported, so any aligned start will do.
  const Region stack = {
      .begin = 1ull << 40,
      .size = size,
      .name = "local memory",
      .is_writable = true,
      .space = LOCAL,
  };
  u64 start = stack.begin + offset;
  // Blame the first access that is out of bounds, or else the last.
  const Access* access = &program_of(block)->accesses[check->first_access];
  const Access* last = access + check->access_count - 1;
  while (access < last && holds_all(&stack, start + access->offset, access->width)) {
    ++access;
  }
  report(block, thread, check, &stack, start + access->offset, access->width, access);
}

// ---- Checks

// The host address of address 0 in a check's state space.
static u64 base_of(Block* block, const Thread* thread, const Check* check) {
  switch (check->space) {
    case SHARED: return (u64)block->cluster_shared;
    case CONST: return (u64)program_of(block)->constants;
    case LOCAL: return (u64)thread->local;
    default: return 0;
  }
}

// A GPU has no atomics on bytes, so libraries update the word around one, and first read that word.
// Whether the access may be such a one, on a word that is partly in an array or a variable.
static bool may_overhang(const Search* search, const Region* region) {
  u32 flags = search->access->flags;
  bool is_vector = search->access->element < search->width;
  bool is_for_atomic = (flags & IS_GUESS || (flags & ATOMIC && flags & READS)) && !is_vector;
  bool overlaps =
      search->address < end_of(region) && region->begin < search->address + search->width;
  return is_for_atomic && search->width <= sizeof(u32) && region->size && overlaps;
}

// Faults unless the access is allowed. Returns its region, which may be part of the search.
static const Region* check_access(Search* search) {
  Block* block = &search->resident->block;
  Thread* thread = search->thread;
  const Access* access = search->access;
  u64 address = search->address;
  const Region* region = region_for(search);
  // A pointer that is either an array or null has the array for its origin.
  if (!region || (address < NULL_RANGE && region->begin >= NULL_RANGE)) {
    report_stray(block, thread, search->check, address, access);
  }
  bool is_inside = holds_all(region, address, search->width);
  if (!(is_inside || may_overhang(search, region)) || address % search->check->alignment ||
      !permits(region, access)) {
    report(block, thread, search->check, region, address, search->width, access);
  }
  for (u32 byte = 0; !is_inside && access->flags & WRITES && byte < search->width; ++byte) {
    if (!holds(region, address + byte)) {
      thread->overhang |= 0xFFu << 8 * byte;
    }
  }
  if (region == &search->resident->worker->workspace) {
    use_grid_barrier(search->resident, thread, access);
  }
  if (search->owner != search->resident) {
    reach_peer(search->resident, thread, search->owner, access);
  }
  return region;
}

void check_overhang(Block* block, Thread* thread, u32 site, u64 changed_bits) {
  if (changed_bits & thread->overhang) {
    fault(block, thread, site,
          "an atomic update is out of bounds: its word reaches outside its array, and it changes "
          "the bytes there");
  }
  thread->overhang = 0;
}

static Search search_for(Block* block, Thread* thread, const Check* check, u64 address,
                         const Access* access) {
  ResidentBlock* resident = resident_of(block);
  return (Search){.resident = resident,
                  .owner = check->reaches_peers ? owner_of(resident, address) : resident,
                  .thread = thread,
                  .check = check,
                  .access = access,
                  .address = address,
                  .width = access->width};
}

// Checks an access by itself, and shows the sanitizer the part of it that is in its region.
static void check_and_watch(Search* search) {
  const Region* region = check_access(search);
  if (search->resident->block.is_sanitized && region->is_watched) {
    u64 begin = MAX(search->address, region->begin);
    u64 end = MIN(search->address + search->width, end_of(region));
    watch_range(search->resident, search->thread, region, begin, end - begin, search->access);
  }
}

// Which of a window's addresses this is. It is too large if the address is not one of them.
static u64 index_in(const Window* window, const Check* check, u64 address) {
  return aligned_steps(address - window->base, __builtin_ctz(check->alignment));
}

// Lets a window pass every aligned address at which the check's accesses all lie in `region`. If
// the region is sanitized, the window points to it, so it must last as long as the block.
static void open_window(Window* window, const Check* check, const Region* region, u64 space_base,
                        bool is_sanitized) {
  u64 lowest = (region->begin + check->alignment - 1) & -(u64)check->alignment;
  if (lowest + check->span > end_of(region)) {
    return;
  }
  u64 count = (end_of(region) - lowest - check->span) / check->alignment + 1;
  if (is_sanitized) {
    *window = (Window){.base = lowest - space_base, .sanitized_count = count, .region = region};
  } else {
    *window = (Window){.base = lowest - space_base, .count = count};
  }
}

// An address that is outside its window.
static NOINLINE void check_in_full(Block* block, Thread* thread, const Check* check, u64 address) {
  ResidentBlock* resident = resident_of(block);
  const Access* first = &program_of(block)->accesses[check->first_access];
  const Access* end = first + check->access_count;
  u64 base = base_of(block, thread, check);
  u64 start = base + address;
  Search search = search_for(block, thread, check, start + first->offset, first);
  const Region* region = region_for(&search);
  bool writes = false;
  for (const Access* access = first; access < end; ++access) {
    writes |= access->flags & WRITES;
  }

  // Every use of the grid's barrier, or of a peer's shared memory, must be seen.
  bool are_all_allowed = region && holds_all(region, start, check->span) &&
                         start % check->alignment == 0 && (region->is_writable || !writes) &&
                         region != &resident->worker->workspace && search.owner == resident;
  if (!are_all_allowed) {
    for (const Access* access = first; access < end; ++access) {
      search = search_for(block, thread, check, start + access->offset, access);
      check_and_watch(&search);
    }
    return;
  }

  bool is_sanitized = block->is_sanitized && region->is_watched;
  if (is_sanitized) {
    watch_accesses(resident, thread, region, start, first, end);
  }
  // What malloc gave may be freed at any time, and a sanitized window outlives the search.
  if (!is_in_heap(start) && !(is_sanitized && region == &search.other)) {
    open_window(&block->windows[check->window], check, region, base, is_sanitized);
  }
}

void run_check(Block* block, Thread* thread, u32 number, u64 address) {
  const Check* check = &resident_of(block)->checks[number];
  const Window* window = &block->windows[check->window];
  if (index_in(window, check, address) >= window->sanitized_count) {
    check_in_full(block, thread, check, address);
    return;
  }
  const Access* first = &resident_of(block)->accesses[check->first_access];
  u64 start = base_of(block, thread, check) + address;
  watch_accesses(resident_of(block), thread, window->region, start, first,
                 first + check->access_count);
}

u8* unchecked(Block* block, const Thread* thread, u32 number, u64 address) {
  return (u8*)(base_of(block, thread, &resident_of(block)->checks[number]) + address);
}

u8* checked(Block* block, Thread* thread, u32 number, u64 address) {
  const Check* check = &program_of(block)->checks[number];
  const Window* window = &block->windows[check->window];
  if (check->space == LOCAL || index_in(window, check, address) >= window->count) {
    run_check(block, thread, number, address);
  }
  return (u8*)(base_of(block, thread, check) + address);
}

u8* checked_range(Block* block, Thread* thread, u32 number, u64 address, u32 width) {
  const Check* check = &program_of(block)->checks[number];
  const Access* access = &program_of(block)->accesses[check->first_access];
  Search search = search_for(block, thread, check, base_of(block, thread, check) + address, access);
  search.width = width;
  check_and_watch(&search);
  return (u8*)search.address;
}

// Of arrays that overlap, one that starts at `base` is better, and then one that allows the access.
static u32 fitness(const Region* array, u64 base, const Access* access) {
  return 2 * (array->begin == base) + permits(array, access);
}

// The array that holds `base` and fits best, and of those the one that reaches furthest; or null.
static const Region* array_at(const Launch* launch, u64 base, const Access* access) {
  const Region* found = NULL;
  for (u32 i = 0; i < launch->array_count; ++i) {
    const Region* array = &launch->arrays[i];
    if (!holds(array, base)) {
      continue;
    }
    int gain = found ? (int)fitness(array, base, access) - (int)fitness(found, base, access) : 1;
    if (gain > 0 || (gain == 0 && end_of(array) > end_of(found))) {
      found = array;
    }
  }
  return found;
}

// Whether an address is in some array that the call counts as written.
static bool is_declared_written(const Launch* launch, u64 address) {
  for (u32 i = 0; i < launch->array_count; ++i) {
    if (holds(&launch->arrays[i], address) && !launch->arrays[i].is_const) {
      return true;
    }
  }
  return false;
}

u64 origin_of(Block* block, Thread* thread, u32 number, u64 address) {
  const Check* check = &resident_of(block)->checks[number];
  Search search = search_for(block, thread, check, address, access_of(block, number));
  return consider_origins(&search) ? search.best->begin : 0;
}

void check_from_base(Block* block, Thread* thread, u32 number, u64 base, u64 origin, u64 address,
                     u32 width) {
  const Access* access = access_of(block, number);
  Search search = search_for(block, thread, &resident_of(block)->checks[number], address, access);
  search.width = width;
  const Launch* launch = worker_of(block)->launch;
  search.array = array_at(launch, base, access);
  if (!search.array) {
    search.array = array_at(launch, origin, access);
  }
  check_and_watch(&search);
  if (search.array && access->flags & WRITES && !is_declared_written(launch, address)) {
    fault(block, thread, access->site,
          "a tile is stored to %s, which the call declares that it only reads. Take `readonly` off "
          "its map, or `const` off its elements",
          name_element(search.array, address, access->element).text);
  }
}

const char* text_at(Block* block, Thread* thread, u64 address, u64 max_length) {
  if (!address || !max_length) {
    return "(null)";
  }
  static const Check untraced = {.alignment = 1, .space = GENERIC};
  const Access first_byte = {.width = 1, .element = 1, .flags = READS, .site = thread->site};
  Search search = search_for(block, thread, &untraced, address, &first_byte);
  const Region* region = region_for(&search);
  if (!region || !holds(region, address)) {
    fault(block, thread, thread->site,
          "printf takes %#llx for text, which is in no array or variable that the kernel was given",
          address);
  }
  // Of arrays that overlap, the text may be in the one that reaches furthest.
  const Launch* launch = worker_of(block)->launch;
  for (u32 i = 0; i < launch->array_count; ++i) {
    const Region* array = &launch->arrays[i];
    if (holds(array, address) && end_of(array) > end_of(region)) {
      region = array;
    }
  }
  u64 room = end_of(region) - address;
  if (room < max_length && !memchr((const char*)address, 0, room)) {
    fault(block, thread, thread->site,
          "printf reads out of bounds: the text at %s has no NUL before %s ends",
          name_element(region, address, 1).text, name_of_region(region));
  }
  return (const char*)address;
}
