#pragma once
// What nvcc shows of the C library to every file. That leaves out uint64_t and FLT_MAX.
#include "cmath"
#include "cstdlib"
#include "limits.h"

// And of GCC. Without the first three, a test for either byte order would hold.
#ifndef __BYTE_ORDER__
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#endif
#ifndef __SIZEOF_INT128__
#define __SIZEOF_INT128__ 16
#endif
#define __builtin_inff() INFINITY
#define __builtin_inf() HUGE_VAL
#define __builtin_huge_valf() INFINITY
#define __builtin_huge_val() HUGE_VAL
#define __builtin_nanf(payload) NAN
#define __builtin_nan(payload) double(NAN)
#define __builtin_clz(x) __clz(x)
#define __builtin_clzll(x) __clzll(x)
#define __builtin_ctz(x) (__ffs(x) - 1)
#define __builtin_ctzll(x) (__ffsll(x) - 1)
#define __builtin_popcount(x) __popc(x)
#define __builtin_popcountll(x) __popcll(x)

// C++17 has no such keyword, but GCC lets it pass.
#define register
