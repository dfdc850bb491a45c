#include "passes/runs.h"

enum { WIDE_VECTOR = 8 }; // lanes

typedef struct {
  IrRewriter *r;
  IrFunction *f;
  const Simd *simd;
  IrNode *loop;
  bool *indexes;   // by old id: the value goes into a subscript
  bool *shows;     // by old id: it is used otherwise than as a term of loads' subscripts
  bool past_check; // a check that stays in the loop may be what makes later loads safe
  Run run;
} Measurer;

bool loop_touches(const IrRewriter *r, const IrNode *loop, const IrNode *array, bool writes) {
  VEC_EACH (statement, loop->loop->body) {
    if (!r->uses[statement->id]) continue;
    if (statement->loop && loop_touches(r, statement, array, writes)) return true;
    if (!ir_is_access(statement) || statement->in[0]->op != IR_PARAM) continue;
    bool of_kind = writes ? ir_is_write(statement) : statement->op != IR_STORE;
    if (of_kind && statement->in[0]->array->alias == array->array->alias) return true;
  }
  return false;
}

static bool *find_indexes(const IrRewriter *r) {
  bool *indexes = ARENA_NEW(r->to->arena, bool, r->from->nodes.count);
  for (int id = r->from->nodes.count - 1; id >= 0; id--) {
    const IrNode *node = r->from->nodes.at[id];
    if (!r->uses[id]) continue;
    if (ir_is_access(node)) indexes[node->in[1]->id] = true;
    if (!indexes[id] || ir_ops[node->op].class != IR_PURE) continue;
    for (int k = 0; k < node->count; k++) indexes[node->in[k]->id] |= node->in[k]->type == IR_I64;
  }
  return indexes;
}

static bool *find_shown(const IrRewriter *r) {
  bool *shows = ARENA_NEW(r->to->arena, bool, r->from->nodes.count);
  for (int id = r->from->nodes.count - 1; id >= 0; id--) {
    const IrNode *node = r->from->nodes.at[id];
    bool hides = node->op == IR_LOAD ? node->in[0]->op == IR_PARAM : node->op == IR_ADD && !shows[id];
    for (int k = 0; r->uses[id] && !hides && k < node->count; k++) shows[node->in[k]->id] = true;
  }
  return shows;
}

static Line line_of(Measurer *m, IrNode *node) {
  return node->scope ? m->run.lines[node->id] : (Line){.start = ir_mapped(m->r, node)};
}

// ---- Where a run must end

// Distances are unsigned, so that they are right even where a difference overflows.
static void end_within(Measurer *m, IrNode *distance) {
  IrNode *length = m->run.length;
  m->run.length = ir_select(m->f, ir_binary(m->f, IR_ULT, distance, length), distance, length);
}

static void end_on_reaching(Measurer *m, IrNode *rising, IrNode *value) {
  end_within(m, ir_binary(m->f, IR_SUB, value, rising));
}

static bool is_sweep(Line a, Line b) {
  return a.slope ? !b.slope && (a.slope == 1 || a.slope == -1) : b.slope == 1 || b.slope == -1;
}

// Ends the run before `a op b` changes. One side is still, and the other rises or falls by one.
static void end_on_change(Measurer *m, IrOp op, Line a, Line b) {
  IrFunction *f = m->f;
  if (op == IR_LE) {
    end_on_change(m, IR_LT, b, a);
  } else if (a.slope + b.slope < 0) { // a < b is ~b < ~a
    end_on_change(m, op, (Line){.start = ir_unary(f, IR_NOT, b.start), .slope = -b.slope},
                  (Line){.start = ir_unary(f, IR_NOT, a.start), .slope = -a.slope});
  } else if (op == IR_EQ) {
    end_on_reaching(m, a.slope ? a.start : b.start, a.slope ? b.start : a.start);
  } else {
    IrNode *rising = a.slope ? a.start : b.start;
    IrNode *bound = a.slope ? b.start : ir_binary(f, IR_ADD, a.start, ir_int(f, 1));
    IrNode *overflow = ir_int(f, op == IR_ULT ? 0 : INT64_MIN);
    end_on_reaching(m, rising, ir_select(f, ir_binary(f, op, rising, bound), bound, overflow));
  }
}

