#pragma once
// NVRTC declares clock by itself.
#include "sys/types.h"
