// `weft info` and `weft cache`: what weft finds on this machine.
#include "base/locate.h"
#include "cache/store.h"
#include "cli/cli.h"
#include "codegen/cpu/compiler.h"
#include "codegen/gpu/rtc.h"
#include "runtime/cpu/cpu.h"
#include "runtime/gpu/gpu.h"
#include "tune/records.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double MEBIBYTE = 1 << 20;

// ---- The cache

static void print_entry(const Store *store, const StoreEntry *entry) {
  char compiler[256], used[32];
  struct tm date;
  if (!store_describe(store, entry, compiler, sizeof compiler)) strcpy(compiler, "(damaged or unfinished)");
  strftime(used, sizeof used, "%Y-%m-%d %H:%M", localtime_r(&entry->used.tv_sec, &date));
  printf("%s %9lld  %s  %s\n", used, (long long)entry->bytes, entry->name, compiler);
}

static bool print_store(const Store *store, bool listing, Error *error) {
  if (store->folder < 0) {
    printf("%s%snot in use: %s\n", store->path.text, *store->path.text ? " is " : "", store->problem);
    return true;
  }
  StoreEntry *entries;
  int count;
  if (!store_list(store, &entries, &count, error)) return false;
  double bytes = 0;
  if (listing && count)
    printf("%-16s %9s  %-*s  %s\n", "last used", "bytes", (int)strlen(entries->name), "key", "compiler");
  for (int k = 0; k < count; k++) {
    bytes += (double)entries[k].bytes;
    if (listing) print_entry(store, &entries[k]);
  }
  printf("%s holds %d %s, %.1f of at most %.0f MiB\n", store->path.text, count,
         count == 1 ? "entry" : "entries", bytes / MEBIBYTE, (double)store->limit / MEBIBYTE);
  free(entries);
  return true;
}

static void print_records(const Store *store) {
  Setting file;
  const char *const advice = "has what tuning found; remove it to tune afresh";
  if (setting_get("WEFT_TUNE_FILE", &file)) {
    if (access(file.text, F_OK) == 0) printf("%s %s\n", file.text, advice);
  } else if (store->folder >= 0 && faccessat(store->folder, RECORDS_NAME, F_OK, 0) == 0) {
    printf("%s/" RECORDS_NAME " %s\n", store->path.text, advice);
  }
}

static int visit_store(bool clearing, bool listing) {
  Store store;
  Error error;
  if (!store_open(&store, &error)) return complain(EXIT_FAILURE, "%s", error.message);
  bool done = (!clearing || store_clear(&store, &error)) && print_store(&store, listing, &error);
  if (done) print_records(&store);
  store_close(&store);
  return done ? EXIT_SUCCESS : complain(EXIT_FAILURE, "%s", error.message);
}

int command_cache(const Request *request) {
  const char *action = request->operands[0];
  bool clearing = action && strcmp(action, "clear") == 0, listing = action && strcmp(action, "list") == 0;
  if (action && (request->operands[1] || !(clearing || listing)))
    return complain(EXIT_USAGE, "use `weft cache`, `weft cache list` or `weft cache clear`");
  return visit_store(clearing, listing);
}

// ---- Devices and compilers

static void print_fact(const char *subject, const char *found, const Error *error) {
  printf("%-14s %s%s\n", subject, found ? "" : "missing: ", found ? found : error->message);
}

static void print_cpu(void) {
  CpuCaches caches = cpu_caches();
  printf("%-14s %d threads, %lld KiB of cache per core, %.0f MiB shared\n", "cpu",
         cpu_threads(&(Schedule){0}), (long long)caches.core >> 10, (double)caches.shared / MEBIBYTE);
  char path[PATH_MAX];
  CpuIsa isa;
  Error error;
  const char *name = cpu_compiler.identity(&cpu_compiler);
  if (cpu_choose_isa(&isa, &error) && locate_helper(CPU_HELPER, path, &error))
    printf("%-14s %s for %s, in %s\n", "cpu compiler",
           name ? name : "libgccjit (not where it was at build time)", isa_name(isa), path);
  else
    print_fact("cpu compiler", NULL, &error);
}

static void print_gpus(const char *platform, Dialect dialect) {
  Error error;
  char name[32];
  for (int ordinal = 0;; ordinal++) {
    snprintf(name, sizeof name, "%s:%d", platform, ordinal);
    const Device *device = device_open(name, &error);
    if (!device && ordinal == 0) print_fact(platform, NULL, &error);
    if (!device) break;
    const GpuTraits *traits = gpu_traits(device);
    printf("%-14s %s, %d processors of %d lanes, %.0f MiB of cache\n", name, traits->architecture,
           traits->processors, traits->lanes, traits->cache_bytes / MEBIBYTE);
  }
  snprintf(name, sizeof name, "%s compiler", platform);
  print_fact(name, rtc_identity(dialect, &error), &error);
}

int command_info(const Request *request) {
  if (request->operands[0]) return complain(EXIT_USAGE, "info takes no arguments");
  print_fact("weft", WEFT_VERSION ", with " LUA_RELEASE, NULL);
  print_cpu();
  print_gpus("cuda", DIALECT_CUDA);
  print_gpus("hip", DIALECT_HIP);
  printf("%-14s ", "cache");
  return visit_store(false, false);
}
