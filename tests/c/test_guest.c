// Weft inside a host program with settings and troubles of its own. test_cache.c has the cache's, and
// threads.c the threads.
#include "base/locate.h"
#include "embed.h"
#include "scratch.h"

#include <dirent.h>
#include <fenv.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

// The linker sends weft's search for its compile helper here.
static const char *helper_in_place;
bool __real_locate_helper(const char *name, char path[PATH_MAX], Error *error);
bool __wrap_locate_helper(const char *name, char path[PATH_MAX], Error *error) {
  return helper_in_place ? realpath(helper_in_place, path) || __real_locate_helper("absent", path, error)
                         : __real_locate_helper(name, path, error);
}

// Every test starts on a cold cache.
static void set_up(void) {
  scratch_enter();
  OK(weft_set("WEFT_CACHE_DIR", "cache"));
  if (!testing_cpu()) need_device(); // a child process must find the CPU unopened
}

TestSuite(guest, .init = set_up, .fini = scratch_leave);
TestSuite(long_guest, .init = set_up, .fini = scratch_leave);

static void need_cpu(void) {
  if (!testing_cpu()) cr_skip_test("this concerns the CPU alone");
}

// ---- Processes

// Runs in a new process, which must be right, and gives how many kernels it compiled.
static pid_t start_process(void) {
  pid_t child = fork();
  bool right = false;
  if (child == 0)
    _exit(smooth_from_scratch(KERNELS, &right) == WEFT_OK && right ? (int)weft_compiles() : 255);
  return child;
}

static int compiles_of(pid_t child) {
  int status;
  cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) != 255);
  return WEXITSTATUS(status);
}

Test(guest, a_child_forked_after_a_parallel_run_does_not_wait_for_threads) {
  need_cpu();
  weft_context *context = open_with(KERNELS);
  weft_array u, v;
  OK(weft_allocate(&u, NULL, WEFT_F64, EXTENTS(1000, 1000), NULL));
  OK(weft_allocate(&v, NULL, WEFT_I32, EXTENTS(1000, 1000), NULL));
  weft_value arguments[] = {weft_field(&u), weft_integer(2)};
  OK(run_once(context, "smooth", NULL, 2, arguments, NULL));
  OK(weft_copy(&v, &u));
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(run_once(context, "smooth", NULL, 2, arguments, NULL) || weft_copy(&v, &u) ? 255 : 0);
  }
  cr_assert_eq(compiles_of(child), 0);
  weft_free(&u);
  weft_free(&v);
  weft_close(context);
}

Test(guest, scripts_load_as_editors_save_them) {
  weft_context *context = open_with("\xEF\xBB\xBF#!/usr/bin/env lua\r\nanswer = 42\r\n");
  REFUSED(weft_load_string(context, "#!lua\nerror(answer .. '')", "k"), WEFT_INVALID, "k:2: 42");
  REFUSED(weft_load_string(context, "\xFF\xFEl", NULL), WEFT_INVALID, "UTF-16");

  cr_assert_eq(mkdir("my model", 0700), 0);
  OK(weft_load_string(context,
                      "io.open('my model/physics.lua', 'w'):write('return 7'):close()\n"
                      "io.open('my model/main.lua', 'w'):write('assert(require [[physics]] == 7)'):close()",
                      NULL));
  OK(weft_load_file(context, "my model/main.lua"));
  weft_close(context);
}

Test(guest, thirty_two_processes_start_on_one_cold_cache) {
  need_cpu();
  pid_t children[32];
  int compiles = 0;
  for (int i = 0; i < 32; i++) children[i] = start_process();
  for (int i = 0; i < 32; i++) compiles += compiles_of(children[i]);
  OK(weft_set("WEFT_CACHE_DIR", "another"));
  cr_assert_leq(compiles, 8 * compiles_of(start_process()));
}

Test(guest, another_processor_gets_code_of_its_own) {
  need_cpu();
  cr_assert_gt(compiles_of(start_process()), 0);
  cr_assert_eq(compiles_of(start_process()), 0);
#ifdef __x86_64__
  OK(weft_set("WEFT_CPU_ISA", "scalar"));
  cr_assert_gt(compiles_of(start_process()), 0);
#endif
}

// ---- The host's settings

static void on_signal(int number) { (void)number; }