// A run of one cell follows any line. So where the moving operand is not the one chosen, runs are that short.
static void end_unless(Measurer *m, IrNode *moving_is_chosen) {
  m->run.length = ir_select(m->f, moving_is_chosen, m->run.length, ir_int(m->f, 1));
}

// ---- Slopes. Each function says whether the node follows a line, and if so sets its slope.

static bool slope_of_bound(Measurer *m, const IrNode *node, const Line *in, Line *line) {
  if (!m->indexes[node->id] || !is_sweep(in[0], in[1])) return false;
  Line moving = in[!in[0].slope], bound = in[!!in[0].slope];
  Line lower = node->op == IR_MIN ? moving : bound, upper = node->op == IR_MIN ? bound : moving;
  end_on_change(m, IR_LE, lower, upper);
  end_unless(m, ir_binary(m->f, IR_LE, lower.start, upper.start));
  line->slope = moving.slope;
  return true;
}

// Of two lines, a run follows the one that rises, as at a mirrored edge, or else the one that moves.
static bool slope_of_select(Measurer *m, const IrNode *node, const Line *in, Line *line) {
  bool first = in[1].slope == 1 || !in[2].slope;
  line->slope = in[first ? 1 : 2].slope;
  if (in[1].slope == in[2].slope) return true;
  if (!m->indexes[node->id] || !in[0].moves || (line->slope != 1 && line->slope != -1)) return false;
  end_unless(m, first ? in[0].start : ir_unary(m->f, IR_NOT, in[0].start));
  return true;
}

static bool slope_of_division(Measurer *m, const IrNode *node, const Line *in, Line *line) {
  IrFunction *f = m->f;
  IrNode *divisor = in[1].start;
  bool is_short = divisor->op == IR_CONST && divisor->imm.i < 2 * (int64_t)m->simd->lanes;
  if (in[0].slope != 1 || in[1].slope || is_short || !m->indexes[node->id]) return false;
  IrNode *remainder = ir_binary(f, node->op == IR_WRAP ? IR_WRAP : IR_IMOD, in[0].start, divisor);
  bool turns =
      node->op != IR_IDIV && !m->shows[node->id] && m->simd->is_heavy && m->simd->lanes >= WIDE_VECTOR;
  end_on_reaching(m, turns ? ir_int(f, 0) : remainder, divisor);
  end_on_reaching(m, in[0].start, ir_int(f, INT64_MIN));
  end_unless(m, ir_binary(f, IR_LT, ir_int(f, 0), divisor));
  if (turns) {
    IrNode *at = ir_binary(f, IR_MAX, ir_binary(f, IR_SUB, divisor, remainder), ir_int(f, 1));
    m->run.turns[node->id] = (Turn){remainder, at, divisor};
  }
  line->slope = node->op != IR_IDIV;
  return !turns;
}

// As in a blocked order.
static bool has_short_rows(const Measurer *m) {
  const IrNode *count = m->loop->in[m->simd->lane_axis];
  return count->op == IR_CONST && count->imm.i <= 4 * (int64_t)m->simd->lanes;
}

static bool slope_of(Measurer *m, const IrNode *node, const Line *in, Line *line) {
  uint64_t a = (uint64_t)in[0].slope, b = (uint64_t)in[1].slope;
  if (!a && !b && !in[2].slope) return true;
  switch (node->op) {
  case IR_ADD: line->slope = (int64_t)(a + b); return true;
  case IR_SUB: line->slope = (int64_t)(a - b); return true;
  case IR_NEG: line->slope = (int64_t)-a; return true;
  case IR_MUL: line->slope = (int64_t)(a * (uint64_t)node->in[1]->imm.i); return node->in[1]->op == IR_CONST;
  case IR_MIN:
  case IR_MAX: return slope_of_bound(m, node, in, line);
  case IR_SELECT: return slope_of_select(m, node, in, line);
  case IR_IDIV:
  case IR_IMOD:
  case IR_WRAP: return slope_of_division(m, node, in, line);
  case IR_LT:
  case IR_LE:
  case IR_EQ:
  case IR_ULT:
    // Each cut leaves a vector part empty, which costs a heavy body or a short row more than a mask would.
    if (!m->simd->is_light || !is_sweep(in[0], in[1])) return false;
    if ((m->run.is_masked = has_short_rows(m))) return false;
    end_on_change(m, node->op, in[0], in[1]);
    return true;
  default: return false;
  }
}

