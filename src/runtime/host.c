#include "runtime/host.h"

#include "passes/place.h"

static Instructions compile_steps(Arena *arena, const Steps *steps, const bool *promised) {
  Instructions code = {0};
  VEC_EACH (step, *steps) {
    IrNode *node = step->node;
    Instruction instruction = {.node = node, .body = compile_steps(arena, &step->body, promised)};
    if (!node) {
      instruction.op = step->negated ? HOST_UNLESS : HOST_IF;
      instruction.a = step->condition->id;
    } else {
      bool calculates = promised && promised[node->id] && !ir_is_statement(node) && node->op != IR_FINAL;
      instruction.op = (uint8_t)(calculates ? HOST_CALCULATE : node->op);
      instruction.type = (uint8_t)node->type;
      instruction.operand = (uint8_t)(node->count ? node->in[0]->type : IR_VOID);
      instruction.to = node->id;
      int *slots[] = {&instruction.a, &instruction.b, &instruction.c};
      for (int k = 0; k < node->count && k < COUNT_OF(slots); k++) *slots[k] = node->in[k]->id;
    }
    VEC_PUSH(arena, code, instruction);
  }
  return code;
}

Instructions host_compile(const IrFunction *host, const bool *promised) {
  Placement placement = place(host);
  return compile_steps(host->arena, &placement.body, promised);
}
