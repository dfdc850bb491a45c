// A parallel loop for CUDA or HIP: the kernel that the library itself would print, and C++ that launches it.
#include "export/exporter.h"

const GpuLoop *export_gpu_kernel(Exporter *e, const ExportLoop *loop) {
  const GpuLoop *kernel =
      gpu_lower(e->arena, &loop->variant, (GpuShape){.most_threads = GPU_USUAL_THREADS, .wide = true});
  gpu_print_kernel(e->source, kernel,
                   text_format(e->arena, "static __global__ void %s %s_kernel",
                               gpu_launch_bounds(e->arena, kernel->most_threads, kernel->least_blocks),
                               loop->name));
  return kernel;
}

// A count or a length: a value that the kernel's arguments alone decide.
static const char *on_host(Exporter *e, const ExportLoop *loop, const GpuLoop *kernel, const IrNode *n) {
  if (n->op == IR_CONST) return c_constant(e->arena, n->type, n->imm);
  if (n->op == IR_PARAM) return export_argument(e, loop, kernel->bindings.at[n->imm.i], n);
  const char *in[3] = {0};
  for (int k = 0; k < n->count; k++) in[k] = on_host(e, loop, kernel, n->in[k]);
  return text_format(e->arena, "(%s)", c_operation(e->arena, n->op, n->type, n->in[0]->type, in));
}

static void cut_tiles(Exporter *e, const ExportLoop *loop, const GpuLoop *kernel) {
  Text counts = text_new(e->arena);
  for (int axis = 0; axis < kernel->rank; axis++)
    text_printf(&counts, "%s%s", axis ? ", " : "", on_host(e, loop, kernel, kernel->loop->in[axis]));
  bool is_bounded = kernel->function->results.count || kernel->lines.count || kernel->histograms.count;
  source_line(e->source, "const i64 count[8] = {%s};", counts.data);
  source_line(e->source, "const tiling t = cut_tiles(%d, count, %d, %d, %s);", kernel->rank, kernel->row_axis,
              kernel->rows, is_bounded ? "1056" : "1 << 21");
}

static void acquire_memory(Exporter *e, const char *field, const char *cells, const char *cell) {
  source_line(e->source, "field %s = {0, %s};", field, cells);
  source_line(e->source, "if (!acquire(run, &%s, sizeof(%s), 0)) return NO_MEMORY;", field, cell);
}

static void add_results(Exporter *e, int count, Text *arguments) {
  acquire_memory(e, "partials", text_format(e->arena, "%d * t.blocks", count), "u64");
  acquire_memory(e, "results", text_format(e->arena, "%d", count), "weft_result");
  text_printf(arguments, ", (u64 *)partials.data, (weft_result *)results.data");
}

static void add_lines(Exporter *e, const ExportLoop *loop, const GpuLoop *kernel, Text *arguments) {
  VEC_EACH (line, kernel->lines) {
    const char *cell = c_cell_type(line->array->cell), *field = source_name(e->source, line->name, "scratch");
    const char *length = on_host(e, loop, kernel, line->in[0]);
    acquire_memory(e, field, text_format(e->arena, "times(%s, t.blocks * t.threads)", length), cell);
    text_printf(arguments, ", (%s *)%s.data, times(%s, 1), 0", cell, field, length);
  }
}

static void add_histograms(Exporter *e, const ExportLoop *loop, const GpuLoop *kernel, Text *arguments) {
  source_line(e->source, "u32 shared_words = 0;");
  VEC_EACH (add, kernel->histograms) {
    const char *bins = source_name(e->source, NULL, "bins");
    source_line(e->source, "const weft_bins %s = make_bins(%s.cells, &shared_words);", bins,
                loop->ports[kernel->bindings.at[add->in[0]->imm.i].param]);
    text_printf(arguments, ", %s", bins);
  }
}

static void collect_results(Exporter *e, IrNodes results) {
  source_line(e->source, "u64 halves[%d];", 2 * results.count);
  source_line(e->source, "if (!status) status = collect(run, halves, &results);");
  for (int k = 0; k < results.count; k++)
    source_line(e->source, "if (!status) join_halves(result%d, halves + %d);", k, 2 * k);
}

void export_gpu_launch(Exporter *e, const ExportLoop *loop, const GpuLoop *kernel) {
  cut_tiles(e, loop, kernel);
  Text arguments = text_new(e->arena);
  VEC_EACH (param, kernel->function->params) {
    Binding binding = kernel->bindings.at[param->imm.i];
    if (binding.param == loop->variant.recipe.port_count)
      text_printf(&arguments, "t.axes[%d].threads.by, ", kernel->row_axis);
    else
      text_printf(&arguments, "%s, ", export_argument(e, loop, binding, param));
  }
  text_printf(&arguments, "next_link(run, %d)%s", loop->first_fault, kernel->rank ? ", t.tiles, 0" : "");
  for (int axis = 0; axis < kernel->rank; axis++) text_printf(&arguments, ", t.axes[%d]", axis);
  IrNodes results = kernel->function->results;
  if (results.count) add_results(e, results.count, &arguments);
  add_lines(e, loop, kernel, &arguments);
  if (kernel->histograms.count) add_histograms(e, loop, kernel, &arguments);

  source_line(e->source, "%s_kernel<<<t.blocks, t.threads%s>>>(%s);", loop->name,
              kernel->histograms.count ? ", 8 * shared_words" : "", arguments.data);
  source_line(e->source, "status = launch_status();");
  if (results.count) collect_results(e, results);
}
