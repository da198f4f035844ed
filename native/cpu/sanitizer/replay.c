// Running a launch again, to learn what one run cannot show.
//
// A sanitized launch is deterministic, and its journal can undo it. So if it has read undefined
// values, it is replayed with others in their place, and they are a fault only if the outcome
// changes. And if its threads have talked through atomics, it is replayed with blocks and warps
// starting in another order, since a lock that lacks a fence may race in only one of them. A run
// in which threads have stored one value is repeated with logs of those places: see logs.c. The
// caller always gets the results of the first run.
#include "sanitizer.h"

// The first run has zeros. As integers, and as floats of any width, these are large and positive,
// large and negative, and -1 or NaN. So one of the four wins any minimum or maximum.
static const u8 poisons[] = {0x7B, 0xFB, 0xFF};

#define ALL_READS (~0ull)

// A poisoned bound may make a loop endless, so a replay gets only so much more work than the first
// run did. In another order, threads may also wait for longer.
enum { WORK_FACTOR = 4, SPARE_WORK = 1 << 17, REVERSED_WORK_FACTOR = 16 };

typedef struct {
  Launch* launch;
  const PythonApi* python;
  Launch before;  // as Python filled it in
  Launch after;   // as Python is to get it
  u64 outcome;    // of the first run
  u64 undefined_count;
  u64 max_work;
  bool is_interrupted;
} Replays;

// A hash of all that a run has shown: its writes, its text, and how it ended.
static u64 outcome_of(Worker* worker) {
  u64 hash = hash_of_writes(worker->sanitizer) + worker->printed_hash;
  hash = hash_text(hash, worker->launch->fault.text);
  return scramble(hash + worker->launch->is_stopped);
}

// Runs the launch again and undoes that. Returns whether its outcome differs from the first's.
// `worker` must be zero, and the caller frees it.
static bool replay(Replays* replays, Trial trial, Worker* worker) {
  if (replays->is_interrupted) {
    return false;
  }
  *replays->launch = replays->before;
  trial.is_replay = true;
  trial.max_work = replays->max_work * (trial.is_reversed ? REVERSED_WORK_FACTOR : 1);
  *worker = (Worker){.launch = replays->launch, .python = replays->python, .trial = trial};
  run_worker(worker);
  bool differs = false;
  if (worker->sanitizer) {  // unless the host had no memory for it
    differs = trial.poison && outcome_of(worker) != replays->outcome;
    swap_writes(worker->sanitizer);
  }
  replays->is_interrupted = worker->is_interrupted;
  return differs;
}

// Replays the launch, and makes its fault the launch's, if it has one.
static void report_from(Replays* replays, Trial trial, Worker* worker) {
  replay(replays, trial, worker);
  if (replays->launch->has_fault && !replays->is_interrupted) {
    replays->after.has_fault = true;
    replays->after.fault = replays->launch->fault;
    replays->after.fault.is_reversed = trial.is_reversed;
  }
}

static void try_out(Replays* replays, Trial trial) {
  Worker worker = {0};
  report_from(replays, trial, &worker);
  free_worker(&worker);
}

static bool matters(Replays* replays, u8 poison, u64 count) {
  Worker worker = {0};
  bool differs = replay(replays, (Trial){.poison = poison, .poisoned_count = count}, &worker);
  free_worker(&worker);
  return differs;
}

// The number of a read that changes the outcome, when it and all before it get the poison. To
// poison them all must change it. The culprit is mostly early, so the search starts there.
static u64 find_culprit(Replays* replays, u8 poison) {
  u64 harmless = 0;
  u64 harmful = 1;
  while (harmful < replays->undefined_count && !matters(replays, poison, harmful)) {
    harmless = harmful;
    harmful = MIN(4 * harmful, replays->undefined_count);
  }
  while (harmful - harmless > 1) {
    u64 middle = harmless + (harmful - harmless) / 2;
    if (matters(replays, poison, middle)) {
      harmful = middle;
    } else {
      harmless = middle;
    }
  }
  return harmful;
}

static void check_undefined_reads(Replays* replays) {
  for (u32 i = 0; i < sizeof poisons; ++i) {
    u8 poison = poisons[i];
    if (!matters(replays, poison, ALL_READS)) {
      continue;
    }
    // If the outcome differs by itself, as when it holds an address, then nothing can be told.
    if (!matters(replays, poison, 0)) {
      u64 culprit = find_culprit(replays, poison);
      Trial trial = {.poison = poison, .poisoned_count = culprit - 1, .reported_read = culprit};
      try_out(replays, trial);
    }
    return;
  }
}

// `numbers` is one of the launch's two tables of suppressions.
static void reset_uses(const Launch* launch, const u32* numbers) {
  for (u32 site = 0; numbers && site < launch->program->site_count; ++site) {
    if (numbers[site]) {
      launch->suppression_uses[numbers[site] - 1] = 0;
    }
  }
}

// A suppression may apply to a race that only a log shows, so this run counts their uses anew.
static void check_excused_stores(Replays* replays, const Sanitizer* first) {
  const Launch* launch = &replays->before;
  reset_uses(launch, launch->race_suppressions);
  reset_uses(launch, launch->undefined_suppressions);
  try_out(replays, (Trial){.counts_suppressions = true, .logs_places_of = first});
}

// Its threads mostly store one value where those of the first run did, but may do so elsewhere too.
static void check_reversed(Replays* replays, const Sanitizer* first) {
  Worker worker = {0};
  report_from(replays, (Trial){.is_reversed = true, .logs_places_of = first}, &worker);
  if (!replays->after.has_fault && worker.sanitizer && worker.sanitizer->unlogged_places.count) {
    try_out(replays, (Trial){.is_reversed = true, .logs_places_of = worker.sanitizer});
  }
  free_worker(&worker);
}

static void run_replays(Replays* replays, Worker* first) {
  Sanitizer* sanitizer = first->sanitizer;
  bool has_undefined_reads = sanitizer->undefined_count && replays->after.fault.finding != RACE;
  bool may_depend_on_order = sanitizer->has_communicated && !replays->after.has_fault;
  bool needs_logs = sanitizer->unlogged_places.count && !replays->after.has_fault;
  if (!has_undefined_reads && !may_depend_on_order && !needs_logs) {
    return;
  }
  replays->outcome = has_undefined_reads ? outcome_of(first) : 0;
  replays->undefined_count = sanitizer->undefined_count;
  replays->max_work = WORK_FACTOR * first->work + SPARE_WORK;
  swap_writes(sanitizer);
  if (needs_logs) {
    check_excused_stores(replays, sanitizer);
  }
  if (has_undefined_reads && replays->after.fault.finding != RACE) {
    check_undefined_reads(replays);
  }
  if (may_depend_on_order && !replays->after.has_fault) {
    check_reversed(replays, sanitizer);
  }
  swap_writes(sanitizer);
  *replays->launch = replays->after;
}

void run_sanitized(Launch* launch, const PythonApi* python) {
  // The heap cannot be undone. So such a kernel runs once, and its first undefined read is a fault.
  bool can_replay = !launch->kernel->uses_heap;
  Replays replays = {.launch = launch, .python = python, .before = *launch};
  Trial trial = {.counts_suppressions = true, .reported_read = can_replay ? 0 : 1};
  Worker first = {.launch = launch, .python = python, .trial = trial};
  run_worker(&first);
  replays.after = *launch;
  if (can_replay && first.sanitizer && first.sanitizer->keeps_journal && !first.is_interrupted) {
    run_replays(&replays, &first);
  }
  free_worker(&first);
}
