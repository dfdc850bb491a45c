// A small histogram would serialise its threads on a few cache lines. So each thread tallies into a copy,
// with plain arithmetic, and the copies are merged afterwards.
#include "runtime/cpu/device.h"
#include "runtime/transfer.h"

enum {
  LARGEST_COPY = 16 << 20,
  CELLS_FOR_AN_ATOMIC = 8, // that can be cleared and merged in the time of one
  ASSUMED_ROUNDS = 16,     // of an inner loop
  PAGE = 4096,             // a core prefetches within one, and would take its neighbour's lines
  MERGED_AT_ONCE = 1 << 11,
};

static bool is_used(const IrFunction *f, const IrNode *value) {
  for (int id = value->id + 1; id < f->nodes.count; id++)
    for (int k = 0; k < f->nodes.at[id]->count; k++)
      if (f->nodes.at[id]->in[k] == value) return true;
  VEC_EACH (carry, value->scope->loop->carries)
    if (carry->in[1] == value) return true;
  return false;
}

// A copy starts from zero, and could overflow an i32 where the array would not. Counting by constants cannot.
static bool add_reach(CpuTally *tally, const IrNode *update) {
  const IrNode *amount = update->in[update->count - 1];
  if (!ir_can_fault(update)) return true;
  if (amount->op != IR_CONST || update->scope->op != IR_EACH || !update->scope->count) return false;
  if (amount->imm.i < 0 || amount->imm.i > INT32_MAX) return false;
  tally->reach += amount->imm.i;
  return true;
}

static bool is_tally(const IrFunction *f, const IrNode *port, CpuTally *tally) {
  *tally = (CpuTally){.port = (int)port->imm.i};
  if (!port->array || port->array->cell == CELL_U8 || tally->port >= 64) return false;
  VEC_EACH (node, f->nodes) {
    if (!ir_is_access(node) || node->in[0]->op != IR_PARAM || node->in[0]->array->alias != port->array->alias)
      continue;
    if (node->in[0] != port || !ir_is_atomic(node) || node->op == IR_ATOMIC_SWAP) return false;
    if ((tally->update && tally->update->op != node->op) || is_used(f, node) || !add_reach(tally, node))
      return false;
    tally->update = node;
    tally->rate += node->scope->op == IR_EACH ? 1 : ASSUMED_ROUNDS;
  }
  return tally->update;
}

int cpu_find_tallies(const Variant *variant, CpuTally *tallies) {
  int count = 0;
  CpuTally tally;
  VEC_EACH (port, variant->function->params) {
    if (!is_tally(variant->function, port, &tally)) continue;
    if (tallies) tallies[count] = tally;
    count++;
  }
  return count;
}

// ---- Copies. Each has the strides of its array, and covers all the memory that it spans.

typedef struct {
  const Array *array;
  IrReduction reduction;
  int64_t lowest, cells;
  size_t bytes;
} Shape;

static Shape shape_of(const Dispatch *dispatch, const CpuTally *tally) {
  IrOp op = tally->update->op;
  Shape shape = {.array = dispatch->arguments[tally->port].pointer,
                 .reduction = op == IR_ATOMIC_ADD   ? IR_SUM
                              : op == IR_ATOMIC_MIN ? IR_LEAST
                                                    : IR_GREATEST};
  int64_t highest;
  if (array_span(shape.array, &shape.lowest, &highest)) shape.cells = highest - shape.lowest + 1;
  shape.bytes = (size_t)round_up(shape.cells * cell_bytes(shape.array->cell), CPU_LINE);
  return shape;
}

static Word identity_of(Shape shape) {
  if (shape.array->cell != CELL_I32) return ir_identity(shape.reduction, ir_cell_type(shape.array->cell));
  return (Word){.i = shape.reduction == IR_SUM ? 0 : shape.reduction == IR_LEAST ? INT32_MAX : INT32_MIN};
}

// A thread's memory begins with a line that says whether it has started its copies.
static bool *is_started(const CpuCopies *copies, int thread) {
  char *first = (char *)copies->block + (-(uintptr_t)copies->block & (PAGE - 1));
  return (bool *)(first + copies->bytes * (size_t)(thread - 1));
}

// Where a thread's copy of tally `index` begins.
static char *copy_of(const CpuCopies *copies, const Dispatch *dispatch, int index, int thread) {
  const CpuTally *tallies = ((const CpuKernel *)dispatch->variant->code)->tallies;
  char *copy = (char *)is_started(copies, thread) + CPU_LINE;
  for (int k = 0; k < index; k++)
    if (copies->ports >> tallies[k].port & 1) copy += shape_of(dispatch, &tallies[k]).bytes;
  return copy;
}

