// Bulk copies against a cell-by-cell one, on the host and on two pretend devices that it must not address.
#include "base/settings.h"
#include "runtime/transfer.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static Error error;

static void *allocate(Device *device, Queue *queue, size_t bytes, Error *unused) {
  return (void)device, (void)queue, (void)unused, calloc(bytes + 1, 1);
}
static void release(Device *device, Queue *queue, void *data, size_t bytes) {
  (void)device, (void)queue, (void)bytes, free(data);
}
static bool send(Device *device, void *to, const void *from, size_t bytes, Error *unused) {
  return (void)device, (void)unused, memcpy(to, from, bytes), true;
}
static bool wait_for(Device *device, Error *unused) { return (void)device, (void)unused, true; }
static Queue *queue_new(Device *device, Error *unused) {
  return (void)unused, memcpy(malloc(sizeof(Queue)), &(Queue){.device = device}, sizeof(Queue));
}
static bool finish(Queue *queue, Error *unused) { return (void)queue, (void)unused, true; }
static void queue_free(Queue *queue) { free(queue); }
static bool copy(Queue *queue, const Array *to, const Array *from, Error *unused) {
  cr_assert(to->buffer->device == queue->device && from->buffer->device == queue->device &&
            (to->cell == from->cell || (cell_is_float(to->cell) && cell_is_float(from->cell))));
  return (void)unused, host_copy(to, from), true;
}
static bool fill(Queue *queue, const Array *to, Word value, Error *unused) {
  return (void)queue, (void)unused, host_fill(to, value), true;
}

static const DeviceOps pretend = {.allocate = allocate,
                                  .release = release,
                                  .upload = send,
                                  .download = send,
                                  .wait = wait_for,
                                  .queue_new = queue_new,
                                  .queue_free = queue_free,
                                  .finish = finish,
                                  .copy = copy,
                                  .fill = fill};
static Device far[2] = {{.ops = &pretend}, {.ops = &pretend}};

static int64_t below(int64_t limit) { return random() % limit; }
static Device *any_device(void) { return below(2) ? cpu_open(&error) : &far[below(2)]; }

// Any order, with gaps, steps and reversed axes if `ragged`. Gives the cells that its buffer needs.
static int64_t lay_out(Array *array, bool ragged) {
  for (int k = 0; k < array->rank; k++) {
    int64_t other = below(k + 1);
    array->order[k] = array->order[other];
    array->order[other] = (uint8_t)k;
  }
  int64_t stride = ragged && below(4) == 0 ? 2 : 1;
  array->offset = below(5);
  for (int k = 0; k < array->rank; k++) {
    int axis = array->order[k];
    bool reversed = ragged && below(5) == 0 && array->extent[axis] > 0;
    array->stride[axis] = reversed ? -stride : stride;
    if (reversed) array->offset += (array->extent[axis] - 1) * stride;
    stride *= max64(array->extent[axis], 1) + (ragged ? below(3) : 0);
  }
  return stride + 5;
}

static void put(char *cells, Cell cell, int64_t at, int value) {
  switch (cell) {
  case CELL_F64: ((double *)cells)[at] = value; break;
  case CELL_F32: ((float *)cells)[at] = (float)value; break;
  case CELL_I64: ((int64_t *)cells)[at] = value; break;
  case CELL_I32: ((int32_t *)cells)[at] = value; break;
  default: ((uint8_t *)cells)[at] = (uint8_t)value;
  }
}

static int initial(int64_t at) { return (int)(at % 251); }

static Buffer *numbered_buffer(Device *device, Cell cell, int64_t cells) {
  Buffer *buffer = buffer_new(device, (size_t)cells * cell_bytes(cell), &error);
  for (int64_t at = 0; at < cells; at++) put(buffer->data, cell, at, initial(at));
  return buffer;
}

static int64_t position(const Array *array, int64_t n) {
  int64_t at = array->offset;
  for (int k = 0; k < array->rank; n /= array->extent[k++]) at += n % array->extent[k] * array->stride[k];
  return at;
}

// The whole buffer is compared, so a stray write shows too.
static void check_copy(Array to, Array from, bool ragged, bool overlapping, Device *(*device)(void)) {
  int64_t cells = max64(lay_out(&to, ragged), lay_out(&from, ragged));
  to.buffer = numbered_buffer(device(), to.cell, cells);
  from.buffer = overlapping ? to.buffer : numbered_buffer(device(), from.cell, cells);
  Buffer *expected = numbered_buffer(far, to.cell, cells);
  for (int64_t n = 0; n < array_cells(&to); n++)
    put(expected->data, to.cell, position(&to, n), initial(position(&from, n)));
  cr_assert(array_copy(&to, &from, &error), "%s", error.message);
  cr_assert(memcmp(to.buffer->data, expected->data, expected->bytes) == 0, "%s",
            shape_text(to.rank, to.extent).text);

  for (int64_t n = 0; n < array_cells(&to); n++) put(expected->data, to.cell, position(&to, n), 252);
  cr_assert(array_fill(&to, (Word){.f64 = 252}, true, &error));
  cr_assert(memcmp(to.buffer->data, expected->data, expected->bytes) == 0);
  buffer_release(expected);
  buffer_release(to.buffer);
  if (!overlapping) buffer_release(from.buffer);
}

