// Prices are rough: a choice depends mostly on what fits in which cache. No estimate can make a result wrong.
#include "schedule/cpu/cost.h"

#include <math.h>

// In cycles.
static const double CALL = 250, BARRIER = 600, BARRIER_PER_THREAD = 300; // a team costs two barriers
static const double ROW = 40, ROW_END_ITERATIONS = 16;
// A cut through a row leaves ends that are not aligned, and restarts the prefetcher. It costs this many rows.
static const double CUT_ROW = 4;
// In cycles per byte, for each thread.
static const double FROM_CORE = 0.035, FROM_NEAR_CACHE = 0.04, FROM_FAR_CACHE = 0.12, FROM_MEMORY = 0.3,
                    POCKET_COPY = 0.25;
// The share of each cache that a tile can count on. Other threads and programs want the rest.
static const double CORE_SHARE = 0.5, NEAR_SHARE = 0.3, FAR_SHARE = 0.15;
// The prefetcher starts slowly: each unbroken run of memory costs as much as this many more bytes.
static const double RUN_START = 3072;

// Threads that split each row between them share pages and cache lines, and are this much slower.
static const double SPLIT_ROWS = 1.4;

enum { MOST_PAIRS = 4096 };

// How a script's dependences run along one axis of the grid.
typedef struct {
  bool spanned;      // most of the work is spread along it
  bool cuttable;     // and depends only on cells nearby
  bool periodic;     // one end depends on the other
  int64_t spread[2]; // how far a tile of a later phase grows, down and up, from the first sweep to the last
  int64_t reach;     // the widest stencil, less one
  int64_t busy;      // places that the longest sweep runs over
  int crossings;     // sweeps that must wait for other parts of the axis
} Skew;

typedef struct {
  const Chain *chain;
  const Machine *machine;
  Skew skews[MAX_RANK];
  int sweeps, cell_bytes; // of its widest cells
  double work, rows;      // cycles
  double pairing;         // cycles that `work` saves by doing planes in pairs
  double touched;         // bytes, summed over sweeps
  double bytes;           // in all stores
  double traffic;         // bytes that must come and go, if each cell does so once
  double passing;         // the part of that which pockets could save
  bool reduces;           // its sums are made in blocks that coarser ones would straddle
} Workload;

static double store_bytes(const Chain *chain, int field, const Box *box) {
  return box_volume(box) * cell_bytes(chain->fields[field].shape.cell);
}

double script_bytes(const Script *script) {
  double bytes = 0;
  for (int store = 0; store < 2 * script->chain->field_count; store++)
    if (script->stores[store].used)
      bytes += store_bytes(script->chain, store_field(store), &script->stores[store].touched);
  return bytes;
}

// The bytes that a stage reads, and twice those that it writes, which are read first.
static double stage_traffic(const Chain *chain, const Stage *stage, double iterations) {
  double bytes = 0;
  FIELDS_EACH (f, stage->reads | stage->writes) {
    Box box = {0};
    double taps = 0;
    for (int t = 0; t < stage->task->accesses.count; t++) {
      if (stage->taps[t].field != f) continue;
      Box next = tap_box(chain, &stage->taps[t]);
      box = taps ? box_hull(&box, &next) : next;
      taps += stage->taps[t].reach->always ? iterations : box_volume(&next);
    }
    int passes = 1 + !!(stage->writes & field_bit(f)) + !!(stage->snapshots & field_bit(f));
    bytes += passes * fmin(taps, box_volume(&box)) * cell_bytes(chain->fields[f].shape.cell);
  }
  return bytes;
}

static double stage_iterations(const Stage *stage) {
  double iterations = 1;
  for (int a = 0; a < stage_rank(stage); a++) iterations *= (double)stage->survey->count[a];
  return iterations;
}

// A row has a start, and a part of a vector at each end. Very short ones are joined or crossed.
static double stage_rows_price(const Stage *stage, const Machine *machine) {
  if (!stage_rank(stage)) return ROW;
  double rows =
      stage_iterations(stage) / (double)max64(stage->survey->count[stage->survey->recipe.order[0]], 16);
  return rows * (ROW + ROW_END_ITERATIONS * machine->iteration_cycles(stage));
}

