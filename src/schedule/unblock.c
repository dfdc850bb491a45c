// Cell t of a blocked axis is cell t % size of block t / size. To keep that division out of the code, the
// loop axis that walks along it is cut into blocks too, lined up with those of the first store. A stencil
// access is then at a constant offset from the loop's own cell: in the same block, or in one of two. So is
// one that wraps or clamps, away from the edge.
#include "schedule/unblock.h"

#include "ir/rewrite.h"
#include "schedule/bounds.h"
#include "schedule/derived.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PLAIN, HAS_EDGE, FILLS_BLOCKS }; // the form of an access
enum { IRREGULAR = INT32_MIN, UNCUT = -1, FARTHEST_BLOCKS = 2 };

// All that the derived code depends on, as one list of integers.
typedef struct {
  int *words, length;
  int *cut_axis, *cut_size;
  int *axis, *size; // per parameter; the size is 0 for one that is not blocked
  int *offset;      // per access, or IRREGULAR
  int *form;        // per access
  int *is_exact;    // the loop covers whole blocks
} Pattern;

// The derived task's inputs are the task's, then these, then a Place for each blocked one.
enum { INPUT_SHIFT, INPUT_BLOCKS, CUT_INPUTS };
enum { PLACE_START, PLACE_STEP, PLACE_BLOCK, PLACE_INPUTS };

typedef struct {
  Arena *arena;
  const Task *task;
  const Word *inputs;
  bool has_vectors;
  Word *extra; // the derived task's inputs beyond the task's
  Pattern pattern;
  // While rewriting:
  int accesses;    // how many have been passed
  IrNode ***place; // per parameter
  IrNode *inner, *outer, *in_range;
} Derivation;

static Pattern pattern_new(Arena *arena, const Task *task) {
  int params = task->function->params.count, accesses = task->accesses.count;
  int length = 3 + 2 * params + 2 * accesses, *words = ARENA_NEW(arena, int, length), *axis = words + 3;
  return (Pattern){words,
                   length,
                   .cut_axis = words,
                   .cut_size = words + 1,
                   .is_exact = words + 2,
                   .axis = axis,
                   .size = axis + params,
                   .offset = axis + 2 * params,
                   .form = axis + 2 * params + accesses};
}

static const Array *blocked_array(const Task *task, const Word *inputs, int64_t input) {
  const Array *array = task->function->params.at[input]->array ? inputs[input].pointer : NULL;
  return array && array->blocking.size ? array : NULL;
}

// ---- Finding the pattern

// If the access moves one cell along its blocked axis with each step of one loop axis, gives that axis and
// the cell at which it starts. Without vectors, an edge is no dearer to compute than to test for.
static int walking_axis(const Derivation *d, Bounds *bounds, const IrNode *access, int64_t *first_cell,
                        int *form) {
  const Array *array = blocked_array(d->task, d->inputs, access->in[0]->imm.i);
  if (!array || array->blocking.step != 1 || ir_is_atomic(access)) return UNCUT;
  bounds_visit(bounds, access);
  Subscript s =
      bounds_subscript(bounds, access->in[1 + array->blocking.axis], array->extent[array->blocking.axis]);
  int found = UNCUT;
  for (int axis = 0; axis < MAX_RANK; axis++) {
    if (s.slope[axis] && (s.slope[axis] != 1 || found != UNCUT)) return UNCUT;
    if (s.slope[axis]) found = axis;
  }
  *first_cell = array->blocking.start + s.rest.low;
  *form = s.edge == EDGE_NONE ? PLAIN : HAS_EDGE;
  if (*form == HAS_EDGE && (access->op != IR_LOAD || !d->has_vectors)) return UNCUT;
  return s.rest.low == s.rest.high ? found : UNCUT;
}

