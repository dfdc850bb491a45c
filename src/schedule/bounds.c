// Each integer is a linear form over variables that lie in intervals. The variables are loop counters, and
// any value that is not linear in them or that might wrap around. Guards add facts of the kind `form <= 0`;
// since form <= form - fact, one subtraction is enough to see that `u[i - 1]` is safe under `if i > 1`.
#include "schedule/bounds.h"

enum { MAX_TERMS = MAX_RANK, MAX_FACTS = 32, DEEPEST_CONDITION = 24, ROUND_AXIS = MAX_RANK };
static const int64_t LARGEST_COEFFICIENT = INT64_C(1) << 59; // so that no sum of terms overflows a Wide

__extension__ typedef __int128 Wide;

typedef struct {
  Wide low, high;
} Range;

typedef struct Variable Variable;

typedef struct {
  bool lost; // it has outgrown this struct, and says nothing
  int count;
  int64_t constant;
  struct {
    const Variable *variable;
    int64_t coefficient;
  } term[MAX_TERMS];
} Form;

struct Variable {
  Range range;
  int axis; // of the parallel loop, if this is its counter; ROUND_AXIS for the round of a drift; else -1
  int edge; // as in Subscript: the value is `inner` wrapped or clamped into `range`
  Form inner;
};

typedef enum { UNKNOWN, KNOWN_FALSE, KNOWN_TRUE } Truth;

typedef struct {
  Form at[MAX_FACTS]; // each is at most zero
  int count;
  bool impossible;
} Facts;

struct Bounds {
  Arena *arena;
  const Form **form; // by id, of integers
  Truth *truth;      // by id, of booleans, in any context
  Facts facts;
  const IrNode *visited;
};

static const Range ANY = {INT64_MIN, INT64_MAX};
static const Facts NO_FACTS;

// ---- Forms

static Wide least(Wide a, Wide b) { return b < a ? b : a; }
static Wide most(Wide a, Wide b) { return a < b ? b : a; }
static bool fits(Range range) { return range.low >= INT64_MIN && range.high <= INT64_MAX; }

// a + scale * b
static Form combine(Form a, int64_t scale, const Form *b) {
  Wide constant = a.constant + (Wide)scale * b->constant;
  a.lost |= b->lost || !fits((Range){constant, constant});
  a.constant = (int64_t)constant;
  for (int k = 0; k < b->count && !a.lost; k++) {
    int at = 0;
    while (at < a.count && a.term[at].variable != b->term[k].variable) at++;
    Wide coefficient = (at < a.count ? a.term[at].coefficient : 0) + (Wide)scale * b->term[k].coefficient;
    a.lost = at == MAX_TERMS || most(coefficient, -coefficient) > LARGEST_COEFFICIENT;
    if (a.lost) break;
    if (at == a.count) a.term[a.count++].variable = b->term[k].variable;
    a.term[at].coefficient = (int64_t)coefficient;
    if (coefficient == 0) a.term[at] = a.term[--a.count];
  }
  return a;
}

static Form plus(Form a, int64_t constant) { return combine(a, 1, &(Form){.constant = constant}); }
static Form scaled(const Form *a, int64_t scale) { return combine((Form){0}, scale, a); }

static Range range_of(const Form *form) {
  const Wide unbounded = (Wide)1 << 100;
  if (form->lost) return (Range){-unbounded, unbounded};
  Range sum = {form->constant, form->constant};
  for (int k = 0; k < form->count; k++) {
    Range range = form->term[k].variable->range;
    Wide a = form->term[k].coefficient * range.low, b = form->term[k].coefficient * range.high;
    sum.low += least(a, b);
    sum.high += most(a, b);
  }
  return sum;
}

static Range bound(const Facts *facts, const Form *form) {
  Range range = range_of(form);
  for (int k = 0; k < facts->count && form->count; k++) {
    Form above = combine(*form, -1, &facts->at[k]), below = combine(*form, 1, &facts->at[k]);
    range.high = least(range.high, range_of(&above).high);
    range.low = most(range.low, range_of(&below).low);
  }
  return range;
}

