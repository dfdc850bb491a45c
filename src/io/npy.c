// NumPy's .npy format: a magic string, a version, the length of a header, the header, and packed cells. The
// header is a Python dictionary, such as {'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), }.
#include "base/file.h"
#include "io/io.h"
#include "io/output.h"
#include "runtime/transfer.h"
#include "split/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "\x93NUMPY"
#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

enum { MAGIC_BYTES = 6, DATA_ALIGNMENT = 64, MAX_HEADER_BYTES = 1 << 20 };

static const struct {
  const char *code, *name;
} numpy_types[CELL_COUNT] = {
    [CELL_F64] = {"f8", "float64"}, [CELL_F32] = {"f4", "float32"}, [CELL_I64] = {"i8", "int64"},
    [CELL_I32] = {"i4", "int32"},   [CELL_U8] = {"u1", "uint8"},
};

// ---- Saving

static size_t write_header(char header[static 512], const Array *array, bool fortran_order) {
  enum { PREAMBLE = MAGIC_BYTES + 4 };
  char *end = header + PREAMBLE;
  end += sprintf(end, "{'descr': '%c%s', 'fortran_order': %s, 'shape': (",
                 array->cell == CELL_U8 ? '|' : NATIVE_ORDER, numpy_types[array->cell].code,
                 fortran_order ? "True" : "False");
  for (int k = 0; k < array->rank; k++) end += sprintf(end, "%s%" PRId64, k ? ", " : "", array->extent[k]);
  end = stpcpy(end, array->rank == 1 ? ",), }" : "), }");
  while ((end + 1 - header) % DATA_ALIGNMENT != 0) *end++ = ' ';
  *end++ = '\n';

  size_t length = (size_t)(end - header) - PREAMBLE;
  const unsigned char version_and_length[] = {1, 0, length & 0xff, length >> 8};
  memcpy(mempcpy(header, MAGIC, MAGIC_BYTES), version_and_length, sizeof version_and_length);
  return PREAMBLE + length;
}

static size_t data_bytes(const Array *array) { return (size_t)array_cells(array) * cell_bytes(array->cell); }

bool npy_save(const Array *array, const char *path, Error *error) {
  bool fortran_order = array->rank > 1 && llabs(array->stride[0]) < llabs(array->stride[array->rank - 1]);
  char header[512];
  size_t header_bytes = write_header(header, array, fortran_order);
  if (share_of(array)) return split_save(array, fortran_order, path, header, header_bytes, error);
  Array cells;
  if (!array_new_packed(&cells, array, array->cell, fortran_order, error)) return false;
  struct iovec parts[] = {{header, header_bytes}, {array_address(&cells), data_bytes(&cells)}};
  bool done = array_copy(&cells, array, error) && output_write(path, parts, 2, error);
  buffer_release(cells.buffer);
  return done;
}

// ---- The header

typedef struct {
  char type[32]; // empty for a structured type
  bool fortran_order;
  int rank; // may be above MAX_RANK
  int64_t extent[MAX_RANK];
} Header;

static bool accept(const char **at, const char *token) {
  *at += strspn(*at, " \t\r\n");
  if (strncmp(*at, token, strlen(token)) != 0) return false;
  *at += strlen(token);
  return true;
}

static bool parse_string(const char **at, char *text, size_t room) {
  if (!accept(at, "'") && !accept(at, "\"")) return false;
  const char *end = strchr(*at, (*at)[-1]);
  if (!end) return false;
  snprintf(text, room, "%.*s", (int)(end - *at), *at);
  *at = end + 1;
  return true;
}

static bool parse_shape(const char **at, Header *header) {
  if (!accept(at, "(")) return false;
  for (header->rank = 0; !accept(at, ")"); header->rank++) {
    if (**at < '0' || **at > '9') return false;
    char *end;
    int64_t extent = strtoll(*at, &end, 10);
    if (header->rank < MAX_RANK) header->extent[header->rank] = extent;
    *at = end;
    accept(at, "L"); // Python 2's long integers
    accept(at, ",");
  }
  return true;
}

static bool parse_header(const char *at, Header *header) {
  bool has_type = false, has_order = false, has_shape = false;
  if (!accept(&at, "{")) return false;
  while (!accept(&at, "}")) {
    char key[16];
    if (!parse_string(&at, key, sizeof key) || !accept(&at, ":")) return false;
    bool parsed = false;
    if (strcmp(key, "descr") == 0) {
      if (accept(&at, "[")) return true;
      parsed = has_type = parse_string(&at, header->type, sizeof header->type) && *header->type;
    } else if (strcmp(key, "fortran_order") == 0) {
      header->fortran_order = accept(&at, "True");
      parsed = has_order = header->fortran_order || accept(&at, "False");
    } else if (strcmp(key, "shape") == 0) {
      parsed = has_shape = parse_shape(&at, header);
    }
    if (!parsed) return false;
    accept(&at, ",");
  }
  return has_type && has_order && has_shape;
}

// ---- Loading

typedef struct {
  int file;
  const char *path;
  Error *error;
} Input;

