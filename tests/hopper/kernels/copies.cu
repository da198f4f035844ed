// TMA, used rightly and wrongly. A tile has 8 x 32 floats.
#include "hopper.cuh"

constexpr int SIZE = 8 * 32, BYTES = 4 * SIZE;

__device__ void start(Mbarrier* barrier) {
  if (threadIdx.x == 0) init(barrier, 1);
  __syncthreads();
}

// Loads the tile at (x, y) to `offset` floats into shared memory, and gives what is there.
__device__ void load_and_give(const CUtensorMap* map, float* out, int x, int y, int offset, int bytes, bool waits) {
  __shared__ alignas(128) float tile[SIZE];
  __shared__ Mbarrier barrier;
  start(&barrier);
  if (threadIdx.x == 0) {
    arrive_expecting(&barrier, bytes);
    load_tile(tile + offset, map, x, y, &barrier);  // load
  }
  if (waits) wait(&barrier, 0);  // wait
  for (int i = threadIdx.x; out && i < SIZE; i += 32) out[i] = tile[i];  // read
}

__global__ void loads(MAP map, float* out, int x, int y, int offset, int bytes, bool waits) {
  load_and_give(&map, out, x, y, offset, bytes, waits);
}

struct Job {
  int x, y;
  CUtensorMap map;
};

__global__ void loads_by_field(const __grid_constant__ Job job, float* out) {
  load_and_give(&job.map, out, job.x, job.y, 0, BYTES, true);
}

__global__ void loads_by_copy(CUtensorMap map, float* out) { load_and_give(&map, out, 0, 0, 0, BYTES, true); }

// The map was made elsewhere, and may be of `array`.
__global__ void loads_by_pointer(const void* map, const float* array, float* out, int y) {
  load_and_give((const CUtensorMap*)map, out, 0, y, 0, BYTES, true);
}