// Gives how many cells of its first block the loop skips.
static int64_t choose_cut(Derivation *d, Bounds *bounds) {
  const Task *task = d->task;
  *d->pattern.cut_axis = UNCUT;
  for (int loads_too = 0; loads_too < 2 && !task->ordered && task->loop->count < MAX_RANK; loads_too++) {
    VEC_EACH (access, task->accesses) {
      int64_t first_cell = 0;
      if (ir_is_write(access) || loads_too)
        *d->pattern.cut_axis = walking_axis(d, bounds, access, &first_cell, &(int){0});
      if (*d->pattern.cut_axis == UNCUT) continue;
      *d->pattern.cut_size = (int)blocked_array(d->task, d->inputs, access->in[0]->imm.i)->blocking.size;
      return first_cell & (*d->pattern.cut_size - 1);
    }
  }
  return 0;
}

static void find_offsets(Derivation *d, Bounds *bounds, int input, int64_t shift, Word *place) {
  const Pattern *p = &d->pattern;
  bool anchored = false;
  for (int k = 0; k < d->task->accesses.count; k++) {
    const IrNode *access = d->task->accesses.at[k];
    if (access->in[0]->imm.i != input) continue;
    int64_t cell = 0, size = p->size[input];
    p->offset[k] = IRREGULAR;
    if (size != *p->cut_size || walking_axis(d, bounds, access, &cell, &p->form[k]) != *p->cut_axis) continue;
    if (!anchored) place[PLACE_BLOCK].i = floor_div(cell - shift, size);
    anchored = true;
    int64_t offset = cell - shift - place[PLACE_BLOCK].i * size;
    if (llabs(offset) <= FARTHEST_BLOCKS * size) p->offset[k] = (int)offset;
  }
}

// Whether nothing but this input, in the launch or beside it, writes the blocks that it lies in.
static bool has_blocks_to_itself(const Task *task, const Word *inputs, int input) {
  const Array *array = inputs[input].pointer;
  for (int k = 0; k < task->function->params.count; k++)
    if (k != input && task->written[k] && ((const Array *)inputs[k].pointer)->buffer == array->buffer)
      return false;
  return array->buffer->kind <= BUFFER_SCRATCH && array->buffer->cells == array_stored_cells(array);
}

// Whether the subscripts of a store are sure to lie in its array, and no other than the blocked one follows
// the cut axis.
static bool stays_inside(const Derivation *d, Bounds *bounds, const IrNode *store, const Array *array) {
  bounds_visit(bounds, store);
  for (int axis = 0; axis < array->rank; axis++) {
    Subscript s = bounds_subscript(bounds, store->in[1 + axis], array->extent[axis]);
    if (s.edge || s.rest.low != s.rest.high ||
        (axis != array->blocking.axis && s.slope[*d->pattern.cut_axis]))
      return false;
    double last = (double)s.rest.low;
    for (int a = 0; a < d->task->loop->count; a++)
      last +=
          s.slope[a] < 0 ? INFINITY : (double)s.slope[a] * (double)(task_count(d->task, a, d->inputs) - 1);
    if (s.rest.low < 0 || last >= (double)array->extent[axis]) return false;
  }
  return true;
}

// A stencil in place takes turns between a field and its shadow, which must be copied first unless the loop
// writes all of it. So where the loop skips the ends of blocks, its store puts back what was there.
static void find_filling_store(Derivation *d, Bounds *bounds, int input) {
  const Pattern *p = &d->pattern;
  int stores = 0, loads = 0, found = 0;
  for (int k = 0; k < d->task->accesses.count; k++) {
    const IrNode *access = d->task->accesses.at[k];
    if (access->in[0]->imm.i != input) continue;
    ir_is_write(access) ? stores++, found = k : loads++;
  }
  const IrNode *store = stores == 1 ? d->task->accesses.at[found] : NULL;
  if (store && loads > 1 && !*p->is_exact && p->offset[found] == 0 && !store->guard &&
      store->scope == d->task->loop && has_blocks_to_itself(d->task, d->inputs, input) &&
      stays_inside(d, bounds, store, d->inputs[input].pointer))
    p->form[found] = FILLS_BLOCKS;
}

