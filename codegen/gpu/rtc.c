// NVRTC and hiprtc, behind one table: their calls have the same signatures.
#include "codegen/gpu/rtc.h"

#include "base/library.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

// X(field, NVRTC's symbol, hiprtc's symbol, parameters). Each returns 0 or an error code.
// clang-format off
#define RTC_CALLS(X) \
  X(version,   nvrtcVersion,           hiprtcVersion,           (int *major, int *minor)) \
  X(create,    nvrtcCreateProgram,     hiprtcCreateProgram, \
    (void **program, const char *source, const char *name, int count, const char **headers, const char **names)) \
  X(compile,   nvrtcCompileProgram,    hiprtcCompileProgram,    (void *program, int count, const char **options)) \
  X(log_size,  nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, (void *program, size_t *bytes)) \
  X(log,       nvrtcGetProgramLog,     hiprtcGetProgramLog,     (void *program, char *log)) \
  X(code_size, nvrtcGetCUBINSize,      hiprtcGetCodeSize,       (void *program, size_t *bytes)) \
  X(code,      nvrtcGetCUBIN,          hiprtcGetCode,           (void *program, char *code)) \
  X(destroy,   nvrtcDestroyProgram,    hiprtcDestroyProgram,    (void **program))
// clang-format on

typedef struct {
  const char *name;
  const char *libraries[5];
#define X(field, cuda, hip, parameters) int(*field) parameters;
  RTC_CALLS(X)
#undef X
  int major, minor;
  char identity[32]; // empty until it is open
} Rtc;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static Rtc compilers[] = {
    [DIALECT_CUDA] = {"NVRTC", {"libnvrtc.so.13", "libnvrtc.so.12"}},
    [DIALECT_HIP] = {"hiprtc", {"libhiprtc.so.7", "libhiprtc.so.6", "libamdhip64.so.5"}},
};

static bool open_library(Rtc *rtc, Dialect platform, Error *error) {
  void *library = library_open(rtc->name, rtc->libraries, WEFT_COMPILER, error);
  if (!library) return false;
#define X(field, cuda, hip, parameters)                                                                      \
  if (!library_find(library, platform == DIALECT_CUDA ? #cuda : #hip, &rtc->field, WEFT_COMPILER, error))    \
    return false;
  RTC_CALLS(X)
#undef X
  rtc->version(&rtc->major, &rtc->minor);
  snprintf(rtc->identity, sizeof rtc->identity, "%s %d.%d", rtc->name, rtc->major, rtc->minor);
  return true;
}

static const Rtc *rtc_open(Dialect platform, Error *error) {
  Rtc *rtc = &compilers[platform];
  pthread_mutex_lock(&opening);
  bool open = *rtc->identity || open_library(rtc, platform, error);
  pthread_mutex_unlock(&opening);
  return open ? rtc : NULL;
}

const char *rtc_identity(Dialect platform, Error *error) {
  const Rtc *rtc = rtc_open(platform, error);
  return rtc ? rtc->identity : NULL;
}

static int run_compiler(const Rtc *rtc, Dialect platform, const char *architecture, void *program) {
  char target[96];
  snprintf(target, sizeof target, "--%s=%s", platform == DIALECT_CUDA ? "gpu-architecture" : "offload-arch",
           architecture);
  const char *options[5] = {target, "-std=c++17", "-w",
                            platform == DIALECT_CUDA ? "--fmad=false" : "-ffp-contract=off"};
  int count = 4;
  // From 12.9 on, NVRTC keeps a cache of its own, and starts the driver for it.
  if (platform == DIALECT_CUDA && 100 * rtc->major + rtc->minor >= 1209) options[count++] = "--no-cache";
  return rtc->compile(program, count, options);
}

static bool report_failure(const Rtc *rtc, void *program, int code, Error *error) {
  size_t bytes = 0;
  rtc->log_size(program, &bytes);
  char *log = calloc(bytes + 1, 1);
  if (!log) return fail_memory(error);
  if (bytes) rtc->log(program, log);
  fail(error, WEFT_COMPILER, "%s failed with code %d:\n%s", rtc->identity, code, log);
  free(log);
  return false;
}

static bool take_binary(const Rtc *rtc, void *program, Blob *binary, Error *error) {
  if (rtc->code_size(program, &binary->bytes) || !binary->bytes)
    return fail(error, WEFT_COMPILER, "%s made no machine code", rtc->identity);
  binary->data = malloc(binary->bytes);
  if (!binary->data) return fail_memory(error);
  rtc->code(program, binary->data);
  return true;
}

static bool compile(const Rtc *rtc, Dialect platform, const char *architecture, const char *source,
                    Blob *binary, Error *error) {
  void *program;
  int code = rtc->create(&program, source, "kernel.cu", 0, NULL, NULL);
  if (code) return fail(error, WEFT_COMPILER, "%s failed to start, with code %d", rtc->identity, code);
  code = run_compiler(rtc, platform, architecture, program);
  bool ok = code ? report_failure(rtc, program, code, error) : take_binary(rtc, program, binary, error);
  rtc->destroy(&program);
  return ok;
}

bool rtc_compile(Dialect platform, const char *architecture, const char *source, Blob *binary, Error *error) {
  static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER; // or ROCm 5.2's hiprtc crashes
  const Rtc *rtc = rtc_open(platform, error);
  if (platform == DIALECT_HIP) pthread_mutex_lock(&one_at_a_time);
  bool ok = rtc && compile(rtc, platform, architecture, source, binary, error);
  if (platform == DIALECT_HIP) pthread_mutex_unlock(&one_at_a_time);
  return ok;
}
