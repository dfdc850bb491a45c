// Types, constants and pure operations in C. The functions that they call are libm's or prelude.c's.
#include "codegen/gpu/expression.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *c_type(IrType type) {
  return (const char *[]){[IR_VOID] = "void", [IR_BOOL] = "bool", [IR_I64] = "i64",
                          [IR_F32] = "f32",   [IR_F64] = "f64",   [IR_ARRAY] = "field"}[type];
}

// The fewest digits that read back as `value`. The locale's decimal point, of any length, becomes a full
// stop.
static const char *decimal(Arena *arena, double value, bool single) {
  char digits[64];
  for (int precision = single ? 6 : 15; precision <= 17; precision++) {
    snprintf(digits, sizeof digits, "%.*g", precision, value);
    if (single ? strtof(digits, NULL) == (float)value : strtod(digits, NULL) == value) break;
  }
  int whole = (int)strspn(digits, "0123456789");
  const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
  return text_format(arena, "%.*s%s%s%s", whole, digits, *rest == 'e' ? "" : ".", *rest ? rest : "0",
                     single ? "f" : "");
}

const char *c_constant(Arena *arena, IrType type, Word value) {
  if (type == IR_BOOL) return value.i ? "true" : "false";
  if (type == IR_I64) {
    if (value.i == INT64_MIN) return "(-9223372036854775807LL - 1)";
    const char *suffix = value.i > INT32_MAX || value.i < -INT32_MAX ? "LL" : "";
    return text_format(arena, value.i < 0 ? "(%" PRId64 "%s)" : "%" PRId64 "%s", value.i, suffix);
  }
  double number = type == IR_F32 ? value.f32 : value.f64;
  if (!isfinite(number)) return text_format(arena, "%s_from_bits(0x%" PRIx64 "ULL)", c_type(type), value.i);
  const char *magnitude = decimal(arena, fabs(number), type == IR_F32);
  return signbit(number) ? text_format(arena, "(-%s)", magnitude) : magnitude;
}

static Form call(const char *pattern) { return (Form){pattern, C_ATOM, {C_LOOSE, C_LOOSE, C_LOOSE}}; }
static Form prefix(const char *pattern) { return (Form){pattern, C_PREFIX, {C_ATOM}}; }

// Floats do not associate, so an equal operator on the right keeps its parentheses.
static Form arithmetic(const char *pattern, Precedence precedence) {
  return (Form){pattern, precedence, {precedence, precedence + 1}};
}

static Form comparison(const char *pattern) { return (Form){pattern, C_COMPARISON, {C_SUM, C_SUM}}; }
static Form bitwise(const char *pattern) { return (Form){pattern, C_LOOSE, {C_PREFIX, C_PREFIX}}; }

static Form library_call(Arena *arena, IrOp op, IrType type) {
  const char *operands = (const char *[]){"", "@0", "@0, @1", "@0, @1, @2"}[ir_ops[op].arity];
  return call(text_format(arena, "%s%s(%s)", ir_ops[op].name, type == IR_F32 ? "f" : "", operands));
}

Form c_form(Arena *arena, IrOp op, IrType type, IrType operand, bool wraps) {
  wraps = wraps && type == IR_I64;
  switch (op) {
  case IR_SELECT: return (Form){"@0 ? @1 : @2", C_LOOSE, {C_COMPARISON, C_SUM, C_SUM}};
  case IR_CONVERT: return prefix("($)@0");
  case IR_BITCAST: return call(operand == IR_F64 ? "(i64)f64_to_bits(@0)" : "f64_from_bits(@0)");
  case IR_ADD: return wraps ? call("wrapping_add(@0, @1)") : arithmetic("@0 + @1", C_SUM);
  case IR_SUB: return wraps ? call("wrapping_sub(@0, @1)") : arithmetic("@0 - @1", C_SUM);
  case IR_MUL: return wraps ? call("wrapping_mul(@0, @1)") : arithmetic("@0 * @1", C_PRODUCT);
  case IR_DIV: return arithmetic("@0 / @1", C_PRODUCT);
  case IR_NEG: return wraps ? call("wrapping_sub(0, @0)") : prefix("-@0");
  case IR_ABS: return call(type == IR_I64 ? "wrapping_abs(@0)" : type == IR_F32 ? "fabsf(@0)" : "fabs(@0)");
  case IR_MIN: return call("min_$(@0, @1)");
  case IR_MAX: return call("max_$(@0, @1)");
  case IR_LT: return comparison("@0 < @1");
  case IR_LE: return comparison("@0 <= @1");
  case IR_EQ: return comparison("@0 == @1");
  case IR_ULT: return (Form){"(u64)@0 < (u64)@1", C_COMPARISON, {C_ATOM, C_ATOM}};
  case IR_AND: return bitwise("@0 & @1");
  case IR_OR: return bitwise("@0 | @1");
  case IR_XOR: return bitwise(type == IR_BOOL ? "@0 != @1" : "@0 ^ @1");
  case IR_NOT: return prefix(type == IR_BOOL ? "!@0" : "~@0");
  case IR_IDIV: return call("floor_div(@0, @1)");
  case IR_IMOD: return call("floor_mod(@0, @1)");
  case IR_WRAP: return call("wrap_index(@0, @1)");
  case IR_SHL: return call("shift_left(@0, @1)");
  case IR_SHR: return call("shift_right(@0, @1)");
  case IR_RSQRT: return call("rsqrt_$(@0)");
  default: break;
  }
  if (ir_ops[op].class != IR_LIBM) arena_raise(arena, WEFT_INTERNAL, "there is no C for %s", ir_ops[op].name);
  return library_call(arena, op, type);
}

const char *c_apply(Arena *arena, Form form, IrType type, const char *const *in) {
  Text text = text_new(arena);
  for (const char *at = form.pattern; *at; at++) {
    const char *piece = *at == '@' ? in[*++at - '0'] : *at == '$' ? c_type(type) : NULL;
    text_append(&text, piece ? piece : at, piece ? strlen(piece) : 1);
  }
  return text.data;
}

const char *c_operation(Arena *arena, IrOp op, IrType type, IrType operand, const char *const *in) {
  return c_apply(arena, c_form(arena, op, type, operand, true), type, in);
}
