// `weft emit`: runs a script on the CPU, and writes out the code for each loop of each kernel that it calls.
// Files are written after every call, because a script may end in os.exit.
#include "codegen/gpu/emit.h"
#include "cli/cli.h"
#include "codegen/cpu/listing.h"
#include "dsl/kernel.h"
#include "dsl/session.h"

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

// The upvalues of the interceptor.
enum {
  REQUEST = lua_upvalueindex(1),
  WRITTEN = lua_upvalueindex(2), // the digests of the variants so far
  COUNTS = lua_upvalueindex(3),  // of the variants under each name
};

static bool write_file(const char *path, Blob text) {
  FILE *file = fopen(path, "w");
  if (!file) return false;
  bool written = fwrite(text.data, 1, text.bytes, file) == text.bytes;
  return fclose(file) == 0 && written;
}

// Pushes the next path for the kernel, without an extension: its name, made safe, and a number.
static const char *push_stem(lua_State *L, const char *folder) {
  char name[64];
  snprintf(name, sizeof name, "%s", kernel_name(L, 1));
  for (char *c = name; *c; c++) *c = isalnum((unsigned char)*c) ? *c : '_';
  lua_Integer number = member_integer(L, COUNTS, name) + 1;
  lua_pushinteger(L, number);
  lua_setfield(L, COUNTS, name);
  return lua_pushfstring(L, "%s/%s_%I", folder, name, number);
}

// A failure ends the process, since the script might catch an error and carry on.
static void write_variant(lua_State *L, const Variant *variant) {
  const Request *request = lua_touserdata(L, REQUEST);
  const char *stem = push_stem(L, request->out);
  for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
    if (strcmp(format->target, request->target) != 0) continue;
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
  lua_pushlstring(L, (const char *)&variant->digest, sizeof variant->digest);
  lua_pushvalue(L, -1);
  bool fresh = lua_rawget(L, WRITTEN) == LUA_TNIL;
  lua_pop(L, 1);
  lua_pushboolean(L, true);
  lua_rawset(L, WRITTEN);
  return fresh;
}

static int call_and_emit(lua_State *L) {
  bool succeeded = script_call_kernel(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  const Routine *routine = kernel_latest(L, 1);
  if (routine) {
    VEC_EACH (task, plan_program(routine->plan)->tasks)
      for (const Variant *variant = task->variants; variant; variant = variant->next)
        if (is_new(L, variant)) write_variant(L, variant);
  }
  return script_finish_call(L, succeeded);
}

static int prepare(lua_State *L) {
  lua_newtable(L);
  lua_newtable(L);
  lua_pushcclosure(L, call_and_emit, 3);
  session_swap(L, SESSION_INTERCEPTOR);
  return 0;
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
  return script_run(&on_cpu, prepare);
}
