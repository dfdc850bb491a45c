// Operations on scalars and vectors, as libgccjit code.
#pragma once

#include "codegen/cpu/jit.h"

enum { MOST_LANES = 32 };

// An IR value in the generated function.
typedef struct {
  IrType type;
  bool varying;
  Value value; // a vector or mask if it is varying. NULL for a ramp, which is spelt out only if need be
  Value upper; // the second register, in a pack of two
  Value base, stride; // of a ramp
  int64_t step;       // its stride if that is a constant, else 0
  Value lanes;        // an array with a copy of the vector, if `spilled` has made one
  const IrNode *node;
} Operand;

// ---- scalar.c

Value scalar_op(Jit *j, IrOp op, IrType type, const Operand *in);
Value scalar_int(Jit *j, IrOp op, Value a, Value b);

// ---- lanes.c. Where a mask is a parameter, NULL means all lanes.

Value vector_of(Jit *j, Operand operand);
Value vector_from_lanes(Jit *j, Type vector, Value *lanes);
Value vector_splat(Jit *j, Type vector, Value scalar);
Value vector_int(Jit *j, int64_t value);
Value vector_select(Jit *j, IrType type, Value mask, Value yes, Value no);
Operand spilled(Jit *j, Operand operand); // made ready for lane_of to be cheap
Value lane_of(Jit *j, Operand operand, Value lane);

// "pd" or "ps", for instructions on lanes of that type.
const char *lane_suffix(Jit *j, IrType type);
// "q", "d" or "w", for instructions on integers.
const char *int_suffix(Jit *j);
// `name`, in the encoding of the ISA, as result = a name b. `b` may be NULL.
Value vector_instruction(Jit *j, Type result, const char *name, Value a, Value b);

Value mask_logic(Jit *j, IrOp op, Value a, Value b); // AND, OR, XOR or NOT
Value mask_both(Jit *j, Value mask, Value other);
Value mask_prefix(Jit *j, Value count);
Value mask_any(Jit *j, Value mask);
Value mask_all(Jit *j, Value mask);
Value mask_first(Jit *j, Value mask); // the lowest lane that is set
// Below AVX-512 a mask has the width of the lanes that it goes with. These go to and from 32-bit lanes.
Value mask_narrowed(Jit *j, Value mask);
Value mask_widened(Jit *j, Value narrow);

// A loop over the lanes that are set, for what has no vector form.
typedef struct {
  Value lane;
  Variable left, results;
  Block test, after;
  IrType type;
} LaneLoop;
LaneLoop lanes_begin(Jit *j, Value mask, IrType result);
Value lanes_end(Jit *j, const LaneLoop *loop, Value result); // the vector of the results, if there are any

// ---- vector.c

// Only the lanes in the mask need be right.
Value vector_op(Jit *j, IrOp op, IrType type, const Operand *in, Value mask);
// Does the operation call a vector routine, so that a uniform one must too if it is to have the same bits?
bool has_vector_routine(Jit *j, IrOp op, IrType type);
Value vector_routine_once(Jit *j, IrOp op, IrType type, const Operand *in);

// ---- memory.c

typedef struct {
  Cell cell;
  Value array;
  Operand subscript, value;
  Value mask;      // NULL also if the lanes that are off may be accessed all the same
  bool is_private; // to this thread, and within bounds in every lane
  Value streams;   // a bool; NULL for a store that never bypasses the cache
} Access;

Access access_spilled(Jit *j, const Access *access);
Value memory_load(Jit *j, const Access *access); // a vector if the subscript is varying
void memory_store(Jit *j, const Access *access);

void memory_prefetch_cell(Jit *j, Value array, Value index); // into the nearest cache
// Cells to look ahead, with a column in each lane: along a long column, or from a short one to the next
// strip.
Value column_lead(Jit *j, const Access *access, bool goes_down, int strip);
// For a RAMP: `bytes` further along a row, or the same place in the next strip of that many columns, if it
// has strips.
void memory_prefetch(Jit *j, const Access *access, int bytes, int strip);

// ---- sweep.c. These work on whole packs.

typedef struct {
  Access access;       // in this round
  Value round, rounds; // of its loop
  Value lanes;         // how many are on. They come first
  Value prefetches;    // a bool
  bool goes_down;
} Sweep;
bool can_sweep(const Jit *j, const Access *access);
Operand sweep_load(Jit *j, const Sweep *sweep);
void sweep_store(Jit *j, const Sweep *sweep);

// ---- atomic.c

typedef struct {
  IrOp op;
  Access access;
  Value is_owned;   // no other thread can touch the array
  Block overflow;   // where to go if a sum does not fit its cell; NULL if none can fail to
  bool gives_value; // the old one
} Atomic;
Value memory_atomic(Jit *j, const Atomic *atomic);

// ---- pack.c. All the above work on one register, in the form that is in use. A *pack* is a whole varying
// value. A mask that is not varying means all lanes.

// These choose the form for an operation, and give the number of parts that it must be done in.
int pack_begin(Jit *j, bool is_narrow); // it has no 64-bit lanes
int pack_begin_for(Jit *j, IrType type);
Operand pack_part(Jit *j, Operand pack, int part);
Access pack_access(Jit *j, Access access, Operand mask, int part);
Operand pack_of(Jit *j, IrType type, const Value parts[2]);

Operand pack_copy(Jit *j, Operand operand, bool is_narrow); // of any operand, in registers of its own
Operand pack_op(Jit *j, const IrNode *node, const Operand *in, Operand mask, bool is_narrow);
Operand pack_where(Jit *j, Operand mask, Operand condition, bool negated);
Value pack_any(Jit *j, Operand mask);
Value pack_all(Jit *j, Operand mask);
Value pack_reduce(Jit *j, Operand pack, IrReduction reduction); // the lower half with the upper, and so on

Value halves_joined(Jit *j, Type whole, Value low, Value high); // of 32-bit lanes
