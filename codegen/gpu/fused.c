// The frame of a fused kernel: its arguments, where a thread stands, and the loop over planes.
#include "codegen/gpu/abi.h"
#include "codegen/gpu/fused_printer.h"
#include "codegen/gpu/printer.h"

#include <string.h>

// ---- Things that the loop asks for

const char *fused_word(FusedPrinter *p, const char *type, const char *name, FusedArgument argument) {
  int k = 0;
  while (k < p->word_names.count && strcmp(p->word_names.at[k], name) != 0) k++;
  if (k == p->word_names.count) {
    VEC_PUSH(p->arena, p->word_names, name);
    VEC_PUSH(p->arena, p->kernel.words, argument);
    source_line(p->members, "alignas(8) %s %s;", type, name);
  }
  return FORMAT(p, "a.%s", name);
}

static const char *number(FusedPrinter *p, const char *name, int64_t value) {
  return fused_word(p, "i32", name, (FusedArgument){.kind = FUSED_NUMBER, .value = value});
}

static int32_t narrowed(int64_t coordinate) {
  return (int32_t)min64(max64(coordinate, -MAX_COORDINATE), MAX_COORDINATE);
}

static int add_box(FusedPrinter *p, const Box *box, bool share) {
  FusedBox bounds;
  for (int role = 0; role < SPACE_RANK; role++) {
    bounds.low[role] = narrowed(box->along[p->tiling->axis[role]].low);
    bounds.high[role] = narrowed(box->along[p->tiling->axis[role]].high);
  }
  for (int k = 0; k < p->kernel.boxes.count && share; k++)
    if (!memcmp(&p->kernel.boxes.at[k], &bounds, sizeof bounds)) return k;
  VEC_PUSH(p->arena, p->kernel.boxes, bounds);
  VEC_PUSH(p->arena, p->masked, false);
  return p->kernel.boxes.count - 1;
}

int fused_box(FusedPrinter *p, const Box *box) { return add_box(p, box, true); }

const char *fused_mask(FusedPrinter *p, const Box *box, const char *plane) {
  int k = fused_box(p, box);
  if (!p->masked.at[k]) source_line(p->setup, "const u32 in%d = patch_mask(b.at[%d], xs, ys);", k, k);
  p->masked.at[k] = true;
  return FORMAT(p, "on_plane(b.at[%d], in%d, %s)", k, k, plane);
}

bool fused_inner_holds(FusedPrinter *p, const Box *box) {
  if (box_is_bulk(p->flow, box)) {
    p->core = box_meet(&p->core, box);
    return true;
  }
  int k = fused_box(p, box);
  VEC_EACH (avoided, p->avoid)
    if (avoided == k) return false;
  VEC_PUSH(p->arena, p->avoid, k);
  return false;
}

static void print_function(FusedPrinter *p, const IrFunction *shared, const char *name) {
  IrFunction function = *shared;
  function.arena = p->arena;
  Printer *printer = printer_new(p->functions, &function);
  Text list = text_new(p->arena);
  VEC_EACH (param, function.params) text_printf(&list, "%s, ", print_parameter(printer, param));
  for (int k = 0; k < function.results.count; k++)
    text_printf(&list, "%s%s &result%d", k ? ", " : "", c_type(function.results.at[k]->type), k);
  source_open(p->functions, "HELPER void %s(%s)", name, list.data);
  print_steps(printer, printer->placement.body);
  for (int k = 0; k < function.results.count; k++)
    source_line(p->functions, "result%d = %s;", k, print_value(printer, function.results.at[k]));
  source_close(p->functions);
}

const char *fused_function(FusedPrinter *p, const Stencil *stencil) {
  VEC_EACH (known, p->functions_of)
    if (known.stencil == stencil) return known.name;
  Digest digest = ir_digest(stencil->function);
  int k = 0;
  while (k < p->printed.count && !digest_equal(p->printed.at[k], digest)) k++;
  const char *name = FORMAT(p, "stencil%d", k);
  if (k == p->printed.count) {
    VEC_PUSH(p->arena, p->printed, digest);
    print_function(p, stencil->function, name);
  }
  VEC_PUSH(p->arena, p->functions_of, (FusedFunction){stencil, name});
  return name;
}

