// Decides how a variant runs on a GPU, from what its body does.
#include "codegen/gpu/abi.h"
#include "codegen/gpu/loop.h"
#include "ir/rewrite.h"
#include "passes/batch.h"
#include "passes/place.h"
#include "passes/rows.h"

enum {
  ROWS_COST = 400,    // as place.h counts: more work than this in a thread hides latency by itself
  ROWS_LOADS = 72,    // each in flight holds a register or two
  JAMMED_NODES = 300, // of a body with loops; a larger one is short of registers as it is
  SQUEEZED_NODES = 600,
  COMPARED_LOADS = 256,  // keeps the search for neighbours quick
  PRIVATE_BYTES = 512,   // of LOCALs in a thread's registers or stack
  INTERLEAVED_LINES = 32 // enough for whole cache lines; any number would be correct
};

GpuShape gpu_shape(const Schedule *schedule) {
  int64_t threads = max64(schedule->block_x, 1) * max64(schedule->block_y, 1);
  int batch =
      schedule->batch > 0 ? 1 << (31 - __builtin_clz((unsigned)min64(schedule->batch, GPU_MOST_ROWS))) : 0;
  return (GpuShape){.redeems = true,
                    .batch = batch,
                    .rows = (int)min64(max64(schedule->rows, 0), GPU_MOST_ROWS),
                    .most_threads = threads > GPU_USUAL_THREADS ? GPU_MOST_THREADS : GPU_USUAL_THREADS};
}

const char *gpu_launch_bounds(Arena *arena, int most_threads, int least_blocks) {
  if (!least_blocks) return text_format(arena, "__launch_bounds__(%d)", most_threads);
  return text_format(arena, "__launch_bounds__(%d, %d)", most_threads, least_blocks);
}

const char *gpu_entry_heading(Arena *arena, int most_threads, int least_blocks) {
  return text_format(arena, "extern \"C\" __global__ void %s " GPU_ENTRY,
                     gpu_launch_bounds(arena, most_threads, least_blocks));
}

static IrNodes live_statements(const IrFunction *f) {
  const int *uses = ir_count_uses(f);
  IrNodes statements = {0};
  VEC_EACH (n, f->nodes)
    if (uses[n->id] && ir_is_statement(n) && n->op != IR_EACH) VEC_PUSH(f->arena, statements, n);
  return statements;
}

// ---- Rows

// By id: a bit for each axis of the loop that a value follows by arithmetic alone.
static const uint8_t *find_axes(const IrFunction *f) {
  uint8_t *axes = ARENA_NEW(f->arena, uint8_t, f->nodes.count);
  VEC_EACH (n, f->nodes) {
    if (n->op == IR_COUNTER && n->scope->op == IR_EACH) axes[n->id] = 1 << n->imm.i;
    for (int k = 0; ir_ops[n->op].class == IR_PURE && k < n->count; k++) axes[n->id] |= axes[n->in[k]->id];
  }
  return axes;
}

// The axis along which two loads are neighbours, or -1.
static int axis_between(const IrNode *a, const IrNode *b, const uint8_t *axes) {
  if (a->in[0] != b->in[0]) return -1;
  int found = -1;
  for (int k = 1; k < a->count; k++) {
    if (a->in[k] == b->in[k]) continue;
    unsigned followed = axes[a->in[k]->id];
    if (found >= 0 || followed != axes[b->in[k]->id] || __builtin_popcount(followed) != 1) return -1;
    found = __builtin_ctz(followed);
  }
  return found;
}

// Per axis: how many loads have an earlier one as a neighbour.
static void count_neighbours(const IrFunction *f, IrNodes loads, int *neighbours) {
  const uint8_t *axes = find_axes(f);
  for (int i = 0; i < loads.count && i < COMPARED_LOADS; i++) {
    bool has[MAX_RANK] = {0};
    for (int j = 0; j < i; j++) {
      int axis = axis_between(loads.at[i], loads.at[j], axes);
      if (axis >= 0) has[axis] = true;
    }
    for (int axis = 0; axis < MAX_RANK; axis++) neighbours[axis] += has[axis];
  }
}

// Each array keeps as many planes in use as it has loads in a line along a later axis.
static int plane_bytes(const IrFunction *f, IrNodes statements) {
  const uint8_t *axes = find_axes(f);
  int bytes = 0, compared = (int)min64(statements.count, COMPARED_LOADS);
  VEC_EACH (array, f->params) {
    int planes = 0;
    for (int i = 0; i < compared; i++) {
      const IrNode *access = statements.at[i];
      if (!ir_is_access(access) || access->in[0] != array) continue;
      int line = 1;
      for (int j = 0; j < compared && access->op == IR_LOAD; j++)
        line += statements.at[j]->op == IR_LOAD && axis_between(access, statements.at[j], axes) >= 2;
      planes = (int)max64(planes, line);
    }
    if (planes) bytes += planes * cell_bytes(array->array->cell);
  }
  return bytes;
}

