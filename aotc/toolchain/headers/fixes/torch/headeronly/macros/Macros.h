#pragma once
#include <__aotc_torch.h>

#include_next <torch/headeronly/macros/Macros.h>

// NVRTC refuses a function that is marked for the host alone.
#undef C10_HOST
#define C10_HOST