// ---- Before the loop

static void print_coordinates(FusedPrinter *p, int role, char name, int count) {
  const Tiling *t = p->tiling;
  source_line(p->setup, "i32 %cs[%d];", name, count);
  const char *coordinate = FORMAT(p, "%c + k", name);
  if (p->flow->periodic[t->axis[role]])
    coordinate = FORMAT(p, "in_period(b.at[%d], %d, %s)", fused_box(p, &p->flow->period), role, coordinate);
  source_line(p->setup, "#pragma unroll");
  source_line(p->setup, "for (i32 k = 0; k < %d; k++) %cs[k] = %s;", count, name, coordinate);
}

// The cells of the threads that must take the same path. Where they exchange nothing that is a warp, less the
// threads that have nothing to store.
static void print_tile(FusedPrinter *p) {
  const TileShape *shape = &p->tiling->shape;
  if (shape->direct) {
    source_line(p->setup, "if (!owned) return;");
    source_line(
        p->setup,
        "const weft_box tile = {{left, y, front}, {left + ((own.high[0] - left) | %d), y + %d, front}};",
        shape->cells - 1, shape->rows - 1);
    return;
  }
  int before_x = (int)p->tiling->margin[LANE_AXIS], before_y = (int)p->tiling->margin[WARP_AXIS];
  source_line(p->setup,
              "const weft_box tile = {{left - %d, top - %d, front}, {left + %d, top + %d, own.high[2]}};",
              before_x, before_y, shape->lanes * shape->cells - before_x - 1,
              shape->warps * shape->rows - before_y - 1);
}

// `own` is what the tile stores.
static void print_place(FusedPrinter *p) {
  const Tiling *t = p->tiling;
  const TileShape *shape = &t->shape;
  Source *out = p->setup;
  source_line(out, "const i32 lane = threadIdx.x, warp = %s;", shape->warps > 1 ? "threadIdx.y" : "0");
  source_line(out, "const u32 strip = blockIdx.x / %s;", number(p, "tiles_x", t->tiles[LANE_AXIS]));
  source_line(out, "const u32 layer = strip / %s;", number(p, "tiles_y", t->tiles[WARP_AXIS]));
  source_line(out, "const i32 left = %s + (blockIdx.x - strip * a.tiles_x) * %d;",
              number(p, "first_x", t->first[LANE_AXIS]), (int)t->step[LANE_AXIS]);
  source_line(out, "const i32 top = %s + (strip - layer * a.tiles_y) * %d;",
              number(p, "first_y", t->first[WARP_AXIS]), (int)t->step[WARP_AXIS]);
  source_line(out, "const i32 front = %s + layer * %s;", number(p, "first_z", t->first[STREAM_AXIS]),
              number(p, "planes", t->step[STREAM_AXIS]));
  source_line(out,
              "const weft_box own = box_meet(b.at[%d], {{left, top, front}, {left + %d, top + %d, %s}});",
              fused_box(p, &p->flow->domain), (int)t->step[LANE_AXIS] - 1, (int)t->step[WARP_AXIS] - 1,
              "front + a.planes - 1");
  source_line(out, "const i32 x = left - %d + lane * %d, y = top - %d + warp * %d;",
              (int)t->margin[LANE_AXIS], shape->cells, (int)t->margin[WARP_AXIS], shape->rows);
  source_line(out, "const u32 owned = patch_mask<%d, %d>(own, x, y);", shape->cells, shape->rows);
  print_tile(p);
  print_coordinates(p, LANE_AXIS, 'x', shape->cells);
  print_coordinates(p, WARP_AXIS, 'y', shape->rows);
}

static void print_rings(FusedPrinter *p) {
  const Tiling *t = p->tiling;
  VEC_EACH (version, p->flow->versions) {
    int ring = holding_of(t, version)->ring;
    if (ring)
      source_line(p->setup, "%s v%d[%d][%d][%d] = {};", c_type(version_type(p->flow, version)), version->id,
                  ring, t->shape.rows, t->shape.cells);
  }
}