static Form new_variable(Bounds *b, Variable variable) {
  if (!fits(variable.range)) variable = (Variable){.range = ANY, .axis = -1};
  return (Form){.count = 1, .term = {{arena_copy(b->arena, &variable, sizeof variable), 1}}};
}

static Form opaque(Bounds *b, Range range) {
  if (range.low == range.high && fits(range)) return (Form){.constant = (int64_t)range.low};
  return new_variable(b, (Variable){.range = range, .axis = -1});
}

// The variable, if the form is one with an edge, plus a constant.
static const Variable *edge_of(const Form *form) {
  return form->count == 1 && form->term[0].coefficient == 1 && form->term[0].variable->edge
             ? form->term[0].variable
             : NULL;
}

// ---- Conditions

static Form difference(const Bounds *b, const IrNode *comparison) {
  return combine(*b->form[comparison->in[0]->id], -1, b->form[comparison->in[1]->id]);
}

static bool compares_integers(const IrNode *node) {
  return (node->op == IR_LT || node->op == IR_LE || node->op == IR_EQ || node->op == IR_ULT) &&
         node->in[0]->type == IR_I64;
}

static Truth truth_if(bool surely, bool surely_not) {
  return surely ? KNOWN_TRUE : surely_not ? KNOWN_FALSE : UNKNOWN;
}

static Truth compare(const Bounds *b, const Facts *facts, const IrNode *node) {
  Form gap = difference(b, node);
  Range d = bound(facts, &gap);
  if (node->op == IR_LT) return truth_if(d.high < 0, d.low >= 0);
  if (node->op == IR_LE) return truth_if(d.high <= 0, d.low > 0);
  if (node->op == IR_EQ) return truth_if(d.low == 0 && d.high == 0, d.low > 0 || d.high < 0);
  if (range_of(b->form[node->in[1]->id]).low < 0) return UNKNOWN;
  Range value = bound(facts, b->form[node->in[0]->id]);
  return truth_if(value.low >= 0 && d.high < 0, value.high < 0 || d.low >= 0);
}

// `budget` is how many levels of operators to look through; below that, only what holds anywhere counts.
static Truth judge(const Bounds *b, const Facts *facts, const IrNode *node, int budget) {
  if (b->truth[node->id] != UNKNOWN || budget == 0) return b->truth[node->id];
  if (compares_integers(node)) return compare(b, facts, node);
  if (node->op != IR_NOT && node->op != IR_AND && node->op != IR_OR) return UNKNOWN;
  Truth first = judge(b, facts, node->in[0], budget - 1);
  if (node->op == IR_NOT) return truth_if(first == KNOWN_FALSE, first == KNOWN_TRUE);
  Truth second = judge(b, facts, node->in[1], budget - 1),
        absorbing = node->op == IR_OR ? KNOWN_TRUE : KNOWN_FALSE;
  return first == absorbing || second == absorbing ? absorbing : first == second ? first : UNKNOWN;
}

static void assume_at_most_zero(Facts *facts, Form form) {
  Range range = bound(facts, &form);
  facts->impossible |= range.low > 0;
  if (!form.lost && range.high > 0 && facts->count < MAX_FACTS) facts->at[facts->count++] = form;
}

static void assume_comparison(const Bounds *b, Facts *facts, const IrNode *node, bool holds) {
  Form gap = difference(b, node), reversed = scaled(&gap, -1);
  if (node->op == IR_LT || node->op == IR_LE) {
    assume_at_most_zero(facts, plus(holds ? gap : reversed, holds == (node->op == IR_LT)));
  } else if (node->op == IR_EQ && holds) {
    assume_at_most_zero(facts, gap);
    assume_at_most_zero(facts, reversed);
  } else if (node->op == IR_EQ) { // an inequality says something only at the end of a range
    Range range = bound(facts, &gap);
    if (range.high == 0) assume_at_most_zero(facts, plus(gap, 1));
    if (range.low == 0) assume_at_most_zero(facts, plus(reversed, 1));
  } else if (holds && range_of(b->form[node->in[1]->id]).low >= 0) {
    assume_at_most_zero(facts, scaled(b->form[node->in[0]->id], -1));
    assume_at_most_zero(facts, plus(gap, 1));
  }
}

