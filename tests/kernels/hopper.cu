extern "C" __global__ void __cluster_dims__(2, 1, 1) paired(int n) {}
extern "C" __global__ void __cluster_dims__() undecided() {}
extern "C" __global__ void __block_size__((64, 1, 1)) exact() {}
extern "C" __global__ void clustered(int n) { asm volatile("wgmma.fence.sync.aligned;"); }
extern "C" __global__ void __launch_bounds__(32, 1, 2) bounded() {}
