// One iteration of a fused kernel's loop: load a plane, apply every piece, store, and move the rings along.
#include "codegen/gpu/fused_printer.h"
#include "codegen/gpu/printer.h"

#include <stdlib.h>
#include <string.h>

// A cell of a version, by its age and its place relative to the thread's patch.
typedef struct {
  const Version *version;
  int age, row, cell;
} Spot;

typedef struct {
  Spot spot;
  const char *name;
} Fetched;

typedef struct {
  FusedPrinter *p;
  const Tiling *tiling;
  Source *out;
  bool inner;
  int cells, rows;
  VEC(Fetched) fetched; // from other threads
  int names;
} Plane;

static const char *new_name(Plane *s, const char *stem) { return FORMAT(s->p, "%s%d", stem, s->names++); }
static const char *type_of(const Plane *s, const Version *v) { return c_type(version_type(s->p->flow, v)); }
static bool is_periodic(const Plane *s, int role) { return s->p->flow->periodic[s->tiling->axis[role]]; }

static const char *define_mask(Plane *s, const char *expression) {
  const char *name = new_name(s, "m");
  source_line(s->out, "const u32 %s = %s;", name, expression);
  return name;
}

static unsigned bits_at(const Plane *s, int row, int cell, int count) {
  return ((1u << count) - 1) << (row * s->cells + cell);
}

// ---- Coordinates and addresses

static const char *const corners[SPACE_RANK] = {"x", "y", "t"};

// `index` is a cell, a row or a lead.
static const char *coordinate(Plane *s, int role, int index) {
  FusedPrinter *p = s->p;
  const char *unwrapped = FORMAT(p, "(%s + %d)", corners[role], index);
  if (s->inner || !is_periodic(s, role)) return unwrapped;
  if (role != STREAM_AXIS && index >= 0 && index < (role == LANE_AXIS ? s->cells : s->rows))
    return FORMAT(p, "%cs[%d]", "xy"[role], index);
  return FORMAT(p, "in_period(b.at[%d], %d, %s)", fused_box(p, &p->flow->period), role, unwrapped);
}

static int64_t stride_of(const Plane *s, const Version *version, int role) {
  return space_stride(&s->p->flow->space, version_field(s->p->flow, version), s->tiling->axis[role]);
}

// Versions with equal strides share the argument, and so the arithmetic.
static const char *stride_word(Plane *s, const Version *version, int role) {
  int64_t stride = stride_of(s, version, role);
  const Version *const *first = (const Version *const *)s->p->flow->versions.at;
  while (stride_of(s, *first, role) != stride) first++;
  const char *name = FORMAT(s->p, "stride_%c%d", "xyz"[role], (*first) -> id);
  FusedArgument argument = {.kind = FUSED_NUMBER, .value = stride};
  return fused_word(s->p, "i64", name, argument);
}

// The corner of the patch, which all accesses share, plus a step from it, which all threads share. Written as
// one sum, each row would hold registers of its own.
static const char *address(Plane *s, const Version *version, bool stores, const int index[SPACE_RANK]) {
  FusedPrinter *p = s->p;
  Cell cell = version_field(p->flow, version)->shape.cell;
  int64_t origin = version->slice.offset;
  Text corner = text_new(p->arena), step = text_new(p->arena);
  for (int role = 0; role < SPACE_RANK; role++) {
    if (s->tiling->axis[role] >= p->flow->space.rank) continue;
    int64_t stride = stride_of(s, version, role);
    origin -= version->extent.along[s->tiling->axis[role]].low * stride;
    const char *times =
        role == LANE_AXIS && stride == 1 ? "" : FORMAT(p, " * %s", stride_word(s, version, role));
    bool wraps = !stores && !s->inner && is_periodic(s, role);
    text_printf(&corner, "%s%s%s", role ? " + " : "",
                wraps ? coordinate(s, role, index[role]) : corners[role], times);
    text_printf(&step, "%s%d%s", role ? " + " : "", wraps ? 0 : index[role], times);
  }
  FusedArgument base = {
      stores ? FUSED_TARGET : FUSED_SOURCE, version->slice.field, origin * cell_bytes(cell), {0}};
  const char *type = FORMAT(p, "%s%s *", stores ? "" : "const ", c_cell_type(cell));
  const char *name = FORMAT(p, "%s%d", stores ? "to" : "from", version->id);
  return FORMAT(p, "%s + (%s) + (%s)", fused_word(p, type, name, base), corner.data, step.data);
}

