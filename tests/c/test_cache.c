// The cache, with a compiler whose binary is its source. What should be another process's work runs in a
// child.
#include "base/arena.h"
#include "cache/store.h"
#include "scratch.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { FAILED = 100, NOBODY = 65534 };

static const char *version = "fake 1";
static size_t padding;
static int signal_while_compiling, loads_to_refuse;
static atomic_int loaded_now;

static const char *identity(Compiler *compiler) { return (void)compiler, version; }

static bool compile(Compiler *compiler, const void *source, Blob *binary, Error *error) {
  (void)compiler;
  if (!version) return fail(error, WEFT_COMPILER, "no compiler");
  if (strcmp(source, "bad") == 0) return fail(error, WEFT_COMPILER, "bad source");
  if (signal_while_compiling) raise(signal_while_compiling);
  usleep(2000);
  binary->bytes = strlen(source) + 1 + padding;
  binary->data = strcpy(calloc(binary->bytes, 1), source);
  return true;
}

static void *load(Compiler *compiler, Blob binary, Error *error) {
  (void)compiler;
  if (loads_to_refuse > 0) return loads_to_refuse--, fail(error, WEFT_COMPILER, "does not load"), NULL;
  loaded_now++;
  return strdup(binary.data);
}

static void unload(Compiler *compiler, void *loaded) {
  (void)compiler;
  loaded_now--;
  free(loaded);
}

static Compiler fake = {identity, compile, load, unload};
static Error error;

static CacheJob job_for(const char *source) {
  return (CacheJob){.key = digest_add((Digest){0}, source, strlen(source)), .source = source};
}

// Each character is a source.
static bool obtain_each(const char *sources) {
  int count = (int)strlen(sources);
  char texts[32][2] = {0};
  CacheJob jobs[32];
  Error ignored;
  for (int i = 0; i < count; i++) jobs[i] = job_for(memcpy(texts[i], &sources[i], 1));
  if (!cache_obtain(&fake, jobs, count, &ignored)) return false;
  bool right = true;
  for (int i = 0; i < count; i++) {
    right &= strcmp(jobs[i].loaded, texts[i]) == 0;
    cache_release(&fake, jobs[i].key);
  }
  return right;
}

static pid_t start(const char *sources) {
  pid_t child = fork();
  if (child == 0) _exit(obtain_each(sources) ? (int)cache_compiles() : FAILED);
  return child;
}

