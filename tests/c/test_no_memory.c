// Fails each allocation of a call's whole life in turn. The linker sends weft's allocations, and no
// library's, here.
#include "embed.h"
#include "scratch.h"

#include <lua.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>

static atomic_long until_failure, until_lua_failure; // negative for never
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *live_blocks;
static long live;

static int by_address(const void *a, const void *b) { return (a > b) - (a < b); }

static void *born(void *block) {
  pthread_mutex_lock(&lock);
  if (block && tsearch(block, &live_blocks, by_address)) live++;
  pthread_mutex_unlock(&lock);
  return block;
}

static void died(void *block) {
  pthread_mutex_lock(&lock);
  if (block && tdelete(block, &live_blocks, by_address)) live--;
  pthread_mutex_unlock(&lock);
}

#define FALLIBLE(name, parameters, arguments)                                                                \
  void *__real_##name parameters;                                                                            \
  void *__wrap_##name parameters { return until_failure-- == 0 ? NULL : born(__real_##name arguments); }
FALLIBLE(malloc, (size_t bytes), (bytes))
FALLIBLE(calloc, (size_t count, size_t bytes), (count, bytes))
FALLIBLE(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
FALLIBLE(strdup, (const char *text), (text))

void *__real_realloc(void *block, size_t bytes);
void *__wrap_realloc(void *block, size_t bytes) {
  if (until_failure-- == 0) return NULL;
  died(block);
  return born(__real_realloc(block, bytes));
}

void __real_free(void *block);
void __wrap_free(void *block) {
  died(block);
  __real_free(block);
}

// Lua collects and tries again, so its failures come in twos.
static void *lua_allocate(void *data, void *block, size_t old_bytes, size_t bytes) {
  (void)data, (void)old_bytes;
  if (bytes == 0) return __real_free(block), NULL;
  long left = until_lua_failure--;
  return left == 0 || left == -1 ? NULL : __real_realloc(block, bytes);
}

lua_State *__wrap_luaL_newstate(void) { return lua_newstate(lua_allocate, NULL); }

static void disarm(void) { until_failure = until_lua_failure = -2; }
__attribute__((constructor)) static void start_disarmed(void) { disarm(); }

static void set_up(void) {
  scratch_enter();
  OK(weft_set("WEFT_CACHE_DIR", "cache"));
  need_device();
  check_smooths(KERNELS);
}

TestSuite(no_memory, .init = set_up, .fini = scratch_leave);

// Weft may do without an allocation, and then it must be right. Gives whether the failure was reached.
static bool survives(const char *source, atomic_long *countdown, long failing) {
  bool right = false;
  *countdown = failing;
  weft_status status = smooth_from_scratch(source, &right);
  bool reached = *countdown < 0;
  disarm();
  cr_assert(status == WEFT_OK ? right
                              : reached && status == WEFT_NO_MEMORY && strstr(weft_message(), "memory"),
            "allocation %ld: status %d, %s", failing, status, weft_message());
  return reached;
}

static void fail_in_turn(atomic_long *countdown, long step) {
  long before = live, failing = 0;
  for (; survives(KERNELS, countdown, failing); failing += step)
    cr_assert_leq(live, before, "failing allocation %ld leaks", failing);
  cr_assert_gt(failing, 10);
}

Test(no_memory, each_of_wefts_allocations) { fail_in_turn(&until_failure, 1); }

// There are tens of thousands. LUA_ALLOCATION_STEP=1 tries them all.
Test(no_memory, a_sample_of_luas_allocations) {
  const char *step = getenv("LUA_ALLOCATION_STEP");
  fail_in_turn(&until_lua_failure, step ? strtol(step, NULL, 10) : 97);
}

// A new constant each round makes it compile, and the same call must then work.
Test(no_memory, each_allocation_of_a_run_that_compiles) {
  if (!testing_cpu()) cr_skip_test("the cache is the same for every device");
  bool reached = true;
  for (long failing = 0; reached; failing++) {
    char source[256];
    snprintf(source, sizeof source,
             PREAMBLE "weft.kernel 'k' { function(n) local s = 0\n"
                      "  for i in weft.each(n) do s = s + i * %ld end return s end }",
             failing + 2);
    weft_context *context = open_with(source);
    weft_call *call;
    weft_value sum;
    OK(weft_prepare(&call, context, "k", NULL, VALUES(weft_integer(0))));
    until_failure = failing;
    weft_status status = weft_run(call, VALUES(weft_integer(100)), 1, &sum);
    reached = until_failure < 0;
    disarm();
    cr_assert(status == WEFT_OK || status == WEFT_NO_MEMORY, "allocation %ld: %s", failing, weft_message());
    if (status != WEFT_OK) OK(weft_run(call, VALUES(weft_integer(100)), 1, &sum));
    cr_assert_eq(sum.as.integer, 5050 * (failing + 2));
    weft_release(call);
    weft_close(context);
  }
}
