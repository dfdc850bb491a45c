// Arrays in the public API: the caller's, which are only descriptions, and those that weft allocates.
#include "api/api.h"
#include "base/floats.h"
#include "base/settings.h"
#include "runtime/gpu/gpu.h"
#include "runtime/transfer.h"
#include "split/bulk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(WEFT_MAX_RANK == MAX_RANK && (int)WEFT_F64 == CELL_F64 && (int)WEFT_F32 == CELL_F32 &&
                   (int)WEFT_I64 == CELL_I64 && (int)WEFT_I32 == CELL_I32 && (int)WEFT_U8 == CELL_U8,
               "the public constants are the runtime's");

#define MOST_CELLS (INT64_C(1) << 49)

struct weft_storage {
  Array array;
  weft_array original; // of a mirror; otherwise its rank is 0
};

// ---- Borrowing

// Nothing is checked here, but a bad description stays bad, and is refused where it is used.
weft_array weft_borrow_on(const char *device, void *data, weft_type type, int rank, const int64_t *extent,
                          const int64_t *stride) {
  weft_array array = {.data = data, .type = type, .rank = rank};
  if (device) memcpy(array.device, device, strnlen(device, sizeof array.device - 1));
  uint64_t packed = 1;
  for (int k = (int)min64(rank, MAX_RANK) - 1; k >= 0; k--) {
    array.extent[k] = extent ? extent[k] : -1;
    array.stride[k] = stride ? stride[k] : (int64_t)packed;
    packed *= (uint64_t)array.extent[k];
  }
  return array;
}

weft_array weft_borrow(void *data, weft_type type, int rank, const int64_t *extent, const int64_t *stride) {
  return weft_borrow_on(NULL, data, type, rank, extent, stride);
}

static bool read_shape(Array *array, const weft_array *given, Error *error) {
  if ((unsigned)given->type >= CELL_COUNT)
    return fail(error, WEFT_INVALID, "%d is not a weft_type", given->type);
  if (given->rank < 1 || given->rank > MAX_RANK)
    return fail(error, WEFT_INVALID, "an array has 1 to %d axes, not %d%s", MAX_RANK, given->rank,
                given->rank ? "" : "; has it been freed, or never been made?");
  array->cell = (Cell)given->type;
  array->rank = given->rank;
  array->blocking = (Blocking){0};
  memcpy(array->extent, given->extent, sizeof array->extent);
  for (int k = 0; k < given->rank; k++)
    if (given->extent[k] < 0)
      return fail(error, WEFT_INVALID, "extent[%d] of the array is missing or negative", k);
  return true;
}

static bool is_addressable(const Array *array) {
  int64_t cells = 1, reach;
  for (int k = 0; k < array->rank; k++)
    if (__builtin_mul_overflow(cells, array->extent[k], &cells) || cells > MOST_CELLS ||
        __builtin_mul_overflow(array->extent[k], array->stride[k], &reach) || reach > MOST_CELLS ||
        reach < -MOST_CELLS)
      return false;
  return true;
}

static Device *device_of(const weft_array *given, Device *likely, Error *error) {
  if (likely &&
      (*given->device ? strncmp(given->device, likely->name, sizeof given->device) == 0 : likely->is_host))
    return likely;
  char name[sizeof given->device + 1] = {0};
  return device_open(*given->device ? memcpy(name, given->device, sizeof given->device) : "cpu", error);
}

// The buffer becomes the stretch of memory that the array lies in.
static bool open_borrowed(Operand *operand, const weft_array *given, Device *device, Error *error) {
  Array *array = &operand->array;
  if (!read_shape(array, given, error)) return false;
  memcpy(array->stride, given->stride, sizeof array->stride);
  if (!is_addressable(array))
    return fail(error, WEFT_LIMIT, "the array's extents and strides come to over 2^49 cells");
  array_find_order(array);
  array->buffer = &operand->borrowed;
  array->offset = 0;
  operand->borrowed =
      (Buffer){.device = device, .kind = BUFFER_BORROWED, .data = given->data, .references = 1};

  int64_t lowest, highest, bytes = cell_bytes(array->cell);
  if (!array_span(array, &lowest, &highest)) return true;
  if (!given->data || ((uintptr_t)given->data & (bytes - 1)))
    return fail(error, WEFT_INVALID, "the array's data is NULL, or is not aligned for %s",
                cell_name(array->cell));
  Buffer *buffer = array->buffer;
  array->offset = -lowest;
  buffer->data += lowest * bytes;
  buffer->bytes = (size_t)((highest - lowest + 1) * bytes);
  return device->is_host || (gpu_check_pointer(device, buffer->data, error) &&
                             gpu_check_pointer(device, buffer->data + buffer->bytes - 1, error));
}

