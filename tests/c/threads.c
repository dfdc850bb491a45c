// Many threads in the public API at once, on WEFT_DEVICE, reported in TAP. Criterion crashes under
// ThreadSanitizer, so this is a plain program.
#include "smoothing.h"

#include <pthread.h>
#include <stdio.h>

enum { WORKERS = 8 };

typedef struct {
  weft_context *context;
  weft_call *smooth;
  int number;
  bool right;
} Worker;

// Compiles in a context of its own and in a shared one, and runs a shared call on sizes that keep changing.
static void *work(void *data) {
  Worker *worker = data;
  bool right = false;
  weft_status status = smooth_from_scratch(KERNELS, &right);
  for (int round = 0; round < 30 && right && !status; round++) {
    double cells[40 * 40] = {0}, expected[40 * 40] = {0};
    const int64_t *stride = worker->number % 2 ? (int64_t[]){1, 40} : (int64_t[]){40, 1};
    weft_array u = weft_borrow(expected, WEFT_F64, EXTENTS(5 + worker->number, 5 + round), stride), mirror;
    fill_with_pattern(&u);
    smooth_in_c(&u, 4);
    u.data = cells;
    fill_with_pattern(&u);
    status = weft_mirror(&mirror, NULL, &u, NULL);
    if (!status) status = weft_run(worker->smooth, VALUES(weft_field(&mirror), weft_integer(4)), 0, NULL);
    if (!status && round % 10 == 0)
      status = run_once(worker->context, "total", NULL, VALUES(weft_field(&mirror)), NULL);
    if (!status) status = weft_pull(&mirror);
    weft_free(&mirror);
    right = memcmp(cells, expected, sizeof cells) == 0;
  }
  if (status) fprintf(stderr, "%s\n", weft_message());
  worker->right = right && !status;
  return NULL;
}

static bool smooths_a_large_array(weft_context *context) {
  enum { N = 700 };
  weft_array u = weft_borrow(malloc(sizeof(double[N][N])), WEFT_F64, EXTENTS(N, N), NULL), v = u;
  v.data = malloc(sizeof(double[N][N]));
  fill_with_pattern(&u);
  fill_with_pattern(&v);
  smooth_in_c(&v, 6);
  bool right = run_once(context, "smooth", NULL, VALUES(weft_field(&u), weft_integer(6)), NULL) == WEFT_OK &&
               memcmp(u.data, v.data, sizeof(double[N][N])) == 0;
  free(u.data);
  free(v.data);
  return right;
}

static bool on_threads(Worker *workers) {
  pthread_t threads[WORKERS];
  bool right = true;
  for (int i = 0; i < WORKERS; i++) pthread_create(&threads[i], NULL, work, &workers[i]);
  for (int i = 0; i < WORKERS; i++) right &= pthread_join(threads[i], NULL) == 0 && workers[i].right;
  return right;
}

static bool in_a_parallel_region(Worker *workers) {
  bool right = true;
#pragma omp parallel for num_threads(3) reduction(&& : right)
  for (int i = 0; i < 3; i++) {
    work(&workers[i]);
    right = right && workers[i].right && smooths_a_large_array(workers[i].context);
  }
  return right;
}

int main(void) {
  Worker first = {0}, workers[WORKERS];
  weft_array sample;
  weft_status status = weft_allocate(&sample, NULL, WEFT_F64, EXTENTS(0, 0), NULL);
  if (!status) status = weft_set("WEFT_CACHE_DIR", "/dev/null/none"); // so that the threads compile
  if (!status) status = weft_open(&first.context);
  if (!status) status = weft_load_string(first.context, KERNELS, "kernels");
  if (!status)
    status = weft_prepare(&first.smooth, first.context, "smooth", NULL,
                          VALUES(weft_field(&sample), weft_integer(0)));
  weft_free(&sample);
  if (status) {
    printf(status == WEFT_NO_DEVICE ? "1..1\nok 1 # SKIP %s\n" : "Bail out! %s\n", weft_message());
    return status != WEFT_NO_DEVICE;
  }
  for (; first.number < WORKERS; first.number++) workers[first.number] = first;

  bool threaded = on_threads(workers), nested = in_a_parallel_region(workers);
  printf("1..2\n%s 1 - eight threads compile and run\n", threaded ? "ok" : "not ok");
  printf("%s 2 - calls come from inside an OpenMP region\n", nested ? "ok" : "not ok");
  weft_release(first.smooth);
  weft_close(first.context);
  return !threaded || !nested;
}
