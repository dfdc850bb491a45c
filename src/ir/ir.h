// The IR: typed SSA in which pure values float and statements are predicated.
//
// Pure nodes are interned and folded as they are built, and belong to no block. Statements stand in order in
// the body of a loop or of the function. There is no `if`: a statement has a guard, and values merge through
// SELECT. The value of a statement whose guard is false is unspecified. passes/place.h turns this form back
// into nested branches for the back ends.
//
// A FOR loop means:
//     carries = their first values
//     for (counter = 0; counter < count; counter++) { body; go = again; carries = next values; if (!go)
//     break; }
// Nothing made in a loop is visible after it, except through FINAL.
//
// The iterations of an EACH are independent: each sees its own stores, and otherwise memory as it was before
// the loop. Its carries are reductions, whose next value must be `carry op something` on every path. So
// iterations may be grouped at will, each group starting from the identity.
//
// Ids rise in program order, and operands come before their users, a carry's next value apart.
#pragma once

#include "base/digest.h"
#include "base/number.h"
#include "base/text.h"
#include "ir/ops.h"

enum { IR_MAX_DETAILS = MAX_RANK + 2, IR_MAX_NODES = 1 << 20 };

typedef enum { IR_VOID, IR_BOOL, IR_I64, IR_F32, IR_F64, IR_ARRAY } IrType;

// IR_LAST marks the carries of an EACH that has no axes, and those of a FOR unless it was once an EACH.
typedef enum { IR_LAST, IR_SUM, IR_PRODUCT, IR_LEAST, IR_GREATEST, IR_ALL, IR_ANY } IrReduction;

// Where a statement came from, and what to say if it faults.
typedef struct {
  const char *file; // as Lua would show it in a message
  const char *path; // where to read the source text, or NULL
  int line;
  const char
      *message;      // %d and %g stand for the next i64 or f64 detail, %% for itself; NULL if it cannot fault
  const char *trace; // the chain of calls that led here, each on a line that starts with "\n", or NULL
  bool essential;    // the program's own `error` or `assert`, which `checks = false` keeps
} IrSite;

// What is known of an array when compiling. Extents and strides are run-time values.
typedef struct {
  Cell cell;
  int rank;
  uint8_t dimension[MAX_RANK]; // per axis, a number that all axes along the same `weft.dims` name share, or 0
  // Known only in a variant (schedule/variant.h):
  int unit_axis; // the axis whose stride is 1, or -1
  int alias;     // arrays with different numbers share no memory
} IrArray;

typedef struct IrNode IrNode;
typedef VEC(IrNode *) IrNodes;

typedef struct {
  IrNodes body, carries;
  IrNode *counter[MAX_RANK]; // one per count; a FOR with no count has one too
  IrNode *again;             // a FOR goes on while this holds; NULL is always
  int depth;                 // 1 for an outermost loop
  int end;                   // the nodes made while it was open have ids below this
} IrLoop;

struct IrNode {
  IrOp op;
  IrType type;
  int id;
  int count; // of operands
  IrNode **in;
  Word imm;
  IrNode *guard;        // of a statement, given that its scope runs; NULL is always
  IrNode *scope;        // the loop that holds a statement, or the innermost on which a value depends; or NULL
  IrLoop *loop;         // of FOR and EACH
  const IrArray *array; // of a node of type IR_ARRAY
  const IrSite *site;   // of a statement, or NULL
  const char *name;     // the user's text, as a hint for messages and listings, or NULL
};

typedef struct {
  Arena *arena;
  const char *name;
  IrNodes nodes; // by id, dead ones included
  IrNodes params, body, results;
  IrNode *open; // the loop that new statements join
  struct {
    IrNode **slots;
    int count, capacity;
  } interned;
} IrFunction;

// ---- Building (build.c, fold.c). Everything here may raise in the function's arena.

IrFunction *ir_function(Arena *arena, const char *name);
IrNode *ir_param(IrFunction *f, IrType type, const IrArray *array);
IrNode *ir_const(IrFunction *f, IrType type, Word value);
IrNode *ir_int(IrFunction *f, int64_t value);
IrNode *ir_float(IrFunction *f, IrType type, double value);
IrNode *ir_bool(IrFunction *f, bool value);

