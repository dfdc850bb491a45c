// The cost model of GPU fusion. A processor is held up by the slowest of its arithmetic, its exchanges
// between threads, its share of the memory's bandwidth, and the latency that its warps cannot hide.
#include "schedule/gpu/estimate.h"

#include <math.h>

// Of one processor of a data-centre GPU. Rates are per cycle.
enum {
  REGISTERS = 65536,
  THREAD_REGISTERS = 255,
  RESIDENT_THREADS = 2048,
  RESIDENT_BLOCKS = 32,
  ISSUE_RATE = 128,   // operations
  EXCHANGE_RATE = 32, // 4-byte words, shuffled or to and from shared memory and the first cache
  MEMORY_RATE = 13,   // bytes
  CACHE_RATE = 24,
  MEMORY_LATENCY = 1000,
  CACHE_LATENCY = 450,
  LAUNCH_CYCLES = 4000,
};

// Limits that are close to each other both show.
static double slowest(double a, double b) { return cbrt(a * a * a + b * b * b); }

static int words_of(Cell cell) { return ir_cell_type(cell) == IR_F32 ? 1 : 2; }

static double field_bytes(const Chain *chain, int field) {
  Box box = box_of(&chain->fields[field].shape);
  return box_volume(&box) * cell_bytes(chain->fields[field].shape.cell);
}

static bool fits_cache(const Chip *chip, const Chain *chain, FieldSet fields, FieldSet doubled) {
  double bytes = 0;
  for (int f = 0; f < chain->field_count; f++)
    if (fields & field_bit(f)) bytes += field_bytes(chain, f) * (doubled & field_bit(f) ? 2 : 1);
  return bytes < chip->cache_bytes / 2.0;
}

// ---- One stage at a time

static double bytes_moved(const Chain *chain, const Stage *stage, const Stencils *stencils) {
  double bytes = 0;
  for (int f = 0; f < chain->field_count; f++) {
    if (!((stage->reads | stage->writes) & field_bit(f))) continue;
    double read = 0, written = 0;
    VEC_EACH (stencil, stencils->list) {
      double cells = box_volume(&stencil.box);
      for (int k = 0; k < stencil.reads.count; k++) {
        bool first = stencil.reads.at[k].slice.field == f;
        for (int j = 0; j < k && first; j++)
          first = !slice_equal(stencil.reads.at[j].slice, stencil.reads.at[k].slice);
        read += first * cells;
      }
      VEC_EACH (write, stencil.writes) written += write.slice.field == f ? cells : 0;
    }
    if (stage->snapshots & field_bit(f)) read *= 3;
    bytes += (read + written) * cell_bytes(chain->fields[f].shape.cell);
  }
  return bytes;
}

double estimate_alone(const Chip *chip, const Chain *chain, const Stage *stage, const Stencils *stencils) {
  enum { OPERATIONS_PER_ACCESS = 3 };
  double operations = 0, words = 0;
  VEC_EACH (stencil, stencils->list) {
    double cells = box_volume(&stencil.box);
    operations +=
        cells * (stencil.work + OPERATIONS_PER_ACCESS * (stencil.reads.count + stencil.writes.count));
    VEC_EACH (read, stencil.reads) words += cells * words_of(chain->fields[read.slice.field].shape.cell);
  }
  bool cached = fits_cache(chip, chain, stage->reads | stage->writes, stage->snapshots);
  double memory = bytes_moved(chain, stage, stencils) / (cached ? CACHE_RATE : MEMORY_RATE);
  int launches = 1 + __builtin_popcountll(stage->snapshots) + __builtin_popcountll(stage->born);
  return launches * LAUNCH_CYCLES +
         slowest(memory, slowest(operations / ISSUE_RATE, words / EXCHANGE_RATE)) / chip->processors;
}

// ---- Tiled

static int patch_of(const Tiling *t) { return t->shape.cells * t->shape.rows; }
static int threads_of(const Tiling *t) { return t->shape.lanes * t->shape.warps; }

// The 4-byte words that a thread gets from outside its patch for one piece: from memory, or else from others.
// Cells that two reads need count once.
static int words_fetched(const Tiling *t, const Piece *piece, bool direct) {
  const Stencil *stencil = piece->stencil;
  int cells = t->shape.cells, rows = t->shape.rows, words = 0;
  for (int k = 0; k < stencil->operands.count; k++) {
    if (stencil->operands.at[k].kind != OPERAND_READ || is_read_directly(t, piece->sources[k]) != direct)
      continue;
    const Read *read = &stencil->reads.at[stencil->operands.at[k].index];
    int x = read->offset[t->axis[LANE_AXIS]], y = read->offset[t->axis[WARP_AXIS]];
    words += (x && y ? 1 : x ? rows : y ? cells : 0) * version_bytes(t->flow, piece->sources[k]) / 4;
  }
  return words;
}

int estimate_registers(const Tiling *t) {
  enum { BOOKKEEPING = 30 };
  const Dataflow *flow = t->flow;
  int carried = 0, fresh = 0, loaded = 0, direct = 0;
  VEC_EACH (version, flow->versions) {
    int ring = holding_of(t, version)->ring, words = version_bytes(flow, version) / 4;
    if (ring) carried += (ring - 1) * words;
    if (ring && version->origin == VERSION_LOADED) loaded += words;
  }
  VEC_EACH (piece, flow->pieces) {
    int words = 0;
    for (int w = 0; w < piece.stencil->writes.count; w++) words += version_bytes(flow, piece.results[w]) / 4;
    fresh = (int)max64(fresh, words);
    direct = (int)max64(direct, words_fetched(t, &piece, true));
  }
  return BOOKKEEPING + patch_of(t) * (carried + loaded + fresh) + 4 * fresh + direct;
}

