// Spells out how one thread walks a box: outer axes, rows, and runs within a row. Short rows that are all cut
// alike go in *bands*: a run is measured once, and then done in each row of the band.
#include "passes/cover.h"
#include "passes/runs.h"

enum {
  // Cells of LOCALs in a strip. With the fields beside them they should fit well in a core's cache, but a
  // strip of less than a few cache lines is worth more than that.
  SNUG_STRIP_CELLS = 1 << 13,
  MOST_STRIP_CELLS = 1 << 15,
  FAIR_WIDTH = 64,
  WORTH_ALIGNING = 4, // vectors in a run
  DEEPEST_SUM = MAX_RANK + 2,
  BAND_SHIFT = 4, // a band has 2^this rows
  // Cells in a row. A band goes back for the ends of its rows, which upsets a stream from memory.
  WIDEST_CACHED_BAND = 1024,
  WIDEST_STREAMED_BAND = 32,
};
static const int64_t LONGEST_LOCAL = (int64_t)1 << 44; // more than any memory holds, yet far from overflow

typedef struct {
  IrRewriter r;
  Simd *simd;
  IrNode *loop;
  IrNode **lines;  // by old id of a LOCAL: its cells for a whole strip, as [subscript][width]
  IrNode *width;   // the longest run, if the body has loops
  IrNode **totals; // per carry of the loop: its value so far
  IrNode *band;    // the number of groups in the open band, or NULL
  // The group of rows that are being done together.
  int row_count, plane_count;
  IrNode *first_row, *first_plane; // its counters along axes 1 and 2
  bool is_narrow;                  // each run is a single vector
  Run runs[SIMD_MOST_ROWS];
  Run run;      // of the one whose body is being copied
  IrNode *step; // along the run
} Walk;

static IrNode *input(Walk *p, SimdInput source, const char *name) {
  for (int k = p->r.from->params.count; k < p->simd->inputs.count; k++)
    if (p->simd->inputs.at[k].what == source.what && p->simd->inputs.at[k].index == source.index)
      return p->r.to->params.at[k];
  VEC_PUSH(p->r.to->arena, p->simd->inputs, source);
  IrNode *param = ir_param(p->r.to, IR_I64, NULL);
  param->name = name;
  return param;
}

static IrNode *clamp(IrFunction *f, IrNode *value, int64_t low, int64_t high) {
  return ir_binary(f, IR_MIN, ir_binary(f, IR_MAX, value, ir_int(f, low)), ir_int(f, high));
}

// ---- LOCALs

static IrNode *local_length(Walk *p, IrNode *local) {
  return clamp(p->r.to, ir_mapped(&p->r, local->in[0]), 0, LONGEST_LOCAL);
}

static void hoist_locals(Walk *p) {
  IrFunction *f = p->r.to;
  IrNodes locals = {0};
  IrNode *cells = ir_int(f, 1);
  VEC_EACH (node, p->r.from->nodes) {
    if (node->op != IR_LOCAL || !p->r.uses[node->id]) continue;
    VEC_PUSH(f->arena, locals, node);
    cells = ir_binary(f, IR_ADD, cells, local_length(p, node));
  }
  IrNode *asked = input(p, (SimdInput){INPUT_STRIP, 0}, "strip");
  IrNode *snug = ir_binary(f, IR_IDIV, ir_int(f, SNUG_STRIP_CELLS), cells);
  IrNode *fair = clamp(f, ir_binary(f, IR_IDIV, ir_int(f, MOST_STRIP_CELLS), cells), 0, FAIR_WIDTH);
  IrNode *fitting = clamp(f, ir_binary(f, IR_MAX, snug, fair), 0, p->simd->widest_strip);
  IrNode *width = ir_select(f, ir_binary(f, IR_LT, ir_int(f, 0), asked), asked, fitting);
  p->width =
      ir_binary(f, IR_AND, clamp(f, width, p->simd->lanes, SIMD_WIDEST_STRIP), ir_int(f, -p->simd->lanes));
  VEC_EACH (local, locals) {
    IrNode *size = ir_binary(f, IR_MUL, local_length(p, local), p->width);
    p->lines[local->id] = ir_statement(
        f, (IrNode){.op = IR_LOCAL, .count = 1, .in = &size, .array = local->array, .name = local->name});
  }
}

