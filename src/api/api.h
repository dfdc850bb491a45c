// What the files of the public API share.
#pragma once

#include "runtime/device.h"

#include <lua.h>

// Keeps the error for weft_message, and returns its status.
weft_status api_report(const Error *error);
weft_status api_refuse(const char *why); // the same, for a bad argument

static inline weft_status api_status(bool succeeded, const Error *error) {
  return succeeded ? WEFT_OK : api_report(error);
}

// An array of the caller's, in the runtime's terms. It points into itself, so it cannot be copied.
typedef struct {
  Array array;
  Buffer borrowed;
} Operand;

// Checks all that can be checked of the description. `likely` is a guess at the device, or NULL.
bool operand_open(Operand *operand, const weft_array *given, Device *likely, Error *error);

// Calls `body` in the context's Lua state, with `data` as a light userdata, and turns a Lua error into a
// status.
weft_status context_call(weft_context *context, lua_CFunction body, void *data);
void context_push_kernel(lua_State *L, const char *name); // raises if there is none
