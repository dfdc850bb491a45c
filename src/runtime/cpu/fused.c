// Runs a blocked group: walks its tiles, and calls the stages' variants on the pieces of each.
#include "runtime/cpu/fused.h"

#include "runtime/cpu/device.h"
#include "schedule/cpu/wavefront.h"

#include <string.h>

static double iteration_cycles(const Stage *stage) {
  const CpuCode *code = cpu_code(stage->survey->variant);
  return code->cost / 3.0 / code->lanes; // a core does about three things at once
}

static bool has_near_cache(void) {
#ifdef __x86_64__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

static void variant_counts(const Stage *stage, int64_t count[MAX_RANK]) {
  for (int a = 0; a < stage_rank(stage); a++) count[a] = stage->survey->count[stage->survey->recipe.order[a]];
}

// As cpu_blocks, along the variant's axes.
static int64_t sum_blocks(const Stage *stage, int64_t *block) {
  int64_t count[MAX_RANK];
  variant_counts(stage, count);
  return cpu_blocks(stage->survey->variant, count, block);
}

static void sum_block(const Stage *stage, int64_t block[MAX_RANK]) {
  int64_t ordered[MAX_RANK];
  sum_blocks(stage, ordered);
  for (int a = 0; a < stage_rank(stage); a++) block[stage->survey->recipe.order[a]] = ordered[a];
}

// Do the blocks of its sums follow from its counts alone?
static bool has_plain_blocks(const Stage *stage) {
  const Survey *survey = stage->survey;
  const CpuKernel *kernel = survey->variant->code;
  return !kernel->assumed_nodes && !cpu_is_thin(survey->variant, survey->count[survey->recipe.order[0]]);
}

void cpu_fuse(Device *device, Chain *chain, const Options *options, Group *group) {
  (void)device;
  Stage *last = &chain->stages[group->first];
  while (!last->alone && last + 1 < chain->stages + chain->stage_count) last++;
  if (last->may_close && !has_plain_blocks(last)) {
    last->may_close = false;
    if (last == &chain->stages[group->first]) return;
  }
  CpuCaches caches = cpu_caches();
  Machine machine = {cpu_threads(&options->schedule),
                     caches.core,
                     caches.shared,
                     has_near_cache(),
                     iteration_cycles,
                     sum_block};
  wavefront_plan(chain, &machine, &options->schedule, group);
}

// After a fault only earlier sweeps go on, in case they hold the fault that the plain order would meet first.
typedef struct {
  atomic_int sweep_limit;
  Fault fault;
} Trouble;

// How a stage is called.
typedef struct {
  const CpuCode *code;
  uint64_t stream;
  int packed;    // where its arguments begin among the pass's
  bool by_piece; // they are packed anew for each piece, since it uses a pocket or may join its rows
} Call;

// What the threads share. Most pieces need nothing beyond the wavefront and what is briefed with this.
typedef struct {
  const Wavefront *wavefront;
  const Call *calls; // per stage
  const Word *packed;
  int64_t strip;
  Word *partials; // of the last stage's reductions, per block
  const Word *const *inputs;
  Array *stores;
  Buffer *pockets;
  size_t pocket_bytes; // for each thread
  Trouble *trouble;
} Pass;

// A pocket as it moves from tile to tile.
typedef struct {
  Array cells;  // under the store's own subscripts
  int64_t base; // the offset of its memory
  bool filled;
  Box held, final;
} Carried;

// One thread's way through a parallel tile.
typedef struct {
  const Pass *pass;
  CpuWorker *worker;
  int tiles[MAX_CUTS];
  const Piece *next[MAX_CUTS], *end[MAX_CUTS]; // the pieces of those tiles that are still to run
  const Array *stores[MAX_STORES];             // or their pockets
  Carried *carried;
} Walk;

// ---- Moving cells

static char *cell_address(const Array *array, const Box *box) {
  int64_t offset = array->offset;
  for (int d = 0; d < box->rank; d++) offset += box->along[d].low * array->stride[d];
  return array->buffer->data + offset * cell_bytes(array->cell);
}

static const char ZERO_CELL[8];

static void move_line(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                      int bytes) {
#define MOVE_CELLS(size)                                                                                     \
  for (int64_t i = 0; i < count; i++) memmove(to + i * to_step, from + i * from_step, size)
  if (to_step == bytes && from_step == bytes)
    memmove(to, from, (size_t)(count * bytes));
  else if (to_step == bytes && from == ZERO_CELL)
    memset(to, 0, (size_t)(count * bytes));
  else if (bytes == 8)
    MOVE_CELLS(8);
  else if (bytes == 4)
    MOVE_CELLS(4);
  else
    MOVE_CELLS(1);
#undef MOVE_CELLS
}

// Copies a box, or zeroes it if `from` is NULL. The two may overlap if `to` is lower in memory.
static void move_cells(const Array *to, const Array *from, const Box *box) {
  int bytes = cell_bytes(to->cell), rank = 0;
  int64_t count[MAX_RANK + 1] = {1}, to_step[MAX_RANK + 1] = {bytes}, from_step[MAX_RANK + 1] = {0};
  for (int i = 0; i < box->rank; i++) {
    int d = to->order[i];
    if (interval_length(box->along[d]) == 1) continue;
    count[rank] = interval_length(box->along[d]);
    to_step[rank] = to->stride[d] * bytes;
    from_step[rank++] = from ? from->stride[d] * bytes : 0;
  }
  char *target = cell_address(to, box);
  const char *source = from ? cell_address(from, box) : ZERO_CELL;
  int64_t index[MAX_RANK + 1] = {0};
  for (int i = 0; i < max64(rank, 1);) {
    move_line(target, to_step[0], source, from_step[0], count[0], bytes);
    for (i = 1; i < rank && ++index[i] == count[i]; i++) {
      index[i] = 0;
      target -= (count[i] - 1) * to_step[i];
      source -= (count[i] - 1) * from_step[i];
    }
    target += to_step[i];
    source += from_step[i];
  }
}

// Copies what lies in `box` but in neither of the holes.
static void move_around(const Array *to, const Array *from, const Box *box, const Box *hole,
                        const Box *other_hole) {
  Box parts[2 * MAX_RANK], pieces[2 * MAX_RANK];
  for (int p = 0, part_count = box_subtract(box, hole, to->order, parts); p < part_count; p++)
    for (int i = 0, count = box_subtract(&parts[p], other_hole, to->order, pieces); i < count; i++)
      move_cells(to, from, &pieces[i]);
}

// ---- Pockets

static void empty_pocket(Walk *walk, const Pocket *pocket, Carried *carried) {
  const Array *store = &walk->pass->stores[pocket->store];
  if (carried->filled) move_around(store, &carried->cells, &carried->held, &carried->final, &carried->final);
  carried->filled = false;
  walk->stores[pocket->store] = store;
}

// Brings a pocket to the current tile. Cells that it keeps slide down in it.
static void move_pocket(Walk *walk, const Pocket *pocket, Carried *carried) {
  const Wavefront *wavefront = walk->pass->wavefront;
  const Array *store = &walk->pass->stores[pocket->store];
  Box touched = wavefront->script.stores[pocket->store].touched, fresh = touched, final = touched;
  bool scattered = false;
  for (int c = 0; c < wavefront->cut_count; c++) {
    int d = pocket->rounds[c].axis;
    const Visit *visit = &pocket->rounds[c].visits[walk->tiles[c]];
    touched.along[d] = interval_meet(touched.along[d], visit->touched);
    fresh.along[d] = interval_meet(fresh.along[d], visit->fresh);
    final.along[d] = interval_meet(final.along[d], visit->final);
    scattered |= visit->scattered;
  }
  if (box_is_empty(&touched)) return;
  if (scattered) return empty_pocket(walk, pocket, carried);

  Array cells = carried->cells;
  cells.offset = carried->base;
  for (int i = 0; i < cells.rank; i++) {
    int64_t low = touched.along[cells.order[i]].low;
    cells.offset -= (i ? low : low - low % pocket->alignment) * cells.stride[cells.order[i]];
  }
  if (cells.offset > carried->cells.offset) empty_pocket(walk, pocket, carried);
  if (carried->filled) {
    Box kept = box_meet(&carried->held, &touched);
    move_around(store, &carried->cells, &carried->held, &kept, &carried->final);
    if (!box_is_empty(&kept)) move_cells(&cells, &carried->cells, &kept);
  }
  move_around(&cells, store, &touched, carried->filled ? &carried->held : &fresh, &fresh);
  *carried = (Carried){cells, carried->base, true, touched, final};
  walk->stores[pocket->store] = &carried->cells;
}

// ---- Sweeps

// Takes a fault off the worker's hands. Fails if what stopped it was lack of memory.
static bool note_fault(Trouble *trouble, int sweep, CpuWorker *worker) {
  if (worker->frame.fault == CPU_NEEDS_SCRATCH) return false;
#pragma omp critical(weft_failure)
  if (sweep < trouble->sweep_limit) {
    trouble->sweep_limit = sweep;
    trouble->fault.site = worker->failed->faults.at[worker->frame.fault];
    memcpy(trouble->fault.details, worker->frame.details, sizeof trouble->fault.details);
  }
  worker->failed = NULL;
  return true;
}

// Runs the frame's box, which is made of whole blocks, one block at a time.
static bool run_sums(Walk *walk, const Stage *stage, const CpuCode *code, const Word *packed) {
  const Survey *survey = stage->survey;
  const int64_t *block = walk->pass->wavefront->script.sum_block;
  CpuFrame *frame = &walk->worker->frame, whole = *frame;
  for (int a = 0; a < stage_rank(stage);) {
    int64_t index = 0;
    for (int b = stage_rank(stage) - 1; b >= 0; b--) {
      int axis = survey->recipe.order[b];
      index = index * ceil_div(survey->count[axis], block[axis]) + frame->low[b] / block[axis];
      frame->high[b] = min64(frame->low[b] + block[axis], whole.high[b]);
    }
    frame->results = walk->pass->partials + index * stage->task->function->results.count;
    if (!cpu_run_code(walk->worker, survey->variant, code, packed)) return false;
    for (a = 0; a < stage_rank(stage) && (frame->low[a] = frame->high[a]) == whole.high[a]; a++)
      frame->low[a] = whole.low[a];
  }
  return true;
}

// `stores` has an array for each store. The result has a Word for each port.
static void bind_ports(const Stage *stage, const Sweep *sweep, const Word *inputs, const Array *const *stores,
                       Word *ports) {
  const Survey *survey = stage->survey;
  for (int p = 0; p < survey->recipe.port_count; p++) {
    int input = survey->recipe.ports[p].input, f = stage->fields[input];
    ports[p] = inputs[input];
    if (f >= 0) ports[p].pointer = (void *)stores[sweep_store(sweep, f, survey->prepare[p])];
  }
}

static uint64_t streamed_ports(const Stage *stage, FieldSet streamed) {
  uint64_t ports = 0;
  for (int p = 0; streamed & stage->writes && p < min64(stage->task->function->params.count, 64); p++)
    if (stage->fields[p] >= 0) ports |= (streamed >> stage->fields[p] & 1) << p;
  return ports;
}

// The frame has the piece's low corner.
static bool call_stage(Walk *walk, const Stage *stage, const CpuCode *code, const Word *packed,
                       const int64_t *count) {
  CpuFrame *frame = &walk->worker->frame;
  for (int a = 0; a < stage_rank(stage); a++) frame->high[a] = frame->low[a] + count[a];
  return stage->may_close ? run_sums(walk, stage, code, packed)
                          : cpu_run_code(walk->worker, stage->survey->variant, code, packed);
}

static bool run_stage(Walk *walk, const Sweep *sweep, const Box *box) {
  const Pass *pass = walk->pass;
  const Stage *stage = sweep_stage(&pass->wavefront->script, sweep);
  const Survey *survey = stage->survey;
  const Call *call = &pass->calls[sweep->stage];
  CpuFrame *frame = &walk->worker->frame;
  frame->stream = call->stream;
  frame->prefetch = pass->wavefront->prefetches && sweep->fetches;
  frame->strip = pass->strip;
  int64_t count[MAX_RANK];
  for (int a = 0; a < box->rank; a++) {
    frame->low[a] = box->along[survey->recipe.order[a]].low;
    count[a] = interval_length(box->along[survey->recipe.order[a]]);
  }
  if (!call->by_piece) return call_stage(walk, stage, call->code, pass->packed + call->packed, count);

  Word ports[survey->recipe.port_count + 1], packed[call->code->bindings.count + 1];
  bind_ports(stage, sweep, pass->inputs[sweep->stage], walk->stores, ports);
  bindings_pack(&call->code->bindings, ports, packed);
  if (!stage->may_close) cpu_join_short_rows(survey->variant, ports, count);
  return call_stage(walk, stage, call->code, packed, count);
}

static bool run_box(Walk *walk, int index, const Box *box) {
  const Sweep *sweep = &walk->pass->wavefront->script.sweeps.at[index];
  if (sweep->kind != SWEEP_STAGE) {
    const Array *from = sweep->kind == SWEEP_COPY ? walk->stores[store_twin(sweep->store)] : NULL;
    move_cells(walk->stores[sweep->store], from, box);
    return true;
  }
  return run_stage(walk, sweep, box) || note_fault(walk->pass->trouble, index, walk->worker);
}

// Runs what the current tiles of cuts 0 .. c have in common of one sweep, within a box.
static bool run_sweep(Walk *walk, int sweep, int c, Box *box) {
  if (c < 0) return run_box(walk, sweep, box);
  while (walk->next[c] < walk->end[c] && walk->next[c]->sweep < sweep) walk->next[c]++;
  bool ok = true;
  for (const Piece *piece = walk->next[c]; ok && piece < walk->end[c] && piece->sweep == sweep; piece++) {
    if (piece->axis == NO_AXIS) return run_sweep(walk, sweep, c - 1, box);
    Interval whole = box->along[piece->axis];
    box->along[piece->axis] = interval_meet(whole, piece->indices);
    if (interval_length(box->along[piece->axis])) ok = run_sweep(walk, sweep, c - 1, box);
    box->along[piece->axis] = whole;
  }
  return ok;
}

static bool run_tile(Walk *walk) {
  const Wavefront *wavefront = walk->pass->wavefront;
  Interval sweeps = {0, wavefront->script.sweeps.count - 1};
  for (int c = 0; c < wavefront->cut_count; c++) {
    const Pieces *pieces = &wavefront->cuts[c].tiles.at[walk->tiles[c]].pieces;
    walk->next[c] = pieces->at;
    walk->end[c] = pieces->at + pieces->count;
    if (!pieces->count) return true;
    sweeps = interval_meet(sweeps, (Interval){pieces->at[0].sweep, pieces->at[pieces->count - 1].sweep});
  }
  for (int p = 0; p < wavefront->pockets.count; p++)
    move_pocket(walk, &wavefront->pockets.at[p], &walk->carried[p]);
  for (int i = (int)sweeps.low; i <= sweeps.high && i < walk->pass->trouble->sweep_limit; i++) {
    Box box = wavefront->script.sweeps.at[i].box;
    if (!run_sweep(walk, i, wavefront->cut_count - 1, &box)) return false;
  }
  return true;
}

// Whether tile t of cut c can share anything with the current tiles of the cuts around it.
static bool may_share(const Walk *walk, int c, int t) {
  const Cut *cuts = walk->pass->wavefront->cuts;
  Interval places = cuts[c].tiles.at[t].places;
  if (c > 0 && cuts[0].shape.axis == cuts[c].shape.axis)
    places = interval_meet(places, cuts[0].tiles.at[walk->tiles[0]].places);
  return interval_length(places) > 0;
}

// Runs the tiles of the cuts from c on, in order.
static bool run_tiles(Walk *walk, int c) {
  const Wavefront *wavefront = walk->pass->wavefront;
  if (c == wavefront->cut_count) return run_tile(walk);
  const Cut *cut = &wavefront->cuts[c];
  int first = cut->shape.across ? walk->tiles[c] : 0, end = cut->shape.across ? first + 1 : cut->tiles.count;
  for (int t = first; t < end; t++) {
    walk->tiles[c] = t;
    if (may_share(walk, c, t) && !run_tiles(walk, c + 1)) return false;
  }
  return true;
}

static bool run_item(CpuWorker *worker, int64_t item, const void *data) {
  const Pass *pass = data;
  const Wavefront *wavefront = pass->wavefront;
  Carried carried[wavefront->pockets.count + 1];
  Walk walk;
  walk.pass = pass;
  walk.worker = worker;
  walk.carried = carried;
  walk.tiles[0] = (int)item;
  for (int store = 0; store < 2 * wavefront->script.chain->field_count; store++)
    walk.stores[store] = &pass->stores[store];
  size_t at = (size_t)worker->index * pass->pocket_bytes;
  for (int p = 0; p < wavefront->pockets.count; p++) {
    const Pocket *pocket = &wavefront->pockets.at[p];
    carried[p] = (Carried){.cells = pocket->shape, .base = (int64_t)at / cell_bytes(pocket->shape.cell)};
    carried[p].cells.buffer = pass->pockets;
    at += pocket->bytes;
  }
  if (!run_tiles(&walk, 0)) return false;
  for (int p = 0; p < wavefront->pockets.count; p++)
    empty_pocket(&walk, &wavefront->pockets.at[p], &carried[p]);
  return true;
}

// ---- Passes

// A field that has no shadow stands in for it, for the ports that are never used.
static bool take_memory(Queue *queue, const GroupRun *run, Pass *pass, int threads, Error *error) {
  const Wavefront *wavefront = pass->wavefront;
  bool ok = true;
  for (int f = 0; f < run->chain->field_count; f++) {
    const Shadow *shadow = &wavefront->shadows[f];
    Array *stores = &pass->stores[store_of(f, HOME)];
    stores[HOME] = run->fields[f];
    stores[SHADOW] = shadow->bytes ? shadow->shape : stores[HOME];
    size_t bytes = wavefront->script.traded & field_bit(f) ? stores[HOME].buffer->bytes : shadow->bytes;
    if (bytes && ok) ok = (stores[SHADOW].buffer = buffer_scratch(queue, bytes, error));
  }
  VEC_EACH (pocket, wavefront->pockets) pass->pocket_bytes += pocket.bytes;
  if (pass->pocket_bytes && ok)
    ok = (pass->pockets = buffer_scratch(queue, pass->pocket_bytes * (size_t)threads, error));
  return ok;
}

static void trade_memory(const Pass *pass) {
  FIELDS_EACH (f, pass->wavefront->script.traded) {
    Buffer *home = pass->stores[store_of(f, HOME)].buffer, *shadow = pass->stores[store_of(f, SHADOW)].buffer;
    char *data = home->data;
    home->data = shadow->data;
    shadow->data = data;
  }
}

static void return_memory(const Pass *pass) {
  buffer_release(pass->pockets);
  for (int f = pass->wavefront->script.chain->field_count - 1; f >= 0; f--)
    if (pass->wavefront->shadows[f].bytes) buffer_release(pass->stores[store_of(f, SHADOW)].buffer);
}

static bool begin_call(const Wavefront *wavefront, const Stage *stage, const Word *inputs, Call *call,
                       Error *error) {
  const Survey *survey = stage->survey;
  int64_t count[MAX_RANK] = {0};
  variant_counts(stage, count);
  int64_t row = count[0];
  Word ports[survey->recipe.port_count + 1];
  for (int p = 0; p < survey->recipe.port_count; p++) ports[p] = inputs[survey->recipe.ports[p].input];
  cpu_join_short_rows(survey->variant, ports, count);
  call->by_piece = count[0] != row;
  VEC_EACH (pocket, wavefront->pockets)
    call->by_piece |= (stage->reads | stage->writes) >> store_field(pocket.store) & 1;
  call->stream = streamed_ports(stage, wavefront->streamed);
  return (call->code = cpu_code_for(survey->variant, count, error));
}

// Gives the number of words that their arguments take, or -1.
static int find_calls(const GroupRun *run, Call *calls, Error *error) {
  int words = 0;
  for (int s = 0; s < run->group->count; s++) {
    const Stage *stage = &run->chain->stages[run->group->first + s];
    int twin = stage->twin - run->group->first;
    if (twin >= 0 && twin < s)
      calls[s] = calls[twin];
    else if (!begin_call(run->group->code, stage, run->inputs[s], &calls[s], error))
      return -1;
    calls[s].packed = words;
    words += calls[s].by_piece ? 0 : calls[s].code->bindings.count;
  }
  return words;
}

static void pack_calls(const Pass *pass, Word *packed) {
  const Script *script = &pass->wavefront->script;
  const Array *stores[MAX_STORES];
  for (int store = 0; store < 2 * script->chain->field_count; store++) stores[store] = &pass->stores[store];
  for (const Sweep *sweep = script->sweeps.at; sweep < script->sweeps.at + script->sweeps.count; sweep++) {
    const Call *call = &pass->calls[sweep->stage];
    if (sweep->kind != SWEEP_STAGE || call->by_piece) continue;
    const Stage *stage = sweep_stage(script, sweep);
    Word ports[stage->survey->recipe.port_count + 1];
    bind_ports(stage, sweep, pass->inputs[sweep->stage], stores, ports);
    bindings_pack(&call->code->bindings, ports, packed + call->packed);
  }
}

bool cpu_foresee_group(Device *device, const GroupRun *run, Error *error) {
  (void)device;
  Call calls[run->group->count];
  return find_calls(run, calls, error) >= 0;
}

// `pass` has its memory, and its calls those many words of arguments.
static bool run_pass(Queue *queue, const GroupRun *run, Pass pass, int threads, int words, Error *error) {
  const Wavefront *wavefront = pass.wavefront;
  const Stage *last = &run->chain->stages[run->group->first + run->group->count - 1];
  int64_t block[MAX_RANK], blocks = last->may_close ? sum_blocks(last, block) : 0;
  int64_t partial_words = round_up(blocks * last->task->function->results.count, CPU_LINE / sizeof(Word));
  if (!(pass.partials = cpu_borrow(sizeof(Word) * (size_t)(partial_words + words))))
    return fail_memory(error);
  pack_calls(&pass, pass.partials + partial_words);
  pass.packed = cpu_brief(queue, pass.partials + partial_words, sizeof(Word) * (size_t)words);
  pass.calls = cpu_brief(queue, pass.calls, sizeof(Call) * (size_t)run->group->count);
  Trouble none = {.sweep_limit = wavefront->script.sweeps.count};
  const Trouble *trouble = pass.trouble = cpu_brief(queue, &none, sizeof none);

  int across = wavefront->cut_count ? wavefront->cuts[0].shape.across : 0;
  int phases = across ? wavefront->cuts[0].tiles.count / across : 1;
  bool ok = cpu_phases(queue, threads, phases, max64(across, 1), run_item,
                       cpu_brief(queue, &pass, sizeof pass), error);
  ok = ok && (trouble->sweep_limit == wavefront->script.sweeps.count || fault_report(&trouble->fault, error));
  if (ok && blocks) cpu_combine(last->survey->variant, pass.partials, blocks, run->results);
  cpu_return(pass.partials);
  return ok;
}

bool cpu_run_group(Queue *queue, const GroupRun *run, Error *error) {
  const Wavefront *wavefront = run->group->code;
  int threads = wavefront->cut_count && wavefront->cuts[0].shape.across ? cpu_threads(run->schedule) : 1;
  Call calls[run->group->count];
  int words = find_calls(run, calls, error);
  if (words < 0) return false;
  Array stores[MAX_STORES];
  Pass pass = {wavefront, calls, .strip = run->schedule->strip, .inputs = run->inputs, .stores = stores};
  bool ok =
      take_memory(queue, run, &pass, threads, error) && run_pass(queue, run, pass, threads, words, error);
  if (ok) trade_memory(&pass);
  return_memory(&pass);
  return ok;
}
