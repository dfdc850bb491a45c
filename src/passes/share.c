// A few long reductions, nested in a parallel loop, would leave most of a GPU idle. So each is shared among
// lanes:
//     for o in each(outer):  ...  for i in each(inner): s = s + term(o, i)  ...
// becomes, if the host finds that the counts call for it,
//     for l, o in each(lanes, outer):  parts[l][o] = the sum of term(o, i) for i = l, l + lanes, ...
//     the same again, from `parts` to fewer parts
//     for o in each(outer):  ...  for l in each(fewer lanes): s = s + parts[l][o]  ...
// Lanes follow from the counts alone, so no storage order or schedule changes a bit.
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { MOST_PARTS = 1 << 19, FEWEST_LANES = 8, FEWEST_TERMS = 4, FEWEST_IN_ALL = 128, MOST_SHARED = 8 };

// The partial results of an inner loop.
typedef struct {
  IrNode *inner;
  IrNodes carries; // that are live
  IrNode *lanes[MAX_RANK];
  IrNode **temps; // per carry; the axes are the inner loop's, and then the outer one's
} Parts;

typedef struct {
  IrNode *outer;
  IrNode **counts, *guard; // in the new function
  IrNode **at;             // the counters that stand for the outer loop's
  VEC(Parts) done;
} Sharing;

// ---- Which loops

static bool has_effects(const IrNode *statement, const int *uses) {
  if (!uses[statement->id]) return false;
  for (int k = 0; statement->loop && k < statement->loop->body.count; k++)
    if (has_effects(statement->loop->body.at[k], uses)) return true;
  return ir_is_write(statement) || statement->op == IR_LOCAL;
}

static IrNodes live_carries(Arena *arena, const IrNode *loop, const int *uses) {
  IrNodes carries = {0};
  VEC_EACH (carry, loop->loop->carries)
    if (uses[carry->id]) VEC_PUSH(arena, carries, carry);
  return carries;
}

static bool can_share(const IrRewriter *r, const IrNode *outer, const IrNode *inner) {
  if (inner->op != IR_EACH || !inner->count || inner->count + outer->count > MAX_RANK) return false;
  bool may_be_long = false;
  int64_t rounds = 1;
  for (int axis = 0; axis < inner->count; axis++) {
    const IrNode *count = inner->in[axis];
    if (count->scope == outer) return false;
    may_be_long |= count->op != IR_CONST;
    if (count->op == IR_CONST) rounds *= min64(max64(count->imm.i, 0), FEWEST_IN_ALL);
  }
  return (may_be_long || rounds >= FEWEST_IN_ALL) && live_carries(r->to->arena, inner, r->uses).count;
}

// Every lane does again what comes before its loop, so that must be short, and change nothing.
static IrNodes find_inner_loops(const IrRewriter *r, const IrNode *outer) {
  IrNodes found = {0};
  VEC_EACH (statement, outer->loop->body) {
    if (!r->uses[statement->id]) continue;
    if (has_effects(statement, r->uses) || found.count == MOST_SHARED) break;
    if (!statement->loop) continue;
    if (!can_share(r, outer, statement)) break;
    VEC_PUSH(r->to->arena, found, statement);
  }
  return found;
}

// ---- How many lanes

static IrNode **counts_of(IrRewriter *r, const IrNode *loop) {
  return ir_model(r, &(IrNode){.count = loop->count, .in = loop->in}).in;
}

static IrNode *product(IrFunction *f, IrNode *const *counts, int rank) {
  IrNode *all = ir_float(f, IR_F64, 1);
  for (int axis = 0; axis < rank; axis++)
    all = ir_binary(f, IR_MUL, all, ir_convert(f, IR_F64, ir_binary(f, IR_MAX, counts[axis], ir_int(f, 0))));
  return all;
}