bool operand_open(Operand *operand, const weft_array *given, Device *likely, Error *error) {
  if (!given) return fail(error, WEFT_INVALID, "the array is NULL");
  if (!given->storage) {
    Device *device = device_of(given, likely, error);
    return device && open_borrowed(operand, given, device, error);
  }
  const Array *array = &given->storage->array;
  operand->array = *array;
  return (given->rank == array->rank && (Cell)given->type == array->cell &&
          (!given->data || given->data == array_address(array)) &&
          memcmp(given->extent, array->extent, sizeof array->extent) == 0 &&
          memcmp(given->stride, array->stride, sizeof array->stride) == 0) ||
         fail(error, WEFT_INVALID,
              "the description of an array that weft allocated was changed; for a part of it, pin it and "
              "borrow");
}

// ---- Copying

static bool copy(const weft_array *to, const weft_array *from, Error *error) {
  Operand target, source;
  Floats host;
  floats_enter(&host);
  bool done = operand_open(&target, to, NULL, error) && operand_open(&source, from, NULL, error) &&
              array_copy(&target.array, &source.array, error);
  floats_leave(&host);
  return done;
}

weft_status weft_copy(const weft_array *to, const weft_array *from) {
  Error error;
  return api_status(copy(to, from, &error), &error);
}

// ---- Allocating

