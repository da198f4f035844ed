// host.h, for Windows on x86-64.
//
// The library links straight to the system's C library, ucrtbase.dll, with none of MinGW's between.
#ifdef _WIN32

#include <stdio.h>
#include <stdlib.h>
#include <windows.h>
#undef CONST  // here it is a state space

#include "../../aotc/ptx/c/dll.h"
#include "host.h"

enum { DEFAULT_MXCSR = 0x1F80, ROUNDING_SHIFT = 13, ROUNDING_MASK = 3 << ROUNDING_SHIFT };
enum { MAX_WRITE_SIZE = 1 << 30 };

u64 real_time(void) {
  LARGE_INTEGER ticks;
  LARGE_INTEGER per_second;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&per_second);
  u64 seconds = ticks.QuadPart / per_second.QuadPart;
  u64 rest = ticks.QuadPart % per_second.QuadPart;
  return seconds * 1000000000 + rest * 1000000000 / per_second.QuadPart;
}

u64 coarse_time(void) { return GetTickCount64() * 1000000; }

void use_default_floats(FloatEnvironment* saved) {
  *saved = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(DEFAULT_MXCSR);
}

void restore_floats(const FloatEnvironment* saved) { __builtin_ia32_ldmxcsr(*saved); }

void set_rounding(Rounding rounding) {
  static const u32 modes[] = {[NEAREST] = 0, [DOWNWARD] = 1, [UPWARD] = 2, [TO_ZERO] = 3};
  u32 others = __builtin_ia32_stmxcsr() & ~ROUNDING_MASK;
  __builtin_ia32_ldmxcsr(others | modes[rounding] << ROUNDING_SHIFT);
}

void* reserve_memory(u64 size) { return VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS); }

bool commit_memory(void* start, u64 size) {
  return VirtualAlloc(start, size, MEM_COMMIT, PAGE_READWRITE) != NULL;
}

// Large pages need a privilege that ordinary accounts lack.
void prefer_huge_pages(void* start, u64 size) {
  (void)start;
  (void)size;
}

void visit_mappings(MappingVisitor* visit, void* context) {
  enum {
    WRITABLE = PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY,
    READABLE = WRITABLE | PAGE_READONLY | PAGE_EXECUTE_READ,
  };
  MEMORY_BASIC_INFORMATION range;
  u64 begin = 0;
  while (VirtualQuery((void*)begin, &range, sizeof range)) {
    u64 end = begin + range.RegionSize;
    if (range.State == MEM_COMMIT && (range.Protect & READABLE) && !(range.Protect & PAGE_GUARD)) {
      visit(context, begin, end, (range.Protect & WRITABLE) != 0);
    }
    begin = end;
  }
}

// Not by the C library's `_write`, which ends a process that has no standard output.
void write_whole(const char* text, u64 length) {
  static SRWLOCK lock = SRWLOCK_INIT;
  AcquireSRWLockExclusive(&lock);
  HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
  DWORD written;
  while (length && WriteFile(output, text, MIN(length, MAX_WRITE_SIZE), &written, NULL)) {
    text += written;
    length -= written;
  }
  ReleaseSRWLockExclusive(&lock);
}

void around_forks(void (*before)(void), void (*after)(void)) {
  (void)before;
  (void)after;
}

// MinGW's headers lack this.
_invalid_parameter_handler _set_thread_local_invalid_parameter_handler(_invalid_parameter_handler);

static void ignore_error(const wchar_t* condition, const wchar_t* function, const wchar_t* file,
                         unsigned line, uintptr_t reserved) {
  (void)condition;
  (void)function;
  (void)file;
  (void)line;
  (void)reserved;
}

// ucrtbase.dll has one function for this whole family. By default a bad format ends the process.
int vsnprintf(char* text, size_t size, const char* format, va_list arguments) {
  u64 options =
      _CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR | _CRT_INTERNAL_PRINTF_STANDARD_ROUNDING;
  _invalid_parameter_handler handler = _set_thread_local_invalid_parameter_handler(ignore_error);
  int length = __stdio_common_vsprintf(options, text, size, format, NULL, arguments);
  _set_thread_local_invalid_parameter_handler(handler);
  return length;
}

int snprintf(char* text, size_t size, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return length;
}

#endif
