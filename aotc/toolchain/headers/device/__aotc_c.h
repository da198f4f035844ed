#pragma once
// What nvcc shows of GCC and the C library to every file. That leaves out uint64_t and FLT_MAX.
#include "__aotc_builtins.h"
#include "__aotc_predefined.h"
#include "cmath"
#include "cstdlib"
#include "limits.h"

// From <endian.h>, which has no stand-in.
#define __LITTLE_ENDIAN __ORDER_LITTLE_ENDIAN__
#define __BIG_ENDIAN __ORDER_BIG_ENDIAN__
#define __PDP_ENDIAN __ORDER_PDP_ENDIAN__
#define __BYTE_ORDER __LITTLE_ENDIAN
#define __FLOAT_WORD_ORDER __LITTLE_ENDIAN
#define LITTLE_ENDIAN __LITTLE_ENDIAN
#define BIG_ENDIAN __BIG_ENDIAN
#define PDP_ENDIAN __PDP_ENDIAN
#define BYTE_ORDER __BYTE_ORDER
#define __WORDSIZE 64

// C++17 has no such keyword, but GCC lets it pass.
#define register
