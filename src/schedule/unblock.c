// Cell t of a blocked axis is cell t % size of block t / size. To keep that division out of the code, the
// loop axis that walks along it is cut into blocks too, lined up with those of the first store. A stencil
// access is then at a constant offset from the loop's own cell: in the same block, or in one of two.
#include "schedule/unblock.h"

#include "ir/rewrite.h"
#include "schedule/bounds.h"
#include "schedule/derived.h"

#include <stdlib.h>
#include <string.h>

enum { IRREGULAR = INT32_MIN, UNCUT = -1, FARTHEST_BLOCKS = 2 };

// All that the derived code depends on, as one list of integers.
typedef struct {
  int *words, length;
  int *cut_axis, *cut_size;
  int *axis, *size; // per parameter; the size is 0 for one that is not blocked
  int *offset;      // per access, or IRREGULAR
} Pattern;

// The derived task's inputs are the task's, then these, then a Place for each blocked one.
enum { INPUT_SHIFT, INPUT_BLOCKS, CUT_INPUTS };
enum { PLACE_START, PLACE_STEP, PLACE_BLOCK, PLACE_INPUTS };

typedef struct {
  Arena *arena;
  const Task *task;
  const Word *inputs;
  Word *derived_inputs;
  Pattern pattern;
  // While rewriting:
  int accesses;    // how many have been passed
  IrNode ***place; // per parameter
  IrNode *inner, *outer, *in_range;
} Derivation;

static Pattern pattern_new(Arena *arena, const Task *task) {
  int params = task->function->params.count, length = 2 + 2 * params + task->accesses.count;
  int *words = ARENA_NEW(arena, int, length);
  return (Pattern){words, length, words, words + 1, words + 2, words + 2 + params, words + 2 + 2 * params};
}

static const Array *blocked_array(const Derivation *d, int64_t input) {
  const Array *array = d->task->function->params.at[input]->array ? d->inputs[input].pointer : NULL;
  return array && array->blocking.size ? array : NULL;
}

// ---- Finding the pattern

// If the access moves one cell along its blocked axis with each step of one loop axis, gives that axis and
// the cell at which it starts.
static int walking_axis(const Derivation *d, Bounds *bounds, const IrNode *access, int64_t *first_cell) {
  const Array *array = blocked_array(d, access->in[0]->imm.i);
  if (!array || array->blocking.step != 1 || ir_is_atomic(access)) return UNCUT;
  bounds_visit(bounds, access);
  Subscript s =
      bounds_subscript(bounds, access->in[1 + array->blocking.axis], array->extent[array->blocking.axis]);
  int found = UNCUT;
  for (int axis = 0; axis < MAX_RANK; axis++) {
    if (s.slope[axis] && (s.slope[axis] != 1 || found != UNCUT)) return UNCUT;
    if (s.slope[axis]) found = axis;
  }
  *first_cell = array->blocking.start + s.rest.low;
  return s.edge == EDGE_NONE && s.rest.low == s.rest.high ? found : UNCUT;
}

// Gives how many cells of its first block the loop skips.
static int64_t choose_cut(Derivation *d, Bounds *bounds) {
  const Task *task = d->task;
  *d->pattern.cut_axis = UNCUT;
  for (int loads_too = 0; loads_too < 2 && !task->ordered && task->loop->count < MAX_RANK; loads_too++) {
    VEC_EACH (access, task->accesses) {
      int64_t first_cell = 0;
      if (ir_is_write(access) || loads_too)
        *d->pattern.cut_axis = walking_axis(d, bounds, access, &first_cell);
      if (*d->pattern.cut_axis == UNCUT) continue;
      *d->pattern.cut_size = (int)blocked_array(d, access->in[0]->imm.i)->blocking.size;
      return first_cell & (*d->pattern.cut_size - 1);
    }
  }
  return 0;
}

