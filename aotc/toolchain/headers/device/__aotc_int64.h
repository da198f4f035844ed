#pragma once
// The integer of 64 bits. Device code has the host's `long`, which on Windows has only 32.
#ifdef __LP64__
#define __AOTC_INT64 long
#define __AOTC_INT64_C(x) x##L
#define __AOTC_UINT64_C(x) x##UL
#define __AOTC_PRI64 "l"
#else
#define __AOTC_INT64 long long
#define __AOTC_INT64_C(x) x##LL
#define __AOTC_UINT64_C(x) x##ULL
#define __AOTC_PRI64 "ll"
#endif
