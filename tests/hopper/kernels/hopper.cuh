// Hopper's instructions, as functions.
#pragma once

#include <cuda.h>

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define MAP const __grid_constant__ CUtensorMap

using Mbarrier = unsigned long long;

__device__ inline unsigned address_of(const void* shared) { return __cvta_generic_to_shared(shared); }

__device__ inline unsigned address_in(unsigned rank, const void* shared) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(address_of(shared)), "r"(rank));
  return address;
}

__device__ inline void sync_cluster() { PTX("barrier.cluster.arrive; barrier.cluster.wait;"); }
__device__ inline void fence_proxy() { PTX("fence.proxy.async;"); }

__device__ inline void init(Mbarrier* barrier, int count) {
  PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(address_of(barrier)), "r"(count));
}

__device__ inline void arrive_expecting(Mbarrier* barrier, int bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(address_of(barrier)), "r"(bytes));
}

__device__ inline void arrive_in(unsigned rank, Mbarrier* barrier) {
  PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];", "r"(address_in(rank, barrier)));
}

__device__ inline void wait(Mbarrier* barrier, int parity) {
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], %1; @!p bra again; }",
      "r"(address_of(barrier)), "r"(parity));
}

__device__ inline void load_tile(void* to, const CUtensorMap* map, int x, int y, Mbarrier* barrier) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];",
      "r"(address_of(to)), "l"(map), "r"(x), "r"(y), "r"(address_of(barrier)));
}

__device__ inline void multicast_tile(void* to, const CUtensorMap* map, int x, int y, Mbarrier* barrier, short ranks) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;",
      "r"(address_of(to)), "l"(map), "r"(x), "r"(y), "r"(address_of(barrier)), "h"(ranks));
}

__device__ inline void store_tile(const CUtensorMap* map, int x, int y, const void* from) {
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];",
      "l"(map), "r"(x), "r"(y), "r"(address_of(from)));
}

__device__ inline void commit_stores() { PTX("cp.async.bulk.commit_group;"); }
__device__ inline void await_reads() { PTX("cp.async.bulk.wait_group.read 0;"); }
__device__ inline void await_stores() { PTX("cp.async.bulk.wait_group 0;"); }

// Of rows of 128 bytes, swizzled.
__device__ inline unsigned long long descriptor_of(const void* shared) {
  return (address_of(shared) & 0x3FFFF) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

__device__ inline void fence_products() { PTX("wgmma.fence.sync.aligned;"); }
__device__ inline void commit_products() { PTX("wgmma.commit_group.sync.aligned;"); }
template <int LEFT> __device__ void await_products() { PTX("wgmma.wait_group.sync.aligned %0;", "n"(LEFT)); }

// Keeps the compiler from moving a use of the accumulators above this place.
template <int N> __device__ void pin(float (&d)[N]) {
  for (float& each : d) asm volatile("" : "+f"(each)::"memory");
}

#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])

// d += a @ b.T, of 64 x 16 and 8 x 16 halves.
__device__ inline void multiply(float (&d)[4], const void* a, const void* b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
               : FOUR(d, 0) : "l"(descriptor_of(a)), "l"(descriptor_of(b)));
}

// The same of 64 x 16 and 64 x 16.
__device__ inline void multiply(float (&d)[32], const void* a, const void* b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, "
               "%11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, "
               "%30, %31}, %32, %33, 1, 1, 1, 0, 0;"
               : FOUR(d, 0), FOUR(d, 4), FOUR(d, 8), FOUR(d, 12), FOUR(d, 16), FOUR(d, 20), FOUR(d, 24), FOUR(d, 28)
               : "l"(descriptor_of(a)), "l"(descriptor_of(b)));
}
