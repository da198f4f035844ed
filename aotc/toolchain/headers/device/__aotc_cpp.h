#pragma once
// And of the C++ library. Parsing it doubles a small compile, so it is included only at need.
#include "__aotc_c.h"
#include "limits"
#include "utility"
