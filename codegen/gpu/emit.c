#include "codegen/gpu/emit.h"

#include "codegen/gpu/loop.h"
#include "codegen/gpu/rtc.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  Arena arena;
  const Variant *variant;
  Dialect platform;
  const char *text;
} Emission;

static void print(void *data) {
  Emission *e = data;
  GpuLoop *loop = gpu_lower(&e->arena, e->variant, gpu_shape(&(Schedule){0}));
  Source *source = source_new(&e->arena, e->platform, true);
  gpu_print_kernel(source, loop, gpu_entry_heading(&e->arena, loop->most_threads));
  e->text = source_finish(source);
}

char *gpu_emit(const Variant *variant, Dialect platform, Error *error) {
  Emission e = {.variant = variant, .platform = platform};
  Blob binary = {0};
  char *text = NULL;
  if (arena_protect(&e.arena, print, &e, error) &&
      rtc_compile(platform, platform == DIALECT_CUDA ? "sm_90" : "gfx90a", e.text, &binary, error)) {
    text = strdup(e.text);
    if (!text) fail_memory(error);
  }
  free(binary.data);
  arena_free(&e.arena);
  return text;
}
