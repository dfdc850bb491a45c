// A host program with arrays of its own. It times a feature's plain loop on them, and then weft, called from
// C and from Fortran. host.lua writes loops.inc, and sends the requests. usage: host KERNELS.lua SCRATCH_FILE
//
//   request  NUMBER NAME WAYS NX NY NZ NW FIELDS {TYPE DEVICE CELLS VALUES LEAST SCALE RANK {EXTENT
//   STRIDE}...}... reply    ok {CHECKSUM SECONDS}...      for the first WAYS of the plain loop, C and Fortran
#include "plain.h"

#include <omp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "loops.inc"

enum { MOST_FIELDS = 4, ROUNDS = 4, HUGE_PAGE = 2 << 20, STAGGER = 17 * 64 };
typedef enum { PLAIN, FROM_C, FROM_FORTRAN } Way;

typedef struct {
  weft_array array;
  int64_t values, least; // the arguments of its fill kernel
  double scale;
} Field;

typedef struct {
  int number, count;
  int64_t n[4];
  Field fields[MOST_FIELDS];
  void *cells[MOST_FIELDS];
  weft_value arguments[MOST_FIELDS];
  weft_call *call; // or NULL, to copy the first field to the second
} Job;

static weft_context *context;
static const char *scratch_file;

static void fail(const char *why) {
  printf("error %s\n", why);
  exit(1);
}

static void check(weft_status status) {
  if (status != WEFT_OK) fail(weft_message());
}

// ---- The device

// Huge pages, with starts staggered so that the same cell of two arrays falls in different cache sets.
static void *allocate_on_host(size_t bytes, int stagger) {
  size_t whole = (bytes / HUGE_PAGE + 2) * HUGE_PAGE;
  char *memory = (char *)aligned_alloc(HUGE_PAGE, whole);
  if (!memory) fail("out of memory");
  madvise(memory, whole, MADV_HUGEPAGE);
  return memory + stagger * STAGGER;
}

static void release_on_host(void *cells) { free((char *)cells - (uintptr_t)cells % HUGE_PAGE); }

#ifdef __CUDACC__

bool tiled;
static void set_up_plain_loop(int round, double seconds) { (void)seconds, tiled = round % 2; }

static void finish(void) {
  cudaDeviceSynchronize();
  if (cudaError_t status = cudaGetLastError()) fail(cudaGetErrorString(status));
}

static void *allocate(const char *device, size_t bytes, int stagger) {
  void *cells = NULL;
  if (!strcmp(device, "cpu")) return allocate_on_host(bytes, stagger);
  if (cudaMalloc(&cells, bytes)) fail("out of memory");
  return cells;
}

static void release(const char *device, void *cells) {
  strcmp(device, "cpu") ? (void)cudaFree(cells) : release_on_host(cells);
}

#else

// A short loop may be quickest on one thread.
static void set_up_plain_loop(int round, double seconds) {
  static int threads;
  if (!threads) threads = omp_get_max_threads();
  omp_set_num_threads(round % 2 && seconds < 1e-4 ? 1 : threads);
}

static void finish(void) {}
#define allocate(device, bytes, stagger) allocate_on_host(bytes, stagger)
#define release(device, cells) release_on_host(cells)

#endif

// ---- Measuring

static double number_of(weft_value value) {
  return value.kind == WEFT_NUMBER    ? value.as.number
         : value.kind == WEFT_INTEGER ? (double)value.as.integer
                                      : 0;
}

// kernels.lua has one for each rank.
static double run_helper(const char *stem, int count, const weft_value *arguments) {
  char name[16];
  snprintf(name, sizeof name, "%s%d", stem, arguments->as.field->rank);
  weft_call *call;
  weft_value result;
  check(weft_prepare(&call, context, name, NULL, count, arguments));
  check(weft_run(call, count, arguments, 1, &result));
  weft_release(call);
  return number_of(result);
}