// Planes go in pairs, and share their neighbours, only in the cache. This is the price of going without.
static double unpaired_price(const Chain *chain, const Stage *stage) {
  double bytes = 0;
  for (int i = 0; i < stage->footprint_count && stage_rank(stage) > 2; i++) {
    const Footprint *footprint = &stage->footprints[i];
    const Array *shape = &chain->fields[footprint->field].shape;
    if (shape->rank < 3) continue;
    Box read = box_hull(&footprint->needed[0], &footprint->needed[1]);
    int64_t reach =
        interval_length(read.along[shape->order[2]]) - stage->survey->count[stage->survey->recipe.order[2]];
    if (reach > 0 && reach < stage->task->accesses.count) bytes += (double)(reach * cell_bytes(shape->cell));
  }
  return stage_iterations(stage) * bytes * FROM_CORE;
}

// ---- Skew

// A boundary loop, or a statement about one cell, adds no skew to speak of.
static bool is_thin(Interval places, int64_t extent) {
  return interval_length(places) <= min64(16, max64(1, extent / 4));
}

// Per store and direction, how far a later tile has spread over its cells.
typedef struct {
  int64_t written[MAX_STORES][2], used[MAX_STORES][2];
} Fronts;

static void advance(Fronts *fronts, const Profile *profile, int64_t grain, Skew *skew) {
  for (int up = 0; up < 2; up++) {
    int64_t spread = 0;
    VEC_EACH (trail, profile->trails) {
      int64_t front = (trail.writes ? fronts->used : fronts->written)[trail.store][up];
      spread = max64(spread, front + round_up(up ? -trail.rest.low : trail.rest.high, grain));
    }
    spread += profile->quantum - 1;
    VEC_EACH (trail, profile->trails) {
      int64_t front = spread + round_up(up ? trail.rest.high : -trail.rest.low, grain);
      fronts->used[trail.store][up] = max64(fronts->used[trail.store][up], front);
      if (trail.writes) fronts->written[trail.store][up] = max64(fronts->written[trail.store][up], front);
      skew->reach = max64(skew->reach, interval_length(trail.rest) - 1);
    }
    skew->spread[up] = max64(skew->spread[up], spread);
  }
}

// A cheap forecast of what cut_script will find.
static Skew find_skew(Arena *scratch, const Script *script, int axis, const double *work, double all_work) {
  const Profile *profiles = script_profiles(scratch, script, axis);
  int64_t extent = script->chain->extent[axis];
  Fronts fronts;
  for (int store = 0; store < 2 * script->chain->field_count; store++)
    for (int up = 0; up < 2; up++) fronts.written[store][up] = fronts.used[store][up] = INT64_MIN / 4;
  Skew skew = {.cuttable = true};
  double uncut_work = 0;
  for (int i = 0; i < script->sweeps.count; i++) {
    bool thin = is_thin(profiles[i].places, extent), near = true;
    Interval all = NO_INTERVAL;
    VEC_EACH (trail, profiles[i].trails) {
      near &= thin ? is_thin((Interval){trail.range.low, trail.range.high - 8}, extent) : trail.slope == 1;
      skew.periodic |= trail.edge == EDGE_WRAP;
      all = interval_hull(all, trail.range);
    }
    int64_t before = skew.spread[0] + skew.spread[1];
    if (near && !thin) advance(&fronts, &profiles[i], cut_grain(extent), &skew);
    bool far = !near || (thin && interval_length(all) > extent / 2);
    skew.crossings += far || skew.spread[0] + skew.spread[1] > before;
    skew.busy =
        max64(skew.busy, script->sweeps.at[i].kind == SWEEP_STAGE ? interval_length(profiles[i].places) : 1);
    skew.cuttable &= near;
    skew.periodic |= far;
    uncut_work += thin ? work[i] : 0;
  }
  skew.spanned = uncut_work < all_work / 2;
  skew.cuttable &= skew.spanned;
  return skew;
}

