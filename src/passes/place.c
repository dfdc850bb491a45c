// Placement has three phases. First every node gets a context, the list of conditions under which it is
// needed: a statement's comes from its guard, and a pure node's is the longest prefix common to its uses.
// Then each loop body is laid out in program order, neighbours with a common context sharing a branch. Last,
// branches too cheap to be worth a jump are dissolved.
#include "passes/place.h"

enum { WORTH_A_BRANCH = 20, TYPICAL_ROUNDS = 8, HIGHEST_COST = 1 << 24, DEEPEST_SPECULATIVE_CONTEXT = 12 };

typedef struct Context Context;
struct Context {
  Context *outer, *first_inner, *sibling;
  IrNode *condition;
  bool negated;
  int depth;
  int latest; // the highest id among its conditions
};

typedef struct Branch Branch;
struct Branch {
  Step step;
  Branch *outer;
};

typedef struct {
  Context *context; // NULL if the node is not needed
  Branch *branch;   // the one that holds its step, once it has one
  bool placed, visible;
  // Of a loop:
  Context inside;
  IrNodes members; // the nodes of its scope, in program order
  IrNodes needs;   // the values of the enclosing scope that it uses
  IrNodes finals;
} Facts;

typedef struct {
  Arena *arena;
  Facts *facts, outermost;
  int *uses;
  bool *escapes;
} Placer;

static Facts *facts_of(Placer *p, const IrNode *node) { return node ? &p->facts[node->id] : &p->outermost; }
static bool is_leaf(const IrNode *node) { return ir_ops[node->op].class == IR_LEAF; }

// ---- Contexts

static Context *common_prefix(Context *a, Context *b) {
  while (a != b)
    if (a->depth > b->depth)
      a = a->outer;
    else
      b = b->outer;
  return a;
}

static void use(Placer *p, IrNode *value, IrNode *scope, Context *context) {
  p->uses[value->id]++;
  if (is_leaf(value)) return;
  for (; scope != value->scope; scope = scope->scope) {
    context = facts_of(p, scope)->context;
    if (scope->scope == value->scope) VEC_PUSH(p->arena, facts_of(p, scope)->needs, value);
  }
  if (ir_is_statement(value) || value->op == IR_FINAL) return;
  Facts *facts = facts_of(p, value);
  facts->context = facts->context ? common_prefix(facts->context, context) : context;
}

static Context *enter(Placer *p, IrNode *scope, Context *outer, IrNode *condition, bool negated) {
  if (condition->op == IR_NOT) return enter(p, scope, outer, condition->in[0], !negated);
  if (condition->op == (negated ? IR_OR : IR_AND)) {
    Context *first = enter(p, scope, outer, condition->in[0], negated);
    return enter(p, scope, first, condition->in[1], negated);
  }
  for (Context *known = outer; known->outer; known = known->outer)
    if (known->condition == condition && known->negated == negated) return outer;
  for (Context *inner = outer->first_inner; inner; inner = inner->sibling)
    if (inner->condition == condition && inner->negated == negated) return inner;

  Context *inner = ARENA_NEW(p->arena, Context, 1);
  *inner = (Context){.outer = outer,
                     .sibling = outer->first_inner,
                     .condition = condition,
                     .negated = negated,
                     .depth = outer->depth + 1,
                     .latest = (int)max64(outer->latest, condition->id)};
  use(p, condition, scope, outer);
  return outer->first_inner = inner;
}

// The arms of a SELECT, and the second operand of a boolean AND or OR, matter only under a condition.
static Context *operand_context(Placer *p, IrNode *node, int k) {
  Context *context = facts_of(p, node)->context;
  bool junction = node->type == IR_BOOL && (node->op == IR_AND || node->op == IR_OR);
  bool conditional = k > 0 && (junction || node->op == IR_SELECT);
  bool computed_here =
      !is_leaf(node->in[k]) && !ir_is_statement(node->in[k]) && node->in[k]->scope == node->scope;
  if (!conditional || !computed_here || context->depth >= DEEPEST_SPECULATIVE_CONTEXT) return context;
  return enter(p, node->scope, context, node->in[0], k == 2 || node->op == IR_OR);
}

