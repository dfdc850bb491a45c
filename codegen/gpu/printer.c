// Placed IR as C statements. A short value that is used once is written where it is used.
#include "codegen/gpu/printer.h"

#include "passes/batch.h"
#include "passes/cover.h"

#include <float.h>
#include <string.h>

enum { LONGEST_INLINED = 56, NEAR_CELLS = 1 << 16 };

struct Note {
  const char *bare; // its expression with no parentheses, if `values` holds `wrapped`
  const char *wrapped;
  Precedence precedence;
  int pitch;
  bool observed; // it matters as more than a subscript, which checks keep in bounds: so it may overflow
  bool is_term;  // of integer arithmetic
  bool hoisted;  // a loop inside its scope uses it
  bool declared; // its variable stands outside the branch that sets it
  bool written;  // of an array: something writes to memory that it may share
  bool shared;   // of an array: another may have the same memory
};

static struct Note *note(Printer *p, const IrNode *n) { return &p->notes[n->id]; }
static bool is_live(const Printer *p, const IrNode *n) { return p->placement.uses[n->id] > 0; }

static bool is_int_arithmetic(const IrNode *n) {
  return n->type == IR_I64 && (n->op == IR_ADD || n->op == IR_SUB || n->op == IR_MUL);
}

static bool is_small_step(const IrNode *n) {
  return n->op == IR_ADD && n->type == IR_I64 && n->in[1]->op == IR_CONST && n->in[1]->imm.i > -NEAR_CELLS &&
         n->in[1]->imm.i < NEAR_CELLS;
}

// Such a value is kept modulo 2^32, which loses nothing of the subscripts that it goes into. A last small
// step is taken in full, since it then becomes part of the load or store.
static bool is_narrow(Printer *p, const IrNode *n) {
  const struct Note *about = note(p, n);
  return p->narrow && is_int_arithmetic(n) && !about->observed && (about->is_term || !is_small_step(n));
}

static const char *variable_type(Printer *p, const IrNode *n) {
  return is_narrow(p, n) ? "u32" : c_type(n->type);
}

// ---- What is worth knowing before printing

static void note_operands(Printer *p, const IrNode *n) {
  for (int i = 0; i < n->count; i++) {
    struct Note *operand = note(p, n->in[i]);
    bool is_subscript = ir_is_access(n) && i == 1;
    if (is_int_arithmetic(n) ? note(p, n)->observed : !is_subscript) operand->observed = true;
    if (is_int_arithmetic(n)) operand->is_term = true;
    if (n->in[i]->scope != n->scope) operand->hoisted = true;
  }
  if (ir_is_write(n)) note(p, n->in[0])->written = true;
}

static void note_aliases(Printer *p) {
  VEC_EACH (a, p->function->params) {
    VEC_EACH (b, p->function->params) {
      if (a == b || !a->array || !b->array || a->array->alias != b->array->alias) continue;
      note(p, a)->shared = true;
      note(p, a)->written |= note(p, b)->written;
    }
  }
}

Printer *printer_new(Source *source, const IrFunction *f) {
  Printer *p = ARENA_NEW(source->arena, Printer, 1);
  *p = (Printer){.source = source, .function = f, .placement = place(f), .on_fault = "return;"};
  p->values = ARENA_NEW(source->arena, const char *, f->nodes.count);
  p->notes = ARENA_NEW(source->arena, struct Note, f->nodes.count);

  // These uses come before the value, or are no operands.
  VEC_EACH (result, f->results) note(p, result)->observed = true;
  VEC_EACH (n, f->nodes)
    if (n->op == IR_CARRY && is_live(p, n)) note(p, n->in[1])->observed = true;
  for (int id = f->nodes.count - 1; id >= 0; id--)
    if (is_live(p, f->nodes.at[id])) note_operands(p, f->nodes.at[id]);
  note_aliases(p);
  return p;
}

// ---- Values

const char *print_value(Printer *p, const IrNode *n) {
  if (n->op == IR_CONST) return c_constant(p->source->arena, n->type, n->imm);
  if (!p->values[n->id])
    arena_raise(p->source->arena, WEFT_INTERNAL, "a %s is used before it is printed", ir_ops[n->op].name);
  return p->values[n->id];
}

static const char *operand(Printer *p, const IrNode *n, Precedence place) {
  const char *value = print_value(p, n);
  return value == note(p, n)->wrapped && note(p, n)->precedence >= place ? note(p, n)->bare : value;
}

