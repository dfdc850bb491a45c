// The text form. A line is `%id = op type [cell rank unit_axis alias] #imm operands... if guard`, less the
// parts that do not apply. A loop's line ends in `{`, and its body in `next carry value` lines and `} again`.
#include "ir/ir.h"

#include <inttypes.h>

typedef struct {
  Text *out;
  const int *uses;
  int *number; // by id
  int numbered;
  const IrNode *open;
} Printer;

static void indent(Printer *p) { text_printf(p->out, "%*s", 2 * ir_depth(p->open), ""); }
static void print_operand(Printer *p, const IrNode *node) {
  text_printf(p->out, " %%%d", p->number[node->id]);
}

static void print_node(Printer *p, const IrNode *node) {
  p->number[node->id] = p->numbered++;
  indent(p);
  text_printf(p->out, "%%%d = %s %s", p->number[node->id], ir_ops[node->op].name, ir_type_name(node->type));
  const IrArray *array = node->array;
  if (array && (node->op == IR_PARAM || ir_is_statement(node)))
    text_printf(p->out, " [%s %d %d %d]", cell_name(array->cell), array->rank, array->unit_axis,
                array->alias);
  if (node->imm.i || node->op == IR_CONST)
    text_printf(p->out, node->op == IR_CONST && ir_is_float(node->type) ? " #0x%" PRIx64 : " #%" PRId64,
                node->imm.i);
  for (int k = 0; k < (node->op == IR_CARRY ? 1 : node->count); k++) print_operand(p, node->in[k]);
  if (node->guard) {
    text_printf(p->out, " if");
    print_operand(p, node->guard);
  }
  text_printf(p->out, node->loop ? " {\n" : "\n");
  if (node->loop) p->open = node;
}

static void print_loop_end(Printer *p) {
  const IrLoop *loop = p->open->loop;
  VEC_EACH (carry, loop->carries) {
    if (!p->uses[carry->id]) continue;
    indent(p);
    text_printf(p->out, "next");
    print_operand(p, carry);
    print_operand(p, carry->in[1]);
    text_printf(p->out, "\n");
  }
  p->open = p->open->scope;
  indent(p);
  text_printf(p->out, "}");
  if (loop->again) print_operand(p, loop->again);
  text_printf(p->out, "\n");
}

void ir_print(Text *out, const IrFunction *f) {
  IrFunction counted = *f; // `f` may be shared between threads, so its own arena is not ours to use
  counted.arena = out->arena;
  Printer p = {
      .out = out, .uses = ir_count_uses(&counted), .number = ARENA_NEW(out->arena, int, f->nodes.count)};
  VEC_EACH (node, f->nodes) {
    while (p.open && p.open->loop->end <= node->id) print_loop_end(&p);
    if (p.uses[node->id] || node->op == IR_PARAM) print_node(&p, node);
  }
  while (p.open) print_loop_end(&p);
  text_printf(out, "return");
  VEC_EACH (result, f->results) print_operand(&p, result);
  text_printf(out, "\n");
}

Digest ir_digest(const IrFunction *f) {
  Text text = text_new(f->arena);
  ir_print(&text, f);
  return digest_add((Digest){0}, text.data, text.length);
}