static IrNode *private_subscript(Walk *p, IrNode *subscript) {
  return ir_binary(p->r.to, IR_ADD, ir_binary(p->r.to, IR_MUL, subscript, p->width), p->step);
}

static IrNode *zero_local(Walk *p, IrNode *local) {
  IrFunction *f = p->r.to;
  IrNode *length = local_length(p, local), *guard = ir_mapped(&p->r, local->guard);
  IrNode *loop = ir_statement(f, (IrNode){.op = IR_FOR, .count = 1, .in = &length, .guard = guard});
  IrNode *in[] = {p->lines[local->id], private_subscript(p, loop->loop->counter[0]),
                  ir_const(f, ir_cell_type(local->array->cell), (Word){0})};
  ir_statement(f, (IrNode){.op = IR_STORE, .count = 3, .in = in});
  ir_close(f, NULL);
  return p->lines[local->id];
}

// ---- The body

// The term of a subscript that wraps within the run, or NULL.
static const IrNode *find_turn(const Walk *p, const IrNode *sum, int depth) {
  if (!sum->scope || !p->run.turns) return NULL;
  if (sum->op != IR_ADD || !depth) return p->run.turns[sum->id].at ? sum : NULL;
  const IrNode *found = find_turn(p, sum->in[0], depth - 1);
  return found ? found : find_turn(p, sum->in[1], depth - 1);
}

// The sum with another value for the term that find_turn gives.
static IrNode *with_term(Walk *p, IrRewriter *r, IrNode *sum, int depth, IrNode *value) {
  if (sum->op != IR_ADD || !depth) return value;
  int side = !find_turn(p, sum->in[0], depth - 1);
  return ir_binary(r->to, IR_ADD, with_term(p, r, sum->in[side], depth - 1, value),
                   ir_mapped(r, sum->in[!side]));
}

static IrNode *load_round_turn(Walk *p, IrRewriter *r, IrNode *load, Turn turn) {
  IrFunction *f = r->to;
  IrNode *is_before = ir_binary(f, IR_LT, p->step, turn.at), *sides[2];
  for (int after = 0; after < 2; after++) {
    IrNode model = ir_model(r, load),
           *start = after ? ir_binary(f, IR_SUB, turn.start, turn.period) : turn.start;
    model.in[1] = with_term(p, r, load->in[1], DEEPEST_SUM, ir_binary(f, IR_ADD, start, p->step));
    model.guard = ir_both(f, model.guard, after ? ir_unary(f, IR_NOT, is_before) : is_before);
    if (after) model.imm.i &= ~SIMD_LEADING;
    sides[after] = ir_statement(f, model);
  }
  return ir_select(f, is_before, sides[0], sides[1]);
}

static IrNode *copy_into_run(IrRewriter *r, IrNode *node) {
  Walk *p = r->data;
  Line line = node->scope ? p->run.lines[node->id] : (Line){0};
  if (line.slope)
    return ir_binary(r->to, IR_ADD, line.start, ir_binary(r->to, IR_MUL, p->step, ir_int(r->to, line.slope)));
  if (line.start) return line.start;
  if (node->op == IR_LOCAL) return local_needs_zeros(node) ? zero_local(p, node) : p->lines[node->id];
  if (!ir_is_access(node)) return ir_copy(r, node);
  bool may_turn = node->op == IR_LOAD && node->in[0]->op == IR_PARAM;
  const IrNode *turning = may_turn ? find_turn(p, node->in[1], DEEPEST_SUM) : NULL;
  if (turning) return load_round_turn(p, r, node, p->run.turns[turning->id]);

  IrNode model = ir_model(r, node);
  if (node->in[0]->op == IR_LOCAL)
    model.in[1] = private_subscript(p, model.in[1]);
  else if (node->op == IR_STORE && !loop_touches(r, p->loop, node->in[0], false))
    model.imm.i |= SIMD_STREAMABLE;
  return ir_statement(r->to, model);
}

