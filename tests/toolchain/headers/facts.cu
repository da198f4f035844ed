// Built by nvcc with the host's headers, and by NVRTC with ours. Each fact becomes a kernel's
// mangled name, so the two agree on every value and type exactly if they give the same symbols.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <functional>
#include <iostream>
#include <limits>
#include <memory>
#include <numeric>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

using namespace std;

template <class... T> struct types {};
template <unsigned long long... N> struct values {};

template <class T> __host__ __device__ constexpr unsigned long long bits(T x) {
  if constexpr (is_floating_point_v<T>)
    return __builtin_bit_cast(conditional_t<sizeof(T) == 4, uint32_t, uint64_t>, x);
  else
    return x;
}

#define NAMED(line) fact_##line
#define FACT(line, ...) __global__ void NAMED(line)(__VA_ARGS__*) {}
#define TYPES(...) FACT(__LINE__, types<__VA_ARGS__>)
#define VALUES(...) FACT(__LINE__, values<__VA_ARGS__>)
#define IS(x) decltype(x), values<bits(x)>

TYPES(int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, intptr_t, uintptr_t)
TYPES(int_fast8_t, int_fast16_t, int_fast32_t, uint_fast16_t, uint_least64_t, intmax_t, uintmax_t)
TYPES(size_t, ptrdiff_t, ssize_t, uint, ushort, ulong, time_t, float_t, double_t, nullptr_t, byte)
TYPES(array<float, 3>, pair<int, double>, complex<float>, index_sequence<1>, true_type, plus<int>)
VALUES(sizeof(array<short, 3>), sizeof(array<int, 0>), sizeof(complex<double>), alignof(max_align_t))

TYPES(IS(INT8_MIN), IS(INT16_MAX), IS(INT32_MIN), IS(UINT32_MAX), IS(INT64_MIN), IS(UINT64_MAX))
TYPES(IS(SIZE_MAX), IS(PTRDIFF_MIN), IS(INT_FAST16_MAX), IS(INT64_C(1)), IS(UINT32_C(1)), IS(RAND_MAX))
TYPES(IS(CHAR_BIT), IS(SCHAR_MIN), IS(SHRT_MIN), IS(UINT_MAX), IS(LONG_MIN), IS(ULONG_MAX), IS(ULLONG_MAX))
TYPES(IS(FLT_MAX), IS(FLT_MIN), IS(FLT_EPSILON), IS(FLT_TRUE_MIN), IS(FLT_MAX_10_EXP), IS(FLT_MIN_EXP))
TYPES(IS(DBL_MAX), IS(DBL_MIN), IS(DBL_EPSILON), IS(DBL_TRUE_MIN), IS(DBL_MANT_DIG), IS(DBL_DIG))
TYPES(IS(M_E), IS(M_LOG2E), IS(M_LOG10E), IS(M_LN2), IS(M_LN10), IS(M_PI), IS(M_PI_2), IS(M_PI_4))
TYPES(IS(M_1_PI), IS(M_2_PI), IS(M_2_SQRTPI), IS(M_SQRT2), IS(M_SQRT1_2), IS(FP_NORMAL), IS(FP_ZERO))
TYPES(IS(INFINITY), IS(NAN), IS(HUGE_VAL), IS(HUGE_VALF), IS(sizeof(PRId64)), IS(sizeof(PRIu32)))

template <class T, class L = numeric_limits<T>>
using limits = values<bits(L::min()), bits(L::max()), bits(L::lowest()), bits(L::epsilon()),
                      bits(L::infinity()), bits(L::quiet_NaN()), bits(L::denorm_min()), L::digits,
                      L::digits10, L::max_digits10, bits(L::min_exponent), bits(L::min_exponent10),
                      L::max_exponent, L::max_exponent10, L::is_signed, L::is_integer, L::is_exact,
                      L::is_modulo, L::has_infinity, L::is_specialized, L::radix>;
TYPES(limits<bool>, limits<char>, limits<int8_t>, limits<uint16_t>, limits<int>, limits<const unsigned>)
TYPES(limits<long>, limits<unsigned long long>, limits<float>, limits<double>)

struct Plain { char c; int i; };
struct Derived : Plain { __host__ __device__ Derived(const Derived&); };
enum class Small : uint8_t {};
union Either { int i; };

