// A prepared call: a routine, and the kinds of argument that it was specialised for.
#pragma once

#include "api/api.h"
#include "dsl/kernels/routine.h"

typedef char DimensionName[32];

typedef struct {
  weft_kind kind;
  Cell cell; // the rest is for a field
  int rank;
  Device *device;
} Parameter;

struct weft_call {
  Routine *routine;
  char name[64];
  int count, field_count;
  DimensionName (*dimensions)[MAX_RANK]; // per argument and axis, as declared; empty for a fixed length
  Parameter parameters[];
};

// Checks the arguments against the call, and gives a word for each. `operands` has room for field_count + 1.
bool call_bind(const weft_call *call, int count, const weft_value *arguments, Operand *operands, Word *words,
               Error *error);
