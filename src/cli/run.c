// `weft run` and `weft explain`. Their reports are printed at exit, because a script may end in os.exit.
#include "cache/cache.h"
#include "cli/cli.h"
#include "runtime/profile.h"
#include "schedule/explain.h"

#include <stdlib.h>

static double evaluating; // the session's, which may be gone by the end

static void print_report(char *(*make)(Error *error), FILE *out) {
  Error error;
  char *report = make(&error);
  fflush(stdout);
  if (report)
    fprintf(out, "\n%s", report);
  else
    complain(EXIT_FAILURE, "%s", error.message);
  free(report);
}

static void print_explanation(void) { print_report(explain_report, stdout); }

static void print_profile(void) {
  double compiling = cache_seconds();
  long long compiles = cache_compiles();
  print_report(profile_report, stderr);
  fprintf(stderr, "%10.4f s analysing kernels\n", evaluating);
  fprintf(stderr, "%10.4f s compiling %lld loops, and loading from the cache\n", compiling, compiles);
}

static bool profile_call(lua_State *L, Routine *routine, Invocation *call) {
  evaluating = session_of(L)->evaluating;
  return routine_invoke(routine, NULL, call);
}

static int run_script(lua_State *L) {
  const Request *request = lua_touserdata(L, 1);
  if (request->trap_nan) {
    session_require(L, "weft.kernels.definition", "defaults");
    lua_pushboolean(L, true);
    lua_setfield(L, -2, "trap_nan");
  }
  if (request->verify) {
    session_of(L)->watcher = verify_call;
    atexit(verify_summarise);
  }
  if (request->profile) {
    session_of(L)->watcher = profile_call;
    profile_start();
    atexit(print_profile);
  }
  return script_main(L);
}

int command_run(const Request *request) {
  if (request->verify && request->profile)
    return complain(EXIT_USAGE, "use --verify and --profile one at a time");
  return script_run(request, run_script);
}

static int explain_script(lua_State *L) {
  int count = script_push(L, lua_touserdata(L, 1));
  explain_start();
  atexit(print_explanation);
  lua_call(L, count, 0);
  return 0;
}

int command_explain(const Request *request) { return script_run(request, explain_script); }