static bool read_order(Array *array, const int *order, Error *error) {
  static const int first_fastest[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  return array_set_order(array, order ? order : first_fastest, 0, error);
}

// `shape` has its cell type, extents and order.
static bool allocate(weft_array *made, const char *name, Array shape, const Cutting *cutting, Error *error) {
  Setting usual;
  if (!name || !*name) name = setting_get("WEFT_DEVICE", &usual) ? usual.text : "cpu";
  Device *device = device_open(name, error);
  if (!device) return false;
  if (!(cutting ? share_allocate(&shape, cutting, device, NULL, error)
                : array_allocate(&shape, device, error)))
    return false;
  struct weft_storage *storage = malloc(sizeof *storage);
  if (!storage) {
    buffer_release(shape.buffer);
    return fail_memory(error);
  }
  *made = weft_borrow_on(device->name, NULL, (weft_type)shape.cell, shape.rank, shape.extent, shape.stride);
  made->storage = storage;
  *storage = (struct weft_storage){.array = shape};
  memcpy(made->extent, shape.extent, sizeof shape.extent);
  memcpy(made->stride, shape.stride, sizeof shape.stride);
  return true;
}

weft_status weft_allocate(weft_array *array, const char *device, weft_type type, int rank,
                          const int64_t *extent, const int *order) {
  if (!array) return api_refuse("the array is NULL");
  Error error;
  weft_array wanted = weft_borrow(NULL, type, rank, extent, NULL);
  Array shape = {0};
  bool valid = read_shape(&shape, &wanted, &error) && read_order(&shape, order, &error);
  *array = (weft_array){0};
  return api_status(valid && allocate(array, device, shape, NULL, &error), &error);
}

static bool make_mirror(weft_array *mirror, const char *device, const weft_array *original, const int *order,
                        Error *error) {
  Operand source;
  if (!operand_open(&source, original, NULL, error) || (order && !read_order(&source.array, order, error)) ||
      !allocate(mirror, device, source.array, NULL, error))
    return false;
  mirror->storage->original = *original;
  return copy(mirror, original, error);
}

weft_status weft_mirror(weft_array *mirror, const char *device, const weft_array *original,
                        const int *order) {
  if (!mirror) return api_refuse("the mirror is NULL");
  Error error;
  weft_array made = {0};
  bool done = make_mirror(&made, device, original, order, &error);
  if (!done) weft_free(&made);
  *mirror = made;
  return api_status(done, &error);
}

static bool is_mirror(const weft_array *array, Error *error) {
  return (array && array->storage && array->storage->original.rank > 0) ||
         fail(error, WEFT_INVALID, "the array is not a mirror");
}

weft_status weft_push(const weft_array *mirror) {
  Error error;
  return api_status(is_mirror(mirror, &error) && copy(mirror, &mirror->storage->original, &error), &error);
}

weft_status weft_pull(const weft_array *mirror) {
  Error error;
  return api_status(is_mirror(mirror, &error) && copy(&mirror->storage->original, mirror, &error), &error);
}

static bool reorder(weft_array *given, const int *order, int64_t block, Error *error) {
  if (!given || !given->storage || given->data || !order || share_of(&given->storage->array))
    return fail(
        error, WEFT_INVALID,
        "reordering needs an order, and an array that weft allocated and that is neither pinned nor split");
  Array *array = &given->storage->array, moved = *array;
  if (!array_set_order(&moved, order, block, error) || !array_reorder(array, moved, error)) return false;
  memcpy(given->stride, array->stride, sizeof array->stride);
  return true;
}

weft_status weft_reorder(weft_array *array, const int *order, int block) {
  Error error;
  return api_status(reorder(array, order, block, &error), &error);
}

weft_status weft_pin(weft_array *array) {
  if (!array || !array->storage || array->storage->array.blocking.size || share_of(&array->storage->array))
    return api_refuse("only an array that weft allocated, neither blocked nor split, can be pinned");
  array->storage->array.buffer->kind = BUFFER_PINNED;
  array->data = array_address(&array->storage->array);
  return WEFT_OK;
}

void weft_free(weft_array *array) {
  if (!array || !array->storage) return;
  buffer_release(array->storage->array.buffer);
  free(array->storage);
  *array = (weft_array){0};
}

// ---- Split arrays

weft_status weft_use_team(const weft_team *team) {
  Error error;
  return api_status(team_use(team, &error), &error);
}

static bool read_parts(const Array *shape, const int *parts, Cutting *cutting, Error *error) {
  int64_t pitch = 1, size = team_in_use()->size;
  for (int axis = 0; parts && axis < shape->rank && pitch > 0 && pitch <= size; pitch *= parts[axis++])
    cutting[axis] = (Cutting){parts[axis], (int)pitch};
  return (parts && pitch > 0 && size % pitch == 0) ||
         fail(error, WEFT_INVALID,
              "the parts must be at least 1, and their product must divide the %d processes", (int)size);
}

weft_status weft_split(weft_array *array, const char *device, weft_type type, int rank, const int64_t *extent,
                       const int *order, const int *parts) {
  if (!array || !team_in_use()) return api_refuse("the array is NULL, or weft_use_team has not been called");
  Error error;
  weft_array wanted = weft_borrow(NULL, type, rank, extent, NULL);
  Array shape = {0};
  Cutting cutting[MAX_RANK] = {0};
  *array = (weft_array){0};
  bool made = read_shape(&shape, &wanted, &error) && read_order(&shape, order, &error) &&
              read_parts(&shape, parts, cutting, &error) && allocate(array, device, shape, cutting, &error);
  if (team_agree(made, &error)) return WEFT_OK;
  weft_free(array);
  return api_report(&error);
}

weft_status weft_share(const weft_array *array, weft_array *share, int64_t *start) {
  if (!array || !share || !start || !array->storage || !share_of(&array->storage->array))
    return api_refuse("only a split array has a share, and it needs room for its description");
  Share *held = share_of(&array->storage->array);
  Box box = share_owned(held, team_in_use()->rank);
  Array mine = holder_part(&held->local, &box);
  held->lent = true;
  mine.buffer->kind = BUFFER_PINNED;
  for (int axis = 0; axis < mine.rank; axis++) start[axis] = box.along[axis].low;
  *share = weft_borrow_on(mine.buffer->device->name, array_address(&mine), array->type, mine.rank,
                          mine.extent, mine.stride);
  return WEFT_OK;
}