// Threads the loop's carries through the loop that has just been opened.
static IrNode **begin_totals(Walk *p) {
  const IrNodes *carries = &p->loop->loop->carries;
  IrNode **own = ARENA_NEW(p->r.to->arena, IrNode *, carries->count);
  for (int k = 0; k < carries->count; k++) {
    IrReduction reduction = p->r.to->open->op == IR_EACH ? ir_reduction_of(carries->at[k]) : IR_LAST;
    if (p->totals[k]) p->totals[k] = own[k] = ir_carry(p->r.to, p->totals[k], reduction);
  }
  return own;
}

static void end_totals(Walk *p, IrNode **own, IrNode *again) {
  int count = p->loop->loop->carries.count;
  for (int k = 0; k < count; k++)
    if (own[k]) ir_set_next(own[k], p->totals[k]);
  ir_close(p->r.to, again);
  for (int k = 0; k < count; k++)
    if (own[k]) p->totals[k] = ir_unary(p->r.to, IR_FINAL, own[k]);
}

static int group_size(const Walk *p) { return p->row_count * p->plane_count; }

static void choose_row(Walk *p, int row) {
  IrFunction *f = p->r.to;
  IrNode *const *counter = p->loop->loop->counter;
  if (p->first_row)
    p->r.map[counter[1]->id] = ir_binary(f, IR_ADD, p->first_row, ir_int(f, row % p->row_count));
  if (p->first_plane)
    p->r.map[counter[2]->id] = ir_binary(f, IR_ADD, p->first_plane, ir_int(f, row / p->row_count));
}

static void copy_span_in_lockstep(Walk *p, IrRewriter *rows, const IrNode *loop);

static void copy_loop_in_lockstep(Walk *p, IrRewriter *rows, IrNode *loop) {
  IrFunction *f = p->r.to;
  IrRewriter *end = rows + group_size(p);
  IrNode *counter = ir_statement(f, ir_model(rows, loop))->loop->counter[0];
  for (IrRewriter *row = rows; row < end; row++) {
    row->map[loop->loop->counter[0]->id] = counter;
    VEC_EACH (carry, loop->loop->carries)
      if (row->uses[carry->id]) row->map[carry->id] = ir_carry(f, ir_mapped(row, carry->in[0]), IR_LAST);
  }
  copy_span_in_lockstep(p, rows, loop);
  for (IrRewriter *row = rows; row < end; row++) {
    VEC_EACH (carry, loop->loop->carries)
      if (row->uses[carry->id]) ir_set_next(row->map[carry->id], ir_mapped(row, carry->in[1]));
  }
  ir_close(f, NULL);
}

// Operation by operation, so that the rows' chains of arithmetic overlap.
static void copy_span_in_lockstep(Walk *p, IrRewriter *rows, const IrNode *loop) {
  for (int id = loop->id + 1; id < loop->loop->end; id++) {
    IrNode *node = p->r.from->nodes.at[id];
    if (node->loop && rows->uses[id]) {
      copy_loop_in_lockstep(p, rows, node);
      id = node->loop->end - 1;
      continue;
    }
    for (int row = 0; row < group_size(p); row++) {
      p->run = p->runs[row];
      ir_rewrite_span(&rows[row], id, id + 1);
    }
  }
}

static void copy_in_lockstep(Walk *p) {
  IrRewriter rows[SIMD_MOST_ROWS];
  for (int row = 0; row < group_size(p); row++) {
    choose_row(p, row);
    rows[row] = p->r;
    rows[row].map = arena_copy(p->r.to->arena, p->r.map, sizeof(IrNode *) * (size_t)p->r.from->nodes.count);
  }
  copy_span_in_lockstep(p, rows, p->loop);
}

