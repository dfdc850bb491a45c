#include "split/file.h"

#include "base/file.h"
#include "runtime/transfer.h"
#include "split/bulk.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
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

static bool cannot_write(const char *path, Error *error) {
  return fail(error, WEFT_IO, "cannot write %s: %s", path, strerror(errno));
}

static bool begin_file(Replacement *replacement, const char *path) {
  struct stat old;
  if (stat(path, &old) != 0) return replacement_begin(replacement, path, NULL);
  if (!S_ISREG(old.st_mode)) return errno = EINVAL, false;
  return access(path, W_OK) == 0 && replacement_begin(replacement, path, &old);
}

bool split_save(const Array *array, bool first_fastest, const char *path, const void *header,
                size_t header_bytes, Error *error) {
  const Team *team = team_in_use();
  Array cells;
  Box box = split_owned(array, team->rank);
  bool ready = new_cells(array, first_fastest, &cells, error);
  if (ready && cells.buffer) ready = array_copy(&cells, (Array[]){split_local(array, &box)}, error);

  Replacement file; // in the first process
  char draft[PATH_MAX + sizeof file.draft.name] = "";
  bool is_begun = ready && team->rank == 0 && begin_file(&file, path);
  if (is_begun) snprintf(draft, sizeof draft, "%.*s%s", file.folder_length, file.target, file.draft.name);
  if (ready && team->rank == 0)
    ready = (is_begun && file_write(file.draft.file, header, header_bytes)) || cannot_write(path, error);

  FilePart part = {.path = draft, .writes = true, .offset = (int64_t)header_bytes};
  bool written = team_agree(ready, error) &&
                 team_check(team->broadcast(team, draft, sizeof draft, 0), error) &&
                 move_cells(array, first_fastest, part, &cells, path, error);
  buffer_release(cells.buffer);
  bool published = !is_begun || replacement_end(&file, written);
  return written && team_agree(published || cannot_write(path, error), error);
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
