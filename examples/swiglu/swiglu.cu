// y = silu(gate) * up, and its gradients. The narrow types are computed in float.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

template <class T> using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T> __device__ T sigmoid(T x) { return 1 / (1 + exp(-x)); }

template <class T>
__global__ void forward(const T* gate, const T* up, T* y, long long n) {
  long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  Real<T> g = gate[i], u = up[i];
  y[i] = g * sigmoid(g) * u;
}

template <class T>
__global__ void backward(const T* gate, const T* up, const T* dy, T* dgate, T* dup, long long n) {
  long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  Real<T> g = gate[i], u = up[i], d = dy[i], s = sigmoid(g);
  dgate[i] = d * u * s * (1 + g * (1 - s));
  dup[i] = d * g * s;
}