static void assume(const Bounds *b, Facts *facts, const IrNode *node, bool holds, int budget) {
  if (!node || budget == 0) return;
  if (b->truth[node->id] != UNKNOWN) {
    facts->impossible |= holds != (b->truth[node->id] == KNOWN_TRUE);
  } else if (node->op == IR_NOT) {
    assume(b, facts, node->in[0], !holds, budget - 1);
  } else if (node->op == (holds ? IR_AND : IR_OR)) {
    assume(b, facts, node->in[0], holds, budget - 1);
    assume(b, facts, node->in[1], holds, budget / 2); // guards lean to the left
  } else if (compares_integers(node)) {
    assume_comparison(b, facts, node, holds);
  }
}

// ---- Integers

static Form choose(Bounds *b, const IrNode *node) {
  Range hull = {INT64_MAX, INT64_MIN};
  for (int arm = 1; arm <= 2; arm++) {
    Facts facts;
    facts.count = 0;
    facts.impossible = false;
    assume(b, &facts, node->in[0], arm == 1, DEEPEST_CONDITION / 4);
    if (facts.impossible) return *b->form[node->in[3 - arm]->id];
    Range range = bound(&facts, b->form[node->in[arm]->id]);
    hull = (Range){least(hull.low, range.low), most(hull.high, range.high)};
  }
  return opaque(b, hull);
}

static Form extremum(Bounds *b, const IrNode *node) {
  const Form *x = b->form[node->in[0]->id], *y = b->form[node->in[1]->id];
  Form gap = difference(b, node);
  Range d = range_of(&gap), rx = range_of(x), ry = range_of(y);
  if (d.high <= 0 || d.low >= 0) return (d.high <= 0) == (node->op == IR_MIN) ? *x : *y;

  Wide (*pick)(Wide, Wide) = node->op == IR_MIN ? least : most;
  Variable result = {.range = {pick(rx.low, ry.low), pick(rx.high, ry.high)}, .axis = -1};
  if (x->count == 0 || y->count == 0) {
    const Form *clamped = x->count ? x : y;
    const Variable *earlier = edge_of(clamped);
    result.edge = EDGE_CLAMP;
    result.inner =
        earlier && earlier->edge == EDGE_CLAMP ? plus(earlier->inner, clamped->constant) : *clamped;
  }
  return new_variable(b, result);
}

static Form divide(Bounds *b, const IrNode *node) {
  const Form *x = b->form[node->in[0]->id], *y = b->form[node->in[1]->id];
  Range value = range_of(x), divisor = range_of(y);
  if (divisor.low <= 0) return opaque(b, ANY);
  if (y->count)
    return opaque(b, node->op == IR_IDIV ? (Range){least(value.low, 0), most(value.high, 0)}
                                         : (Range){0, divisor.high - 1});

  Range quotient = {floor_div((int64_t)value.low, y->constant), floor_div((int64_t)value.high, y->constant)};
  if (node->op == IR_IDIV) return opaque(b, quotient);
  if (quotient.low == quotient.high) return combine(*x, -(int64_t)most(quotient.low, -INT64_MAX), y);
  return new_variable(b,
                      (Variable){.range = {0, y->constant - 1}, .axis = -1, .edge = EDGE_WRAP, .inner = *x});
}

static Form multiply(Bounds *b, const Form *x, const Form *y) {
  if (x->count == 0 || y->count == 0) return x->count ? scaled(x, y->constant) : scaled(y, x->constant);
  Range p = range_of(x), q = range_of(y);
  Wide corner[] = {p.low * q.low, p.low * q.high, p.high * q.low, p.high * q.high};
  return opaque(b, (Range){least(least(corner[0], corner[1]), least(corner[2], corner[3])),
                           most(most(corner[0], corner[1]), most(corner[2], corner[3]))});
}

