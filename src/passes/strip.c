// Column code in strips. One vector at a time, a sweep down a column waits on its own last result, and takes
// one cache line from each level. So the sequential loop goes outside and the run inside:
//
//     each t { A; for k { B }; C }     becomes     each t { A }; for k { each t { B } }; each t { C }
//
// A, B and C are *segments*. A value that passes from one to another waits in a row of scratch.
#include "ir/rewrite.h"
#include "passes/simd.h"

// A little over the widest strip, so that rows fall in different sets of the cache.
enum { ROW_PITCH = SIMD_WIDEST_STRIP + 16 };

typedef struct Segment Segment;
struct Segment {
  IrNodes members; // its statements and values, in order
  IrNodes needs;   // the values that it reads from rows
  IrNode *loop;    // the moved loop that follows it, if any
  Segment *next;   // the one after that loop
};

typedef struct {
  bool is_outer;         // it can be computed outside any EACH
  bool is_cheap;         // each segment can compute it again
  bool sweeps;           // of a loop: it moves a varying subscript
  Segment *home;         // where it is computed; NULL for the carries of moved loops, which live in rows
  Segment *needed_by;    // the latest that does
  int row;               // from 1, among those of its type; 0 if it has none
  Segment *first, *last; // of a moved loop, or the EACH
} Facts;

typedef struct {
  IrRewriter r;
  IrNode *each;
  const bool *varying;
  Facts *facts;
  IrNodes cheap;
  int row_count[IR_ARRAY];
  IrNode *rows[IR_ARRAY]; // a LOCAL for each type
  const Segment *open;
  IrNode *step; // its counter
} Strips;

static Facts *facts_of(const Strips *s, const IrNode *node) { return &s->facts[node->id]; }
static bool is_outer(const Strips *s, const IrNode *node) {
  return !node || !ir_within(node, s->each) || facts_of(s, node)->is_outer;
}

// ---- Which loops move

static void find_sweeps(Strips *s) {
  VEC_EACH (node, s->r.from->nodes) {
    if (!s->r.uses[node->id] || !ir_is_access(node) || ir_is_atomic(node)) continue;
    if (!s->varying[node->in[1]->id]) continue;
    for (IrNode *scope = node->in[1]->scope; scope; scope = scope->scope) facts_of(s, scope)->sweeps = true;
  }
}

static bool should_move(const Strips *s, const IrNode *loop) {
  if (!facts_of(s, loop->scope)->first || !facts_of(s, loop)->sweeps) return false;
  if (!loop->count || loop->loop->again || !is_outer(s, loop->in[0]) || !is_outer(s, loop->guard))
    return false;
  VEC_EACH (statement, loop->loop->body)
    if ((statement->op == IR_LOAD || statement->op == IR_STORE) && statement->imm.i & SIMD_SWEEPS)
      return false;
  // In a row, an index that all lanes share would look varying, and its loads would be gathers.
  VEC_EACH (carry, loop->loop->carries)
    if (s->r.uses[carry->id] && carry->type == IR_I64 && !s->varying[carry->id]) return false;
  return true;
}

static void classify_value(Strips *s, IrNode *node) {
  Facts *facts = facts_of(s, node);
  if (node->op == IR_COUNTER) {
    facts->is_cheap = facts_of(s, node->scope)->first;
    facts->is_outer = facts->is_cheap && node->scope != s->each;
  } else if (node->op == IR_CARRY) {
    facts->is_cheap = node->scope == s->each; // it stands for its identity
  } else if (!ir_is_statement(node) && node->op != IR_FINAL) {
    facts->is_outer = true;
    facts->is_cheap = !ir_is_float(node->type) && node->op != IR_IDIV && node->op != IR_IMOD;
    for (int k = 0; k < node->count; k++) {
      facts->is_outer &= is_outer(s, node->in[k]);
      facts->is_cheap &= is_outer(s, node->in[k]) || facts_of(s, node->in[k])->is_cheap;
    }
    if (facts->is_cheap && !facts->is_outer) VEC_PUSH(s->r.to->arena, s->cheap, node);
  }
}

// ---- Segments

static IrType row_type(const IrNode *value) { return value->type == IR_BOOL ? IR_I64 : value->type; }

