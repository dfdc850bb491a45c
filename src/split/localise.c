// Rewrites a task to run a box of its iterations on the arrays that one process holds. Counters and checks
// stay global, so indices and messages are those of a single process.
#include "ir/rewrite.h"
#include "schedule/derived.h"
#include "split/portion.h"

#include <string.h>

typedef struct {
  const Whole *whole;
  const Portion *portion;
  int accesses;              // how many have been passed
  IrNode **axis_input;       // AXIS_INPUTS per axis
  IrNode *counter[MAX_RANK]; // global, and running on past the ends of an axis that circles
  IrNode *at_home;           // NULL if every iteration is
  IrNode ***slot;            // per slot: the array, then the shifts
} Localiser;

static const Subscript *subscript_of(const Whole *whole, int access, int field_axis) {
  const Mapping *mapping = &whole->mappings[whole->task->accesses.at[access]->in[0]->imm.i];
  return &whole->survey->reach[access].subscripts[mapping->axis[field_axis]];
}

static IrNode *unwrapped(IrFunction *f, const Localiser *l, const Subscript *s) {
  IrNode *sum = ir_int(f, s->rest.low);
  for (int axis = 0; axis < l->whole->task->loop->count; axis++)
    sum = ir_binary(f, IR_ADD, sum, ir_binary(f, IR_MUL, l->counter[axis], ir_int(f, s->slope[axis])));
  return sum;
}

static bool is_all_at_home(const Portion *p) { return p->home.rank >= 0 && box_holds(&p->home, &p->box); }

static IrNode *access_slot(IrRewriter *r, IrNode *access, int k) {
  const Localiser *l = r->data;
  IrFunction *f = r->to;
  const Mapping *mapping = &l->whole->mappings[access->in[0]->imm.i];
  IrNode **slot = l->slot[l->portion->slot[k]], model = ir_model(r, access), *in[MAX_RANK + 2] = {slot[0]};
  int rank = mapping->share->whole.rank;
  for (int axis = 0; axis < rank; axis++) {
    IrNode *along = mapping->axis[axis] < 0                ? ir_int(f, 0)
                    : l->portion->unwrapped[k] >> axis & 1 ? unwrapped(f, l, subscript_of(l->whole, k, axis))
                                                           : model.in[1 + mapping->axis[axis]];
    in[1 + axis] =
        ir_binary(f, IR_ADD, ir_binary(f, IR_MUL, along, ir_int(f, mapping->step[axis])), slot[1 + axis]);
  }
  in[1 + rank] = model.in[model.count - 1];
  model.in = in;
  model.count = 1 + rank + ir_is_write(access);
  return ir_statement(f, model);
}

static IrNode *narrow_loop(IrRewriter *r, IrNode *loop) {
  Localiser *l = r->data;
  IrFunction *f = r->to;
  IrNode model = ir_model(r, loop), *at_home = NULL;
  for (int axis = 0; axis < loop->count; axis++)
    model.in[axis] = l->axis_input[axis * AXIS_INPUTS + AXIS_COUNT];
  IrNode *copy = ir_statement(f, model);
  for (int axis = 0; axis < loop->count; axis++) {
    IrNode **input = l->axis_input + axis * AXIS_INPUTS, *counter = copy->loop->counter[axis];
    IrNode *global = l->counter[axis] = ir_binary(f, IR_ADD, counter, input[AXIS_LOW]);
    r->map[loop->loop->counter[axis]->id] =
        l->whole->circling >> axis & 1 ? ir_binary(f, IR_WRAP, global, ir_mapped(r, loop->in[axis])) : global;
    at_home = ir_both(
        f, at_home,
        ir_binary(f, IR_ULT, ir_binary(f, IR_SUB, counter, input[AXIS_HOME_LOW]), input[AXIS_HOME_COUNT]));
  }
  l->at_home = is_all_at_home(l->portion) ? NULL : at_home;
  ir_copy_rounds(r, loop, l->at_home);
  return copy;
}

static IrNode *tally(IrRewriter *r, IrNode *atomic) {
  const Localiser *l = r->data;
  IrNode model = ir_model(r, atomic);
  model.guard = ir_both(r->to, model.guard, l->at_home);
  return ir_statement(r->to, model);
}