static Workload measure(Arena *scratch, const Script *script, const Machine *machine) {
  const Chain *chain = script->chain;
  Workload load = {.chain = chain,
                   .machine = machine,
                   .sweeps = script->sweeps.count,
                   .cell_bytes = 1,
                   .bytes = script_bytes(script)};
  double *work = ARENA_NEW(scratch, double, load.sweeps), *traffic = ARENA_NEW(scratch, double, load.sweeps);
  for (int i = 0; i < load.sweeps; i++) {
    const Sweep *sweep = &script->sweeps.at[i];
    double iterations = box_volume(&sweep->box), touched;
    if (sweep->kind == SWEEP_STAGE) {
      const Stage *stage = sweep_stage(script, sweep);
      touched = traffic[i] = sweep->twin < i ? traffic[sweep->twin] : stage_traffic(chain, stage, iterations);
      work[i] = iterations * machine->iteration_cycles(stage);
      if (sweep->fetches && machine_prefetches(machine, load.bytes))
        work[i] += unpaired_price(chain, stage);
      else
        load.pairing += unpaired_price(chain, stage);
      load.reduces |= stage->may_close;
      load.rows += stage_rows_price(stage, machine);
    } else {
      int f = store_field(sweep->store);
      touched = (sweep->kind == SWEEP_COPY ? 3 : 2) * store_bytes(chain, f, &sweep->box);
      if (sweep->box.rank)
        load.rows +=
            ROW * iterations / (double)interval_length(sweep->box.along[chain->fields[f].shape.order[0]]);
    }
    work[i] += touched * FROM_CORE;
    load.work += work[i];
    load.touched += touched;
  }
  for (int store = 0; store < 2 * chain->field_count; store++) {
    const StoreUse *use = &script->stores[store];
    if (!use->used) continue;
    double moved = (1 + use->written) * store_bytes(chain, store_field(store), &use->touched);
    load.traffic += moved;
    load.cell_bytes = (int)max64(load.cell_bytes, cell_bytes(chain->fields[store_field(store)].shape.cell));
    load.passing += use->wanted ? 0 : moved;
  }
  load.traffic = fmin(load.traffic, load.touched);
  load.passing = fmin(load.passing, load.traffic);
  for (int g = 0; g < chain->rank; g++) load.skews[g] = find_skew(scratch, script, g, work, load.work);
  return load;
}

// ---- Prices

// The share of a working set that a cache fails to keep.
static double misses(double bytes, double capacity) { return fmin(1, fmax(0, (bytes / capacity - 1) / 2)); }

static double shared_price(const Machine *machine) {
  return machine->shared_is_near ? FROM_NEAR_CACHE : FROM_FAR_CACHE;
}

// Cycles for each byte that comes round again after every thread has been through that many.
static double byte_price(const Machine *machine, double bytes, int threads) {
  double core = CORE_SHARE * (double)machine->core_cache;
  double shared =
      core + (machine->shared_is_near ? NEAR_SHARE : FAR_SHARE) * (double)machine->shared_cache / threads;
  return shared_price(machine) * misses(bytes, core) +
         (FROM_MEMORY - shared_price(machine)) * misses(bytes, shared);
}

static double barrier_price(const Machine *machine) {
  return BARRIER + BARRIER_PER_THREAD * machine->threads;
}

// The stages around it touch that many bytes.
static double cost_alone(const Chain *chain, const Stage *stage, const Machine *machine, double bytes) {
  double iterations = stage_iterations(stage), traffic = stage_traffic(chain, stage, iterations);
  int passes = 1;
  FIELDS_EACH (f, stage->snapshots) {
    Box whole = box_of(&chain->fields[f].shape);
    traffic += 3 * fmin(iterations, box_volume(&whole)) * cell_bytes(chain->fields[f].shape.cell);
    passes++;
  }
  FIELDS_EACH (f, stage->born) {
    Box whole = box_of(&chain->fields[f].shape);
    traffic += stage->reads & field_bit(f) ? 2 * store_bytes(chain, f, &whole) : 0;
  }
  double work =
      iterations * machine->iteration_cycles(stage) + stage_rows_price(stage, machine) + traffic * FROM_CORE;
  int threads = machine->threads;
  if (machine_prefetches(machine, bytes)) work += unpaired_price(chain, stage);
  double serial = work + traffic * byte_price(machine, bytes, 1);
  double parallel = (work + traffic * byte_price(machine, bytes / threads, threads)) / threads;
  return passes * 2 * CALL + fmin(serial, parallel + 2 * passes * barrier_price(machine));
}

double cost_unfused(Arena *scratch, const Script *script, const Machine *machine) {
  double *cycles = ARENA_NEW(scratch, double, script->sweeps.count), total = 0, bytes = script_bytes(script);
  for (int i = 0; i < script->sweeps.count; i++) {
    const Sweep *sweep = &script->sweeps.at[i];
    if (sweep->kind != SWEEP_STAGE) continue;
    total += cycles[i] = sweep->twin < i
                             ? cycles[sweep->twin]
                             : cost_alone(script->chain, sweep_stage(script, sweep), machine, bytes);
  }
  return total;
}