// Folding keeps every bit of a float result. `type` matters to CONVERT and BITCAST alone.
IrNode *ir_pure(IrFunction *f, IrOp op, IrType type, IrNode *const *operands);
IrNode *ir_unary(IrFunction *f, IrOp op, IrNode *a);
IrNode *ir_binary(IrFunction *f, IrOp op, IrNode *a, IrNode *b);
IrNode *ir_select(IrFunction *f, IrNode *condition, IrNode *yes, IrNode *no);
IrNode *ir_convert(IrFunction *f, IrType type, IrNode *a);
IrNode *ir_both(IrFunction *f, IrNode *guard, IrNode *condition); // AND, where either may be NULL

// Appends a statement with the op, operands, guard, imm, array, site and name of `model`; of a RESULT, the
// type too. A FOR or EACH is left open. A statement that can do nothing is left out, and its value is a
// constant.
IrNode *ir_statement(IrFunction *f, IrNode model);
IrNode *ir_carry(IrFunction *f, IrNode *first, IrReduction reduction); // of the open loop; next is itself
void ir_set_next(IrNode *carry, IrNode *next);
void ir_close(IrFunction *f, IrNode *again);

// A point to which building can go back, dropping the statements and loops begun since.
typedef struct {
  IrNode *open;
  int statements;
} IrMark;
IrMark ir_mark(const IrFunction *f);
void ir_rollback(IrFunction *f, IrMark mark);

// ---- Meaning (evaluate.c): the one definition that folding and the plan interpreter share.

// `operand` is the type of the first operand. Takes any pure op but FINAL and EXTENT.
Word ir_evaluate(IrOp op, IrType type, IrType operand, Word a, Word b, Word c);
IrOp ir_reduction_op(IrReduction reduction);
Word ir_identity(IrReduction reduction, IrType type);

static inline IrReduction ir_reduction_of(const IrNode *carry) { return (IrReduction)carry->imm.i; }
static inline IrNode *ir_identity_of(IrFunction *f, const IrNode *carry) {
  return ir_const(f, carry->type, ir_identity(ir_reduction_of(carry), carry->type));
}

// ---- Queries

static inline bool ir_is_statement(const IrNode *n) { return ir_ops[n->op].class == IR_STATEMENT; }
static inline bool ir_is_access(const IrNode *n) { return n->op >= IR_LOAD && n->op <= IR_ATOMIC_SWAP; }
static inline bool ir_is_atomic(const IrNode *n) { return n->op >= IR_ATOMIC_ADD && n->op <= IR_ATOMIC_SWAP; }
static inline bool ir_is_write(const IrNode *n) { return ir_is_access(n) && n->op != IR_LOAD; }
static inline bool ir_is_float(IrType type) { return type == IR_F32 || type == IR_F64; }
static inline bool ir_is_int(const IrNode *n, int64_t value) {
  return n->op == IR_CONST && !ir_is_float(n->type) && n->imm.i == value;
}
static inline bool ir_can_fault(const IrNode *n) {
  return n->op == IR_CHECK || (n->op == IR_ATOMIC_ADD && n->in[0]->array->cell >= CELL_I32);
}
static inline bool ir_may_alias(const IrNode *a, const IrNode *b) { // of two arrays in a variant
  return a == b || (a->op != IR_LOCAL && b->op != IR_LOCAL && a->array->alias == b->array->alias);
}
static inline IrType ir_cell_type(Cell cell) {
  return cell == CELL_F64 ? IR_F64 : cell == CELL_F32 ? IR_F32 : IR_I64;
}
static inline int ir_depth(const IrNode *scope) { return scope ? scope->loop->depth : 0; }
bool ir_within(const IrNode *node, const IrNode *loop);     // is its scope that loop, or one inside it?
bool ir_implies(const IrNode *guard, const IrNode *weaker); // is `weaker` NULL, or a prefix of its ANDs?
const char *ir_type_name(IrType type);

// Fails with the message, the site's file, line and source text, and its chain of calls. (site.c)
bool ir_fail_at(Error *error, weft_status status, const IrSite *site, const char *message);

// How often live nodes use each node, by id. A live statement counts itself, so 0 means dead. (live.c)
int *ir_count_uses(const IrFunction *f);

// Raises WEFT_INTERNAL if types or scopes are wrong. (verify.c)
void ir_verify(const IrFunction *f);

// The text form leaves out names, sites and dead nodes, and numbers the rest from 0. It identifies a function
// in the cache, and carries it to the compile helper. (print.c, parse.c)
void ir_print(Text *out, const IrFunction *f);
Digest ir_digest(const IrFunction *f);
IrFunction *ir_parse(Arena *arena, const char *text);