static void find_pattern(void *data) {
  Derivation *d = data;
  const Task *task = d->task;
  int params = task->function->params.count;
  Pattern *p = &d->pattern;
  *p = pattern_new(d->arena, task);
  Bounds *bounds = bounds_new(d->arena, task, d->inputs, (Drift){0});
  int64_t shift = choose_cut(d, bounds);
  int64_t count = *p->cut_axis == UNCUT ? 0 : task_count(task, *p->cut_axis, d->inputs);

  Word *extra = d->extra;
  extra[INPUT_SHIFT].i = shift;
  extra[INPUT_BLOCKS].i =
      count > 0 ? (count - 1) / *p->cut_size + 1 + ((count - 1) % *p->cut_size + shift) / *p->cut_size : 0;
  *p->is_exact = count > 0 && shift == 0 && count % *p->cut_size == 0;
  extra += CUT_INPUTS;
  for (int k = 0; k < params; k++) {
    const Array *array = blocked_array(d->task, d->inputs, k);
    if (!array) continue;
    p->axis[k] = array->blocking.axis;
    p->size[k] = (int)array->blocking.size;
    extra[PLACE_START].i = array->blocking.start;
    extra[PLACE_STEP].i = array->blocking.step;
    extra[PLACE_BLOCK].i = 0;
    find_offsets(d, bounds, k, shift, extra);
    find_filling_store(d, bounds, k);
    extra += PLACE_INPUTS;
  }
}

// ---- Deriving the task

static IrNode *plus(IrFunction *f, IrNode *a, int64_t b) { return ir_binary(f, IR_ADD, a, ir_int(f, b)); }

// `model` has the subscripts of the blocked array, and `axis` is the blocked one.
static IrNode *access_block(IrFunction *f, IrNode model, int axis, IrNode *cell, IrNode *block,
                            IrNode *condition) {
  IrNode *in[MAX_RANK + 2];
  int rank = model.in[0]->array->rank;
  memcpy(in, model.in, sizeof(IrNode *) * (size_t)rank);
  in[1 + axis] = cell;
  in[rank] = block;
  in[rank + 1] = model.in[model.count - 1];
  model.in = in;
  model.count++;
  model.guard = ir_both(f, model.guard, condition);
  return ir_statement(f, model);
}

// The access's cell along the blocked axis, counted from the start of the first block.
static IrNode *cell_number(IrRewriter *r, IrNode model, int input) {
  const Derivation *d = r->data;
  IrNode **place = d->place[input];
  IrNode *steps = ir_binary(r->to, IR_MUL, model.in[1 + d->pattern.axis[input]], place[PLACE_STEP]);
  return ir_binary(r->to, IR_ADD, steps, place[PLACE_START]);
}

static IrNode *access_anywhere(IrRewriter *r, IrNode model, int input, IrNode *condition) {
  const Derivation *d = r->data;
  IrFunction *f = r->to;
  int size = d->pattern.size[input];
  IrNode *t = cell_number(r, model, input);
  IrNode *block = ir_binary(f, IR_SHR, t, ir_int(f, __builtin_ctz((unsigned)size)));
  return access_block(f, model, d->pattern.axis[input], ir_binary(f, IR_AND, t, ir_int(f, size - 1)), block,
                      condition);
}

static IrNode *access_nearby(IrRewriter *r, IrNode model, int input, int offset, IrNode *condition) {
  const Derivation *d = r->data;
  IrFunction *f = r->to;
  int axis = d->pattern.axis[input], size = d->pattern.size[input];
  IrNode *cell = plus(f, d->inner, offset & (size - 1));
  IrNode *block =
      plus(f, ir_binary(f, IR_ADD, d->outer, d->place[input][PLACE_BLOCK]), floor_div(offset, size));
  if (cell == d->inner) return access_block(f, model, axis, cell, block, condition);
  IrNode *stays = ir_binary(f, IR_LT, cell, ir_int(f, size));
  IrNode *near = access_block(f, model, axis, cell, block, ir_both(f, condition, stays));
  IrNode *far = access_block(f, model, axis, plus(f, cell, -size), plus(f, block, 1),
                             ir_both(f, condition, ir_unary(f, IR_NOT, stays)));
  return model.op == IR_LOAD ? ir_select(f, stays, near, far) : NULL;
}

