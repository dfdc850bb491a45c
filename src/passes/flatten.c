// Turns subscripts into offsets.
#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
  IrNode *(*stride)[MAX_RANK]; // by parameter and axis
} Flattening;

static IrNode *flatten_access(IrRewriter *r, IrNode *node) {
  if (!ir_is_access(node) || node->in[0]->op != IR_PARAM) return ir_copy(r, node);
  const IrArray *array = node->in[0]->array;
  IrNode **stride = ((Flattening *)r->data)->stride[node->in[0]->imm.i];
  IrNode model = ir_model(r, node), *terms[MAX_RANK];

  // Terms that change least often are added first, so that their sum can leave the inner loops.
  for (int axis = 0; axis < array->rank; axis++) {
    IrNode *term = ir_binary(r->to, IR_MUL, model.in[1 + axis], stride[axis]);
    int at = axis;
    for (; at > 0 && axis != array->unit_axis && ir_depth(terms[at - 1]->scope) >= ir_depth(term->scope);
         at--)
      terms[at] = terms[at - 1];
    terms[at] = term;
  }
  IrNode *offset = ir_int(r->to, 0);
  for (int k = 0; k < array->rank; k++) offset = ir_binary(r->to, IR_ADD, offset, terms[k]);

  model.in = (IrNode *[]){model.in[0], offset, model.in[model.count - 1]};
  model.count = 2 + ir_is_write(node);
  return ir_statement(r->to, model);
}

static void flatten_param(IrRewriter *r, IrNode *param, Bindings *bindings) {
  Arena *arena = r->to->arena;
  int position = (int)param->imm.i;
  IrNode *copy = ir_copy_param(r, param);
  const IrArray *array = param->array;
  VEC_PUSH(arena, *bindings, (Binding){array ? BIND_ADDRESS : BIND_VALUE, position, 0});
  if (!array) return;

  IrArray line = {.cell = array->cell, .rank = 1, .unit_axis = 0, .alias = array->alias};
  copy->array = arena_copy(arena, &line, sizeof line);
  IrNode **stride = ((Flattening *)r->data)->stride[position];
  for (int axis = 0; axis < array->rank; axis++) {
    if (axis == array->unit_axis) {
      stride[axis] = ir_int(r->to, 1);
      continue;
    }
    stride[axis] = ir_param(r->to, IR_I64, NULL);
    stride[axis]->name = text_format(arena, "%s_stride%d", param->name ? param->name : "field", axis + 1);
    VEC_PUSH(arena, *bindings, (Binding){BIND_STRIDE, position, axis});
  }
}

IrFunction *pass_flatten(const IrFunction *f, Bindings *bindings) {
  Flattening flattening = {arena_alloc(f->arena, sizeof *flattening.stride * (size_t)f->params.count)};
  IrRewriter r = ir_rewriter(f, ir_function(f->arena, f->name), flatten_access, &flattening);
  Bindings all = {0};
  VEC_EACH (param, f->params) flatten_param(&r, param, &all);

  int *origin = ARENA_NEW(f->arena, int, all.count);
  IrFunction *flat = ir_drop_unused_params(ir_rewrite_all(&r), origin);
  *bindings = (Bindings){0};
  for (int k = 0; k < flat->params.count; k++) VEC_PUSH(f->arena, *bindings, all.at[origin[k]]);
  return flat;
}