CpuCopies cpu_copies_new(const Dispatch *dispatch, int threads, double iterations) {
  const CpuKernel *kernel = dispatch->variant->code;
  CpuCopies copies = {.bytes = CPU_LINE};
  for (int k = 0; threads > 1 && k < kernel->tally_count; k++) {
    const CpuTally *tally = &kernel->tallies[k];
    Shape shape = shape_of(dispatch, tally);
    bool pays = shape.bytes <= LARGEST_COPY &&
                (double)shape.cells * threads <= CELLS_FOR_AN_ATOMIC * iterations * tally->rate;
    if (!pays || iterations * (double)tally->reach > INT32_MAX) continue;
    copies.ports |= (uint64_t)1 << tally->port;
    copies.bytes += shape.bytes;
  }
  copies.bytes = (size_t)round_up((int64_t)copies.bytes, PAGE);
  if (!copies.ports || !(copies.block = cpu_borrow(PAGE + copies.bytes * (size_t)(threads - 1))))
    return (CpuCopies){0};
  for (int thread = 1; thread < threads; thread++) *is_started(&copies, thread) = false;
  return copies;
}

static void start_copy(Shape shape, char *copy) {
  Array all = {.buffer = &(Buffer){.data = copy},
               .cell = shape.array->cell,
               .rank = 1,
               .extent = {shape.cells},
               .stride = {1}};
  host_fill(&all, identity_of(shape));
}

void cpu_copies_bind(const CpuCopies *copies, const Dispatch *dispatch, const CpuCode *code, int thread,
                     Word *packed) {
  if (!thread) return;
  const CpuKernel *kernel = dispatch->variant->code;
  for (int k = 0; k < kernel->tally_count; k++) {
    if (!(copies->ports >> kernel->tallies[k].port & 1)) continue;
    Shape shape = shape_of(dispatch, &kernel->tallies[k]);
    char *copy = copy_of(copies, dispatch, k, thread);
    if (!*is_started(copies, thread)) start_copy(shape, copy);
    for (int at = 0; at < code->bindings.count; at++)
      if (code->bindings.at[at].what == BIND_ADDRESS &&
          code->bindings.at[at].param == kernel->tallies[k].port)
        packed[at].pointer = copy - shape.lowest * cell_bytes(shape.array->cell);
  }
  *is_started(copies, thread) = true;
}

// ---- Merging

// Cells that the thread never changed are left alone: those between the array's own are not ours.
static bool merge_cells(Shape shape, const char *copy, int64_t first, int64_t end) {
  Cell cell = shape.array->cell;
  IrType type = ir_cell_type(cell);
  char *cells = array_address(shape.array) + shape.lowest * cell_bytes(cell);
  Word identity = identity_of(shape);
  if (cell == CELL_F64 && shape.reduction == IR_SUM) { // the usual case, made quick
    for (int64_t k = first; k < end; k++)
      if (((const Word *)copy)[k].i != identity.i) ((double *)cells)[k] += ((const Word *)copy)[k].f64;
    return true;
  }
  for (int64_t k = first; k < end; k++) {
    Word part = cell_read(copy, cell, k);
    if (part.i == identity.i) continue;
    Word total =
        ir_evaluate(ir_reduction_op(shape.reduction), type, type, cell_read(cells, cell, k), part, part);
    if (cell == CELL_I32 && total.i != (int32_t)total.i) return false;
    cell_write(cells, cell, k, total);
  }
  return true;
}

typedef struct {
  const CpuCopies *copies;
  Shape shape;
  size_t offset; // of the copy in each thread's memory
  int threads;
  atomic_bool *overflows;
} Merge;

static bool merge_item(CpuWorker *worker, int64_t item, const void *data) {
  (void)worker;
  const Merge *merge = data;
  int64_t first = item * MERGED_AT_ONCE, end = min64(first + MERGED_AT_ONCE, merge->shape.cells);
  for (int thread = 1; thread < merge->threads; thread++) {
    const bool *started = is_started(merge->copies, thread);
    if (*started && !merge_cells(merge->shape, (const char *)started + merge->offset, first, end))
      *merge->overflows = true;
  }
  return true;
}

bool cpu_copies_merge(Queue *queue, const CpuCopies *copies, const Dispatch *dispatch, int threads,
                      Error *error) {
  const CpuKernel *kernel = dispatch->variant->code;
  for (int k = 0; k < kernel->tally_count; k++) {
    const CpuTally *tally = &kernel->tallies[k];
    if (!(copies->ports >> tally->port & 1)) continue;
    atomic_bool overflows = false;
    size_t offset = (size_t)(copy_of(copies, dispatch, k, 1) - (char *)is_started(copies, 1));
    Merge merge = {copies, shape_of(dispatch, tally), offset, threads, &overflows};
    if (!cpu_parallel(queue, threads, ceil_div(merge.shape.cells, MERGED_AT_ONCE), merge_item, &merge, error))
      return false;
    if (overflows) return fault_report(&(Fault){.site = tally->update->site}, error);
  }
  return true;
}
