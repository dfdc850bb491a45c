// Cuts a row into runs along which the integers of a loop body are straight lines.
//
// `wrap(i + 1)`, `max(i - 1, 1)` and `i > 1` each bend or jump at some point of a row. Between such points
// the first two rise by one a cell, so they index consecutive cells, and the third is the same for every
// lane.
#pragma once

#include "ir/rewrite.h"
#include "passes/simd.h"

// Along a run, a value is `start + slope * step`.
typedef struct {
  IrNode *start; // in the new function; NULL if the value follows no line
  int64_t slope;
  bool moves; // it depends on the position in the row
} Line;

// A cut leaves a vector part empty, which costs a heavy body more than a few loads. So there an index that
// only loads use may wrap once within a run: it rises from `start`, and from step `at` on is less by
// `period`.
typedef struct {
  IrNode *start, *at, *period;
} Turn;

typedef struct {
  Line *lines;    // by old id. A statement that has a line has been done, once for the whole run
  Turn *turns;    // by old id, of values that have no line
  IrNode *length; // at least 1
  bool is_masked; // its rows are known to be short, so a test along them was left to a mask
} Run;

// Emits the code that measures the run that begins at counter `start`, and is at most `limit` long.
// The loop's other counters are in the rewriter's map.
Run run_measure(IrRewriter *r, const Simd *simd, IrNode *loop, IrNode *start, IrNode *limit);

// The same run, supposing that none of its indices has wrapped or clamped, as is so but at the ends of a row.
// Neighbouring cells then show as such. Gives the condition for that, or NULL if there is nothing to suppose.
IrNode *run_straighten(IrRewriter *r, const IrNode *loop, Run *run);

// Does the loop make an access of that kind to the array, or to one that overlaps it?
bool loop_touches(const IrRewriter *r, const IrNode *loop, const IrNode *array, bool writes);
