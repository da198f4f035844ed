// From a kernel to the loop over a block's threads, into which the compiler can inline it.
#pragma once

#include "scheduler.h"

#if __AOTC_IN_STEP
#define __AOTC_INLINING
#else
#define __AOTC_INLINING [[gnu::flatten]]
#endif

namespace __aotc {

// A copy of an argument's bytes, whatever constructors its type has.
template <class T>
struct Slot {
  alignas(T) char bytes[sizeof(T)];
  explicit Slot(const char* source) { memcpy(bytes, source, sizeof bytes); }
  T& get() { return *reinterpret_cast<T*>(bytes); }
};

template <class T>
struct Slot<T&> : Slot<T*> {
  using Slot<T*>::Slot;
  T& get() { return *Slot<T*>::get(); }
};

template <auto kernel, class... Slots>
[[noreturn]] __AOTC_INLINING void run_threads(Slots... slots) {
  // The kernel's own calls of these then reuse the results.
  asm volatile("" : : "r"(threadIdx_().x), "r"(blockIdx_().x), "r"(blockDim_().x), "r"(gridDim_().x));
  const dim3 extent = blockDim_();
  const bool& is_resumed = is_resumed_();
  for (uint3 next = threadIdx_(); next.z < extent.z; ++next.z, next.y = 0)
    for (; next.y < extent.y; ++next.y, next.x = 0)
      for (threadIdx_() = next; next.x < extent.x; ++next.x) {
        threadIdx_().x = next.x;
        if constexpr (__AOTC_IN_STEP) is_in_step = true;
        kernel(slots.get()...);
        if constexpr (__AOTC_IN_STEP) is_in_step = false;
        if (is_resumed) leave();
      }
  leave();
}

// `sizes` are the parameters' on a GPU. Each argument starts at a multiple of 8 bytes.
template <auto kernel, size_t... sizes>
struct Entry {
  static constexpr size_t offset(size_t position) {
    size_t all[] = {sizes..., 0}, sum = 0;
    for (size_t at = 0; at < position; ++at) sum += (all[at] + 7) / 8 * 8;
    return sum;
  }

  template <class... Parameters, size_t... at>
  static void unpack(const char* arguments, void (*)(Parameters...), std::index_sequence<at...>) {
    static_assert(((sizeof(Slot<Parameters>) == sizes) && ...), "a parameter has another size than on a GPU");
    run_threads<kernel>(Slot<Parameters>(arguments + offset(at))...);
  }

  static void threads(const char* arguments) { unpack(arguments, kernel, std::make_index_sequence<sizeof...(sizes)>()); }
};

}  // namespace __aotc

// The generated table follows the user's macros, so it can use only reserved names.
template <auto kernel, size_t... sizes>
constexpr __aotc::Threads* __aotc_threads = __aotc::Entry<kernel, sizes...>::threads;
using __aotc_kernel = __aotc::Kernel;
using __aotc_variable = __aotc::Variable;
