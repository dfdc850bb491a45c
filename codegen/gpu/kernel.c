// Prints one loop as a GPU kernel: the walk over its tiles, its private lines, its histograms and its
// reductions. printer.c prints the body.
#include "codegen/gpu/loop.h"
#include "codegen/gpu/printer.h"

static const GpuLoop *loop_of(const Printer *p) { return p->data; }

static int position_in(IrNodes nodes, const IrNode *n) {
  for (int k = 0; k < nodes.count; k++)
    if (nodes.at[k] == n) return k;
  return -1;
}

static IrNodes live_carries(const Printer *p) {
  IrNodes carries = {0};
  VEC_EACH (carry, loop_of(p)->loop->loop->carries)
    if (p->placement.uses[carry->id]) VEC_PUSH(p->source->arena, carries, carry);
  return carries;
}

// ---- Private lines

static void declare_locals(Printer *p) {
  const GpuLoop *g = loop_of(p);
  VEC_EACH (n, p->function->nodes) {
    if (n->op != IR_LOCAL || !p->placement.uses[n->id]) continue;
    const char *cell = c_cell_type(n->array->cell), *name = print_name(p, n);
    int line = position_in(g->lines, n);
    if (line < 0) {
      source_line(p->source, "%s %s[%d];", cell, name, (int)max64(n->in[0]->imm.i, 1));
      continue;
    }
    const char *shared =
        !g->sweeps
            ? ""
            : text_format(p->source->arena, "!scratch%d ? shared_line<%s>(offset%d, cells%d, %d) : ", line,
                          cell, line, line, g->pitch);
    source_line(p->source, "%s *const %s = %sprivate_line(scratch%d, cells%d, %d);", cell, name, shared, line,
                line, g->pitch);
    print_set_pitch(p, n, g->pitch);
  }
}

// ---- Histograms

static int histogram_of(const GpuLoop *g, const IrNode *access) {
  for (int k = 0; k < g->histograms.count; k++)
    if (g->histograms.at[k]->in[0] == access->in[0]) return k;
  return -1;
}

// Adding it changes no bit, so a bin that still holds it can be left out.
static const char *empty_bin(IrType type) {
  return type == IR_F64 ? "-0.0" : type == IR_F32 ? "-0.0f" : "0ULL";
}

static void add_to_array(Printer *p, const IrNode *add, const char *at, const char *value) {
  const char *cell = c_cell_type(add->in[0]->array->cell);
  const char *call = text_format(p->source->arena, "atomic_add_%s(&%s[%s], %s)", cell,
                                 print_value(p, add->in[0]), at, value);
  if (ir_can_fault(add))
    print_check(p, add, text_format(p->source->arena, "sum_fits_%s(%s, %s)", cell, call, value));
  else
    source_line(p->source, "%s;", call);
}

static void add_to_bins(Printer *p, const IrNode *add, int k) {
  const char *at = print_subscript(p, add), *value = print_bare(p, add->in[2]);
  // Huge terms might cancel in a bin, and so hide the overflow of a narrow cell.
  if (ir_can_fault(add))
    source_open(p->source, "if (bins%d.cells && sum_fits_i32(0, %s))", k, value);
  else
    source_open(p->source, "if (bins%d.cells)", k);
  source_line(p->source, "bins_add_%s(bins%d, %s, %s);", c_type(add->type), k, at, value);
  source_else(p->source);
  add_to_array(p, add, at, value);
  source_close(p->source);
}

static void clear_bins(Printer *p) {
  IrNodes histograms = loop_of(p)->histograms;
  for (int k = 0; k < histograms.count; k++)
    source_line(p->source, "bins_clear(bins%d, %s);", k, empty_bin(histograms.at[k]->type));
  if (histograms.count) source_line(p->source, "__syncthreads();");
}