static bool read_exactly(const Input *in, void *data, size_t bytes, const char *part) {
  ssize_t got = file_read(in->file, data, bytes);
  if (got < 0) return fail(in->error, WEFT_IO, "cannot read %s: %s", in->path, strerror(errno));
  return (size_t)got == bytes ||
         fail(in->error, WEFT_IO, "%s is truncated: its %s has %zd of %zu bytes", in->path, part, got, bytes);
}

static bool read_header_length(const Input *in, uint32_t *length) {
  unsigned char start[MAGIC_BYTES + 2], digits[4] = {0};
  if (!read_exactly(in, start, sizeof start, "signature")) return false;
  if (memcmp(start, "PK", 2) == 0)
    return fail(in->error, WEFT_IO, "%s is a .npz or zip archive, not a .npy file: unpack it first",
                in->path);
  if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
    return fail(in->error, WEFT_IO, "%s is not a .npy file", in->path);
  int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
  if (major < 1 || major > 3)
    return fail(in->error, WEFT_IO, "%s has version %d.%d of the .npy format; weft reads 1 to 3", in->path,
                major, minor);
  if (!read_exactly(in, digits, major == 1 ? 2 : 4, "header length")) return false;
  *length = digits[0] | digits[1] << 8 | digits[2] << 16 | (uint32_t)digits[3] << 24;
  return *length <= MAX_HEADER_BYTES || fail(in->error, WEFT_IO, "%s has a damaged header", in->path);
}

static bool read_header(const Input *in, Header *header) {
  uint32_t length = 0;
  if (!read_header_length(in, &length)) return false;
  char *text = calloc(length + 1, 1);
  if (!text) return fail_memory(in->error);
  bool done = read_exactly(in, text, length, "header") &&
              (parse_header(text, header) || fail(in->error, WEFT_IO, "%s has a damaged header", in->path));
  free(text);
  return done;
}

static bool check_header(const Input *in, const Header *header, const Array *array) {
  const char *code = header->type + (*header->type && strchr("<>|=", *header->type));
  if (strcmp(code, numpy_types[array->cell].code) != 0) {
    const char *held = *code ? header->type : "records";
    for (Cell cell = 0; cell < CELL_COUNT; cell++)
      if (strcmp(code, numpy_types[cell].code) == 0) held = cell_name(cell);
    return fail(in->error, WEFT_INVALID,
                "%s holds %s, but the field's type is %s; save it with .astype('%s')", in->path, held,
                cell_name(array->cell), numpy_types[array->cell].name);
  }
  if (header->rank > MAX_RANK)
    return fail(in->error, WEFT_INVALID, "%s has a shape of %d axes, but the field has %d", in->path,
                header->rank, array->rank);
  if (header->rank != array->rank || memcmp(header->extent, array->extent, (size_t)array->rank * 8) != 0)
    return fail(in->error, WEFT_INVALID, "the shape in %s is %s, but the field's is %s", in->path,
                shape_text(header->rank, header->extent).text, shape_text(array->rank, array->extent).text);
  return true;
}

static void swap_bytes(const Array *cells) {
  void *data = array_address(cells);
  int64_t count = array_cells(cells);
  if (cell_bytes(cells->cell) == 8)
    for (uint64_t *cell = data; count > 0; count--, cell++) *cell = __builtin_bswap64(*cell);
  else if (cell_bytes(cells->cell) == 4)
    for (uint32_t *cell = data; count > 0; count--, cell++) *cell = __builtin_bswap32(*cell);
}

static bool is_swapped(const Header *header) { return *header->type == (NATIVE_ORDER == '<' ? '>' : '<'); }

static bool load(const Input *in, const Array *array) {
  Header header = {0};
  Array cells;
  if (!read_header(in, &header) || !check_header(in, &header, array) ||
      !array_new_packed(&cells, array, array->cell, header.fortran_order, in->error))
    return false;
  bool done = read_exactly(in, array_address(&cells), data_bytes(&cells), "data");
  if (done && is_swapped(&header)) swap_bytes(&cells);
  done = done && array_copy(array, &cells, in->error);
  buffer_release(cells.buffer);
  return done;
}

static bool load_split(const Input *in, const Array *array) {
  Header header = {0};
  bool ready = in->file >= 0 && read_header(in, &header) && check_header(in, &header, array);
  off_t start = ready ? lseek(in->file, 0, SEEK_CUR) : 0,
        held = ready ? lseek(in->file, 0, SEEK_END) - start : 0;
  if (ready && (size_t)held < data_bytes(array))
    ready = fail(in->error, WEFT_IO, "%s is truncated: its data has %zd of %zu bytes", in->path,
                 (ssize_t)held, data_bytes(array));
  Array cells;
  bool done = split_read_cells(array, header.fortran_order, in->path, start, ready, &cells, in->error);
  if (done && cells.buffer && is_swapped(&header)) swap_bytes(&cells);
  done = done && split_take_cells(array, &cells, in->error);
  buffer_release(cells.buffer);
  return done;
}

bool npy_load(const Array *array, const char *path, Error *error) {
  Input in = {open(path, O_RDONLY | O_CLOEXEC), path, error};
  if (in.file < 0) fail(error, WEFT_IO, "cannot read %s: %s", path, strerror(errno));
  bool done = share_of(array) ? load_split(&in, array) : in.file >= 0 && load(&in, array);
  if (in.file >= 0) close(in.file);
  return done;
}