// Shares about `room` lanes evenly among the axes, in powers of two.
static void deal_lanes(IrFunction *f, IrNode *const *counts, int rank, IrNode *room, IrNode **lanes) {
  for (int axis = 0; axis < rank; axis++) {
    IrNode *bits =
        ir_convert(f, IR_I64, ir_unary(f, IR_LOGB, ir_binary(f, IR_MAX, room, ir_float(f, IR_F64, 1))));
    IrNode *width = ir_binary(f, IR_SHL, ir_int(f, 1), ir_binary(f, IR_IDIV, bits, ir_int(f, rank - axis)));
    lanes[axis] = ir_binary(f, IR_MAX, ir_binary(f, IR_MIN, width, counts[axis]), ir_int(f, 1));
    room = ir_binary(f, IR_DIV, room, ir_convert(f, IR_F64, lanes[axis]));
  }
}

static IrNode *most_lanes(IrFunction *f, const Sharing *s) {
  return ir_binary(f, IR_DIV, ir_float(f, IR_F64, MOST_PARTS), product(f, s->counts, s->outer->count));
}

static IrNode *is_worthwhile(IrRewriter *r, const Sharing *s, IrNodes inners) {
  IrFunction *f = r->to;
  IrNode *is_long = ir_bool(f, false);
  VEC_EACH (inner, inners) {
    IrNode *terms = product(f, counts_of(r, inner), inner->count);
    is_long = ir_binary(f, IR_OR, is_long, ir_binary(f, IR_LE, ir_float(f, IR_F64, FEWEST_IN_ALL), terms));
  }
  return ir_binary(f, IR_AND, is_long,
                   ir_binary(f, IR_LE, ir_float(f, IR_F64, FEWEST_LANES), most_lanes(f, s)));
}

// ---- Parts

// With a value, a store.
static IrNode *access_part(IrFunction *f, const Sharing *s, const Parts *parts, int k, IrNode *const *lane,
                           IrNode *value) {
  IrNode *in[MAX_RANK + 2] = {parts->temps[k]};
  int count = 1;
  for (int axis = 0; axis < parts->inner->count; axis++) in[count++] = lane[axis];
  for (int axis = 0; axis < s->outer->count; axis++) in[count++] = s->at[axis];
  bool is_bool = parts->carries.at[k]->type == IR_BOOL;
  if (value) in[count++] = is_bool ? ir_select(f, value, ir_int(f, 1), ir_int(f, 0)) : value;
  IrNode *cell = ir_statement(
      f, (IrNode){.op = value ? IR_STORE : IR_LOAD, .count = count, .in = in, .site = parts->inner->site});
  return is_bool && !value ? ir_binary(f, IR_EQ, cell, ir_int(f, 1)) : cell;
}

// Adds the terms of one iteration to `values`. They come from `from`, or else from the inner loop's body.
static void add_terms(IrRewriter *r, const Parts *parts, const Parts *from, IrNode **index, IrNode **values) {
  IrNodes carries = parts->carries;
  for (int k = 0; from && k < carries.count; k++)
    values[k] = ir_binary(r->to, ir_reduction_op(ir_reduction_of(carries.at[k])), values[k],
                          access_part(r->to, r->data, from, k, index, NULL));
  if (from) return;
  for (int axis = 0; axis < parts->inner->count; axis++)
    r->map[parts->inner->loop->counter[axis]->id] = index[axis];
  for (int k = 0; k < carries.count; k++) r->map[carries.at[k]->id] = values[k];
  ir_copy_body(r, parts->inner);
  for (int k = 0; k < carries.count; k++) values[k] = ir_mapped(r, carries.at[k]->in[1]);
}

