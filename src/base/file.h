// Whole reads and writes, and files that change all at once. On failure, errno says why.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

ssize_t file_read(int file, void *data, size_t bytes); // fewer only at the end of the file; -1 on failure
bool file_write(int file, const void *data, size_t bytes);

bool folder_make(const char *path, mode_t mode); // and those above it, unless they are there

#define DRAFT_PREFIX ".weft-draft-"

// A new file, written aside until it is complete.
typedef struct {
  int folder, file;
  char name[sizeof DRAFT_PREFIX + 16];
} Draft;

bool draft_begin(Draft *draft, int folder, mode_t mode);
// Both close it. If publishing fails, the draft is gone and `name` is as it was.
bool draft_publish(Draft *draft, const char *name);
void draft_discard(Draft *draft); // keeps errno