// How many cells one access can move.
static int pack_cells(const Plane *s, const Version *version) {
  if (!s->p->aligned || stride_of(s, version, LANE_AXIS) != 1) return 1;
  int64_t offsets = (version->slice.offset + s->tiling->first[LANE_AXIS] - version->extent.along[0].low) |
                    stride_of(s, version, WARP_AXIS) | stride_of(s, version, STREAM_AXIS) | s->cells |
                    PACK_BYTES / cell_bytes(version_field(s->p->flow, version)->shape.cell);
  return (int)(offsets & -offsets);
}

// A pack with one cell in its field is all in mapped memory, since it is aligned. But a period may end in it.
static int load_cells(const Plane *s, const Version *version) {
  return !s->inner && is_periodic(s, LANE_AXIS) ? 1 : pack_cells(s, version);
}

// ---- Values of other threads

static const char *own_cell(const Plane *s, Spot at) {
  if (at.version->origin == VERSION_ZERO) return FORMAT(s->p, "(%s)0", type_of(s, at.version));
  return FORMAT(s->p, "v%d[%d][%d][%d]", at.version->id, at.age, at.row, at.cell);
}

static int shared_pack(const Plane *s, const Version *version) {
  return (int)min64(s->cells, PACK_BYTES / version_bytes(s->p->flow, version));
}

// Where the warp `by` warps on keeps a pack of its patch. The outermost warps get their own rows back.
static const char *shared_address(Plane *s, Spot at, int by) {
  const Holding *holding = holding_of(s->tiling, at.version);
  const TileShape *shape = &s->tiling->shape;
  int rows = shared_rows(s->tiling, holding), pack = shared_pack(s, at.version);
  int row = at.row < holding->rows_after ? at.row : at.row - (s->rows - rows),
      planes = holding->shared_planes;
  int line = shape->lanes * shape->warps;
  const char *slot = planes == 1 ? "0"
                                 : FORMAT(s->p, "(u32)(t - start + %d) %% %d",
                                          planes - (at.age - holding->shared_age), planes);
  const char *warp = by ? FORMAT(s->p, "min(max(warp + %d, 0), %d)", by, shape->warps - 1) : "warp";
  return FORMAT(s->p, "shared_at<%s>(%d) + (%s * %d + %d + (%s * %d + lane) * %d)", type_of(s, at.version),
                (int)holding->shared_offset, slot, rows * s->cells * line, (row * s->cells + at.cell) * line,
                warp, shape->lanes, pack);
}

static void share(Plane *s, const Version *version) {
  const Holding *holding = holding_of(s->tiling, version);
  int pack = shared_pack(s, version);
  for (int row = 0; row < s->rows && holding->shared_planes; row++)
    for (int cell = 0; cell < s->cells; cell += pack) {
      if (row >= holding->rows_after && row < s->rows - holding->rows_before) continue;
      Spot at = {version, holding->shared_age, row, cell};
      source_line(s->out, "store_pack<%d>(%s, &%s);", pack, shared_address(s, at, 0), own_cell(s, at));
    }
}

static const char *value_at(Plane *s, Spot at);

static void remember(Plane *s, Spot at, const char *name) {
  VEC_PUSH(s->p->arena, s->fetched, (Fetched){at, name});
}

