// What surrounds each plain loop of features.lua. `run` adds the sizes, the fields and the loop.
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef double f64;
typedef float f32;
typedef int64_t i64;
typedef int32_t i32;
typedef uint8_t u8;

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define REDUCE(...) PRAGMA(omp parallel for __VA_ARGS__ default(firstprivate))
#define PARALLEL REDUCE()
#define PARALLEL_2 REDUCE(collapse(2))
#define PARALLEL_SIMD REDUCE(simd)
#define SIMD PRAGMA(omp simd)
#define EACH(i, first, last) for (long i = first; i <= (last); i++)
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))

static uint32_t hash(long cell, uint32_t seed) {
  uint32_t h = ((uint32_t)cell + 7919 * seed) * 1597334677U;
  return (h ^ h >> 15) * 1540483477U >> 8;
}

static double noise(long cell, uint32_t seed) { return hash(cell, seed) / 16777216.0; }

// Huge pages, and a start that differs from the last field's.
static void *allocate(size_t bytes) {
  static size_t stagger;
  const size_t page = 2 << 20, whole = (bytes / page + 2) * page;
  char *memory = aligned_alloc(page, whole);
  madvise(memory, whole, MADV_HUGEPAGE);
  return memory + (stagger += 17 * 64);
}

static double now(void) {
  struct timespec t;
  clock_gettime(getenv("BENCH_BUSY") ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

// The best time of one call, over batches that last a few milliseconds.
#define PRINT_BEST_TIME(call)                                                                                \
  double best = INFINITY;                                                                                    \
  for (long round = 0, batch = 1; round < 4;) {                                                              \
    double began = now();                                                                                    \
    EACH(n, 1, batch) call;                                                                                  \
    double took = now() - began;                                                                             \
    best = min(best, took / (double)batch);                                                                  \
    took < 0.005 ? batch *= 4 : round++;                                                                     \
  }                                                                                                          \
  printf("%.9g\n", best)
