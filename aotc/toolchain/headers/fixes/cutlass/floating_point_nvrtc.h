#pragma once
// CUTLASS's own defines these, and fails if <cmath> or libcu++ has done so.
#include <cmath>
#include <cutlass/platform/platform.h>

#undef FP_NAN
#undef FP_INFINITE
#undef FP_ZERO
#undef FP_SUBNORMAL
#undef FP_NORMAL
#include_next <cutlass/floating_point_nvrtc.h>
