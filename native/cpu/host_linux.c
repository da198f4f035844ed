// host.h, for Linux.
#ifdef __linux__

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "host.h"

enum { HUGE_PAGE_SIZE = 1 << 21 };

static u64 read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

u64 real_time(void) { return read_clock(CLOCK_MONOTONIC); }

u64 coarse_time(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }

void use_default_floats(FloatEnvironment* saved) {
  fegetenv(saved);
  fesetenv(FE_DFL_ENV);
#ifdef __x86_64__
  enum { DEFAULT_MXCSR = 0x1F80 };
  __builtin_ia32_ldmxcsr(DEFAULT_MXCSR);  // an old C library leaves SSE's flushing as it is
#endif
}

void restore_floats(const FloatEnvironment* saved) { fesetenv(saved); }

void set_rounding(Rounding rounding) {
  static const int modes[] = {
      [NEAREST] = FE_TONEAREST,
      [TO_ZERO] = FE_TOWARDZERO,
      [DOWNWARD] = FE_DOWNWARD,
      [UPWARD] = FE_UPWARD,
  };
  fesetround(modes[rounding]);
}

void* reserve_memory(u64 size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

// Linux commits a page when it is first touched.
bool commit_memory(void* start, u64 size) {
  (void)start;
  (void)size;
  return true;
}

void prefer_huge_pages(void* start, u64 size) {
  u64 begin = ((u64)start + HUGE_PAGE_SIZE - 1) & -(u64)HUGE_PAGE_SIZE;
  u64 end = ((u64)start + size) & -(u64)HUGE_PAGE_SIZE;
  if (begin < end) {
    madvise((void*)begin, end - begin, MADV_HUGEPAGE);
  }
}

void visit_mappings(MappingVisitor* visit, void* context) {
  FILE* file = fopen("/proc/self/maps", "re");
  if (!file) {
    return;
  }
  u64 begin;
  u64 end;
  char rights[5];
  while (fscanf(file, "%llx-%llx %4s%*[^\n]", &begin, &end, rights) == 3) {
    if (rights[0] == 'r') {
      visit(context, begin, end, rights[1] == 'w');
    }
  }
  fclose(file);
}

// A child that is forked meanwhile would print stdout's buffer again. stdout's lock keeps the text
// whole where one write does not take it all.
void write_whole(const char* text, u64 length) {
  flockfile(stdout);
  fflush(stdout);
  while (length) {
    ssize_t written = write(STDOUT_FILENO, text, length);
    if (written > 0) {
      text += written;
      length -= written;
    } else if (errno != EINTR) {
      break;
    }
  }
  funlockfile(stdout);
}

void around_forks(void (*before)(void), void (*after)(void)) {
  pthread_atfork(before, after, after);
}

#endif
