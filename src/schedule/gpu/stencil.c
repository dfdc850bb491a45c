// Finds the stencils in a stage, from its survey, and cuts their functions out of its task.
#include "schedule/gpu/stencil.h"

#include "ir/rewrite.h"

#include <stdlib.h>
#include <string.h>

// ---- Space

// The field's axis along an axis of space, or NO_AXIS.
static int axis_along(const Space *space, const Field *field, int axis) {
  return placing_find(&field->placing, field->shape.rank, space->axis[axis]);
}

int space_axis(const Space *space, const Field *field, int field_axis) {
  for (int d = 0; d < space->rank; d++)
    if (space->axis[d] == field->placing.axis[field_axis]) return d;
  return NO_AXIS;
}

bool space_holds(const Space *space, const Field *field) {
  for (int d = 0; d < space->rank; d++)
    if (axis_along(space, field, d) == NO_AXIS) return false;
  return true;
}

Box space_box(const Space *space, const Field *field, const Box *subscripts) {
  Box box = {.rank = SPACE_RANK};
  for (int d = 0; d < space->rank; d++) {
    int a = axis_along(space, field, d);
    int64_t origin = field->placing.origin[a];
    box.along[d] = (Interval){subscripts->along[a].low + origin, subscripts->along[a].high + origin};
  }
  return box;
}

int64_t space_stride(const Space *space, const Field *field, int axis) {
  return axis < space->rank ? field->shape.stride[axis_along(space, field, axis)] : 0;
}

// A short axis counts components if no stencil reaches along it, and either some access picks one place on
// it, or tiles could not use it.
static bool counts_components(const Chain *chain, int first, int count, int grid_axis) {
  if (chain->extent[grid_axis] > MAX_COMPONENTS) return false;
  bool picked = false;
  for (const Stage *stage = chain->stages + first; stage < chain->stages + first + count; stage++)
    for (const Tap *tap = stage->taps; tap < stage->taps + stage->task->accesses.count; tap++) {
      if (tap->field < 0) continue;
      const Field *field = &chain->fields[tap->field];
      int a = placing_find(&field->placing, field->shape.rank, grid_axis);
      int64_t offset;
      if (a == NO_AXIS) continue;
      if (tap_offset(chain, stage, tap, a, &offset) && offset) return false;
      picked |= interval_length(tap->reach->subscripts[a].range) == 1;
    }
  return picked || (chain->rank > SPACE_RANK && grid_axis == chain->rank - 1) ||
         (chain->rank > 1 && grid_axis == 0 && chain->extent[0] <= MAX_REACH);
}

Space space_of(const Chain *chain, int first, int count) {
  Space space = {0};
  for (int g = 0; g < chain->rank; g++) {
    if (counts_components(chain, first, count, g)) continue;
    if (space.rank == SPACE_RANK) return (Space){0};
    space.axis[space.rank++] = g;
  }
  return space;
}

// ---- Where accesses lie

// One value of the unrolled counters of a stage.
typedef struct {
  Arena *arena;
  const Chain *chain;
  const Space *space;
  const Stage *stage;
  int along[MAX_RANK];       // per counter: the axis of space that it runs along, or NO_AXIS if unrolled
  int64_t counter[MAX_RANK]; // of those that are unrolled
  struct Spot *spots;        // per tap
  const char *obstacle;
} Round;

// The cell that an access touches when the running counters are 0.
typedef struct Spot {
  enum { SPOT_NEVER, SPOT_REGULAR, SPOT_IRREGULAR } form;
  Slice slice;
  int64_t at[SPACE_RANK]; // before any edge
  const Subscript *edged[SPACE_RANK];
} Spot;

// The axis of space along which every store follows a counter, or NO_AXIS.
static int running_axis(const Round *round, int counter) {
  enum { THIN = 4 };
  const Stage *stage = round->stage;
  int64_t count = stage->survey->count[counter];
  int along = NO_AXIS;
  for (const Tap *tap = stage->taps; tap < stage->taps + stage->task->accesses.count; tap++) {
    if (!tap->writes) continue;
    const Field *field = &round->chain->fields[tap->field];
    int a = 0;
    while (a < field->shape.rank && tap->reach->subscripts[a].slope[counter] != 1) a++;
    if (a == field->shape.rank || (count <= THIN && THIN * count < field->shape.extent[a])) return NO_AXIS;
    int d = space_axis(round->space, field, a);
    if (d == NO_AXIS || (along != NO_AXIS && along != d)) return NO_AXIS;
    along = d;
  }
  return along;
}