static int compiles_of(pid_t child) {
  int status;
  cr_assert_eq(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : FAILED;
}

static int compiles_for(const char *sources) { return compiles_of(start(sources)); }

static int list(StoreEntry **entries) {
  Store store;
  int count;
  cr_assert(store_open(&store, &error) && store_list(&store, entries, &count, &error));
  store_close(&store);
  return count;
}

static int count_entries(void) {
  StoreEntry *entries;
  int count = list(&entries);
  free(entries);
  return count;
}

static const char *only_entry(void) {
  static char path[64];
  StoreEntry *entries;
  cr_assert_eq(list(&entries), 1);
  snprintf(path, sizeof path, "cache/%s", entries->name);
  free(entries);
  return path;
}

static void set_up(void) {
  scratch_enter();
  setenv("WEFT_CACHE_DIR", "cache", 1);
}

TestSuite(cache, .init = set_up, .fini = scratch_leave, .timeout = 60);

Test(cache, compiles_equal_jobs_once_and_a_second_process_nothing) {
  cr_assert_eq(compiles_for("abacb"), 3);
  cr_assert_eq(compiles_for("cab"), 0);
  cr_assert_eq(compiles_for("abd"), 1);
}

Test(cache, shares_the_work_among_32_cold_processes) {
  pid_t children[32];
  int compiles = 0;
  for (int i = 0; i < 32; i++) children[i] = start("abcdefgh");
  for (int i = 0; i < 32; i++) compiles += compiles_of(children[i]);
  cr_assert(compiles >= 8 && compiles <= 12, "%d compiles", compiles);
}

Test(cache, outlives_a_killed_writer) {
  signal_while_compiling = SIGKILL;
  cr_assert_eq(compiles_for("a"), FAILED);
  signal_while_compiling = 0;
  cr_assert_eq(compiles_for("a"), 1);
}

Test(cache, does_not_wait_for_ever_on_a_stopped_writer) {
  signal_while_compiling = SIGSTOP;
  pid_t stopped = start("a");
  cr_assert_eq(waitpid(stopped, NULL, WUNTRACED), stopped);
  signal_while_compiling = 0;
  int compiles = compiles_for("a");
  kill(stopped, SIGCONT);
  cr_assert_eq(compiles, 1);
  cr_assert_eq(compiles_of(stopped), 1);
}

Test(cache, rebuilds_an_entry_damaged_at_any_byte) {
  struct stat status;
  cr_assert_eq(compiles_for("a"), 1);
  const char *path = only_entry();
  stat(path, &status);
  for (off_t at = 0; at < status.st_size; at += at < 120 ? 7 : 1) {
    char byte;
    int file = open(path, O_RDWR);
    cr_assert(pread(file, &byte, 1, at) == 1 && pwrite(file, &(char){(char)~byte}, 1, at) == 1);
    close(file);
    cr_assert_eq(compiles_for("a"), 1, "byte %ld changed", at);
    cr_assert_eq(truncate(path, at), 0);
    cr_assert_eq(compiles_for("a"), 1, "cut at %ld", at);
  }
  cr_assert_eq(compiles_for("a"), 0);
}

Test(cache, rebuilds_an_entry_that_is_a_pipe_or_does_not_load) {
  cr_assert_eq(compiles_for("a"), 1);
  const char *path = only_entry();
  cr_assert(unlink(path) == 0 && mkfifo(path, 0600) == 0);
  cr_assert_eq(compiles_for("a"), 1);
  loads_to_refuse = 1;
  cr_assert_eq(compiles_for("a"), 1);
}

Test(cache, rebuilds_for_another_compiler_and_serves_where_there_is_none) {
  cr_assert_eq(compiles_for("a"), 1);
  version = "fake 2";
  cr_assert_eq(compiles_for("a"), 1);
  version = NULL;
  cr_assert_eq(compiles_for("a"), 0);
  CacheJob job = job_for("b");
  cr_assert_not(cache_obtain(&fake, &job, 1, &error));
  cr_assert_str_eq(error.message, "no compiler");
}

Test(cache, follows_xdg_then_home_and_runs_with_neither) {
  unsetenv("WEFT_CACHE_DIR");
  unsetenv("XDG_CACHE_HOME");
  unsetenv("HOME");
  cr_assert_eq(compiles_for("a"), 1);
  cr_assert_eq(compiles_for("a"), 1);
  setenv("HOME", "/dev/null/home", 1);
  cr_assert_eq(compiles_for("a"), 1);
  setenv("HOME", scratch, 1);
  cr_assert(compiles_for("a") == 1 && access(".cache/weft", F_OK) == 0);
  setenv("XDG_CACHE_HOME", scratch, 1);
  cr_assert(compiles_for("a") == 1 && access("weft", F_OK) == 0);
  cr_assert(setting_set("WEFT_CACHE_DIR", "set/by/program", &error));
  cr_assert(compiles_for("a") == 1 && access("set/by/program", F_OK) == 0);
}

Test(cache, reads_a_read_only_folder) {
  umask(022);
  cr_assert_eq(compiles_for("a"), 1);
  cr_assert(chmod(".", 0755) == 0 && chmod("cache", 0555) == 0);
  uid_t user = geteuid();
  if (user == 0) cr_assert_eq(seteuid(NOBODY), 0); // permissions do not bind root
  int first = compiles_for("ab"), second = compiles_for("ab");
  cr_assert(seteuid(user) == 0 && chmod("cache", 0700) == 0);
  cr_assert(first == 1 && second == 1);
}

Test(cache, leaves_nothing_behind_on_a_full_disk) {
  signal(SIGXFSZ, SIG_IGN);
  struct rlimit before;
  getrlimit(RLIMIT_FSIZE, &before);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){64, before.rlim_max});
  int compiles = compiles_for("ab");
  setrlimit(RLIMIT_FSIZE, &before);
  cr_assert_eq(compiles, 2);
  cr_assert_eq(count_entries(), 0);
}

