// Any copy comes down to three simple ones: on one device, between a device and the host in one layout, and
// to or from integers of another type in one layout. Packed temporary arrays join them up.
#include "runtime/transfer.h"

#include "base/floats.h"
#include "base/forked.h"
#include "runtime/blocked.h"
#include "schedule/overlap.h"
#include "split/bulk.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 64 << 20 }; // the most that a transfer stages on a device

// ---- Packed arrays

static Device *device_of(const Array *array) { return array->buffer->device; }
static bool on_host(const Array *array) { return device_of(array)->is_host; }
static size_t packed_bytes(const Array *array) {
  return (size_t)array_cells(array) * cell_bytes(array->cell);
}

// An axis along which the address does not move counts as the slowest.
static int64_t pace(const Array *array, int axis) {
  return array->stride[axis] == 0 ? INT64_MAX : 2 * llabs(array->stride[axis]) + (array->extent[axis] == 1);
}

void array_find_order(Array *array) {
  for (int axis = 0; axis < array->rank; axis++) {
    int k = axis;
    for (; k > 0 && pace(array, array->order[k - 1]) > pace(array, axis); k--)
      array->order[k] = array->order[k - 1];
    array->order[k] = (uint8_t)axis;
  }
}

Array array_packed(Array array, Cell cell) {
  uint64_t stride = 1;
  for (int k = 0; k < array.rank; k++) {
    array.stride[array.order[k]] = (int64_t)stride;
    stride *= (uint64_t)array.extent[array.order[k]];
  }
  array.buffer = NULL;
  array.offset = 0;
  array.blocking = (Blocking){0};
  array.cell = cell;
  return array;
}

static Array packed_from_one_end(Array array, Cell cell, bool first_fastest) {
  for (int k = 0; k < array.rank; k++) array.order[k] = (uint8_t)(first_fastest ? k : array.rank - 1 - k);
  return array_packed(array, cell);
}

static bool same_strides(const Array *a, const Array *b) {
  for (int k = 0; k < a->rank; k++)
    if (a->extent[k] > 1 && a->stride[k] != b->stride[k]) return false;
  return true;
}

// A NULL device is the host.
static bool allocate(Array *array, Device *device, Error *error) {
  if (!device && !(device = cpu_open(error))) return false;
  array->buffer = buffer_new(device, packed_bytes(array), error);
  return array->buffer != NULL;
}

static void release(const Array *array) {
  if (array->buffer) buffer_release(array->buffer);
}

bool array_new_packed(Array *array, const Array *like, Cell cell, bool first_fastest, Error *error) {
  *array = packed_from_one_end(*like, cell, first_fastest);
  return allocate(array, NULL, error);
}

bool array_over_host(Array *array, Buffer *buffer, void *data, Cell cell, int rank, const int64_t *extent,
                     bool first_fastest, Error *error) {
  Array shape = {.rank = rank};
  for (int k = 0; k < rank; k++) shape.extent[k] = extent[k];
  *array = packed_from_one_end(shape, cell, first_fastest);
  *buffer = (Buffer){cpu_open(error), .kind = BUFFER_BORROWED, .data = data, .bytes = packed_bytes(array),
                     .references = 1};
  array->buffer = buffer;
  return buffer->device != NULL;
}

// ---- One cell type, no overlap

// From its lowest cell to its highest, with all between.
static Array as_one_row(Array array) {
  int64_t lowest, highest;
  array_span(&array, &lowest, &highest);
  return (Array){array.buffer, array.offset + lowest, array.cell, 1, .extent = {highest - lowest + 1},
                 .stride = {1}};
}

// One long row is quicker than many, even with their padding.
static bool are_one_row(const Array *to, const Array *from) {
  return to->rank > 1 && array_is_whole(to) && (!from || (array_is_whole(from) && same_strides(to, from)));
}