static int counter_along(const Round *round, int axis) {
  for (int c = 0; c < stage_rank(round->stage); c++)
    if (round->along[c] == axis) return c;
  return NO_AXIS;
}

static int64_t clamped(int64_t value, Interval span) { return min64(max64(value, span.low), span.high); }

static bool is_modest(int64_t value) { return value > -MAX_COORDINATE && value < MAX_COORDINATE; }

static Spot locate(const Round *round, const Tap *tap) {
  const Spot never = {.form = SPOT_NEVER}, irregular = {.form = SPOT_IRREGULAR};
  if (tap->field < 0) return never;
  const Field *field = &round->chain->fields[tap->field];
  if (!space_holds(round->space, field)) return irregular;
  Spot spot = {.form = SPOT_REGULAR, .slice.field = tap->field};
  for (int a = 0; a < field->shape.rank; a++) {
    const Subscript *subscript = &tap->reach->subscripts[a];
    int d = space_axis(round->space, field, a), running = d == NO_AXIS ? NO_AXIS : counter_along(round, d);
    int64_t value = subscript->rest.low;
    if (value != subscript->rest.high || !is_modest(value)) return irregular;
    for (int c = 0; c < stage_rank(round->stage); c++) {
      int64_t slope = subscript->slope[c];
      if (round->along[c] == NO_AXIS ? !is_modest(slope) : slope != (c == running)) return irregular;
      value += slope * round->counter[c];
    }
    if (running != NO_AXIS && subscript->edge != EDGE_NONE) spot.edged[d] = subscript;
    if (running == NO_AXIS) {
      if (subscript->edge == EDGE_WRAP) value = wrapped(value, subscript->span);
      if (subscript->edge == EDGE_CLAMP) value = clamped(value, subscript->span);
      if (value < 0 || value >= field->shape.extent[a]) return never; // a guard must keep it out
    }
    if (d == NO_AXIS)
      spot.slice.offset += value * field->shape.stride[a];
    else
      spot.at[d] = value + field->placing.origin[a];
  }
  return spot;
}

static bool has_edge(const Spot *spot) { return spot->edged[0] || spot->edged[1] || spot->edged[2]; }
static bool same_point(const Spot *a, const Spot *b) { return !memcmp(a->at, b->at, sizeof a->at); }

// Whether a load touches the cell that a store of the same iteration does.
typedef enum { NEVER_MEETS, ALWAYS_MEETS, MAY_MEET } Meeting;

static Meeting meeting(const Round *round, int load, int store) {
  const Spot *a = &round->spots[load], *b = &round->spots[store];
  const Tap *taps = round->stage->taps;
  if (!taps[store].writes || taps[load].field != taps[store].field || b->form == SPOT_NEVER)
    return NEVER_MEETS;
  if (a->form == SPOT_REGULAR && !slice_equal(a->slice, b->slice)) return NEVER_MEETS;
  if (a->form == SPOT_REGULAR && !has_edge(a)) return same_point(a, b) ? ALWAYS_MEETS : NEVER_MEETS;
  Box loaded = tap_box(round->chain, &taps[load]), stored = tap_box(round->chain, &taps[store]);
  Box both = box_meet(&loaded, &stored);
  return box_is_empty(&both) ? NEVER_MEETS : MAY_MEET;
}

// The offset of a read along one axis, and its edge.
static int64_t follow_edge(const Round *round, const Spot *spot, int d, Interval points, Read *read) {
  const Field *field = &round->chain->fields[spot->slice.field];
  const Subscript *edged = spot->edged[d];
  int a = axis_along(round->space, field, d);
  int64_t origin = field->placing.origin[a], offset = spot->at[d] - points.low;
  Interval span = edged ? edged->span : (Interval){0, field->shape.extent[a] - 1};
  span = (Interval){span.low + origin, span.high + origin};
  bool bites = edged && (points.low + offset < span.low || points.high + offset > span.high);
  read->clamps[d] = bites && edged->edge == EDGE_CLAMP;
  // A ghost layer that copies from the far side reads a neighbour, once the whole axis is bent into a ring.
  read->wraps[d] = !read->clamps[d] && (bites || llabs(offset) > MAX_REACH);
  if (read->wraps[d] || read->clamps[d]) read->span.along[d] = span;
  if (!read->wraps[d] || llabs(offset) <= MAX_REACH) return offset;
  int64_t half = interval_length(span) / 2;
  return wrapped(offset, (Interval){-half, interval_length(span) - half - 1});
}

