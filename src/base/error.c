#include "base/error.h"

#include <stdio.h>

void error_set(Error *error, weft_status status, const char *format, va_list arguments) {
  vsnprintf(error->message, sizeof error->message, format, arguments);
  error->status = status;
  error->located = false;
}

bool fail(Error *error, weft_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_set(error, status, format, arguments);
  va_end(arguments);
  return false;
}

bool fail_memory(Error *error) { return fail(error, WEFT_NO_MEMORY, "not enough memory"); }