// Takes `values` through the iterations of a box that fall to `lane`; through all of them if that is NULL.
// A lane's last round may lie beyond the box. It then repeats the last iteration, and drops the terms.
static void reduce_box(IrRewriter *r, const Parts *parts, const Parts *from, IrNode *const *counts,
                       IrNode *const *lane, IrNode *guard, IrNode **values) {
  IrFunction *f = r->to;
  int rank = parts->inner->count, count = parts->carries.count;
  IrNode *rounds[MAX_RANK], *index[MAX_RANK], *inside = ir_bool(f, true), *last[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    last[axis] = ir_binary(f, IR_SUB, ir_binary(f, IR_MAX, counts[axis], ir_int(f, 0)), ir_int(f, 1));
    rounds[axis] =
        !lane ? counts[axis]
              : ir_binary(f, IR_ADD, ir_binary(f, IR_IDIV, last[axis], parts->lanes[axis]), ir_int(f, 1));
  }
  IrNode *loop = ir_statement(
      f, (IrNode){.op = IR_EACH, .count = rank, .in = rounds, .guard = guard, .site = parts->inner->site});
  for (int axis = 0; axis < rank; axis++) {
    index[axis] = loop->loop->counter[axis];
    if (!lane) continue;
    IrNode *own = ir_binary(f, IR_ADD, lane[axis], ir_binary(f, IR_MUL, index[axis], parts->lanes[axis]));
    inside = ir_binary(f, IR_AND, inside, ir_binary(f, IR_LE, own, last[axis]));
    index[axis] = ir_binary(f, IR_MIN, own, last[axis]);
  }
  for (int k = 0; k < count; k++) values[k] = ir_carry(f, values[k], ir_reduction_of(parts->carries.at[k]));
  add_terms(r, parts, from, index, values);
  IrNode **carries = loop->loop->carries.at;
  for (int k = 0; k < count; k++) ir_set_next(carries[k], ir_select(f, inside, values[k], carries[k]));
  ir_close(f, NULL);
  for (int k = 0; k < count; k++) values[k] = ir_unary(f, IR_FINAL, carries[k]);
}

static const Parts *parts_of(const Sharing *s, const IrNode *loop) {
  for (int k = 0; k < s->done.count; k++)
    if (s->done.at[k].inner == loop) return &s->done.at[k];
  return NULL;
}

// Copies the outer loop's body, with parts in place of the loops that have them.
static IrNode *use_parts(IrRewriter *r, IrNode *node) {
  if (node->op == IR_FINAL && parts_of(r->data, node->in[0]->scope)) return ir_mapped(r, node->in[0]);
  const Parts *parts = parts_of(r->data, node);
  if (!parts) return ir_copy(r, node);
  IrNode **values = ARENA_NEW(r->to->arena, IrNode *, parts->carries.count);
  for (int k = 0; k < parts->carries.count; k++) values[k] = ir_mapped(r, parts->carries.at[k]->in[0]);
  reduce_box(r, parts, parts, parts->lanes, NULL, ir_mapped(r, node->guard), values);
  for (int k = 0; k < parts->carries.count; k++) r->map[parts->carries.at[k]->id] = values[k];
  return NULL;
}

// Forgets any earlier copy of the outer loop's body.
static void enter_body(IrRewriter *r, IrNode **counters) {
  Sharing *s = r->data;
  s->at = counters;
  for (int id = s->outer->id + 1; id < s->outer->loop->end; id++)
    if (r->from->nodes.at[id]->op != IR_PARAM) r->map[id] = NULL;
  for (int axis = 0; axis < s->outer->count; axis++)
    r->map[s->outer->loop->counter[axis]->id] = counters[axis];
}

// A parallel loop that reduces the inner loop, or else `from`, to about `room` parts.
static Parts make_parts(IrRewriter *r, IrNode *inner, const Parts *from, IrNode *const *counts,
                        IrNode *room) {
  IrFunction *f = r->to;
  Sharing *s = r->data;
  Parts parts = {.inner = inner, .carries = live_carries(f->arena, inner, r->uses)};
  deal_lanes(f, counts, inner->count, room, parts.lanes);
  IrNode *box[MAX_RANK], model = {.in = box, .guard = s->guard, .site = inner->site};
  for (int axis = 0; axis < inner->count; axis++) box[model.count++] = parts.lanes[axis];
  for (int axis = 0; axis < s->outer->count; axis++) box[model.count++] = s->counts[axis];
  parts.temps = ARENA_NEW(f->arena, IrNode *, parts.carries.count);
  IrNode **values = ARENA_NEW(f->arena, IrNode *, parts.carries.count);
  for (int k = 0; k < parts.carries.count; k++) {
    IrType type = parts.carries.at[k]->type;
    IrArray array = {.cell = type == IR_F64   ? CELL_F64
                             : type == IR_F32 ? CELL_F32
                                              : CELL_I64,
                     .rank = model.count};
    IrNode temp = model;
    temp.op = IR_TEMP, temp.name = "parts", temp.array = arena_copy(f->arena, &array, sizeof array);
    parts.temps[k] = ir_statement(f, temp);
    values[k] = ir_identity_of(f, parts.carries.at[k]);
  }

  model.op = IR_EACH;
  IrNode **lane = ir_statement(f, model)->loop->counter;
  enter_body(r, lane + inner->count);
  if (!from) {
    VEC_EACH (carry, s->outer->loop->carries) r->map[carry->id] = ir_identity_of(f, carry);
    ir_rewrite_span(r, s->outer->id + 1, inner->id);
  }
  reduce_box(r, &parts, from, counts, lane, from ? NULL : ir_mapped(r, inner->guard), values);
  for (int k = 0; k < parts.carries.count; k++) access_part(f, s, &parts, k, lane, values[k]);
  ir_close(f, NULL);
  return parts;
}

