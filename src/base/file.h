// Whole reads and writes, and files that change all at once. On failure, errno says why.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>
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

// A draft that is to take the place of the file that a path leads to, with its owner and permissions.
typedef struct {
  Draft draft;
  bool has_old;
  char target[PATH_MAX];
  int folder_length; // of that path, with the slash
} Replacement;

bool replacement_begin(Replacement *replacement, const char *path,
                       const struct stat *old);               // NULL if it is new
bool replacement_end(Replacement *replacement, bool written); // publishes the draft, or else discards it
