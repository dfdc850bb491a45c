// How a launch is divided among the processes. Each works it out alone, and all come to the same answer.
#pragma once

#include "split/portion.h"

// The launch with so many extra layers of halo computed. Those stay valid, which puts off the next exchange:
// this is how several steps of a time loop go by on one deep exchange, and can be fused.
typedef struct {
  Portion mine;
  Task *local; // made when first needed
  int *depth;  // per field: the deepest that any process reads into its halo
} Level;

typedef struct Division {
  Arena arena;
  Survey *survey; // it holds a reference
  Digest views;   // all else that it depends on
  Whole whole;
  Level level[DEEPEST_HALO + 1];
  int deepest;
  bool stages;    // some process has stagings; then there is only level 0
  bool divisible; // its box can be run in pieces
  bool has_atomics;
  Transfers staged; // targets are stagings, counted from the number of inputs
  Transfers *halo;  // per field, which is also the target
  struct Division *next;
} Division;

// The division for a launch, from the list or added to it. Its mappings are set to the launch's arrays.
Division *division_for(Division **list, const Task *task, Survey *survey, const Word *inputs, Error *error);
void divisions_free(Division *list);
