// A small histogram would serialise its threads on a few cache lines. So each thread tallies into a copy,
// with plain arithmetic, and the copies are merged afterwards.
#include "runtime/cpu/device.h"

#include <string.h>

enum { LINE = 64, LARGEST_COPY = 16 << 20 };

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
  shape.bytes = (size_t)round_up(shape.cells * cell_bytes(shape.array->cell), 2 * (int64_t)LINE);
  return shape;
}

static Word identity_of(Shape shape) {
  if (shape.array->cell != CELL_I32) return ir_identity(shape.reduction, ir_cell_type(shape.array->cell));
  return (Word){.i = shape.reduction == IR_SUM ? 0 : shape.reduction == IR_LEAST ? INT32_MAX : INT32_MIN};
}

static Word read_cell(Cell cell, const char *cells, int64_t index) {
  if (cell == CELL_I32) return (Word){.i = ((const int32_t *)cells)[index]};
  return cell == CELL_F32 ? word_f32(((const float *)cells)[index]) : ((const Word *)cells)[index];
}

static void write_cell(Cell cell, char *cells, int64_t index, Word value) {
  if (cell == CELL_I32)
    ((int32_t *)cells)[index] = (int32_t)value.i;
  else if (cell == CELL_F32)
    ((float *)cells)[index] = value.f32;
  else
    ((Word *)cells)[index] = value;
}

// Where a thread's copy of tally `index` begins.
static char *copy_of(const CpuCopies *copies, const Dispatch *dispatch, int index, int thread) {
  const CpuTally *tallies = ((const CpuKernel *)dispatch->variant->code)->tallies;
  char *copy = copies->memory + copies->bytes * (size_t)(thread - 1);
  for (int k = 0; k < index; k++)
    if (copies->ports >> tallies[k].port & 1) copy += shape_of(dispatch, &tallies[k]).bytes;
  return copy;
}

CpuCopies cpu_copies_new(const Dispatch *dispatch, int threads, double iterations) {
  const CpuKernel *kernel = dispatch->variant->code;
  CpuCopies copies = {0};
  for (int k = 0; threads > 1 && k < kernel->tally_count; k++) {
    Shape shape = shape_of(dispatch, &kernel->tallies[k]);
    double updates = iterations * (kernel->tallies[k].update->scope->op == IR_EACH ? 1 : 16);
    bool pays = shape.bytes <= LARGEST_COPY && (double)shape.cells * threads <= updates;
    if (!pays || iterations * (double)kernel->tallies[k].reach > INT32_MAX) continue;
    copies.ports |= (uint64_t)1 << kernel->tallies[k].port;
    copies.bytes += shape.bytes;
  }
  if (!copies.ports || !(copies.memory = cpu_borrow(copies.bytes * (size_t)(threads - 1))))
    return (CpuCopies){0};

  for (int k = 0; k < kernel->tally_count; k++) {
    if (!(copies.ports >> kernel->tallies[k].port & 1)) continue;
    Shape shape = shape_of(dispatch, &kernel->tallies[k]);
    Word identity = identity_of(shape);
    for (int thread = 1; thread < threads; thread++) {
      char *copy = copy_of(&copies, dispatch, k, thread);
      for (int64_t cell = 0; cell < shape.cells; cell++) write_cell(shape.array->cell, copy, cell, identity);
    }
  }
  return copies;
}

void cpu_copies_bind(const CpuCopies *copies, const Dispatch *dispatch, const CpuCode *code, int thread,
                     Word *packed) {
  const CpuKernel *kernel = dispatch->variant->code;
  for (int k = 0; thread > 0 && k < kernel->tally_count; k++) {
    if (!(copies->ports >> kernel->tallies[k].port & 1)) continue;
    Shape shape = shape_of(dispatch, &kernel->tallies[k]);
    for (int at = 0; at < code->bindings.count; at++)
      if (code->bindings.at[at].what == BIND_ADDRESS &&
          code->bindings.at[at].param == kernel->tallies[k].port)
        packed[at].pointer =
            copy_of(copies, dispatch, k, thread) - shape.lowest * cell_bytes(shape.array->cell);
  }
}

// Cells that the thread never changed are left alone: those between the array's own are not ours.
static bool merge_copy(Shape shape, const char *copy) {
  Cell cell = shape.array->cell;
  IrType type = ir_cell_type(cell);
  char *cells = array_address(shape.array) + shape.lowest * cell_bytes(cell);
  Word identity = identity_of(shape);
  for (int64_t k = 0; k < shape.cells; k++) {
    Word part = read_cell(cell, copy, k);
    if (part.i == identity.i) continue;
    Word total =
        ir_evaluate(ir_reduction_op(shape.reduction), type, type, read_cell(cell, cells, k), part, part);
    if (cell == CELL_I32 && total.i != (int32_t)total.i) return false;
    write_cell(cell, cells, k, total);
  }
  return true;
}

bool cpu_copies_merge(const CpuCopies *copies, const Dispatch *dispatch, int threads, Error *error) {
  const CpuKernel *kernel = dispatch->variant->code;
  for (int k = 0; k < kernel->tally_count; k++) {
    const CpuTally *tally = &kernel->tallies[k];
    for (int thread = 1; copies->ports >> tally->port & 1 && thread < threads; thread++)
      if (!merge_copy(shape_of(dispatch, tally), copy_of(copies, dispatch, k, thread)))
        return fault_report(&(Fault){.site = tally->update->site}, error);
  }
  return true;
}
