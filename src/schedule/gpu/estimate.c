// The cost model of GPU fusion. A processor is held up by the slowest of its arithmetic, its exchanges
// between threads, its share of the memory's bandwidth, and the latency that its warps cannot hide.
#include "schedule/gpu/estimate.h"

#include <math.h>

// Of one processor of a data-centre GPU, fitted to timings of many shapes. Rates are per cycle.
enum {
  REGISTERS = 65536,
  QUARTERS = 4,           // each has its share of the registers and of the warps
  THREAD_REGISTERS = 240, // of 255, since a full set leaves no room to schedule
  RESIDENT_THREADS = 2048,
  RESIDENT_BLOCKS = 32,
  ISSUE_RATE = 90,    // operations
  EXCHANGE_RATE = 26, // 4-byte words, shuffled or to and from shared memory and the first cache
  MEMORY_RATE = 13,   // bytes
  CACHE_RATE = 17,
  MEMORY_LATENCY = 1000,
  CACHE_LATENCY = 750,
  START_CYCLES = 2400,  // from one kernel to the next
  LAUNCH_CYCLES = 5800, // that the host spends on one, meanwhile
};

// Nearly the larger, but a limit that is close behind still shows.
static double slowest(double a, double b) {
  double ratio = fmin(a, b) / fmax(fmax(a, b), 1e-9);
  return fmax(a, b) * (1 + ratio * ratio * ratio / 32);
}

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
  double operations = 0, words = 0, far_words = 0;
  VEC_EACH (stencil, stencils->list) {
    double cells = box_volume(&stencil.box);
    operations +=
        cells * (stencil.work + OPERATIONS_PER_ACCESS * (stencil.reads.count + stencil.writes.count));
    VEC_EACH (read, stencil.reads) {
      double loaded = cells * words_of(chain->fields[read.slice.field].shape.cell);
      words += loaded;
      far_words += read.offset[2] && !read.offset[0] && !read.offset[1] ? loaded : 0;
    }
  }
  bool cached = fits_cache(chip, chain, stage->reads | stage->writes, stage->snapshots);
  // Cells on other planes have left the first cache, and cost about a quarter as much as those from memory.
  double memory =
      bytes_moved(chain, stage, stencils) / (cached ? CACHE_RATE : MEMORY_RATE) + far_words / MEMORY_RATE;
  double work = slowest(memory, slowest(operations / ISSUE_RATE, words / EXCHANGE_RATE)) / chip->processors;
  int launches = 1 + 2 * __builtin_popcountll(stage->snapshots) + __builtin_popcountll(stage->born);
  return fmax(launches * LAUNCH_CYCLES, launches * START_CYCLES + work);
}

// ---- Tiled

static int patch_of(const Tiling *t) { return t->shape.cells * t->shape.rows; }
static int threads_of(const Tiling *t) { return t->shape.lanes * t->shape.warps; }

// The 4-byte words that a thread gets from outside its patch for one piece. Cells that two reads need count
// once.
static int words_fetched(const Tiling *t, const Piece *piece) {
  const Stencil *stencil = piece->stencil;
  int cells = t->shape.cells, rows = t->shape.rows, words = 0;
  for (int k = 0; k < stencil->operands.count; k++) {
    if (stencil->operands.at[k].kind != OPERAND_READ) continue;
    const Read *read = &stencil->reads.at[stencil->operands.at[k].index];
    int x = read->offset[t->axis[LANE_AXIS]], y = read->offset[t->axis[WARP_AXIS]];
    bool other_plane = !t->shape.streams && read->offset[t->axis[STREAM_AXIS]];
    words += (x && y        ? 1
              : x           ? rows
              : y           ? cells
              : other_plane ? cells * rows
                            : 0) *
             version_bytes(t->flow, piece->sources[k]) / 4;
  }
  return words;
}

int estimate_registers(const Tiling *t) {
  enum { BOOKKEEPING = 30, MOST_MASKS = 8 };
  const Dataflow *flow = t->flow;
  int carried = 0, fresh = 0, loaded = 0, direct = 0, layers = 0;
  VEC_EACH (version, flow->versions) {
    int ring = holding_of(t, version)->ring, words = version_bytes(flow, version) / 4;
    if (ring) carried += (ring - 1) * words;
    if (ring && version->origin == VERSION_LOADED) loaded += words;
  }
  VEC_EACH (piece, flow->pieces) {
    int words = 0;
    for (int w = 0; w < piece.stencil->writes.count; w++) words += version_bytes(flow, piece.results[w]) / 4;
    fresh = (int)max64(fresh, words);
    layers += !box_is_bulk(flow, &piece.stencil->box);
    if (t->shape.direct) direct = (int)max64(direct, words_fetched(t, &piece));
  }
  return BOOKKEEPING + 2 * (int)min64(layers, MOST_MASKS) + patch_of(t) * (carried + loaded + fresh) +
         4 * (int)min64(fresh, 4) + direct / 2;
}