static IrNode *load_with_edge(IrRewriter *r, IrNode model, int input, int offset) {
  const Derivation *d = r->data;
  IrFunction *f = r->to;
  IrNode **place = d->place[input];
  IrNode *block = ir_binary(f, IR_ADD, d->outer, place[PLACE_BLOCK]);
  IrNode *usual =
      ir_binary(f, IR_ADD, ir_binary(f, IR_MUL, block, ir_int(f, d->pattern.size[input])), d->inner);
  IrNode *distance = ir_binary(f, IR_SUB, model.in[1 + d->pattern.axis[input]], usual);
  IrNode *is_inside =
      ir_binary(f, IR_EQ, ir_binary(f, IR_ADD, distance, place[PLACE_START]), ir_int(f, offset));
  IrNode *inside = access_nearby(r, model, input, offset, is_inside);
  return ir_select(f, is_inside, inside, access_anywhere(r, model, input, ir_unary(f, IR_NOT, is_inside)));
}

static IrNode *store_whole_blocks(IrRewriter *r, IrNode store, int input) {
  const Derivation *d = r->data;
  IrNode load = {.op = IR_LOAD,
                 .type = ir_cell_type(store.in[0]->array->cell),
                 .count = store.count - 1,
                 .in = store.in,
                 .site = store.site};
  IrNode **value = &store.in[store.count - 1];
  *value = ir_select(r->to, d->in_range, *value, access_nearby(r, load, input, 0, NULL));
  store.guard = NULL;
  return access_nearby(r, store, input, 0, NULL);
}

static IrNode *cut_loop(IrRewriter *r, IrNode *loop) {
  Derivation *d = r->data;
  IrFunction *f = r->to;
  IrNode **extra = f->params.at + r->from->params.count, *counts[MAX_RANK];
  int cut = *d->pattern.cut_axis;
  IrNode model = ir_model(r, loop), *count = model.in[cut];
  model.in = memcpy(counts, model.in, sizeof(IrNode *) * (size_t)model.count);
  counts[cut] = ir_int(f, *d->pattern.cut_size);
  counts[model.count++] = extra[INPUT_BLOCKS];
  IrNode *copy = ir_statement(f, model);
  for (int axis = 0; axis < loop->count; axis++)
    r->map[loop->loop->counter[axis]->id] = copy->loop->counter[axis];
  d->inner = copy->loop->counter[cut];
  d->outer = copy->loop->counter[loop->count];
  IrNode *block_start = ir_binary(f, IR_SUB, ir_binary(f, IR_MUL, d->outer, counts[cut]), extra[INPUT_SHIFT]);
  IrNode *counter = r->map[loop->loop->counter[cut]->id] = ir_binary(f, IR_ADD, block_start, d->inner);
  d->in_range = *d->pattern.is_exact ? NULL : ir_binary(f, IR_ULT, counter, count);
  ir_copy_rounds(r, loop, d->in_range);
  return copy;
}

static IrNode *derive(IrRewriter *r, IrNode *node) {
  Derivation *d = r->data;
  if (node->op == IR_EACH && *d->pattern.cut_axis != UNCUT) return cut_loop(r, node);
  if (!ir_is_statement(node)) return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  if (node->scope == d->task->loop) model.guard = ir_both(r->to, d->in_range, model.guard);
  if (!ir_is_access(node) || node->in[0]->op != IR_PARAM) return ir_copy_as(r, node, model);
  int input = (int)node->in[0]->imm.i, k = d->accesses++, offset = d->pattern.offset[k];
  if (!d->pattern.size[input]) return ir_statement(r->to, model);
  if (d->pattern.form[k] == FILLS_BLOCKS) return store_whole_blocks(r, model, input);
  if (offset == IRREGULAR) return access_anywhere(r, model, input, NULL);
  return d->pattern.form[k] == HAS_EDGE ? load_with_edge(r, model, input, offset)
                                        : access_nearby(r, model, input, offset, NULL);
}

