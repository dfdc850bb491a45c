#include "base/arena.h"

#include <limits.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CHUNK_BYTES = 4096, LARGEST_CHUNK_BYTES = 1 << 20 };

struct ArenaChunk {
  struct ArenaChunk *older;
  size_t bytes;
  max_align_t data[];
};

struct ArenaCatch {
  jmp_buf jump;
  Error *error;
};

bool arena_protect(Arena *arena, void (*body)(void *data), void *data, Error *error) {
  struct ArenaCatch catcher, *outer = arena->catcher;
  catcher.error = error;
  arena->catcher = &catcher;
  if (setjmp(catcher.jump)) {
    arena->catcher = outer;
    return false;
  }
  body(data);
  arena->catcher = outer;
  return true;
}

void arena_raise(Arena *arena, weft_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_set(arena->catcher->error, status, format, arguments);
  va_end(arguments);
  longjmp(arena->catcher->jump, 1);
}

void arena_free(Arena *arena) {
  struct ArenaChunk *chunk = arena->chunks;
  *arena = (Arena){0};
  while (chunk) {
    struct ArenaChunk *older = chunk->older;
    free(chunk);
    chunk = older;
  }
}

void arena_clear(Arena *arena) {
  struct ArenaCatch *catcher = arena->catcher;
  arena_free(arena);
  arena->catcher = catcher;
}

void arena_rewind(Arena *arena, Arena earlier) {
  for (struct ArenaChunk *older; arena->chunks != earlier.chunks; arena->chunks = older) {
    older = arena->chunks->older;
    free(arena->chunks);
  }
  *arena = earlier;
}

static _Noreturn void exhausted(Arena *arena) { arena_raise(arena, WEFT_NO_MEMORY, "not enough memory"); }

static void add_chunk(Arena *arena, size_t needed) {
  size_t bytes = arena->chunks ? 2 * arena->chunks->bytes : FIRST_CHUNK_BYTES;
  if (bytes > LARGEST_CHUNK_BYTES) bytes = LARGEST_CHUNK_BYTES;
  if (bytes < needed) bytes = needed;
  struct ArenaChunk *chunk = malloc(sizeof *chunk + bytes);
  if (!chunk) exhausted(arena);
  chunk->older = arena->chunks;
  chunk->bytes = bytes;
  arena->chunks = chunk;
  arena->free = (char *)chunk->data;
  arena->end = arena->free + bytes;
}

void *arena_alloc(Arena *arena, size_t bytes) {
  if (bytes > SIZE_MAX / 2) exhausted(arena);
  bytes = (bytes + alignof(max_align_t) - 1) & -alignof(max_align_t);
  if (!arena->chunks || bytes > (size_t)(arena->end - arena->free)) add_chunk(arena, bytes);
  void *memory = arena->free;
  arena->free += bytes;
  return memset(memory, 0, bytes);
}

void *arena_copy(Arena *arena, const void *from, size_t bytes) {
  void *copy = arena_alloc(arena, bytes);
  return bytes ? memcpy(copy, from, bytes) : copy;
}

char *arena_string(Arena *arena, const char *text) { return arena_copy(arena, text, strlen(text) + 1); }

void *arena_grow(Arena *arena, void *items, int *capacity, size_t item_bytes) {
  if (*capacity > INT_MAX / 2) exhausted(arena);
  int larger = *capacity ? 2 * *capacity : 4;
  void *grown = arena_alloc(arena, (size_t)larger * item_bytes);
  if (items) memcpy(grown, items, (size_t)*capacity * item_bytes);
  *capacity = larger;
  return grown;
}
