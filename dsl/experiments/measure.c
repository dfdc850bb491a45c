// What a sweep learns from each kernel call.
#include "dsl/experiments/measure.h"

#include "base/clock.h"
#include "cache/cache.h"
#include "dsl/fields/cursor.h"
#include "dsl/kernels/kernel.h"

#include <math.h>
#include <omp.h>
#include <unistd.h>

static const char MEASUREMENT[] = "weft.measurement"; // in the registry

typedef struct {
  double weighted, absolute;
  uint32_t terms;
} Sums;

// The weights tell a value in the wrong place from one in the right place.
static void add_term(Sums *sums, Value value) {
  double weight = 1 + (++sums->terms * 2654435769U) / 4294967296.0, number = value_number(value);
  if (!isfinite(number)) number = isnan(number) ? 3 : copysign(7, number);
  sums->weighted += weight * number;
  sums->absolute += fabs(number);
}

// Adds to a number in the table on top of the stack, and gives the total.
static double accumulate(lua_State *L, const char *key, double amount) {
  lua_getfield(L, -1, key);
  double total = lua_tonumber(L, -1) + amount;
  lua_pushnumber(L, total);
  lua_setfield(L, -3, key);
  lua_pop(L, 1);
  return total;
}

// Adds to the sums of the kernel, in the table on top of the stack. Two kinds of integer may rightly differ
// from run to run, and are left out: results that come from floats, such as a solver's count of iterations,
// and fields once atomics have `shuffled` any. Fields are summed after calls 1, 2, 4, 8 and so on, to keep
// long runs quick.
static void take_sums(lua_State *L, const Routine *routine, const Invocation *call, bool shuffled) {
  luaL_getsubtable(L, -1, kernel_name(L, 1));
  int64_t calls = (int64_t)accumulate(L, "calls", 1);
  Sums sums = {0};
  bool has_floats = false;
  for (int k = 0; k < routine->input_count; k++) {
    const Array *array = routine_array(routine, call, k);
    if (!array) continue;
    has_floats |= cell_is_float(array->cell);
    accumulate(L, "narrow", array->cell == CELL_F32);
    if ((calls & (calls - 1)) != 0 || (shuffled && !cell_is_float(array->cell))) continue;
    for (Cursor at = cursor_at_start(&field_push_copy(L, array)->array); !at.done; cursor_advance(&at))
      add_term(&sums, cursor_value(&at));
    lua_pop(L, 1);
  }
  for (int k = 0; k < call->count; k++)
    if (!has_floats || call->returned[k].type != IR_I64) add_term(&sums, call->returned[k]);
  accumulate(L, "weighted", sums.weighted);
  accumulate(L, "absolute", sums.absolute);
}

static bool measure_call(lua_State *L, Routine *routine, Invocation *call) {
  Device *device = routine->device;
  double start = clock_seconds() - cache_seconds();
  if (!routine_invoke(routine, NULL, call) || !device->ops->wait(device, call->error)) return false;
  double seconds = clock_seconds() - cache_seconds() - start;
  lua_getfield(L, LUA_REGISTRYINDEX, MEASUREMENT);
  accumulate(L, "seconds", seconds);
  bool shuffled = accumulate(L, "erratic", routine->erratic) > 0;
  if (lua_getfield(L, -1, "sums") == LUA_TTABLE && !routine->erratic) take_sums(L, routine, call, shuffled);
  return true;
}

static int core_measure(lua_State *L) {
  Session *session = session_of(L);
  if (session->watcher && session->watcher != measure_call)
    session_raise(L, "a sweep cannot run while kernels are verified, profiled or emitted");
  lua_settop(L, 1);
  session->watcher = lua_isnil(L, 1) ? NULL : measure_call;
  lua_setfield(L, LUA_REGISTRYINDEX, MEASUREMENT);
  return 0;
}

static int core_swap_threads(lua_State *L) {
  lua_settop(L, 1);
  lua_pushinteger(L, omp_get_max_threads());
  if (!lua_isnoneornil(L, 1)) omp_set_num_threads((int)luaL_checkinteger(L, 1));
  return 1;
}

static int core_has_terminal(lua_State *L) {
  lua_pushboolean(L, isatty(STDERR_FILENO));
  return 1;
}

void measure_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"measure", core_measure},
                                       {"swap_threads", core_swap_threads},
                                       {"has_terminal", core_has_terminal},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
