#include "codegen/cpu/jit.h"

#include <string.h>

enum { MOST_ARGUMENTS = 6 };

static const char *const compiler_options =
    // What the IR's operations mean.
    "-ffp-contract=off -fwrapv -fno-strict-aliasing -fno-math-errno -fno-trapping-math "
    // Without the first there is no vzeroupper.
    "-fexpensive-optimizations -falign-loops=32 -fno-plt -fno-stack-protector "
    "-fno-asynchronous-unwind-tables "
    // The IR arrives folded, shared and hoisted. These passes find nothing more, and take a third of the
    // time.
    "-fira-region=one -fno-thread-jumps -fno-tree-pta -fno-dse -fno-tree-dse -fno-ipa-modref "
    "-fno-ipa-pure-const "
    "-fno-shrink-wrap -fno-tree-sra -fno-tree-bit-ccp -fno-tree-reassoc -fno-tree-slsr -fno-tree-ch "
    "-fno-tree-dominator-opts -fno-if-conversion2 -fno-tree-loop-ivcanon -fno-split-wide-types "
    "-fno-ssa-backprop";

static const char *next_word(Jit *j, const char **words) {
  int length = (int)strcspn(*words, " ");
  const char *word = text_format(j->arena, "%.*s", length, *words);
  *words += length + strspn(*words + length, " ");
  return word;
}

static void make_types(Jit *j) {
  static const enum gcc_jit_types scalars[IR_ARRAY] = {
      GCC_JIT_TYPE_VOID, GCC_JIT_TYPE_BOOL, GCC_JIT_TYPE_LONG, GCC_JIT_TYPE_FLOAT, GCC_JIT_TYPE_DOUBLE};
  static const enum gcc_jit_types cells[CELL_COUNT] = {GCC_JIT_TYPE_DOUBLE, GCC_JIT_TYPE_FLOAT,
                                                       GCC_JIT_TYPE_LONG, GCC_JIT_TYPE_INT,
                                                       GCC_JIT_TYPE_UNSIGNED_CHAR};
  for (int type = 0; type < IR_ARRAY; type++)
    j->scalar[type] = gcc_jit_context_get_type(j->context, scalars[type]);
  for (int cell = 0; cell < CELL_COUNT; cell++)
    j->cell[cell] = gcc_jit_context_get_type(j->context, cells[cell]);
  j->u64 = gcc_jit_context_get_type(j->context, GCC_JIT_TYPE_UNSIGNED_LONG);
  j->u32 = gcc_jit_context_get_type(j->context, GCC_JIT_TYPE_UNSIGNED_INT);
}

static void make_form(Jit *j, Form *form, int lane_bytes) {
  *form = (Form){.lanes = j->halves ? isa_vector_bytes(j->isa) / lane_bytes : 1, .lane_bytes = lane_bytes};
  memcpy(form->lane, j->scalar, sizeof form->lane);
  if (!j->halves) return;
  size_t lanes = (size_t)form->lanes;
  if (lane_bytes < 8)
    form->lane[IR_I64] =
        lane_bytes == 4 ? j->cell[CELL_I32] : gcc_jit_context_get_int_type(j->context, 2, true);
  for (int type = IR_I64; type < IR_ARRAY; type++)
    if (type == IR_I64 || lane_bytes >= (type == IR_F32 ? 4 : 8))
      form->vector[type] = gcc_jit_type_get_vector(form->lane[type], lanes);
  form->vector_i32 =
      lane_bytes == 8 ? gcc_jit_type_get_vector(j->cell[CELL_I32], lanes) : form->vector[IR_I64];
  form->vector_unsigned =
      gcc_jit_type_get_vector(gcc_jit_context_get_int_type(j->context, lane_bytes, false), lanes);
  form->vector[IR_BOOL] = j->isa == ISA_AVX512
                              ? gcc_jit_context_get_int_type(j->context, form->lanes / 8, false)
                              : form->vector[IR_I64];
}

