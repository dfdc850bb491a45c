// The parts of the `weft` command.
#pragma once

#include "base/error.h"

#include <lua.h>

enum { EXIT_USAGE = 2 };

// What the command line asks for. An option that is absent is NULL, and a switch that is given is "".
typedef struct {
  const char *device, *order, *target, *out, *verify, *trap_nan, *profile, *csv, *svg, *threads, *repeats;
  char **operands; // ends in NULL
} Request;

// Each returns the exit status.
int command_run(const Request *request);
int command_emit(const Request *request);

// Prints "weft: " and a line on the standard error, and returns the status.
PRINTF_LIKE(2, 3) int complain(int status, const char *format, ...);

// Runs the script in a new Lua state, as `lua` would, and returns the exit status unless the script exits by
// itself. `prepare`, if any, is called first, with the module loaded and the request as a light userdata.
int script_run(const Request *request, lua_CFunction prepare);

// For an interceptor (dsl/session.h): calls the kernel, which stays first on the stack, with all that follows
// it, and catches any error. script_finish_call then returns the results, or raises the error.
bool script_call_kernel(lua_State *L);
int script_finish_call(lua_State *L, bool succeeded);
