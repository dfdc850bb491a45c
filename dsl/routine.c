// Running a routine, without Lua.
#include "dsl/routine.h"

#include <stdlib.h>

void routine_free(Routine *routine) {
  if (!routine) return;
  if (routine->plan) plan_free(routine->plan);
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

bool routine_run_inputs(const Routine *routine, const Word *inputs, Value *returned, int *count,
                        Error *error) {
  Word results[routine->result_count + 1];
  if (!plan_run(routine->plan, inputs, results, error)) return false;
  const Alternative *next = routine->alternatives;
  *count = (int)choose(&next, results).word.i;
  for (int k = 0; k < *count; k++) {
    returned[k] = choose(&next, results);
    if (returned[k].type == IR_F32) returned[k] = (Value){IR_F64, {.f64 = returned[k].word.f32}};
  }
  return true;
}

bool routine_run(const Routine *routine, const Word *arguments, Value *returned, int *count, Error *error) {
  Word inputs[routine->input_count + 1];
  for (int k = 0; k < routine->input_count; k++) {
    const Input *input = &routine->inputs[k];
    inputs[k] = input->argument < 0 ? input->word : arguments[input->argument];
  }
  return routine_run_inputs(routine, inputs, returned, count, error);
}
