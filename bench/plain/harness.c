// The worker for the OpenMP and CUDA peers. It answers the requests described in driver/worker.lua.
#include "harness.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static void fail(const char *why) {
  printf("error %s\n", why);
  exit(1);
}

#ifdef __CUDACC__

Shape shape;
static const Shape shapes[] = {
    {{128, 2}, true}, {{128, 1}, true}, {{256, 1}, true}, {{64, 4}, true}, {{32, 8}, true}, {{128, 2}},
    {{256, 1}},       {{128, 1}},       {{64, 4}},        {{32, 8}},       {{32, 4, 4}},    {{64, 1}},
};
enum { SETTINGS = sizeof shapes / sizeof *shapes };

static void check(cudaError_t status) {
  if (status) fail(cudaGetErrorString(status));
}

static void choose_setting(int setting) { shape = shapes[setting]; }
static void release(void *memory) { check(cudaFree(memory)); }
void clear(void *to, size_t bytes) { check(cudaMemsetAsync(to, 0, bytes)); }
void copy(void *to, const void *from, size_t bytes) { check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault)); }

static void print_setting(int setting) {
  dim3 b = shapes[setting].block;
  printf(" block=%ux%ux%u,cells=%d", b.x, b.y, b.z, shapes[setting].marching ? MARCH : 1);
}

