// How a CPU runs a group: a script, cut into tiles that each take all its sweeps through the cache at once.
//
// Tiles run the stages' ordinary variants on the fields' own memory, and every iteration runs exactly once.
// So the bits are those of the unfused run, and depth and tile sizes are data that need no new code.
#pragma once

#include "schedule/cpu/cost.h"
#include "schedule/cpu/pocket.h"

typedef struct {
  Array shape;  // with no buffer
  size_t bytes; // 0 if the field needs no shadow
} Shadow;

typedef struct {
  Estimate estimate; // from which it was built
  Script script;
  int cut_count;
  Cut cuts[MAX_CUTS]; // outermost first
  Shadow *shadows;    // per field
  VEC(Pocket) pockets;
  FieldSet streamed; // whose stores should bypass the cache
  bool prefetches;   // the stores lie beyond the cores' caches
} Wavefront;

// Chooses how many stages to take from group->first on, and sets the group's code to a Wavefront.
void wavefront_plan(Chain *chain, const Machine *machine, const Schedule *schedule, Group *group);
