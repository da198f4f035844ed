// Threads that end by storing one value in a word. `x` and `alias` are one array of zeros, which
// the compiler cannot know. The comments name the two accesses of each race.
#include <cuda_pipeline_primitives.h>

#define T threadIdx.x
#define EVERYONE (blockIdx.x * blockDim.x + T)

// A kernel's threads `one` and `other` do different things to `*word`, which is also `*same`.
#define PAIR(name)                                                                             \
  __device__ __forceinline__ void name##_body(int* word, int* same, int* y, bool is_one,       \
                                              bool is_other);                                  \
  __global__ void name(int* x, int* alias, int* y, int one, int other, bool is_shared) {       \
    __shared__ int cells[4];                                                                   \
    if (T < 4) cells[T] = 0;                                                                   \
    __syncthreads();                                                                           \
    int* word = is_shared ? cells : x;                                                         \
    name##_body(word, word + (alias - x), y, EVERYONE == one, EVERYONE == other);              \
  }                                                                                            \
  __device__ __forceinline__ void name##_body(int* word, int* same, int* y, bool is_one,       \
                                              bool is_other)

// The compiler keeps each of these.
#define STORE(place, value) asm volatile("st.u32 [%0], %1;" ::"l"(place), "r"(value) : "memory")
#define LOAD(place, value) asm volatile("ld.u32 %0, [%1];" : "=r"(value) : "l"(place) : "memory")

PAIR(stored_another) {
  if (is_one) {
    STORE(word, 1);  // stored_another: one
    STORE(word, 2);
  }
  if (is_other) STORE(word, 2);  // stored_another: other
}

PAIR(read_the_old) {
  if (is_one) {
    *y = *same;  // read_the_old: one
    STORE(word, 2);
  }
  if (is_other) STORE(word, 2);  // read_the_old: other
}

// A load and a store that share a check.
PAIR(updated) {
  if (is_one) *word += 2;        // updated: one
  if (is_other) STORE(word, 2);  // updated: other
}

// The load of `*same` lies between two accesses that could share a check.
PAIR(read_between) {
  int first, second;
  if (is_one) {
    asm volatile("ld.u32 %0, [%2+4]; ld.u32 %1, [%3]; st.u32 [%2], 2;" : "=&r"(first), "=&r"(second) : "l"(word), "l"(same) : "memory");  // read_between: one
    *y = first + second;
  }
  if (is_other) STORE(word, 2);  // read_between: other
}

PAIR(went_and_came_back) {
  if (is_one) {
    STORE(word, 2);
    STORE(word, 1);  // went_and_came_back: one
    STORE(word, 2);
  }
  if (is_other) STORE(word, 2);  // went_and_came_back: other
}

PAIR(stored_another_long_ago) {
  if (is_one) {
    STORE(word, 1);  // stored_another_long_ago: one
    for (int i = 0, value; i < 100; ++i) {
      STORE(word, 2);
      LOAD(word, value);
      *y += value;
    }
  }
  if (is_other) STORE(word, 2);  // stored_another_long_ago: other
}

PAIR(stored_another_byte) {
  if (is_one) {
    asm volatile("st.u8 [%0+3], 1;" ::"l"(word) : "memory");  // stored_another_byte: one
    STORE(word, 2);
  }
  if (is_other) STORE(word, 2);  // stored_another_byte: other
}

PAIR(added_atomically) {
  if (is_one) {
    asm volatile("red.add.u32 [%0], 1;" ::"l"(word) : "memory");  // added_atomically: one
    STORE(word, 2);
  }
  if (is_other) STORE(word, 2);  // added_atomically: other
}

PAIR(volatile_stores) {
  if (is_one) {
    *(volatile int*)word = 1;  // volatile_stores: one
    *(volatile int*)word = 2;
  }
  if (is_other) *(volatile int*)word = 2;  // volatile_stores: other
}