// The steps of a run from `first` on. `kind` marks the EACH.
static void walk_steps(Walk *p, IrNode *start, IrNode *first, IrNode *length, int kind) {
  IrRewriter *r = &p->r;
  const IrLoop *loop = p->loop->loop;
  IrNode each = {.op = IR_EACH, .count = 1, .in = &length, .imm.i = kind};
  p->step = ir_binary(r->to, IR_ADD, first, ir_statement(r->to, each)->loop->counter[0]);
  if (start) r->map[loop->counter[p->simd->lane_axis]->id] = ir_binary(r->to, IR_ADD, start, p->step);
  IrNode **own = begin_totals(p);
  for (int k = 0; k < loop->carries.count; k++) r->map[loop->carries.at[k]->id] = own[k];
  group_size(p) > 1 ? copy_in_lockstep(p) : ir_copy_body(r, p->loop);
  for (int k = 0; k < loop->carries.count; k++)
    if (own[k]) p->totals[k] = ir_mapped(r, loop->carries.at[k]->in[1]);
  end_totals(p, own, NULL);
}

// ---- Runs

// Gives the length of the run that the first `rows` of the group have in common.
static IrNode *measure_group(Walk *p, int rows, IrNode *start, IrNode *length) {
  for (int row = 0; row < rows; row++) {
    choose_row(p, row);
    p->run = p->runs[row] = run_measure(&p->r, p->simd, p->loop, start, length);
    length = p->run.length;
  }
  return length;
}

// Gives the condition for the straightened runs to be right, or NULL if they are as they were.
static IrNode *straighten_group(Walk *p) {
  IrNode *holds = NULL;
  for (int row = 0; row < group_size(p); row++)
    holds = ir_both(p->r.to, holds, run_straighten(&p->r, p->loop, &p->runs[row]));
  p->run = p->runs[0];
  return holds;
}

static IrNode *open_counted(IrFunction *f, IrNode *count) {
  return ir_statement(f, (IrNode){.op = IR_FOR, .count = 1, .in = &count})->loop->counter[0];
}

// Some of the steps of a run, in the group or in each group of the band. Whole vectors are straight.
static void walk_piece(Walk p, IrNode *start, IrNode *length, IrNode *first, IrNode *steps, int kind) {
  IrFunction *f = p.r.to;
  IrNode *none = ir_int(f, 0), **own = NULL;
  p.r.data = &p; // a copy, so that the next piece finds the same rows
  if (p.band) {
    IrNode *group = open_counted(f, ir_select(f, ir_binary(f, IR_LT, none, steps), p.band, none));
    p.first_row = ir_binary(f, IR_ADD, p.first_row, ir_binary(f, IR_MUL, group, ir_int(f, p.row_count)));
    own = begin_totals(&p);
    measure_group(&p, group_size(&p), start, length);
  }
  if (kind == SIMD_WHOLE) straighten_group(&p);
  walk_steps(&p, start, first, steps, kind);
  if (p.band) end_totals(&p, own, NULL);
}

// A light body has two copies in any case. The one for whole vectors may as well be for the middle of a row,
// and go down a band in a tight loop of its own.
static void walk_run(Walk *p, IrNode *start, IrNode *length) {
  IrFunction *f = p->r.to;
  IrNode *none = ir_int(f, 0);
  bool has_two_copies =
      start && p->simd->is_light && p->simd->lanes > 1 && p->row_count == 1 && !p->is_narrow;
  Walk trial = *p;
  IrNode *is_straight = has_two_copies ? straighten_group(&trial) : NULL;
  if (!is_straight && !(has_two_copies && p->band)) {
    walk_piece(*p, start, length, none, length,
               p->is_narrow       ? SIMD_ONE_VECTOR
               : p->row_count > 1 ? SIMD_MASKED
                                  : 0);
    return;
  }
  IrNode *whole = ir_binary(f, IR_AND, length, ir_int(f, -p->simd->lanes));
  if (is_straight) whole = ir_select(f, is_straight, whole, none);
  walk_piece(*p, start, length, none, whole, SIMD_WHOLE);
  walk_piece(*p, start, length, whole, ir_binary(f, IR_SUB, length, whole),
             is_straight ? SIMD_MASKED : SIMD_ONE_VECTOR);
}

// ---- Rows

// Then the order of the iterations must not follow an address or the state of the cache, or its bits would.
static bool has_float_reduction(const Walk *p) {
  VEC_EACH (carry, p->loop->loop->carries)
    if (p->r.uses[carry->id] && ir_is_float(carry->type)) return true;
  return false;
}