static void find_offsets(Derivation *d, Bounds *bounds, int input, int64_t shift, Word *place) {
  const Pattern *p = &d->pattern;
  bool anchored = false;
  for (int k = 0; k < d->task->accesses.count; k++) {
    const IrNode *access = d->task->accesses.at[k];
    if (access->in[0]->imm.i != input) continue;
    int64_t cell = 0, size = p->size[input];
    p->offset[k] = IRREGULAR;
    if (size != *p->cut_size || walking_axis(d, bounds, access, &cell) != *p->cut_axis) continue;
    if (!anchored) place[PLACE_BLOCK].i = floor_div(cell - shift, size);
    anchored = true;
    int64_t offset = cell - shift - place[PLACE_BLOCK].i * size;
    if (llabs(offset) <= FARTHEST_BLOCKS * size) p->offset[k] = (int)offset;
  }
}

static void find_pattern(void *data) {
  Derivation *d = data;
  const Task *task = d->task;
  int params = task->function->params.count;
  Pattern *p = &d->pattern;
  *p = pattern_new(d->arena, task);
  Bounds *bounds = bounds_new(d->arena, task, d->inputs);
  int64_t shift = choose_cut(d, bounds);
  int64_t count = *p->cut_axis == UNCUT ? 0 : task_count(task, *p->cut_axis, d->inputs);

  Word *extra = d->derived_inputs + params;
  extra[INPUT_SHIFT].i = shift;
  extra[INPUT_BLOCKS].i =
      count > 0 ? (count - 1) / *p->cut_size + 1 + ((count - 1) % *p->cut_size + shift) / *p->cut_size : 0;
  extra += CUT_INPUTS;
  for (int k = 0; k < params; k++) {
    const Array *array = blocked_array(d, k);
    if (!array) continue;
    p->axis[k] = array->blocking.axis;
    p->size[k] = (int)array->blocking.size;
    extra[PLACE_START].i = array->blocking.start;
    extra[PLACE_STEP].i = array->blocking.step;
    extra[PLACE_BLOCK].i = 0;
    find_offsets(d, bounds, k, shift, extra);
    extra += PLACE_INPUTS;
  }
}

// ---- Deriving the task

static IrNode *plus(IrFunction *f, IrNode *a, int64_t b) { return ir_binary(f, IR_ADD, a, ir_int(f, b)); }

// `model` has the subscripts of the blocked array, and `axis` is the blocked one.
static IrNode *access_block(IrFunction *f, IrNode model, int axis, IrNode *cell, IrNode *block,
                            IrNode *condition) {
  IrNode *in[MAX_RANK + 2];
  int rank = model.in[0]->array->rank;
  memcpy(in, model.in, sizeof(IrNode *) * (size_t)rank);
  in[1 + axis] = cell;
  in[rank] = block;
  in[rank + 1] = model.in[model.count - 1];
  model.in = in;
  model.count++;
  model.guard = ir_both(f, model.guard, condition);
  return ir_statement(f, model);
}

static IrNode *access_blocked(IrRewriter *r, IrNode model, int input, int offset) {
  const Derivation *d = r->data;
  IrFunction *f = r->to;
  IrNode **place = d->place[input];
  int axis = d->pattern.axis[input], size = d->pattern.size[input];
  if (offset == IRREGULAR) {
    IrNode *t =
        ir_binary(f, IR_ADD, ir_binary(f, IR_MUL, model.in[1 + axis], place[PLACE_STEP]), place[PLACE_START]);
    IrNode *block = ir_binary(f, IR_SHR, t, ir_int(f, __builtin_ctz((unsigned)size)));
    return access_block(f, model, axis, ir_binary(f, IR_AND, t, ir_int(f, size - 1)), block, NULL);
  }
  IrNode *cell = plus(f, d->inner, offset & (size - 1));
  IrNode *block = plus(f, ir_binary(f, IR_ADD, d->outer, place[PLACE_BLOCK]), floor_div(offset, size));
  if (cell == d->inner) return access_block(f, model, axis, cell, block, NULL);
  IrNode *stays = ir_binary(f, IR_LT, cell, ir_int(f, size));
  IrNode *near = access_block(f, model, axis, cell, block, stays);
  IrNode *far =
      access_block(f, model, axis, plus(f, cell, -size), plus(f, block, 1), ir_unary(f, IR_NOT, stays));
  return model.op == IR_LOAD ? ir_select(f, stays, near, far) : NULL;
}

