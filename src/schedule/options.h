// What a user or the tuner can ask of a plan.
#pragma once

#include <stdbool.h>

// Choices that change speed and never a result: X(name, meaning). Zero leaves one to the cost model.
// For a switch, 1 is on and -1 is off.
#define SCHEDULE_KNOBS(X)                                                                                    \
  X(fuse, "switch: keep several loops on chip")                                                              \
  X(depth, "time steps in one block")                                                                        \
  X(tile_x, "cells in a tile along the fastest axis")                                                        \
  X(tile_y, "cells in a tile along the second axis")                                                         \
  X(tile_z, "cells in a tile along the third axis")                                                          \
  X(strip, "columns that one CPU thread works on together")                                                  \
  X(stream, "switch: stores that bypass the cache")                                                          \
  X(threads, "CPU threads")                                                                                  \
  X(block_x, "GPU threads in a block along the fastest axis")                                                \
  X(block_y, "GPU threads in a block along the second axis")                                                 \
  X(rows, "rows that one GPU thread computes")                                                               \
  X(batch, "rounds of an inner loop whose loads a GPU thread makes together")                                \
  X(resident, "GPU threads at work on each processor, in a loop with inner loops")                           \
  X(exchange, "switch: the threads of a fused GPU kernel hand each other the cells that they load")          \
  X(overlap, "switch: a process computes the inside of its share while the halo travels")

enum {
#define X(name, meaning) KNOB_##name,
  SCHEDULE_KNOBS(X)
#undef X
      KNOB_COUNT
};

typedef union {
  struct {
#define X(name, meaning) int name;
    SCHEDULE_KNOBS(X)
#undef X
  };
  int knob[KNOB_COUNT];
} Schedule;

typedef struct {
  const char *name, *meaning;
} Knob;

extern const Knob schedule_knobs[KNOB_COUNT];
bool knob_is_switch(int knob);

// The inside of a Lua table, such as "depth = 4, stream = false".
typedef struct {
  char text[KNOB_COUNT * 24];
} ScheduleText;

ScheduleText schedule_text(const Schedule *schedule);
bool schedule_parse(const char *text, Schedule *schedule);
bool schedules_equal(const Schedule *a, const Schedule *b);
bool schedule_is_default(const Schedule *schedule);
static inline bool schedule_forces_fusion(const Schedule *s) { return s->fuse > 0 || s->depth > 0; }

// A cost model tells the tuner which knobs matter to a large loop, and what it has set them to. While this
// thread listens, each knob takes the first value other than zero that is told.
void schedule_chosen(Schedule chosen);
void schedule_listen(Schedule *chosen); // or NULL

typedef struct {
  bool exact;        // Lua's own bits: no contraction, the scalar math library, sums in index order
  bool reproducible; // sums whose bits do not depend on the order of their terms
  bool unchecked;    // drop every check but the program's own
  bool shares_sums;  // the device needs many threads, and no field can be split. A plan sets this
  bool counts_marks; // the device can, so races may be found in that way (variant.h). A plan sets this
  Schedule schedule;
} Options;
