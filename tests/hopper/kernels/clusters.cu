// Clusters and distributed shared memory, used rightly and wrongly.
#include <cooperative_groups.h>

#include "hopper.cuh"

namespace cg = cooperative_groups;

__global__ void places(unsigned (*out)[12]) {
  cg::cluster_group cluster = cg::this_cluster();
  const dim3 parts[] = {__clusterIdx(), cluster.block_index(), __clusterGridDimInClusters()};
  unsigned* row = out[cg::this_grid().block_rank()];
  if (threadIdx.x) return;
  for (dim3 part : parts) *row++ = part.x, *row++ = part.y, *row++ = part.z;
  *row++ = cluster.block_rank(), *row++ = cluster.num_blocks(), *row++ = __clusterDimIsSpecified();
}

enum Sync { FIRST = 1, MIDDLE = 2, LAST = 4 };

// The CUDA guide's histogram, of which each block of a cluster holds 32 bins.
__global__ void histogram(const int* x, int* counts, int syncs) {
  __shared__ int bins[32];
  cg::cluster_group cluster = cg::this_cluster();
  bins[threadIdx.x] = 0;
  if (syncs & FIRST) cluster.sync();
  const int value = x[32 * blockIdx.x + threadIdx.x];
  atomicAdd(cluster.map_shared_rank(bins, value / 32) + value % 32, 1);  // count
  if (syncs & MIDDLE) cluster.sync();
  atomicAdd(&counts[32 * cluster.block_rank() + threadIdx.x], bins[threadIdx.x]);
}

// Each block gives element `index` of the block that is `step` ranks on.
__global__ void __cluster_dims__(2) reads_peer(int* out, int step, int index, int syncs) {
  __shared__ int own[32];
  cg::cluster_group cluster = cg::this_cluster();
  own[threadIdx.x] = 100 * blockIdx.x + threadIdx.x;
  if (syncs & FIRST) cluster.sync();
  if (syncs & MIDDLE) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  if (threadIdx.x == 0) out[blockIdx.x] = cluster.map_shared_rank(own, cluster.block_rank() ^ step)[index];  // peek
  if (syncs & LAST) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
}

// Block 1 is the last to run here, but nothing keeps it alive for block 0.
__global__ void __cluster_dims__(2) writes_peer(int* out) {
  __shared__ int own;
  sync_cluster();
  if (blockIdx.x == 0 && threadIdx.x == 0) *cg::this_cluster().map_shared_rank(&own, 1) = 1;  // poke
  for (int i = 0; blockIdx.x == 1 && i < 8; ++i) __syncthreads();
}

// Each block sends its number to the other by st.async, with the mbarrier of the block `signalled`.
__global__ void __cluster_dims__(2) sends(int* out, int signalled, bool waits) {
  __shared__ int inbox;
  __shared__ Mbarrier barrier;
  if (threadIdx.x == 0) init(&barrier, 1), arrive_expecting(&barrier, 4);
  sync_cluster();
  if (threadIdx.x == 0)
    PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];",  // send
        "r"(address_in(blockIdx.x ^ 1, &inbox)), "r"(blockIdx.x + 1), "r"(address_in(blockIdx.x ^ signalled, &barrier)));
  if (waits) wait(&barrier, 0);
  sync_cluster();
  if (threadIdx.x == 0) out[blockIdx.x] = *(volatile int*)&inbox;  // receive
}

__global__ void __cluster_dims__(2) counts_in_scope(int* total) {
  PTX("red.relaxed.cluster.global.add.s32 [%0], 1;", "l"(__cvta_generic_to_global(total)));  // scoped
}

__global__ void __cluster_dims__(2) misuses(int how) {
  __shared__ alignas(16) Mbarrier own[2];
  if (how == 0) PTX("barrier.cluster.arrive; barrier.cluster.arrive;");
  if (how == 1) PTX("barrier.cluster.wait;");
  if (how == 2 && threadIdx.x < 16) sync_cluster();
  if (how == 2 && threadIdx.x >= 16) __syncthreads();
  if (how == 3) PTX("st.shared::cta.b32 [%0], 1;", "r"(address_in(1, own)));
  if (how == 4)
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 16, [%0];",
        "r"(address_of(own)), "r"(address_in(1, own)));
  if (how == 5)
    PTX("{ .reg .pred p; mbarrier.try_wait.parity.b64 p, [%0], 1; }", "l"(cg::this_cluster().map_shared_rank(own, 1)));
}

// Threads that have exited take no part.
__global__ void __cluster_dims__(2) syncs_with_fewer(int* total) {
  for (int round = 0; round < threadIdx.x * blockIdx.x; ++round) sync_cluster();
  atomicAdd(total, 1);
}

__global__ void __cluster_dims__() any_cluster(int* total) { atomicAdd(total, 1); }

__global__ void __launch_bounds__(32, 1, 4) few_blocks(int* total) { atomicAdd(total, 1); }

__global__ void __cluster_dims__(8, 8) too_many_blocks(int* total) { atomicAdd(total, 1); }
