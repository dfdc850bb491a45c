#include "codegen/cpu/compiler.h"

#include "base/locate.h"
#include "base/settings.h"
#include "codegen/cpu/gccjit_path.h"
#include "codegen/cpu/listing.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static CpuIsa best_isa(void) {
#ifdef __x86_64__
#define HAS(feature) __builtin_cpu_supports(feature)
  if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))) return ISA_SSE2;
  return HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw") ? ISA_AVX512 : ISA_AVX2;
#undef HAS
#else
  return ISA_SCALAR;
#endif
}

bool cpu_choose_isa(CpuIsa *isa, Error *error) {
  Setting asked;
  const char *name = asked.text;
  *isa = best_isa();
  if (!setting_get("WEFT_CPU_ISA", &asked)) return true;
  for (CpuIsa level = 0; level < ISA_COUNT; level++) {
    if (strcmp(name, isa_name(level)) != 0) continue;
    if (level < *isa) *isa = level;
    return true;
  }
  return fail(error, WEFT_INVALID, "WEFT_CPU_ISA is '%s', but must be scalar, sse2, avx2 or avx512", name);
}

// The C library's version decides which vector math routines there are.
Digest cpu_key(const CpuSource *source) {
  const int target[] = {(int)source->isa, source->lane_axis};
  const char *libc = gnu_get_libc_version();
  return digest_add(digest_add(source->variant->digest, target, sizeof target), libc, strlen(libc));
}

// ---- Files in memory. Unlike pipes they cannot fill up or raise SIGPIPE, and they need no folder.

static bool fail_system(Error *error, const char *action) {
  if (errno == ENOMEM) return fail_memory(error);
  return fail(error, WEFT_COMPILER, "cannot %s: %s", action, strerror(errno));
}

// Never one of the standard descriptors, even if the host has closed those.
static int memory_file(void) {
  int first = memfd_create("weft", MFD_CLOEXEC);
  if (first < 0 || first > STDERR_FILENO) return first;
  int file = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(first);
  return file;
}

static bool write_at(int file, const void *data, size_t bytes, off_t offset) {
  for (ssize_t done; bytes; bytes -= (size_t)done, offset += done, data = (const char *)data + done)
    if ((done = pwrite(file, data, bytes, offset)) < 0) return false;
  return true;
}

static bool read_all(int file, Blob *blob, Error *error) {
  off_t size = lseek(file, 0, SEEK_END);
  *blob = (Blob){size < 0 ? NULL : malloc((size_t)size + 1), (size_t)size};
  if (!blob->data) return fail_memory(error);
  if (pread(file, blob->data, blob->bytes, 0) == size) return true;
  free(blob->data);
  return fail_system(error, "read the CPU compiler's output");
}

// ---- The helper

typedef struct {
  Arena arena;
  const IrFunction *function;
  Text text;
} Printing;

static void print_function(void *data) {
  Printing *printing = data;
  printing->text = text_new(&printing->arena);
  ir_print(&printing->text, printing->function);
}

static bool write_request(int file, const CpuSource *source, CpuOutput output, Error *error) {
  CpuRequest request = {output, source->isa, source->lane_axis, source->variant->exact};
  Printing printing = {.function = source->variant->function};
  bool done = arena_protect(&printing.arena, print_function, &printing, error);
  if (done && !(write_at(file, &request, sizeof request, 0) &&
                write_at(file, printing.text.data, printing.text.length, sizeof request)))
    done = fail_system(error, "write the CPU compiler's input");
  arena_free(&printing.arena);
  return done;
}

// The helper waits for an assembler of its own, so it must not inherit an ignored or blocked SIGCHLD.
static int spawn(pid_t *process, char *path, const int files[3]) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  sigset_t children, none;
  sigemptyset(&none);
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &children);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  int failure = 0;
  for (int k = 0; k < 3 && !failure; k++) failure = posix_spawn_file_actions_adddup2(&actions, files[k], k);
  if (!failure) failure = posix_spawn(process, path, &actions, &attributes, (char *[]){path, NULL}, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return failure;
}

// If the host ignores SIGCHLD or reaps children itself, the wait still lasts until the helper has ended, but
// gives no status. So success is judged by the output.
static bool run_helper(const int files[3], int *status, Error *error) {
  char path[PATH_MAX];
  pid_t process;
  if (!locate_helper(CPU_HELPER, path, error)) return false;
  if ((errno = spawn(&process, path, files))) return fail_system(error, "start " CPU_HELPER);
  while (waitpid(process, status, 0) < 0 && errno == EINTR) continue;
  return true;
}

// Gives the size of what comes before the bindings, or -1.
static ptrdiff_t read_footer(Blob output, CpuFooter *footer) {
  if (output.bytes < sizeof *footer) return -1;
  ptrdiff_t before = (ptrdiff_t)(output.bytes - sizeof *footer);
  memcpy(footer, (char *)output.data + before, sizeof *footer);
  return footer->seal == CPU_SEAL ? before - footer->binding_count * (ptrdiff_t)sizeof(Binding) : -1;
}

