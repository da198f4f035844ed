// A kernel's printf.
//
// The compiler packs a call's values into a buffer on the thread's stack. This file walks the
// format, and hands each conversion and its value to the host's printf. A call's text is written in
// one piece, as on a GPU, whatever other blocks print.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { MAX_VALUE_BYTES = 512, MIN_CAPACITY = 1024 };

// A conversion's flags, width and precision are cut after about MAX_MODIFIERS characters. The rest
// of its buffer has room for one more number, a length and the letter.
enum { MAX_MODIFIERS = 60, CONVERSION_SIZE = 80 };

// One call. Its text so far is the first `length` bytes of the worker's `printed`.
typedef struct {
  Block* block;
  Thread* thread;
  const u8* values;  // those that the format has not taken yet
  u64 length;
} Printing;

// Appends what the host's printf makes of `format`, and grows the worker's buffer if it must.
static void append(Printing* printing, const char* format, ...) {
  Worker* worker = worker_of(printing->block);
  while (true) {
    u64 room = worker->printed_capacity - printing->length;
    va_list arguments;
    va_start(arguments, format);
    int added = vsnprintf(worker->printed + printing->length, room, format, arguments);
    va_end(arguments);
    if (added < 0) {
      fault(printing->block, printing->thread, printing->thread->site, "printf cannot print `%s`",
            format);
    }
    if ((u64)added < room) {
      printing->length += added;
      return;
    }
    worker->printed_capacity = 2 * (printing->length + added);
    char* larger = allocate(worker, worker->printed_capacity);
    memcpy(larger, worker->printed, printing->length);
    worker->printed = larger;
  }
}

// Takes a value of 4 or 8 bytes. As on a GPU, each value lies at a multiple of its own size.
static u64 next_value(Printing* printing, u64 size) {
  const u8* start = (const u8*)(((u64)printing->values + size - 1) & -size);
  u64 value = 0;
  memcpy(&value, start, size);
  printing->values = start + size;
  return value;
}

// Appends the conversion whose `%` is at `cursor`, and returns what follows it in the format.
static const char* append_conversion(Printing* printing, const char* cursor) {
  char conversion[CONVERSION_SIZE] = "%";
  char* end = conversion + 1;
  bool is_long = false;
  for (++cursor;
       *cursor && strchr("-+ #0123456789.*hlzjtL", *cursor) && end < conversion + MAX_MODIFIERS;
       ++cursor) {
    if (*cursor == '*') {
      int number = next_value(printing, 4);
      if (number < 0 && end[-1] == '.') {
        --end;  // a negative precision counts as none
      } else {
        end += snprintf(end, conversion + CONVERSION_SIZE - end, "%d", number);
      }
    } else if (*cursor == 'l') {
      // The kernel was built on this platform, and so its `long` is this file's.
      is_long = sizeof(long) == 8 || cursor[-1] == 'l';
    } else if (strchr("zjtL", *cursor)) {
      is_long = true;
    } else {
      *end = *cursor;
      ++end;
    }
  }
  char letter = *cursor;
  bool is_integer = letter && strchr("diouxX", letter);
  snprintf(end, conversion + CONVERSION_SIZE - end, "%s%c", is_integer && is_long ? "ll" : "",
           letter);
  if (letter == '%') {
    append(printing, "%%");
  } else if (is_integer && is_long) {
    append(printing, conversion, next_value(printing, 8));
  } else if (is_integer || letter == 'c') {
    append(printing, conversion, (int)next_value(printing, 4));
  } else if (letter && strchr("aAeEfFgG", letter)) {
    append(printing, conversion, as_f64(next_value(printing, 8)));
  } else if (letter == 'p') {
    append(printing, conversion, (void*)next_value(printing, 8));
  } else if (letter == 's') {
    const char* precision = strchr(conversion, '.');
    u64 max_length = precision ? (u64)strtol(precision + 1, NULL, 10) : ~0ull;
    u64 address = next_value(printing, 8);
    append(printing, conversion, text_at(printing->block, printing->thread, address, max_length));
  } else {
    append(printing, "%s", conversion);
  }
  return letter ? cursor + 1 : cursor;
}

void device_printf(Block* block, Thread* thread, u8* io) {
  Worker* worker = worker_of(block);
  if (!worker->printed) {
    worker->printed = allocate(worker, MIN_CAPACITY);
    worker->printed_capacity = MIN_CAPACITY;
  }
  // A copy, so that a format that asks for too many values reads zeros.
  u8 given[2 * MAX_VALUE_BYTES] __attribute__((aligned(8))) = {0};
  u64 offset = *io_item(io, 2) - (u64)thread->local;
  if (offset < block->local_size) {
    u64 size = block->local_size - offset;
    memcpy(given, thread->local + offset, MIN(size, MAX_VALUE_BYTES));
  }
  Printing printing = {.block = block, .thread = thread, .values = given};
  const char* cursor = text_at(block, thread, *io_item(io, 1), ~0ull);
  int count = 0;
  while (*cursor && printing.values < given + MAX_VALUE_BYTES) {
    int plain_length = strcspn(cursor, "%");
    if (plain_length) {
      append(&printing, "%.*s", plain_length, cursor);
      cursor += plain_length;
    } else {
      count += cursor[1] != '%';
      cursor = append_conversion(&printing, cursor);
    }
  }
  if (printing.length) {
    worker->printed_hash = hash_text(worker->printed_hash, worker->printed);
  }
  if (!worker->trial.is_replay) {
    write_whole(worker->printed, printing.length);
  }
  *(int*)io = count;  // CUDA's printf returns the number of values
}