static void give_row(Strips *s, IrNode *value) {
  Facts *facts = facts_of(s, value->op == IR_FINAL && !facts_of(s, value)->home ? value->in[0] : value);
  if (!facts->row) facts->row = ++s->row_count[row_type(value)];
  facts_of(s, value)->row = facts->row;
}

static void need(Strips *s, Segment *segment, IrNode *value) {
  if (is_outer(s, value)) return;
  Facts *facts = facts_of(s, value);
  if (facts->is_cheap || facts->home == segment || facts->needed_by == segment) return;
  facts->needed_by = segment;
  give_row(s, value);
  VEC_PUSH(s->r.to->arena, segment->needs, value);
}

static void begin_segments(Strips *s, const IrNode *loop) {
  facts_of(s, loop)->first = facts_of(s, loop)->last = ARENA_NEW(s->r.to->arena, Segment, 1);
}

static void assign_segment(Strips *s, IrNode *node) {
  Facts *facts = facts_of(s, node), *scope = facts_of(s, node->scope);
  bool lives_in_row = (node->op == IR_CARRY && scope->first) ||
                      (node->op == IR_FINAL && facts_of(s, node->in[0]->scope)->first);
  if (facts->is_outer || facts->is_cheap || lives_in_row) return;
  facts->home = scope->first ? scope->last : scope->home;
  if (scope->first) VEC_PUSH(s->r.to->arena, scope->last->members, node);
}

// A value made while an inner loop is open, but not depending on it, falls in the segment before that loop.
static void divide(Strips *s, IrNode *loop) {
  for (int id = loop->id + 1; id < loop->loop->end; id++) {
    IrNode *node = s->r.from->nodes.at[id];
    if (!s->r.uses[id] || !ir_within(node, s->each)) continue;
    if (!node->loop || !should_move(s, node)) {
      classify_value(s, node);
      assign_segment(s, node);
      continue;
    }
    begin_segments(s, node);
    divide(s, node);
    Segment *before = facts_of(s, loop)->last;
    before->loop = node;
    facts_of(s, loop)->last = before->next = ARENA_NEW(s->r.to->arena, Segment, 1);
    id = node->loop->end - 1;
  }
}

static void find_needs(Strips *s, IrNode *loop) {
  for (Segment *segment = facts_of(s, loop)->first; segment->loop; segment = segment->next) {
    find_needs(s, segment->loop);
    VEC_EACH (carry, segment->loop->loop->carries) {
      if (!s->r.uses[carry->id]) continue;
      give_row(s, carry);
      need(s, segment, carry->in[0]);
    }
  }
  VEC_EACH (carry, loop->loop->carries)
    if (s->r.uses[carry->id]) need(s, facts_of(s, loop)->last, carry->in[1]);
}

static void find_operand_needs(Strips *s) {
  VEC_EACH (node, s->r.from->nodes) {
    Segment *home = facts_of(s, node)->home;
    if (!home) continue;
    for (int k = 0; k < node->count; k++) need(s, home, node->in[k]);
    need(s, home, node->guard);
    if (node->loop) need(s, home, node->loop->again);
  }
}

// ---- Rewriting

static IrNode *access_row(Strips *s, const IrNode *value, IrNode *stored) {
  IrFunction *f = s->r.to;
  IrNode *cell = ir_binary(f, IR_ADD, s->step, ir_int(f, (int64_t)(facts_of(s, value)->row - 1) * ROW_PITCH));
  IrNode *in[] = {s->rows[row_type(value)], cell, stored};
  return ir_statement(f, (IrNode){.op = stored ? IR_STORE : IR_LOAD, .count = stored ? 3 : 2, .in = in});
}

static void load_row(Strips *s, const IrNode *value) {
  IrNode *loaded = access_row(s, value, NULL);
  if (value->type == IR_BOOL) loaded = ir_binary(s->r.to, IR_EQ, loaded, ir_int(s->r.to, 1));
  s->r.map[value->id] = loaded;
}

static void store_row(Strips *s, const IrNode *owner, IrNode *value) {
  IrFunction *f = s->r.to;
  IrNode *stored = ir_mapped(&s->r, value);
  access_row(s, owner, value->type == IR_BOOL ? ir_select(f, stored, ir_int(f, 1), ir_int(f, 0)) : stored);
}

