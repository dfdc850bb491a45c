// The compile helper. libgccjit exits on errors, replaces signal handlers and leaks, so it gets a process of
// its own. abi.h describes what comes in and goes out; both are files.
#include "codegen/cpu/lower.h"

#include <stdio.h>
#include <string.h>

#define OUTPUT_PATH "/proc/self/fd/1"

static const char *read_text(Arena *arena) {
  Text text = text_new(arena);
  char chunk[1 << 14];
  for (size_t length; (length = fread(chunk, 1, sizeof chunk, stdin));) text_append(&text, chunk, length);
  return text.data;
}

static void link_libraries(Jit *j) {
  gcc_jit_context_add_driver_option(j->context, "-nostdlib");
  gcc_jit_context_add_driver_option(j->context, "-fno-use-linker-plugin");
  gcc_jit_context_add_driver_option(j->context, "-Wl,-z,noseparate-code,--build-id=none");
  VEC_EACH (import, j->imports) {
    bool is_vector = strncmp(import.name, "_ZGV", 4) == 0;
    gcc_jit_context_add_driver_option(j->context, is_vector ? "-l:libmvec.so.1" : "-l:libm.so.6");
  }
}

static void write_code(Jit *j, CpuOutput output) {
  link_libraries(j);
  if (output == OUTPUT_C)
    gcc_jit_context_dump_to_file(j->context, OUTPUT_PATH, false);
  else
    gcc_jit_context_compile_to_file(j->context,
                                    output == OUTPUT_LIBRARY ? GCC_JIT_OUTPUT_KIND_DYNAMIC_LIBRARY
                                                             : GCC_JIT_OUTPUT_KIND_ASSEMBLER,
                                    OUTPUT_PATH);
  const char *complaint = gcc_jit_context_get_first_error(j->context);
  if (complaint) arena_raise(j->arena, WEFT_INTERNAL, "%s", complaint);
}

static void write_footer(Arena *arena, const Lowered *code) {
  CpuFooter footer = {code->bindings.count, code->lanes, code->cost, CPU_SEAL};
  size_t count = (size_t)code->bindings.count;
  bool written = fseek(stdout, 0, SEEK_END) == 0 &&
                 (!count || fwrite(code->bindings.at, sizeof(Binding), count, stdout) == count) &&
                 fwrite(&footer, sizeof footer, 1, stdout) == 1 && fflush(stdout) == 0;
  if (!written) arena_raise(arena, WEFT_INTERNAL, "cannot write the compiled code");
}

static void serve(void *data) {
  Arena *arena = data;
  CpuRequest request;
  if (fread(&request, sizeof request, 1, stdin) != 1 || request.isa >= ISA_COUNT)
    arena_raise(arena, WEFT_INTERNAL, "this program is for the weft library to run");
  Lowered code = lower_for_cpu(ir_parse(arena, read_text(arena)), &request);
  Jit jit = {.arena = arena,
             .isa = request.isa,
             .halves = code.halves,
             .lane_bytes = code.lane_bytes,
             .is_exact = request.exact};
  jit_open(&jit);
  translate(&jit, &code);
  write_code(&jit, request.output);
  write_footer(arena, &code);
}

int main(void) {
  static Arena arena;
  Error error;
  if (arena_protect(&arena, serve, &arena, &error)) return 0;
  fprintf(stderr, "%s\n", error.message);
  return 1;
}
