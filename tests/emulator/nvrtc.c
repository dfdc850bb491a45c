// The emulated NVRTC: it compiles CUDA C for the host, against device.cuh.
#include "emulator.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SUCCESS, OUT_OF_MEMORY, COMPILATION = 6 };

// Each is a file in memory.
typedef struct {
  int source, log, binary;
} Program;

static size_t file_bytes(int file) {
  struct stat status;
  return fstat(file, &status) ? 0 : (size_t)status.st_size;
}

static int read_file(int file, char *to) {
  return pread(file, to, file_bytes(file), 0) < 0 ? COMPILATION : SUCCESS;
}

// Gives every `extern __shared__ T name[]` the same storage.
static void write_source(int file, const char *source) {
  const char *const dynamic = "extern __shared__";
  for (const char *at; (at = strstr(source, dynamic));) {
    const char *declaration = at + strlen(dynamic), *end = strchrnul(at, ';');
    dprintf(file, "%.*sextern%.*s asm(\"emulated_shared\")", (int)(at - source), source,
            (int)(end - declaration), declaration);
    source = end;
  }
  dprintf(file, "%s\n", source);
}

static void write_exports(int file, const char *source) {
  for (const char *at = source; (at = strstr(at, "__global__ void "));) {
    char bounds[64] = "1024", name[256];
    int skipped = 0;
    at += strlen("__global__ void ");
    (void)sscanf(at, " __launch_bounds__(%63[^)])%n", bounds, &skipped);
    if (sscanf(at + skipped, " %255[^( ]", name) == 1) dprintf(file, "EXPORT_KERNEL(%s, %s)\n", name, bounds);
  }
}

int nvrtcDestroyProgram(Program **program) {
  close((*program)->source);
  close((*program)->log);
  close((*program)->binary);
  free(*program);
  *program = NULL;
  return SUCCESS;
}

int nvrtcCreateProgram(Program **program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
  (void)name, (void)header_count, (void)headers, (void)header_names;
  Program *p = *program = malloc(sizeof *p);
  if (!p) return OUT_OF_MEMORY;
  *p = (Program){memfd_create("source", MFD_CLOEXEC), memfd_create("log", MFD_CLOEXEC),
                 memfd_create("binary", MFD_CLOEXEC)};
  const char *refused = getenv("EMULATED_REFUSAL"); // programs with this in them do not compile
  if (refused && strstr(source, refused)) dprintf(p->source, "#error refused\n");
  write_source(p->source, source);
  write_exports(p->source, source);
  return SUCCESS;
}

int nvrtcCompileProgram(Program *program, int option_count, const char *const *options) {
  (void)option_count, (void)options;
  // A misaligned wide access faults on a GPU, and must here.
  char *command[] = {CXX_COMPILER,
                     "-xc++",
                     "-std=c++17",
                     "-O0",
                     "-w",
                     "-pipe",
                     "-shared",
                     "-fPIC",
                     "-fvisibility=hidden",
                     "-fno-gnu-unique",
                     "-fno-exceptions",
                     "-nostdlib",
                     "-ffp-contract=off",
                     "-fsanitize=alignment",
                     "-fsanitize-undefined-trap-on-error",
                     "-include",
                     DEVICE_HEADER,
                     "-o",
                     "/proc/self/fd/1",
                     "-",
                     "-lm",
                     "-lc",
                     NULL};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  lseek(program->source, 0, SEEK_SET);
  posix_spawn_file_actions_adddup2(&actions, program->source, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, program->binary, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, program->log, STDERR_FILENO);
  pid_t child;
  int status;
  bool ran = posix_spawn(&child, command[0], &actions, NULL, command, environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  return ran && waitpid(child, &status, 0) == child && status == 0 ? SUCCESS : COMPILATION;
}

int nvrtcGetProgramLogSize(Program *program, size_t *bytes) {
  *bytes = file_bytes(program->log) + 1;
  return SUCCESS;
}

int nvrtcGetProgramLog(Program *program, char *log) {
  log[file_bytes(program->log)] = '\0';
  return read_file(program->log, log);
}

int nvrtcGetCUBINSize(Program *program, size_t *bytes) {
  *bytes = sizeof(Image) + file_bytes(program->binary);
  return SUCCESS;
}

int nvrtcGetCUBIN(Program *program, char *binary) {
  memcpy(binary, &(Image){IMAGE_MAGIC, file_bytes(program->binary)}, sizeof(Image));
  return read_file(program->binary, binary + sizeof(Image));
}

// No real NVRTC has this version, so the two never share an entry in weft's cache.
int nvrtcVersion(int *major, int *minor) {
  *major = 13;
  *minor = 999;
  return SUCCESS;
}

const char *nvrtcGetErrorString(int result) { return result ? "NVRTC_ERROR_COMPILATION" : "NVRTC_SUCCESS"; }
