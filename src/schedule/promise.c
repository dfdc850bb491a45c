#include "schedule/promise.h"

const Calculation calculations[] = {
    {IR_ADD, IR_F64, IR_F64},     {IR_SUB, IR_F64, IR_F64},     {IR_MUL, IR_F64, IR_F64},
    {IR_DIV, IR_F64, IR_F64},     {IR_NEG, IR_F64, IR_F64},     {IR_ABS, IR_F64, IR_F64},
    {IR_MIN, IR_F64, IR_F64},     {IR_MAX, IR_F64, IR_F64},     {IR_SQRT, IR_F64, IR_F64},
    {IR_LT, IR_BOOL, IR_F64},     {IR_LE, IR_BOOL, IR_F64},     {IR_EQ, IR_BOOL, IR_F64},
    {IR_NOT, IR_BOOL, IR_BOOL},   {IR_AND, IR_BOOL, IR_BOOL},   {IR_OR, IR_BOOL, IR_BOOL},
    {IR_SELECT, IR_F64, IR_BOOL}, {IR_CONVERT, IR_F32, IR_F64}, {IR_NEG, IR_F32, IR_F32},
};
const int calculation_count = COUNT_OF(calculations);

int calculation_of(const IrNode *n) {
  for (int k = 0; k < calculation_count; k++)
    if (calculations[k].op == n->op && calculations[k].type == n->type &&
        calculations[k].operand == n->in[0]->type)
      return k;
  return -1;
}

static bool passes_promises(const IrNode *n) {
  return n->op == IR_CARRY || n->op == IR_FINAL || calculation_of(n) >= 0;
}

// The host works out the lengths of private arrays, perhaps from any input.
static bool takes_promise(const Task *task, int param) {
  if (task->steers[param] || task->function->params.at[param]->type == IR_I64) return false;
  if (task->function->params.at[param]->array) return false;
  VEC_EACH (n, task->function->nodes)
    if (n->op == IR_LOCAL && n->in[0]->op != IR_CONST && n->in[0]->op != IR_PARAM) return false;
  return true;
}

static bool mark(bool *set, const IrNode *n) { return n && !set[n->id] && (set[n->id] = true); }

// By id: the host must know the value. A launch is needed if one of its results is.
static const bool *find_needed(const Program *program, const int *uses) {
  const IrFunction *host = program->host;
  bool *needed = ARENA_NEW(host->arena, bool, host->nodes.count);
  for (bool changed = true; changed;) {
    changed = false;
    for (int id = host->nodes.count - 1; id >= 0; id--) {
      const IrNode *n = host->nodes.at[id];
      if (!uses[id]) continue;
      changed |= mark(needed, n->guard) | mark(needed, n->loop ? n->loop->again : NULL);
      bool needs_all = needed[id] || (n->op == IR_RESULT ? n->type != IR_F64 : !passes_promises(n));
      for (int k = 0; k < n->count; k++)
        if (n->op == IR_LAUNCH ? !needed[n->in[k]->id] && !takes_promise(program->tasks.at[n->imm.i], k)
                               : needs_all)
          changed |= mark(needed, n->in[k]);
    }
  }
  return needed;
}

// Outside a loop there is little to run ahead to, and a promise that the kernel returns costs more than a
// result.
static bool can_promise(const Program *program, const IrNode *launch, const bool *needed) {
  const Task *task = program->tasks.at[launch->imm.i];
  VEC_EACH (result, task->function->results)
    if (result->type != IR_F64) return false;
  return launch->scope && !needed[launch->id] && task->function->results.count && task->loop->count;
}

// Gives a bound on how many promises the host makes between the start of one round and that of the next.
static int spread(const Program *program, const int *uses, const bool *needed, bool *promised) {
  int count = 0;
  for (int before = -1; before < count;) {
    before = count;
    VEC_EACH (n, program->host->nodes) {
      if (!uses[n->id] || promised[n->id]) continue;
      if (n->op == IR_CONST && n->type == IR_F64 && is_promise(n->imm)) return MOST_PROMISES;
      if (n->op == IR_LAUNCH) promised[n->id] = can_promise(program, n, needed);
      for (int k = 0; k < n->count && n->op != IR_LAUNCH; k++) promised[n->id] |= promised[n->in[k]->id];
      if (promised[n->id])
        count += n->op == IR_LAUNCH ? program->tasks.at[n->imm.i]->function->results.count : 1;
    }
  }
  return count;
}

const bool *program_find_promises(Program *program) {
  const IrFunction *host = program->host;
  const int *uses = ir_count_uses(host);
  bool *promised = ARENA_NEW(host->arena, bool, host->nodes.count);
  int count = spread(program, uses, find_needed(program, uses), promised);
  if (!count || count > MOST_PROMISES / 2) return NULL;
  VEC_EACH (launch, host->nodes) {
    if (launch->op != IR_LAUNCH || !uses[launch->id]) continue;
    Task *task = program->tasks.at[launch->imm.i];
    task->promises = promised[launch->id];
    for (int k = 0; k < launch->count; k++) {
      if (!promised[launch->in[k]->id]) continue;
      if (!task->promised) task->promised = ARENA_NEW(host->arena, bool, launch->count);
      task->promised[k] = true;
    }
  }
  return promised;
}
