#pragma once
// What nvcc shows of the C library to every file. That leaves out uint64_t and FLT_MAX.
#include "cmath"
#include "cstdlib"
#include "limits.h"
