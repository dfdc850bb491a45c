// Errors that point at a line of the user's source.
#include "ir/ir.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// The line without its indentation, or "" if the file can no longer be read.
static void read_source_line(const IrSite *site, char *out, size_t room) {
  *out = '\0';
  struct stat facts; // a pipe or a terminal would keep us waiting
  bool is_regular = site->path && stat(site->path, &facts) == 0 && S_ISREG(facts.st_mode);
  FILE *file = is_regular ? fopen(site->path, "re") : NULL;
  if (!file) return;
  char *line = NULL;
  size_t capacity = 0;
  int number = 0;
  while (number < site->line && getline(&line, &capacity, file) >= 0) number++;
  if (line && number == site->line) {
    static const char mark[] = "\xEF\xBB\xBF"; // of byte order
    const char *text = line + (strncmp(line, mark, strlen(mark)) == 0 ? strlen(mark) : 0);
    text += strspn(text, " \t");
    snprintf(out, room, "\n  %d | %.*s", number, (int)strcspn(text, "\r\n"), text);
  }
  free(line);
  fclose(file);
}

bool ir_fail_at(Error *error, weft_status status, const IrSite *site, const char *message) {
  Error plain;
  fail(&plain, status, "%s", message); // `message` may be the error's own
  if (!site) return fail(error, status, "%s", plain.message);
  char source[200];
  read_source_line(site, source, sizeof source);
  fail(error, status, "%s:%d: %s%s%s", site->file, site->line, plain.message, source,
       site->trace ? site->trace : "");
  error->located = true;
  return false;
}
