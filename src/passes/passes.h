// Passes from IR to IR. Each returns a new function in the same arena. schedule/lower.c shows their order.
#pragma once

#include "ir/ir.h"

// What a device is good at.
typedef struct {
  bool has_fma;
  bool has_vector_library; // for math, and FMA too. Its pow is slow, and it has no sincos
} Arithmetic;

// Turns small constant powers into products and roots, and a product that feeds one sum into an FMA.
IrFunction *pass_relax_rounding(const IrFunction *f, Arithmetic arithmetic);
// Parts of that.
IrFunction *pass_split_powers(const IrFunction *f);
IrFunction *pass_share_angles(const IrFunction *f);

// Turns each EACH inside another into FOR loops. With `outermost`, that one too: it is left with no axes. The
// last axis is fastest if `exact`, as in Lua; otherwise the first, as in the default storage order. The
// carries of the innermost FOR of an inner EACH keep their IrReduction.
IrFunction *pass_serialise(const IrFunction *f, bool outermost, bool exact);

// Shares each long reduction inside a parallel loop of few iterations among further parallel loops.
IrFunction *pass_share_sums(const IrFunction *f);

// Rewrites float sums so that no order or grouping of their iterations changes a bit. Parallel loops must not
// nest.
IrFunction *pass_reproducible_sums(const IrFunction *f);

// Bits in the imm of a FOR. Vector IR has more, in simd.h.
enum {
  FOR_KEEP_ROLLED = 1, // unrolling it further would only cost registers
  FOR_IN_PARTS = 2,    // its reductions go in interleaved parts
};

// Unrolls FOR loops of a few rounds, if the code stays small.
IrFunction *pass_unroll(const IrFunction *f);

// Replaces a load whose subscripts choose between a few places by a choice between loads.
IrFunction *pass_split_choices(const IrFunction *f);

// Marks the inner reductions that a CPU should do in interleaved parts, as inner.c explains.
IrFunction *pass_choose_parts(const IrFunction *f);

// Replaces a load by the value that an earlier load or store left in that cell.
IrFunction *pass_forward_loads(const IrFunction *f);
bool accesses_differ(const IrNode *a, const IrNode *b);   // are their cells certainly not the same?
bool accesses_coincide(const IrNode *a, const IrNode *b); // and are they certainly the same?

// Writes a carry that goes up or down in even steps as a function of its loop's counter.
IrFunction *pass_straighten_counters(const IrFunction *f);

// Moves a load out of a FOR if it reads the same cell, unchanged, in every round.
IrFunction *pass_hoist_loads(const IrFunction *f);

bool statement_may_fault(const IrNode *statement); // or, if it is a loop, any inside it

// Keeps a value that one round of a FOR stores and the next loads in a carry, so that it need not come back
// from memory.
IrFunction *pass_carry_stores(const IrFunction *f);

// Where an argument of compiled code comes from: a parameter of the function before it was flattened.
typedef struct {
  enum { BIND_VALUE, BIND_ADDRESS, BIND_STRIDE } what;
  int param, axis;
} Binding;
typedef VEC(Binding) Bindings;

// The one place where subscripts become addresses. Afterwards every array is a line with stride 1, that is, a
// pointer, and its one subscript may be negative. Strides are parameters; unused parameters are gone.
// runtime/array.h has bindings_pack to fill them in.
IrFunction *pass_flatten(const IrFunction *f, Bindings *bindings);