// It cannot be run again.
PAIR(with_a_heap) {
  if (is_one) {
    if (*y) *(void**)y = malloc(4);
    STORE(word, 1);  // with_a_heap: one
    STORE(word, 2);
  }
  if (is_other) STORE(word, 2);  // with_a_heap: other
}

// ---- Each of these is a race only if its barrier does not order the two threads.

PAIR(before_a_warp_barrier) {
  if (is_one) STORE(word, 1);  // before_a_warp_barrier: one
  __syncwarp();
  if (is_one) STORE(word, 2);
  if (is_other) STORE(word, 2);  // before_a_warp_barrier: other
}

PAIR(before_a_block_barrier) {
  if (is_one) STORE(word, 1);  // before_a_block_barrier: one
  __syncthreads();
  if (is_one) STORE(word, 2);
  if (is_other) STORE(word, 2);  // before_a_block_barrier: other
}

// ---- No shared memory and no atomics, which would have them replayed in any case.

__global__ void read_its_own(int* x, int* alias, int* y) {
  if (blockIdx.x == 0) {
    *x = 1;  // read_its_own: one
    *y = *alias;
  }
  *x = 2;  // read_its_own: other
}

__global__ void first_update(int* x, int* alias, int* y) {
  x[1] = 0;  // the next access finds its page at hand
  if (blockIdx.x == 0) *x += 2;  // first_update: one
  else *alias = 2;               // first_update: other
}

// The block that comes first has another value there only if it is not block 0.
__global__ void only_in_reverse(int* x, int* alias, int* y) {
  if (atomicAdd(y, 1) != 0 && blockIdx.x != 0) return;
  if (blockIdx.x != 0) STORE(x, 1);  // only_in_reverse: one
  STORE(x, 2);                       // only_in_reverse: other
}

// Lane 1's copy lands while that of lane 0, which has had another value there, is in flight.
__global__ void copied_by_two(int* x, int* alias, int* y) {
  __shared__ int cell;
  if (T == 0) STORE(&cell, 1);           // copied_by_two: one
  __pipeline_memcpy_async(&cell, x, 4);  // copied_by_two: other
  __pipeline_commit();
  for (int lane = 1; lane >= 0; --lane) {
    if (T == __shfl_sync(3, lane, 0)) __pipeline_wait_prior(0);
  }
}

// ---- These have no race but stores of one value. Each adds what it reads back to y[0].

template <class Then>
__device__ void raise_flag(int* flag, int* y, Then then) {
  int total = 0;
  for (int i = 0, value; i < 40; ++i) {
    STORE(flag, 1);
    then();
    LOAD(flag, value);
    then();
    total += value;
  }
  atomicAdd(y, total);
}

__global__ void in_a_loop(int* x, int* y) { raise_flag(x, y, [] {}); }
__global__ void across_warp_barriers(int* x, int* y) { raise_flag(x, y, [] { __syncwarp(); }); }
__global__ void across_fences(int* x, int* y) { raise_flag(x, y, [] { __threadfence(); }); }

__global__ void in_a_loop_with_a_heap(int* x, int* y) {
  if (x[1]) *(void**)y = malloc(4);
  raise_flag(x, y, [] {});
}

// The flag of a search that goes on until nothing changes.
__global__ void reset_in_each_round(int* x, int* y) {
  __shared__ int has_changed;
  for (int round = 0; round < 40; ++round) {
    if (T == round) has_changed = 0;
    __syncthreads();
    if (T % 3 == x[0]) has_changed = 1;
    __syncthreads();
    atomicAdd(y, has_changed);
    __syncthreads();
  }
}

__global__ void after_a_release(int* x, int* y) {
  if (EVERYONE == 0) {
    STORE(x, 7);
    __threadfence();
    atomicExch(x + 1, 1);
  }
  while (!atomicOr(x + 1, 0)) continue;
  __threadfence();
  raise_flag(x, y, [] {});
}
