// `weft emit`: runs a script on the CPU, and writes out the code for each loop of each kernel that it calls.
// Files are written after every call, because a script may end in os.exit.
#include "codegen/gpu/emit.h"
#include "cli/cli.h"
#include "codegen/cpu/listing.h"
#include "dsl/kernel.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
  const char *target, *extension;
  bool (*generate)(const Variant *variant, int kind, Blob *text, Error *error);
  int kind;
} Format;

static bool generate_cpu(const Variant *variant, int kind, Blob *text, Error *error) {
  return cpu_listing(variant, kind, text, error);
}

static bool generate_gpu(const Variant *variant, int kind, Blob *text, Error *error) {
  text->data = gpu_emit(variant, kind, error);
  if (text->data) text->bytes = strlen(text->data);
  return text->data;
}

static const Format formats[] = {
    {"cpu", "c", generate_cpu, CPU_LISTING_C},
    {"cpu", "s", generate_cpu, CPU_LISTING_ASSEMBLY},
    {"cuda", "cu", generate_gpu, DIALECT_CUDA},
    {"hip", "hip", generate_gpu, DIALECT_HIP},
};

// Tables in the registry.
static const char WRITTEN[] = "weft.emit.written"; // the digests of the variants so far
static const char COUNTS[] = "weft.emit.counts";   // of the variants under each name

static const Request *current;

static bool write_file(const char *path, Blob text) {
  FILE *file = fopen(path, "w");
  if (!file) return false;
  bool written = fwrite(text.data, 1, text.bytes, file) == text.bytes;
  return fclose(file) == 0 && written;
}

// Pushes the next path for the kernel, without an extension: its name, made safe, and a number.
static const char *push_stem(lua_State *L) {
  char name[64];
  snprintf(name, sizeof name, "%s", kernel_name(L, 1));
  for (char *c = name; *c; c++) *c = isalnum((unsigned char)*c) ? *c : '_';
  luaL_getsubtable(L, LUA_REGISTRYINDEX, COUNTS);
  lua_Integer number = member_integer(L, -1, name) + 1;
  lua_pushinteger(L, number);
  lua_setfield(L, -2, name);
  lua_pop(L, 1);
  return lua_pushfstring(L, "%s/%s_%I", current->out, name, number);
}

// A failure ends the process, since the script might catch an error and carry on.
static void write_variant(lua_State *L, const Variant *variant) {
  const char *stem = push_stem(L);
  for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
    if (strcmp(format->target, current->target) != 0) continue;
    const char *path = lua_pushfstring(L, "%s.%s", stem, format->extension);
    Blob text;
    Error error;
    if (!format->generate(variant, format->kind, &text, &error))
      exit(complain(EXIT_FAILURE, "cannot make %s: %s", path, error.message));
    if (!write_file(path, text)) exit(complain(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno)));
    free(text.data);
    fprintf(stderr, "wrote %s\n", path);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

static bool is_new(lua_State *L, const Variant *variant) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, WRITTEN);
  const char *key =
      lua_pushfstring(L, "%I %I", (lua_Integer)variant->digest.low, (lua_Integer)variant->digest.high);
  bool seen = member_boolean(L, -2, key);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
  return !seen;
}

static bool call_and_emit(lua_State *L, Routine *routine, Invocation *call) {
  bool succeeded = routine_invoke(routine, routine->plan, call);
  VEC_EACH (task, plan_program(routine->plan)->tasks)
    for (const Variant *variant = task->variants; variant; variant = variant->next)
      if (is_new(L, variant)) write_variant(L, variant);
  return succeeded;
}

static int emit_script(lua_State *L) {
  current = lua_touserdata(L, 1);
  session_of(L)->watcher = call_and_emit;
  return script_main(L);
}

int command_emit(const Request *request) {
  if (!request->target || !request->out) return complain(EXIT_USAGE, "emit needs --target and --out");
  bool known = false;
  for (int k = 0; k < COUNT_OF(formats); k++) known |= strcmp(formats[k].target, request->target) == 0;
  if (!known)
    return complain(EXIT_USAGE, "there is no target '%s'; there are cpu, cuda and hip", request->target);
  if (mkdir(request->out, 0777) != 0 && errno != EEXIST)
    return complain(EXIT_FAILURE, "cannot make the folder %s: %s", request->out, strerror(errno));
  Request on_cpu = *request;
  on_cpu.device = "cpu";
  return script_run(&on_cpu, emit_script);
}
