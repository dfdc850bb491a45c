#include "split/totals.h"

#include "runtime/transfer.h"
#include "split/block.h"

#include <stdlib.h>
#include <string.h>

bool totals_share_results(Run *run, const Step *step) {
  const Team *team = team_in_use();
  size_t count = (size_t)step->whole.task->function->results.count;
  if (run->probe->stand_in) return true;
  Word *all = malloc(sizeof(Word) * count * (size_t)team->size);
  if (!all) return fail_memory(run->error);
  bool done =
      run_agree(run) && team_check(team->gather(team, step->results, all, sizeof(Word) * count), run->error);
  for (int rank = 1; done && !step->whole.everywhere && rank < team->size; rank++)
    combine_results(step->whole.task, all, all + (size_t)rank * count);
  if (done) memcpy(run->results, all, sizeof(Word) * count);
  free(all);
  return done;
}

// ---- Packed arrays on the host

static bool bring_to_host(Array *packed, const Array *array, Error *error) {
  return array_new_packed(packed, array, tally_cell(array->cell), true, error) &&
         array_copy(packed, array, error);
}

static bool take_from_first(Run *run, const Array *packed) {
  size_t bytes = (size_t)array_cells(packed) * cell_bytes(packed->cell);
  return !(run->splitter->agreed = !team_tell(array_address(packed), bytes, run->error));
}

static void apply(const IrNode *atomic, const Array *to, const Array *from) {
  IrOp op = atomic->op == IR_ATOMIC_ADD ? IR_ADD : atomic->op == IR_ATOMIC_MIN ? IR_MIN : IR_MAX;
  IrType type = ir_cell_type(to->cell);
  char *cells = array_address(to);
  for (int64_t k = 0, count = array_cells(to); k < count; k++) {
    Word part = cell_read(array_address(from), to->cell, k);
    cell_write(cells, to->cell, k, ir_evaluate(op, type, type, cell_read(cells, to->cell, k), part, part));
  }
}

// Up a binary tree. `spare` has the same shape.
static bool gather_in_first(Run *run, const IrNode *atomic, const Array *total, const Array *spare) {
  const Team *team = team_in_use();
  bool done = true;
  for (int gap = 1; done && gap < team->size; gap *= 2) {
    bool sends = team->rank % (2 * gap) == gap,
         receives = team->rank % (2 * gap) == 0 && team->rank + gap < team->size;
    Move move = sends ? (Move){team->rank - gap, .from = *total} : (Move){team->rank + gap, .to = *spare};
    Fetch fetch = {0};
    done = (!(sends || receives) || fetch_add_move(&fetch, move, run->error)) && run_fetch(run, &fetch);
    if (done && receives) apply(atomic, total, spare);
    fetch_free(&fetch);
  }
  return done;
}

// ---- Tallies

static const IrNode *atomic_on(const Task *task, int input) {
  VEC_EACH (access, task->accesses)
    if (access->in[0]->imm.i == input) return access;
  return NULL;
}

// An extreme can start from the field's own cells in every process.
static bool open_tally(Run *run, const IrNode *atomic, const Array *field, Array *tally) {
  *tally = *field;
  tally->cell = tally_cell(field->cell);
  if (!window_realise(run->window, field, run->error) || !array_scratch(tally, run->queue, run->error))
    return false;
  return run->probe->stand_in ||
         (atomic->op == IR_ATOMIC_ADD ? array_fill(tally, (Word){.f64 = -0.0}, true, run->error)
                                      : run_settle(run) && array_copy(tally, field, run->error));
}

static bool close_tally(Run *run, const IrNode *atomic, const Array *field, const Array *tally) {
  Array total = {0}, cells = {0};
  bool done = run_settle(run) && bring_to_host(&total, tally, run->error) &&
              array_new_packed(&cells, field, total.cell, true, run->error) &&
              gather_in_first(run, atomic, &total, &cells) && take_from_first(run, &total) &&
              array_copy(&cells, field, run->error);
  if (done) apply(atomic, &cells, &total);
  if (done && !(done = array_copy(field, &cells, run->error)) && run->error->status == WEFT_INVALID)
    fault_report(&(Fault){.site = atomic->site}, run->error);
  buffer_release(total.buffer);
  buffer_release(cells.buffer);
  return done;
}

// Atomics come in any order, so the copies of a field could drift apart where every process makes them all.
static bool unify(Run *run, const Array *field) {
  Array cells = {0};
  bool done = window_realise(run->window, field, run->error) && run_settle(run) &&
              bring_to_host(&cells, field, run->error) && take_from_first(run, &cells) &&
              array_copy(field, &cells, run->error);
  buffer_release(cells.buffer);
  return done;
}

bool totals_run_atomics(Run *run, Step *step) {
  const Whole *whole = &step->whole;
  int count = whole_inputs(whole);
  const Word *fields = step->inputs;
  Word inputs[count];
  Array tallies[count];
  bool done = true;
  for (int k = 0; k < count; k++) {
    inputs[k] = fields[k];
    tallies[k].buffer = NULL;
    if (!done || !is_tallied(whole, k)) continue;
    done = open_tally(run, atomic_on(whole->task, k), fields[k].pointer, inputs[k].pointer = &tallies[k]);
  }
  step->inputs = inputs;
  done = done && block_take(run, step);
  step->inputs = fields;
  for (int k = 0; k < count; k++) {
    if (done && !run->probe->stand_in && !whole->mappings[k].share && whole->task->written[k])
      done = whole->tallies ? close_tally(run, atomic_on(whole->task, k), fields[k].pointer, &tallies[k])
                            : unify(run, fields[k].pointer);
    buffer_release(tallies[k].buffer);
  }
  return done;
}
