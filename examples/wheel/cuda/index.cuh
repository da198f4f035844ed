#pragma once

__device__ inline long long global_index() { return 1LL * blockIdx.x * blockDim.x + threadIdx.x; }
