// Atomics and fences. They are real ones, since blocks run on several cores.
#pragma once

#include "warps.h"

namespace __aotc {

// A thread that polls must now and then let the one that it waits for run.
inline void poll() {
  static __thread unsigned count;
  if (++count % 4096 == 0) give_way();
}

template <class T>
using Word = std::conditional_t<sizeof(T) == 2, unsigned short, std::conditional_t<sizeof(T) == 4, unsigned, Bits>>;

template <class T, class Change>
T update(T* address, Change change, Site site) {
  if (!address || size_t(address) % sizeof(T)) fail(site, "an atomic's address, %p, is null or misaligned", address);
  poll();
  Word<T>*word = reinterpret_cast<Word<T>*>(address), old = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(word, &old, with_bits_of<Word<T>>(T(change(with_bits_of<T>(old)))), true,
                                      __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
  }
  return with_bits_of<T>(old);
}

}  // namespace __aotc

#define __AOTC_ATOMIC_IN_SCOPE(T, name, changed, ...)                       \
  inline T name(T* address, __VA_ARGS__ T value, __AOTC_SITE) {             \
    return __aotc::update(address, [&](T old) { return changed; }, site);   \
  }

#define __AOTC_ATOMIC(T, name, changed, ...)                    \
  __AOTC_ATOMIC_IN_SCOPE(T, name, changed, __VA_ARGS__)         \
  __AOTC_ATOMIC_IN_SCOPE(T, name##_block, changed, __VA_ARGS__) \
  __AOTC_ATOMIC_IN_SCOPE(T, name##_system, changed, __VA_ARGS__)

#define __AOTC_SWAP(T) __AOTC_ATOMIC(T, atomicCAS, old == expected ? value : old, T expected, )

#define __AOTC_ORDERED_BITS(T)                           \
  __AOTC_ATOMIC(T, atomicMin, value < old ? value : old) \
  __AOTC_ATOMIC(T, atomicMax, value > old ? value : old) \
  __AOTC_ATOMIC(T, atomicAnd, old & value)               \
  __AOTC_ATOMIC(T, atomicOr, old | value)                \
  __AOTC_ATOMIC(T, atomicXor, old ^ value)

#define __AOTC_INTEGER(T)                  \
  __AOTC_ORDERED_BITS(T)                   \
  __AOTC_SWAP(T)                           \
  __AOTC_ATOMIC(T, atomicAdd, old + value) \
  __AOTC_ATOMIC(T, atomicExch, value)

__AOTC_INTEGER(int)
__AOTC_INTEGER(unsigned)
__AOTC_INTEGER(unsigned long long)
__AOTC_ORDERED_BITS(long long)
__AOTC_SWAP(unsigned short)
__AOTC_ATOMIC(int, atomicSub, old - value)
__AOTC_ATOMIC(unsigned, atomicSub, old - value)
__AOTC_ATOMIC(unsigned, atomicInc, old >= value ? 0 : old + 1)
__AOTC_ATOMIC(unsigned, atomicDec, old == 0 || old > value ? value : old - 1)
__AOTC_ATOMIC(float, atomicAdd, old + value)
__AOTC_ATOMIC(float, atomicExch, value)
__AOTC_ATOMIC(double, atomicAdd, old + value)

inline void __threadfence() {
  __aotc::poll();
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { __aotc::give_way(); }