// False if the load is too far from the stencil's point.
static bool read_at(const Round *round, const Spot *spot, const Box *box, Read *read) {
  if (spot->form != SPOT_REGULAR) return false;
  *read = (Read){.slice = spot->slice, .reach.rank = SPACE_RANK, .span.rank = SPACE_RANK};
  for (int d = 0; d < round->space->rank; d++) {
    Interval points = box->along[d];
    int64_t offset = follow_edge(round, spot, d, points, read);
    Interval reach = {offset, offset}, span = read->span.along[d];
    if (read->clamps[d])
      reach = interval_hull(reach, (Interval){clamped(points.high + offset, span) - points.high,
                                              clamped(points.low + offset, span) - points.low});
    if (reach.low < -MAX_REACH || reach.high > MAX_REACH) return false;
    read->offset[d] = (int)offset;
    read->reach.along[d] = reach;
  }
  return true;
}

// ---- Cutting out a function

typedef struct {
  Round *round;
  Box box;
  VEC(Operand) operands; // per parameter, before any is dropped
  Read *reads;           // per tap
  IrNode **lookups;      // per tap: the load that stays in the function
  IrNode **stored;       // per tap: the value of a store
  IrNode **guards;       // per tap: its guard
} Cut;

static IrNode *new_operand(IrRewriter *r, IrType type, Operand operand) {
  Cut *cut = r->data;
  VEC_PUSH(r->to->arena, cut->operands, operand);
  return ir_param(r->to, type, NULL);
}

// What a cell holds once the stores before tap `end` have had their turn.
static IrNode *after_stores(IrRewriter *r, IrNode *value, int tap, int end) {
  Cut *cut = r->data;
  for (int store = 0; store < end; store++) {
    Meeting met = cut->stored[store] ? meeting(cut->round, tap, store) : NEVER_MEETS;
    if (met == MAY_MEET) cut->round->obstacle = "it may read back a cell that it has stored";
    if (met != ALWAYS_MEETS) continue;
    value = cut->guards[store] ? ir_select(r->to, cut->guards[store], cut->stored[store], value)
                               : cut->stored[store];
  }
  return value;
}

static IrNode *cut_load(IrRewriter *r, IrNode *load, int tap) {
  Cut *cut = r->data;
  const Spot *spot = &cut->round->spots[tap];
  if (spot->form == SPOT_NEVER) return ir_const(r->to, load->type, (Word){0});
  IrNode *value = read_at(cut->round, spot, &cut->box, &cut->reads[tap])
                      ? new_operand(r, load->type, (Operand){.kind = OPERAND_READ, .index = tap})
                      : (cut->lookups[tap] = ir_copy(r, load));
  return after_stores(r, value, tap, tap);
}

static IrNode *cut_node(IrRewriter *r, IrNode *node) {
  Cut *cut = r->data;
  const Stage *stage = cut->round->stage;
  if (node->op == IR_CHECK) return NULL;
  if (node == stage->task->loop) {
    for (int c = 0; c < node->count; c++) {
      int along = cut->round->along[c];
      r->map[node->loop->counter[c]->id] =
          along == NO_AXIS ? ir_int(r->to, cut->round->counter[c])
                           : new_operand(r, IR_I64, (Operand){.kind = OPERAND_COUNTER, .index = along});
    }
    ir_copy_body(r, node);
    return NULL;
  }
  if (!ir_is_access(node)) return ir_copy(r, node);
  int tap = 0;
  while (stage->task->accesses.at[tap] != node) tap++;
  if (node->op == IR_LOAD) return cut_load(r, node, tap);
  if (cut->round->spots[tap].form == SPOT_NEVER) return NULL;
  cut->stored[tap] = ir_mapped(r, node->in[node->count - 1]);
  cut->guards[tap] = stage->taps[tap].reach->always ? NULL : ir_mapped(r, node->guard);
  return NULL;
}

