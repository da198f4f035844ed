#pragma once
#include_next <ATen/core/TensorAccessor.h>

// Extensions write `torch::PackedTensorAccessor32`, by a directive in <torch/extension.h>.
namespace torch {
using namespace at;
}
