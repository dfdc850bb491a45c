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
  BUFFER_PINNED,   // weft's own, but the host program has its address, so it never moves
  BUFFER_BORROWED, // the host program's: it never moves, and cells outside the array are not ours to touch
} BufferKind;

typedef struct {
  Device *device;
  Queue *queue; // of scratch
  BufferKind kind;
  char *data;
  size_t bytes;
  atomic_int references;
} Buffer;

// A view is another Array over the same buffer. Copying the struct takes no reference.
typedef struct {
  Buffer *buffer;
  int64_t offset; // in cells, from the buffer's data to subscript zero
  Cell cell;
  int rank;
  uint8_t order[MAX_RANK]; // its axes, fastest first
  int64_t extent[MAX_RANK];
  int64_t stride[MAX_RANK]; // in cells; may be negative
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

static inline char *array_address(const Array *array) {
  return array->buffer->data + array->offset * cell_bytes(array->cell);
}

// The lowest and highest cell that the array touches, counted from subscript zero. False if it is empty.
bool array_span(const Array *array, int64_t *lowest, int64_t *highest);

// The arguments of flattened code, from those of the function that was flattened.
void bindings_pack(const Bindings *bindings, const Word *arguments, Word *packed);