// The access to align: a store if there is one. A vector of bytes is too small to matter.
static const IrNode *find_anchor(const Walk *p) {
  if (p->simd->lanes == 1 || has_float_reduction(p)) return NULL;
  const IrNode *anchor = NULL;
  VEC_EACH (node, p->loop->loop->body) {
    if (!p->r.uses[node->id] || !ir_is_access(node) || node->in[0]->op != IR_PARAM) continue;
    if (node->in[0]->array->cell == CELL_U8) continue;
    bool is_better = !anchor || (node->op == IR_STORE && anchor->op != IR_STORE);
    if (is_better && p->run.lines[node->in[1]->id].slope == 1) anchor = node;
  }
  return anchor;
}

// Cuts a long run short, so that the next one starts on the boundary of a vector.
static IrNode *align_run(Walk *p, IrNode *length) {
  IrFunction *f = p->r.to;
  const IrNode *anchor = find_anchor(p);
  if (!anchor) return length;
  IrNode *address = input(p, (SimdInput){INPUT_ARGUMENT, (int)anchor->in[0]->imm.i}, "address");
  IrNode *shift = ir_int(f, __builtin_ctz((unsigned)cell_bytes(anchor->in[0]->array->cell)));
  IrNode *cell =
      ir_binary(f, IR_ADD, ir_binary(f, IR_SHR, address, shift), p->run.lines[anchor->in[1]->id].start);
  IrNode *gap = ir_binary(f, IR_AND, ir_unary(f, IR_NEG, cell), ir_int(f, p->simd->lanes - 1));
  IrNode *is_long = ir_binary(f, IR_LT, ir_int(f, (int64_t)WORTH_ALIGNING * p->simd->lanes), length);
  // A short one too, if that makes no more vectors of it.
  IrNode *overhang =
      ir_binary(f, IR_AND, ir_binary(f, IR_SUB, length, ir_int(f, 1)), ir_int(f, p->simd->lanes - 1));
  IrNode *has_several = ir_binary(f, IR_LT, ir_int(f, 2 * (int64_t)p->simd->lanes), length);
  IrNode *pays = ir_binary(f, IR_LT, ir_select(f, is_long, ir_int(f, 0), overhang), gap);
  return ir_select(f, ir_both(f, has_several, pays), gap, length);
}

static IrNode *low_of(Walk *p, int axis) { return input(p, (SimdInput){INPUT_LOW, axis}, "low"); }
static IrNode *high_of(Walk *p, int axis) { return input(p, (SimdInput){INPUT_HIGH, axis}, "high"); }

static void walk_row(Walk *p) {
  IrFunction *f = p->r.to;
  IrNode *low = low_of(p, p->simd->lane_axis), *high = high_of(p, p->simd->lane_axis);
  ir_statement(f, (IrNode){.op = IR_FOR});
  IrNode *start = ir_carry(f, low, IR_LAST), **own = begin_totals(p);
  start->name = "run_start";
  IrNode *length =
      measure_group(p, p->band ? p->plane_count : group_size(p), start, ir_binary(f, IR_SUB, high, start));
  // Down a band one vector wide, the masks stay the same, and so do the cells that its rows share.
  p->is_narrow = p->band && (p->run.is_masked || p->simd->product == PRODUCT_SHARED);
  IrNode *most = p->is_narrow ? ir_int(f, p->simd->lanes) : p->width;
  length = most ? ir_binary(f, IR_MIN, length, most) : align_run(p, length);
  walk_run(p, start, length);
  ir_set_next(start, ir_binary(f, IR_ADD, start, length));
  end_totals(p, own, ir_binary(f, IR_LT, start->in[1], high));
}

// ---- Bands

// Measures a run in a row that could be any, and takes that back.
static bool rows_are_cut_alike(Walk *p) {
  IrFunction *f = p->r.to;
  IrMark mark = ir_mark(f);
  IrNode *low = low_of(p, 0), *high = high_of(p, 0);
  p->first_row = open_counted(f, high);
  bool alike = !ir_within(measure_group(p, 1, low, high), f->open);
  Run straight = p->run;
  const IrNode *is_straight = run_straighten(&p->r, p->loop, &straight);
  alike &= !is_straight || !ir_within(is_straight, f->open);
  ir_close(f, NULL);
  ir_rollback(f, mark);
  return alike;
}