#define REPLACE(field, operands, ...) \
  PTX("tensormap.replace.tile." field " [%0], " operands ";", "r"(address_of(draft)), ##__VA_ARGS__)

// As Triton makes a map: it sets each field of one that is all zeros.
__global__ void makes_map(void* map, const float* array, float* out, int start, int columns) {
  __shared__ alignas(128) int draft[32];
  draft[threadIdx.x] = 0;
  __syncwarp();
  if (threadIdx.x == 0) {
    REPLACE("global_address.shared::cta.b1024.b64", "%1", "l"(array + start));
    REPLACE("rank.shared::cta.b1024.b32", "1");
    REPLACE("elemtype.shared::cta.b1024.b32", "7");
    REPLACE("box_dim.shared::cta.b1024.b32", "0, %1", "r"(columns));
    REPLACE("box_dim.shared::cta.b1024.b32", "1, 8");
    REPLACE("global_dim.shared::cta.b1024.b32", "0, 32");
    REPLACE("global_dim.shared::cta.b1024.b32", "1, 16");
    REPLACE("global_stride.shared::cta.b1024.b64", "0, 128");
    REPLACE("element_stride.shared::cta.b1024.b32", "0, 1");
    REPLACE("element_stride.shared::cta.b1024.b32", "1, 1");
  }
  __syncwarp();
  PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
      "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(map), "r"(address_of(draft)));
  load_and_give((const CUtensorMap*)map, out, 0, 2, 0, BYTES, true);
}

enum Fence { NO_FENCE, BY_WRITER, BY_ISSUER, BEFORE_WRITE, AFTER_BARRIER_IN_OTHER, OF_GLOBAL };

// Stores a tile of the numbers from 0 at (x, 0). Then it reads the array's second element.
__global__ void stores(MAP map, const float* array, float* out, int x, int fence, bool only_reads) {
  __shared__ alignas(128) float tile[SIZE];
  if (fence == BEFORE_WRITE) fence_proxy();
  for (int i = threadIdx.x; i < SIZE; i += 32) tile[i] = i;  // fill
  if (fence == BY_WRITER) fence_proxy();
  if (fence == OF_GLOBAL) PTX("fence.proxy.async.global;");
  __syncthreads();
  if (threadIdx.x == (fence == BY_ISSUER ? 0 : fence == AFTER_BARRIER_IN_OTHER ? 1 : -1)) fence_proxy();
  if (threadIdx.x == 0) {
    store_tile(&map, x, 0, tile);  // store
    commit_stores();
    only_reads ? await_reads() : await_stores();
    *out = *(volatile const float*)(array + 1);  // read back
  }
}

// Stores two tiles in two groups, and waits for the first. Then it overwrites tile number `which`.
__global__ void overwrites(MAP map, int which) {
  __shared__ alignas(128) float tiles[2][SIZE];
  for (int i = 0; i < 2 * SIZE; ++i) tiles[i / SIZE][i % SIZE] = 1;
  fence_proxy();
  for (int i = 0; i < 2; ++i) store_tile(&map, 0, 8 * i, tiles[i]), commit_stores();
  PTX("cp.async.bulk.wait_group.read 1;");
  tiles[which][0] = 2;  // reuse
  await_stores();
}

// Every lane stores a tile, `step` rows further down than the lane before.
__global__ void stores_together(MAP map, int step) {
  __shared__ alignas(128) float tile[SIZE];
  for (int i = threadIdx.x; i < SIZE; i += 32) tile[i] = 1;
  fence_proxy();
  __syncthreads();
  store_tile(&map, 0, step * threadIdx.x, tile);
  commit_stores();
  await_stores();
}

// Every block adds a tile of ones to the same place.
__global__ void adds(MAP map) {
  __shared__ alignas(128) float tile[SIZE];
  for (int i = threadIdx.x; i < SIZE; i += 32) tile[i] = 1;
  fence_proxy();
  __syncthreads();
  if (threadIdx.x == 0) {
    PTX("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {0, 0}], [%1];", "l"(&map), "r"(address_of(tile)));
    commit_stores();
    await_stores();
  }
}

// Block 1 writes the array, and block 0 waits for its flag and loads a tile of that.
__global__ void hands_over(MAP map, float* array, int* flag, float* out, bool fences) {
  if (blockIdx.x == 1) {
    for (int i = threadIdx.x; i < SIZE; i += 32) array[i] = i;  // produce
    if (fences) fence_proxy();
    __threadfence();
    atomicAdd(flag, 1);
    return;
  }
  while (atomicAdd(flag, 0) < 32) {}
  __threadfence();
  load_and_give(&map, out, 0, 0, 0, BYTES, true);
}

// In the order of the CUDA guide: the copy, and then the arrival that expects its bytes.
__global__ void expects_afterwards(MAP map, int bytes) {
  __shared__ alignas(128) float tile[SIZE];
  __shared__ Mbarrier barrier;
  start(&barrier);
  if (threadIdx.x == 0) {
    load_tile(tile, &map, 0, 0, &barrier);
    arrive_expecting(&barrier, bytes);  // late count
  }
  wait(&barrier, 0);
}

enum MapFences { BOTH, NO_RELEASE, NO_ACQUIRE, ACQUIRE_FIRST, ACQUIRE_OF_OTHER, ACQUIRE_IN_PEER };

// Block 0 writes a map to global memory, and block 1 loads a tile by it.
__global__ void __cluster_dims__(2) hands_over_map(MAP map, void* memory, float* out, int fences) {
  CUtensorMap* copy = (CUtensorMap*)memory;
  auto acquire = [](CUtensorMap* at) { PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(at)); };
  if (blockIdx.x == 0 && threadIdx.x == 0) *copy = map;  // copy of the map
  sync_cluster();
  if (fences == ACQUIRE_FIRST) acquire(copy);
  sync_cluster();
  if (blockIdx.x == 0 && fences != NO_RELEASE) PTX("fence.proxy.tensormap::generic.release.gpu;");
  if (blockIdx.x == 0 && fences == ACQUIRE_IN_PEER) acquire(copy);
  sync_cluster();
  if (blockIdx.x == 0) return;
  if (threadIdx.x == 5 && (fences == BOTH || fences == NO_RELEASE)) acquire(copy);
  if (fences == ACQUIRE_OF_OTHER) acquire(copy + 1);
  load_and_give(copy, out, 0, 0, 0, BYTES, true);
}