const char *print_bare(Printer *p, const IrNode *n) { return operand(p, n, C_LOOSE); }

const char *print_name(Printer *p, const IrNode *n) {
  const char *fallback = n->type == IR_ARRAY   ? "a"
                         : n->op == IR_COUNTER ? "i"
                         : n->op == IR_PARAM   ? "p"
                                               : "t";
  return p->values[n->id] = source_name(p->source, n->name, fallback);
}

static void define(Printer *p, const IrNode *n, const char *qualifier, const char *expression) {
  if (note(p, n)->declared)
    source_line(p->source, "%s = %s;", p->values[n->id], expression);
  else
    source_line(p->source, "%s%s %s = %s;", qualifier, variable_type(p, n), print_name(p, n), expression);
}

void print_definition(Printer *p, const IrNode *n, const char *expression) {
  define(p, n, "const ", expression);
}

void print_carry(Printer *p, const IrNode *carry) { define(p, carry, "", print_bare(p, carry->in[0])); }

const char *print_parameter(Printer *p, const IrNode *n) {
  Arena *arena = p->source->arena;
  if (n->type != IR_ARRAY) return text_format(arena, "%s %s", c_type(n->type), print_name(p, n));
  bool written = note(p, n)->written, alone = !written || !note(p, n)->shared;
  return text_format(arena, "%s%s *%s%s", written ? "" : "const ", c_cell_type(n->array->cell),
                     alone ? "__restrict__ " : "", print_name(p, n));
}

// A counter is far from the ends of the integers, so a small step from it cannot overflow.
static bool is_near_counter(const IrNode *n) { return is_small_step(n) && n->in[0]->op == IR_COUNTER; }

// A small literal is an int to C, and so is a choice between two. Arithmetic on those alone would be narrow.
static bool needs_widening(const IrNode *n) {
  return n->type == IR_I64 && n->op == IR_SELECT && n->in[1]->op == IR_CONST;
}

// What a float that is not NaN cannot be below, if it is a sum of squares and constants. Otherwise negative.
static double least_value(const IrNode *n, int depth) {
  if (n->op == IR_CONST) return n->type == IR_F32 ? n->imm.f32 : n->imm.f64;
  if (!depth) return -1;
  if (n->op == IR_ABS || (n->op == IR_MUL && n->in[0] == n->in[1])) return 0;
  if (n->op == IR_FMA && n->in[0] == n->in[1]) return least_value(n->in[2], depth - 1);
  if (n->op != IR_ADD) return -1;
  double a = least_value(n->in[0], depth - 1), b = least_value(n->in[1], depth - 1);
  return a >= 0 && b >= 0 ? (a < b ? b : a) : -1;
}

static Form form_of(Printer *p, const IrNode *n) {
  enum { DEEPEST_SUM = 8 };
  bool wraps = note(p, n)->observed && !is_near_counter(n);
  Form form = c_form(p->source->arena, n->op, n->type, n->in[0]->type, wraps);
  if (n->op == IR_RSQRT && p->source->dialect == DIALECT_CUDA &&
      least_value(n->in[0], DEEPEST_SUM) >= FLT_MIN)
    form.pattern = "rsqrt_normal_$(@0)";
  if (n->op == IR_DIV && n->type == IR_F64 && n->in[0]->op != IR_CONST && p->spells_division)
    form = (Form){"divide(@0, @1)", C_ATOM, {C_LOOSE, C_LOOSE}};
  if (n->op == IR_CONVERT && n->in[0]->op == IR_AND && ir_is_int(n->in[0]->in[1], UINT32_MAX))
    form.pattern = "($)(u32)@0";
  return form;
}

static void print_pure(Printer *p, const IrNode *n) {
  Arena *arena = p->source->arena;
  struct Note *about = note(p, n);
  Form form = form_of(p, n);
  const char *in[3] = {0};
  for (int i = 0; i < n->count; i++) {
    const char *cast = is_narrow(p, n) == is_narrow(p, n->in[i]) ? NULL
                       : is_narrow(p, n)                         ? "(u32)"
                                                                 : "(i64)(i32)";
    in[i] = cast ? text_format(arena, "%s%s", cast, print_value(p, n->in[i]))
                 : operand(p, n->in[i], form.operands[i]);
  }
  const char *expression = c_apply(arena, form, n->type, in);

  if (p->placement.uses[n->id] > 1 || about->declared || about->hoisted || (p->source->hints && n->name) ||
      needs_widening(n) || strlen(expression) > LONGEST_INLINED) {
    print_definition(p, n, expression);
    return;
  }
  about->bare = expression;
  about->precedence = form.precedence;
  about->wrapped = form.precedence == C_ATOM ? expression : text_format(arena, "(%s)", expression);
  p->values[n->id] = about->wrapped;
}

