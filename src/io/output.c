#include "io/output.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_parts(int file, const struct iovec *parts, int count) {
  for (int i = 0; i < count; i++)
    if (!file_write(file, parts[i].iov_base, parts[i].iov_len)) return false;
  return true;
}

// Closes the file, and keeps the errno of an earlier failure.
static bool close_after(int file, bool succeeded) {
  int cause = errno;
  bool closed = close(file) == 0;
  if (!succeeded) errno = cause;
  return succeeded && closed;
}

static bool write_in_place(const char *path, const struct iovec *parts, int count) {
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  return file >= 0 && close_after(file, write_parts(file, parts, count));
}

static bool replace(const char *path, const struct stat *old, const struct iovec *parts, int count) {
  Replacement replacement;
  return replacement_begin(&replacement, path, old) &&
         replacement_end(&replacement, write_parts(replacement.draft.file, parts, count));
}

bool output_write(const char *path, const struct iovec *parts, int count, Error *error) {
  struct stat old;
  bool done;
  if (lstat(path, &old) != 0)
    done = errno == ENOENT && replace(path, NULL, parts, count);
  else if (stat(path, &old) == 0 && S_ISREG(old.st_mode))
    done = access(path, W_OK) == 0 && replace(path, &old, parts, count);
  else // a pipe, a device or a dangling link: there is nothing to lose
    done = write_in_place(path, parts, count);
  return done || fail(error, WEFT_IO, "cannot write %s: %s", path, strerror(errno));
}
