// What tuning has found, in a text file that people can read and copy to other machines: WEFT_TUNE_FILE, or
// tuning.txt in the cache folder. A line is `weft-tuning-1 | KEY | VALUE | CHECKSUM`, and the last for a key
// holds.
//
// Lines are only ever appended, each by one write, so writers need no lock. No schedule changes a result, so
// any trouble with the file costs speed alone, and is ignored.
#pragma once

#include <stdbool.h>

#define RECORDS_NAME "tuning.txt"

typedef struct {
  char text[400]; // printable, and without `|`
} RecordText;

bool records_get(const char *key, RecordText *value);
void records_put(const char *key, const char *value);
