// The kernel's host code, as the C function `compute`, and before it the loops that it calls.
#include "export/exporter.h"
#include "runtime/run.h"

#include <string.h>

const char *export_order(Exporter *e, const IrNode *array) {
  uint8_t order[MAX_RANK];
  if (array->op == IR_PARAM)
    memcpy(order, ((const Array *)e->request->samples[array->imm.i].pointer)->order, sizeof order);
  else
    temp_order(e->program->host, e->request->samples, array->array, order);
  char *digits = ARENA_NEW(e->arena, char, MAX_RANK + 1);
  for (int k = 0; k < array->array->rank; k++) digits[k] = (char)('0' + order[k]);
  return digits;
}

static bool makes_array(const IrNode *n) { return n->array && (n->op == IR_PARAM || n->op == IR_TEMP); }

// An array that is chosen at run time has a unit axis only if all that it might be agree.
static int unit_axis_of(Exporter *e, const IrNode *n) {
  if (!n->array || !n->array->rank) return -1;
  if (makes_array(n)) return export_order(e, n)[0] - '0';
  int agreed = -1;
  VEC_EACH (other, e->program->host->nodes) {
    if (!makes_array(other) || other->array->rank != n->array->rank) continue;
    if (agreed >= 0 && agreed != unit_axis_of(e, other)) return -1;
    agreed = unit_axis_of(e, other);
  }
  return agreed;
}

static void print_loops(Exporter *e, const int *uses) {
  e->loop_names = ARENA_NEW(e->arena, const char *, e->program->tasks.count);
  VEC_EACH (launch, e->program->host->nodes) {
    if (launch->op != IR_LAUNCH || !uses[launch->id]) continue;
    int *unit_axis = ARENA_NEW(e->arena, int, launch->count);
    for (int k = 0; k < launch->count; k++) unit_axis[k] = unit_axis_of(e, launch->in[k]);
    export_loop(e, launch, unit_axis);
  }
}

// ---- Statements

static void print_launch(Printer *p, const IrNode *launch) {
  Exporter *e = p->data;
  Text arguments = text_new(e->arena);
  for (int k = 0; k < launch->count; k++) text_printf(&arguments, ", %s", print_bare(p, launch->in[k]));
  const char *name = e->loop_names[launch->imm.i];
  for (int k = 0; k < e->program->tasks.at[launch->imm.i]->function->results.count; k++)
    text_printf(&arguments, ", &%s_result%d", name, k);
  source_line(p->source, "if ((status = %s(run%s))) return status;", name, arguments.data);
}

static void declare_results(Printer *p) {
  Exporter *e = p->data;
  for (int task = 0; task < e->program->tasks.count; task++) {
    IrNodes results = e->program->tasks.at[task]->function->results;
    for (int k = 0; e->loop_names[task] && k < results.count; k++)
      source_line(p->source, "%s %s_result%d = 0;", c_type(results.at[k]->type), e->loop_names[task], k);
  }
}

// What earlier rounds made here lives on only if a loop carries it.
static void release_earlier(Printer *p, const IrNode *temp) {
  Text carried = text_new(p->source->arena);
  int count = 0;
  for (const IrNode *loop = temp->scope; loop; loop = loop->scope) {
    VEC_EACH (carry, loop->loop->carries)
      if (carry->array && p->placement.uses[carry->id])
        text_printf(&carried, "%s%s.data", count++ ? ", " : "", print_value(p, carry));
  }
  if (!count) return;
  const char *name = source_name(p->source, NULL, "carried");
  source_line(p->source, "const void *const %s[] = {%s};", name, carried.data);
  source_line(p->source, "release_others(run, %d, %s, %d);", temp->id + 1, name, count);
}

static void print_temp(Printer *p, const IrNode *temp) {
  Exporter *e = p->data;
  const char *cell = c_cell_type(temp->array->cell), *made = source_name(p->source, NULL, "made");
  Text extents = text_new(e->arena);
  for (int k = 0; k < temp->count; k++)
    text_printf(&extents, "%s%s", k ? ", " : "", print_bare(p, temp->in[k]));
  release_earlier(p, temp);
  source_line(p->source, "field %s = {0, 0, 0, {%s}};", made, temp->count ? extents.data : "0");
  source_line(p->source, "lay_out(&%s, \"%s\");", made, export_order(e, temp));
  source_line(p->source, "if (!acquire(run, &%s, sizeof(%s), %d)) return NO_MEMORY;", made, cell,
              temp->id + 1);
  source_line(p->source, "ZERO(%s, %s);", cell, made);
  print_definition(p, temp, made);
}

static bool intercept(Printer *p, const Step *step) {
  Exporter *e = p->data;
  const IrNode *n = step->node;
  switch (n->op) {
  case IR_LAUNCH: print_launch(p, n); return true;
  case IR_TEMP: print_temp(p, n); return true;
  case IR_RELEASE:
    source_line(p->source, "release_temp(run, %s.data);", print_value(p, n->in[0]));
    return true;
  case IR_RESULT:
    print_definition(p, n,
                     text_format(e->arena, "%s_result%d", e->loop_names[n->in[0]->imm.i], (int)n->imm.i));
    return true;
  case IR_EXTENT:
    print_definition(p, n,
                     text_format(e->arena, "%s.extent[%d]", print_value(p, n->in[0]), (int)n->in[1]->imm.i));
    return true;
  case IR_RSQRT: // a GPU's own is not for host code
    print_definition(p, n, text_format(e->arena, "1 / sqrt(%s)", print_bare(p, n->in[0])));
    return true;
  case IR_CHECK:
    p->first_fault = EXPORT_FIRST_SITE - 1 + e->sites.count - (int)n->imm.i;
    VEC_PUSH(e->arena, e->sites, n->site);
    return false;
  default: return false;
  }
}

void export_host_code(Exporter *e) {
  IrFunction *host = arena_copy(e->arena, e->program->host, sizeof *host);
  host->arena = e->arena;
  Printer *p = printer_new(e->source, host);
  p->intercept = intercept;
  p->data = e;
  p->status = "status";
  p->on_fault = "return status;";
  print_loops(e, p->placement.uses);

  source_forget_names(e->source);
  Text list = text_new(e->arena);
  VEC_EACH (param, host->params) text_printf(&list, ", %s %s", c_type(param->type), print_name(p, param));
  for (int k = 0; k < host->results.count; k++)
    text_printf(&list, ", %s *result%d", c_type(host->results.at[k]->type), k);
  if (dialect_is_gpu(e->source->dialect)) source_line(e->source, "#ifdef WITH_HOST_CODE");
  source_open(e->source, "static int compute(kernel_run *run%s)", list.data);
  source_line(e->source, "int status = 0;");
  declare_results(p);
  print_steps(p, p->placement.body);
  for (int k = 0; k < host->results.count; k++)
    source_line(e->source, "*result%d = %s;", k, print_bare(p, host->results.at[k]));
  source_line(e->source, "return status;");
  source_close(e->source);
  source_gap(e->source);
}
