#pragma once
// NVRTC declares printf by itself.
#include "stddef.h"

#define EOF (-1)