// A way of cutting, as the search varies it.
typedef struct {
  int parallel, stream;    // the axes of the outermost and the innermost cut; `parallel` may be NO_AXIS
  int64_t pairs;           // of the parallel cut
  int64_t width[MAX_RANK]; // of the serial cut along each axis; its extent if there is none
} Choice;

// Valleys must be wide enough to keep peaks apart.
static int64_t narrowest_valley(const Workload *load, int axis) {
  return max64(max64(1, load->skews[axis].reach), 2 * (cut_grain(load->chain->extent[axis]) - 1));
}

// Where they are the tiles that must fit in the cache, valleys take half of the work.
static int64_t valley_width(const Workload *load, const Choice *choice) {
  const Skew *skew = &load->skews[choice->parallel];
  int64_t extent = load->chain->extent[choice->parallel];
  int64_t least = narrowest_valley(load, choice->parallel);
  if (choice->parallel == choice->stream) return least;
  return max64(least, (extent / choice->pairs - skew->spread[0] - skew->spread[1]) / 2);
}

// The serial cuts of a choice, outermost first.
static int serial_axes(const Workload *load, const Choice *choice, int axes[MAX_RANK]) {
  int count = 0;
  for (int g = load->chain->rank - 1; g >= -1; g--) {
    int axis = g < 0 ? choice->stream : g;
    if (g != choice->stream && choice->width[axis] < load->chain->extent[axis]) axes[count++] = axis;
  }
  return count;
}

// A tile, as the cuts narrow it from the outside in.
typedef struct {
  double width[MAX_RANK];
  int threads;
  double count;
  double fetched; // how often each cell comes into some tile
  double inside;  // the share of cells that lie on no seam but the innermost cut's
  double held;    // bytes in use while it passes
  double moving;  // cycles
} Tiles;

// The bytes that a tile touches in that share of the sweeps.
static double tile_bytes(const Workload *load, const Tiles *tiles, double share) {
  double bytes = load->bytes;
  for (int g = 0; g < load->chain->rank; g++) {
    const Skew *skew = &load->skews[g];
    bytes *= fmin(1, (tiles->width[g] + (double)skew->reach + share * (double)skew->spread[0]) /
                         (double)load->chain->extent[g]);
  }
  return bytes;
}

static double run_bytes(const Workload *load, const Tiles *tiles) {
  double run = load->cell_bytes;
  for (int g = 0; g < load->chain->rank; g++) {
    run *= tiles->width[g];
    if (tiles->width[g] < (double)load->chain->extent[g]) break;
  }
  return run;
}

static Tiles whole_grid(const Workload *load, int threads) {
  Tiles tiles = {.threads = threads, .held = load->bytes / threads, .count = 1, .fetched = 1, .inside = 1};
  for (int g = 0; g < load->chain->rank; g++) tiles.width[g] = (double)load->chain->extent[g];
  return tiles;
}

// Within one sweep, a stencil fetches each layer once for every layer that it spans, unless the cache keeps
// them.
static double layers_price(const Workload *load, Tiles tiles) {
  double cycles = 0;
  for (int g = load->chain->rank - 1; g > 0; g--) {
    tiles.width[g] = 1;
    cycles += load->touched / 3 * (double)load->skews[g].reach *
              byte_price(load->machine, tile_bytes(load, &tiles, 0) / 2, tiles.threads);
  }
  return cycles;
}

// The cells in the skew of a seam are fetched again by the tile beyond it.
static void add_seams(const Workload *load, int axis, double seams, double price_of_byte, Tiles *tiles) {
  const Skew *skew = &load->skews[axis];
  double thickness = (double)(skew->spread[0] + skew->spread[1]) / 2 + (double)skew->reach;
  double share = seams * thickness / (double)load->chain->extent[axis];
  tiles->moving += load->traffic * tiles->fetched * share * price_of_byte;
  tiles->fetched *= 1 + share;
  tiles->inside *= fmax(0, 1 - share);
}

