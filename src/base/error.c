#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

bool fail(Error *error, weft_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  error->status = status;
  error->located = false;
  return false;
}

bool fail_memory(Error *error) { return fail(error, WEFT_NO_MEMORY, "not enough memory"); }