static void flush_bins(Printer *p) {
  IrNodes histograms = loop_of(p)->histograms;
  if (histograms.count) source_line(p->source, "__syncthreads();");
  p->on_fault = "break;";
  for (int k = 0; k < histograms.count; k++) {
    const IrNode *add = histograms.at[k];
    const char *type = add->type == IR_I64 ? "u64" : c_type(add->type);
    source_open(p->source, "for (u32 cell = threadIdx.x; cell < bins%d.cells; cell += blockDim.x)", k);
    source_line(p->source, "const %s total = bins_total<%s>(bins%d, cell);", type, type, k);
    source_line(p->source, "if (to_word(total) == to_word(%s)) continue;", empty_bin(add->type));
    add_to_array(p, add, text_format(p->source->arena, "bins%d.lowest + cell", k), "total");
    source_close(p->source);
  }
}

// ---- Reductions

// The last two arguments of reduce_block and reduce_grid.
static const char *identity_and_operator(Printer *p, const IrNode *carry) {
  Arena *arena = p->source->arena;
  IrReduction reduction = ir_reduction_of(carry);
  const char *type = c_type(carry->type), *name = source_name(p->source, NULL, "combine");
  source_line(
      p->source, "const auto %s = [](%s a, %s b) -> %s { return %s; };", name, type, type, type,
      c_operation(arena, ir_reduction_op(reduction), carry->type, carry->type, (const char *[]){"a", "b"}));
  return text_format(arena, "%s, %s", c_constant(arena, carry->type, ir_identity(reduction, carry->type)),
                     name);
}

// Afterwards one thread is left, and has the totals.
static void reduce(Printer *p) {
  Source *s = p->source;
  IrNodes carries = live_carries(p);
  const char **how = ARENA_NEW(s->arena, const char *, carries.count);
  for (int k = 0; k < carries.count; k++) {
    const char *name = print_value(p, carries.at[k]);
    how[k] = identity_and_operator(p, carries.at[k]);
    source_line(s, "%s = reduce_block<%s>(%s, %s);", name, c_type(carries.at[k]->type), name, how[k]);
  }
  if (!carries.count) source_line(s, "__syncthreads();");
  source_open(s, "if (gridDim.x > 1)");
  for (int k = 0; k < carries.count; k++)
    source_line(s, "if (threadIdx.x == 0) partials[%d * gridDim.x + blockIdx.x] = to_word(%s);", k,
                print_value(p, carries.at[k]));
  source_line(s, "if (!arrives_last(link)) return;");
  for (int k = 0; k < carries.count; k++)
    source_line(s, "%s = reduce_grid<%s>(partials + %d * gridDim.x, %s);", print_value(p, carries.at[k]),
                c_type(carries.at[k]->type), k, how[k]);
  source_close(s);
  source_line(s, "if (threadIdx.x > 0) return;");
}

// ---- Tiles

static const char *tile_type(const GpuLoop *g) { return g->wide ? "i64" : "u32"; }

static const char *counter_in_tile(Printer *p, int axis) {
  const GpuLoop *g = loop_of(p);
  Text text = text_new(p->source->arena);
  text_printf(&text, "(i64)tile%d * (u32)axis%d.step + thread%d", axis, axis, axis);
  if (axis == g->row_axis && g->adjacent && g->rows > 1) text_printf(&text, " * %d", g->rows);
  if (axis == 0 && g->aligning) text_printf(&text, " - skew");
  return text.data;
}

static void print_counters(Printer *p) {
  const GpuLoop *g = loop_of(p);
  Source *s = p->source;
  int rank = g->rank;
  source_line(s, "%s rest = %stile;", tile_type(g),
              g->reverses ? "link.backwards ? tiles - 1 - tile : " : "");
  for (int axis = 0; axis < rank; axis++)
    if (axis < rank - 1 || g->banded)
      source_line(s, "%s tile%d = split(rest, axis%d.tiles);", tile_type(g), axis, axis);
    else
      source_line(s, "%s tile%d = rest;", tile_type(g), axis);
  if (g->banded) source_line(s, "tile1 += rest * axis1.tiles.by; // what is left is the number of the band");

  Text outside = text_new(s->arena);
  for (int axis = 0; axis < rank; axis++) {
    const IrNode *counter = g->loop->loop->counter[axis];
    print_definition(p, counter, counter_in_tile(p, axis));
    text_printf(&outside, " || (u64)%s >= (u64)%s", print_value(p, counter),
                print_value(p, g->loop->in[axis]));
  }
  source_line(s, "if (spare%s) continue;", outside.data);
}