static void add_serial_cut(const Workload *load, int axis, double width, Tiles *tiles) {
  const Skew *skew = &load->skews[axis];
  double extent = (double)load->chain->extent[axis], lean = (double)skew->spread[0];
  tiles->count *= ceil(tiles->width[axis] / width);
  tiles->width[axis] = fmin(tiles->width[axis], width);
  // A cell is in use until the last sweep has passed it, but each sweep sees little of the other cuts' skew.
  double share = width / (width + lean);
  Tiles leaning = *tiles;
  leaning.width[axis] += (1 - share) * lean;
  tiles->held = tile_bytes(load, &leaning, share);
  double price_of_byte = byte_price(load->machine, tiles->held, tiles->threads);
  add_seams(load, axis, ceil(extent / width) - 1, price_of_byte, tiles);
  // The last tile takes a whole wedge of the skew.
  tiles->moving += load->touched * fmin(1, lean / extent * (skew->periodic ? 2 : 0.5)) * price_of_byte;
}

static double price(const Workload *load, const Choice *choice, bool *pockets) {
  const Machine *machine = load->machine;
  const int64_t *extent = load->chain->extent;
  int parallel = choice->parallel, axes[MAX_RANK], cuts = serial_axes(load, choice, axes);
  Tiles tiles = whole_grid(load, parallel == NO_AXIS ? 1 : (int)min64(choice->pairs, machine->threads));
  double outer = byte_price(machine, load->bytes / tiles.threads, tiles.threads), share = 1, barriers = 0;
  tiles.moving = load->traffic * outer;
  if (parallel != NO_AXIS) {
    const Skew *skew = &load->skews[parallel];
    int64_t period = extent[parallel] / choice->pairs;
    if (period - valley_width(load, choice) <= skew->spread[0] + skew->spread[1]) return INFINITY;
    share =
        (double)ceil_div(choice->pairs, machine->threads) / (double)choice->pairs * (1 + 1 / (double)period);
    if (parallel == 0 && load->chain->rank > 1) share *= SPLIT_ROWS;
    barriers = 3 * barrier_price(machine);
    tiles.count = (double)choice->pairs * (parallel == choice->stream ? 1 : 2);
    tiles.width[parallel] = (double)extent[parallel] / tiles.count;
    add_seams(load, parallel, 2 * (double)choice->pairs, fmax(outer, shared_price(machine)), &tiles);
  }
  double inside = 0,
         overlap = 0; // for pockets: as the innermost cut finds them, and the share that it slides
  for (int c = 0; c < cuts; c++) {
    const Skew *skew = &load->skews[axes[c]];
    inside = tiles.inside;
    overlap = (double)skew->spread[0] / (double)choice->width[axes[c]];
    add_serial_cut(load, axes[c], (double)choice->width[axes[c]], &tiles);
  }
  // From one sweep to the next. The rows that a stencil reaches beyond a tile also miss the first cache.
  double inner = byte_price(machine, tile_bytes(load, &tiles, 0), tiles.threads);
  tiles.moving += fmax(0, load->touched - load->traffic) * inner + layers_price(load, tiles);
  double saved = load->passing * (inside * (outer - inner) - (overlap + 2 * (1 - inside)) * POCKET_COPY);
  *pockets = saved > 0;
  double moving = (tiles.moving - fmax(saved, 0)) * (1 + RUN_START / run_bytes(load, &tiles));
  if (load->chain->rank > 1 && tiles.width[1] < (double)extent[1])
    moving += load->touched * 2 * FROM_CORE * (double)load->skews[1].reach / tiles.width[1];

  double rows = load->rows * (1 + CUT_ROW * (ceil((double)extent[0] / tiles.width[0]) - 1));
  // Of two choices that seem alike, the one that leaves more of the cache free is safer.
  double margin = 0.3 * FROM_CORE * log2(1 + tiles.held / (double)machine->core_cache);
  return share * (load->work + rows + tiles.count * load->sweeps * CALL + moving + margin * load->touched) +
         barriers;
}

// ---- Search

typedef struct {
  Choice choice;
  double cycles;
  bool pockets;
} Best;

static void consider(const Workload *load, const Choice *choice, Best *best) {
  bool pockets = false;
  double cycles = price(load, choice, &pockets);
  if (cycles < best->cycles) *best = (Best){*choice, cycles, pockets};
}

// 1, 2, 3, 4, 6, 8, 12 ...
static int64_t next_size(int64_t size) { return size + (size & (size - 1) ? size / 3 : max64(1, size / 2)); }

