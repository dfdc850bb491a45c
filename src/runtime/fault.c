// Puts a fault into words.
#include "runtime/device.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>

// As Lua shows a float, whatever the host's locale.
static int print_float(char *out, size_t room, double value) {
  locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0), own = uselocale(plain);
  int length = snprintf(out, room, "%.14g", value);
  uselocale(own);
  if (plain) freelocale(plain);
  return length;
}

bool fault_report(const Fault *fault, Error *error) {
  char message[1024];
  size_t length = 0;
  const Word *detail = fault->details;
  const char *at = fault->site && fault->site->message ? fault->site->message : "a check failed";
  enum { LONGEST_NUMBER = 32 };
  for (; *at && length + LONGEST_NUMBER < sizeof message; at++) {
    char kind = *at == '%' && at[1] ? *++at : '\0';
    if (kind == 'd')
      length += (size_t)snprintf(message + length, LONGEST_NUMBER, "%" PRId64, detail++->i);
    else if (kind == 'g')
      length += (size_t)print_float(message + length, LONGEST_NUMBER, detail++->f64);
    else
      message[length++] = *at;
  }
  message[length] = '\0';
  return ir_fail_at(error, WEFT_FAULT, fault->site, message);
}
