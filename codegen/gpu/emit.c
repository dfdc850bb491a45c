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
  gpu_print_kernel(source, loop, gpu_entry_heading(&e->arena, loop->most_threads, loop->least_blocks));
  e->text = source_finish(source);
}

bool gpu_check_source(const char *source, Dialect platform, Error *error) {
  Blob binary = {0};
  bool accepted =
      rtc_compile(platform, platform == DIALECT_CUDA ? "sm_90" : "gfx90a", source, &binary, error);
  free(binary.data);
  return accepted;
}

char *gpu_emit(const Variant *variant, Dialect platform, Error *error) {
  Emission e = {.variant = variant, .platform = platform};
  char *text = NULL;
  if (arena_protect(&e.arena, print, &e, error) && gpu_check_source(e.text, platform, error)) {
    text = strdup(e.text);
    if (!text) fail_memory(error);
  }
  arena_free(&e.arena);
  return text;
}
