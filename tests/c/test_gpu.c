// The GPU device beneath the language: division, tiles, moves, memory and streams.
#include "codegen/gpu/emit.h"
#include "codegen/gpu/mover.h"
#include "codegen/gpu/rtc.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/tiles.h"
#include "runtime/transfer.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

static Error error;

static int64_t below(int64_t limit) { return ((int64_t)random() << 31 | random()) % limit; }

static Device *gpu(void) {
  Device *device = device_open("cuda", &error);
  if (!device) cr_skip_test("%s", error.message);
  return device;
}

// ---- Arithmetic, as generated code does it

static int64_t divide(int64_t n, GpuDivisor d) {
  return (int64_t)((unsigned __int128)(2 * (uint64_t)n) * d.magic >> 64 >> d.shift);
}

static int64_t divide_narrow(int64_t n, GpuDivisor d) {
  return (int64_t)(2 * (uint64_t)n * d.narrow_magic >> 32 >> d.shift);
}

static void check_division(int64_t (*quotient)(int64_t, GpuDivisor), int64_t largest, int bits) {
  for (int trial = 0; trial < 100000; trial++) {
    int64_t by = 1 + below(1LL << below(bits)), top = largest / by * by;
    const int64_t dividends[] = {0, by - 1, by, top - 1, top, largest, below(1LL << (bits - 1))};
    for (int k = 0; k < COUNT_OF(dividends); k++)
      if (quotient(dividends[k], gpu_divisor(by)) != dividends[k] / by)
        cr_assert_fail("%ld / %ld", dividends[k], by);
  }
}

Test(gpu, division_by_multiplication_is_exact) {
  check_division(divide, INT64_MAX, 63);
  check_division(divide_narrow, INT32_MAX, 31);
}

// Are there tiles and threads for every cell, within a GPU's limits, and not many too many?
static void check_tiles(const GpuLoop *loop, const int64_t *count, const Schedule *schedule,
                        double least_busy) {
  GpuTiles t;
  gpu_cut_tiles(loop, &(GpuBox){.count = count, .lanes = 32}, schedule, &t);
  int64_t bands = t.tiles, threads = 1;
  for (int axis = 0; axis < loop->rank; axis++) bands /= t.axes[axis].tiles.by;
  double busy = 1.0 / (double)t.tiles / t.threads / loop->rows;
  for (int axis = 0; axis < loop->rank; axis++) {
    int64_t reach = t.axes[axis].tiles.by * t.axes[axis].step * (axis == 1 ? bands : 1);
    cr_assert_geq(reach, count[axis]);
    threads *= t.axes[axis].threads.by;
    busy *= (double)count[axis];
  }
  cr_assert(threads <= t.threads && t.threads <= (unsigned)loop->most_threads && t.threads % 32 == 0);
  cr_assert(t.blocks >= 1 && (uint64_t)t.blocks * t.threads <= UINT32_MAX);
  cr_assert_geq(busy, least_busy, "only %g of the threads have work", busy);
}

Test(gpu, tiles_cover_any_box) {
  IrFunction function = {0};
  for (int trial = 0; trial < 20000; trial++) {
    Schedule schedule = {.block_x = (int)(below(2) * below(2000)), .block_y = (int)(below(2) * below(40))};
    int rank = 1 + (int)below(MAX_RANK);
    GpuLoop loop = {.function = &function,
                    .rank = rank,
                    .rows = 1 + (int)below(4),
                    .row_axis = (int)below(rank),
                    .banded = rank > 2 && below(2),
                    .is_simple = below(2),
                    .most_threads = gpu_shape(&schedule).most_threads};
    int64_t count[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) count[axis] = 1 + below(1LL << below(48 / rank));
    check_tiles(&loop, count, &schedule, 0);
  }
}

Test(gpu, thin_boxes_keep_threads_busy) {
  GpuLoop loop = {.function = &(IrFunction){0}, .rank = 2, .rows = 1, .is_simple = true, .most_threads = 256};
  for (int64_t thin = 1; thin < 300; thin++) {
    check_tiles(&loop, (int64_t[]){thin, 4000000}, &(Schedule){0}, 0.65);
    check_tiles(&loop, (int64_t[]){4000000, thin}, &(Schedule){0}, 0.65);
  }
}

// ---- Moves

// An array with its twin on the host, in any order, with gaps, steps and reversed axes.
typedef struct {
  Array array, twin;
  Buffer host;
} Pair;