static void share_loop(IrRewriter *r, IrNode *inner) {
  IrFunction *f = r->to;
  Sharing *s = r->data;
  IrNode **counts = counts_of(r, inner);
  IrNode *room = ir_binary(f, IR_DIV, product(f, counts, inner->count), ir_float(f, IR_F64, FEWEST_TERMS));
  Parts many = make_parts(r, inner, NULL, counts, ir_binary(f, IR_MIN, room, most_lanes(f, s)));
  room = ir_unary(f, IR_SQRT, product(f, many.lanes, inner->count));
  Parts few = make_parts(r, inner, &many, many.lanes, room);
  VEC_PUSH(f->arena, s->done, few);
}

// ---- The outer loop

// Puts the finals of its live carries in `finals`.
static void copy_outer(IrRewriter *r, IrNode *guard, IrNodes carries, IrNode **finals) {
  Sharing *s = r->data;
  IrNode model = ir_model(r, s->outer);
  model.guard = guard;
  enter_body(r, ir_statement(r->to, model)->loop->counter);
  for (int axis = 0; axis < model.count; axis++) s->at[axis]->name = s->outer->loop->counter[axis]->name;
  ir_copy_rounds(r, s->outer, NULL);
  for (int k = 0; k < carries.count; k++) finals[k] = ir_unary(r->to, IR_FINAL, r->map[carries.at[k]->id]);
}

static IrNode *share_sums(IrRewriter *r, IrNode *node) {
  IrFunction *f = r->to;
  bool *is_shared = r->data; // by id of an outer loop
  if (node->op == IR_FINAL && is_shared[node->in[0]->scope->id]) return ir_mapped(r, node->in[0]);
  if (node->op != IR_EACH) return ir_copy(r, node);
  IrNodes inners = find_inner_loops(r, node), carries = live_carries(f->arena, node, r->uses);
  Sharing s = {.outer = node};
  IrRewriter within = *r;
  within.rule = use_parts;
  within.data = &s;
  if (!inners.count) return ir_copy(&within, node);

  s.counts = counts_of(r, node);
  IrNode *guard = ir_mapped(r, node->guard), *worthwhile = is_worthwhile(&within, &s, inners);
  IrNode **plain = ARENA_NEW(f->arena, IrNode *, carries.count),
         **shared = ARENA_NEW(f->arena, IrNode *, carries.count);
  copy_outer(&within, ir_both(f, guard, ir_unary(f, IR_NOT, worthwhile)), carries, plain);
  s.guard = ir_both(f, guard, worthwhile);
  VEC_EACH (inner, inners) share_loop(&within, inner);
  copy_outer(&within, s.guard, carries, shared);
  for (int k = 0; k < carries.count; k++)
    r->map[carries.at[k]->id] = ir_select(f, worthwhile, shared[k], plain[k]);
  is_shared[node->id] = true;
  return NULL;
}

IrFunction *pass_share_sums(const IrFunction *f) {
  return ir_rewrite(f, share_sums, ARENA_NEW(f->arena, bool, f->nodes.count));
}
