// Compiled code prices an inner loop before its count is known. At a launch, most counts are arguments.
#include "runtime/cpu/device.h"

// Nodes run in one round of the loop. Without `arguments`, as the compiler supposed.
static double nodes_run(const IrNode *loop, const Word *arguments) {
  double nodes = loop->loop->end - loop->id;
  VEC_EACH (inner, loop->loop->body) {
    if (!inner->loop) continue;
    const IrNode *count = inner->count ? inner->in[0] : inner;
    int64_t rounds = count->op == IR_CONST                ? count->imm.i
                     : count->op == IR_PARAM && arguments ? arguments[count->imm.i].i
                                                          : CPU_ASSUMED_ROUNDS;
    nodes += (double)max64(rounds, 1) * nodes_run(inner, arguments) - (inner->loop->end - inner->id);
  }
  return nodes;
}

double cpu_assumed_nodes(const Variant *variant) {
  for (int k = 0; variant->loop && k < variant->loop->loop->body.count; k++)
    if (variant->loop->loop->body.at[k]->loop) return nodes_run(variant->loop, NULL);
  return 0;
}

double cpu_cost_factor(const Variant *variant, const Word *arguments) {
  const CpuKernel *kernel = variant->code;
  return kernel->assumed_nodes ? nodes_run(variant->loop, arguments) / kernel->assumed_nodes : 1;
}
