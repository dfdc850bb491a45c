#include "tune/records.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/number.h"
#include "cache/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "weft-tuning-1"

enum { LARGEST_FILE = 1 << 20, LONGEST_LINE = 2 * sizeof(RecordText) + 64, CHECKSUM_DIGITS = 8 };

// `folder` is left open, or -1, only for weft's own file.
static int open_records(int flags, int *folder) {
  *folder = -1;
  Setting path;
  if (setting_get("WEFT_TUNE_FILE", &path)) return open(path.text, flags | O_CLOEXEC | O_NONBLOCK, 0666);
  Store store;
  Error ignored;
  if (!store_open(&store, &ignored)) return -1;
  *folder = store.folder;
  return store.folder < 0 ? -1 : openat(store.folder, RECORDS_NAME, flags | O_CLOEXEC | O_NONBLOCK, 0666);
}

static void close_records(int file, int folder) {
  if (file >= 0) close(file);
  if (folder >= 0) close(folder);
}

// The last `most` bytes, terminated, from malloc; or NULL.
static char *read_tail(int file, size_t most, size_t *length) {
  off_t size = lseek(file, 0, SEEK_END), start = size > (off_t)most ? size - (off_t)most : 0;
  char *text = size >= 0 && lseek(file, start, SEEK_SET) == start ? malloc((size_t)(size - start) + 1) : NULL;
  *length = text ? (size_t)max64(file_read(file, text, (size_t)(size - start)), 0) : 0;
  if (text) text[*length] = '\0';
  return text;
}

static void write_checksum(char *out, const char *line, size_t length) {
  snprintf(out, CHECKSUM_DIGITS + 1, "%08x", (unsigned)digest_add((Digest){0}, line, length).low);
}

// `line` begins with a prefix of that length. It may be cut short, or run into another.
static void read_value(const char *line, size_t prefix, RecordText *value, bool *found) {
  size_t length = strcspn(line + prefix, "|\n");
  if (line[prefix + length] != '|' || length == 0 || length > sizeof value->text) return;
  char checksum[2 + CHECKSUM_DIGITS + 1] = "| ";
  write_checksum(checksum + 2, line, prefix + length);
  if (strncmp(line + prefix + length, checksum, strlen(checksum)) != 0) return;
  snprintf(value->text, sizeof value->text, "%.*s", (int)length - 1, line + prefix);
  *found = true;
}

bool records_get(const char *key, RecordText *value) {
  int folder, file = open_records(O_RDONLY, &folder);
  size_t length = 0;
  char *text = file >= 0 ? read_tail(file, 4 * LARGEST_FILE, &length) : NULL, prefix[LONGEST_LINE];
  close_records(file, folder);
  size_t prefix_length = (size_t)snprintf(prefix, sizeof prefix, FORMAT " | %s | ", key);
  bool found = false;
  for (const char *at = text; at && (at = memmem(at, length - (size_t)(at - text), prefix, prefix_length));
       at++)
    read_value(at, prefix_length, value, &found);
  free(text);
  return found;
}

// Keeps the newer half. A line that another process appends meanwhile may be lost, and will be found again.
static void trim(int file, int folder) {
  size_t length;
  char *text = read_tail(file, LARGEST_FILE / 2, &length), *start = text ? memchr(text, '\n', length) : NULL;
  Draft draft;
  if (start && draft_begin(&draft, folder, 0666)) {
    if (file_write(draft.file, start + 1, length - (size_t)(start + 1 - text)))
      draft_publish(&draft, RECORDS_NAME);
    else
      draft_discard(&draft);
  }
  free(text);
}

void records_put(const char *key, const char *value) {
  char line[LONGEST_LINE], checksum[CHECKSUM_DIGITS + 1];
  int length = snprintf(line, sizeof line, FORMAT " | %s | %s ", key, value);
  write_checksum(checksum, line, (size_t)length);
  length += snprintf(line + length, sizeof line - (size_t)length, "| %s\n", checksum);
  int folder, file = open_records(O_RDWR | O_APPEND | O_CREAT, &folder);
  bool written = file >= 0 && file_write(file, line, (size_t)length);
  if (written && folder >= 0 && lseek(file, 0, SEEK_END) > LARGEST_FILE) trim(file, folder);
  close_records(file, folder);
}
