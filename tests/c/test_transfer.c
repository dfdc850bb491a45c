// Bulk copies against a cell-by-cell one, on the host and on two pretend devices that it must not address.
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
static void queue_free(Queue *queue) { free(queue); }
static bool copy(Queue *queue, const Array *to, const Array *from, Error *unused) {
  cr_assert(to->buffer->device == queue->device && from->buffer->device == queue->device &&
            to->cell == from->cell);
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

Test(transfer, copies_and_fills_any_layout_type_and_device) {
  srandom(1);
  for (int round = 0; round < 1500; round++) {
    Array to = {.cell = below(CELL_COUNT), .rank = (int)below(6)};
    for (int k = 0; k < to.rank; k++)
      to.extent[k] = below((int[]){0, 3000, 300, 40, 12, 6}[to.rank] >> below(2));
    Array from = to;
    if (below(3) == 0) from.cell = below(CELL_COUNT);
    check_copy(to, from, below(3), from.cell == to.cell && below(3) == 0, any_device);
  }
}

static Device *host(void) { return cpu_open(&error); }

Test(transfer, copies_arrays_larger_than_the_caches) {
  srandom(2);
  for (int round = 0; round < 8; round++) {
    Array array = {
        .cell = round % 2 ? CELL_F32 : CELL_F64, .rank = 3, .extent = {171, 181, round % 2 ? 141 : 71}};
    check_copy(array, array, round >= 4, false, host);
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
