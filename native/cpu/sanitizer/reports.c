// The text of a race: both accesses, and what would order them.
#include <stdio.h>

#include "sanitizer.h"

static const char* name_of_async_access(const Operation* operation, u32 flags) {
  if (operation->kind == BY_PRODUCTS) {
    return "a wgmma's read";
  }
  if (flags & ATOMIC) {
    return "an asynchronous reduction";
  }
  if (!(flags & IN_ASYNC_PROXY)) {
    return "an asynchronous store";
  }
  return flags & WRITES ? "a bulk copy's write" : "a bulk copy's read";
}

const char* name_of_access(const Sanitizer* sanitizer, Epoch epoch) {
  u32 flags = source_of(sanitizer, epoch.source).flags;
  if (flags & ASYNC) {
    return name_of_async_access(operation_of(sanitizer, epoch), flags);
  }
  if (flags & IN_MAP_PROXY) {
    return "a tensor map's read";
  }
  if (flags & IN_FLIGHT) {
    return "an asynchronous copy";
  }
  if (flags & ATOMIC) {
    if (flags & READS) {
      return flags & WRITES ? "an atomic update" : "an atomic read";
    }
    return "an atomic write";
  }
  if (flags & VOLATILE) {
    return flags & WRITES ? "a volatile write" : "a volatile read";
  }
  return flags & WRITES ? "a write" : "a read";
}

const char* advice_for_operation(const Operation* operation) {
  switch (operation->kind) {
    case BY_MBARRIER:
      return "Wait on the copy's mbarrier first, for the phase that expects its bytes.";
    case BY_BULK_READS:
      return "The thread that made the copy must commit it, and wait by "
             "cp.async.bulk.wait_group.read, "
             "before the barrier that others pass.";
    case BY_BULK_WRITES:
      return "The thread that made the copy must commit it, and wait by cp.async.bulk.wait_group "
             "with no .read, before it lets others know.";
    default:
      return "Commit the wgmma and wait for it by wgmma.wait_group, before its stage is released. "
             "Whoever refills the stage must wait for that release.";
  }
}

static const char* advice_for(const Race* race, u32 theirs, bool is_same_block) {
  u32 ours = race->later.source.flags;
  if (race->lacks_proxy_fence && ours & IN_MAP_PROXY) {
    return "Publish a changed map by tensormap.cp_fenceproxy, or by "
           "fence.proxy.tensormap::generic.release. "
           "Then each block that uses it needs fence.proxy.tensormap::generic.acquire on its "
           "address.";
  }
  if (race->lacks_proxy_fence) {
    return "TMA and wgmma use the async proxy, and no barrier is enough for that. Put "
           "fence.proxy.async after the write, before the barrier.";
  }
  if (theirs & ASYNC) {
    return advice_for_operation(operation_of(race->later.sanitizer, race->earlier));
  }
  if (theirs & IN_FLIGHT) {
    return "The thread that made the copy must wait for it, before the barrier that others pass.";
  }
  if (ours & theirs & ATOMIC && (ours | theirs) & CLUSTER_WIDE) {
    return "An atomic of a cluster's scope is not atomic for other clusters. Give both the "
           "device's.";
  }
  if (ours & theirs & ATOMIC) {
    return "An atomic of a block's scope is not atomic for other blocks. Give both the device's.";
  }
  if (race->lacks_fence) {
    return is_same_block ? "A flag was read between them. Put __threadfence_block() after that "
                           "read, or make it an acquire."
                         : "A flag was read between them. Put __threadfence() after that read, or "
                           "make it an acquire of the device's scope.";
  }
  if (!is_same_block && is_of_cluster(&race->later, race->earlier)) {
    return "Put a sync of the cluster between them, or an mbarrier. An arrival that is .relaxed "
           "orders nothing without a fence before it.";
  }
  if (!is_same_block) {
    return "No barrier orders two blocks. Make both accesses atomic, or use two launches; or pass "
           "an atomic flag, with __threadfence() before its write and after its read.";
  }
  if (ours & ASYNC) {
    return "The thread that issues this must first wait for that one, at a barrier or an mbarrier.";
  }
  if (race->earlier.thread / WARP_SIZE == race->later.epoch.thread / WARP_SIZE) {
    return "Put __syncthreads() between them, or __syncwarp() if no other warp takes part. A "
           "shuffle or a vote orders no memory.";
  }
  return "Put __syncthreads() between them, or make both atomic.";
}

void report_race(const Race* race) {
  const Current* later = &race->later;
  Block* block = &later->resident->block;
  Source earlier = source_of(later->sanitizer, race->earlier.source);
  u64 earlier_block = block_at(later->sanitizer, race->earlier.time);
  bool is_same_block = earlier_block == later->resident->number;

  Fault* details = &worker_of(block)->launch->fault;
  details->finding = RACE;
  details->earlier_site = earlier.site;
  details->earlier_caller = earlier.caller;
  details->advice = advice_for(race, earlier.flags, is_same_block);

  Thread thread = {.caller = later->source.caller};  // the real one may have moved on
  split_index(later->epoch.thread, block->ntid, thread.tid);
  Name other_block = {""};
  if (!is_same_block) {
    snprintf(other_block.text, sizeof other_block.text, " of block %.100s",
             name_index(earlier_block, block->nctaid).text);
  }
  fault(block, &thread, later->source.site,
        "%s of %s in %s memory races with %s by thread %s%s at %s%s",
        name_of_access(later->sanitizer, later->epoch),
        name_element(&race->region, race->address, later->element).text,
        race->region.space == SHARED ? "shared" : "global",
        name_of_access(later->sanitizer, race->earlier),
        name_index(race->earlier.thread, block->ntid).text, other_block.text,
        line_of(block, earlier.site, earlier.caller),
        race->lacks_proxy_fence ? ", since no proxy fence lies between them" : "");
}

bool is_race_suppressed(Sanitizer* sanitizer, u32 site, u32 caller) {
  u32 suppression = suppression_of(sanitizer->worker->launch->race_suppressions, site, caller);
  if (suppression) {
    count_suppressed(&(Current){.sanitizer = sanitizer}, suppression);
  }
  return suppression != 0;
}

void watch_early_use(ResidentBlock* resident, Thread* thread, u32 site, u32 product_site,
                     u32 product_caller) {
  Sanitizer* sanitizer = resident->sanitizer;
  if (is_race_suppressed(sanitizer, site, thread->caller) ||
      is_race_suppressed(sanitizer, product_site, product_caller)) {
    return;
  }
  Fault* details = &resident->worker->launch->fault;
  details->finding = RACE;
  details->earlier_site = product_site;
  details->earlier_caller = product_caller;
  details->advice =
      "Commit the wgmma and wait for it by wgmma.wait_group first. If you do, the compiler has "
      "moved this use: name each accumulator in an empty asm volatile after the wait.";
  fault(&resident->block, thread, site,
        "a use of an accumulator races with the wgmma at %s, which is in flight",
        line_of(&resident->block, product_site, product_caller));
}
