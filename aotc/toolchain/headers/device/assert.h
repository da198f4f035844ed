// NVRTC defines assert by itself, so only an NDEBUG that the source defines is left to heed.
#if defined(NDEBUG)
#undef assert
#define assert(condition) static_cast<void>(0)
#define __AOTC_ASSERT_WAS_OFF
#elif defined(__AOTC_ASSERT_WAS_OFF)
#undef assert
#define assert(condition) \
  ((condition) ? static_cast<void>(0) : __assertfail(#condition, __FILE__, __LINE__, __func__, 1))
#endif
