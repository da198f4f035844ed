#pragma once
// Thrust's own declares stream operators, even under NVRTC.
#include <iosfwd>

#include_next <thrust/complex.h>
