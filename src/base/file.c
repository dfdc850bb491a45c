#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

ssize_t file_read(int file, void *data, size_t bytes) {
  size_t done = 0;
  while (done < bytes) {
    ssize_t got = read(file, (char *)data + done, bytes - done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return -1;
    if (got > 0) done += (size_t)got;
  }
  return (ssize_t)done;
}

bool file_write(int file, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t put = write(file, (const char *)data + done, bytes - done);
    if (put < 0 && errno != EINTR) return false;
    if (put > 0) done += (size_t)put;
  }
  return true;
}

bool folder_make(const char *path, mode_t mode) {
  char above[PATH_MAX];
  for (size_t end = 1; end < strlen(path) && end < sizeof above; end++) {
    if (path[end] != '/') continue;
    snprintf(above, end + 1, "%s", path);
    mkdir(above, mode);
  }
  return mkdir(path, mode) == 0 || errno == EEXIST;
}

bool draft_begin(Draft *draft, int folder, mode_t mode) {
  uint64_t unique; // a process id would not be, on a file system that several machines share
  if (getentropy(&unique, sizeof unique) != 0) return false;
  snprintf(draft->name, sizeof draft->name, DRAFT_PREFIX "%016" PRIx64, unique);
  draft->folder = folder;
  draft->file = openat(folder, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  return draft->file >= 0;
}

bool draft_publish(Draft *draft, const char *name) {
  bool closed = close(draft->file) == 0;
  draft->file = -1;
  if (closed && renameat(draft->folder, draft->name, draft->folder, name) == 0) return true;
  draft_discard(draft);
  return false;
}

void draft_discard(Draft *draft) {
  int cause = errno;
  if (draft->file >= 0) close(draft->file);
  unlinkat(draft->folder, draft->name, 0);
  errno = cause;
}
