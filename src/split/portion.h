// One process's portion of a launch: the iterations that it runs, and where it finds their cells.
//
// A process runs every iteration that may store to a cell of its own, so stores never travel. What it reads
// lies in its share and halo, or else is staged: fetched into scratch for this launch alone. Any launch can
// be run so, although one that reads all over a field has all of it staged.
#pragma once

#include "split/transfers.h"

// A launch as every process sees it.
typedef struct {
  const Task *task;
  const Survey *survey;
  Mapping *mappings; // per input; the share is NULL for any but a split array
  int *field;        // per input: the first with the same share
  bool everywhere;   // every process runs every iteration, as when it stores to a field that is not split
  bool tallies;      // its atomics on fields that are not split go to a tally in each process (totals.h)
  // By axis of the loop: it goes once round periodic fields, and so may run on past its ends into their
  // halos.
  unsigned circling;
} Whole;

static inline int whole_inputs(const Whole *whole) { return whole->task->function->params.count; }
static inline bool is_field(const Whole *whole, int input) {
  return whole->mappings[input].share && whole->field[input] == input;
}

static inline bool is_tallied(const Whole *whole, int input) {
  return whole->tallies && !whole->mappings[input].share && whole->task->written[input];
}
// One process's part of a count may lie outside the range of a narrow cell.
static inline Cell tally_cell(Cell cell) { return cell_is_float(cell) ? cell : CELL_I64; }

// Along the axes that are cut with this pitch, a share has a rim of some width at each end.
typedef struct {
  int pitch, rim[2];
  enum { BETWEEN_RIMS, LOW_RIM, HIGH_RIM } which;
} Zone;

// A process, or a piece of one that is treated as if it owned just some zones of its shares.
typedef struct {
  int rank, zone_count;
  Zone zones[MAX_RANK];
} Place;

Box place_owned(const Place *place, const Share *share);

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
void portion_find(Portion *portion, const Whole *whole, const Place *place, int extra);
// The iterations of this process's portion that read no halo.
Box portion_interior(const Portion *portion, const Whole *whole);

// A field's halo takes in the other end from the first time that a loop wraps round it, and so do those of
// the fields beside it. Gives whether any has changed.
bool note_periods(const Whole *whole);
unsigned circling_axes(const Whole *whole);
bool stores_circle(const Whole *whole); // do its stores reach all the halos past the ends of their fields?

// The hull of the cells that the launch may store to in a field, and whether it surely stores to them all.
Box stored_cells(Arena *arena, const Whole *whole, int field, bool *covers);

// ---- localise.c

// The task that runs a portion. Its inputs are the task's, with split arrays as zeros, and then those below.
Task *localise(Task *task, const Whole *whole, const Portion *portion, Error *error);

enum { AXIS_LOW, AXIS_COUNT, AXIS_HOME_LOW, AXIS_HOME_COUNT, AXIS_INPUTS }; // per axis of the loop
// Then per slot: the array, and per axis of its field what to add to a subscript.
