// What the files of the survey share.
#pragma once

#include "schedule/overlap.h"

// How an access relates to the stores of the launch.
typedef struct {
  bool own;     // a load that may read what its own iteration wrote
  bool foreign; // it may meet another iteration's store
  bool claims;  // a store that must record its iteration
  bool marks;   // or for which a mark will do
} Hazard;

typedef struct {
  Survey *survey;
  Task *task;
  const Word *inputs;
  Drift drift;
  const Options *options;
  Arena scratch;
  int *group;      // per parameter: the first of those that share memory with it, one of them being written
  Hazard *hazards; // per access
  VEC(Port) ports;
  VEC(Interval *) prepare;
  const IrNode *refused; // an access that breaks the language's rules, and why
  const char *refusal;
} Surveyor;

static inline int input_of(const IrNode *access) { return (int)access->in[0]->imm.i; }
static inline const Array *array_of(const Surveyor *s, int input) { return s->inputs[input].pointer; }

// ---- hazards.c

void find_hazards(Surveyor *s); // and the groups, once the reaches are known
// Are both made, to one group, and the first a write?
bool are_related(const Surveyor *s, int write, int other);
bool accesses_meet(const Surveyor *s, int a, int b, Meeting meeting);

// ---- routes.c

void find_routes(Surveyor *s); // and the ports, from the hazards
