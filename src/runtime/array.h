// Memory on a device, and strided arrays over it.
#pragma once

#include "base/error.h"
#include "base/number.h"
#include "passes/passes.h"

#include <stdatomic.h>

typedef struct Device Device;
typedef struct Queue Queue;

typedef enum {
  BUFFER_OWNED,    // weft's own: `data` may be exchanged for a shadow's at any launch
  BUFFER_SCRATCH,  // the same, for a temp or shadow: from the device's pool, and valid on one queue
  BUFFER_SPLIT,    // has no data: each process holds a share (split/share.h)
  BUFFER_PINNED,   // weft's own, but the host program has its address, so it never moves
  BUFFER_BORROWED, // the host program's: it never moves, and cells outside the array are not ours to touch
} BufferKind;

typedef struct {
  Device *device;
  Queue *queue; // of scratch
  BufferKind kind;
  char *data;
  size_t bytes;
  int64_t cells; // of the field that it was made for, or 0: a view with as many is the whole field
  atomic_int references;
  struct Share *share; // if it is split
} Buffer;

// One axis may be stored in blocks. Its subscript s is then cell t = start + s * step, which is at
// t % size * (the axis's stride) + t / size * (this stride).
typedef struct {
  int64_t size; // a power of two, or 0 if the array is plain
  int axis;
  int place; // for array_lay_out: how many of the array's axes are faster than the blocks
  int64_t stride, start, step;
} Blocking;

// A view is another Array over the same buffer. Copying the struct takes no reference.
typedef struct {
  Buffer *buffer;
  int64_t offset; // in cells, from the buffer's data to subscript zero
  Cell cell;
  int rank;
  uint8_t order[MAX_RANK]; // its axes, fastest first
  int64_t extent[MAX_RANK];
  int64_t stride[MAX_RANK]; // in cells; may be negative
  // Only plan_run, array_copy, array_fill and the functions below take one that is not plain.
  Blocking blocking;
} Array;

Buffer *buffer_new(Device *device, size_t bytes, Error *error);   // zeroed
Buffer *buffer_scratch(Queue *queue, size_t bytes, Error *error); // not zeroed
void buffer_retain(Buffer *buffer);
void buffer_release(Buffer *buffer);

// The host program may lend memory twice, or lend back what weft has pinned.
static inline bool buffers_may_overlap(const Buffer *a, const Buffer *b) {
  return a == b || (a->kind >= BUFFER_PINNED && b->kind >= BUFFER_PINNED);
}

// Sets the strides and offset of a new array from its cell, rank, order and extents, padded for alignment and
// against cache aliasing, and gives the bytes that its buffer needs. Fails if that overflows.
bool array_lay_out(Array *array, size_t *bytes, Error *error);

int64_t array_stored_cells(const Array *array);                  // with those that fill its last block
bool array_allocate(Array *array, Device *device, Error *error); // lays it out in a new, zeroed buffer
bool array_scratch(Array *array, Queue *queue, Error *error);    // or in scratch, which is not zeroed

// Sets its order from a list of its axes, the fastest first. With a `block` other than 0 one axis comes
// twice: within a block of that many cells, and then from block to block.
bool array_set_order(Array *array, const int *axes, int64_t block, Error *error);

static inline char *array_address(const Array *array) {
  return array->buffer->data + array->offset * cell_bytes(array->cell);
}

// One of a run of cells in the host's memory, as a value of its type in the IR.
static inline Word cell_read(const void *cells, Cell cell, int64_t i) {
  switch (cell) {
  case CELL_F32: return word_f32(((const float *)cells)[i]);
  case CELL_I32: return (Word){.i = ((const int32_t *)cells)[i]};
  case CELL_U8: return (Word){.i = ((const uint8_t *)cells)[i]};
  default: return ((const Word *)cells)[i];
  }
}

static inline Word cell_read_wide(const void *cells, Cell cell, int64_t i) { // any float as an f64
  Word value = cell_read(cells, cell, i);
  return cell == CELL_F32 ? (Word){.f64 = value.f32} : value;
}

static inline void cell_write(void *cells, Cell cell, int64_t i, Word value) {
  switch (cell) {
  case CELL_F32: ((float *)cells)[i] = value.f32; break;
  case CELL_I32: ((int32_t *)cells)[i] = (int32_t)value.i; break;
  case CELL_U8: ((uint8_t *)cells)[i] = (uint8_t)value.i; break;
  default: ((Word *)cells)[i] = value;
  }
}

// Counted from the start of the buffer.
static inline int64_t array_cell(const Array *array, const int64_t *subscript) {
  const Blocking *b = &array->blocking;
  int64_t cell = array->offset;
  for (int axis = 0; axis < array->rank; axis++) {
    int64_t t = subscript[axis];
    if (b->size && axis == b->axis) {
      t = b->start + t * b->step;
      cell += t / b->size * b->stride;
      t %= b->size;
    }
    cell += t * array->stride[axis];
  }
  return cell;
}

// Keeps `count` cells along the axis. The result is plain if those lie evenly spaced.
Array array_slice(Array array, int axis, int64_t start, int64_t step, int64_t count);
void array_append_axis(Array *array, int64_t extent, int64_t stride);
// The plain array of the blocks that a blocked one lies in, from the first, with one more axis to count them.
Array array_unblocked(const Array *blocked);

// The lowest and highest cell that the array touches, counted from `offset`. Of a blocked array it takes
// whole blocks. False if the array is empty.
bool array_span(const Array *array, int64_t *lowest, int64_t *highest);

// The arguments of flattened code, from those of the function that was flattened.
void bindings_pack(const Bindings *bindings, const Word *arguments, Word *packed);