static void fetch_from_lane(Plane *s, Spot at) {
  int by = (int)floor_div(at.cell, s->cells);
  const char *theirs = value_at(s, (Spot){at.version, at.age, at.row, at.cell - by * s->cells});
  const char *name = new_name(s, "n");
  source_line(s->out, "const %s %s = from_lane_%s(%s, %d);", type_of(s, at.version), name,
              by < 0 ? "before" : "after", theirs, abs(by));
  remember(s, at, name);
}

// `at` is the first cell of the pack.
static void fetch_pack(Plane *s, Spot at, int pack, const char *test, const char *from) {
  const char *name = new_name(s, "n");
  source_line(s->out, "%s %s[%d] = {};", type_of(s, at.version), name, pack);
  source_line(s->out, "%sload_pack<%d>(%s, %s);", test, pack, name, from);
  for (int k = 0; k < pack; k++, at.cell++) remember(s, at, FORMAT(s->p, "%s[%d]", name, k));
}

static void fetch_from_warp(Plane *s, Spot at) {
  int by = (int)floor_div(at.row, s->rows), pack = shared_pack(s, at.version);
  at.cell -= at.cell % pack;
  fetch_pack(s, at, pack, "",
             shared_address(s, (Spot){at.version, at.age, at.row - by * s->rows, at.cell}, by));
}

// Makes sure that the inner tiles find a cell of the patch's surroundings in the field.
static void keep_inner_clear(Plane *s, const Version *version, const int index[SPACE_RANK]) {
  const Tiling *t = s->tiling;
  const Interval patch[] = {{0, s->cells - 1}, {0, s->rows - 1}, {0, 0}};
  for (int role = 0; role < SPACE_RANK; role++) {
    int d = t->axis[role];
    Interval cells = version->extent.along[d], *core = &s->p->core.along[d];
    if (is_periodic(s, role)) cells = interval_meet(cells, s->p->flow->period.along[d]);
    *core = interval_meet(*core, (Interval){cells.low + max64(0, patch[role].low - index[role]),
                                            cells.high - max64(0, index[role] - patch[role].high)});
  }
}

static void fetch_from_memory(Plane *s, Spot at) {
  int pack = load_cells(s, at.version), lead = -at.age;
  at.cell = (int)floor_div(at.cell, pack) * pack;
  const int index[] = {at.cell, at.row, lead};
  const char *test = "";
  if (s->inner) {
    keep_inner_clear(s, at.version, index);
    keep_inner_clear(s, at.version, (int[]){at.cell + pack - 1, at.row, lead});
  } else {
    test = FORMAT(s->p, "if (pack_meets<%d>(b.at[%d], %s, %s, %s)) ", pack,
                  fused_box(s->p, &at.version->extent), coordinate(s, LANE_AXIS, at.cell),
                  coordinate(s, WARP_AXIS, at.row), coordinate(s, STREAM_AXIS, lead));
  }
  fetch_pack(s, at, pack, test, address(s, at.version, false, index));
}

static const char *value_at(Plane *s, Spot at) {
  bool direct = s->tiling->shape.direct;
  // Beyond a lone warp is beyond the tile, where any value will do.
  if (s->tiling->shape.warps == 1 && !direct) at.row = (int)min64(max64(at.row, 0), s->rows - 1);
  bool own_lane = at.cell >= 0 && at.cell < s->cells, own_warp = at.row >= 0 && at.row < s->rows;
  if ((own_lane && own_warp && (!direct || at.age == 0)) || at.version->origin == VERSION_ZERO)
    return own_cell(s, at);
  VEC_EACH (known, s->fetched) {
    Spot spot = known.spot;
    if (spot.version == at.version && spot.age == at.age && spot.row == at.row && spot.cell == at.cell)
      return known.name;
  }
  (direct ? fetch_from_memory : own_lane ? fetch_from_warp : fetch_from_lane)(s, at);
  return value_at(s, at);
}

// ---- Pieces

// `index` is a cell, a row and a lead.
static const char *value_of(Plane *s, const Version *version, const int index[SPACE_RANK]) {
  int age = holding_of(s->tiling, version)->lead - index[STREAM_AXIS];
  return value_at(s, (Spot){version, age, index[WARP_AXIS], index[LANE_AXIS]});
}

