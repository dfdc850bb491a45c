// The parts of the `weft` command.
#pragma once

#include "dsl/session.h"

enum { EXIT_USAGE = 2 };

// What the command line asks for. An option that is absent is NULL, and a switch that is given is "".
typedef struct {
  const char *device, *order;
  const char *verify, *trap_nan, *profile;
  const char *target, *out;
  const char *orders, *devices, *types, *threads, *repeats, *csv, *svg;
  char **operands; // ends in NULL
} Request;

// Each returns the exit status.
int command_run(const Request *request);
int command_explain(const Request *request);
int command_sweep(const Request *request);
int command_cache(const Request *request);
int command_info(const Request *request);
int command_emit(const Request *request);

// Prints "weft: " and a line on the standard error, and returns the status.
PRINTF_LIKE(2, 3) int complain(int status, const char *format, ...);

// ---- script.c

// Calls `body` in a new Lua state that has weft loaded, with the request as a light userdata. Returns the
// exit status, unless the script exits by itself.
int script_run(const Request *request, lua_CFunction body);

// A body that runs the request's script, as `lua` would.
int script_main(lua_State *L);

// Pushes the script as a function, and then its arguments, whose number it returns.
int script_push(lua_State *L, const Request *request);

// ---- verify.c

Watcher verify_call; // ends the process at the first difference
void verify_summarise(void);