static void *allocate(size_t bytes) {
  void *memory;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

static void finish(void) {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}

#else

enum { SETTINGS = 1, HUGE_PAGE = 2 << 20, STAGGER = 17 * 64, PIECES = 16 };

static void choose_setting(int setting) { (void)setting; }
static void print_setting(int setting) { (void)setting, printf(" -"); }
static void finish(void) {}

// Huge pages, with starts staggered so that the same cell of two arrays falls in different cache sets.
static void *allocate(size_t bytes) {
  static size_t count;
  size_t whole = (bytes / HUGE_PAGE + 2) * HUGE_PAGE;
  char *memory = aligned_alloc(HUGE_PAGE, whole);
  if (!memory) fail("out of memory");
  madvise(memory, whole, MADV_HUGEPAGE);
  return memory + count++ % 16 * STAGGER;
}

static void release(void *memory) {
  if (memory) free((char *)memory - (uintptr_t)memory % HUGE_PAGE);
}

void clear(void *to, size_t bytes) {
#pragma omp parallel for if (bytes > HUGE_PAGE)
  for (size_t n = 0; n < PIECES; n++)
    memset((char *)to + bytes * n / PIECES, 0, bytes * (n + 1) / PIECES - bytes * n / PIECES);
}

void copy(void *to, const void *from, size_t bytes) {
#pragma omp parallel for if (bytes > HUGE_PAGE)
  for (size_t n = 0; n < PIECES; n++) {
    size_t first = bytes * n / PIECES;
    memcpy((char *)to + first, (const char *)from + first, bytes * (n + 1) / PIECES - first);
  }
}

#endif

static size_t field_bytes(const Field *f) { return sizeof(real) * f->n.x * f->n.y * f->n.z; }

void *scratch(Job *job, int slot, size_t bytes) {
  if (!job->scratch[slot]) {
    job->scratch[slot] = allocate(bytes);
    clear(job->scratch[slot], bytes);
  }
  return job->scratch[slot];
}

real *second_buffer(Job *job, int field) {
  if (!job->scratch[field]) {
    job->scratch[field] = allocate(field_bytes(&job->field[field]));
    copy(job->scratch[field], job->field[field].cells, field_bytes(&job->field[field]));
  }
  return (real *)job->scratch[field];
}

CELL double noise(Index i, Index j, Index k, Triple n, uint32_t seed) {
  uint32_t hash = ((uint32_t)(i + n.x * (j + n.y * k)) + seed * 7919) * 1597334677U;
  hash = (hash ^ hash >> 15) * 1540483477U;
  return (int)(hash >> 16) / 65536.0;
}

CELL real *cell_of(Field f, Index i, Index j, Index k) {
  return f.cells + i * f.stride.x + j * f.stride.y + k * f.stride.z;
}

CELL void fill(Index i, Index j, Index k, Field f, int seed) {
  *cell_of(f, i, j, k) = (real)(f.least + f.width * noise(i, j, k, f.n, seed));
}

CELL double weighted(Index i, Index j, Index k, Field f) {
  return (noise(i, j, k, f.n, 0) - 0.5) * *cell_of(f, i, j, k);
}

CELL double squared(Index i, Index j, Index k, Field f) {
  double value = *cell_of(f, i, j, k);
  return value * value;
}

static void start(Job *job, const Case *c) {
  for (int n = 0; n < job->field_count; n++) {
    Field f = job->field[n];
    EACH(box(f.n.x, f.n.y, f.n.z), fill, f, n + 1);
  }
  if (c->start) c->start(job);
}

static double fingerprint(Job *job, Field f) {
  double host[2], *sums = (double *)scratch(job, MAX_SCRATCH - 1, sizeof host);
  f.cells += f.margin * (f.stride.x + f.stride.y), f.n.x -= 2 * f.margin, f.n.y -= 2 * f.margin;
  clear(sums, sizeof host);
  ADD_EACH(&sums[0], box(f.n.x, f.n.y, f.n.z), weighted, f);
  ADD_EACH(&sums[1], box(f.n.x, f.n.y, f.n.z), squared, f);
  copy(host, sums, sizeof host);
  return host[0] / sqrt(host[1]);
}

static double now(void) {
  struct timespec t;
  finish();
  clock_gettime(getenv("BENCH_BUSY") ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static double time_run(Job *job, const Case *c) {
  double began = now();
  c->run(job);
  return now() - began;
}

// Runs once for the result, then each setting in turn until all are tried and the time is spent.
static void measure(Job *job, const Case *c, double seconds) {
  choose_setting(0);
  start(job, c);
  double best = time_run(job, c), spent = best;
  int best_setting = 0;
  printf("ok");
  if (!job->field_count) printf(" %.17g", job->answer);
  for (int n = 0; n < job->field_count; n++)
    if (job->field[n].is_result) printf(" %.17g", fingerprint(job, job->field[n]));

  for (int run = 0; run < SETTINGS || spent < seconds; run++) {
    choose_setting(run % SETTINGS);
    if (c->start) start(job, c);
    double took = time_run(job, c);
    spent += took;
    if (took < best) best = took, best_setting = run % SETTINGS;
  }
  printf(" in %.9g", best);
  print_setting(best_setting);
  printf("\n");
}

static void run_copy(Job *job) {
  for (int step = 0; step < job->steps; step++)
    copy(job->field[1].cells, job->field[0].cells, field_bytes(&job->field[0]));
}

static const Case *find_case(const char *name) {
  static const Case own_cases[] = {{"copy", run_copy, NULL}, {NULL, NULL, NULL}};
  const Case *lists[] = {own_cases, stencil_cases, flow_cases, column_cases, sum_cases, application_cases};
  for (size_t n = 0; n < sizeof lists / sizeof *lists; n++)
    for (const Case *c = lists[n]; c->name; c++)
      if (!strcmp(c->name, name)) return c;
  fail("no such case");
  return NULL;
}

static const char *word(void) {
  const char *next = strtok(NULL, " \n");
  if (!next) fail("the request is cut short");
  return next;
}

static double number(void) { return strtod(word(), NULL); }

static Triple triple(void) {
  Triple n;
  n.x = (Index)number(), n.y = (Index)number(), n.z = (Index)number();
  return n;
}

static Field read_field(bool z_first) {
  Field f;
  f.n = triple();
  f.least = number(), f.width = number(), f.is_result = number() != 0, f.margin = (Index)number();
  Triple by_rows = {1, f.n.x, f.n.x * f.n.y}, by_columns = {f.n.z, f.n.z * f.n.x, 1};
  f.stride = z_first ? by_columns : by_rows;
  f.cells = (real *)allocate(field_bytes(&f));
  return f;
}

static void answer(void) {
  Job job;
  memset(&job, 0, sizeof job);
  const Case *c = find_case(word());
  word(); // the type, which this build has fixed
  bool z_first = word()[0] == 'z';
  word(); // weft's schedule
  job.n = triple();
  job.steps = (int)number();
  double seconds = number();
  job.field_count = (int)number();
  for (int n = 0; n < job.field_count; n++) job.field[n] = read_field(z_first);
  measure(&job, c, seconds);
  for (int n = 0; n < job.field_count; n++) release(job.field[n].cells);
  for (int n = 0; n < MAX_SCRATCH; n++) release(job.scratch[n]);
}

int main(void) {
  char request[1024];
  finish(); // starts the GPU while the other workers compile
  while (fgets(request, sizeof request, stdin)) {
    if (!strcmp(strtok(request, " "), "time"))
      answer();
    else
      printf("ok\n");
    fflush(stdout);
  }
  return 0;
}