// Settles the axes from `role` on. Where a clamp bites, the cell is the one that lies on the end of the span.
static const char *read_value(Plane *s, const Read *read, const Version *version, const int point[SPACE_RANK],
                              int cell[SPACE_RANK], int role) {
  if (role == SPACE_RANK) return value_of(s, version, cell);
  int d = s->tiling->axis[role], offset = read->offset[d];
  cell[role] = point[role] + offset;
  const char *value = read_value(s, read, version, point, cell, role + 1);
  if (!read->clamps[d]) return value;
  if (s->inner) {
    Interval unclamped = {read->span.along[d].low - offset, read->span.along[d].high - offset};
    s->p->core.along[d] = interval_meet(s->p->core.along[d], unclamped);
    return value;
  }
  for (int by = (int)read->reach.along[d].low; by <= read->reach.along[d].high; by++) {
    if (by == offset) continue;
    cell[role] = point[role] + by;
    const char *end =
        FORMAT(s->p, "b.at[%d].%s[%d]", fused_box(s->p, &read->span), by < offset ? "high" : "low", role);
    const char *at = coordinate(s, role, point[role]),
               *there = read_value(s, read, version, point, cell, role + 1);
    value = FORMAT(s->p, "(%s + %d == %s ? %s : %s)", at, by, end, there, value);
  }
  return value;
}

static const char *input_word(Plane *s, const Piece *piece, int k) {
  const IrNode *param = piece->stencil->function->params.at[k];
  Binding binding = piece->stencil->operands.at[k].binding;
  const char *type =
      param->array ? FORMAT(s->p, "const %s *", c_cell_type(param->array->cell)) : c_type(param->type);
  const char *name = FORMAT(s->p, "stage%d_input%d", piece->stage, binding.param);
  if (binding.what == BIND_STRIDE) name = FORMAT(s->p, "%s_stride%d", name, binding.axis);
  FusedArgument argument = {.kind = FUSED_INPUT, .index = piece->stage, .binding = binding};
  if (!piece->stencil->operands.at[k].promised) return fused_word(s->p, type, name, argument);
  int known = s->p->word_names.count;
  const char *word = fused_word(s->p, "u64", name, argument);
  if (s->p->word_names.count > known)
    source_line(s->p->setup, "const %s %s = redeem<%s>(link, %s);", type, name, type, word);
  return name;
}

static const char *operand_value(Plane *s, const Piece *piece, int k, const int point[SPACE_RANK]) {
  const Stencil *stencil = piece->stencil;
  const Operand *operand = &stencil->operands.at[k];
  switch (operand->kind) {
  case OPERAND_INPUT: return input_word(s, piece, k);
  case OPERAND_PREVIOUS: return value_of(s, piece->sources[k], point);
  case OPERAND_READ:
    return read_value(s, &stencil->reads.at[operand->index], piece->sources[k], point, (int[SPACE_RANK]){0},
                      0);
  default: {
    int role = s->tiling->axis[operand->index]; // the permutation is its own inverse
    return FORMAT(s->p, "%s - b.at[%d].low[%d]", coordinate(s, role, point[role]),
                  fused_box(s->p, &stencil->box), role);
  }
  }
}

static const char *call_at(Plane *s, const Piece *piece, const int point[SPACE_RANK]) {
  Text list = text_new(s->p->arena);
  for (int k = 0; k < piece->stencil->operands.count; k++)
    text_printf(&list, "%s, ", operand_value(s, piece, k, point));
  for (int w = 0; w < piece->stencil->writes.count; w++)
    text_printf(&list, "%s%s", w ? ", " : "", value_of(s, piece->results[w], point));
  return FORMAT(s->p, "%s(%s);", fused_function(s->p, piece->stencil), list.data);
}