// The step with the cosine that goes with a sine, or the other way round; or -1.
static int find_twin(Steps steps, const IrNode *n) {
  if (n->op != IR_SIN && n->op != IR_COS) return -1;
  for (int i = 0; i < steps.count; i++) {
    const IrNode *other = steps.at[i]->node;
    if (other && other->op == (n->op == IR_SIN ? IR_COS : IR_SIN) && other->in[0] == n->in[0]) return i;
  }
  return -1;
}

// CUDA's sincos gives the bits of sin and cos, in little more than the time of one.
static void print_twins(Printer *p, const IrNode *a, const IrNode *b) {
  const IrNode *sine = a->op == IR_SIN ? a : b, *cosine = a->op == IR_SIN ? b : a;
  define(p, sine, "", "0");
  define(p, cosine, "", "0");
  source_line(p->source, "sincos%s(%s, &%s, &%s);", a->type == IR_F32 ? "f" : "", print_bare(p, a->in[0]),
              print_value(p, sine), print_value(p, cosine));
}

// ---- Statements

void print_set_pitch(Printer *p, const IrNode *local, int pitch) { note(p, local)->pitch = pitch; }

const char *print_subscript(Printer *p, const IrNode *access) {
  return is_narrow(p, access->in[1]) ? text_format(p->source->arena, "(i32)%s", print_value(p, access->in[1]))
                                     : print_bare(p, access->in[1]);
}

static const char *cell_of(Printer *p, const IrNode *access) {
  const char *array = print_value(p, access->in[0]);
  int pitch = note(p, access->in[0])->pitch;
  if (pitch <= 1) return text_format(p->source->arena, "%s[%s]", array, print_subscript(p, access));
  return text_format(p->source->arena, "%s[%s * %dLL]", array, operand(p, access->in[1], C_PRODUCT), pitch);
}

static void clear_local(Printer *p, const IrNode *n) {
  if (!local_needs_zeros(n)) return;
  source_line(p->source, "for (i64 k = 0; k < %s; k++) %s[k * %d] = 0;", print_value(p, n->in[0]),
              print_value(p, n), (int)max64(note(p, n)->pitch, 1));
}

static const char *bits_of(Printer *p, const IrNode *n) {
  if (!ir_is_float(n->type)) return text_format(p->source->arena, "(u64)%s", print_value(p, n));
  return text_format(p->source->arena, "%s_to_bits(%s)", c_type(n->type), print_bare(p, n));
}

void print_check(Printer *p, const IrNode *n, const char *condition) {
  int details = n->op == IR_CHECK && !p->status ? n->count - 1 : 0, number = p->first_fault + (int)n->imm.i;
  Text list = text_new(p->source->arena);
  for (int i = 1; i <= details; i++) text_printf(&list, "%s%s", i > 1 ? ", " : "", bits_of(p, n->in[i]));

  source_open(p->source, "if (!%s)", condition);
  if (details) source_line(p->source, "const u64 details[] = {%s};", list.data);
  if (p->status)
    source_line(p->source, "%s = %d;", p->status, number + 1);
  else
    source_line(p->source, "weft_fault(link, %d, %s, %d);", number, details ? "details" : "0", details);
  source_line(p->source, "%s", p->on_fault);
  source_close(p->source);
}

static void print_atomic(Printer *p, const IrNode *n) {
  Arena *arena = p->source->arena;
  const char *cell = c_cell_type(n->in[0]->array->cell), *value = print_bare(p, n->in[2]);
  const char *call = text_format(arena, "%s_%s(&%s, %s)", ir_ops[n->op].name, cell, cell_of(p, n), value);
  if (p->placement.uses[n->id] == 1 && !ir_can_fault(n)) {
    source_line(p->source, "%s;", call);
    return;
  }
  print_definition(p, n, call);
  if (ir_can_fault(n))
    print_check(p, n, text_format(arena, "sum_fits_%s(%s, %s)", cell, print_value(p, n), value));
}