Test(cache, loads_nothing_that_others_can_write_unless_the_folder_is_named) {
  cr_assert_eq(compiles_for("a"), 1);
  chmod(only_entry(), 0666);
  cr_assert_eq(compiles_for("a"), 1);
  const mode_t open_modes[] = {0770, 0707, 01777};
  for (int i = 0; i < COUNT_OF(open_modes); i++) {
    chmod("cache", open_modes[i]);
    cr_assert_eq(compiles_for("a"), 1);
  }
  setenv("WEFT_CACHE_TRUST", scratch, 1);
  cr_assert_eq(compiles_for("a"), 1);
  setenv("WEFT_CACHE_TRUST", "./cache/", 1);
  cr_assert_eq(compiles_for("a"), 0);
}

Test(cache, stays_within_its_limit_and_keeps_what_is_in_use) {
  setenv("WEFT_CACHE_MB", "1", 1);
  padding = 200 << 10;
  cr_assert_eq(compiles_for("a"), 1);
  for (char source[] = "b"; *source < 'p'; ++*source) {
    usleep(12000); // file times are coarse
    cr_assert_eq(compiles_for(source), 1);
    cr_assert_eq(compiles_for("a"), 0);
    cr_assert_leq(count_entries(), 5);
  }
  cr_assert_eq(compiles_for("no"), 0);
  cr_assert_eq(compiles_for("b"), 1);
}

Test(cache, refuses_a_malformed_limit) {
  setenv("WEFT_CACHE_MB", "2G", 1);
  CacheJob job = job_for("a");
  cr_assert_not(cache_obtain(&fake, &job, 1, &error));
  cr_assert_not_null(strstr(error.message, "WEFT_CACHE_MB"));
}

Test(cache, describes_entries_and_clears_only_its_own_files) {
  cr_assert_eq(compiles_for("a"), 1);
  close(creat("cache/thesis.weft", 0600));
  Store store;
  StoreEntry *entries;
  char compiler[32];
  cr_assert(list(&entries) == 1 && store_open(&store, &error));
  cr_assert(store_describe(&store, entries, compiler, sizeof compiler));
  cr_assert_str_eq(compiler, version);
  cr_assert(store_clear(&store, &error));
  cr_assert(count_entries() == 0 && access("cache/thesis.weft", F_OK) == 0);
  free(entries);
}

Test(cache, holds_nothing_after_a_failure_and_unloads_what_is_long_unused) {
  setenv("WEFT_CACHE_DIR", "/dev/null/none", 1);
  for (int i = 0; i < 200; i++) {
    char source[16];
    snprintf(source, sizeof source, "%d", i);
    CacheJob jobs[] = {job_for(source), job_for("bad")};
    cr_assert(cache_obtain(&fake, jobs, 1, &error));
    cr_assert_not(cache_obtain(&fake, jobs, 2, &error));
    cr_assert_null(jobs[0].loaded);
    cache_release(&fake, jobs[0].key);
  }
  cr_assert_str_eq(error.message, "bad source");
  cr_assert_leq(loaded_now, 64);
}

static void *obtain_often(void *right) {
  for (int i = 0; i < 50; i++) *(bool *)right &= obtain_each("abcdefgh");
  return NULL;
}

Test(cache, serves_eight_threads) {
  pthread_t threads[8];
  bool right[8];
  for (int i = 0; i < 8; i++) {
    right[i] = true;
    pthread_create(&threads[i], NULL, obtain_often, &right[i]);
  }
  for (int i = 0; i < 8; i++) cr_assert(pthread_join(threads[i], NULL) == 0 && right[i]);
  cr_assert_eq(loaded_now, 8);
}