// What one thread does in one iteration.
typedef struct {
  double operations, words, bytes;
  int barriers;
  bool waits; // for loads that did not run ahead
  bool cached;
} Effort;

static Effort effort_of(const Chip *chip, const Tiling *t) {
  enum { LOOP_OPERATIONS = 20 };
  const Dataflow *flow = t->flow;
  const TileShape *shape = &t->shape;
  Effort effort = {.operations = LOOP_OPERATIONS, .barriers = t->shared_bytes > 0};
  for (const Piece *piece = flow->pieces.at; piece < flow->pieces.at + flow->pieces.count; piece++) {
    bool bulk = box_is_bulk(flow, &piece->stencil->box);
    effort.operations += patch_of(t) * (bulk ? piece->stencil->work + 1 : 1);
    if (!bulk) continue;
    int loaded = words_fetched(t, piece, true);
    effort.words += words_fetched(t, piece, false) + 2 * loaded;
    effort.bytes += loaded * MEMORY_RATE / (double)CACHE_RATE; // a quarter get past the first cache
    effort.waits |= loaded > 0;
  }
  // Neighbouring tiles run at much the same time, so the cache serves some of the overlap.
  double owned = (double)t->step[LANE_AXIS] * (double)t->step[WARP_AXIS] / (threads_of(t) * patch_of(t));
  FieldSet fields = 0;
  VEC_EACH (version, flow->versions) {
    const Holding *holding = holding_of(t, version);
    double bytes = patch_of(t) * cell_bytes(version_field(flow, version)->shape.cell), moved = 0;
    if (version->origin == VERSION_LOADED && holding->ring && !holding->hidden_by &&
        box_is_bulk(flow, &version->extent))
      moved += version->shared ? (1 + owned) / 2 : owned;
    VEC_EACH (box, version->stored.boxes) moved += box_is_bulk(flow, &box) ? owned : 0;
    if (moved > 0) fields |= field_bit(version->slice.field);
    effort.bytes += moved * bytes;
    effort.words += moved * bytes / 4;
    if (!holding->shared_planes) continue;
    effort.words += shared_rows(t, holding) * shape->cells * version_bytes(flow, version) / 4.0;
    effort.barriers +=
        holding->shared_age == 0 && version->origin == VERSION_COMPUTED && holding->shared_planes != 2;
  }
  effort.operations += effort.words;
  effort.cached = fits_cache(chip, flow->chain, fields, flow->shadowed);
  return effort;
}

// With so many blocks on each processor.
static double iteration_cycles(const Tiling *t, const Effort *effort, double blocks) {
  enum { CYCLES_PER_OPERATION = 2, BARRIER_CYCLES = 60 };
  double threads = blocks * threads_of(t);
  double compute = threads * slowest(effort->operations / ISSUE_RATE, effort->words / EXCHANGE_RATE);
  double memory = threads * effort->bytes / (effort->cached ? CACHE_RATE : MEMORY_RATE);
  double alone = effort->operations * CYCLES_PER_OPERATION + effort->barriers * BARRIER_CYCLES;
  if (effort->waits && t->streams) alone += CACHE_LATENCY;
  double wait = effort->cached ? CACHE_LATENCY : MEMORY_LATENCY;
  return slowest(slowest(compute, memory), t->streams ? slowest(alone, wait) : alone + wait);
}

static double pass_cycles(const Chip *chip, const Tiling *t, const Effort *effort, int resident) {
  double blocks = (double)t->tiles[0] * (double)t->tiles[1] * (double)t->tiles[2];
  double each = ceil(blocks / chip->processors), waves = blocks / chip->processors / resident;
  // Tiles at the edges take longer, so the last wave is ragged even if it is full.
  double rounds = waves <= 1 ? 1.25 : (ceil(waves) + waves) / 2 + 0.25;
  double iterations = (double)t->step[STREAM_AXIS] + t->warm_up;
  return blocks > INT32_MAX
             ? INFINITY
             : LAUNCH_CYCLES + rounds * iterations * iteration_cycles(t, effort, fmin(each, resident));
}

double estimate_tiled(const Chip *chip, Tiling *t, int planes) {
  enum { SPILL_PENALTY = 4 };
  int threads = threads_of(t), wanted = (int)round_up(estimate_registers(t), 8);
  int registers = (int)min64(wanted, min64(THREAD_REGISTERS + 1, REGISTERS / threads));
  int64_t resident = min64(min64(REGISTERS / (registers * threads), RESIDENT_THREADS / threads),
                           min64(RESIDENT_BLOCKS, chip->shared_bytes / max64(t->shared_bytes, 1)));
  if (!resident) return INFINITY;
  Effort effort = effort_of(chip, t);
  double spills = 1 + SPILL_PENALTY * (double)(wanted - registers) / registers;

  int64_t length = interval_length(t->flow->domain.along[t->axis[STREAM_AXIS]]), best = planes;
  int64_t across = t->tiles[LANE_AXIS] * t->tiles[WARP_AXIS];
  double least = INFINITY;
  for (int64_t blocks = 1; blocks <= 16 * resident && planes <= 0;
       blocks += blocks < resident ? min64(blocks, resident - blocks) : resident) {
    tiling_cut(t, ceil_div(length, max64(1, blocks * chip->processors / across)));
    double cycles = pass_cycles(chip, t, &effort, (int)resident);
    if (cycles < least || !best) least = cycles, best = t->step[STREAM_AXIS];
  }
  tiling_cut(t, best);
  return spills * pass_cycles(chip, t, &effort, (int)resident);
}
