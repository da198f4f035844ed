#pragma once
// As c10/util/ArrayRef.h here.
#include <c10/util/ArrayRef.h>

namespace torch::headeronly {
using IntHeaderOnlyArrayRef = c10::IntArrayRef;
}
