#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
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

static void close_folder(int folder) {
  int cause = errno;
  close(folder);
  errno = cause;
}

bool replacement_begin(Replacement *r, const char *path, const struct stat *old) {
  if (old && !realpath(path, r->target)) return false;
  if (!old && snprintf(r->target, sizeof r->target, "%s", path) >= PATH_MAX)
    return errno = ENAMETOOLONG, false;
  const char *slash = strrchr(r->target, '/');
  r->folder_length = slash ? (int)(slash + 1 - r->target) : 0;
  r->has_old = old;
  char above[PATH_MAX];
  snprintf(above, sizeof above, "%.*s", r->folder_length, r->target);
  int folder = open(slash ? above : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return false;
  if (!draft_begin(&r->draft, folder, old ? 0600 : 0666)) return close_folder(folder), false;
  if (old) {
    // Not every user or file system can do these, which is no reason to lose the data.
    (void)!fchown(r->draft.file, geteuid() == 0 ? old->st_uid : (uid_t)-1, old->st_gid);
    fchmod(r->draft.file, old->st_mode & 0777);
  }
  return true;
}

bool replacement_end(Replacement *r, bool written) {
  // Without the sync, a crash could leave neither the old contents nor the new.
  bool is_sound = written && (!r->has_old || fdatasync(r->draft.file) == 0);
  bool published = is_sound && draft_publish(&r->draft, r->target + r->folder_length);
  if (!is_sound) draft_discard(&r->draft);
  close_folder(r->draft.folder);
  return published;
}
