// Machine words, the kinds of cell that fields hold, and small integer helpers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 8 }; // axes of an array, or of a parallel loop

// One value of any IR type. A boolean is 0 or 1 in `i`; an f32 leaves the other four bytes zero.
typedef union {
  int64_t i;
  double f64;
  float f32;
  void *pointer;
} Word;

static inline Word word_f32(float value) {
  Word word = {.i = 0};
  word.f32 = value;
  return word;
}

typedef enum { CELL_F64, CELL_F32, CELL_I64, CELL_I32, CELL_U8, CELL_COUNT } Cell;

static inline int cell_bytes(Cell cell) { return (const int[]){8, 4, 8, 4, 1}[cell]; }
static inline bool cell_is_float(Cell cell) { return cell == CELL_F64 || cell == CELL_F32; }
static inline const char *cell_name(Cell cell) {
  return (const char *[]){"f64", "f32", "i64", "i32", "u8"}[cell];
}

static inline int64_t min64(int64_t a, int64_t b) { return b < a ? b : a; }
static inline int64_t max64(int64_t a, int64_t b) { return a < b ? b : a; }
static inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a ^ b) < 0); }
static inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 && (a ^ b) >= 0); }
static inline int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
static inline int64_t gcd64(int64_t a, int64_t b) { return b ? gcd64(b, a % b) : a < 0 ? -a : a; }
