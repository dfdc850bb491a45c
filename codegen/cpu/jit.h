// A thin layer over libgccjit, for writing one function from top to bottom.
#pragma once

#include "codegen/cpu/abi.h"

#include <libgccjit.h>

typedef gcc_jit_rvalue *Value;
typedef gcc_jit_lvalue *Variable;
typedef gcc_jit_type *Type;
typedef gcc_jit_block *Block;

typedef struct {
  const char *name;
  gcc_jit_function *function;
} Import;

// The types of a register: *wide*, with as many lanes as 64-bit ones would fill it, or *narrow*, with lanes
// of 32 or 16 bits. Two calls for a vector type give types that do not match, so each is made once.
typedef struct {
  int lanes, lane_bytes;
  Type lane[IR_ARRAY];   // that of IR_I64 is as wide as the lanes
  Type vector[IR_ARRAY]; // that of IR_BOOL is a mask
  Type vector_i32, vector_unsigned;
} Form;

typedef struct {
  Arena *arena;
  gcc_jit_context *context;
  gcc_jit_function *function;
  Block block; // where statements go
  int names;   // how many it has made up
  VEC(Import) imports;

  CpuIsa isa;
  bool is_exact;
  int halves; // registers in a pack of 64-bit lanes: 1 or 2. It is 0 in scalar code
  // Of the lanes of a pack that is one register, where it can be. With 4, a pack of f32 or bool always is.
  // With 2, every pack is.
  int lane_bytes;

  Type scalar[IR_ARRAY], cell[CELL_COUNT], u64, u32;
  Form forms[2]; // by is_narrow

  // The form in use.
  bool is_narrow;
  const Form *form;
  int lanes;
  const Type *vector;
  Type vector_i32;
} Jit;

// Sets up a context for the `arena`, `isa`, `halves` and so on that are filled in.
void jit_open(Jit *j);
void jit_use(Jit *j, bool is_narrow);

// ---- Values. Those that take work are computed at once into a variable, so expressions stay shallow.

static inline Value jit_read(Variable variable) { return gcc_jit_lvalue_as_rvalue(variable); }
static inline Type jit_type(Value value) { return gcc_jit_rvalue_get_type(value); }
Variable jit_variable(Jit *j, Type type, const char *name);
void jit_assign(Jit *j, Variable variable, Value value);
Value jit_keep(Jit *j, Value value);
Value jit_load(Jit *j, Type type, Variable place);

Value jit_number(Jit *j, Type type, int64_t value);
Value jit_int(Jit *j, int64_t value);
Value jit_const(Jit *j, IrType type, Word value);
Value jit_cast(Jit *j, Type type, Value value);
Value jit_bitcast(Jit *j, Type type, Value value);

// JIT_OP(j, PLUS, a, b) and so on, by libgccjit's names. The result has the type of `a`.
Value jit_binary(Jit *j, enum gcc_jit_binary_op op, Value a, Value b);
Value jit_unary(Jit *j, enum gcc_jit_unary_op op, Value a);
Value jit_compare(Jit *j, enum gcc_jit_comparison op, Value a, Value b); // not of vectors
#define JIT_OP(j, op, a, b) jit_binary(j, GCC_JIT_BINARY_OP_##op, a, b)
#define JIT_UNARY(j, op, a) jit_unary(j, GCC_JIT_UNARY_OP_##op, a)
#define JIT_IS(j, a, op, b) jit_compare(j, GCC_JIT_COMPARISON_##op, a, b)

Variable jit_index(Jit *j, Value pointer_or_array, Value index);
Value jit_address(Jit *j, Value pointer, Value index);
Variable jit_at(Jit *j, Type type, Value address); // of any pointer type, and any alignment

// ---- Calls

#define VALUES(...)                                                                                          \
  (const Value[]) { __VA_ARGS__, NULL }

// A function of the math libraries, declared from the types of its arguments.
Value jit_call(Jit *j, const char *name, Type result, const Value *arguments);
Value jit_builtin(Jit *j, const char *name, const Value *arguments); // casts the arguments as needed

// Assembly with one result. `constraints` has a word for it, one for each input, then any registers it
// spoils.
Value jit_asm(Jit *j, Type result, const char *text, const char *constraints, const Value *inputs);
// The same into a given place, or none. With `touches_memory`, it may read or write any.
void jit_asm_into(Jit *j, Variable result, const char *text, const char *constraints, const Value *inputs,
                  bool touches_memory);

// ---- Control

Block jit_block(Jit *j);
void jit_jump(Jit *j, Block to, Block next);              // ends the block, and goes on writing in `next`
void jit_leave_unless(Jit *j, Value condition, Block to); // goes on writing where the condition holds
Value jit_rarely(Jit *j, Value condition);

// Block after = jit_if(j, c); ...; after = jit_else(j, after); ...; jit_end(j, after);
Block jit_if(Jit *j, Value condition);
Block jit_else(Jit *j, Block after);
void jit_end(Jit *j, Block after);
