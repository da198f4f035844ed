#pragma once
// In place of PyTorch's own, which throws. Only its host code makes these checks.
#include <c10/macros/Macros.h>

#define __AOTC_TORCH_CHECK(condition, ...) \
  if (!(condition)) __trap(), __builtin_unreachable()
#define TORCH_CHECK __AOTC_TORCH_CHECK
#define TORCH_CHECK_INDEX __AOTC_TORCH_CHECK
#define TORCH_INTERNAL_ASSERT __AOTC_TORCH_CHECK
#define STD_TORCH_CHECK __AOTC_TORCH_CHECK