// `inner` is the iterations at which `unroll` of them may run without masks.
static void print_inner_range(FusedPrinter *p, int unroll) {
  const Tiling *t = p->tiling;
  source_line(p->setup, "weft_span inner = planes_inside(b.at[%d], tile);", add_box(p, &p->core, false));
  VEC_EACH (box, p->avoid) source_line(p->setup, "avoid_box(inner, b.at[%d], tile);", box);
  source_line(p->setup, "inner = {inner.low + %d, min(inner.high - %d, own.high[2])};", -t->least_lead,
              t->most_lead + unroll - 1);
}

// ---- The loop

// Unrolling by the length of the rings saves moving their contents along, unless the code outgrows its cache.
static int choose_unroll(const Tiling *t) {
  enum { LONGEST = 4, MOST_WORK = 3000 };
  int votes[LONGEST + 1] = {0}, best = 1;
  VEC_EACH (version, t->flow->versions) {
    int ring = holding_of(t, version)->ring - youngest_age(t, version);
    if (ring > 1) votes[ring <= LONGEST ? ring : 1] += ring;
  }
  for (int ring = 2; ring <= LONGEST; ring++)
    if (votes[ring] > votes[best]) best = ring;
  return best * thread_work(t) <= MOST_WORK ? best : 1;
}

static void print_planes(FusedPrinter *p, int count, bool inner) {
  source_line(p->loop, "#pragma unroll");
  source_open(p->loop, "for (i32 k = 0; k < %d; k++, t++)", count);
  fused_print_plane(p, inner);
  source_close(p->loop);
}

static void print_stream(FusedPrinter *p, int unroll) {
  Source *out = p->loop;
  source_line(out, "const i32 start = front - %d;", p->tiling->warm_up);
  source_open(out, "for (i32 t = start;;)");
  source_line(out, "#pragma unroll 1");
  source_open(out, "while (t >= inner.low && t <= inner.high)");
  print_planes(p, unroll, true);
  source_close(out);
  source_line(out, "if (t > own.high[2]) break;");
  print_planes(p, 1, false);
  // With no barrier the compiler doubts that the lanes come out of the masks together, and makes a second
  // copy of all the code for when they do not.
  if (!p->tiling->shared_bytes) source_line(out, "__syncthreads();");
  source_close(out);
}

static void print_flat(FusedPrinter *p) {
  source_line(p->loop, "const i32 t = front;");
  source_open(p->loop, "if (t >= inner.low && t <= inner.high)");
  fused_print_plane(p, true);
  source_else(p->loop);
  fused_print_plane(p, false);
  source_close(p->loop);
}

static const char *assemble(FusedPrinter *p) {
  const TileShape *shape = &p->tiling->shape;
  Source *out = p->functions;
  source_line(out, "struct Words {\n%s};", p->members->text.data);
  source_line(out, "struct Boxes { weft_box at[%d]; };", p->kernel.boxes.count);
  source_line(out, "extern \"C\" __global__ void __launch_bounds__(%d, 1) %s(%s) {",
              shape->lanes * shape->warps, GPU_ENTRY, "const weft_link link, const Words a, const Boxes b");
  source_line(out, "  if (weft_stopped(link)) return;\n%s%s}", p->setup->text.data, p->loop->text.data);
  return source_finish(out);
}

FusedKernel fused_print(Arena *arena, const Tiling *tiling, Dialect dialect, bool aligned) {
  const Dataflow *flow = tiling->flow;
  FusedPrinter p = {
      .arena = arena, .tiling = tiling, .flow = flow, .aligned = aligned, .core.rank = SPACE_RANK};
  for (int d = 0; d < SPACE_RANK; d++)
    p.core.along[d] = flow->periodic[d] ? flow->period.along[d] : (Interval){-MAX_COORDINATE, MAX_COORDINATE};
  p.functions = source_new(arena, dialect, false);
  Source **parts[] = {&p.members, &p.setup, &p.loop};
  for (int k = 0; k < COUNT_OF(parts); k++) {
    *parts[k] = source_new(arena, dialect, false);
    (*parts[k])->indent = 1;
  }

  int unroll = tiling->shape.streams ? choose_unroll(tiling) : 1;
  print_place(&p);
  print_rings(&p);
  if (tiling->shape.streams)
    print_stream(&p, unroll);
  else
    print_flat(&p);
  print_inner_range(&p, unroll);
  p.kernel.source = assemble(&p);
  return p.kernel;
}
