// A persistent, pipelined GEMM: d = a @ b.T, of halves into floats.
//
// A producer warp has TMA fill the stages, and a warpgroup multiplies them. The two blocks of a
// cluster take neighbouring rows of d, and each multicasts half of b's tile to both. A test can
// leave out any one wait or fence, by its number in `Step`.
#include "hopper.cuh"

enum Step {
  NONE, INIT_FENCE, FIRST_SYNC, EMPTY_WAIT, FULL_WAIT, PRODUCT_FENCE, PRODUCT_COMMIT, STAGE_WAIT, PRODUCT_WAIT,
  STORE_WAIT, BARRIER_BEFORE_WRITE, PROXY_FENCE, BARRIER_BEFORE_STORE, STORE_COMMIT, LAST_STORE_WAIT, LAST_SYNC,
};

constexpr int TILE = 64, STAGES = 2, CONSUMERS = 128;

struct Stage {
  short a[TILE][TILE], b[TILE][TILE];
};

__global__ void __cluster_dims__(2) gemm(MAP a, MAP b, MAP d, int m, int n, int k, int omitted) {
  __shared__ alignas(1024) Stage stages[STAGES];
  __shared__ alignas(128) float result[TILE][TILE / 2];
  __shared__ Mbarrier full[STAGES], empty[STAGES];
  const int thread = threadIdx.x, rank = blockIdx.x % 2;
  const int across = (n + TILE - 1) / TILE, pairs = across * ((m + 2 * TILE - 1) / (2 * TILE));

  if (thread == 0) {
    for (int stage = 0; stage < STAGES; ++stage) init(&full[stage], 1), init(&empty[stage], 2);
    if (omitted != INIT_FENCE) PTX("fence.mbarrier_init.release.cluster;");
  }
  if (omitted != FIRST_SYNC) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");

  auto release = [&](int turn) {
    if (thread < 2) arrive_in(thread, &empty[turn % STAGES]);  // release
  };
  int turn = 0;
  for (int pair = blockIdx.x / 2; pair < pairs; pair += gridDim.x / 2) {
    const int top = (pair / across * 2 + rank) * TILE, left = pair % across * TILE;
    if (thread == CONSUMERS) {
      for (int depth = 0; depth < k; depth += TILE, ++turn) {
        const int stage = turn % STAGES, half = rank * TILE / 2;
        if (omitted != EMPTY_WAIT) wait(&empty[stage], turn / STAGES % 2 ^ 1);
        arrive_expecting(&full[stage], sizeof(Stage));
        load_tile(stages[stage].a, &a, depth, top, &full[stage]);  // load
        multicast_tile(stages[stage].b[half], &b, depth, left + half, &full[stage], 3);
      }
    } else if (thread < CONSUMERS) {
      float sums[32] = {};
      for (int depth = 0; depth < k; depth += TILE, ++turn) {
        Stage& stage = stages[turn % STAGES];
        if (omitted != FULL_WAIT) wait(&full[turn % STAGES], turn / STAGES % 2);
        pin(sums);
        if (omitted != PRODUCT_FENCE) fence_products();
        for (int at = 0; at < TILE; at += 16) multiply(sums, &stage.a[0][at], &stage.b[0][at]);  // product
        if (omitted != PRODUCT_COMMIT) commit_products();
        if (omitted != STAGE_WAIT) await_products<1>();
        if (depth > 0) release(turn - 1);
      }
      if (omitted != PRODUCT_WAIT) await_products<0>();
      pin(sums);
      release(turn - 1);

#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (thread == 0 && omitted != STORE_WAIT) await_reads();
        if (omitted != BARRIER_BEFORE_WRITE) PTX("bar.sync 1, 128;");
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          const int row = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8;
          result[row][i / 4 * 8 + thread % 4 * 2 + i % 2] = sums[16 * half + i];  // write
        }
        if (omitted != PROXY_FENCE) fence_proxy();
        if (omitted != BARRIER_BEFORE_STORE) PTX("bar.sync 1, 128;");
        if (thread == 0) {
          store_tile(&d, left + half * TILE / 2, top, result);  // store
          if (omitted != STORE_COMMIT) commit_stores();
        }
      }
    }
  }
  if (thread == 0 && omitted != LAST_STORE_WAIT) await_reads();
  if (omitted != LAST_SYNC) sync_cluster();
}
