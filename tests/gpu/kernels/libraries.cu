// NVIDIA's own libraries, as they come.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <mma.h>
#include <tuple>  // aotc's must agree with the libcu++ of CUDA 13.0, which builds the kit

namespace cg = cooperative_groups;

constexpr int THREADS = 128, ITEMS = 4, TILE = THREADS * ITEMS;

__global__ void block_sums(const float* x, int valid, float* sums) {
  using Reduce = cub::BlockReduce<float, THREADS>;
  __shared__ Reduce::TempStorage storage;
  float sum = Reduce(storage).Sum(x[blockIdx.x * THREADS + threadIdx.x], valid);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void block_scans(long long* x) {
  using Load = cub::BlockLoad<long long, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<long long, THREADS>;
  using Store = cub::BlockStore<long long, THREADS, ITEMS, cub::BLOCK_STORE_TRANSPOSE>;
  __shared__ union {
    Load::TempStorage load;
    Scan::TempStorage scan;
    Store::TempStorage store;
  } storage;
  long long items[ITEMS];
  Load(storage.load).Load(x + blockIdx.x * TILE, items);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(items, items);
  __syncthreads();
  Store(storage.store).Store(x + blockIdx.x * TILE, items);
}

__global__ void block_sorts(float* x) {
  using Sort = cub::BlockRadixSort<float, THREADS, ITEMS>;
  __shared__ Sort::TempStorage storage;
  float keys[ITEMS];
  cub::LoadDirectBlocked(threadIdx.x, x + blockIdx.x * TILE, keys);
  Sort(storage).Sort(keys);
  cub::StoreDirectBlocked(threadIdx.x, x + blockIdx.x * TILE, keys);
}

__global__ void histogram(const unsigned char* x, unsigned* counts) {
  using Histogram = cub::BlockHistogram<unsigned char, THREADS, ITEMS, 256, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Histogram::TempStorage storage;
  __shared__ unsigned own[256];
  unsigned char items[ITEMS];
  cub::LoadDirectStriped<THREADS>(threadIdx.x, x + blockIdx.x * TILE, items);
  Histogram(storage).Histogram(items, own);
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += THREADS) atomicAdd(counts + bin, own[bin]);
}

// Groups of 8 lanes, and of 12, which CUB takes through shared memory.
__global__ void warp_algorithms(const int* x, int (*out)[3]) {
  using Scan = cub::WarpScan<int, 8>;
  using Sort = cub::WarpMergeSort<int, 1>;
  using Reduce = cub::WarpReduce<int, 12>;
  __shared__ Scan::TempStorage scans[THREADS / 8];
  __shared__ Sort::TempStorage sorts[THREADS / 32];
  __shared__ Reduce::TempStorage sums[THREADS / 32];
  int t = threadIdx.x, keys[] = {x[t]};
  Scan(scans[t / 8]).ExclusiveSum(x[t], out[t][0]);
  Sort(sorts[t / 32]).Sort(keys, [](int a, int b) { return a < b; });
  out[t][1] = keys[0];
  if (t % 32 < 12) out[t][2] = Reduce(sums[t / 32]).Sum(x[t]);
}

__global__ void groups(const int* x, int (*out)[5]) {
  auto block = cg::this_thread_block();
  auto sixteen = cg::tiled_partition<16>(block);
  auto two_warps = cg::tiled_partition<64>(block);
  int t = block.thread_rank();
  out[t][0] = cg::reduce(sixteen, x[t], cg::greater<int>());
  out[t][1] = cg::inclusive_scan(sixteen, x[t]);
  out[t][2] = cg::reduce(two_warps, x[t], cg::plus<int>());
  auto alike = cg::labeled_partition(cg::tiled_partition<32>(block), x[t] % 3);
  out[t][3] = alike.size();
  out[t][4] = cg::reduce(alike, x[t], cg::plus<int>());
}

// Each round adds to every element the one that another block had.
__global__ void grid_rounds(int* x, int rounds) {
  auto grid = cg::this_grid();
  int own = grid.thread_rank(), other = (own + THREADS + 1) % grid.size();
  for (int round = 0; round < rounds; ++round) {
    int value = x[other];
    grid.sync();
    x[own] += value;
    grid.sync();
  }
}

// Three ways to copy a tile ahead. Each thread then reads what another has fetched.
__global__ void staged(const int* x, int tiles, int (*out)[3]) {
  __shared__ alignas(16) int stages[2][THREADS];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cg::this_thread_block();
  int t = threadIdx.x, mirrored = THREADS - 1 - t, sums[3] = {};
  if (t == 0) init(&barrier, THREADS);
  block.sync();

  auto pipeline = cuda::make_pipeline();
  for (int tile = 0; tile <= tiles; ++tile) {
    pipeline.producer_acquire();
    if (tile < tiles) cuda::memcpy_async(&stages[tile % 2][t], x + tile * THREADS + t, 4, pipeline);
    pipeline.producer_commit();
    if (tile == 0) continue;
    cuda::pipeline_consumer_wait_prior<1>(pipeline);
    block.sync();
    sums[0] += stages[(tile - 1) % 2][mirrored];
    block.sync();
  }
  for (int tile = 0; tile < tiles; ++tile) {
    cuda::memcpy_async(block, stages[0], x + tile * THREADS, cuda::aligned_size_t<16>(4 * THREADS), barrier);
    barrier.arrive_and_wait();
    sums[1] += stages[0][mirrored];
    barrier.arrive_and_wait();
  }
  for (int tile = 0; tile < tiles; ++tile) {
    cg::memcpy_async(block, stages[1], x + tile * THREADS, 4 * THREADS);
    cg::wait(block);
    sums[2] += stages[1][mirrored];
    block.sync();
  }
  for (int way = 0; way < 3; ++way) out[t][way] = sums[way];
}

// Each warp makes 16 x 16 of c += a @ b.T, whose sides are all 32.
__global__ void tensor_cores(const __half* a, const __half* b, float* c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  int row = threadIdx.x / 64 * 16, column = threadIdx.x / 32 % 2 * 16;
  load_matrix_sync(sum, c + row * 32 + column, 32, mem_row_major);
  for (int k = 0; k < 32; k += 16) {
    load_matrix_sync(left, a + row * 32 + k, 32);
    load_matrix_sync(right, b + column * 32 + k, 32);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(c + row * 32 + column, sum, 32, mem_row_major);
}
