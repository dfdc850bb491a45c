// One file of source in a language of the C family: its lines, its names, and the helpers that it calls.
#pragma once

#include "base/text.h"

typedef enum { DIALECT_CUDA, DIALECT_HIP, DIALECT_OPENMP, DIALECT_OPENMP_TARGET, DIALECT_OPENACC } Dialect;

static inline bool dialect_is_gpu(Dialect dialect) { return dialect <= DIALECT_HIP; }

// Everything here may raise in the arena.
typedef struct {
  Arena *arena;
  Dialect dialect;
  bool hints; // use the user's names; without them, equal functions give equal text
  Text text;
  int indent;
  struct {
    struct Stem *slots;
    int count, capacity;
  } stems;
} Source;

Source *source_new(Arena *arena, Dialect dialect, bool hints);

PRINTF_LIKE(2, 3) void source_line(Source *source, const char *format, ...);
PRINTF_LIKE(2, 3) void source_open(Source *source, const char *format, ...); // the line, then " {"
void source_gap(Source *source);                                             // an empty line
void source_else(Source *source);
void source_close(Source *source);

// A new identifier, like `hint` if that is given and hints are on, else like `fallback`. It ends in a number,
// as in `u_1`, so it meets no keyword and none of the caller's own names that do not.
const char *source_name(Source *source, const char *hint, const char *fallback);

void source_forget_names(Source *source); // numbers start again, as they may in a new function

// The whole file: the types f64, f32, i64, u64, i32, u32 and u8, each helper of prelude.c that the text
// names, then the text.
const char *source_finish(Source *source);