// Copies on the device that holds both arrays or, with no `from`, fills. They are plain.
static bool begin_plain(const Array *to, const Array *from, Word value, Error *error) {
  if (are_one_row(to, from))
    return begin_plain((Array[]){as_one_row(*to)}, from ? (Array[]){as_one_row(*from)} : NULL, value, error);
  Device *device = device_of(to);
  if (device->is_host) {
    from ? host_copy(to, from) : host_fill(to, value);
    return true;
  }
  Queue *queue = device->ops->queue_new(device, error);
  if (!queue) return false;
  bool begun = from ? device->ops->copy(queue, to, from, error) : device->ops->fill(queue, to, value, error);
  begun = begun && device->ops->finish(queue, error);
  device->ops->queue_free(queue);
  return begun;
}

static bool write_on_device(const Array *to, const Array *from, Word value, bool waits, Error *error) {
  Device *device = device_of(to);
  waits |= device->ops->has_streams && device->ops->has_streams(device);
  bool is_blocked = to->blocking.size || (from && from->blocking.size);
  return (!waits || device->ops->wait(device, error)) &&
         (is_blocked ? write_in_pieces(to, from, value, begin_plain, error)
                     : begin_plain(to, from, value, error)) &&
         (!waits || device->ops->wait(device, error));
}

static bool copy_locally(const Array *to, const Array *from, Error *error) {
  return write_on_device(to, from, (Word){0}, true, error);
}

static bool send_packed(const Array *to, const Array *from, Error *error) {
  Device *device = device_of(on_host(to) ? from : to);
  return (on_host(to) ? device->ops->download : device->ops->upload)(
      device, array_address(to), array_address(from), packed_bytes(to), error);
}

static bool cross(const Array *to, const Array *from, Error *error);

static bool cross_in_halves(const Array *to, const Array *from, const uint8_t *order, Error *error) {
  int k = to->rank - 1;
  while (to->extent[order[k]] == 1) k--;
  int axis = order[k];
  int64_t half = to->extent[axis] / 2;
  Array to_part = *to, from_part = *from;
  to_part.extent[axis] = from_part.extent[axis] = half;
  if (!cross(&to_part, &from_part, error)) return false;
  to_part.extent[axis] = from_part.extent[axis] = to->extent[axis] - half;
  to_part.offset += half * to->stride[axis];
  from_part.offset += half * from->stride[axis];
  return cross(&to_part, &from_part, error);
}

// Between the host and a device. What travels is packed in the host's order, since a device reorders faster.
static bool cross(const Array *to, const Array *from, Error *error) {
  if (are_one_row(to, from))
    return send_packed((Array[]){as_one_row(*to)}, (Array[]){as_one_row(*from)}, error);
  Array host_side = on_host(to) ? *to : *from;
  array_find_order(&host_side);
  Array sent = array_packed(host_side, to->cell), received = sent;
  bool packs = !same_strides(from, &sent), unpacks = !same_strides(to, &sent);
  if ((packs || unpacks) && packed_bytes(to) > PIECE_BYTES)
    return cross_in_halves(to, from, sent.order, error);

  bool done = (!packs || (allocate(&sent, device_of(from), error) && copy_locally(&sent, from, error))) &&
              (!unpacks || allocate(&received, device_of(to), error)) &&
              send_packed(unpacks ? &received : to, packs ? &sent : from, error) &&
              (!unpacks || copy_locally(to, &received, error));
  release(&sent);
  release(&received);
  return done;
}

// ---- One cell type

static bool share_memory(const Array *a, const Array *b) {
  return device_of(a) == device_of(b) || (on_host(a) && on_host(b));
}

static bool spans_overlap(const Array *a, const Array *b) { return arrays_are_near(a, b, &(int64_t){0}); }

// Whether one device can do it in one go.
static bool is_direct(const Array *to, const Array *from) {
  bool is_alike = to->cell == from->cell || (cell_is_float(to->cell) && cell_is_float(from->cell));
  return is_alike && share_memory(to, from) && !spans_overlap(to, from);
}

static bool copy_alike(const Array *to, const Array *from, Error *error);

static bool copy_piece(const Array *to, const Array *from, Word unused, Error *error) {
  (void)unused;
  return copy_alike(to, from, error);
}