// Operand 0 is a carry's first value, and 1 its next.
static void store_carries(Strips *s, const IrNode *loop, int operand) {
  VEC_EACH (carry, loop->loop->carries)
    if (s->r.uses[carry->id]) store_row(s, carry, carry->in[operand]);
}

// Each iteration has reduced from the identity. The last segment adds that to the running values.
static void add_to_totals(Strips *s) {
  IrRewriter *r = &s->r;
  VEC_EACH (carry, s->each->loop->carries) {
    if (!r->uses[carry->id]) continue;
    IrReduction reduction = ir_reduction_of(carry);
    IrNode *part = ir_mapped(r, carry->in[1]),
           *total = ir_carry(r->to, ir_mapped(r, carry->in[0]), reduction);
    ir_set_next(total, ir_binary(r->to, ir_reduction_op(reduction), total, part));
    r->map[carry->id] = total;
  }
}

static void copy_segment(Strips *s, const IrNode *loop, const Segment *segment) {
  IrRewriter *r = &s->r;
  s->step = r->map[s->each->loop->counter[0]->id] =
      ir_statement(r->to, ir_model(r, s->each))->loop->counter[0];
  s->open = segment;
  VEC_EACH (value, s->cheap) r->map[value->id] = NULL;
  VEC_EACH (value, segment->needs) load_row(s, value);
  VEC_EACH (member, segment->members) r->map[member->id] = ir_copy(r, member);
  VEC_EACH (member, segment->members)
    if (facts_of(s, member)->row) store_row(s, member, member);
  if (segment->loop)
    store_carries(s, segment->loop, 0);
  else if (loop != s->each)
    store_carries(s, loop, 1);
  else
    add_to_totals(s);
  ir_close(r->to, NULL);
}

static void copy_segments(Strips *s, const IrNode *loop) {
  IrRewriter *r = &s->r;
  for (const Segment *segment = facts_of(s, loop)->first; segment; segment = segment->next) {
    copy_segment(s, loop, segment);
    if (!segment->loop) break;
    r->map[segment->loop->loop->counter[0]->id] =
        ir_statement(r->to, ir_model(r, segment->loop))->loop->counter[0];
    copy_segments(s, segment->loop);
    ir_close(r->to, NULL);
  }
}

static IrNode *rewrite_each(IrRewriter *r, IrNode *node) {
  Strips *s = r->data;
  const Segment *home = facts_of(s, node)->home;
  if (home && home != s->open) return r->map[node->id]; // made within an inner loop, but belongs before it
  if (node != s->each) return ir_copy(r, node);
  VEC_EACH (carry, node->loop->carries) r->map[carry->id] = ir_identity_of(r->to, carry);
  copy_segments(s, node);
  return NULL;
}

static void make_rows(Strips *s, IrType type, Cell cell) {
  IrFunction *f = s->r.to;
  IrNode *size = ir_int(f, (int64_t)s->row_count[type] * ROW_PITCH);
  const IrArray *array = arena_copy(f->arena, &(IrArray){.cell = cell, .rank = 1}, sizeof(IrArray));
  s->rows[type] =
      ir_statement(f, (IrNode){.op = IR_LOCAL, .count = 1, .in = &size, .array = array, .name = "rows"});
}

IrFunction *pass_strip(const IrFunction *f, const Simd *simd) {
  Strips s = {.each = find_each(f),
              .varying = find_varying(f, simd),
              .facts = ARENA_NEW(f->arena, Facts, f->nodes.count)};
  s.r = ir_rewriter(f, ir_function(f->arena, f->name), rewrite_each, &s);
  if (!s.each) return (IrFunction *)f;
  find_sweeps(&s);
  begin_segments(&s, s.each);
  divide(&s, s.each);
  if (!facts_of(&s, s.each)->first->loop) return (IrFunction *)f;
  find_operand_needs(&s);
  find_needs(&s, s.each);

  VEC_EACH (param, f->params) ir_copy_param(&s.r, param);
  make_rows(&s, IR_F64, CELL_F64);
  make_rows(&s, IR_F32, CELL_F32);
  make_rows(&s, IR_I64, CELL_I64);
  return ir_rewrite_all(&s.r);
}