static void find_fixed_contexts(Placer *p, const IrFunction *f, const int *live) {
  VEC_EACH (node, f->nodes) {
    if (!live[node->id]) continue;
    Facts *facts = facts_of(p, node);
    Context *always = &facts_of(p, node->scope)->inside;
    if (ir_is_statement(node)) {
      p->uses[node->id]++;
      facts->context = node->guard ? enter(p, node->scope, always, node->guard, false) : always;
      if (node->loop && node->loop->again) use(p, node->loop->again, node, &facts->inside);
    } else if (node->op == IR_CARRY) {
      use(p, node->in[0], node->scope, always);
      use(p, node->in[1], node->scope, always);
    } else if (node->op == IR_FINAL) {
      Facts *loop = facts_of(p, node->in[0]->scope);
      facts->context = loop->context;
      VEC_PUSH(p->arena, loop->finals, node);
    }
  }
  VEC_EACH (result, f->results) use(p, result, NULL, &p->outermost.inside);
}

// Users come after their operands, so a backward sweep knows a node's context by the time it gets there.
static void find_floating_contexts(Placer *p, const IrFunction *f) {
  for (int id = f->nodes.count - 1; id >= 0; id--) {
    IrNode *node = f->nodes.at[id];
    if (!p->facts[id].context) continue;
    for (int k = 0; k < node->count; k++) use(p, node->in[k], node->scope, operand_context(p, node, k));
  }
}

// ---- Layout

static Step *last_step(const Branch *branch) {
  const Steps *steps = &branch->step.body;
  return steps->count ? steps->at[steps->count - 1] : NULL;
}

static Branch *add_step(Placer *p, Branch *outer, Step step) {
  Branch *added = arena_copy(p->arena, &(Branch){step, outer}, sizeof(Branch));
  VEC_PUSH(p->arena, outer->step.body, &added->step);
  return added;
}

static Branch *branch_for(Placer *p, Branch *body, const Context *context) {
  if (!context->outer) return body;
  Branch *outer = branch_for(p, body, context->outer);
  Step *last = last_step(outer);
  if (last && last->condition == context->condition && last->negated == context->negated)
    return (Branch *)last;
  return add_step(p, outer, (Step){.condition = context->condition, .negated = context->negated});
}

static bool uses_branch(Placer *p, const IrNode *node, const Step *branch) {
  for (int k = 0; k < node->count; k++)
    for (Branch *holder = facts_of(p, node->in[k])->branch; holder; holder = holder->outer)
      if (&holder->step == branch) return true;
  return false;
}

static void lay_out(Placer *p, IrNode *scope, Branch *body);

static void place_node(Placer *p, Branch *body, IrNode *node) {
  Facts *facts = facts_of(p, node);
  Branch *branch = facts->branch = branch_for(p, body, facts->context);
  Step *before = last_step(branch);
  Branch *added = add_step(p, branch, (Step){.node = node});
  facts->placed = true;

  // A pure node goes ahead of a branch that it does not need, so that the branch can go on unbroken.
  if (before && !before->node && !ir_is_statement(node) && !uses_branch(p, node, before)) {
    Steps *steps = &branch->step.body;
    steps->at[steps->count - 2] = &added->step;
    steps->at[steps->count - 1] = before;
  }
  if (!node->loop) return;
  lay_out(p, node, added);
  VEC_EACH (final, facts->finals) place_node(p, body, final);
}

static bool is_missing(Placer *p, const IrNode *value, const IrNode *scope) {
  return value->scope == scope && !is_leaf(value) && !facts_of(p, value)->placed;
}

static IrNode *missing_prerequisite(Placer *p, const IrNode *node) {
  Facts *facts = facts_of(p, node);
  IrNode *outermost = NULL;
  for (Context *context = facts->context; context->outer; context = context->outer)
    if (is_missing(p, context->condition, node->scope)) outermost = context->condition;
  if (outermost) return outermost;
  for (int k = 0; k < node->count; k++)
    if (is_missing(p, node->in[k], node->scope)) return node->in[k];
  for (; facts->needs.count; facts->needs.count--)
    if (is_missing(p, facts->needs.at[facts->needs.count - 1], node->scope))
      return facts->needs.at[facts->needs.count - 1];
  return NULL;
}

