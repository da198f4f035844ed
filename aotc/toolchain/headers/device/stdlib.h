#pragma once
// NVRTC declares malloc, free and abs by itself.
#include "stddef.h"
#include "sys/types.h"

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647
