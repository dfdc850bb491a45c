// A chain split into the groups that a device runs. Windows keep a few, so that a time loop is planned once.
#pragma once

#include "runtime/launch.h"

// A launch that is held back.
typedef struct {
  Task *task;
  Survey *survey;
  int first_input; // into `inputs` and `input_fields`
  FieldSet born, dies;
} Held;

// What a window holds.
typedef struct {
  int count, input_count, field_count;
  Held *launches;
  Word *inputs;      // an array's points into `fields`
  int *input_fields; // the field of each input, or -1
  Array fields[CHAIN_MAX_FIELDS];
} Trace;

typedef struct Grouping {
  Device *device;
  Chain chain;
  Schedule schedule;
  const int *input_fields; // as in the trace
  VEC(Group) groups;
  struct Grouping *next;
} Grouping;

// `previous`, if any, may save some thought.
Grouping *grouping_new(Device *device, const Trace *trace, const Grouping *previous, const Options *options,
                       Error *error);
void grouping_free(Grouping *grouping);
bool grouping_serves(const Grouping *grouping, const Trace *trace, const Schedule *schedule);

// Every field of the trace must have memory. `results` are those of its last launch.
bool grouping_run(const Grouping *grouping, Queue *queue, const Trace *trace, Word *results, Error *error);

// Whether they have the same cell type, extents and strides.
bool same_shape(const Array *a, const Array *b);

enum { TRACE_MAX_LAUNCHES = 1024 };
