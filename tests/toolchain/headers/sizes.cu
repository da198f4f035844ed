// The sizes, signs and limits of the standard types. It must compile on every platform.
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <sys/types.h>
#include <type_traits>

template <class T> constexpr bool is(int bits, bool is_signed) {
  return sizeof(T) * CHAR_BIT == bits && (T(-1) < T(1)) == is_signed &&
         std::numeric_limits<T>::digits == bits - is_signed && std::is_signed<T>::value == is_signed &&
         sizeof(std::make_unsigned_t<T>) == sizeof(T);
}

#define LIMITS(T, low, high)                                                          \
  static_assert(std::numeric_limits<T>::min() == low && std::numeric_limits<T>::max() == high, #T); \
  static_assert(std::is_same<decltype(high), decltype(+(T)0)>::value, #T);
#define EXACT(bits)                                                                        \
  static_assert(is<int##bits##_t>(bits, true) && is<uint##bits##_t>(bits, false), #bits);  \
  static_assert(is<int_least##bits##_t>(bits, true) && sizeof(int_fast##bits##_t) * 8 >= bits, #bits); \
  static_assert(std::is_same<decltype(INT##bits##_C(1)), decltype(+int##bits##_t())>::value, #bits);   \
  static_assert(std::is_same<decltype(UINT##bits##_C(1)), decltype(+uint##bits##_t())>::value, #bits); \
  LIMITS(int##bits##_t, INT##bits##_MIN, INT##bits##_MAX)                                  \
  LIMITS(uint##bits##_t, 0, UINT##bits##_MAX)                                              \
  LIMITS(int_fast##bits##_t, INT_FAST##bits##_MIN, INT_FAST##bits##_MAX)

EXACT(8) EXACT(16) EXACT(32) EXACT(64)
static_assert(is<char>(8, true) && is<short>(16, true) && is<int>(32, true) && is<long long>(64, true));
static_assert(is<long>(__SIZEOF_LONG__ * 8, true) && __LONG_MAX__ == LONG_MAX);
static_assert(is<size_t>(64, false) && is<ptrdiff_t>(64, true) && is<ssize_t>(64, true));
static_assert(is<intptr_t>(64, true) && is<uintptr_t>(64, false) && is<uintmax_t>(64, false));
static_assert(std::is_same<__SIZE_TYPE__, size_t>::value && std::is_same<__INT64_TYPE__, int64_t>::value);
static_assert(sizeof(wchar_t) == __SIZEOF_WCHAR_T__ && sizeof(long double) == __SIZEOF_LONG_DOUBLE__);
LIMITS(char, CHAR_MIN, CHAR_MAX) LIMITS(long, LONG_MIN, LONG_MAX) LIMITS(unsigned long, 0, ULONG_MAX)
LIMITS(long long, LLONG_MIN, LLONG_MAX) LIMITS(size_t, 0, SIZE_MAX) LIMITS(intptr_t, INTPTR_MIN, INTPTR_MAX)

enum class Wide : int64_t {};
static_assert(sizeof(std::make_unsigned_t<Wide>) == 8);
static_assert(std::is_same<std::make_unsigned_t<long>, unsigned long>::value);
static_assert(std::numeric_limits<double>::max() == 1.7976931348623157e308);
static_assert(__builtin_bit_cast(uint64_t, __builtin_nan("0x100000001")) == 0x7ff8000100000001);
static_assert(sizeof(PRId64) == (std::is_same<int64_t, long>::value ? sizeof("ld") : sizeof("lld")));
#if defined(__linux__) || defined(__GNUC__)
static_assert(sizeof(long) == 8);
#endif

extern "C" __global__ void k(uint64_t* hash, uint64_t seed) { *hash = min(seed, *hash) * 0x9E3779B9u; }
static_assert(is<ulong>(64, false) && is<uint>(32, false) && is<ushort>(16, false));