// What one thread does in one iteration.
typedef struct {
  double operations;
  double edge_operations; // what masks add to those
  double exchanged;       // words, with other threads
  double fetched;         // words, from around its patch in memory
  double bytes;           // to and from memory, for its patch
  int barriers, routines;
  bool cached;
} Effort;

static void add_traffic(Effort *effort, const Chip *chip, const Tiling *t) {
  const Dataflow *flow = t->flow;
  double owned = (double)t->step[LANE_AXIS] * (double)t->step[WARP_AXIS] / (threads_of(t) * patch_of(t));
  FieldSet fields = 0;
  VEC_EACH (version, flow->versions) {
    double moved = 0;
    // Neighbouring tiles run at much the same time, so the cache serves some of their overlap.
    if (version->origin == VERSION_LOADED && version_is_wanted(version) &&
        !holding_of(t, version)->hidden_by && box_is_bulk(flow, &version->extent))
      moved += version->shared ? (1 + owned) / 2 : owned;
    VEC_EACH (box, version->stored.boxes) moved += box_is_bulk(flow, &box) ? owned : 0;
    if (moved > 0) fields |= field_bit(version->slice.field);
    // Narrow accesses keep fewer bytes in flight.
    double bytes = t->shape.cells * cell_bytes(version_field(flow, version)->shape.cell);
    effort->bytes += moved * t->shape.rows * (bytes + fmax(0, PACK_BYTES - bytes) / 12);
  }
  effort->cached = fits_cache(chip, flow->chain, fields, flow->shadowed);
}

static Effort effort_of(const Chip *chip, const Tiling *t) {
  enum { MASK_OPERATIONS = 4, LAYER_OPERATIONS = 8 };
  const Dataflow *flow = t->flow;
  Effort effort = {.operations = (double)thread_work(t), .barriers = t->shape.streams && t->shared_bytes > 0};
  int index = 0;
  VEC_EACH (piece, flow->pieces) {
    effort.barriers += t->barriers[index++];
    bool bulk = box_is_bulk(flow, &piece.stencil->box);
    effort.edge_operations +=
        (bulk ? MASK_OPERATIONS : LAYER_OPERATIONS) + patch_of(t) * piece.stencil->writes.count;
    if (!bulk) continue;
    *(t->shape.direct ? &effort.fetched : &effort.exchanged) += words_fetched(t, &piece);
    effort.routines += piece.stencil->routines * patch_of(t);
  }
  VEC_EACH (version, flow->versions) {
    const Holding *holding = holding_of(t, version);
    int words = version_bytes(flow, version) / 4;
    effort.edge_operations += holding->ring * words * patch_of(t);
    if (!holding->shared_planes) continue;
    effort.exchanged += shared_rows(t, holding) * t->shape.cells * words;
  }
  add_traffic(&effort, chip, t);
  return effort;
}

// Of the tiles, those that take the masked path.
static double edge_share(const Tiling *t) {
  double inner = fmax(0, 1 - 2 / (double)t->tiles[LANE_AXIS]);
  if (t->shape.warps * t->shape.rows > 1) inner *= fmax(0, 1 - 2 / (double)t->tiles[WARP_AXIS]);
  return 1 - inner;
}

static double thread_operations(const Effort *e, double edges) {
  enum { LOOP_OPERATIONS = 26, CACHED_OPERATIONS = 2100 };
  double operations = LOOP_OPERATIONS + e->operations + e->exchanged / 4 + e->fetched +
                      edges * (e->edge_operations + e->fetched * 2 / 3);
  // Long code waits for its instructions.
  return operations * (1 + fmin(fmax(0, operations / CACHED_OPERATIONS - 1), 1) / 4);
}