static bool copy_alike(const Array *to, const Array *from, Error *error) {
  if (is_direct(to, from)) return copy_locally(to, from, error);
  bool blocked = to->blocking.size || from->blocking.size, local = share_memory(to, from);
  if (blocked && !local) return write_in_pieces(to, from, (Word){0}, copy_piece, error);
  if (local && !blocked && array_address(to) == array_address(from) && same_strides(to, from)) return true;
  if (on_host(to) != on_host(from)) return cross(to, from, error);

  Array between = array_packed(*to, to->cell);
  bool done = allocate(&between, local ? device_of(to) : NULL, error) && copy_alike(&between, from, error) &&
              copy_alike(to, &between, error);
  release(&between);
  return done;
}

// ---- Conversion

// Turns an f64 or an integer into a value of ir_cell_type(cell), if a cell can hold it.
static inline bool fit(Word *value, bool is_float, Cell cell) {
  if (cell_is_float(cell)) {
    double number = is_float ? value->f64 : (double)value->i;
    *value = (Word){0};
    if (cell == CELL_F32)
      value->f32 = (float)number;
    else
      value->f64 = number;
    return true;
  }
  int64_t integer = value->i;
  if (is_float) {
    if (!isgreaterequal(value->f64, -0x1p63) || !isless(value->f64, 0x1p63)) return false;
    integer = (int64_t)value->f64;
    if ((double)integer != value->f64) return false;
  }
  if (integer != (cell == CELL_I32 ? (int32_t)integer : cell == CELL_U8 ? (uint8_t)integer : integer))
    return false;
  value->i = integer;
  return true;
}

static bool fail_to_fit(Word value, bool is_float, Cell cell, Error *error) {
  if (!is_float)
    return fail(error, WEFT_INVALID, "%" PRId64 " does not fit in a field of %s", value.i, cell_name(cell));
  return fail(error, WEFT_INVALID, "%.17g does not fit in a field of %s", value.f64, cell_name(cell));
}

// The cells are adjoining. Returns the index of the first that does not fit, or else their count.
static int64_t convert_run(void *to, Cell to_cell, const void *from, Cell from_cell, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    Word value = cell_read_wide(from, from_cell, i);
    if (!fit(&value, cell_is_float(from_cell), to_cell)) return i;
    cell_write(to, to_cell, i, value);
  }
  return count;
}

// The address of a cell, given its place in a walk over `shape` in that array's order.
static char *cell_in_walk(const Array *array, const Array *shape, int64_t place) {
  int64_t offset = 0;
  for (int k = 0; k < shape->rank; k++) {
    int axis = shape->order[k];
    offset += place % shape->extent[axis] * array->stride[axis];
    place /= shape->extent[axis];
  }
  return (char *)array_address(array) + offset * cell_bytes(array->cell);
}

// How many cells adjoin from the start of a walk over `shape`.
static int64_t run_length(const Array *array, const Array *shape) {
  int64_t cells = 1;
  for (int k = 0; k < shape->rank; k++) {
    int axis = shape->order[k];
    if (shape->extent[axis] > 1 && array->stride[axis] != cells) break;
    cells *= shape->extent[axis];
  }
  return cells;
}

// Both are on the host.
static bool convert(const Array *to, const Array *from, Error *error) {
  if (cell_is_float(to->cell) && cell_is_float(from->cell)) return copy_locally(to, from, error);
  const int64_t longest = 1 << 14, cells = array_cells(to);
  int64_t run = min64(run_length(to, from), run_length(from, from));
  int64_t pieces = ceil_div(run, longest), misfit = cells;
#pragma omp parallel reduction(min : misfit) if (cells > 1 << 16 && !was_forked())
  {
    Floats host;
    floats_enter(&host);
#pragma omp for nowait
    for (int64_t piece = 0; piece < cells / run * pieces; piece++) {
      int64_t skipped = piece % pieces * longest, first = piece / pieces * run + skipped;
      int64_t count = min64(longest, run - skipped);
      int64_t done = convert_run(cell_in_walk(to, from, first), to->cell, cell_in_walk(from, from, first),
                                 from->cell, count);
      if (done < count) misfit = min64(misfit, first + done);
    }
    floats_leave(&host);
  }
  return misfit == cells || fail_to_fit(cell_read_wide(cell_in_walk(from, from, misfit), from->cell, 0),
                                        cell_is_float(from->cell), to->cell, error);
}

