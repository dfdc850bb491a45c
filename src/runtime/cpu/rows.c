// Short rows waste lanes. Where each row of every array ends just where the next begins, as in an array of
// small structs, the loop can take them for one long row.
#include "runtime/cpu/device.h"

#include <string.h>

enum { LONG_ROW = 64 };

// The axis of the loop whose counter this is, give or take something that the loop does not change; or -1.
static int axis_followed(const IrNode *index) {
  if (index->op == IR_COUNTER) return index->scope->op == IR_EACH ? (int)index->imm.i : -1;
  if ((index->op == IR_ADD || index->op == IR_SUB) && !index->in[1]->scope)
    return axis_followed(index->in[0]);
  return index->op == IR_ADD && !index->in[0]->scope ? axis_followed(index->in[1]) : -1;
}

// A counter that runs past its count must not show, except in addresses.
static int count_joinable_axes(const Variant *variant) {
  int axes = variant->loop ? variant->loop->count : 0;
  VEC_EACH (node, variant->function->nodes) {
    bool addresses = ir_is_access(node) && node->in[0]->op == IR_PARAM;
    for (int k = addresses ? 1 + node->in[0]->array->rank : 0; axis_followed(node) < 0 && k < node->count;
         k++) {
      int shown = axis_followed(node->in[k]);
      if (shown >= 0 && shown < axes) axes = shown;
    }
  }
  return axes;
}

static CpuPattern pattern_of(const IrNode *access) {
  CpuPattern pattern = {.port = (int)access->in[0]->imm.i};
  for (int axis = 0; axis < access->in[0]->array->rank; axis++) {
    int followed = axis_followed(access->in[1 + axis]);
    if (followed >= 0) pattern.moved[followed] |= 1 << axis;
  }
  return pattern;
}

CpuRows cpu_find_rows(const Variant *variant) {
  CpuRows rows = {.axes = count_joinable_axes(variant)};
  VEC_EACH (node, variant->function->nodes) {
    if (rows.axes < 2 || !ir_is_access(node) || node->in[0]->op != IR_PARAM) continue;
    CpuPattern pattern = pattern_of(node);
    int k = 0;
    while (k < rows.count && memcmp(&rows.patterns[k], &pattern, sizeof pattern) != 0) k++;
    if (k == COUNT_OF(rows.patterns)) return (CpuRows){0};
    if (k == rows.count) rows.patterns[rows.count++] = pattern;
  }
  return rows;
}

// How far a step along an axis of the loop moves an access.
static int64_t step_of(const CpuPattern *pattern, const Word *arguments, int axis) {
  const Array *array = arguments[pattern->port].pointer;
  int64_t step = 0;
  for (unsigned left = pattern->moved[axis]; left; left &= left - 1)
    step += array->stride[__builtin_ctz(left)];
  return step;
}

void cpu_join_rows(const CpuRows *rows, const Word *arguments, int64_t *count) {
  for (int axis = 1; axis < rows->axes && count[0] < LONG_ROW; axis++) {
    for (const CpuPattern *pattern = rows->patterns; pattern < rows->patterns + rows->count; pattern++)
      if (step_of(pattern, arguments, axis) != count[0] * step_of(pattern, arguments, 0)) return;
    if (count[axis] > INT64_MAX / LONG_ROW) return;
    count[0] *= count[axis];
    count[axis] = 1;
  }
}