static bool is_first_store(const Round *round, int tap, bool of_its_slice) {
  const Spot *spots = round->spots;
  if (!round->stage->taps[tap].writes || spots[tap].form == SPOT_NEVER) return false;
  for (int t = 0; t < tap; t++)
    if (round->stage->taps[t].writes && spots[t].form != SPOT_NEVER && same_point(&spots[t], &spots[tap]) &&
        (!of_its_slice || slice_equal(spots[t].slice, spots[tap].slice)))
      return false;
  return true;
}

static bool is_routine(const IrNode *node) {
  return node->op == IR_DIV || node->op == IR_SQRT || node->op == IR_IDIV || node->op == IR_IMOD ||
         (node->op >= IR_POW && !ir_is_statement(node));
}

static int work_of(const IrNode *node) {
  enum { LOOP_ROUNDS = 16 };
  int width = node->type == IR_F32 || node->type == IR_BOOL ? 1 : 2, times = node->scope ? LOOP_ROUNDS : 1;
  if (ir_ops[node->op].class == IR_LEAF || node->op == IR_NEG || node->op == IR_ABS) return 0;
  if (node->op == IR_DIV || node->op == IR_SQRT || node->op == IR_RSQRT) return 12 * width * times;
  if (node->op == IR_POW) return 120 * width * times;
  return (is_routine(node) ? 30 : 1) * width * times;
}

// Keeps the operands that flattening kept, and the reads and lookups that the results need.
static void finish_stencil(Stencil *stencil, const Cut *cut, const IrFunction *function) {
  Arena *arena = function->arena;
  const Stage *stage = cut->round->stage;
  const int *uses = ir_count_uses(function);
  for (int t = 0; t < stage->task->accesses.count; t++)
    if (cut->lookups[t] && cut->lookups[t]->op == IR_LOAD && uses[cut->lookups[t]->id])
      VEC_PUSH(arena, stencil->lookups, &stage->taps[t]);
  stencil->total = true;
  VEC_EACH (statement, function->body) stencil->total &= !uses[statement->id];

  VEC_EACH (node, function->nodes) {
    if (!uses[node->id]) continue;
    stencil->work += work_of(node);
    stencil->routines += is_routine(node);
  }

  Bindings bindings;
  stencil->function = pass_flatten(function, &bindings);
  VEC_EACH (binding, bindings) {
    Operand operand = cut->operands.at[binding.param];
    operand.binding = binding;
    if (operand.kind == OPERAND_READ) {
      VEC_PUSH(arena, stencil->reads, cut->reads[operand.index]);
      operand.index = stencil->reads.count - 1;
    }
    VEC_PUSH(arena, stencil->operands, operand);
  }
}

// The stencil of all the stores at one point.
static Stencil cut_stencil(Round *round, const Spot *point) {
  Arena *arena = round->arena;
  const Stage *stage = round->stage;
  const IrFunction *task = stage->task->function;
  int taps = stage->task->accesses.count;
  Stencil stencil = {.box.rank = SPACE_RANK};
  for (int d = 0; d < round->space->rank; d++) {
    int c = counter_along(round, d);
    stencil.box.along[d] =
        (Interval){point->at[d], point->at[d] + (c == NO_AXIS ? 0 : stage->survey->count[c] - 1)};
  }

  Cut cut = {.round = round,
             .box = stencil.box,
             .reads = ARENA_NEW(arena, Read, taps),
             .lookups = ARENA_NEW(arena, IrNode *, taps),
             .stored = ARENA_NEW(arena, IrNode *, taps),
             .guards = ARENA_NEW(arena, IrNode *, taps)};
  IrRewriter r = ir_rewriter(task, ir_function(arena, task->name), cut_node, &cut);
  VEC_EACH (param, task->params) {
    ir_copy_param(&r, param);
    bool promised = stage->task->promised && stage->task->promised[param->imm.i];
    VEC_PUSH(arena, cut.operands, (Operand){.kind = OPERAND_INPUT, .promised = promised});
  }
  ir_rewrite_all(&r);
  for (int t = 0; t < taps; t++) {
    if (!is_first_store(round, t, true) || !same_point(&round->spots[t], point)) continue;
    Operand previous = {.kind = OPERAND_PREVIOUS, .index = stencil.writes.count};
    VEC_PUSH(arena, r.to->results, after_stores(&r, new_operand(&r, cut.stored[t]->type, previous), t, taps));
    VEC_PUSH(arena, stencil.writes, (Write){round->spots[t].slice, &stage->taps[t]});
  }
  finish_stencil(&stencil, &cut, r.to);
  return stencil;
}