static void keep_previous(Plane *s, const Piece *piece, const int point[SPACE_RANK], const char *prefix) {
  for (int w = 0; w < piece->stencil->writes.count; w++) {
    const Version *result = piece->results[w];
    if (result->previous)
      source_line(s->out, "%s%s = %s;", prefix, value_of(s, result, point),
                  value_of(s, result->previous, point));
  }
}

static bool needs_mask(const Piece *piece) {
  bool needs = !piece->stencil->total;
  for (int w = 0; w < piece->stencil->writes.count; w++) needs |= piece->results[w]->previous != NULL;
  return needs;
}

#define PATCH_EACH(s, point, lead)                                                                           \
  for (int point[SPACE_RANK] = {0, 0, lead}; point[WARP_AXIS] < (s)->rows; point[WARP_AXIS]++)               \
    for (point[LANE_AXIS] = 0; point[LANE_AXIS] < (s)->cells; point[LANE_AXIS]++)

static unsigned bit_of(const Plane *s, const int point[SPACE_RANK]) {
  return bits_at(s, point[WARP_AXIS], point[LANE_AXIS], 1);
}

// A piece that applies nearly everywhere runs everywhere, and a mask picks its result: that has no branches.
static void apply_everywhere(Plane *s, const Piece *piece, const char *mask) {
  PATCH_EACH(s, point, piece_lead(s->tiling, piece)) {
    source_line(s->out, "%s", call_at(s, piece, point));
    if (mask) keep_previous(s, piece, point, FORMAT(s->p, "if (!(%s & %#x)) ", mask, bit_of(s, point)));
  }
}

// Most warps have no cell in a layer, and pass over it, exchanges and all.
static void apply_in_mask(Plane *s, const Piece *piece, const char *mask, bool is_layer) {
  int lead = piece_lead(s->tiling, piece), fetched = s->fetched.count;
  PATCH_EACH(s, point, lead) keep_previous(s, piece, point, "");
  if (!mask) return;
  if (is_layer) source_open(s->out, s->tiling->shape.direct ? "if (%s)" : "if (in_any_lane(%s))", mask);
  PATCH_EACH(s, point, lead)
  source_line(s->out, "if (%s & %#x) %s", mask, bit_of(s, point), call_at(s, piece, point));
  if (!is_layer) return;
  source_close(s->out);
  s->fetched.count = fetched;
}

static void print_piece(Plane *s, const Piece *piece) {
  const Box *box = &piece->stencil->box;
  int lead = piece_lead(s->tiling, piece);
  bool bulk = box_is_bulk(s->p->flow, box), masked = needs_mask(piece) || !bulk;
  const char *mask = NULL;
  if (masked && s->inner) fused_inner_holds(s->p, box);
  if (masked && !s->inner) mask = define_mask(s, fused_mask(s->p, box, coordinate(s, STREAM_AXIS, lead)));
  if (bulk && (!mask || piece->stencil->total))
    apply_everywhere(s, piece, mask);
  else
    apply_in_mask(s, piece, mask, !bulk);
  for (int w = 0; w < piece->stencil->writes.count; w++) share(s, piece->results[w]);
}

// ---- Memory

static const char *owned_on(Plane *s, int lead) { return FORMAT(s->p, "on_plane(own, owned, t + %d)", lead); }

// The cells of a plane to load: NULL for all, and "0" for none.
static const char *load_mask(Plane *s, const Version *version) {
  const Holding *holding = holding_of(s->tiling, version);
  if (s->inner) {
    if (holding->hidden_by || !fused_inner_holds(s->p, &version->extent)) return "0";
    return version->shared ? NULL : owned_on(s, holding->lead);
  }
  const char *plane = coordinate(s, STREAM_AXIS, holding->lead),
             *mask = fused_mask(s->p, &version->extent, plane);
  if (holding->hidden_by)
    mask = FORMAT(s->p, "%s & ~%s", mask, fused_mask(s->p, &holding->hidden_by->stencil->box, plane));
  return version->shared ? mask : FORMAT(s->p, "%s & %s", mask, owned_on(s, holding->lead));
}

