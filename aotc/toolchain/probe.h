// Included before every source, to make the compiler state a kernel's type in a mangled name.
// Everything here is a declaration or an enumerator, so none of it reaches the machine code.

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
