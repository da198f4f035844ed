#pragma once
#include <__aotc_barriers.h>

#include_next <cuda_pipeline_primitives.h>
