// A parallel loop as a nest of C loops under OpenMP or OpenACC directives.
#include "export/exporter.h"

enum { INTERLEAVED_LINES = 32 }; // on an accelerator, so that neighbouring iterations' accesses coalesce

#define CONTINUED " \\\n     " // a directive, on its next line

typedef struct {
  Exporter *e;
  const ExportLoop *loop;
  IrNodes carries, locals;
  bool can_fault, has_loops;
  Text present;         // the arrays that the loop uses, as sections
  const char **scratch; // per local
} Nest;

static bool is_offloaded(const Printer *p) { return p->source->dialect != DIALECT_OPENMP; }

static void survey_body(Printer *p, Nest *nest) {
  VEC_EACH (n, p->function->nodes) {
    if (!p->placement.uses[n->id]) continue;
    if (n->op == IR_CARRY && n->scope->op == IR_EACH) VEC_PUSH(nest->e->arena, nest->carries, n);
    if (n->op == IR_LOCAL) VEC_PUSH(nest->e->arena, nest->locals, n);
    nest->can_fault |= ir_can_fault(n);
    nest->has_loops |= n->op == IR_FOR;
  }
}

static void add_present(Nest *nest, const char *pointer, const char *field) {
  text_printf(&nest->present, "%s%s[0:%s.cells]", nest->present.length ? ", " : "", pointer, field);
}

// ---- Private lines: one per thread on the host, one per iteration on an accelerator

static void acquire_scratch(Printer *p, const IrNode *each) {
  Nest *nest = p->data;
  Source *s = p->source;
  if (!nest->locals.count) return;
  const char *lines = !each->count      ? "1"
                      : is_offloaded(p) ? print_value(p, each->in[0])
                                        : "omp_get_max_threads()";
  for (int axis = 1; is_offloaded(p) && axis < each->count; axis++)
    lines = text_format(s->arena, "times(%s, %s)", lines, print_bare(p, each->in[axis]));
  if (is_offloaded(p)) {
    source_line(s, "// Each iteration has a line of scratch, interleaved with those of its neighbours.");
    lines = text_format(s->arena, "times(%s / %d + 1, %d)", lines, INTERLEAVED_LINES, INTERLEAVED_LINES);
  }
  source_line(s, "const i64 lines = %s;", lines);

  nest->scratch = ARENA_NEW(s->arena, const char *, nest->locals.count);
  for (int k = 0; k < nest->locals.count; k++) {
    const IrNode *local = nest->locals.at[k];
    const char *cell = c_cell_type(local->array->cell), *field = source_name(s, NULL, "scratch");
    nest->scratch[k] = source_name(s, local->name, "lines");
    source_line(s, "field %s = {0, times(lines, %s)};", field, print_bare(p, local->in[0]));
    source_line(s, "if (!acquire(run, &%s, sizeof(%s), 0)) return NO_MEMORY;", field, cell);
    source_line(s, "%s *const %s = %s.data;", cell, nest->scratch[k], field);
    add_present(nest, nest->scratch[k], field);
  }
}

static void declare_locals(Printer *p, const IrNode *each) {
  const Nest *nest = p->data;
  if (!nest->locals.count) return;
  const char *line = !is_offloaded(p) && each->count ? "omp_get_thread_num()" : "0";
  for (int axis = each->count - 1; is_offloaded(p) && axis >= 0; axis--) {
    const char *i = print_value(p, each->loop->counter[axis]);
    bool slowest = axis == each->count - 1;
    line = slowest ? i
                   : text_format(p->source->arena, "(%s * %s + %s)", line, print_value(p, each->in[axis]), i);
  }
  source_line(p->source, "const i64 line = %s;", line);

  int pitch = is_offloaded(p) ? INTERLEAVED_LINES : 1;
  const char *group =
      pitch == 1 ? "line" : text_format(p->source->arena, "line %% %d + line / %d * %d", pitch, pitch, pitch);
  for (int k = 0; k < nest->locals.count; k++) {
    const IrNode *local = nest->locals.at[k];
    source_line(p->source, "%s *const __restrict__ %s = %s + %s * max_i64(%s, 0);",
                c_cell_type(local->array->cell), print_name(p, local), nest->scratch[k], group,
                print_bare(p, local->in[0]));
    print_set_pitch(p, local, pitch);
  }
}

// ---- Directives

static const char *operator_of(const IrNode *carry) {
  return (const char *[]){[IR_SUM] = "+",        [IR_PRODUCT] = "*", [IR_LEAST] = "min",
                          [IR_GREATEST] = "max", [IR_ALL] = "&&",    [IR_ANY] = "||"}[carry->imm.i];
}

