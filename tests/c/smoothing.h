// Kernels for the tests of the public API, and the same in C.
#pragma once

#include <stdlib.h>
#include <string.h>
#include <weft.h>

#define EXTENTS(...)                                                                                         \
  (int)(sizeof(int64_t[]){__VA_ARGS__} / sizeof(int64_t)), (int64_t[]) { __VA_ARGS__ }
#define VALUES(...)                                                                                          \
  (int)(sizeof(weft_value[]){__VA_ARGS__} / sizeof(weft_value)), (weft_value[]) { __VA_ARGS__ }

#define PREAMBLE "local weft = require 'weft'; local x, y = weft.dims('x', 'y')\n"

// Every value that `smooth` makes from small integers is exact, so results can be compared bit for bit.
static const char KERNELS[] =
    PREAMBLE "weft.kernel 'smooth' { u = { x, y }, function(u, steps)\n"
             "  for _ = 1, steps do for i, j in weft.each(x:inner(1), y:inner(1)) do\n"
             "    u[i][j] = 0.25 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1])\n"
             "  end end\n"
             "end }\n"
             "weft.kernel 'total' { u = { x, y }, function(u)\n"
             "  local sum = 0\n"
             "  for i, j in weft.each(x, y) do sum = sum + u[i][j] end\n"
             "  return sum, #x * #y, sum > 0\n"
             "end }\n"
             "weft.kernel 'scale' { to = { x }, from = { x }, function(to, from, factor)\n"
             "  for i in weft.each(x) do to[i] = factor * from[i] end\n"
             "end }\n";

static inline double *cell_of(const weft_array *u, int64_t i, int64_t j) {
  return (double *)u->data + i * u->stride[0] + j * u->stride[1];
}

static inline void fill_with_pattern(const weft_array *u) {
  for (int64_t i = 0; i < u->extent[0]; i++)
    for (int64_t j = 0; j < u->extent[1]; j++) *cell_of(u, i, j) = (double)((7 * i + 3 * j * j) % 17);
}

static inline void smooth_in_c(const weft_array *u, int steps) {
  int64_t nx = u->extent[0], ny = u->extent[1];
  double(*old)[ny] = reallocarray(NULL, nx, sizeof *old); // which test_no_memory.c does not fail
  for (; steps > 0; steps--) {
    for (int64_t n = 0; n < nx * ny; n++) old[n / ny][n % ny] = *cell_of(u, n / ny, n % ny);
    for (int64_t i = 1; i < nx - 1; i++)
      for (int64_t j = 1; j < ny - 1; j++)
        *cell_of(u, i, j) = 0.25 * (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]);
  }
  free(old);
}

// Prepares, runs and releases, for up to one result.
static inline weft_status run_once(weft_context *context, const char *kernel, const char *options, int count,
                                   const weft_value *arguments, weft_value *result) {
  weft_call *call;
  weft_status status = weft_prepare(&call, context, kernel, options, count, arguments);
  if (status == WEFT_OK) status = weft_run(call, count, arguments, result != NULL, result);
  weft_release(call);
  return status;
}

// The whole life of a call on a mirror, through a context of its own. Safe on any thread.
static inline weft_status smooth_from_scratch(const char *source, bool *right) {
  double cells[12][20], expected[12][20];
  weft_array u = weft_borrow(cells, WEFT_F64, EXTENTS(12, 20), NULL), v = u, mirror = {0};
  v.data = expected;
  fill_with_pattern(&u);
  weft_context *context;
  weft_status status = weft_open(&context);
  if (!status) status = weft_load_string(context, source, "kernels");
  if (!status) status = weft_mirror(&mirror, NULL, &u, NULL);
  if (!status) status = run_once(context, "smooth", NULL, VALUES(weft_field(&mirror), weft_integer(3)), NULL);
  if (!status) status = weft_pull(&mirror);
  weft_free(&mirror);
  weft_close(context);
  if (status) return status;
  fill_with_pattern(&v);
  smooth_in_c(&v, 3);
  *right = memcmp(cells, expected, sizeof cells) == 0;
  return WEFT_OK;
}
