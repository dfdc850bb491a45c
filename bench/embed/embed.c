// usage: embed KERNELS.lua [SCALE]
// What embedding costs on WEFT_DEVICE: borrowed arrays beside weft's own, and reordering beside a plain copy.
// SCALE multiplies the number of cells. Each figure is the best of several, taken in turn with its peer's.
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>

enum { TRIALS = 5, MOST_FIELDS = 2 };

static weft_context *context;

static void check(weft_status status) {
  if (status == WEFT_OK) return;
  fprintf(stderr, "%s\n", weft_message());
  exit(1);
}

static double now(void) {
  check(weft_wait());
  return omp_get_wtime();
}

typedef struct {
  int rank;
  int64_t extent[3];
} Shape;

static int64_t cells_of(Shape shape) {
  return shape.extent[0] * shape.extent[1] * (shape.rank > 2 ? shape.extent[2] : 1);
}

static void print_shape(Shape shape) {
  for (int k = 0; k < shape.rank; k++) printf("%s%ld", k ? " x " : "", (long)shape.extent[k]);
}

// Packed in the given order, as a host program's array would be, over memory that `block` comes to own.
static weft_array packed(weft_array *block, weft_type type, Shape shape, const int *order) {
  int64_t stride[3], cells = 1;
  for (int k = 0; k < shape.rank; cells *= shape.extent[order[k++]]) stride[order[k]] = cells;
  check(weft_allocate(block, NULL, type, 1, &cells, NULL));
  check(weft_pin(block));
  return weft_borrow_on(block->device, block->data, type, shape.rank, shape.extent, stride);
}

static double time_run(const char *kernel, int count, const weft_value *arguments) {
  weft_call *call;
  check(weft_prepare(&call, context, kernel, NULL, count, arguments));
  check(weft_run(call, count, arguments, 0, NULL));
  double before = now();
  check(weft_run(call, count, arguments, 0, NULL));
  double seconds = now() - before;
  weft_release(call);
  return seconds;
}

static double time_loop(const char *kernel, int field_count, const weft_array *fields, int steps) {
  weft_value arguments[MOST_FIELDS + 1];
  for (int k = 0; k < field_count; k++) {
    arguments[k] = weft_field(&fields[k]);
    time_run(fields->rank == 2 ? "start2d" : "start3d", 1, &arguments[k]);
  }
  arguments[field_count] = weft_integer(steps);
  return time_run(kernel, field_count + 1, arguments);
}

static void compare_borrowed(const char *kernel, int field_count, Shape shape, int steps) {
  weft_array own[MOST_FIELDS], borrowed[MOST_FIELDS], blocks[MOST_FIELDS];
  for (int k = 0; k < field_count; k++) {
    check(weft_allocate(&own[k], NULL, WEFT_F64, shape.rank, shape.extent, NULL));
    borrowed[k] = packed(&blocks[k], WEFT_F64, shape, (int[]){0, 1, 2});
  }
  double on_own = INFINITY, on_borrowed = INFINITY, gigacells = 1e-9 * (double)cells_of(shape) * steps;
  for (int trial = 0; trial < 3; trial++) {
    on_own = fmin(on_own, time_loop(kernel, field_count, own, steps));
    on_borrowed = fmin(on_borrowed, time_loop(kernel, field_count, borrowed, steps));
  }
  printf("| %s | ", kernel);
  print_shape(shape);
  printf(" | %d | %.1f | %.2f |\n", steps, gigacells / on_own, on_own / on_borrowed);
  for (int k = 0; k < field_count; k++) weft_free(&own[k]), weft_free(&blocks[k]);
}

// On the CPU the peer is memcpy on every thread, and on a GPU the driver's own copy.
static void copy_plainly(const weft_array *to, const weft_array *from, size_t bytes) {
  if (strcmp(to->device, "cpu") != 0) {
    check(weft_copy(to, from));
    return;
  }
#pragma omp parallel
  {
    size_t share = bytes / omp_get_num_threads(), start = share * omp_get_thread_num();
    memcpy((char *)to->data + start, (char *)from->data + start, share);
  }
}

// Its speed as a share of a plain copy's.
static double time_reorder(weft_type type, Shape shape, const int *order) {
  weft_array source, target;
  weft_array from = packed(&source, type, shape, (int[]){0, 1, 2}), to = packed(&target, type, shape, order);
  size_t bytes = (size_t)cells_of(shape) * (type == WEFT_F64 ? 8 : 4);
  double copying = INFINITY, reordering = INFINITY;
  check(weft_copy(&source, &target)); // memory that was never written reads too fast
  for (int trial = 0; trial < TRIALS; trial++) {
    double start = now();
    copy_plainly(&target, &source, bytes);
    double middle = now();
    check(weft_copy(&to, &from));
    reordering = fmin(reordering, now() - middle);
    copying = fmin(copying, middle - start);
  }
  weft_free(&source);
  weft_free(&target);
  return copying / reordering;
}

static void compare_reorder(Shape shape, const int *order) {
  printf("| ");
  for (int k = 0; k < shape.rank; k++) printf("%c ", "xyz"[order[k]]);
  printf("| ");
  print_shape(shape);
  printf(" | %.2f | %.2f |\n", time_reorder(WEFT_F64, shape, order), time_reorder(WEFT_F32, shape, order));
}

int main(int argc, char **argv) {
  check(weft_open(&context));
  check(weft_load_file(context, argv[1]));
  double scale = argc > 2 ? strtod(argv[2], NULL) : 1;
  int64_t n2 = lround(5000 * sqrt(scale)), n3 = lround(300 * cbrt(scale));
  Shape square = {2, {n2, n2}}, cube = {3, {n3, n3, n3}};
  Shape binary_cube = {3, {scale < 4 ? 256 : 512, scale < 4 ? 256 : 512, scale < 4 ? 256 : 512}};

  puts("| kernel | cells | steps in a call | own: Gcell/s | borrowed |\n| --- | --- | --: | --: | --: |");
  compare_borrowed("heat2d", 1, square, 48);
  compare_borrowed("heat2d", 1, square, 1);
  compare_borrowed("heat3d", 1, cube, 24);
  compare_borrowed("heat3d", 1, binary_cube, 24);
  compare_borrowed("wave3d", 2, cube, 24);

  puts("\n| to the order | cells | f64 | f32 |\n| --- | --- | --: | --: |");
  compare_reorder(square, (int[]){1, 0});
  compare_reorder((Shape){2, {3, n2 * n2 / 3}}, (int[]){1, 0});
  compare_reorder(cube, (int[]){0, 2, 1});
  compare_reorder(cube, (int[]){2, 0, 1});
  compare_reorder(cube, (int[]){2, 1, 0});
  weft_close(context);
}