// How the numbers that the loop changes come back: reduced, or else copied.
static const char *scalar_clauses(Printer *p, bool reduces) {
  const Nest *nest = p->data;
  const char *copied = p->source->dialect == DIALECT_OPENACC ? "copy(" : "map(tofrom: ";
  Text clauses = text_new(p->source->arena);
  for (int k = -nest->can_fault; k < nest->carries.count; k++) {
    const char *name = k < 0 ? "status" : print_value(p, nest->carries.at[k]);
    if (is_offloaded(p)) text_printf(&clauses, CONTINUED " %s%s)", copied, name);
    if (reduces)
      text_printf(&clauses, " reduction(%s: %s)", k < 0 ? "max" : operator_of(nest->carries.at[k]), name);
  }
  return clauses.data;
}

// Over the loops from that axis inwards.
static void print_directive(Printer *p, int rank, int axis) {
  const Nest *nest = p->data;
  Source *s = p->source;
  const char *scalars = scalar_clauses(p, rank > 0), *arrays = "";
  bool is_acc = s->dialect == DIALECT_OPENACC;
  if (nest->present.length)
    arrays = text_format(s->arena, is_acc ? CONTINUED " present(%s)" : CONTINUED " map(alloc: %s)",
                         nest->present.data);
  const char *simd = nest->can_fault || nest->has_loops || nest->locals.count ? "" : " simd";

  if (s->dialect == DIALECT_OPENMP) {
    if (rank == 1) source_line(s, "#pragma omp parallel for%s%s", simd, scalars);
    if (rank > 1 && axis == rank - 1)
      source_line(s, "#pragma omp parallel for collapse(%d)%s", rank - (*simd != 0), scalars);
    if (rank > 1 && axis == 0 && *simd) source_line(s, "#pragma omp simd%s", scalars);
  } else if (!rank) {
    source_line(s, "#pragma %s%s%s", is_acc ? "acc serial" : "omp target", arrays, scalars);
  } else if (axis == rank - 1) {
    source_line(s, "#pragma %s%s collapse(%d)%s%s",
                is_acc ? "acc parallel loop gang vector" : "omp target teams distribute parallel for",
                is_acc ? "" : simd, rank, arrays, scalars);
  }
}

static void print_nest(Printer *p, const Step *step) {
  const Nest *nest = p->data;
  Source *s = p->source;
  const IrNode *each = step->node;
  acquire_scratch(p, each);
  VEC_EACH (carry, nest->carries) print_carry(p, carry);
  if (!each->count) {
    print_directive(p, 0, 0);
    source_open(s, "for (int once = 0; once < 1; once++)");
  }
  for (int axis = each->count - 1; axis >= 0; axis--) {
    const char *i = print_name(p, each->loop->counter[axis]);
    print_directive(p, each->count, axis);
    source_open(s, "for (i64 %s = 0; %s < %s; %s++)", i, i, print_value(p, each->in[axis]), i);
  }
  declare_locals(p, each);
  print_steps(p, step->body);
  print_next_values(p, each);
  if (nest->can_fault) source_line(s, "failed:;");
  for (int k = 0; k < max64(each->count, 1); k++) source_close(s);
}

static bool intercept(Printer *p, const Step *step) {
  if (step->node->op != IR_EACH) return false;
  print_nest(p, step);
  return true;
}

void export_directive_loop(Exporter *e, const ExportLoop *loop) {
  Bindings bindings;
  Printer *p = printer_new(e->source, pass_flatten(loop->variant.function, &bindings));
  Nest nest = {.e = e, .loop = loop, .present = text_new(e->arena)};
  p->intercept = intercept;
  p->data = &nest;
  p->first_fault = loop->first_fault;
  p->status = "status";
  p->on_fault = "goto failed;";
  survey_body(p, &nest);

  VEC_EACH (param, p->function->params) {
    Binding binding = bindings.at[param->imm.i];
    const char *argument = export_argument(e, loop, binding, param);
    if (binding.what == BIND_VALUE)
      p->values[param->id] = argument;
    else
      source_line(e->source, "%s = %s;", print_parameter(p, param), argument);
    if (param->array) add_present(&nest, print_value(p, param), loop->ports[binding.param]);
  }
  print_steps(p, p->placement.body);
  for (int k = 0; k < p->function->results.count; k++)
    source_line(e->source, "*result%d = %s;", k, print_bare(p, p->function->results.at[k]));
}