static void vary_pairs(const Workload *load, Best *best) {
  Choice choice = best->choice;
  int64_t most = min64(load->chain->extent[choice.parallel] / 2, MOST_PAIRS),
          threads = load->machine->threads;
  for (int64_t few = 2; few < threads && few <= most; few = next_size(few))
    choice.pairs = few, consider(load, &choice, best);
  for (int64_t each = 1; each * threads <= most; each = next_size(each))
    choice.pairs = each * threads, consider(load, &choice, best);
}

// A stencil does its planes two at a time, and is much slower over one.
static int64_t least_width(const Workload *load, int axis) {
  return max64(cut_grain(load->chain->extent[axis]), axis == 2 && load->skews[axis].reach ? 2 : 1);
}

static void vary_width(const Workload *load, int axis, Best *best) {
  Choice choice = best->choice;
  int64_t extent = load->chain->extent[axis], least = least_width(load, axis);
  for (int64_t size = least; size < extent; size = next_size(size)) {
    choice.width[axis] = round_up(ceil_div(extent, ceil_div(extent, size)), least);
    consider(load, &choice, best);
  }
  choice.width[axis] = extent;
  consider(load, &choice, best);
}

// Improves one number at a time, starting from small tiles, which fit in the cache.
static Best search(const Workload *load, const Schedule *schedule, int parallel, int stream,
                   int64_t start_width) {
  const Chain *chain = load->chain;
  const int64_t given[MAX_RANK] = {schedule->tile_x, schedule->tile_y, schedule->tile_z};
  Choice start = {.parallel = parallel, .stream = stream, .pairs = load->machine->threads};
  bool varies[MAX_RANK];
  for (int g = 0; g < chain->rank; g++) {
    bool serial = load->skews[g].cuttable && (g != parallel || g == stream);
    int64_t small = g == stream ? least_width(load, g) : g == 0 ? 256 * start_width : start_width;
    start.width[g] = serial ? min64(given[g] > 0 ? given[g] : small, chain->extent[g]) : chain->extent[g];
    varies[g] = serial && given[g] <= 0;
  }
  bool pairs_given = parallel != NO_AXIS && parallel != stream && given[parallel] > 0;
  if (pairs_given) {
    start.pairs = min64(max64(1, chain->extent[parallel] / (2 * (int64_t)given[parallel])), MOST_PAIRS);
    int threads = load->machine->threads;
    if (start.pairs > threads) start.pairs = (start.pairs + threads / 2) / threads * threads;
  }
  Best best = {.choice = start, .cycles = INFINITY};
  consider(load, &start, &best);
  while (true) {
    double before = best.cycles;
    if (parallel != NO_AXIS && !pairs_given) vary_pairs(load, &best);
    if (best.cycles == INFINITY) return best;
    for (int g = 0; g < chain->rank; g++)
      if (varies[g] && g != stream) vary_width(load, g, &best);
    if (varies[stream]) vary_width(load, stream, &best);
    if (best.cycles > 0.99 * before) return best;
  }
}

// Planning takes time for each block of a cut, and a block adds to the skew of each sweep that crosses it.
static CutShape coarsened(const Workload *load, CutShape shape) {
  int64_t width = shape.across ? load->chain->extent[shape.axis] / shape.across : shape.width;
  shape.grain = 1;
  while (!load->reduces && 64 * shape.grain * (1 + load->skews[shape.axis].crossings) <= width)
    shape.grain *= 2;
  if (shape.across && shape.width) shape.width = max64(shape.width, 2 * (shape.grain - 1));
  return shape;
}

static Estimate describe(const Workload *load, const Best *best) {
  const Choice *choice = &best->choice;
  Estimate estimate = {.cycles = best->cycles, .pockets = best->pockets};
  if (choice->parallel != NO_AXIS) {
    const Skew *skew = &load->skews[choice->parallel];
    // At an open end the first peak does not narrow, nor the last valley grow.
    int64_t shift = skew->periodic ? 0 : (skew->spread[0] + skew->spread[1]) / 4;
    estimate.cuts[estimate.cut_count++] = coarsened(
        load, (CutShape){choice->parallel, valley_width(load, choice), (int)choice->pairs, shift, 1});
  }
  int axes[MAX_RANK];
  for (int c = 0, cuts = serial_axes(load, choice, axes); c < cuts; c++)
    estimate.cuts[estimate.cut_count++] =
        coarsened(load, (CutShape){.axis = axes[c], .width = choice->width[axes[c]]});
  return estimate;
}