void jit_use(Jit *j, bool is_narrow) {
  j->is_narrow = is_narrow;
  j->form = &j->forms[is_narrow];
  j->lanes = j->form->lanes;
  j->vector = j->form->vector;
  j->vector_i32 = j->form->vector_i32;
}

void jit_open(Jit *j) {
  j->context = gcc_jit_context_acquire();
  gcc_jit_context_set_int_option(j->context, GCC_JIT_INT_OPTION_OPTIMIZATION_LEVEL, 1);
  gcc_jit_context_set_bool_allow_unreachable_blocks(j->context, true);
  for (const char *options = compiler_options; *options;)
    gcc_jit_context_add_command_line_option(j->context, next_word(j, &options));
  if (j->isa >= ISA_AVX2)
    gcc_jit_context_add_command_line_option(j->context,
                                            j->isa == ISA_AVX2 ? "-march=x86-64-v3" : "-march=x86-64-v4");
  // The generic tuning spills pointers into vector and mask registers, which is slow on every make.
  if (j->isa > ISA_SCALAR) gcc_jit_context_add_command_line_option(j->context, "-mtune=icelake-server");
  make_types(j);
  make_form(j, &j->forms[false], 8);
  make_form(j, &j->forms[true], j->lane_bytes == 2 ? 2 : 4);
  jit_use(j, false);
}

// ---- Values

Variable jit_variable(Jit *j, Type type, const char *name) {
  return gcc_jit_function_new_local(j->function, NULL, type,
                                    text_format(j->arena, "%s%d", name ? name : "v", j->names++));
}

void jit_assign(Jit *j, Variable variable, Value value) {
  gcc_jit_block_add_assignment(j->block, NULL, variable, value);
}

static Value keep_as(Jit *j, Type type, Value value) {
  Variable variable = jit_variable(j, type, NULL);
  jit_assign(j, variable, value);
  return jit_read(variable);
}

Value jit_keep(Jit *j, Value value) { return keep_as(j, jit_type(value), value); }

Value jit_load(Jit *j, Type type, Variable place) { return keep_as(j, type, jit_read(place)); }

Value jit_number(Jit *j, Type type, int64_t value) {
  return gcc_jit_context_new_rvalue_from_long(j->context, type, value);
}

Value jit_int(Jit *j, int64_t value) { return jit_number(j, j->scalar[IR_I64], value); }

Value jit_const(Jit *j, IrType type, Word value) {
  if (!ir_is_float(type)) return jit_number(j, j->scalar[type], value.i);
  return gcc_jit_context_new_rvalue_from_double(j->context, j->scalar[type],
                                                type == IR_F32 ? value.f32 : value.f64);
}

Value jit_cast(Jit *j, Type type, Value value) {
  return jit_type(value) == type ? value : gcc_jit_context_new_cast(j->context, NULL, value, type);
}

Value jit_bitcast(Jit *j, Type type, Value value) {
  return jit_type(value) == type ? value : gcc_jit_context_new_bitcast(j->context, NULL, value, type);
}

Value jit_binary(Jit *j, enum gcc_jit_binary_op op, Value a, Value b) {
  return jit_keep(j, gcc_jit_context_new_binary_op(j->context, NULL, op, jit_type(a), a, b));
}

Value jit_unary(Jit *j, enum gcc_jit_unary_op op, Value a) {
  return jit_keep(j, gcc_jit_context_new_unary_op(j->context, NULL, op, jit_type(a), a));
}

Value jit_compare(Jit *j, enum gcc_jit_comparison op, Value a, Value b) {
  return jit_keep(j, gcc_jit_context_new_comparison(j->context, NULL, op, a, b));
}

Variable jit_index(Jit *j, Value pointer_or_array, Value index) {
  return gcc_jit_context_new_array_access(j->context, NULL, pointer_or_array, index);
}

Value jit_address(Jit *j, Value pointer, Value index) {
  return gcc_jit_lvalue_get_address(jit_index(j, pointer, index), NULL);
}

Variable jit_at(Jit *j, Type type, Value address) {
  Type pointer = gcc_jit_type_get_pointer(gcc_jit_type_get_aligned(type, 1));
  return gcc_jit_rvalue_dereference(jit_cast(j, pointer, address), NULL);
}

