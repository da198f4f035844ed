// The last thing before a source. From here on, this passes for a CUDA compiler.
#pragma once

#include "halves.h"

#define __CUDACC__ 1

#undef __host__
#undef __device__
#undef __global__
#undef __constant__
#undef __managed__
#undef __shared__
#undef __forceinline__
#undef __grid_constant__
#undef __inline_hint__
#undef __launch_bounds__
#undef __maxnreg__
#undef __cluster_dims__
#undef __block_size__

#define __host__
#define __device__
#define __global__
#define __constant__
#define __managed__
#define __shared__ thread_local  // a core runs one block at a time
#define __forceinline__ inline
#define __grid_constant__
#define __inline_hint__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __cluster_dims__(...)
#define __block_size__(...)
#define __builtin_assume(...) void()

// Across a barrier, other threads write through the same pointer.
#define __restrict__
#define __restrict

// These would pick the host's branch. Without them, their use is an error.
#undef NV_IF_TARGET
#undef NV_IF_ELSE_TARGET
#undef NV_DISPATCH_TARGET

// Its declarations of threadIdx and the rest would clash with ours.
#define __DEVICE_LAUNCH_PARAMETERS_H__
