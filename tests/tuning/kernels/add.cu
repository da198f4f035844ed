__device__ int launches;

// On the CPU, 32 is slow, 64 fails, 128 is quick but wrong, and 256 should win.
template <class T, int BLOCK>
__global__ void add(const T* x, T* y, int n) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i == 0) {
    ++launches;
    long long end = clock64() + (BLOCK == 32 ? 60'000'000 : BLOCK == 256 ? 500'000 : 0);
    while (clock64() < end) {
    }
  }
  if (i < n) y[i] += x[i] * (BLOCK == 128 && i == n - 1 ? T(1.01) : BLOCK == 256 ? T(1.000001) : 1);
  if (BLOCK == 64) assert(i != 1);
}

__device__ int last;

// The wider is the faster.
template <int WIDTH, bool FAULTY>
__global__ void pair(float* y, float* spare, int n) {
  assert(n);
  *y += FAULTY ? 100 : 1;
  *spare = last = WIDTH;
  for (long long end = clock64() + (WIDTH == 1 ? 20'000'000 : 0); clock64() < end;) {
  }
}