static double run_once(const Job *job, Way way) {
  if (way == PLAIN) return plain_loops[job->number](job->n, job->cells, scratch_file);
  double number = 0;
  weft_value result = weft_number(0);
  if (way == FROM_FORTRAN)
    check(fortran_calls[job->number](job->call, job->n, job->cells, &number));
  else if (job->call)
    check(weft_run(job->call, job->count, job->arguments, 1, &result));
  else
    check(weft_copy(&job->fields[1].array, &job->fields[0].array));
  return number + number_of(result);
}

static double checksum(const Job *job, Way way) {
  for (int k = 0; k < job->count; k++) {
    const Field *f = &job->fields[k];
    weft_value arguments[] = {job->arguments[k], weft_integer(k + 1), weft_integer(f->values),
                              weft_integer(f->least), weft_number(f->scale)};
    run_helper("fill", 5, arguments);
  }
  double sum = run_once(job, way);
  for (int k = 0; k < job->count; k++) sum += run_helper("checksum", 1, &job->arguments[k]);
  return sum;
}

static double now(void) {
  struct timespec t;
  finish();
  clock_gettime(getenv("BENCH_BUSY") ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

// Of one call, over batches that last two milliseconds or more. run.lua times Lua in the same way.
static double best_time(const Job *job, Way way) {
  double best = INFINITY;
  for (int round = 0, batch = 1; round < ROUNDS;) {
    if (way == PLAIN) set_up_plain_loop(round, best);
    double began = now();
    for (int n = 0; n < batch; n++) run_once(job, way);
    double took = now() - began;
    best = fmin(best, took / batch);
    if (took < 0.002)
      batch *= 4;
    else
      round++;
  }
  set_up_plain_loop(0, best);
  return best;
}

// ---- Requests

static const char *word(void) {
  const char *next = strtok(NULL, " \n");
  if (!next) fail("the request is cut short");
  return next;
}

static int64_t integer(void) { return strtoll(word(), NULL, 10); }

static Field read_field(int stagger) {
  static const size_t cell_bytes[] = {8, 4, 8, 4, 1};
  weft_type type = (weft_type)integer();
  const char *device = word();
  void *cells = allocate(device, cell_bytes[type] * integer(), stagger);
  Field field;
  field.values = integer(), field.least = integer(), field.scale = strtod(word(), NULL);
  int64_t rank = integer(), extent[WEFT_MAX_RANK], stride[WEFT_MAX_RANK];
  for (int k = 0; k < rank; k++) extent[k] = integer(), stride[k] = integer();
  field.array = weft_borrow_on(device, cells, type, (int)rank, extent, stride);
  return field;
}

static void answer(char *request) {
  Job job = {atoi(strtok(request, " "))};
  const char *kernel = word();
  int64_t ways = integer();
  for (int k = 0; k < 4; k++) job.n[k] = integer();
  job.count = (int)integer();
  for (int k = 0; k < job.count; k++) {
    job.fields[k] = read_field(k + 1);
    job.cells[k] = job.fields[k].array.data, job.arguments[k] = weft_field(&job.fields[k].array);
  }
  if (strcmp(kernel, "-")) check(weft_prepare(&job.call, context, kernel, NULL, job.count, job.arguments));
  if (!fortran_calls[job.number]) ways = LESSER(ways, FROM_FORTRAN);

  double sums[FROM_FORTRAN + 1], seconds[FROM_FORTRAN + 1];
  for (int way = 0; way < ways; way++)
    sums[way] = checksum(&job, (Way)way), seconds[way] = best_time(&job, (Way)way);
  printf("ok");
  for (int way = 0; way < ways; way++) printf(" %.17g %.9g", sums[way], seconds[way]);
  printf("\n");

  weft_release(job.call);
  for (int k = 0; k < job.count; k++) release(job.fields[k].array.device, job.cells[k]);
}

int main(int argc, char **argv) {
  if (argc != 3) fail("usage: host KERNELS.lua SCRATCH_FILE");
  scratch_file = argv[2];
  check(weft_open(&context));
  check(weft_load_file(context, argv[1]));
  for (char request[1024]; fgets(request, sizeof request, stdin); fflush(stdout)) answer(request);
  weft_close(context);
  return 0;
}
