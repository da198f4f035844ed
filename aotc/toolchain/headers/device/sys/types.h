#pragma once
#include "__aotc_int64.h"

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef __AOTC_INT64 int64_t;
typedef unsigned char u_int8_t, u_char;
typedef unsigned short u_int16_t, u_short, ushort;
typedef unsigned int u_int32_t, u_int, uint;
typedef unsigned __AOTC_INT64 u_int64_t, ulong;  // only code for Linux has `ulong`
typedef unsigned long u_long;
typedef __AOTC_INT64 ssize_t, off_t, time_t;
