// The loops that features.lua writes its plain code in: OpenMP under a C compiler, and CUDA under nvcc.
// A range is (index, first, last), and the first range is the fastest.
//
//   CELLS_1(X, body) to CELLS_3(X, Y, Z, body)   vectorised along X, or one GPU thread for each cell
//   ITEMS_1(X, body), ITEMS_2(X, Y, body)        the same for a body that does not vectorise
//   SUM(X, term), MOST(X, term)                  into `result`. The terms of MOST are not negative
//   ROW_SUMS(X, Y, term, store)                  for each index of Y, runs `store` with `sum` over X
//   ADD(cell, value)                             atomically
//   TRANSPOSE(to, from)                          between packed planes of nx by ny cells, a tile at a time
//   COPY(to, from, bytes)                        between any two memories
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

typedef double f64;
typedef float f32;
typedef int64_t i64;
typedef int32_t i32;
typedef uint8_t u8;

// The sizes of x, y, z and w, and the fields' cells.
typedef double PlainLoop(const int64_t *n, void *const *cells, const char *scratch_file);
typedef weft_status FortranCall(const weft_call *call, const int64_t *n, void *const *cells, double *result);

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define EACH(i, first, last) for (Index i = first; i <= (last); i++)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

#ifdef __CUDACC__
#include "plain.cuh"
#else

typedef long Index;
#define EXTERN_C

#define PARALLEL_WITH(...) PRAGMA(omp parallel for __VA_ARGS__ default(firstprivate))
#define PARALLEL PARALLEL_WITH()
#define SIMD PRAGMA(omp simd)

// clang-format off
#define CELLS_1(X, ...) PARALLEL_WITH(simd) EACH X { __VA_ARGS__; }
#define CELLS_2(X, Y, ...) PARALLEL EACH Y SIMD EACH X { __VA_ARGS__; }
#define CELLS_3(X, Y, Z, ...) PARALLEL_WITH(collapse(2)) EACH Z EACH Y SIMD EACH X { __VA_ARGS__; }
#define ITEMS_1(X, ...) PARALLEL EACH X { __VA_ARGS__; }
#define ITEMS_2(X, Y, ...) PARALLEL EACH Y EACH X { __VA_ARGS__; }
#define SUM(X, term) PARALLEL_WITH(simd reduction(+ : result)) EACH X result += term;
#define MOST(X, term) PARALLEL_WITH(simd reduction(max : result)) EACH X { double t = term; result = GREATER(result, t); }
#define ROW_SUMS(X, Y, term, store) PARALLEL EACH Y { double sum = 0; PRAGMA(omp simd reduction(+ : sum)) EACH X sum += term; store; }
#define ADD(cell, value) PRAGMA(omp atomic) cell += value
#define TRANSPOSE(to, from) PARALLEL for (long b = 1; b <= ny; b += 32) for (long a = 1; a <= nx; a += 32) \
  EACH(i, a, LESSER(a + 31, nx)) EACH(j, b, LESSER(b + 31, ny)) to(i, j) = from(i, j);
#define COPY(to, from, bytes) PARALLEL for (size_t at = 0; at < bytes; at += 1 << 15) \
  memcpy((char *)(to) + at, (char *)(from) + at, LESSER(bytes - at, 1 << 15));
// clang-format on

#endif
