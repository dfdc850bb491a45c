// What the plan interpreter does with promises (schedule/promise.h).
#include "schedule/promise.h"

#include "runtime/run.h"

#include <stdlib.h>

bool run_calculate(Run *run, const Instruction *i) {
  const IrNode *node = i->node;
  Word in[3] = {0}, *result = &run->slots[i->to];
  bool waits = false;
  for (int k = 0; k < node->count; k++) waits |= is_promise(in[k] = run->slots[node->in[k]->id]);
  // A promise from an earlier call is a value on a path not taken.
  if (waits && run->queue && run->queue->promises)
    return run->queue->device->ops->calculate(run->queue, calculation_of(node), in, result, run->error);
  *result = ir_evaluate(node->op, node->type, i->operand, in[0], in[1], in[2]);
  return true;
}

bool run_redeem(Run *run) {
  Queue *queue = run->queue;
  Word *values = calloc(MOST_PROMISES, sizeof(Word));
  if (!values) return fail_memory(run->error);
  bool ok = window_flush(run->window, run->error) && queue->device->ops->redeem(queue, values, run->error);
  VEC_EACH (node, run->plan->program.host->nodes) {
    Word *slot = &run->slots[node->id];
    if (run->plan->promised[node->id] && is_promise(*slot)) *slot = values[promise_number(*slot)];
  }
  queue->promises = 0;
  free(values);
  return ok;
}

bool run_redeem_results(Run *run) {
  VEC_EACH (result, run->plan->program.host->results)
    if (run->queue->promises && run->plan->promised[result->id]) return run_redeem(run);
  return true;
}
