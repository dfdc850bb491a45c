// A variant is a task made specific to a storage order, a pattern of aliasing and a set of checks.
// It has none of the language's subtleties left: a device may run its iterations in any order, or in
// lockstep, with plain loads and stores in program order.
#pragma once

#include "schedule/options.h"
#include "schedule/task.h"

// A port is an array as compiled code sees it. Port k < the task's parameter count is its parameter k (unused
// for a scalar). Further ports have the shape of one of those, and other memory behind them.
typedef struct {
  int input;
  enum {
    PORT_LIVE,
    PORT_OLD,    // the cells as they were before the loop: a snapshot if one is needed, else the array itself
    PORT_OWNERS, // i64 cells, zero at first: the iteration that wrote each cell
    PORT_MARKS,  // u8 cells, zero at first: which of the stores that mark, from 1, wrote each cell
  } kind;
  int unit_axis, alias; // as in IrArray
} Port;

static inline Cell port_cell(const Port *port, Cell of_input) {
  return port->kind == PORT_OWNERS ? CELL_I64 : port->kind == PORT_MARKS ? CELL_U8 : of_input;
}

// The ports that one access uses. `owners` is -1 but for the rare access that must be tracked: a store then
// claims its cell and faults on a race, and a load reads `port` if its iteration owns the cell, else `old`.
// If `owners` names marks, the store just leaves its own there, and the loop counts how often. A mark that is
// missing afterwards shows a race.
typedef struct {
  int port, old, owners;
} Route;

// How the further ports are made ready, so that this costs no more than the loop itself.
typedef enum {
  PREPARE_BOXES,      // one box of each array is copied or zeroed
  PREPARE_EXCERPTS,   // each load that needs old cells has a small snapshot of its own
  PREPARE_VISITED,    // the cells are few and far apart, so a prelude goes to each and prepares that alone
  PREPARE_AS_PRELUDE, // this variant is that prelude: the loop without its writes
} Preparing;

typedef struct {
  uint8_t order[MAX_RANK]; // the task's axes, fastest first
  Preparing preparing;
  int port_count;
  Port *ports;
  Route *routes; // per access of the task
  bool *keep;    // per check of the task
} Recipe;

typedef struct {
  int port;
  const IrSite *race;
} Marker;

typedef struct Variant {
  const Task *task;
  Recipe recipe;
  bool exact; // math functions must have the scalar library's bits
  // Parameter k is port k. The body is a single EACH whose axis 0 is the fastest; axis a is the task's
  // order[a]. Its counts are parameters or constants. Result k is the final of a carry that starts from its
  // identity, or of an IR_LAST carry if the EACH has no axes. A statement that can fault has its index in
  // `faults` as imm.
  IrFunction *function;
  IrNode *loop; // NULL if nothing is left to do
  VEC(const IrSite *) faults;
  VEC(Marker) markers; // their counts are results, after the task's own
  Digest digest;       // of the function and `exact`
  void *code;          // the device's, once built
  _Atomic enum { VARIANT_NEW, VARIANT_BUILDING, VARIANT_BUILT } state;
  Arena arena;
  struct Variant *next;
} Variant;

bool same_recipe(const Task *task, const Recipe *a, const Recipe *b);

// The task's variant for a recipe, made if no existing one serves. Not yet built. Safe on any thread.
Variant *variant_for(Task *task, const Recipe *recipe, const Options *options, Error *error);
void variant_free(Variant *variant); // once its device has forgotten it