// ---- Stages

// The cells around a tile are computed from made-up values. So values that come from memory must not steer a
// loop, nor an access that nothing checks.
static const char *why_unfit(Arena *arena, const Task *task, const Options *options) {
  bool unchecked = options->unchecked, is_forced = schedule_forces_fusion(&options->schedule);
  bool *loaded = ARENA_NEW(arena, bool, task->function->nodes.count);
  VEC_EACH (node, task->function->nodes) {
    bool *from_memory = &loaded[node->id];
    for (int k = 0; k < node->count && node->op != IR_CARRY; k++) *from_memory |= loaded[node->in[k]->id];
    if (node->op == IR_FOR && (*from_memory || node->loop->again)) return "the data decide how long it loops";
    if (node->op == IR_FOR && node->count && node->in[0]->op != IR_CONST && !is_forced)
      return "its inner loop may be long, and is better run in batches";
    if (node->op == IR_LOAD && unchecked && (*from_memory || (node->guard && loaded[node->guard->id])))
      return "the data decide what it reads, and checks are off";
    if (node->op == IR_LOCAL) return "it has a private array";
    if (node->op == IR_STORE && node->scope != task->loop) return "it stores in an inner loop";
    *from_memory |= node->op == IR_LOAD || node->op == IR_CARRY;
  }
  return NULL;
}

static void add_round(Round *round, Stencils *stencils) {
  const Stage *stage = round->stage;
  int taps = stage->task->accesses.count;
  for (int t = 0; t < taps; t++) {
    Spot spot = round->spots[t] = locate(round, &stage->taps[t]);
    if (stage->taps[t].writes && (spot.form == SPOT_IRREGULAR || has_edge(&spot)))
      round->obstacle = "its stores do not follow the grid";
  }
  for (int t = 0; t < taps && !round->obstacle; t++)
    if (is_first_store(round, t, false))
      VEC_PUSH(round->arena, stencils->list, cut_stencil(round, &round->spots[t]));
}

Stencils stencils_of(Arena *arena, const Chain *chain, const Space *space, const Stage *stage,
                     const Options *options) {
  Stencils stencils = {.obstacle = stage->alone ? stage->alone : why_unfit(arena, stage->task, options)};
  for (int c = 0; c < stage->task->checks.count; c++)
    if (stage->survey->recipe.keep[c] && !stencils.obstacle)
      stencils.obstacle = "it has a check that may fail";
  if (stencils.obstacle) return stencils;

  Round round = {arena, chain, space, stage, .spots = ARENA_NEW(arena, Spot, stage->task->accesses.count)};
  const int64_t *count = stage->survey->count;
  int64_t rounds = 1;
  for (int c = 0; c < stage_rank(stage); c++) round.along[c] = NO_AXIS;
  for (int c = 0; c < stage_rank(stage); c++) {
    int axis = running_axis(&round, c);
    if (axis != NO_AXIS && is_modest(count[c]) && counter_along(&round, axis) == NO_AXIS)
      round.along[c] = axis;
    if (round.along[c] == NO_AXIS) rounds *= min64(count[c], MAX_COMPONENTS + 1);
  }
  if (rounds > MAX_COMPONENTS) round.obstacle = "its stores do not follow the grid";
  for (int64_t n = 0; n < rounds && !round.obstacle; n++) {
    int64_t rest = n;
    for (int c = 0; c < stage_rank(stage); c++) {
      if (round.along[c] != NO_AXIS) continue;
      round.counter[c] = rest % count[c];
      rest /= count[c];
    }
    add_round(&round, &stencils);
  }
  stencils.obstacle = round.obstacle;
  return stencils;
}
