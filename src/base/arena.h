// Memory for one compilation, freed all at once.
//
// Allocation never returns NULL: on failure it unwinds to the enclosing arena_protect, as does arena_raise.
// So compiler passes have no error paths, and must hold nothing but arena memory.
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef struct {
  struct ArenaChunk *chunks;
  char *free, *end;
  struct ArenaCatch *catcher;
} Arena; // zero is an empty arena

bool arena_protect(Arena *arena, void (*body)(void *data), void *data, Error *error);
PRINTF_LIKE(3, 4) _Noreturn void arena_raise(Arena *arena, weft_status status, const char *format, ...);
void arena_free(Arena *arena);
void arena_clear(Arena *arena);                 // the same, within arena_protect
void arena_rewind(Arena *arena, Arena earlier); // frees all that came after `earlier` was copied from it

void *arena_alloc(Arena *arena, size_t bytes); // zeroed
void *arena_copy(Arena *arena, const void *from, size_t bytes);
char *arena_string(Arena *arena, const char *text);
void *arena_grow(Arena *arena, void *items, int *capacity, size_t item_bytes);

#define ARENA_NEW(arena, Type, count) ((Type *)arena_alloc(arena, sizeof(Type) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

// A growing array in an arena. Zero is an empty one.
#define VEC(Type)                                                                                            \
  struct {                                                                                                   \
    Type *at;                                                                                                \
    int count, capacity;                                                                                     \
  }
#define VEC_PUSH(arena, vec, ...)                                                                            \
  do {                                                                                                       \
    __typeof__(*(vec).at) pushed = __VA_ARGS__;                                                              \
    if ((vec).count == (vec).capacity)                                                                       \
      (vec).at = arena_grow(arena, (vec).at, &(vec).capacity, sizeof pushed);                                \
    (vec).at[(vec).count++] = pushed;                                                                        \
  } while (0)
// `item` is a copy of each element in turn.
#define VEC_EACH(item, vec)                                                                                  \
  for (__typeof__(*(vec).at) item, *item##_at = (vec).at,                                                    \
                                   *item##_end = item##_at ? item##_at + (vec).count : NULL;                 \
       item##_at != item##_end && ((item) = *item##_at, 1); item##_at++)
