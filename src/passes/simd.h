// Passes that turn a parallel loop into vector code for one CPU thread. codegen/cpu/lower.c shows their
// order.
//
// Vector code is ordinary IR in which some values are *varying*: they differ from lane to lane. RAMP and
// PREFIX are where that starts. A statement with a varying guard runs in the lanes where the guard holds, and
// a loop with a varying `again` goes on while any lane wants to.
//
// From pass_walk on, each LOCAL stands at the top of the function, is not zeroed, and serves a whole run.
#pragma once

#include "ir/ir.h"

enum { SIMD_WIDEST_STRIP = 512, SIMD_MOST_ROWS = 4, SIMD_MOST_ACCUMULATORS = 4, SIMD_SHORT_ROW = 32 };

// Bits in the imm of a statement.
enum {
  SIMD_STREAMABLE = 1, // a STORE to an array that the loop never reads
  SIMD_LEADING = 2,    // an access that is the first to reach its cache lines
  SIMD_SWEEPS_UP = 4,  // a LOAD or STORE that its FOR may do in blocks of rounds, as sweeps.c explains
  SIMD_SWEEPS_DOWN = 8,
  SIMD_SWEEPS = SIMD_SWEEPS_UP | SIMD_SWEEPS_DOWN,
  SIMD_MASKED = 16,       // an EACH that is not worth an unmasked copy
  SIMD_WHOLE = 32,        // an EACH whose count is a multiple of the lanes
  SIMD_ONE_VECTOR = 64,   // an EACH that is no longer than that
  SIMD_TAKES_LANES = 128, // a FOR that lanes will lie along
};

// Where a parameter comes from. The passes keep the parameters that they find, and add more.
typedef struct {
  enum {
    INPUT_ARGUMENT, // packed argument `index`; an array's address may be taken as an integer
    INPUT_LOW,      // the first counter to run along axis `index`
    INPUT_HIGH,     // and the one after the last
    INPUT_PREFETCH, // not 0 if the arrays are out of the cache
    INPUT_STRIP,    // the width of strips that the user asks for, or 0
  } what;
  int index;
} SimdInput;

typedef enum {
  PRODUCT_NONE,
  PRODUCT_SLIDING, // each row reads cells of its own, as in a convolution
  PRODUCT_SHARED,  // all rows read the same vectors, as in a matrix product
} SimdProduct;

typedef struct {
  int lanes;             // a power of two; 1 gives scalar code
  int lane_axis;         // the axis of the loop that vectors lie along
  int rows;              // along axis 1 to do at once, so that they can share loads. Only for a plain body
  int planes;            // or else along axis 2
  int widest_strip;      // a multiple of the lanes, and at most SIMD_WIDEST_STRIP
  bool has_loops;        // the body has loops or LOCALs, so it runs in strips
  bool is_light;         // it has none, and is short enough to be worth an unmasked copy
  bool is_heavy;         // it does so much arithmetic that a few more loads would not show
  int accumulators;      // for each reduction, so that no addition waits for the one before
  SimdProduct product;   // if it is one, its inner loops stay inside the run, and rows go round them together
  VEC(SimdInput) inputs; // per parameter
} Simd;

// These take a variant, before it is flattened.
IrFunction *pass_mark_sweeps(const IrFunction *f, const Simd *simd);
IrFunction *pass_mark_leading_loads(const IrFunction *f);
SimdProduct find_product(const IrFunction *f); // once its leading loads are marked

// Gives NULL unless the parallel loop should go one iteration at a time, and leave the lanes to its inner
// loops.
IrFunction *pass_mark_inner_lanes(const IrFunction *f);
// For FOR_IN_PARTS loops, if it does not.
IrFunction *pass_spell_out_parts(const IrFunction *f, int parts);
// Parts do not pay in short rows. This gives the variant to run instead if all the `counts`, which are
// parameters, are below SIMD_SHORT_ROW; or NULL.
IrFunction *pass_forgo_parts(const IrFunction *f, IrNodes *counts);

// Takes a flattened variant. Its loop becomes a sequential nest over a box, round an EACH with one axis that
// covers a *run*: a piece of a row in which no index wraps, clamps or crosses a bound that the body tests.
IrFunction *pass_walk(const IrFunction *f, Simd *simd);

// Makes the EACH a FOR, and each FOR that takes the lanes an EACH.
IrFunction *pass_turn_lanes(const IrFunction *f);

// Moves sequential loops out of the EACH, so that each of their rounds sweeps along the whole run.
IrFunction *pass_strip(const IrFunction *f, const Simd *simd);

// Turns each EACH into a loop over vectors. Results stay varying, with a partial reduction in each lane.
IrFunction *pass_vectorise(const IrFunction *f, const Simd *simd);

// Moves the part of each subscript that no loop changes into its array, by REBASE.
IrFunction *pass_rebase(const IrFunction *f, const Simd *simd);

// The parameter or LOCAL that an access goes to.
static inline const IrNode *simd_array(const IrNode *access) {
  return access->in[0]->op == IR_REBASE ? access->in[0]->in[1] : access->in[0];
}

static inline bool simd_is_dense(const IrNode *subscript) {
  return subscript->op == IR_RAMP && ir_is_int(subscript->in[1], 1);
}

// By id: which nodes are varying, counting the counters and carries of an EACH. A FOR is varying if its lanes
// may leave it at different times.
bool *find_varying(const IrFunction *f, const Simd *simd);

// By id, for the varying nodes of vector code: the fewest bytes in a lane, 2, 4 or 8, in which it can be
// done. An integer is then held in that many, and its operands in no more.
uint8_t *find_widths(const IrFunction *f, const bool *varying, bool narrows_integers);

// The first EACH of a function.
IrNode *find_each(const IrFunction *f);