static Form count_along(Bounds *b, const IrNode *counter) {
  const IrNode *loop = counter->scope;
  Wide count = loop->count ? range_of(b->form[loop->in[counter->imm.i]->id]).high : INT64_MAX;
  return new_variable(b, (Variable){.range = {0, most(count - 1, 0)},
                                    .axis = loop->op == IR_EACH ? (int)counter->imm.i : -1});
}

static Range loaded_range(Cell cell) {
  return cell == CELL_U8 ? (Range){0, UINT8_MAX} : cell == CELL_I32 ? (Range){INT32_MIN, INT32_MAX} : ANY;
}

static Form integer(Bounds *b, const IrNode *node) {
  if (ir_is_access(node)) return opaque(b, loaded_range(node->in[0]->array->cell));
  if (node->op == IR_COUNTER) return count_along(b, node);
  if (node->op == IR_SELECT) return choose(b, node);
  if (ir_ops[node->op].class != IR_PURE || node->op == IR_FINAL || node->in[0]->type != IR_I64)
    return opaque(b, ANY);

  const Form *x = b->form[node->in[0]->id], *y = b->form[node->in[node->count - 1]->id];
  if (x->count == 0 && y->count == 0)
    return (Form){
        .constant =
            ir_evaluate(node->op, IR_I64, IR_I64, (Word){x->constant}, (Word){y->constant}, (Word){0}).i};
  Range rx = range_of(x), ry = range_of(y);
  switch (node->op) {
  case IR_ADD: return combine(*x, 1, y);
  case IR_SUB: return combine(*x, -1, y);
  case IR_NEG: return scaled(x, -1);
  case IR_MUL: return multiply(b, x, y);
  case IR_MIN:
  case IR_MAX: return extremum(b, node);
  case IR_IDIV:
  case IR_IMOD:
  case IR_WRAP: return divide(b, node);
  case IR_ABS: return rx.low >= 0 ? *x : opaque(b, (Range){0, most(-rx.low, rx.high)});
  case IR_AND: return opaque(b, ry.low >= 0 ? (Range){0, ry.high} : ANY);
  case IR_SHL:
    return y->count == 0 && (y->constant & 63) < 63 ? scaled(x, INT64_C(1) << (y->constant & 63))
                                                    : opaque(b, ANY);
  case IR_SHR:
    return opaque(b, rx.low >= 0 && y->count == 0
                         ? (Range){rx.low >> (y->constant & 63), rx.high >> (y->constant & 63)}
                         : ANY);
  default: return opaque(b, ANY);
  }
}

Bounds *bounds_new(Arena *arena, const Task *task, const Word *inputs, Drift drift) {
  const IrFunction *f = task->function;
  Bounds *b = ARENA_NEW(arena, Bounds, 1);
  b->arena = arena;
  b->form = ARENA_NEW(arena, const Form *, f->nodes.count);
  b->truth = ARENA_NEW(arena, Truth, f->nodes.count);
  Form round = new_variable(b, (Variable){.range = {0, drift.rounds - 1}, .axis = ROUND_AXIS});
  VEC_EACH (node, f->nodes) {
    bool given = node->op == IR_CONST || (node->op == IR_PARAM && task->steers[node->imm.i]);
    int64_t value = !given ? 0 : node->op == IR_CONST ? node->imm.i : inputs[node->imm.i].i;
    if (node->type == IR_BOOL)
      b->truth[node->id] = given ? truth_if(value, !value) : judge(b, &NO_FACTS, node, 1);
    if (node->type != IR_I64) continue;
    Form form = given ? (Form){.constant = value} : integer(b, node);
    if (drift.step && given && node->op == IR_PARAM) form = combine(form, drift.step[node->imm.i], &round);
    if (!fits(range_of(&form))) form = opaque(b, ANY);
    b->form[node->id] = arena_copy(arena, &form, sizeof form);
  }
  return b;
}

