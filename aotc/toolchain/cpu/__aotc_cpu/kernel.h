// The first thing in every source. NVIDIA's headers follow it, and must take this for a host build.
#pragma once

#define __assert_fail __aotc_assert_fail

// libstdc++ has types of these names. Clang takes them for its built-ins, unless it has already
// seen the types, which a run that only preprocesses never does.
#ifdef __clang__
#define __make_signed __aotc_make_signed
#define __make_unsigned __aotc_make_unsigned
#endif

#include <assert.h>
#include <cuda_runtime.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <initializer_list>
#include <new>
#include <type_traits>
#include <utility>

#include "atomics.h"
#include "entry.h"
#include "functions.h"
#include "intrinsics.h"
#include "warps.h"