static void make_pair(Pair *p, Device *device, Array shape) {
  int order[MAX_RANK] = {0};
  for (int k = 0; k < shape.rank; k++) {
    int64_t other = below(k + 1);
    order[k] = order[other];
    order[other] = k;
  }
  int64_t stride = below(8) ? 1 : 2, ragged = below(2);
  for (int k = 0; k < shape.rank; k++) {
    int axis = shape.order[k] = (uint8_t)order[k];
    shape.stride[axis] = ragged && below(5) == 0 ? -stride : stride;
    if (shape.stride[axis] < 0) shape.offset += (shape.extent[axis] - 1) * stride;
    stride *= shape.extent[axis] + ragged * below(3);
  }
  size_t bytes = (size_t)stride * cell_bytes(shape.cell);
  p->host = (Buffer){.data = malloc(bytes), .bytes = bytes};
  for (size_t at = 0; at < bytes; at++) p->host.data[at] = (char)(random() & 63);
  p->array = p->twin = shape;
  p->twin.buffer = &p->host;
  p->array.buffer = buffer_new(device, bytes, &error);
  cr_assert(device->ops->upload(device, p->array.buffer->data, p->host.data, bytes, &error));
}

static void check_and_free(Pair *p, Device *device) {
  char *seen = malloc(p->host.bytes);
  cr_assert(device->ops->download(device, seen, p->array.buffer->data, p->host.bytes, &error));
  cr_assert(memcmp(seen, p->host.data, p->host.bytes) == 0);
  free(seen);
  free(p->host.data);
  buffer_release(p->array.buffer);
}

Test(gpu, copies_and_fills_touch_exactly_their_cells) {
  Device *device = gpu();
  Queue *queue = device->ops->queue_new(device, &error);
  for (int trial = 0; trial < 150; trial++) {
    Array shape = {.cell = (Cell)below(CELL_COUNT), .rank = (int)below(6)};
    int64_t room = trial % 50 ? 20000 : 1200000;
    for (int axis = 0; axis < shape.rank; axis++) {
      shape.extent[axis] =
          axis == shape.rank - 1 && trial % 5 == 0 ? room : 1 + below(min64(room, 1 << below(9)));
      room /= shape.extent[axis];
    }
    Pair to, from;
    make_pair(&to, device, shape);
    if (cell_is_float(shape.cell) && below(2)) shape.cell = CELL_F32 + CELL_F64 - shape.cell;
    make_pair(&from, device, shape);
    Word value = {.i = below(2) * 77};
    cr_assert(device->ops->copy(queue, &to.array, &from.array, &error), "%s", error.message);
    cr_assert(device->ops->fill(queue, &from.array, value, &error), "%s", error.message);
    host_copy(&to.twin, &from.twin);
    host_fill(&from.twin, value);
    check_and_free(&to, device);
    check_and_free(&from, device);
  }
  device->ops->queue_free(queue);
}

static void check_mover_for_amd(void *arena) {
  cr_assert(gpu_check_source(mover_source(arena, DIALECT_HIP, 4, 8), DIALECT_HIP, &error), "%s",
            error.message);
}

Test(gpu, the_mover_compiles_for_amd) {
  if (!rtc_identity(DIALECT_HIP, &error)) cr_skip_test("%s", error.message);
  Arena arena = {0};
  cr_assert(arena_protect(&arena, check_mover_for_amd, &arena, &error));
  arena_free(&arena);
}

// ---- Memory

Test(gpu, running_out_of_memory_is_an_error_and_no_more) {
  Device *device = gpu();
  const size_t sizes[] = {(size_t)1 << 42, SIZE_MAX};
  for (int k = 0; k < COUNT_OF(sizes); k++) {
    cr_assert_null(device->ops->allocate(device, NULL, sizes[k], &error));
    cr_assert(error.status == WEFT_NO_MEMORY && strstr(error.message, "cuda:0"), "%s", error.message);
  }
  Buffer *buffer = buffer_new(device, 1001, &error);
  char bytes[1001] = {1}, zeros[1001] = {0};
  cr_assert(device->ops->download(device, bytes, buffer->data, sizeof bytes, &error));
  cr_assert(memcmp(bytes, zeros, sizeof bytes) == 0);
  buffer_release(buffer);
}

Test(gpu, host_pointers_are_told_from_device_pointers) {
  Device *device = gpu();
  Buffer *buffer = buffer_new(device, 64, &error);
  cr_assert(gpu_check_pointer(device, buffer->data + 8, &error), "%s", error.message);
  cr_assert_not(gpu_check_pointer(device, buffer, &error));
  cr_assert_eq(error.status, WEFT_INVALID);
  buffer_release(buffer);
}

Test(gpu, a_missing_ordinal_is_named) {
  gpu();
  cr_assert_null(device_open("cuda:63", &error));
  cr_assert(error.status == WEFT_NO_DEVICE && strstr(error.message, "cuda:63"), "%s", error.message);
}