static Line follow_value(Measurer *m, IrNode *node) {
  Line in[3] = {0}, line = {0};
  IrNode *starts[3];
  for (int k = 0; k < node->count; k++) {
    in[k] = line_of(m, node->in[k]);
    starts[k] = in[k].start;
    if (!starts[k]) return (Line){0};
    line.moves |= in[k].moves;
  }
  if (!slope_of(m, node, in, &line)) return (Line){0};
  line.start = ir_pure(m->f, node->op, node->type, starts);
  return line;
}

// ---- Statements that are the same all along a run

static bool is_still(Measurer *m, IrNode *node) {
  Line line = line_of(m, node);
  return line.start && !line.slope;
}

static bool can_hoist(Measurer *m, const IrNode *node) {
  if (m->past_check || node->scope != m->loop || (node->guard && !is_still(m, node->guard))) return false;
  if (node->op == IR_CHECK) {
    for (int k = 1; k < node->count; k++)
      if (!line_of(m, node->in[k]).start) return false;
    return is_still(m, node->in[0]);
  }
  return node->op == IR_LOAD && node->in[0]->op == IR_PARAM && is_still(m, node->in[1]) &&
         !loop_touches(m->r, m->loop, node->in[0], true);
}

static Line follow_statement(Measurer *m, IrNode *node) {
  if (!can_hoist(m, node)) {
    m->past_check |= node->op == IR_CHECK;
    return (Line){0};
  }
  IrNode model = *node;
  model.in = ARENA_NEW(m->f->arena, IrNode *, node->count);
  for (int k = 0; k < node->count; k++) model.in[k] = line_of(m, node->in[k]).start;
  model.guard = node->guard ? line_of(m, node->guard).start : NULL;
  return (Line){.start = ir_statement(m->f, model)};
}

Run run_measure(IrRewriter *r, const Simd *simd, IrNode *loop, IrNode *start, IrNode *limit) {
  Line *lines = ARENA_NEW(r->to->arena, Line, r->from->nodes.count);
  Turn *turns = ARENA_NEW(r->to->arena, Turn, r->from->nodes.count);
  Measurer m = {r, r->to, simd, loop, find_indexes(r), find_shown(r), false, {lines, turns, limit, false}};
  for (int axis = 0; axis < loop->count; axis++) {
    int id = loop->loop->counter[axis]->id;
    lines[id] = axis == simd->lane_axis ? (Line){start, 1, true} : (Line){.start = r->map[id]};
  }
  for (int id = loop->id + 1; id < loop->loop->end; id++) {
    IrNode *node = r->from->nodes.at[id];
    if (!r->uses[id] || !node->scope || ir_ops[node->op].class == IR_LEAF) continue;
    lines[id] = ir_is_statement(node) ? follow_statement(&m, node) : follow_value(&m, node);
  }
  if (m.run.length != limit) m.run.length = ir_binary(m.f, IR_MAX, m.run.length, ir_int(m.f, 1));
  return m.run;
}

// The operand that a moving value equals away from the edges, or NULL.
static IrNode *unbent(const IrNode *node, const Line *lines) {
  if (node->op != IR_WRAP && node->op != IR_IMOD && node->op != IR_MIN && node->op != IR_MAX) return NULL;
  return node->in[!node->in[0]->scope || !lines[node->in[0]->id].slope];
}

IrNode *run_straighten(IrRewriter *r, const IrNode *loop, Run *run) {
  IrFunction *f = r->to;
  const Line *bent = run->lines;
  Line *lines = run->lines = arena_copy(f->arena, bent, sizeof *bent * (size_t)r->from->nodes.count);
  IrNode *holds = NULL;
  for (int id = loop->id + 1; id < loop->loop->end; id++) {
    const IrNode *node = r->from->nodes.at[id];
    if (!lines[id].slope || ir_ops[node->op].class == IR_LEAF) continue;
    const IrNode *inner = unbent(node, lines);
    if (inner) {
      lines[id].start = lines[inner->id].start;
      holds = ir_both(f, holds, ir_binary(f, IR_EQ, lines[id].start, bent[id].start));
      continue;
    }
    IrNode *starts[3];
    for (int k = 0; k < node->count; k++)
      starts[k] = node->in[k]->scope ? lines[node->in[k]->id].start : ir_mapped(r, node->in[k]);
    lines[id].start = ir_pure(f, node->op, node->type, starts);
  }
  return holds;
}