static bool fail_compiling(const CpuSource *source, int complaints, int status, Error *error) {
  char text[1500] = "";
  ssize_t length = pread(complaints, text, sizeof text - 1, 0);
  while (length > 0 && text[length - 1] == '\n') text[--length] = '\0';
  return fail(error, WEFT_COMPILER, "the CPU compiler failed on kernel '%s'%s%s%s%s",
              source->variant->function->name, WIFSIGNALED(status) ? ": " : "",
              WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "", *text ? ":\n" : "", text);
}

static bool ask_helper(const CpuSource *source, CpuOutput kind, Blob *output, Error *error) {
  int files[3] = {memory_file(), memory_file(), memory_file()}, status = 0;
  bool done = (files[0] >= 0 && files[1] >= 0 && files[2] >= 0) ||
              fail_system(error, "open files for the CPU compiler");
  done = done && write_request(files[0], source, kind, error) && run_helper(files, &status, error) &&
         read_all(files[1], output, error);
  if (done && read_footer(*output, &(CpuFooter){0}) < 0) {
    free(output->data);
    done = fail_compiling(source, files[2], status, error);
  }
  for (int k = 0; k < 3; k++)
    if (files[k] >= 0) close(files[k]);
  return done;
}

bool cpu_listing(const Variant *variant, CpuListing kind, Blob *text, Error *error) {
  CpuSource source = {.variant = variant};
  if (!cpu_choose_isa(&source.isa, error) ||
      !ask_helper(&source, kind == CPU_LISTING_C ? OUTPUT_C : OUTPUT_ASSEMBLY, text, error))
    return false;
  text->bytes = (size_t)read_footer(*text, &(CpuFooter){0});
  ((char *)text->data)[text->bytes] = '\0';
  return true;
}

// ---- Loading

typedef struct {
  CpuCode code;
  void *library;
  Binding bindings[];
} Loaded;

// dlopen takes a name that it has seen for the same library, and descriptors are reused. So each path spells
// a number of its own in steps that lead nowhere.
static void *open_library(int file) {
  static atomic_ullong opened;
  char path[200] = "/proc/self/fd/", *end = path + strlen(path);
  for (unsigned long long number = ++opened; number; number /= 2) end = stpcpy(end, number % 2 ? "./" : "/");
  snprintf(end, (size_t)(path + sizeof path - end), "%d", file);
  return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void *load_library(const void *image, size_t bytes, Error *error) {
  int file = memory_file();
  void *library = NULL;
  if (file < 0 || !write_at(file, image, bytes, 0)) {
    fail_system(error, "load compiled code");
  } else if (!(library = open_library(file))) {
    const char *reason = dlerror();
    fail(error, WEFT_COMPILER, "cannot load compiled code: %s", reason ? reason : "not enough memory");
  }
  if (file >= 0) close(file);
  return library;
}

static void unload(Compiler *compiler, void *data) {
  (void)compiler;
  Loaded *loaded = data;
  if (loaded->library) dlclose(loaded->library);
  free(loaded);
}

static void *load(Compiler *compiler, Blob binary, Error *error) {
  CpuFooter footer;
  ptrdiff_t bytes = read_footer(binary, &footer);
  if (bytes < 0) {
    fail(error, WEFT_COMPILER, "compiled code is damaged");
    return NULL;
  }
  size_t binding_bytes = sizeof(Binding) * (size_t)footer.binding_count;
  Loaded *loaded = malloc(sizeof *loaded + binding_bytes);
  if (!loaded) {
    fail_memory(error);
    return NULL;
  }
  memcpy(loaded->bindings, (char *)binary.data + bytes, binding_bytes);
  loaded->library = load_library(binary.data, (size_t)bytes, error);
  CpuFunction *function = loaded->library ? (CpuFunction *)dlsym(loaded->library, CPU_ENTRY) : NULL;
  loaded->code = (CpuCode){function, {loaded->bindings, footer.binding_count, 0}, footer.lanes, footer.cost};
  if (function) return loaded;
  if (loaded->library) fail(error, WEFT_COMPILER, "compiled code has no entry point");
  unload(compiler, loaded);
  return NULL;
}

static bool compile(Compiler *compiler, const void *source, Blob *binary, Error *error) {
  (void)compiler;
  return ask_helper(source, OUTPUT_LIBRARY, binary, error);
}

// Loading libgccjit to ask for its version would take longer than a cache hit, but an upgrade changes its
// size.
static const char *identity(Compiler *compiler) {
  (void)compiler;
  static _Thread_local char name[64];
  struct stat library;
  if (stat(GCCJIT_PATH, &library) != 0) return NULL;
  snprintf(name, sizeof name, "libgccjit %.32s (%lld bytes)", __VERSION__, (long long)library.st_size);
  return name;
}

Compiler cpu_compiler = {identity, compile, load, unload};