static IrNode *localise_node(IrRewriter *r, IrNode *node) {
  Localiser *l = r->data;
  if (node->op == IR_EACH) return narrow_loop(r, node);
  if (!ir_is_access(node) || node->in[0]->op != IR_PARAM) return ir_copy(r, node);
  int k = l->accesses++, slot = l->portion->slot[k];
  if (slot == NOT_SPLIT && l->whole->tallies && ir_is_atomic(node)) return tally(r, node);
  return slot == DROPPED ? NULL : slot == NOT_SPLIT ? ir_copy(r, node) : access_slot(r, node, k);
}

static IrNode **declare_slot(IrFunction *f, const IrNode *input, const Share *share) {
  IrArray array = {.cell = share->whole.cell, .rank = share->whole.rank, .unit_axis = -1};
  IrNode **params = ARENA_NEW(f->arena, IrNode *, 1 + array.rank);
  params[0] = ir_param(f, IR_ARRAY, arena_copy(f->arena, &array, sizeof array));
  params[0]->name = input->name;
  for (int axis = 0; axis < array.rank; axis++) params[1 + axis] = ir_param(f, IR_I64, NULL);
  return params;
}

static IrNode *declare_tally(IrFunction *f, const IrNode *input) {
  IrArray array = *input->array;
  array.cell = tally_cell(array.cell);
  IrNode *param = ir_param(f, IR_ARRAY, arena_copy(f->arena, &array, sizeof array));
  param->name = input->name;
  return param;
}

static IrFunction *derive(Arena *arena, void *data) {
  Localiser *l = data;
  const Task *task = l->whole->task;
  IrRewriter r = ir_rewriter(task->function, ir_function(arena, task->function->name), localise_node, l);
  VEC_EACH (param, task->function->params) {
    if (l->whole->mappings[param->imm.i].share)
      r.map[param->id] = ir_param(r.to, IR_I64, NULL);
    else if (is_tallied(l->whole, (int)param->imm.i))
      r.map[param->id] = declare_tally(r.to, param);
    else
      ir_copy_param(&r, param);
  }
  l->axis_input = ARENA_NEW(arena, IrNode *, task->loop->count * AXIS_INPUTS);
  for (int k = 0; k < task->loop->count * AXIS_INPUTS; k++) l->axis_input[k] = ir_param(r.to, IR_I64, NULL);
  l->slot = ARENA_NEW(arena, IrNode **, l->portion->slot_count);
  for (int k = 0; k < l->portion->slot_count; k++) {
    int input = l->portion->slots[k].input;
    l->slot[k] = declare_slot(r.to, task->function->params.at[input], l->whole->mappings[input].share);
  }
  return ir_rewrite_all(&r);
}

static Digest pattern_of(const Whole *whole, const Portion *p) {
  const Task *task = whole->task;
  bool counts = task->function->results.count || whole->tallies;
  Digest pattern = {.low = whole->circling << 2 | whole->tallies << 1 | (counts && is_all_at_home(p))};
  pattern = digest_add(pattern, p->slot, sizeof(int) * (size_t)task->accesses.count);
  for (int input = 0; input < task->function->params.count; input++) {
    const Mapping *mapping = &whole->mappings[input];
    size_t rank = mapping->share ? (size_t)mapping->share->whole.rank : 0;
    pattern = digest_add(digest_add(pattern, mapping->axis, sizeof(int) * rank), mapping->step,
                         sizeof(int64_t) * rank);
  }
  for (int k = 0; k < task->accesses.count; k++) {
    for (int axis = 0; axis < MAX_RANK; axis++) {
      if (!(p->unwrapped[k] >> axis & 1)) continue;
      const Subscript *s = subscript_of(whole, k, axis);
      pattern = digest_add(digest_add(pattern, (int64_t[]){k, axis, s->rest.low}, 3 * sizeof(int64_t)),
                           s->slope, sizeof s->slope);
    }
  }
  return pattern;
}

Task *localise(Task *task, const Whole *whole, const Portion *portion, Error *error) {
  return task_derived(task, pattern_of(whole, portion), derive,
                      &(Localiser){.whole = whole, .portion = portion}, error);
}