// Whether `convert` can take it as it is, and not be slowed by short runs.
static bool has_long_runs(const Array *array, const Array *shape) {
  return on_host(array) && !array->blocking.size && run_length(array, shape) >= min64(array_cells(array), 32);
}

static bool copy_converting(const Array *to, const Array *from, Error *error) {
  Array before = array_packed(*from, from->cell), after = array_packed(*from, to->cell);
  const Array *source = has_long_runs(from, from) ? from : &before;
  bool done = source == from || (allocate(&before, NULL, error) && copy_alike(&before, from, error));
  // Any number fits a float, so that no failure can leave the target half written.
  bool direct = done && cell_is_float(to->cell) && has_long_runs(to, from) && !spans_overlap(to, source);
  done = done && (direct || allocate(&after, NULL, error)) && convert(direct ? to : &after, source, error);
  release(&before);
  done = done && (direct || copy_alike(to, &after, error));
  release(&after);
  return done;
}

// ---- Entry points

ShapeText shape_text(int rank, const int64_t *extent) {
  ShapeText shape = {"a scalar"};
  for (int k = 0, length = 0; k < rank; k++)
    length +=
        snprintf(shape.text + length, sizeof shape.text - length, "%s%" PRId64, k ? " x " : "", extent[k]);
  return shape;
}

static bool copy(const Array *to, const Array *from, bool waits, Error *error) {
  if (to->rank != from->rank || memcmp(to->extent, from->extent, (size_t)to->rank * sizeof *to->extent) != 0)
    return fail(error, WEFT_INVALID, "the shapes differ: cannot copy %s into %s",
                shape_text(from->rank, from->extent).text, shape_text(to->rank, to->extent).text);
  if (array_cells(to) == 0) return true;
  if (share_of(to) || share_of(from)) return split_copy(to, from, error);
  if (is_direct(to, from)) return write_on_device(to, from, (Word){0}, waits, error);
  return to->cell == from->cell ? copy_alike(to, from, error) : copy_converting(to, from, error);
}

static bool fill(const Array *to, Word value, bool is_float, bool waits, Error *error) {
  if (share_of(to)) return split_fill(to, value, is_float, error);
  if (!fit(&value, is_float, to->cell)) return fail_to_fit(value, is_float, to->cell, error);
  return array_cells(to) == 0 || write_on_device(to, NULL, value, waits, error);
}

bool array_copy(const Array *to, const Array *from, Error *error) { return copy(to, from, true, error); }
bool array_copy_soon(const Array *to, const Array *from, Error *error) {
  return copy(to, from, false, error);
}

bool array_fill(const Array *to, Word value, bool is_float, Error *error) {
  return fill(to, value, is_float, true, error);
}

bool array_fill_soon(const Array *to, Word value, bool is_float, Error *error) {
  return fill(to, value, is_float, false, error);
}

// Fresh pages cost more than the copy does. So the new memory comes from the device's pool and the old goes
// there, where the next field of that size finds it.
bool array_reorder(Array *array, Array shape, Error *error) {
  Buffer *old = array->buffer;
  size_t bytes;
  Queue *queue =
      array_lay_out(&shape, &bytes, error) ? old->device->ops->queue_new(old->device, error) : NULL;
  if (!queue) return false;
  shape.buffer = buffer_scratch(queue, bytes, error);
  if (shape.buffer) shape.buffer->cells = array_stored_cells(&shape);
  bool moved = shape.buffer && array_copy(&shape, array, error);
  if (moved) {
    Buffer fresh = *shape.buffer;
    shape.buffer->data = old->data;
    shape.buffer->bytes = old->bytes;
    old->data = fresh.data;
    old->bytes = fresh.bytes;
    old->cells = fresh.cells;
    *array = shape;
    array->buffer = old;
  }
  buffer_release(shape.buffer);
  old->device->ops->queue_free(queue);
  return moved;
}