static void print_load(Plane *s, const Version *version) {
  const char *mask = load_mask(s, version);
  if (mask && !strcmp(mask, "0")) return;
  if (mask) mask = define_mask(s, mask);
  int pack = load_cells(s, version), lead = holding_of(s->tiling, version)->lead;
  for (int row = 0; row < s->rows; row++)
    for (int cell = 0; cell < s->cells; cell += pack) {
      const char *test = mask ? FORMAT(s->p, "if (%s & %#x) ", mask, bits_at(s, row, cell, pack)) : "";
      source_line(s->out, "%sload_pack<%d>(&%s, %s);", test, pack, own_cell(s, (Spot){version, 0, row, cell}),
                  address(s, version, false, (int[]){cell, row, lead}));
      if (s->tiling->prefetch && cell == 0)
        source_line(s->out, "%sprefetch_line(%s);", test,
                    address(s, version, false, (int[]){cell, row, lead + s->tiling->prefetch}));
    }
}

// NULL if the inner tiles store none of it.
static const char *store_mask(Plane *s, const Version *version, int lead) {
  Text inside = text_new(s->p->arena);
  bool bulk = false;
  VEC_EACH (box, version->stored.boxes) {
    if (s->inner)
      bulk |= fused_inner_holds(s->p, &box);
    else
      text_printf(&inside, "%s%s", inside.length ? " | " : "",
                  fused_mask(s->p, &box, FORMAT(s->p, "t + %d", lead)));
  }
  if (s->inner) return bulk ? owned_on(s, lead) : NULL;
  return FORMAT(s->p, "%s & (%s)", owned_on(s, lead), inside.data);
}

static void print_store(Plane *s, const Version *version) {
  if (!version_is_stored(version)) return;
  int age = youngest_age(s->tiling, version), lead = holding_of(s->tiling, version)->lead - age;
  const char *mask = store_mask(s, version, lead);
  if (!mask) return;
  mask = define_mask(s, mask);
  int pack = pack_cells(s, version);
  for (int row = 0; row < s->rows; row++)
    for (int cell = 0; cell < s->cells; cell += pack) {
      const char *to = address(s, version, true, (int[]){cell, row, lead});
      const char *from = version->origin == VERSION_ZERO
                             ? FORMAT(s->p, "weft_pack<%s, %d>{}.at", type_of(s, version), pack)
                             : FORMAT(s->p, "&%s", own_cell(s, (Spot){version, age, row, cell}));
      if (s->inner)
        source_line(s->out, "if (%s & %#x) store_pack<%d>(%s, %s);", mask, bits_at(s, row, 0, 1), pack, to,
                    from);
      else
        source_line(s->out, "store_some<%d>(%s, %s, %s >> %d);", pack, to, from, mask, row * s->cells + cell);
    }
}

void fused_print_plane(FusedPrinter *p, bool inner) {
  const Tiling *t = p->tiling;
  const Dataflow *flow = p->flow;
  Plane s = {
      .p = p, .tiling = t, .out = p->loop, .inner = inner, .cells = t->shape.cells, .rows = t->shape.rows};
  VEC_EACH (version, flow->versions)
    if (version->origin == VERSION_LOADED && holding_of(t, version)->ring) print_load(&s, version);
  VEC_EACH (version, flow->versions) {
    if (version->origin == VERSION_COMPUTED) continue;
    share(&s, version);
    print_store(&s, version);
  }
  const bool *barrier = t->barriers;
  VEC_EACH (piece, flow->pieces) {
    if (*barrier++) source_line(s.out, "__syncthreads();");
    print_piece(&s, &piece);
    for (int w = 0; w < piece.stencil->writes.count; w++) print_store(&s, piece.results[w]);
  }
  if (!t->shape.streams) return;
  VEC_EACH (version, flow->versions)
    if (holding_of(t, version)->ring > 1) source_line(s.out, "age_ring(v%d);", version->id);
  if (t->shared_bytes) source_line(s.out, "__syncthreads();");
}
