#pragma once
// In place of PyTorch's own, which needs <vector>. An accessor gives one only to host code.
#include <c10/macros/Macros.h>

namespace c10 {
template <class> class ArrayRef;
using IntArrayRef = ArrayRef<int64_t>;
}
