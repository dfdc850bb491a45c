#include "split/file.h"

#include "base/file.h"
#include "runtime/transfer.h"
#include "split/bulk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool new_cells(const Array *array, bool first_fastest, Array *cells, Error *error) {
  Box box = split_owned(array, team_in_use()->rank);
  *cells = (Array){0};
  if (box_is_empty(&box)) return true;
  Array mine = split_local(array, &box);
  return array_new_packed(cells, &mine, array->cell, first_fastest, error);
}

// `shown` is the path that the user knows.
static bool move_cells(const Array *array, bool first_fastest, FilePart part, const Array *cells,
                       const char *shown, Error *error) {
  const Team *team = team_in_use();
  Box box = split_owned(array, team->rank);
  part.cell_bytes = cell_bytes(array->cell);
  part.rank = array->rank;
  for (int k = 0; k < array->rank; k++) {
    int axis = first_fastest ? array->rank - 1 - k : k;
    part.extent[k] = array->extent[axis];
    part.start[k] = box.along[axis].low;
    part.count[k] = interval_length(box.along[axis]);
  }
  bool takes_part = cells->buffer && (!part.writes || share_copy(share_of(array), team->rank) == 0);
  part.data = takes_part ? array_address(cells) : NULL;
  char problem[256];
  return team_agree(
      team->move_part(team, &part, problem, sizeof problem) ||
          fail(error, WEFT_IO, "cannot %s %s: %s", part.writes ? "write" : "read", shown, problem),
      error);
}

typedef struct {
  char target[PATH_MAX], draft[PATH_MAX + 32];
} Names;

static bool begin_file(Names *names, const char *path, const void *header, size_t header_bytes) {
  struct stat old;
  bool exists = realpath(path, names->target) && stat(names->target, &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) errno = EINVAL;
  if (exists && (!S_ISREG(old.st_mode) || access(names->target, W_OK) != 0)) return false;
  if (!exists) snprintf(names->target, sizeof names->target, "%s", path);
  snprintf(names->draft, sizeof names->draft, "%s" DRAFT_PREFIX "XXXXXX", names->target);
  int file = mkostemp(names->draft, O_CLOEXEC);
  if (file < 0) return false;
  bool written =
      fchmod(file, exists ? old.st_mode & 0777 : 0644) == 0 && file_write(file, header, header_bytes);
  return close(file) == 0 && written;
}

bool split_save(const Array *array, bool first_fastest, const char *path, const void *header,
                size_t header_bytes, Error *error) {
  const Team *team = team_in_use();
  Names names = {0};
  Array cells;
  Box box = split_owned(array, team->rank);
  bool ready = new_cells(array, first_fastest, &cells, error);
  if (ready && cells.buffer) ready = array_copy(&cells, (Array[]){split_local(array, &box)}, error);
  if (ready && team->rank == 0 && !begin_file(&names, path, header, header_bytes))
    ready = fail(error, WEFT_IO, "cannot write %s: %s", path, strerror(errno));

  FilePart part = {.path = names.draft, .writes = true, .offset = (int64_t)header_bytes};
  bool saved = team_agree(ready, error) &&
               team_check(team->broadcast(team, names.draft, sizeof names.draft, 0), error) &&
               move_cells(array, first_fastest, part, &cells, path, error) &&
               team_agree(team->rank != 0 || rename(names.draft, names.target) == 0 ||
                              fail(error, WEFT_IO, "cannot write %s: %s", path, strerror(errno)),
                          error);
  if (!saved && team->rank == 0 && *names.draft) unlink(names.draft);
  buffer_release(cells.buffer);
  return saved;
}

bool split_read_cells(const Array *array, bool first_fastest, const char *path, int64_t offset, bool ready,
                      Array *cells, Error *error) {
  *cells = (Array){0};
  return team_agree(ready && new_cells(array, first_fastest, cells, error), error) &&
         move_cells(array, first_fastest, (FilePart){.path = path, .offset = offset}, cells, path, error);
}

bool split_take_cells(const Array *array, const Array *cells, Error *error) {
  Box box = split_owned(array, team_in_use()->rank);
  share_outdate(share_of(array));
  return team_agree(!cells->buffer || array_copy((Array[]){split_local(array, &box)}, cells, error), error);
}