// How far a subscript moves from one row to the next. What is not linear counts as still.
static IrNode *row_stride(Walk *p, IrNode *index, int depth) {
  IrFunction *f = p->r.to;
  if (index == p->loop->loop->counter[1]) return ir_int(f, 1);
  if (depth && index->op == IR_ADD)
    return ir_binary(f, IR_ADD, row_stride(p, index->in[0], depth - 1),
                     row_stride(p, index->in[1], depth - 1));
  if (!depth || index->op != IR_MUL || index->in[1]->scope) return ir_int(f, 0);
  return ir_binary(f, IR_MUL, row_stride(p, index->in[0], depth - 1), ir_mapped(&p->r, index->in[1]));
}

static IrNode *is_cached(Walk *p) {
  return ir_binary(p->r.to, IR_EQ, input(p, (SimdInput){INPUT_PREFETCH, 0}, "prefetch"), ir_int(p->r.to, 0));
}

// The logarithm of the height of a band, or NULL if this loop never has any.
static IrNode *band_shift(Walk *p) {
  IrFunction *f = p->r.to;
  if (p->simd->has_loops || p->simd->lane_axis != 0 || has_float_reduction(p) || !rows_are_cut_alike(p))
    return NULL;
  if (p->simd->product == PRODUCT_SHARED) return ir_int(f, BAND_SHIFT);
  const IrNode *anchor = find_anchor(p);
  IrNode *none = ir_int(f, 0), *stride = anchor ? row_stride(p, anchor->in[1], 2 * MAX_RANK) : none;
  IrNode *aligns_alike =
      ir_binary(f, IR_EQ, ir_binary(f, IR_AND, stride, ir_int(f, p->simd->lanes - 1)), none);
  IrNode *widest = ir_select(f, ir_both(f, is_cached(p), aligns_alike), ir_int(f, WIDEST_CACHED_BAND),
                             ir_int(f, WIDEST_STREAMED_BAND));
  IrNode *width = ir_binary(f, IR_SUB, high_of(p, 0), low_of(p, 0));
  return ir_select(f, ir_binary(f, IR_LE, width, widest), ir_int(f, BAND_SHIFT), none);
}

// ---- Axes

static void walk_axes(Walk *p, int axis);

// Memory delivers one row at a time faster than several, so groups are for what is in the cache.
static IrNode *count_groups(Walk *p, IrNode *low, IrNode *high, IrNode *size) {
  IrFunction *f = p->r.to;
  IrNode *groups = ir_binary(f, IR_IDIV, ir_binary(f, IR_SUB, high, low), size);
  return p->simd->product ? groups : ir_select(f, is_cached(p), groups, ir_int(f, 0));
}

// Along axis 1: `count` groups of `rows` rows each, in bands if there is a `shift`.
static void walk_groups(Walk *p, IrNode *low, IrNode *count, int rows, IrNode *shift) {
  IrFunction *f = p->r.to;
  IrNode *one = ir_int(f, 1), *height = shift ? ir_binary(f, IR_SHL, one, shift) : one;
  IrNode *rounded_up = ir_binary(f, IR_ADD, count, ir_binary(f, IR_SUB, height, one));
  IrNode *done =
      ir_binary(f, IR_MUL, open_counted(f, shift ? ir_binary(f, IR_SHR, rounded_up, shift) : count), height);
  p->band = shift ? ir_binary(f, IR_MIN, ir_binary(f, IR_SUB, count, done), height) : NULL;
  p->first_row = ir_binary(f, IR_ADD, low, ir_binary(f, IR_MUL, done, ir_int(f, rows)));
  p->row_count = rows;
  choose_row(p, 0);
  IrNode **own = begin_totals(p);
  walk_axes(p, 0);
  end_totals(p, own, NULL);
}