static int usual_rows(const IrFunction *f, int loads) {
  int cost = 0, rows = loads ? 4 : GPU_MOST_ROWS;
  VEC_EACH (step, place(f).body)
    if (step->node && step->node->op == IR_EACH)
      VEC_EACH (inner, step->body) cost += inner->cost;
  while (rows > 1 && (rows * (int64_t)cost > ROWS_COST || rows * loads > ROWS_LOADS)) rows /= 2;
  return rows;
}

// As in an N-body sum or a matrix product: if all iterations run the same inner loops, and at least half of
// their loads are of the same cells, rows can share those. Gives how many rows that is worth.
static int rows_sharing_loops(const IrFunction *f, int axis) {
  const uint8_t *axes = find_axes(f);
  int shared = 0, own = 0;
  VEC_EACH (n, live_statements(f)) {
    if (n->op == IR_LOCAL) return 1;
    if (n->op == IR_FOR && (!n->count || n->in[0]->scope || n->loop->again || (n->guard && n->guard->scope)))
      return 1;
    if (!ir_is_access(n) || n->scope->op == IR_EACH) continue;
    if (n->op != IR_LOAD) return 1;
    bool is_shared = true;
    for (int k = 1; k < n->count; k++) is_shared &= !(axes[n->in[k]->id] >> axis & 1);
    ++*(is_shared ? &shared : &own);
  }
  return !shared || own > shared || f->nodes.count > JAMMED_NODES ? 1 : own ? 4 : 2;
}

// Rows go along the axis on which they share most loads. The fastest axis is for the lanes of a warp.
static void choose_rows(GpuLoop *g, const IrFunction *f, int asked) {
  int rank = g->rank, neighbours[MAX_RANK] = {0};
  IrNodes loads = {0};
  g->is_simple = true;
  VEC_EACH (n, live_statements(f)) {
    if (n->op == IR_LOAD) VEC_PUSH(f->arena, loads, n);
    if (n->op == IR_FOR || n->op == IR_LOCAL) g->is_simple = false;
  }
  count_neighbours(f, loads, neighbours);

  g->row_axis = rank > 1;
  for (int axis = 0; axis < rank; axis++) {
    g->has_neighbours[axis] = neighbours[axis] > 0;
    if (axis < 2 || !neighbours[axis]) continue;
    g->banded = true;
    if (neighbours[axis] > neighbours[g->row_axis]) g->row_axis = axis;
  }
  if (g->banded) g->plane_bytes = plane_bytes(f, live_statements(f));
  g->adjacent = g->is_simple && g->row_axis > 0 && neighbours[g->row_axis];
  g->rows = !rank ? 1 : g->is_simple ? usual_rows(f, loads.count) : rows_sharing_loops(f, g->row_axis);
  if (asked && rank && !g->rounds && (g->is_simple || g->rows > 1)) g->rows = asked;
}

// ---- Memory

static int count_loops(const IrFunction *f) {
  int loops = 0;
  VEC_EACH (n, live_statements(f)) loops += n->op == IR_FOR;
  return loops;
}

static void find_lines(GpuLoop *g, IrNodes statements) {
  int64_t room = PRIVATE_BYTES;
  g->pitch = g->rank ? INTERLEAVED_LINES : 1;
  VEC_EACH (n, statements) {
    if (n->op != IR_LOCAL) continue;
    int bytes = cell_bytes(n->array->cell);
    if (n->in[0]->op == IR_CONST && n->in[0]->imm.i <= room / bytes)
      room -= max64(n->in[0]->imm.i, 0) * bytes;
    else
      VEC_PUSH(g->function->arena, g->lines, n);
  }
}

static void find_histograms(GpuLoop *g, IrNodes statements) {
  const int *uses = ir_count_uses(g->function);
  VEC_EACH (array, g->function->params) {
    IrNode *first = NULL;
    bool only_added_to = array->array && g->rank;
    VEC_EACH (n, statements) {
      if (!only_added_to) break;
      if (!ir_is_access(n) || n->in[0]->op != IR_PARAM || n->in[0]->array->alias != array->array->alias)
        continue;
      only_added_to = n->op == IR_ATOMIC_ADD && uses[n->id] == 1;
      if (!first && n->in[0] == array) first = n;
    }
    if (first && only_added_to) VEC_PUSH(g->function->arena, g->histograms, first);
  }
}

// A store to part of a cache line costs more than a load from one.
static const IrNode *first_store(IrNodes statements) {
  VEC_EACH (n, statements)
    if (n->op == IR_STORE && n->in[0]->op == IR_PARAM) return n;
  return NULL;
}