template <class T>
using traits = types<
    values<is_void_v<T>, is_integral_v<T>, is_floating_point_v<T>, is_arithmetic_v<T>, is_signed_v<T>,
           is_unsigned_v<T>, is_const_v<T>, is_pointer_v<T>, is_reference_v<T>, is_array_v<T>,
           is_function_v<T>, is_enum_v<T>, is_class_v<T>, is_union_v<T>, is_scalar_v<T>, is_object_v<T>,
           is_fundamental_v<T>, is_trivially_copyable_v<T>, is_default_constructible_v<T>,
           is_convertible_v<T, int>, is_base_of_v<Plain, T>, rank_v<T>, extent_v<T>>,
    decay_t<T>, remove_cv_t<T>, remove_reference_t<T>, remove_pointer_t<T>, remove_all_extents_t<T>,
    add_lvalue_reference_t<T>, add_const_t<T>>;
TYPES(traits<void>, traits<bool>, traits<char>, traits<const unsigned>, traits<volatile double>)
TYPES(traits<int* const>, traits<const int&>, traits<int&&>, traits<const int[2][3]>, traits<int(int)>)
TYPES(traits<Plain>, traits<Derived>, traits<Small>, traits<Either>, traits<nullptr_t>)
TYPES(make_signed_t<size_t>, make_unsigned_t<const char>, make_unsigned_t<long long>, underlying_type_t<Small>)
TYPES(common_type_t<int, float, char>, common_type_t<short, short>, invoke_result_t<plus<>, int, long>)
TYPES(make_index_sequence<6>, tuple_element_t<1, pair<int, char>>, IS(offsetof(Plain, i)))

TYPES(decltype(sqrt(2)), decltype(std::sqrt(2.f)), decltype(pow(2.f, 2.0)), decltype(std::pow(2, 2)))
TYPES(decltype(atan2(1.f, 1)), decltype(std::fmax(1.f, 1)), decltype(std::abs(1L)), decltype(lround(1)))
TYPES(decltype(std::abs(1.f)), decltype(std::floor(1u)), decltype(std::isnan(1.f)), decltype(std::fma(1.f, 1.f, 1.f)))

constexpr array<int, 4> items{3, 9, -2, 5};
constexpr auto unpacked = [] { auto [a, b] = pair<int, char>(4, 5); return a * b; }();
VALUES(std::min(3, 4), std::max({1, 7, 2}), clamp(9, 1, 5), std::min(3, 4, greater<>()), unpacked)
VALUES(*max_element(items.begin(), items.end()), bits(*min_element(items.begin(), items.end())), get<3>(items))
VALUES(gcd(12, -18), lcm(4, 6), lcm(-4, 0), lcm(-4L, 6), make_pair(1, 2) < make_pair(1, 3), items.back())
VALUES(bits(complex<float>(1, 2).imag()), to_integer<int>(byte{3} << 2), multiplies<int>()(6, 7))
TYPES(decltype(std::pow(2.f, 2)), decltype(std::pow(2.f, 2.f)), decltype(pow(2, 2)), decltype(std::ldexp(1, 2)))
TYPES(IS(M_PIf), IS(SSIZE_MAX), IS(ULONG_LONG_MAX), IS(__builtin_inff()), IS(__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
VALUES(numeric_limits<float>::round_style, numeric_limits<int>::has_denorm, numeric_limits<__int128>::radix)

// Where a stand-in could give another answer in silence.
struct Callable { int field; __host__ __device__ float method(int) const; };
TYPES(make_signed_t<volatile unsigned>, make_unsigned_t<const volatile long>, make_unsigned_t<Small>, make_signed_t<wchar_t>)
VALUES(is_invocable_v<int Callable::*, Callable&>, is_invocable_v<decltype(&Callable::method), Callable*, int>)
TYPES(invoke_result_t<int Callable::*, const Callable*>, make_unsigned_t<const __int128>, invoke_result_t<void (&)()>)
VALUES(is_trivially_copyable_v<array<int, 2>>, is_trivially_copyable_v<complex<float>>)
VALUES(is_convertible_v<pair<int, int*>, pair<int, int>>, is_constructible_v<pair<int, int>, pair<int*, int>>)
VALUES(is_pointer_v<int Callable::*>, is_scalar_v<int Callable::*>, is_signed_v<wchar_t>)
VALUES(is_empty_v<array<int, 0>>, alignof(array<double, 0>), alignof(complex<float>), alignof(aligned_storage_t<4>))
TYPES(traits<char16_t>, traits<long double>, traits<int[]>, traits<const void>, traits<void (*)()>, traits<int (&)[2]>)
TYPES(limits<wchar_t>, limits<char32_t>, limits<volatile short>, common_type_t<const int&, unsigned char>)
VALUES(numeric_limits<Small>::is_specialized, numeric_limits<int*>::digits, numeric_limits<int>::traps, numeric_limits<float>::traps)
VALUES(gcd(-12, 18u), gcd(INT_MIN, 6L), lcm(short(300), short(301)), lcm(65536, 65537L), sizeof(gcd(short(1), short(1))))