// A node whose conditions come later in the program waits until something needs it.
static void lay_out(Placer *p, IrNode *scope, Branch *body) {
  IrNodes waiting = {0};
  VEC_EACH (member, facts_of(p, scope)->members) {
    Facts *facts = facts_of(p, member);
    if (facts->placed || facts->context->latest > member->id) continue;
    for (IrNode *node = member; node;) {
      IrNode *prerequisite = missing_prerequisite(p, node);
      if (prerequisite) {
        VEC_PUSH(p->arena, waiting, node);
        node = prerequisite;
      } else {
        place_node(p, body, node);
        node = waiting.count ? waiting.at[--waiting.count] : NULL;
      }
    }
  }
}

// ---- Finishing

static int node_cost(const IrNode *node) {
  switch (node->op) {
  case IR_FMA:
  case IR_FLOOR:
  case IR_CEIL:
  case IR_TRUNC:
  case IR_RINT:
  case IR_COPYSIGN: return 1;
  case IR_DIV:
  case IR_SQRT:
  case IR_RSQRT: return 8;
  case IR_IDIV:
  case IR_IMOD: return 16;
  default: return ir_ops[node->op].class == IR_LIBM || ir_is_atomic(node) ? 40 : ir_is_access(node) ? 2 : 1;
  }
}

static bool has_statement(const Steps *steps) {
  VEC_EACH (step, *steps)
    if (step->node ? ir_is_statement(step->node) : has_statement(&step->body)) return true;
  return false;
}

// Returns the cost of the steps.
static int dissolve_cheap_branches(Placer *p, Steps *steps) {
  Steps kept = {0};
  int64_t total = 0;
  VEC_EACH (step, *steps) {
    int64_t inner = dissolve_cheap_branches(p, &step->body);
    step->cost =
        (int)min64(step->node ? node_cost(step->node) + TYPICAL_ROUNDS * inner : inner, HIGHEST_COST);
    total += step->cost;
    if (step->node || step->cost >= WORTH_A_BRANCH || has_statement(&step->body)) {
      VEC_PUSH(p->arena, kept, step);
      continue;
    }
    VEC_EACH (inside, step->body) VEC_PUSH(p->arena, kept, inside);
  }
  *steps = kept;
  return (int)min64(total, HIGHEST_COST);
}

static void read_value(Placer *p, const IrNode *value) {
  if (value && !is_leaf(value) && !facts_of(p, value)->visible) p->escapes[value->id] = true;
}

static void find_escapes(Placer *p, const Steps *steps) {
  VEC_EACH (step, *steps) {
    IrNode *node = step->node;
    read_value(p, step->condition);
    for (int k = 0; node && k < node->count; k++) read_value(p, node->in[k]);
    find_escapes(p, &step->body);
    if (node && node->loop) {
      read_value(p, node->loop->again);
      VEC_EACH (carry, node->loop->carries)
        for (int k = 0; p->uses[carry->id] && k < 2; k++) read_value(p, carry->in[k]);
    }
    VEC_EACH (inside, step->body)
      if (inside->node) facts_of(p, inside->node)->visible = false;
    if (node) facts_of(p, node)->visible = true;
  }
}

Placement place(const IrFunction *f) {
  Placer p = {.arena = f->arena,
              .facts = ARENA_NEW(f->arena, Facts, f->nodes.count),
              .uses = ARENA_NEW(f->arena, int, f->nodes.count),
              .escapes = ARENA_NEW(f->arena, bool, f->nodes.count)};
  find_fixed_contexts(&p, f, ir_count_uses(f));
  find_floating_contexts(&p, f);
  VEC_EACH (node, f->nodes)
    if (p.facts[node->id].context && node->op != IR_FINAL)
      VEC_PUSH(p.arena, facts_of(&p, node->scope)->members, node);

  Branch *body = ARENA_NEW(f->arena, Branch, 1);
  lay_out(&p, NULL, body);
  dissolve_cheap_branches(&p, &body->step.body);
  find_escapes(&p, &body->step.body);
  VEC_EACH (result, f->results) read_value(&p, result);
  return (Placement){body->step.body, p.uses, p.escapes};
}