static IrNode *cut_loop(IrRewriter *r, IrNode *loop) {
  Derivation *d = r->data;
  IrFunction *f = r->to;
  IrNode **extra = f->params.at + r->from->params.count, *counts[MAX_RANK];
  int cut = *d->pattern.cut_axis;
  IrNode model = ir_model(r, loop), *count = model.in[cut];
  model.in = memcpy(counts, model.in, sizeof(IrNode *) * (size_t)model.count);
  counts[cut] = ir_int(f, *d->pattern.cut_size);
  counts[model.count++] = extra[INPUT_BLOCKS];
  IrNode *copy = ir_statement(f, model);
  for (int axis = 0; axis < loop->count; axis++)
    r->map[loop->loop->counter[axis]->id] = copy->loop->counter[axis];
  d->inner = copy->loop->counter[cut];
  d->outer = copy->loop->counter[loop->count];
  IrNode *block_start = ir_binary(f, IR_SUB, ir_binary(f, IR_MUL, d->outer, counts[cut]), extra[INPUT_SHIFT]);
  IrNode *counter = r->map[loop->loop->counter[cut]->id] = ir_binary(f, IR_ADD, block_start, d->inner);
  d->in_range = ir_binary(f, IR_ULT, counter, count);
  ir_copy_rounds(r, loop, d->in_range);
  return copy;
}

static IrNode *derive(IrRewriter *r, IrNode *node) {
  Derivation *d = r->data;
  if (node->op == IR_EACH && *d->pattern.cut_axis != UNCUT) return cut_loop(r, node);
  if (!ir_is_statement(node)) return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  if (node->scope == d->task->loop) model.guard = ir_both(r->to, d->in_range, model.guard);
  if (!ir_is_access(node) || node->in[0]->op != IR_PARAM) return ir_copy_as(r, node, model);
  int input = (int)node->in[0]->imm.i, offset = d->pattern.offset[d->accesses++];
  return d->pattern.size[input] ? access_blocked(r, model, input, offset) : ir_statement(r->to, model);
}

static IrFunction *make_function(Arena *arena, void *data) {
  Derivation *d = data;
  const IrFunction *from = d->task->function;
  IrRewriter r = ir_rewriter(from, ir_function(arena, from->name), derive, d);
  VEC_EACH (param, from->params) ir_copy_param(&r, param);
  for (int k = 0; k < CUT_INPUTS; k++) ir_param(r.to, IR_I64, NULL);
  d->place = ARENA_NEW(arena, IrNode **, from->params.count);
  for (int k = 0; k < from->params.count; k++) {
    if (!d->pattern.size[k]) continue;
    IrArray *plain = arena_copy(arena, from->params.at[k]->array, sizeof *plain);
    plain->rank++;
    r.to->params.at[k]->array = plain;
    d->place[k] = ARENA_NEW(arena, IrNode *, PLACE_INPUTS);
    for (int n = 0; n < PLACE_INPUTS; n++) d->place[k][n] = ir_param(r.to, IR_I64, NULL);
  }
  return ir_rewrite_all(&r);
}

Task *unblock(Task *task, const Word *inputs, Word *derived_inputs, Array *arrays, Error *error) {
  Arena scratch = {0};
  Derivation d = {.arena = &scratch, .task = task, .inputs = inputs, .derived_inputs = derived_inputs};
  for (int k = 0; k < task->function->params.count; k++) {
    derived_inputs[k] = inputs[k];
    if (!blocked_array(&d, k)) continue;
    arrays[k] = array_unblocked(inputs[k].pointer);
    derived_inputs[k].pointer = &arrays[k];
  }
  Task *derived = NULL;
  if (arena_protect(&scratch, find_pattern, &d, error)) {
    Digest pattern = digest_add((Digest){0}, d.pattern.words, sizeof(int) * (size_t)d.pattern.length);
    derived = task_derived(task, pattern, make_function, &d, error);
  }
  arena_free(&scratch);
  return derived;
}