static IrFunction *make_function(Arena *arena, void *data) {
  Derivation *d = data;
  const IrFunction *from = d->task->function;
  IrRewriter r = ir_rewriter(from, ir_function(arena, from->name), derive, d);
  VEC_EACH (param, from->params) ir_copy_param(&r, param);
  for (int k = 0; k < CUT_INPUTS; k++) ir_param(r.to, IR_I64, NULL);
  d->place = ARENA_NEW(arena, IrNode **, from->params.count);
  for (int k = 0; k < from->params.count; k++) {
    if (!d->pattern.size[k]) continue;
    IrArray *plain = arena_copy(arena, from->params.at[k]->array, sizeof *plain);
    plain->rank++;
    r.to->params.at[k]->array = plain;
    d->place[k] = ARENA_NEW(arena, IrNode *, PLACE_INPUTS);
    for (int n = 0; n < PLACE_INPUTS; n++) d->place[k][n] = ir_param(r.to, IR_I64, NULL);
  }
  return ir_rewrite_all(&r);
}

// ---- Launches

enum { KEY_WORDS = 5 + MAX_RANK }; // at most, for each input

Unblocker unblocker_new(Arena *arena, Task *task) {
  int params = task->function->params.count;
  return (Unblocker){task, .key = ARENA_NEW(arena, int64_t, KEY_WORDS * params),
                     .extra = ARENA_NEW(arena, Word, unblocked_inputs(task) - params)};
}

typedef struct {
  int64_t *at;
  bool is_as_before;
} Key;

static void note(Key *key, const int64_t *words, int count) {
  for (int k = 0; k < count; k++) {
    key->is_as_before &= *key->at == words[k];
    *key->at++ = words[k];
  }
}

// Writes down all that find_pattern reads, and says whether it is as before.
static bool update_key(Unblocker *u, const Word *inputs) {
  const IrNodes *params = &u->task->function->params;
  Key key = {u->key, true};
  for (int k = 0; k < params->count; k++) {
    if (u->task->steers[k]) note(&key, &inputs[k].i, 1);
    if (!params->at[k]->array) continue;
    const Array *array = inputs[k].pointer;
    const Blocking *b = &array->blocking;
    const int64_t facts[] = {b->size, b->axis, b->start, b->step,
                             b->size && u->task->written[k] && has_blocks_to_itself(u->task, inputs, k)};
    note(&key, facts, COUNT_OF(facts));
    note(&key, array->extent, array->rank);
  }
  return key.is_as_before;
}

static Task *derive_anew(Unblocker *u, const Word *inputs, bool has_vectors, Error *error) {
  Arena scratch = {0};
  Derivation d = {&scratch, u->task, inputs, has_vectors, .extra = u->extra};
  Task *derived = NULL;
  if (arena_protect(&scratch, find_pattern, &d, error)) {
    Digest pattern = digest_add((Digest){0}, d.pattern.words, sizeof(int) * (size_t)d.pattern.length);
    derived = task_derived(u->task, pattern, make_function, &d, error);
  }
  arena_free(&scratch);
  return derived;
}

Task *unblock(Unblocker *u, const Word *inputs, bool has_vectors, Word *derived_inputs, Array *arrays,
              Error *error) {
  if (!update_key(u, inputs) || !u->derived) u->derived = derive_anew(u, inputs, has_vectors, error);
  if (!u->derived) return NULL;
  int params = u->task->function->params.count;
  for (int k = 0; k < params; k++) {
    derived_inputs[k] = inputs[k];
    if (!blocked_array(u->task, inputs, k)) continue;
    arrays[k] = array_unblocked(inputs[k].pointer);
    derived_inputs[k].pointer = &arrays[k];
  }
  memcpy(derived_inputs + params, u->extra,
         sizeof(Word) * (size_t)(u->derived->function->params.count - params));
  return u->derived;
}