static Array any_shape(void) {
  Array array = {.cell = below(CELL_COUNT), .rank = (int)below(6)};
  for (int k = 0; k < array.rank; k++)
    array.extent[k] = below(below(5) ? (int[]){0, 20000, 400, 60, 14, 6}[array.rank] >> below(2) : 6);
  return array;
}

static void check_any_copies(int rounds, Device *(*device)(void)) {
  for (int round = 0; round < rounds; round++) {
    Array to = any_shape(), from = to;
    if (below(3) == 0) from.cell = below(CELL_COUNT);
    check_copy(to, from, below(3), from.cell == to.cell && below(3) == 0, device);
  }
}

Test(transfer, copies_and_fills_any_layout_type_and_device) {
  srandom(1);
  check_any_copies(1500, any_device);
}

static Device *host(void) { return cpu_open(&error); }

static Array numbered_field(Array shape) {
  lay_out(&shape, false);
  cr_assert(array_allocate(&shape, host(), &error));
  for (int64_t n = 0; n < array_cells(&shape); n++)
    put(shape.buffer->data, shape.cell, position(&shape, n), initial(n));
  return shape;
}

// Between whole fields, whose padding may be written.
static void check_whole_copy(void) {
  Array shape = any_shape(), to = numbered_field(shape);
  if (below(4) == 0) shape.cell = below(CELL_COUNT);
  Array from = numbered_field(shape);
  cr_assert(array_fill(&to, (Word){.i = 252}, false, &error) && array_copy(&to, &from, &error));
  size_t bytes = cell_bytes(to.cell);
  int64_t wrong = 0;
  for (int64_t n = 0, expected; n < array_cells(&to); n++) {
    put((char *)&expected, to.cell, 0, initial(n));
    wrong += memcmp(to.buffer->data + position(&to, n) * bytes, &expected, bytes) != 0;
  }
  cr_assert_eq(wrong, 0, "%s", shape_text(to.rank, to.extent).text);
  buffer_release(to.buffer);
  buffer_release(from.buffer);
}

static void check_vectors(const char *isa) {
  cr_assert(setting_set("WEFT_CPU_ISA", isa, &error));
  srandom(4);
  for (int pass = 0; pass < 2; pass++, host_streaming_bytes = 0) {
    check_any_copies(300, host);
    for (int round = 0; round < 300; round++) check_whole_copy();
  }
}

Test(transfer, copies_and_streams_with_sse2) { check_vectors("sse2"); }
Test(transfer, copies_and_streams_with_avx2) { check_vectors("avx2"); }
Test(transfer, copies_and_streams_with_avx512) { check_vectors("avx512"); }

Test(transfer, copies_arrays_larger_than_the_caches) {
  srandom(2);
  for (int round = 0; round < 4; round++) {
    Array array = {
        .cell = round % 2 ? CELL_F32 : CELL_F64, .rank = 3, .extent = {171, 181, round % 2 ? 141 : 71}};
    check_copy(array, array, round >= 2, false, host);
  }
}

static Device *host_and_device_in_turn(void) {
  static int turn;
  return ++turn % 4 < 2 ? host() : far;
}

Test(transfer, crosses_in_pieces) {
  srandom(3);
  Array array = {.cell = CELL_F64, .rank = 2, .extent = {2901, 2903}};
  for (int round = 0; round < 2; round++) check_copy(array, array, true, false, host_and_device_in_turn);
}

static void check_refused(double value, Cell cell) {
  double source[] = {1, value};
  int64_t target[2] = {0}, extent = 2;
  Array to, from;
  Buffer buffers[2];
  cr_assert(array_over_host(&to, &buffers[0], target, cell, 1, &extent, true, &error));
  cr_assert(array_over_host(&from, &buffers[1], source, CELL_F64, 1, &extent, true, &error));
  cr_assert_not(array_copy(&to, &from, &error));
  cr_assert_not_null(strstr(error.message, "does not fit"));
  cr_assert_not(array_fill(&to, (Word){.f64 = value}, true, &error));
  cr_assert(error.status == WEFT_INVALID && target[0] == 0 && target[1] == 0);
}

Test(transfer, refuses_what_an_integer_cell_cannot_hold_and_writes_nothing) {
  check_refused(0.5, CELL_I64);
  check_refused(NAN, CELL_I64);
  check_refused(0x1p63, CELL_I64);
  check_refused(0x1p31, CELL_I32);
  check_refused(256, CELL_U8);
  check_refused(-1, CELL_U8);
}

Test(transfer, names_both_shapes_when_they_differ) {
  Array to = {.rank = 2, .extent = {2, 3}}, from = {.rank = 2, .extent = {3, 2}};
  cr_assert_not(array_copy(&to, &from, &error));
  cr_assert_not_null(strstr(error.message, "3 x 2 into 2 x 3"));
}
