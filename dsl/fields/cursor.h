// Going through the cells of an array on the host, in index order with the last axis fastest.
#pragma once

#include "dsl/fields/field.h"

typedef struct {
  const Array *array;
  int64_t subscript[MAX_RANK];
  bool done;
} Cursor;

static inline Cursor cursor_at_start(const Array *array) {
  int64_t lowest, highest;
  return (Cursor){.array = array, .done = !array_span(array, &lowest, &highest)};
}

static inline void cursor_advance(Cursor *cursor) {
  int axis = cursor->array->rank - 1;
  while (axis >= 0 && ++cursor->subscript[axis] == cursor->array->extent[axis]) cursor->subscript[axis--] = 0;
  cursor->done = axis < 0;
}

static inline int64_t cursor_cell(const Cursor *cursor) {
  return array_cell(cursor->array, cursor->subscript);
}

static inline Value cursor_value(const Cursor *cursor) {
  Cell cell = cursor->array->cell;
  return (Value){cell_is_float(cell) ? IR_F64 : IR_I64,
                 cell_read_wide(cursor->array->buffer->data, cell, cursor_cell(cursor))};
}
