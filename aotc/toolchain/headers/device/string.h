#pragma once
// NVRTC declares memcpy and memset by itself, and device code can call no others.
#include "stddef.h"