static void print_tiles(Printer *p, const Step *step) {
  const GpuLoop *g = loop_of(p);
  Source *s = p->source;
  bool meets_again = p->function->results.count || g->histograms.count;
  clear_bins(p);
  source_line(s,
              "u32 spare = threadIdx.x; // not zero, in the end, if the tile has no place for this thread");
  for (int axis = 0; axis < g->rank; axis++)
    source_line(s, "const u32 thread%d = split(spare, axis%d.threads);", axis, axis);

  source_open(s, "for (%s tile = blockIdx.x; tile < (%s)tiles; tile += gridDim.x)", tile_type(g),
              tile_type(g));
  print_counters(p);
  if (meets_again) p->on_fault = "goto done;";
  print_steps(p, step->body);
  print_next_values(p, g->loop);
  source_close(s);

  if (meets_again) source_line(s, "done:;");
  flush_bins(p);
  if (p->function->results.count) reduce(p);
}

static void print_each(Printer *p, const Step *step) {
  declare_locals(p);
  VEC_EACH (carry, live_carries(p)) print_carry(p, carry);
  if (step->node->count) {
    print_tiles(p, step);
    return;
  }
  print_steps(p, step->body);
  print_next_values(p, step->node);
}

static bool intercept(Printer *p, const Step *step) {
  const IrNode *n = step->node;
  if (n->op == IR_EACH)
    print_each(p, step);
  else if (n->op == IR_ATOMIC_ADD && histogram_of(loop_of(p), n) >= 0)
    add_to_bins(p, n, histogram_of(loop_of(p), n));
  else
    return false;
  return true;
}

// ---- The function

static const char *parameter_list(Printer *p) {
  const GpuLoop *g = loop_of(p);
  Text list = text_new(p->source->arena);
  VEC_EACH (param, p->function->params) {
    if (g->promised[param->imm.i])
      text_printf(&list, "\n    u64 word%d,", (int)param->imm.i);
    else
      text_printf(&list, "\n    %s,", print_parameter(p, param));
  }
  text_printf(&list, "\n    weft_link link");
  if (g->rank) text_printf(&list, ",\n    i64 tiles, i64 skew");
  for (int axis = 0; axis < g->rank; axis++) text_printf(&list, ", weft_axis axis%d", axis);
  if (p->function->results.count) text_printf(&list, ",\n    u64 *partials, weft_result *results");
  for (int k = 0; k < g->lines.count; k++)
    text_printf(&list, ",\n    %s *__restrict__ scratch%d, i64 cells%d, i64 offset%d",
                c_cell_type(g->lines.at[k]->array->cell), k, k, k);
  for (int k = 0; k < g->histograms.count; k++) text_printf(&list, ",\n    weft_bins bins%d", k);
  return list.data;
}

void gpu_print_kernel(Source *source, const GpuLoop *g, const char *heading) {
  Printer *p = printer_new(source, g->function);
  p->intercept = intercept;
  p->data = (void *)g;
  p->spells_division = source->dialect == DIALECT_CUDA && !g->sweeps;
  p->narrow = !g->wide && g->is_simple; // in a loop, stepping a pointer is cheaper still

  source_open(source, "%s(%s)", heading, parameter_list(p));
  source_line(source, "if (weft_stopped(link)) return;");
  VEC_EACH (param, g->function->params)
    if (g->promised[param->imm.i])
      print_definition(
          p, param,
          text_format(source->arena, "redeem<%s>(link, word%d)", c_type(param->type), (int)param->imm.i));
  print_steps(p, p->placement.body);
  for (int k = 0; k < g->function->results.count; k++) {
    const IrNode *result = g->function->results.at[k];
    source_line(source, "publish(results[%d], to_word<%s>(%s));", k, c_type(result->type),
                print_bare(p, result));
  }
  source_close(source);
}
