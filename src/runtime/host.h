// A kernel's host code, in the form that the interpreter runs. Each IR node has a slot, numbered by its id.
#pragma once

#include "ir/ir.h"

typedef struct Instruction Instruction;
typedef VEC(Instruction) Instructions;

enum { HOST_IF = IR_OP_COUNT, HOST_UNLESS }; // opcodes beyond the IR's; `a` is the condition

struct Instruction {
  uint8_t op, type, operand; // the last is the type of `a`
  int to, a, b, c;           // slots
  IrNode *node;
  Instructions body;
};

Instructions host_compile(const IrFunction *host);