// ---- Queries

// A count is usually max(n, 0) or `n if there is a round, else 0`. Inside the loop, it is plainly n.
static void assume_round(Bounds *b, const IrNode *loop) {
  const IrNode *count = loop->in[0];
  for (;;) {
    const Form *counter = b->form[loop->loop->counter[0]->id];
    assume_at_most_zero(&b->facts, plus(combine(*counter, -1, b->form[count->id]), 1));
    if (count->op != IR_MAX && count->op != IR_SELECT) return;
    const IrNode *x = count->in[count->count - 2], *y = count->in[count->count - 1];
    if (!ir_is_int(x, 0) && !ir_is_int(y, 0)) return;
    if (count->op == IR_SELECT) assume(b, &b->facts, count->in[0], ir_is_int(y, 0), DEEPEST_CONDITION);
    count = ir_is_int(y, 0) ? x : y;
  }
}

static void assume_surroundings(Bounds *b, const IrNode *statement) {
  const IrNode *loop = statement->scope;
  if (loop) assume_surroundings(b, loop);
  if (loop && loop->op == IR_FOR && loop->count) assume_round(b, loop);
  assume(b, &b->facts, statement->guard, true, DEEPEST_CONDITION);
}

Runs bounds_visit(Bounds *b, const IrNode *statement) {
  if (!b->visited || b->visited->scope != statement->scope || b->visited->guard != statement->guard) {
    b->facts.count = 0;
    b->facts.impossible = false;
    assume_surroundings(b, statement);
  }
  b->visited = statement;
  if (b->facts.impossible) return RUNS_NEVER;
  bool unconditional = !statement->guard || b->truth[statement->guard->id] == KNOWN_TRUE;
  return unconditional && statement->scope->op == IR_EACH ? RUNS_ONCE : RUNS_SOMETIMES;
}

bool bounds_prove(const Bounds *b, const IrNode *condition) {
  return judge(b, &b->facts, condition, 4) == KNOWN_TRUE;
}

// Splits the parallel loop's counters from the rest. Fails if the values stray too far to compute addresses
// with.
static bool separate(Form form, int64_t extent, Subscript *out) {
  Range whole = range_of(&form);
  if (most(whole.high, -whole.low) > 4 * (Wide)extent + 64) return false;
  out->rest_step = 0;
  for (int k = form.count - 1; k >= 0; k--) {
    const Variable *variable = form.term[k].variable;
    if (variable->axis < 0) {
      out->rest_step = gcd64(out->rest_step, form.term[k].coefficient);
      continue;
    }
    *(variable->axis == ROUND_AXIS ? &out->drift : &out->slope[variable->axis]) = form.term[k].coefficient;
    form.term[k] = form.term[--form.count];
  }
  Range rest = range_of(&form);
  out->rest = (Interval){(int64_t)rest.low, (int64_t)rest.high};
  if (rest.low == rest.high) out->rest_step = 1;
  return true;
}

Subscript bounds_subscript(const Bounds *b, const IrNode *value, int64_t extent) {
  const Form *form = b->form[value->id];
  Range range = bound(&b->facts, form);
  Subscript out = {.range = {(int64_t)least(most(range.low, 0), extent),
                             (int64_t)most(least(range.high, extent - 1), -1)}};
  const Variable *edge = edge_of(form);
  if (!separate(edge ? plus(edge->inner, form->constant) : *form, extent, &out)) {
    out.rest = out.range;
    out.rest_step = 1;
    return out;
  }
  if (edge) {
    out.edge = edge->edge;
    out.span =
        (Interval){(int64_t)(edge->range.low + form->constant), (int64_t)(edge->range.high + form->constant)};
    return out;
  }
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (out.slope[axis] || out.drift) return out;
  out.rest.low += round_up(max64(out.range.low - out.rest.low, 0), out.rest_step);
  out.rest.high = min64(out.rest.high, out.range.high);
  return out;
}
