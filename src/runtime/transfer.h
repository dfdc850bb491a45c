// Bulk operations on arrays outside kernels: any orders, strides, cell types and devices.
#pragma once

#include "runtime/device.h"

static inline int64_t array_cells(const Array *array) {
  uint64_t cells = 1; // only an empty array's extents can overflow
  for (int k = 0; k < array->rank; k++) cells *= (uint64_t)array->extent[k];
  return (int64_t)cells;
}

// Whether it is all of a field that only weft can reach, so that whatever lies between its rows is padding.
static inline bool array_is_whole(const Array *array) {
  return array->buffer->kind <= BUFFER_SCRATCH && array->buffer->cells == array_cells(array);
}

typedef struct {
  char text[MAX_RANK * 24];
} ShapeText;

ShapeText shape_text(int rank, const int64_t *extent); // "4 x 3"

// Sets `order` from the strides.
void array_find_order(Array *array);

Array array_packed(Array array, Cell cell); // its shape and order, with no gaps and as yet no buffer

// An array over the host's memory, packed with its first or its last axis fastest. The caller keeps `buffer`,
// which is set here and needs no release, for as long as the array.
bool array_over_host(Array *array, Buffer *buffer, void *data, Cell cell, int rank, const int64_t *extent,
                     bool first_fastest, Error *error);

// A new array on the host with the shape of `like`, packed in the same two ways. The caller releases its
// buffer.
bool array_new_packed(Array *array, const Array *like, Cell cell, bool first_fastest, Error *error);

// Both are ordered after all earlier work on the arrays' devices, and are done when they return.
//
// The shapes must agree; the arrays may overlap. A value that `to` cannot hold exactly in an integer cell is
// WEFT_INVALID, and then nothing is written.
bool array_copy(const Array *to, const Array *from, Error *error);
// `value` is an f64 if `is_float`, else an integer.
bool array_fill(const Array *to, Word value, bool is_float, Error *error);

// The same, but they need not wait for a device whose work is all done in order anyway.
bool array_copy_soon(const Array *to, const Array *from, Error *error);
bool array_fill_soon(const Array *to, Word value, bool is_float, Error *error);

// Moves a whole array that weft owns, and to whose buffer nothing else refers, to the order and blocking of
// `shape`.
bool array_reorder(Array *array, Array shape, Error *error);

// DeviceOps' copy and fill, for any device whose memory the host can address. Large ones run in parallel.
// The copy also converts between the two types of float.
void host_copy(const Array *to, const Array *from);
void host_fill(const Array *to, Word value);
extern int64_t host_streaming_bytes; // a larger target would not stay in the cache; only tests change it
