// Running a routine, without Lua.
#include "dsl/kernels/routine.h"

#include <stdlib.h>

void routine_free(Routine *routine) {
  if (!routine) return;
  plan_free(routine->plain);
  tuner_free(routine->tuner);
  plan_free(routine->plan);
  for (int k = 0; routine->inputs && k < routine->input_count; k++)
    if (routine->inputs[k].array.buffer) buffer_release(routine->inputs[k].array.buffer);
  free(routine->inputs);
  free(routine->alternatives);
  free(routine);
}

// The value that the run of alternatives at `*next` gives. Moves on to the run after it.
static Value choose(const Alternative **next, const Word *results) {
  const Alternative *chosen = *next;
  while (chosen->when >= 0 && !results[chosen->when].i) chosen++;
  for (*next = chosen; (*next)++->when >= 0;) continue;
  return (Value){chosen->value.type, chosen->result < 0 ? chosen->value.word : results[chosen->result]};
}

static Value widened(Value value) {
  return value.type == IR_F32 ? (Value){IR_F64, {.f64 = value.word.f32}} : value;
}

bool routine_invoke(const Routine *routine, Plan *plan, Invocation *call) {
  Word results[routine->result_count + 1];
  bool ran = plan ? plan_run(plan, call->inputs, results, call->error)
                  : tuner_run(routine->tuner, call->inputs, results, call->error);
  if (!ran) return false;
  const Alternative *next = routine->alternatives;
  call->count = (int)choose(&next, results).word.i;
  for (int k = 0; k < call->count; k++) call->returned[k] = widened(choose(&next, results));
  return true;
}

void routine_inputs(const Routine *routine, const Word *arguments, Word *inputs) {
  for (int k = 0; k < routine->input_count; k++) {
    const Input *input = &routine->inputs[k];
    inputs[k] = input->argument < 0 ? input->word : arguments[input->argument];
  }
}

bool routine_run(const Routine *routine, const Word *arguments, Value *returned, int *count, Error *error) {
  Word inputs[routine->input_count + 1];
  routine_inputs(routine, arguments, inputs);
  Invocation call = {.inputs = inputs, .returned = returned, .error = error};
  bool succeeded = routine_invoke(routine, NULL, &call);
  *count = call.count;
  return succeeded;
}
