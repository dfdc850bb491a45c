// How failure travels: a function returns false or NULL, and says why in the caller's Error.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <weft.h>

#define PRINTF_LIKE(pattern, first) __attribute__((format(printf, pattern, first)))

typedef struct {
  weft_status status;
  bool located; // the message starts with a file and line
  char message[2048];
} Error;

PRINTF_LIKE(3, 0) void error_set(Error *error, weft_status status, const char *format, va_list arguments);

// Both return false, so that `return fail(...)` reads as it should.
PRINTF_LIKE(3, 4) bool fail(Error *error, weft_status status, const char *format, ...);
bool fail_memory(Error *error);
