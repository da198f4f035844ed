#pragma once
// NVRTC declares size_t, ptrdiff_t and NULL by itself.
#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif

struct alignas(16) max_align_t {
  char __bytes[32];
};
