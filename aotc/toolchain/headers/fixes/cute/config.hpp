#pragma once
// Under NVRTC, CuTe builds on libcu++, in ways that newer versions of that reject.
#include_next <cute/config.hpp>

#include <limits>
#include <tuple>

#undef CUTE_STL_NAMESPACE
#undef CUTE_STL_NAMESPACE_IS_CUDA_STD
#define CUTE_STL_NAMESPACE std