static bool has_rounded_reduction(const IrNode *loop) {
  // Even a minimum shows the order, in the sign of a zero.
  VEC_EACH (carry, loop->loop->carries)
    if (ir_is_float(carry->type)) return true;
  return false;
}

static int least_blocks(const GpuLoop *g, const IrFunction *f, bool streams) {
  // Short of registers, the compiler would make the loads of the rows a few at a time, and wait for each lot.
  if (g->is_simple || g->rows > 1) return g->rows > 1;
  // Heavy arithmetic needs many threads to hide its latency, which is worth a squeeze if the body is not
  // large.
  bool is_heavy = g->rank && !streams;
  return is_heavy && g->most_threads == GPU_USUAL_THREADS && f->nodes.count <= SQUEEZED_NODES ? 3 : 0;
}

// Jammed rows leave too few registers for a long batch of wide loads.
static int usual_batch(const GpuLoop *g, const IrFunction *f, bool streams) {
  if (!streams) return SHORT_BATCH;
  VEC_EACH (n, live_statements(f))
    if (g->rows > 1 && n->op == IR_LOAD && n->type != IR_F32) return LONG_BATCH;
  return LONGEST_BATCH;
}

// Old cells that need no snapshot are the array itself. Saying so lets its pointer be `restrict`.
static IrFunction *merge_ports(Arena *arena, const Variant *variant) {
  IrRewriter r = ir_rewriter(variant->function, ir_function(arena, variant->function->name), ir_copy, NULL);
  const Port *ports = variant->recipe.ports;
  VEC_EACH (param, variant->function->params) {
    const Port *port = &ports[ir_copy_param(&r, param)->imm.i];
    if (port->kind == PORT_OLD && port->alias == ports[port->input].alias)
      r.map[param->id] = r.to->params.at[port->input];
  }
  return ir_rewrite_all(&r);
}

// A coordinate becomes a float sooner if the compiler sees that it has only 32 bits.
static IrNode *narrow_coordinate(IrRewriter *r, IrNode *n) {
  if (n->op != IR_CONVERT || n->in[0]->type != IR_I64) return ir_copy(r, n);
  const IrNode *counter = n->in[0];
  if (counter->op == IR_ADD && counter->in[1]->op == IR_CONST &&
      (uint64_t)counter->in[1]->imm.i < GPU_NARROW_LIMIT)
    counter = counter->in[0];
  if (counter->op != IR_COUNTER || counter->scope->op != IR_EACH) return ir_copy(r, n);
  return ir_convert(r->to, n->type,
                    ir_binary(r->to, IR_AND, ir_mapped(r, n->in[0]), ir_int(r->to, UINT32_MAX)));
}

static void find_promised(GpuLoop *g, const Task *task) {
  for (int k = 0; k < g->bindings.count && task->promised; k++) {
    int param = g->bindings.at[k].param;
    g->promised[k] = param < task->function->params.count && task->promised[param];
  }
}

GpuLoop *gpu_lower(Arena *arena, const Variant *variant, GpuShape shape) {
  IrFunction *f = pass_hoist_loads(merge_ports(arena, variant));
  if (!shape.wide) f = ir_rewrite(f, narrow_coordinate, NULL);
  GpuLoop *g = ARENA_NEW(arena, GpuLoop, 1);
  g->rank = variant->loop ? variant->loop->count : 0;
  g->rounds = g->rank && has_rounded_reduction(variant->loop);
  g->wide = shape.wide;
  g->most_threads = g->rounds ? GPU_USUAL_THREADS : shape.most_threads;

  choose_rows(g, f, shape.rows);
  bool streams = !g->is_simple && streams_in_batches(f);
  g->sweeps = streams && g->rank && g->rows == 1 && count_loops(f) > 1;
  g->least_blocks = least_blocks(g, f, streams);
  if (g->rows > 1) f = pass_jam_rows(f, g->row_axis, g->rows, g->adjacent);
  g->batch = shape.batch ? shape.batch : usual_batch(g, f, streams);
  if (!g->is_simple) f = pass_batch_rounds(f, g->batch, shape.batch);
  g->function = pass_flatten(f, &g->bindings);
  g->loop = g->function->body.count ? g->function->body.at[0] : NULL;
  if (!g->loop) g->rank = 0;

  g->promised = ARENA_NEW(arena, bool, g->bindings.count);
  if (shape.redeems) find_promised(g, variant->task);

  IrNodes statements = live_statements(g->function);
  find_lines(g, statements);
  find_histograms(g, statements);
  g->reverses = g->rank && g->is_simple && !g->rounds;
  bool spaced_along_lanes = g->row_axis == 0 && g->rows > 1;
  if (g->reverses && !spaced_along_lanes) g->aligning = first_store(statements);
  return g;
}
