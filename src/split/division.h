// How a launch is divided among the processes. Each works it out alone, and all come to the same answer.
#pragma once

#include "runtime/memo.h"
#include "split/portion.h"

// The launch as this process, or a piece of it, runs it with so many extra layers of halo computed. Those
// stay valid, which puts off the next exchange: this is how several steps of a time loop go by on one deep
// exchange, and can be fused.
typedef struct Part {
  Place place;
  int extra;
  Portion portion;
  Memo memo; // of the local task, once it has run
  struct Part *next;
} Part;

// What a launch does with one of its fields.
typedef struct {
  int depth[DEEPEST_HALO + 1]; // see division_depth
  bool read;
  Box stored;  // holds every cell that it stores to
  bool covers; // it stores to all of those
  Transfers halo;
} Use;

typedef struct Division {
  Arena arena;
  int references;
  Survey *survey; // it holds a reference
  Digest views;   // all else that it depends on
  Whole whole;
  Use *uses;      // per input that is a field
  int deepest;    // the most extra layers that it can compute
  bool stages;    // some process has stagings; then it computes none
  bool divisible; // its box can be run in pieces
  bool has_atomics;
  Transfers staged; // targets are stagings, counted from the number of inputs
  Part *parts;
  unsigned measured; // by extra layers: the depths are known
  Portion scratch;
  struct Division *next;
} Division;

// The division for a launch, from the list or added to it. Its mappings are set to the launch's arrays.
Division *division_for(Division **list, const Task *task, Survey *survey, const Word *inputs, Error *error);
void division_release(Division *division);
void divisions_release(Division *list);

// `whole` is the division's own, or that of an earlier launch that had the same division.

// The deepest that any process reads into a field's halo, with so many extra layers. It may be past any halo.
int division_depth(Division *division, const Whole *whole, int field, int extra);
Part *division_part(Division *division, const Whole *whole, const Place *place, int extra, Error *error);
bool part_localise(Division *division, const Whole *whole, Part *part, Error *error);