static void walk_rows(Walk *p) {
  IrFunction *f = p->r.to;
  IrNode *low = low_of(p, 1), *high = high_of(p, 1), *shift = band_shift(p);
  if (p->simd->rows > 1) {
    IrNode *rows = ir_int(f, p->simd->rows), *groups = count_groups(p, low, high, rows);
    walk_groups(p, low, groups, p->simd->rows, shift);
    low = ir_binary(f, IR_ADD, low, ir_binary(f, IR_MUL, groups, rows));
  }
  walk_groups(p, low, ir_binary(f, IR_SUB, high, low), 1, shift);
}

// Along axis 2: `count` groups of that many planes each.
static void walk_planes(Walk *p, IrNode *low, IrNode *count, int planes) {
  IrFunction *f = p->r.to;
  p->first_plane = ir_binary(f, IR_ADD, low, ir_binary(f, IR_MUL, open_counted(f, count), ir_int(f, planes)));
  p->plane_count = planes;
  IrNode **own = begin_totals(p);
  walk_axes(p, 1);
  end_totals(p, own, NULL);
}

static void walk_jammed_planes(Walk *p) {
  IrFunction *f = p->r.to;
  IrNode *low = low_of(p, 2), *high = high_of(p, 2), *planes = ir_int(f, p->simd->planes);
  IrNode *groups = count_groups(p, low, high, planes);
  walk_planes(p, low, groups, p->simd->planes);
  low = ir_binary(f, IR_ADD, low, ir_binary(f, IR_MUL, groups, planes));
  walk_planes(p, low, ir_binary(f, IR_SUB, high, low), 1);
}

// Walks the axes from `axis` down, leaving the lanes' axis till last.
static void walk_axes(Walk *p, int axis) {
  IrFunction *f = p->r.to;
  if (axis == p->simd->lane_axis) axis--;
  if (axis < 0) {
    walk_row(p);
  } else if (axis == 1) {
    walk_rows(p);
  } else if (axis == 2 && p->simd->planes > 1) {
    walk_jammed_planes(p);
  } else {
    IrNode *low = low_of(p, axis), *step = open_counted(f, ir_binary(f, IR_SUB, high_of(p, axis), low));
    p->r.map[p->loop->loop->counter[axis]->id] = ir_binary(f, IR_ADD, low, step);
    IrNode **own = begin_totals(p);
    walk_axes(p, axis - 1);
    end_totals(p, own, NULL);
  }
}

static IrNode *rewrite_loop(IrRewriter *r, IrNode *node) {
  Walk *p = r->data;
  if (node->op == IR_FINAL && node->in[0]->scope == p->loop) return ir_mapped(r, node->in[0]);
  if (node != p->loop) return copy_into_run(r, node);

  const IrNodes *carries = &node->loop->carries;
  for (int k = 0; k < carries->count; k++)
    if (r->uses[carries->at[k]->id]) p->totals[k] = ir_mapped(r, carries->at[k]->in[0]);
  if (p->simd->has_loops) hoist_locals(p);
  if (node->count) {
    walk_axes(p, node->count - 1);
  } else {
    p->width = ir_int(r->to, 1);
    p->run.lines = ARENA_NEW(r->to->arena, Line, r->from->nodes.count);
    walk_run(p, NULL, p->width);
  }
  for (int k = 0; k < carries->count; k++) r->map[carries->at[k]->id] = p->totals[k];
  return NULL;
}

IrFunction *pass_walk(const IrFunction *f, Simd *simd) {
  Walk p = {.simd = simd,
            .row_count = 1,
            .plane_count = 1,
            .loop = find_each(f),
            .lines = ARENA_NEW(f->arena, IrNode *, f->nodes.count)};
  p.r = ir_rewriter(f, ir_function(f->arena, f->name), rewrite_loop, &p);
  p.totals = ARENA_NEW(f->arena, IrNode *, p.loop ? p.loop->loop->carries.count : 0);
  VEC_EACH (param, f->params) {
    ir_copy_param(&p.r, param);
    VEC_PUSH(f->arena, simd->inputs, (SimdInput){INPUT_ARGUMENT, (int)param->imm.i});
  }
  return ir_rewrite_all(&p.r);
}