void print_next_values(Printer *p, const IrNode *loop) {
  IrNodes changed = {0};
  VEC_EACH (carry, loop->loop->carries)
    if (is_live(p, carry) && carry->in[1] != carry) VEC_PUSH(p->source->arena, changed, carry);

  // All but the last wait in temporaries, since one's next value may read another.
  const char **next = ARENA_NEW(p->source->arena, const char *, changed.count);
  for (int i = 0; i < changed.count; i++) {
    next[i] = print_bare(p, changed.at[i]->in[1]);
    if (i == changed.count - 1) break;
    const char *name = source_name(p->source, NULL, "next");
    source_line(p->source, "const %s %s = %s;", c_type(changed.at[i]->type), name, next[i]);
    next[i] = name;
  }
  for (int i = changed.count - 1; i >= 0; i--)
    source_line(p->source, "%s = %s;", print_value(p, changed.at[i]), next[i]);
}

static void print_for(Printer *p, const Step *step) {
  const IrNode *n = step->node;
  VEC_EACH (carry, n->loop->carries)
    if (is_live(p, carry)) print_carry(p, carry);

  // A loop with no count is a remainder or a search for convergence. Unrolling would only cost registers.
  bool stays_rolled = !n->count || n->imm.i == FOR_KEEP_ROLLED;
  if (stays_rolled && dialect_is_gpu(p->source->dialect) && !p->status)
    source_line(p->source, "#pragma unroll 1");
  const char *counter = print_name(p, n->loop->counter[0]);
  if (n->count)
    source_open(p->source, "for (i64 %s = 0; %s < %s; %s++)", counter, counter, operand(p, n->in[0], C_SUM),
                counter);
  else
    source_open(p->source, "for (i64 %s = 0;; %s++)", counter, counter);
  print_steps(p, step->body);

  const char *again = n->loop->again ? source_name(p->source, NULL, "again") : NULL;
  if (again) source_line(p->source, "const bool %s = %s;", again, print_bare(p, n->loop->again));
  print_next_values(p, n);
  if (again) source_line(p->source, "if (!%s) break;", again);
  source_close(p->source);
}

static void print_node(Printer *p, const Step *step) {
  const IrNode *n = step->node;
  if (p->source->hints && n->site && n->site->line != p->line) {
    p->line = n->site->line;
    source_line(p->source, "// line %d", p->line);
  }
  if (p->intercept && p->intercept(p, step)) return;
  switch (n->op) {
  case IR_FOR: print_for(p, step); break;
  case IR_FINAL: print_definition(p, n, print_value(p, n->in[0])); break;
  case IR_LOCAL: clear_local(p, n); break;
  case IR_LOAD: print_definition(p, n, cell_of(p, n)); break;
  case IR_STORE: source_line(p->source, "%s = %s;", cell_of(p, n), print_bare(p, n->in[2])); break;
  case IR_CHECK: print_check(p, n, print_value(p, n->in[0])); break;
  default: (ir_is_atomic(n) ? print_atomic : print_pure)(p, n);
  }
}

// ---- Branches

static void declare_escaping(Printer *p, Steps branch) {
  VEC_EACH (step, branch) {
    const IrNode *n = step->node;
    if (!n) declare_escaping(p, step->body);
    if (!n || !p->placement.escapes[n->id] || n->op == IR_LOCAL || n->type == IR_VOID) continue;
    source_line(p->source, "%s %s = %s;", variable_type(p, n), print_name(p, n), n->array ? "{0}" : "0");
    note(p, n)->declared = true;
  }
}

static bool is_opposite(const Step *a, const Step *b) {
  return !a->node && !b->node && a->condition == b->condition && a->negated != b->negated;
}

static void print_block(Printer *p, Steps steps, bool in_branch) {
  for (int i = 0; i < steps.count; i++) {
    const Step *step = steps.at[i];
    if (step->node) {
      int twin = p->source->dialect == DIALECT_CUDA ? find_twin(steps, step->node) : -1;
      if (twin < 0) print_node(p, step);
      if (twin > i) print_twins(p, step->node, steps.at[twin]->node);
      continue;
    }
    const Step *other = i + 1 < steps.count && is_opposite(step, steps.at[i + 1]) ? steps.at[++i] : NULL;
    if (!in_branch) declare_escaping(p, step->body);
    if (!in_branch && other) declare_escaping(p, other->body);

    source_open(p->source, "if (%s%s)", step->negated ? "!" : "",
                operand(p, step->condition, step->negated ? C_ATOM : C_LOOSE));
    print_block(p, step->body, true);
    if (other) {
      source_else(p->source);
      print_block(p, other->body, true);
    }
    source_close(p->source);
  }
}

void print_steps(Printer *p, Steps steps) { print_block(p, steps, false); }
