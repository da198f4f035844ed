// What depends on the platform that builds, and what the cpu runtime asks of the one that runs.
#include <cstdint>
#include <cstdio>

struct Record {
  char tag;
  long count;
  size_t size;
  wchar_t letter;
  int64_t key;
};

__global__ void widens(char c, long l, uint64_t seed, Record r, int64_t* out) {
  seed *= 0x9E3779B9u;
  int64_t values[] = {c, l, int64_t(seed), r.tag, r.count, int64_t(r.size), r.letter, r.key};
  for (int i = 0; i < 8; i++) out[i] = values[i];
}

__global__ void prints(double x) { printf("%ld %d %.2f %lld %s\n", -2l, -1, x, 1ll << 40, "text"); }

__global__ void allocates(int beyond, int* out) {
  volatile int* cells = (int*)malloc(100000);
  cells[24999 + beyond] = 7;
  *out = cells[24999];
  free((void*)cells);
}

__global__ void follows(const int* const* table, int* out) { *out = **table; }

__global__ void rounds(double a, double b, double* out) {
  out[0] = __dadd_ru(a, b);
  out[1] = __dadd_rd(a, b);
  out[2] = __fma_ru(a, a, b);
  out[3] = floor(-a - 0.5);
}

__device__ __noinline__ int depth(int n, volatile int* sink) {
  if (n == 0) return 0;
  int below = depth(n - 1, sink);
  *sink = below;
  return below + 1;
}

__global__ void recurses(int n, int* out) { *out = depth(n, out); }

__global__ void races(int* out) { *out = threadIdx.x; }

// Over 4 KiB of parameters, which a cubin describes in another way.
struct Large { int values[2000]; };
__global__ void takes_much(Large large, int last) {}