// ---- Calls

static int count_values(const Value *values) {
  int count = 0;
  while (values[count]) count++;
  return count;
}

static gcc_jit_function *import(Jit *j, const char *name, Type result, const Value *arguments) {
  VEC_EACH (known, j->imports)
    if (strcmp(known.name, name) == 0) return known.function;
  gcc_jit_param *params[MOST_ARGUMENTS];
  int count = count_values(arguments);
  for (int k = 0; k < count; k++)
    params[k] =
        gcc_jit_context_new_param(j->context, NULL, jit_type(arguments[k]), text_format(j->arena, "x%d", k));
  gcc_jit_function *function = gcc_jit_context_new_function(j->context, NULL, GCC_JIT_FUNCTION_IMPORTED,
                                                            result, name, count, params, false);
  VEC_PUSH(j->arena, j->imports, (Import){name, function});
  return function;
}

Value jit_call(Jit *j, const char *name, Type result, const Value *arguments) {
  gcc_jit_function *function = import(j, name, result, arguments);
  return jit_keep(
      j, gcc_jit_context_new_call(j->context, NULL, function, count_values(arguments), (Value *)arguments));
}

Value jit_builtin(Jit *j, const char *name, const Value *arguments) {
  gcc_jit_function *function = gcc_jit_context_get_builtin_function(j->context, name);
  Value cast[MOST_ARGUMENTS];
  int count = count_values(arguments);
  for (int k = 0; k < count; k++)
    cast[k] =
        jit_cast(j, jit_type(gcc_jit_param_as_rvalue(gcc_jit_function_get_param(function, k))), arguments[k]);
  return jit_keep(j, gcc_jit_context_new_call(j->context, NULL, function, count, cast));
}

// libgccjit replays objects in the order they were made, and crashes on an operand younger than its
// statement.
void jit_asm_into(Jit *j, Variable result, const char *text, const char *constraints, const Value *inputs,
                  bool touches_memory) {
  gcc_jit_extended_asm *statement = gcc_jit_block_add_extended_asm(j->block, NULL, text);
  if (result) gcc_jit_extended_asm_add_output_operand(statement, NULL, next_word(j, &constraints), result);
  for (; *inputs; inputs++)
    gcc_jit_extended_asm_add_input_operand(statement, NULL, next_word(j, &constraints), *inputs);
  while (*constraints) gcc_jit_extended_asm_add_clobber(statement, next_word(j, &constraints));
  if (touches_memory) gcc_jit_extended_asm_add_clobber(statement, "memory");
  gcc_jit_extended_asm_set_volatile_flag(statement, touches_memory || !result);
}

Value jit_asm(Jit *j, Type result, const char *text, const char *constraints, const Value *inputs) {
  Variable variable = jit_variable(j, result, NULL);
  jit_asm_into(j, variable, text, constraints, inputs, false);
  return jit_read(variable);
}

// ---- Control

Block jit_block(Jit *j) { return gcc_jit_function_new_block(j->function, NULL); }

void jit_jump(Jit *j, Block to, Block next) {
  gcc_jit_block_end_with_jump(j->block, NULL, to);
  j->block = next;
}

void jit_leave_unless(Jit *j, Value condition, Block to) {
  Block next = jit_block(j);
  gcc_jit_block_end_with_conditional(j->block, NULL, condition, next, to);
  j->block = next;
}

Value jit_rarely(Jit *j, Value condition) {
  return JIT_IS(j, jit_builtin(j, "__builtin_expect", VALUES(condition, jit_int(j, 0))), NE, jit_int(j, 0));
}

Block jit_if(Jit *j, Value condition) {
  Block after = jit_block(j);
  jit_leave_unless(j, condition, after);
  return after;
}

Block jit_else(Jit *j, Block after) {
  Block end = jit_block(j);
  jit_jump(j, end, after);
  return end;
}

void jit_end(Jit *j, Block after) { jit_jump(j, after, after); }
