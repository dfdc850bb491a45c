// One process's portion of a launch: the iterations that it runs, and where it finds their cells.
//
// A process runs every iteration that may store to a cell of its own, so stores never travel. What it reads
// lies in its share and halo, or else is staged: fetched into scratch for this launch alone. Any launch can
// be run so, although one that reads all over a field has all of it staged.
#pragma once

#include "split/fetch.h"

// A launch as every process sees it.
typedef struct {
  const Task *task;
  const Survey *survey;
  Mapping *mappings; // per input; the share is NULL for any but a split array
  int *field;        // per input: the first with the same share
  bool everywhere;   // every process runs every iteration, as when it stores to a field that is not split
} Whole;

typedef struct {
  int field;
  Want want;
  bool written; // its cells that this process owns go back afterwards
} Staging;

enum { IN_SHARE = -1 };

// An array of the local task.
typedef struct {
  int input;
  int staging; // or IN_SHARE
} Slot;

enum { NOT_SPLIT = -1, DROPPED = -2 };

typedef struct {
  Box box;             // of counters
  Box home;            // the iterations that count in its reductions; each is at home in one process
  int *slot;           // per access; or NOT_SPLIT, or DROPPED for a store to other processes' cells
  unsigned *unwrapped; // per access, by axis of the field: it reads on past the end, where the cells repeat
  int *depth;          // per field: how far it reads into the halo
  Slot *slots;
  Staging *stagings;
  int slot_count, staging_count;
} Portion;

Portion portion_new(Arena *arena, const Task *task);
// With `extra`, it also computes that many layers of the halos that it stores to.
void portion_find(Portion *portion, const Whole *whole, int rank, int extra);
// The iterations of this process's portion that read no halo.
Box portion_interior(const Portion *portion, const Whole *whole);

// The axes along which the access wraps round the whole of its field.
unsigned periodic_axes(const Whole *whole, int access);

// ---- localise.c

// The task that runs a portion. Its inputs are the task's, with split arrays as zeros, and then those below.
Task *localise(Task *task, const Whole *whole, const Portion *portion, Error *error);

enum { AXIS_LOW, AXIS_COUNT, AXIS_HOME_LOW, AXIS_HOME_COUNT, AXIS_INPUTS }; // per axis of the loop
// Then per slot: the array, and per axis of its field what to add to a subscript.
