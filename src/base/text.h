// A growing string in an arena.
#pragma once

#include "base/arena.h"

#include <stdarg.h>

typedef struct {
  Arena *arena;
  char *data; // always terminated
  size_t length, capacity;
} Text;

Text text_new(Arena *arena);
void text_append(Text *text, const char *data, size_t length);
// The host's locale decides how printf writes a float, so generated code must not use %f, %g or %a.
PRINTF_LIKE(2, 3) void text_printf(Text *text, const char *format, ...);
PRINTF_LIKE(2, 0) void text_vprintf(Text *text, const char *format, va_list arguments);
PRINTF_LIKE(2, 3) char *text_format(Arena *arena, const char *format, ...);
