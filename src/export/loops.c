// The C function for one task: its checks, its snapshots, and then the loop itself in the target's manner.
#include "export/exporter.h"

static Variant general_variant(Exporter *e, Task *task, const int *unit_axis, IrFunction **checks) {
  Recipe recipe = recipe_for_any_size(e->arena, task, unit_axis, e->options);
  Error error;
  const Variant *shared = variant_for(task, &recipe, e->options, &error);
  if (!shared) arena_raise(e->arena, error.status, "%s", error.message);
  Variant variant = {.task = task, .recipe = shared->recipe, .faults = shared->faults};
  variant.function = hoist_checks(e->arena, shared->function, checks);
  variant.loop = variant.function->body.count ? variant.function->body.at[0] : NULL;
  return variant;
}

static const char *parameter_list(Exporter *e, const ExportLoop *loop) {
  const IrFunction *f = loop->variant.task->function;
  Text list = text_new(e->arena);
  for (int k = 0; k < f->params.count; k++)
    text_printf(&list, ", %s %s", c_type(f->params.at[k]->type), loop->ports[k]);
  for (int k = 0; k < f->results.count; k++)
    text_printf(&list, ", %s *result%d", c_type(f->results.at[k]->type), k);
  return list.data;
}

static void refuse_overlaps(Exporter *e, const ExportLoop *loop) {
  const Task *task = loop->variant.task;
  IrNodes params = task->function->params;
  for (int a = 0; a < params.count; a++)
    for (int b = 0; b < a; b++)
      if (params.at[a]->array && params.at[b]->array && (task->written[a] || task->written[b]))
        source_line(e->source, "if (overlap(&%s, &%s)) return OVERLAP;", loop->ports[b], loop->ports[a]);
}

static bool print_short_check(Printer *p, const Step *step) {
  const IrNode *n = step->node;
  if (n->op != IR_CHECK) return false;
  source_line(p->source, "if (!%s) return %d;", print_value(p, n->in[0]), p->first_fault + (int)n->imm.i + 1);
  return true;
}

static void print_checks(Exporter *e, const ExportLoop *loop, const IrFunction *checks) {
  Printer *p = printer_new(e->source, checks);
  p->first_fault = loop->first_fault;
  p->intercept = print_short_check;
  VEC_EACH (param, checks->params) p->values[param->id] = loop->ports[param->imm.i];
  if (checks->body.count)
    source_line(e->source, "// Indices that are in range at both ends of the loop are so throughout.");
  print_steps(p, p->placement.body);
}

// For a number that the script did not name: what it counts or measures.
static const char *port_hint(Exporter *e, const IrNode *launch, const Task *task, const IrNode *port) {
  if (port->name || port->imm.i >= launch->count) return port->name;
  for (int axis = 0; axis < task->loop->count; axis++) {
    const char *counter = task->loop->loop->counter[axis]->name;
    if (counter && task->loop->in[axis] == task->function->params.at[port->imm.i])
      return text_format(e->arena, "%s_count", counter);
  }
  const IrNode *value = launch->in[port->imm.i];
  if (value->op != IR_EXTENT || !value->in[0]->name) return NULL;
  return text_format(e->arena, "%s_extent%d", value->in[0]->name, (int)value->in[1]->imm.i + 1);
}

static void open_extra_ports(Exporter *e, const ExportLoop *loop) {
  const Recipe *recipe = &loop->variant.recipe;
  for (int k = loop->variant.task->function->params.count; k < recipe->port_count; k++) {
    const char *name = loop->ports[k], *input = loop->ports[recipe->ports[k].input];
    const char *cell = c_cell_type(loop->variant.function->params.at[k]->array->cell);
    source_line(e->source, "field %s = %s;", name, input);
    source_line(e->source, "if (!acquire(run, &%s, sizeof(%s), 0)) return NO_MEMORY;", name, cell);
    if (recipe->ports[k].kind == PORT_OLD)
      source_line(e->source, "COPY(%s, %s, %s);", cell, name, input);
    else
      source_line(e->source, "ZERO(%s, %s);", cell, name);
  }
}

const char *export_argument(Exporter *e, const ExportLoop *loop, Binding binding, const IrNode *param) {
  const char *port = loop->ports[binding.param];
  if (binding.what == BIND_STRIDE) return text_format(e->arena, "%s.stride[%d]", port, binding.axis);
  if (binding.what == BIND_VALUE) return port;
  return text_format(e->arena, "(%s *)%s.data", c_cell_type(param->array->cell), port);
}

void export_loop(Exporter *e, const IrNode *launch, const int *unit_axis) {
  Source *s = e->source;
  Task *task = e->program->tasks.at[launch->imm.i];
  IrFunction *checks;
  source_forget_names(s);
  ExportLoop loop = {.name = text_format(e->arena, "loop%d", (int)launch->imm.i + 1),
                     .variant = general_variant(e, task, unit_axis, &checks),
                     .first_fault = EXPORT_FIRST_SITE - 1 + e->sites.count};
  e->loop_names[launch->imm.i] = loop.name;
  VEC_EACH (site, loop.variant.faults) VEC_PUSH(e->arena, e->sites, site);
  IrNodes ports = loop.variant.function->params;
  loop.ports = ARENA_NEW(e->arena, const char *, ports.count);
  for (int k = 0; k < ports.count; k++)
    loop.ports[k] = source_name(s, port_hint(e, launch, task, ports.at[k]), "p");

  if (launch->site) source_line(s, "// The loop on line %d.", launch->site->line);
  const GpuLoop *kernel = dialect_is_gpu(s->dialect) ? export_gpu_kernel(e, &loop) : NULL;
  if (kernel) source_line(s, "#ifdef WITH_HOST_CODE");
  source_open(s, "static int %s(kernel_run *run%s)", loop.name, parameter_list(e, &loop));
  source_line(s, "int status = 0;");
  source_line(s, "const block *const mark = run->held;");
  refuse_overlaps(e, &loop);
  print_checks(e, &loop, checks);
  open_extra_ports(e, &loop);
  if (kernel)
    export_gpu_launch(e, &loop, kernel);
  else
    export_directive_loop(e, &loop);
  source_line(s, "release_since(run, mark);");
  source_line(s, "return status;");
  source_close(s);
  if (kernel) source_line(s, "#endif");
  source_gap(s);
}