// With so many blocks on each processor, and such a share of them at an edge.
static double iteration_cycles(const Tiling *t, const Effort *e, double blocks, double edges) {
  enum { BARRIER_CYCLES = 55, ROUTINE_CYCLES = 40 };
  const TileShape *shape = &t->shape;
  double threads = blocks * threads_of(t), operations = thread_operations(e, edges);
  double words = e->exchanged + 2.4 * e->fetched + e->bytes / 4;
  double compute = threads * slowest(operations / ISSUE_RATE, words / EXCHANGE_RATE);
  // Tiles that overlap do not start on whole lines of the cache.
  double memory = threads * e->bytes * (shape->direct ? 1 : 1.17) / (e->cached ? CACHE_RATE : MEMORY_RATE);
  double stalls = e->barriers * BARRIER_CYCLES + e->routines * ROUTINE_CYCLES,
         wait = e->cached ? CACHE_LATENCY : MEMORY_LATENCY;
  double idle = 2 * e->barriers * BARRIER_CYCLES / blocks; // only other blocks can work during a barrier
  // The last limit is what a warp would take with the processor to itself.
  if (shape->streams)
    return slowest(slowest(compute + idle, memory), slowest(3.1 * operations + stalls, wait));

  // A flat tile loads, computes and stores in turn, and only other warps and blocks can fill the gaps.
  memory *= 1 + 2.2 / (blocks * shape->warps);
  double turns = e->barriers ? fmin(compute, memory) / (2 * blocks) : 0;
  return slowest(slowest(compute, memory) + turns, 2.2 * operations + stalls + wait);
}

static double pass_cycles(const Chip *chip, const Tiling *t, const Effort *effort, int resident) {
  double blocks = (double)t->tiles[0] * (double)t->tiles[1] * (double)t->tiles[2];
  double each = blocks / chip->processors, waves = each / resident;
  double iterations = (double)t->step[STREAM_AXIS] + t->warm_up;
  if (blocks > INT32_MAX) return INFINITY;
  if (waves <= 1) return iterations * iteration_cycles(t, effort, ceil(each), 1);
  // Tiles at the edges take longer, and one of them may start late. So the last wave is ragged even if it is
  // full.
  double usual = iteration_cycles(t, effort, resident, edge_share(t));
  double slower = iteration_cycles(t, effort, resident, 1) - usual;
  return iterations * (((ceil(waves) + waves) / 2 + 0.1) * usual + slower);
}

static int most_registers(const Tiling *t) {
  int64_t threads = round_up(t->shape.warps, QUARTERS) * t->shape.lanes;
  return (int)min64(THREAD_REGISTERS, REGISTERS / threads / 8 * 8);
}

static int resident_blocks(const Chip *chip, const Tiling *t, int needed) {
  // Given room, the compiler spends some more on moving the rings along.
  int64_t registers = min64(round_up(needed + (t->shape.streams ? needed / 7 : 0), 8), most_registers(t));
  int64_t warps = min64(REGISTERS / QUARTERS / (registers * t->shape.lanes) * QUARTERS,
                        RESIDENT_THREADS / t->shape.lanes);
  return (int)min64(warps / t->shape.warps,
                    min64(RESIDENT_BLOCKS, chip->shared_bytes / max64(t->shared_bytes, 1)));
}

// Tries tiles that give each processor a few blocks, and then whole waves of them.
static int64_t best_planes(const Chip *chip, Tiling *t, const Effort *effort, int resident) {
  enum { MOST_WAVES = 16 };
  int64_t length = interval_length(t->flow->domain.along[t->axis[STREAM_AXIS]]), best = length;
  int64_t across = t->tiles[LANE_AXIS] * t->tiles[WARP_AXIS];
  double least = INFINITY;
  for (int each = 1; each <= MOST_WAVES * resident;
       each = each < resident ? (int)min64(2L * each, resident) : each + resident) {
    tiling_cut(t, ceil_div(length, max64(1, (int64_t)each * chip->processors / across)));
    double cycles = pass_cycles(chip, t, effort, resident);
    if (cycles < least) least = cycles, best = t->step[STREAM_AXIS];
  }
  return best;
}

double estimate_tiled(const Chip *chip, Tiling *t, int planes, bool replayed) {
  enum { SPILL_PENALTY = 8, FILL_CYCLES = 3500 }; // before a stream has its code and its first plane
  int needed = estimate_registers(t), resident = resident_blocks(chip, t, needed);
  if (!resident) return INFINITY;
  Effort effort = effort_of(chip, t);
  tiling_cut(t, planes > 0 || !t->shape.streams ? planes : best_planes(chip, t, &effort, resident));
  double spills = 1 + SPILL_PENALTY * fmax(0, (double)needed / most_registers(t) - 1);
  double cycles =
      START_CYCLES + t->shape.streams * FILL_CYCLES + spills * pass_cycles(chip, t, &effort, resident);
  return replayed ? cycles : slowest(cycles, LAUNCH_CYCLES);
}
