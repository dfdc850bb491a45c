// Reads what print.c writes.
#include "ir/ir.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  IrFunction *f;
  const char *at;
  IrNodes numbered;
} Parser;

static _Noreturn void malformed(Parser *p) {
  arena_raise(p->f->arena, WEFT_INTERNAL, "malformed IR at: %.40s", p->at);
}

static bool accept(Parser *p, const char *token) {
  p->at += strspn(p->at, " ");
  size_t length = strlen(token);
  if (strncmp(p->at, token, length) != 0) return false;
  p->at += length;
  return true;
}

static void expect(Parser *p, const char *token) {
  if (!accept(p, token)) malformed(p);
}

static bool accept_word(Parser *p, const char *word) {
  p->at += strspn(p->at, " ");
  return strcspn(p->at, " \n") == strlen(word) && accept(p, word);
}

static int64_t parse_int(Parser *p) {
  char *end;
  int64_t value = (int64_t)strtoull(p->at, &end, 0);
  if (end == p->at) malformed(p);
  p->at = end;
  return value;
}

static IrNode *parse_operand(Parser *p) {
  if (!accept(p, "%")) return NULL;
  int64_t number = parse_int(p);
  if (number < 0 || number >= p->numbered.count) malformed(p);
  return p->numbered.at[number];
}

static const IrArray *parse_array(Parser *p) {
  IrArray *array = ARENA_NEW(p->f->arena, IrArray, 1);
  while (!accept_word(p, cell_name(array->cell)))
    if (++array->cell == CELL_COUNT) malformed(p);
  array->rank = (int)parse_int(p);
  array->unit_axis = (int)parse_int(p);
  array->alias = (int)parse_int(p);
  expect(p, "]");
  return array;
}

static IrNode *build(Parser *p, IrNode model) {
  switch (model.op) {
  case IR_CONST: return ir_const(p->f, model.type, model.imm);
  case IR_PARAM: return ir_param(p->f, model.type, model.array);
  case IR_COUNTER: return p->f->open->loop->counter[model.imm.i];
  case IR_CARRY: return ir_carry(p->f, model.in[0], (IrReduction)model.imm.i);
  default:
    return ir_is_statement(&model) ? ir_statement(p->f, model)
                                   : ir_pure(p->f, model.op, model.type, model.in);
  }
}

static void parse_node(Parser *p) {
  expect(p, "%");
  if (parse_int(p) != p->numbered.count) malformed(p);
  expect(p, "=");
  IrNode model = {0};
  while (!accept_word(p, ir_ops[model.op].name))
    if (++model.op == IR_OP_COUNT) malformed(p);
  while (!accept_word(p, ir_type_name(model.type)))
    if (++model.type > IR_ARRAY) malformed(p);
  if (accept(p, "[")) model.array = parse_array(p);
  if (accept(p, "#")) model.imm.i = parse_int(p);
  IrNodes in = {0};
  for (IrNode *operand; (operand = parse_operand(p));) VEC_PUSH(p->f->arena, in, operand);
  model.in = in.at;
  model.count = in.count;
  if (accept_word(p, "if")) model.guard = parse_operand(p);
  accept(p, "{");
  VEC_PUSH(p->f->arena, p->numbered, build(p, model));
}

IrFunction *ir_parse(Arena *arena, const char *text) {
  Parser p = {.f = ir_function(arena, "parsed"), .at = text};
  while (!accept_word(&p, "return")) {
    if (accept_word(&p, "next")) {
      IrNode *carry = parse_operand(&p);
      ir_set_next(carry, parse_operand(&p));
    } else if (accept(&p, "}")) {
      ir_close(p.f, parse_operand(&p));
    } else {
      parse_node(&p);
    }
    expect(&p, "\n");
  }
  for (IrNode *result; (result = parse_operand(&p));) VEC_PUSH(arena, p.f->results, result);
  return p.f;
}
