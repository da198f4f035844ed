// Included before every source, to make the compiler state a kernel's type, or a constant's value,
// in a mangled name. Everything here ends at compile time, so none of it reaches the machine code.

template <unsigned long long... __aotc_N> struct __aotc_facts;

// What a parameter points to. An incomplete type, void or a function has size 0.
template <class __aotc_T, class = void> struct __aotc_item {
  enum : unsigned long long { __aotc_size = 0, __aotc_alignment = 1 };
};
template <class __aotc_T> struct __aotc_item<__aotc_T, decltype(void(sizeof(__aotc_T[1])))> {
  enum : unsigned long long { __aotc_size = sizeof(__aotc_T), __aotc_alignment = alignof(__aotc_T) };
};

// For each parameter: whether it has fields or enumerators, whether it is a signed enum, and the
// size and alignment of what it points to.
template <class __aotc_T, bool = __is_enum(__aotc_T)> struct __aotc_parameter {
  typedef __aotc_facts<__is_class(__aotc_T) || __is_union(__aotc_T), 0, 0, 1> __aotc_type;
};
template <class __aotc_T> struct __aotc_parameter<__aotc_T, true> {
  typedef __underlying_type(__aotc_T) __aotc_integer;
  typedef __aotc_facts<1, !(__aotc_integer(-1) > __aotc_integer(0)), 0, 1> __aotc_type;
};
template <class __aotc_T> struct __aotc_parameter<__aotc_T*, false> {
  typedef __aotc_item<__aotc_T> __aotc_target;
  typedef __aotc_facts<0, 0, __aotc_target::__aotc_size, __aotc_target::__aotc_alignment> __aotc_type;
};

// All the facts in one list, since mangling abbreviates a type that it has seen before.
template <class... __aotc_T> struct __aotc_join;
template <class __aotc_T> struct __aotc_join<__aotc_T> { typedef __aotc_T __aotc_type; };
template <unsigned long long... __aotc_A, unsigned long long... __aotc_B, class... __aotc_T>
struct __aotc_join<__aotc_facts<__aotc_A...>, __aotc_facts<__aotc_B...>, __aotc_T...>
    : __aotc_join<__aotc_facts<__aotc_A..., __aotc_B...>, __aotc_T...> {};

template <class __aotc_Facts, class... __aotc_T> struct __aotc_prototype {};

template <class... __aotc_T>
__device__ __aotc_prototype<
    typename __aotc_join<__aotc_facts<>, typename __aotc_parameter<__aotc_T>::__aotc_type...>::__aotc_type,
    __aotc_T...>
__aotc_prototype_of(void (*)(__aotc_T...));

template <class __aotc_T> __global__ void __aotc_probe();

// A constant, as its kind, a 64-bit significand, and a power of two. The kinds are 0 for a bool,
// 1 and 2 for signed and unsigned integers, and 3 for a real.
template <int __aotc_Kind, long long __aotc_Significand, int __aotc_Exponent> struct __aotc_named_constant {};

struct __aotc_constant {
  int __aotc_kind;
  long long __aotc_significand;
  int __aotc_exponent;
};

// Each step of 256 is exact, and from 2^54 to 2^62 every double is whole.
__host__ __device__ constexpr __aotc_constant __aotc_constant_of(double __aotc_v, int __aotc_e = 0) {
  return __aotc_v >= 4611686018427387904.0 || __aotc_v <= -4611686018427387904.0
             ? __aotc_constant_of(__aotc_v / 256, __aotc_e + 8)
         : __aotc_v != 0 && __aotc_v < 18014398509481984.0 && __aotc_v > -18014398509481984.0
             ? __aotc_constant_of(__aotc_v * 256, __aotc_e - 8)
             : __aotc_constant{3, (long long)__aotc_v, __aotc_e};
}
__host__ __device__ constexpr __aotc_constant __aotc_constant_of(float __aotc_v) {
  return __aotc_constant_of(double(__aotc_v));
}
__host__ __device__ constexpr __aotc_constant __aotc_constant_of(bool __aotc_v) { return {0, __aotc_v, 0}; }
__host__ __device__ constexpr __aotc_constant __aotc_constant_of(unsigned long long __aotc_v) {
  return {2, (long long)__aotc_v, 0};
}
__host__ __device__ constexpr __aotc_constant __aotc_constant_of(unsigned long __aotc_v) {
  return {2, (long long)__aotc_v, 0};
}
// Any other type, which may hold a fraction or need more bits, as a long double or an __int128 may.
template <class __aotc_T> __host__ __device__ constexpr __aotc_constant __aotc_constant_of(__aotc_T __aotc_v) {
  return double(static_cast<long long>(__aotc_v)) == static_cast<double>(__aotc_v)
             ? __aotc_constant{1, static_cast<long long>(__aotc_v), 0}
         : static_cast<double>(__aotc_v) > 0 && double(static_cast<unsigned long long>(__aotc_v)) == static_cast<double>(__aotc_v)
             ? __aotc_constant_of(static_cast<unsigned long long>(__aotc_v))
             : __aotc_constant_of(static_cast<double>(__aotc_v));
}
