// Parallel loops over a function of one cell: OpenMP under a C compiler, and one thread a cell under nvcc.
// So each case is written once. Indices start at 0, and `real` comes from the command line.
#pragma once

#include <math.h>

#ifndef REAL
#define REAL double
#endif
typedef REAL real;

#ifdef __CUDACC__
#define CELL static __device__ __forceinline__
#define SHARED static __host__ __device__ inline
#define restrict __restrict__
#define UNROLL _Pragma("unroll")
typedef int Index;
#else
#define CELL static inline __attribute__((always_inline))
#define SHARED static inline
#define UNROLL _Pragma("GCC unroll 9")
typedef long Index;
#endif

typedef struct {
  Index x, y, z;
} Triple;

typedef struct {
  Triple first, end;
} Box;

static inline Box box(Index nx, Index ny, Index nz) {
  Box all = {{0, 0, 0}, {nx, ny, nz}};
  return all;
}

// A cell of a torus: its column with those on either side, and the same for the start of its row.
typedef struct {
  Index column[3], row[3];
} Around;

SHARED Around around(Index west, Index i, Index east, Index j, Triple n) {
  Around at = {{west, i, east}, {(j ? j - 1 : n.y - 1) * n.x, j * n.x, (j + 1 < n.y ? j + 1 : 0) * n.x}};
  return at;
}

// EACH(box, cell, args...)            calls cell(i, j, k, args...); pointer arguments must not overlap
// EACH_COLUMN(n, column, args...)     calls column(i, j, 0, args...), which has loops of its own
// EACH_AROUND(n, cell, args...)       calls cell(around, args...)
// ADD_EACH(total, box, cell, args...) adds what cell(i, j, k, args...) returns to *total, in device memory
#ifdef __CUDACC__
#include "loops.cuh"
#else

// Every thread takes its own copy of the arguments, so that the compiler can see them stay the same.
#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define PARALLEL_FOR(...) PRAGMA(omp parallel for schedule(static) default(firstprivate) __VA_ARGS__)

#define EACH(box, cell, ...)                                                                                 \
  do {                                                                                                       \
    const Box all = box;                                                                                     \
    PARALLEL_FOR(collapse(2) if (all.end.y * all.end.z > 1))                                                 \
    for (Index k = all.first.z; k < all.end.z; k++)                                                          \
      for (Index j = all.first.y; j < all.end.y; j++) {                                                      \
        PRAGMA(omp simd)                                                                                     \
        for (Index i = all.first.x; i < all.end.x; i++) cell(i, j, k, __VA_ARGS__);                          \
      }                                                                                                      \
  } while (0)

#define EACH_COLUMN(n, column, ...)                                                                          \
  do {                                                                                                       \
    const Triple all = n;                                                                                    \
    PARALLEL_FOR()                                                                                           \
    for (Index j = 0; j < all.y; j++)                                                                        \
      for (Index i = 0; i < all.x; i++) column(i, j, 0, __VA_ARGS__);                                        \
  } while (0)

// The ends of each row are peeled off, so that the rest vectorises.
#define EACH_AROUND(n, cell, ...)                                                                            \
  do {                                                                                                       \
    const Triple all = n;                                                                                    \
    PARALLEL_FOR()                                                                                           \
    for (Index j = 0; j < all.y; j++) {                                                                      \
      cell(around(all.x - 1, 0, 1, j, all), __VA_ARGS__);                                                    \
      PRAGMA(GCC ivdep)                                                                                      \
      for (Index i = 1; i < all.x - 1; i++) cell(around(i - 1, i, i + 1, j, all), __VA_ARGS__);              \
      cell(around(all.x - 2, all.x - 1, 0, j, all), __VA_ARGS__);                                            \
    }                                                                                                        \
  } while (0)

#define ADD_EACH(total, box, cell, ...)                                                                      \
  do {                                                                                                       \
    const Box all = box;                                                                                     \
    double sum = 0;                                                                                          \
    PARALLEL_FOR(collapse(2) reduction(+ : sum))                                                             \
    for (Index k = all.first.z; k < all.end.z; k++)                                                          \
      for (Index j = all.first.y; j < all.end.y; j++) {                                                      \
        PRAGMA(omp simd reduction(+ : sum))                                                                  \
        for (Index i = all.first.x; i < all.end.x; i++) sum += cell(i, j, k, __VA_ARGS__);                   \
      }                                                                                                      \
    *(total) += sum;                                                                                         \
  } while (0)

#endif