static Best best_for(const Workload *load, const Schedule *schedule, int parallel) {
  Best best = {.cycles = INFINITY};
  for (int stream = load->chain->rank - 1; stream >= 0; stream--) {
    if (stream && !load->skews[stream].cuttable) continue;
    for (int64_t start_width = 2; start_width <= 32; start_width *= 16) {
      Best found = search(load, schedule, parallel, stream, start_width);
      if (found.cycles < best.cycles) best = found;
    }
  }
  return best;
}

// With no serial cut, each thread keeps to its own part of the grid, for as many rounds as the script takes.
// That suits a grid that the threads' caches hold, and a script whose sweeps must each wait for all the one
// before.
static void consider_rounds(const Workload *load, int axis, int threads, bool valleys, Estimate *best) {
  const Skew *skew = &load->skews[axis];
  int64_t extent = load->chain->extent[axis], period = extent / threads,
          width = valleys ? narrowest_valley(load, axis) : 0;
  int64_t spread = skew->spread[0] + skew->spread[1], room = period - width;
  if (!period || (valleys && (!skew->cuttable || room <= skew->reach))) return;
  double phases = valleys ? 2 * (double)ceil_div(spread + 1, room) : 1 + skew->crossings;
  double thickness = (phases - 1) * (double)skew->reach / (1 + valleys) + (valleys ? (double)spread : 0);
  double exchange = load->traffic / 2 * thickness / (double)extent * shared_price(load->machine);
  Tiles tiles = whole_grid(load, threads);
  tiles.width[axis] = (double)period;
  double moved =
      load->touched * byte_price(load->machine, load->bytes / threads, threads) + layers_price(load, tiles);
  moved *= 1 + RUN_START / run_bytes(load, &tiles);
  if (load->bytes > (double)load->machine->shared_cache)
    moved += load->pairing; // every sweep waits for memory
  double share = fmin(1, (double)ceil_div(extent, threads) / (double)skew->busy);
  double cycles = share * (load->work + load->rows + moved) + (1 + valleys) * load->sweeps * CALL +
                  (phases + 1) * barrier_price(load->machine) + exchange;
  int64_t shift = valleys && !skew->periodic ? min64(spread, room) / 4 : 0;
  if (cycles < best->cycles)
    *best =
        (Estimate){cycles, exchange, 1, {coarsened(load, (CutShape){axis, width, threads, shift, 1})}, false};
}

static Estimate best_in_parallel(const Workload *load, const Schedule *schedule) {
  Estimate estimate = {.cycles = INFINITY};
  bool tiles_given = schedule->tile_x > 0 || schedule->tile_y > 0 || schedule->tile_z > 0;
  for (int g = load->chain->rank - 1; g >= 0; g--) {
    if (g == 0 && estimate.cycles < SPLIT_ROWS * load->work / load->machine->threads) break;
    Best best = load->skews[g].cuttable ? best_for(load, schedule, g) : (Best){.cycles = INFINITY};
    if (best.cycles < estimate.cycles) estimate = describe(load, &best);
  }
  if (tiles_given && estimate.cycles < INFINITY) return estimate;
  int threads = load->machine->threads;
  for (int g = load->chain->rank - 1; g >= (load->chain->rank > 1); g--)
    for (int valleys = 0; valleys < 2 && load->skews[g].spanned; valleys++) {
      consider_rounds(load, g, threads, valleys, &estimate);
      if (threads >= 4) consider_rounds(load, g, threads / 2, valleys, &estimate);
    }
  return estimate;
}

Estimate cost_fused(Arena *scratch, const Script *script, const Machine *machine, const Schedule *schedule) {
  Workload load = measure(scratch, script, machine);
  if (!load.chain->rank) return (Estimate){.cycles = load.work + load.sweeps * CALL};
  Estimate parallel = {.cycles = INFINITY};
  bool threads_given = schedule->threads > 1;
  if (machine->threads > 1 && (threads_given || load.work > 2 * barrier_price(machine)))
    parallel = best_in_parallel(&load, schedule);
  if (parallel.cycles < (threads_given ? INFINITY : load.work)) return parallel;
  Best serial = best_for(&load, schedule, NO_AXIS);
  return serial.cycles < parallel.cycles ? describe(&load, &serial) : parallel;
}
