#pragma once
// Under NVRTC these two make uint64_t an unsigned long long. Otherwise they include <stdint.h>.
#undef __CUDACC_RTC__
#include <cuda_awbarrier_helpers.h>
#include <cuda_pipeline_helpers.h>
#define __CUDACC_RTC__ 1