Test(guest, signal_handlers_stay_and_sigchld_may_be_ignored) {
  const int handled[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGFPE, SIGALRM};
  enum { COUNT = sizeof handled / sizeof *handled };
  for (int i = 0; i < COUNT; i++) sigaction(handled[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
  signal(SIGCHLD, SIG_IGN);
  sigset_t mask;
  struct rlimit stack_before, stack_after;
  getrlimit(RLIMIT_STACK, &stack_before);
  ualarm(500, 500); // so that every wait is interrupted
  check_smooths(KERNELS);
  ualarm(0, 0);

  cr_assert_gt(weft_compiles(), 0);
  cr_assert_eq(signal(SIGCHLD, SIG_DFL), SIG_IGN);
  pthread_sigmask(SIG_SETMASK, NULL, &mask);
  for (int i = 0; i < COUNT; i++)
    cr_assert(signal(handled[i], SIG_IGN) == on_signal && !sigismember(&mask, handled[i]));
  getrlimit(RLIMIT_STACK, &stack_after);
  cr_assert_eq(stack_after.rlim_cur, stack_before.rlim_cur);
}

Test(guest, the_locale_may_have_a_decimal_comma) {
  setenv("LOCPATH", scratch, 1);
  if (system("localedef -i de_DE -f ISO-8859-1 ./de 2>/dev/null") != 0 || !setlocale(LC_ALL, "de"))
    cr_skip_test("no German locale can be made");
  setenv("LC_ALL", "de", 1);
  check_smooths(KERNELS);
  weft_close(open_with("assert(tostring(0.5) == '0.5' and ('%.1f'):format(tonumber '1.5') == '1.5')"));
  cr_assert_str_eq(localeconv()->decimal_point, ",");
}

// Divides by zero, makes NaNs and subnormals, and rounds, on every thread.
static void compute_awkwardly(weft_context *context, weft_value results[3]) {
  weft_call *call;
  OK(weft_prepare(&call, context, "awkward", NULL, VALUES(weft_integer(0), weft_number(0))));
  OK(weft_run(call, VALUES(weft_integer(3000000), weft_number(0)), 3, results));
  weft_release(call);
}

static int traps_and_rounding(void) {
  return fegetexcept() << 16 | fegetround() | fetestexcept(FE_DIVBYZERO);
}

Test(guest, floating_point_traps_and_rounding_neither_matter_nor_change) {
  weft_context *context =
      open_with(PREAMBLE "weft.kernel 'awkward' { function(n, zero)\n"
                         "  local thirds, nans, tiny = 0, 0, 0\n"
                         "  for i in weft.each(n) do\n"
                         "    local nan = i / zero * zero + 0 / 0\n"
                         "    if nan ~= nan then nans = nans + 1 end\n"
                         "    thirds, tiny = thirds + 1 / (3 * i), math.max(tiny, 1e-300 / (i + 1e12))\n"
                         "  end\n"
                         "  return thirds, nans, tiny\n"
                         "end }");
  weft_value usual[3], unusual[3];
#pragma omp parallel
  {
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
    fesetround(FE_UPWARD);
  }
  int set = traps_and_rounding(), changed = 0;
  compute_awkwardly(context, unusual);
#pragma omp parallel reduction(+ : changed)
  {
    changed += traps_and_rounding() != set;
    fesetenv(FE_DFL_ENV);
  }
  compute_awkwardly(context, usual);
  cr_assert_eq(changed, 0);
  cr_assert(usual[1].as.integer == 3000000 && usual[2].as.number > 0 && !fetestexcept(FE_DIVBYZERO));
  for (int k = 0; k < 3; k++) cr_assert_eq(unusual[k].as.integer, usual[k].as.integer, "result %d", k);
  weft_close(context);
}

// ---- Failures

Test(guest, a_node_with_no_compiler_runs_from_a_warm_cache) {
  need_cpu();
  cr_assert_gt(compiles_of(start_process()), 0);
  helper_in_place = "nothing";
  check_smooths(KERNELS);
  weft_context *context = open_with(KERNELS);
  weft_array u = weft_borrow((double[]){1}, WEFT_F64, EXTENTS(1, 1), NULL);
  REFUSED(run_once(context, "total", NULL, VALUES(weft_field(&u)), NULL), WEFT_COMPILER, "missing");
  helper_in_place = NULL;
  setenv("PATH", scratch, 1); // which has no assembler
  REFUSED(run_once(context, "total", NULL, VALUES(weft_field(&u)), NULL), WEFT_COMPILER, "compiler failed");
  weft_close(context);
}

Test(guest, the_same_call_works_after_its_compile_helper_crashed) {
  need_cpu();
  FILE *script = fopen("crash", "w");
  fputs("#!/bin/sh\nulimit -c 0\nkill -SEGV $$\n", script);
  cr_assert(fclose(script) == 0 && chmod("crash", 0700) == 0);
  weft_context *context = open_with(KERNELS);
  weft_array u = weft_borrow((double[]){1, 2}, WEFT_F64, EXTENTS(1, 2), NULL);
  weft_call *total;
  weft_value sum;
  helper_in_place = "crash";
  OK(weft_prepare(&total, context, "total", NULL, VALUES(weft_field(&u))));
  REFUSED(weft_run(total, VALUES(weft_field(&u)), 1, &sum), WEFT_COMPILER, "compil");
  helper_in_place = NULL;
  OK(weft_run(total, VALUES(weft_field(&u)), 1, &sum));
  cr_assert_eq(sum.as.number, 3);
  cr_assert_eq(waitpid(-1, NULL, WNOHANG), -1, "a child was left behind");
  weft_release(total);
  weft_close(context);
}

Test(guest, the_device_runs_out_of_memory) {
  weft_array huge;
  REFUSED(weft_allocate(&huge, NULL, WEFT_F64, EXTENTS(1 << 23, 1 << 23), NULL), WEFT_NO_MEMORY, "memory");
  weft_context *context = open_with(PREAMBLE "weft.kernel 'greedy' { function(n)\n"
                                             "  local t = weft.temp(n, n)\n"
                                             "  for i in weft.each(n) do t[i][i] = i end\n"
                                             "  return t[n][n]\n"
                                             "end }");
  weft_call *greedy;
  weft_value last;
  OK(weft_prepare(&greedy, context, "greedy", NULL, VALUES(weft_integer(0))));
  REFUSED(weft_run(greedy, VALUES(weft_integer(1 << 23)), 1, &last), WEFT_NO_MEMORY, "memory");
  OK(weft_run(greedy, VALUES(weft_integer(9)), 1, &last));
  cr_assert_eq(last.as.number, 9);
  weft_release(greedy);
  weft_close(context);
}

// ---- Long runs and large arrays

static int count_files(void) {
  int count = 0;
  DIR *files = opendir("/proc/self/fd");
  while (readdir(files)) count++;
  closedir(files);
  return count;
}

static long megabytes_at_peak(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss >> 10;
}

// On a GPU, a leak of the 256 MB made each round would end in a failure.
Test(long_guest, memory_is_flat_over_a_thousand_rounds) {
  size_t heap = 0;
  long peak = 0;
  int files = 0;
  for (int round = 0; round < 1000; round++) {
    check_smooths(KERNELS);
    weft_array large;
    OK(weft_allocate(&large, NULL, WEFT_U8, EXTENTS(testing_cpu() ? 1 << 20 : 1 << 28), NULL));
    weft_free(&large);
    if (round == 100) heap = mallinfo2().uordblks, peak = megabytes_at_peak(), files = count_files();
  }
  cr_assert_leq(mallinfo2().uordblks, heap + (16 << 10));
  cr_assert_leq(megabytes_at_peak(), peak + 8);
  cr_assert_eq(count_files(), files);
}

Test(long_guest, large_fields_dropped_in_a_lua_loop_are_freed) {
  long before = megabytes_at_peak();
  char script[256];
  snprintf(script, sizeof script, PREAMBLE "for _ = 1, %d do weft.grid { x = %d }:field(x):fill(1) end",
           testing_cpu() ? 60 : 400, testing_cpu() ? 1 << 22 : 1 << 27);
  weft_close(open_with(script));
  cr_assert_leq(megabytes_at_peak(), before + 600); // of 1,920 made, or on a GPU 400 GB
}

static void check_marks(int64_t nx, int64_t ny, const int *order) {
  weft_context *context =
      open_with(PREAMBLE "weft.kernel 'mark' { u = { x, y }, function(u)\n"
                         "  for i, j in weft.each(x, y) do u[i][j] = (i + 3 * j) & 127 end\n"
                         "end }\n"
                         "weft.kernel 'count' { u = { x, y }, function(u)\n"
                         "  local right = 0\n"
                         "  for i, j in weft.each(x, y) do\n"
                         "    if u[i][j] == (i + 3 * j) & 127 then right = right + 1 end\n"
                         "  end\n"
                         "  return right\n"
                         "end }");
  weft_array u;
  weft_value right;
  OK(weft_allocate(&u, NULL, WEFT_U8, EXTENTS(nx, ny), order));
  OK(run_once(context, "mark", NULL, VALUES(weft_field(&u)), NULL));
  OK(run_once(context, "count", NULL, VALUES(weft_field(&u)), &right));
  cr_assert_eq(right.as.integer, nx * ny);

  // Both kernels could be wrong alike, so the last cell is also reached by its address.
  uint8_t value;
  OK(weft_pin(&u));
  uint8_t *address = (uint8_t *)u.data + (nx - 1) * u.stride[0] + (ny - 1) * u.stride[1];
  weft_array last = weft_borrow_on(u.device, address, WEFT_U8, EXTENTS(1), NULL);
  weft_array copy = weft_borrow(&value, WEFT_U8, EXTENTS(1), NULL);
  OK(weft_copy(&copy, &last));
  cr_assert_eq(value, (nx + 3 * ny) & 127);
  weft_free(&u);
  weft_close(context);
}

Test(long_guest, a_field_has_more_cells_than_an_int_counts) {
  check_marks(50021, 43003, NULL);
  check_marks((INT64_C(1) << 31) + 77, 1, NULL);
}

Test(long_guest, a_field_is_thin_in_each_order) {
  check_marks(2, 4000000, (int[]){0, 1});
  check_marks(2, 4000000, (int[]){1, 0});
}
