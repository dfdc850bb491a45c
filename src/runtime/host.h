// A kernel's host code, in the form that the interpreter runs. Each IR node has a slot, numbered by its id.
#pragma once

#include "ir/ir.h"

typedef struct Instruction Instruction;
typedef VEC(Instruction) Instructions;

// Opcodes beyond the IR's. In the first two `a` is the condition. The last is a pure node that may meet
// promises.
enum { HOST_IF = IR_OP_COUNT, HOST_UNLESS, HOST_CALCULATE };

struct Instruction {
  uint8_t op, type, operand; // the last is the type of `a`
  int to, a, b, c;           // slots
  IrNode *node;
  Instructions body;
};

Instructions host_compile(const IrFunction *host, const bool *promised); // by id, or NULL
