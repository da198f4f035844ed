#pragma once
// libcu++'s namespace, with the inline one inside it. Version 3.1 renamed the macros.
#include <cuda/std/detail/__config>

#ifdef _CCCL_BEGIN_NAMESPACE_CUDA_STD
#define __AOTC_BEGIN_CUDA_STD _CCCL_BEGIN_NAMESPACE_CUDA_STD
#define __AOTC_END_CUDA_STD _CCCL_END_NAMESPACE_CUDA_STD
#else
#define __AOTC_BEGIN_CUDA_STD _LIBCUDACXX_BEGIN_NAMESPACE_STD
#define __AOTC_END_CUDA_STD _LIBCUDACXX_END_NAMESPACE_STD
#endif
