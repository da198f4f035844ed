#pragma once
// What GCC predefines about types. The macros that name the compiler and the system would mislead
// NVIDIA's headers, so only the user's files get those. See nvcc_macros.py.
#include "__aotc_int64.h"
#include "__aotc_numbers.h"

#ifdef __LP64__
#define __LONG_MAX__ 0x7fffffffffffffffL
#define __LONG_WIDTH__ 64
#define __SIZEOF_LONG__ 8
#define __SIZEOF_LONG_DOUBLE__ 16
#define _LP64 1
#define __WCHAR_TYPE__ int
#define __WCHAR_MAX__ 0x7fffffff
#define __WCHAR_WIDTH__ 32
#define __WCHAR_MIN__ (-__WCHAR_MAX__ - 1)
#define __SIZEOF_WCHAR_T__ 4
#else
#define __LONG_MAX__ 0x7fffffffL
#define __LONG_WIDTH__ 32
#define __SIZEOF_LONG__ 4
#define __SIZEOF_LONG_DOUBLE__ 8
#define __WCHAR_TYPE__ unsigned short
#define __WCHAR_MAX__ 0xffff
#define __WCHAR_WIDTH__ 16
#define __WCHAR_MIN__ 0
#define __SIZEOF_WCHAR_T__ 2
#endif

#define __SCHAR_MAX__ 0x7f
#define __SCHAR_WIDTH__ 8
#define __SHRT_MAX__ 0x7fff
#define __SHRT_WIDTH__ 16
#define __INT_MAX__ 0x7fffffff
#define __INT_WIDTH__ 32
#define __LONG_LONG_MAX__ 0x7fffffffffffffffLL
#define __LONG_LONG_WIDTH__ 64

#define __INT8_TYPE__ signed char
#define __INT8_MAX__ 0x7f
#define __INT8_C(x) x
#define __UINT8_TYPE__ unsigned char
#define __UINT8_MAX__ 0xff
#define __UINT8_C(x) x
#define __INT16_TYPE__ short
#define __INT16_MAX__ 0x7fff
#define __INT16_C(x) x
#define __UINT16_TYPE__ unsigned short
#define __UINT16_MAX__ 0xffff
#define __UINT16_C(x) x
#define __INT32_TYPE__ int
#define __INT32_MAX__ 0x7fffffff
#define __INT32_C(x) x
#define __UINT32_TYPE__ unsigned int
#define __UINT32_MAX__ 0xffffffffU
#define __UINT32_C(x) x##U
#define __INT64_TYPE__ __AOTC_INT64
#define __INT64_MAX__ 0x7fffffffffffffffL
#define __INT64_C(x) __AOTC_INT64_C(x)
#define __UINT64_TYPE__ unsigned __AOTC_INT64
#define __UINT64_MAX__ 0xffffffffffffffffUL
#define __UINT64_C(x) __AOTC_UINT64_C(x)

#define __INT_LEAST8_TYPE__ signed char
#define __INT_LEAST8_MAX__ 0x7f
#define __INT_LEAST8_WIDTH__ 8
#define __UINT_LEAST8_TYPE__ unsigned char
#define __UINT_LEAST8_MAX__ 0xff
#define __INT_LEAST16_TYPE__ short
#define __INT_LEAST16_MAX__ 0x7fff
#define __INT_LEAST16_WIDTH__ 16
#define __UINT_LEAST16_TYPE__ unsigned short
#define __UINT_LEAST16_MAX__ 0xffff
#define __INT_LEAST32_TYPE__ int
#define __INT_LEAST32_MAX__ 0x7fffffff
#define __INT_LEAST32_WIDTH__ 32
#define __UINT_LEAST32_TYPE__ unsigned int
#define __UINT_LEAST32_MAX__ 0xffffffffU
#define __INT_LEAST64_TYPE__ __AOTC_INT64
#define __INT_LEAST64_MAX__ 0x7fffffffffffffffL
#define __INT_LEAST64_WIDTH__ 64
#define __UINT_LEAST64_TYPE__ unsigned __AOTC_INT64
#define __UINT_LEAST64_MAX__ 0xffffffffffffffffUL

#define __INT_FAST8_TYPE__ signed char
#define __INT_FAST8_MAX__ 0x7f
#define __INT_FAST8_WIDTH__ 8
#define __UINT_FAST8_TYPE__ unsigned char
#define __UINT_FAST8_MAX__ 0xff
#define __INT_FAST16_TYPE__ __AOTC_INT64
#define __INT_FAST16_MAX__ 0x7fffffffffffffffL
#define __INT_FAST16_WIDTH__ 64
#define __UINT_FAST16_TYPE__ unsigned __AOTC_INT64
#define __UINT_FAST16_MAX__ 0xffffffffffffffffUL
#define __INT_FAST32_TYPE__ __AOTC_INT64
#define __INT_FAST32_MAX__ 0x7fffffffffffffffL
#define __INT_FAST32_WIDTH__ 64
#define __UINT_FAST32_TYPE__ unsigned __AOTC_INT64
#define __UINT_FAST32_MAX__ 0xffffffffffffffffUL
#define __INT_FAST64_TYPE__ __AOTC_INT64
#define __INT_FAST64_MAX__ 0x7fffffffffffffffL
#define __INT_FAST64_WIDTH__ 64
#define __UINT_FAST64_TYPE__ unsigned __AOTC_INT64
#define __UINT_FAST64_MAX__ 0xffffffffffffffffUL

