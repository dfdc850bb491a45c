// The C for the IR's types, constants and pure operations. It is the same in every dialect.
#pragma once

#include "ir/ir.h"

const char *c_type(IrType type);
static inline const char *c_cell_type(Cell cell) { return cell_name(cell); }
const char *c_constant(Arena *arena, IrType type, Word value); // fit to be an operand

// How tightly an expression holds together. An operand needs parentheses if it is looser than its place asks.
typedef enum { C_LOOSE, C_COMPARISON, C_SUM, C_PRODUCT, C_PREFIX, C_ATOM } Precedence;

// The shape of a pure operation: `pattern` has @0, @1 and @2 for its operands, and $ for its type.
typedef struct {
  const char *pattern;
  Precedence precedence, operands[3];
} Form;

// `operand` is the type of the first operand. Unless `wraps`, integer arithmetic is known not to overflow.
Form c_form(Arena *arena, IrOp op, IrType type, IrType operand, bool wraps);
const char *c_apply(Arena *arena, Form form, IrType type, const char *const *in);

// Both steps, on operands that are fit for any place. The result may need parentheses.
const char *c_operation(Arena *arena, IrOp op, IrType type, IrType operand, const char *const *in);
