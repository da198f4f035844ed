extern "C" __global__ void gain(float* x, float g, int i, unsigned u) {}
extern "C" __global__ void rows(const float* x, int step) {}
extern "C" __global__ void bare() {}
extern "C" __global__ void resident(int n) {}

extern "C" __global__ void staged(float* x, int count) {
  __shared__ float fixed[1024];
  extern __shared__ float more[];
  fixed[threadIdx.x] = more[count];
  __syncthreads();
  x[0] = fixed[count];
}