#define __INTMAX_TYPE__ __AOTC_INT64
#define __INTMAX_MAX__ 0x7fffffffffffffffL
#define __INTMAX_WIDTH__ 64
#define __INTMAX_C(x) __AOTC_INT64_C(x)
#define __UINTMAX_TYPE__ unsigned __AOTC_INT64
#define __UINTMAX_MAX__ 0xffffffffffffffffUL
#define __UINTMAX_C(x) __AOTC_UINT64_C(x)
#define __INTPTR_TYPE__ __AOTC_INT64
#define __INTPTR_MAX__ 0x7fffffffffffffffL
#define __INTPTR_WIDTH__ 64
#define __UINTPTR_TYPE__ unsigned __AOTC_INT64
#define __UINTPTR_MAX__ 0xffffffffffffffffUL
#define __PTRDIFF_TYPE__ __AOTC_INT64
#define __PTRDIFF_MAX__ 0x7fffffffffffffffL
#define __PTRDIFF_WIDTH__ 64
#define __SIZE_TYPE__ unsigned __AOTC_INT64
#define __SIZE_MAX__ 0xffffffffffffffffUL
#define __SIZE_WIDTH__ 64
#define __WINT_TYPE__ unsigned int
#define __WINT_MAX__ 0xffffffffU
#define __WINT_WIDTH__ 32
#define __WINT_MIN__ 0U
#define __SIG_ATOMIC_TYPE__ int
#define __SIG_ATOMIC_MAX__ 0x7fffffff
#define __SIG_ATOMIC_WIDTH__ 32
#define __SIG_ATOMIC_MIN__ (-__SIG_ATOMIC_MAX__ - 1)
#define __CHAR16_TYPE__ unsigned short
#define __CHAR32_TYPE__ unsigned int

#define __SIZEOF_SHORT__ 2
#define __SIZEOF_INT__ 4
#define __SIZEOF_LONG_LONG__ 8
#define __SIZEOF_INT128__ 16
#define __SIZEOF_FLOAT__ 4
#define __SIZEOF_DOUBLE__ 8
#define __SIZEOF_POINTER__ 8
#define __SIZEOF_SIZE_T__ 8
#define __SIZEOF_PTRDIFF_T__ 8
#define __SIZEOF_WINT_T__ 4
#define __BIGGEST_ALIGNMENT__ 16

// Without these, a test for either byte order would hold.
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __ORDER_PDP_ENDIAN__ 3412
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#define __FLOAT_WORD_ORDER__ __ORDER_LITTLE_ENDIAN__

#define __ATOMIC_RELAXED 0
#define __ATOMIC_CONSUME 1
#define __ATOMIC_ACQUIRE 2
#define __ATOMIC_RELEASE 3
#define __ATOMIC_ACQ_REL 4
#define __ATOMIC_SEQ_CST 5

#define __FLT_HAS_DENORM__ 1
#define __FLT_HAS_INFINITY__ 1
#define __FLT_HAS_QUIET_NAN__ 1
#define __FLT_NORM_MAX__ __FLT_MAX__
#define __DBL_HAS_DENORM__ 1
#define __DBL_HAS_INFINITY__ 1
#define __DBL_HAS_QUIET_NAN__ 1
#define __DBL_NORM_MAX__ __DBL_MAX__
#define __FLT_EVAL_METHOD__ 0
#define __FINITE_MATH_ONLY__ 0
#define __STDC_IEC_559__ 1
#define __STDC_UTF_16__ 1
#define __STDC_UTF_32__ 1
#define CUDA_DOUBLE_MATH_FUNCTIONS 1

// GCC's keywords, which a branch for __GNUC__ may use.
template <class _Tp> struct __aotc_unreferenced { typedef _Tp __type; };
template <class _Tp> struct __aotc_unreferenced<_Tp&> { typedef _Tp __type; };
template <class _Tp> struct __aotc_unreferenced<_Tp&&> { typedef _Tp __type; };
template <class _Tp> using __aotc_typeof = typename __aotc_unreferenced<_Tp>::__type;
#define __typeof__(...) __aotc_typeof<decltype(__VA_ARGS__)>
#define __asm__ asm
#define __extension__

// NVRTC defines these as 0 where they are off, which #ifdef takes for on. nvcc leaves them out.
#if !__USE_FAST_MATH__
#undef __USE_FAST_MATH__
#endif
#if !__CUDA_FTZ
#undef __CUDA_FTZ
#endif
