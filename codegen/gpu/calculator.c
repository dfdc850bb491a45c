#include "codegen/gpu/calculator.h"

#include "codegen/gpu/expression.h"
#include "codegen/gpu/loop.h"
#include "schedule/promise.h"

static void print_case(Source *s, int number) {
  const Calculation *c = &calculations[number];
  const char *in[3];
  for (int k = 0; k < 3; k++)
    in[k] = text_format(s->arena, "from_word<%s>(in[%d])",
                        c_type(k && c->op == IR_SELECT ? c->type : c->operand), k);
  source_line(s, "case %d: return to_word<%s>(%s);", number, c_type(c->type),
              c_operation(s->arena, c->op, c->type, c->operand, in));
}

const char *calculator_source(Arena *arena, Dialect platform) {
  Source *s = source_new(arena, platform, false);
  source_line(s, "struct formula { u32 first, count; struct { u64 calculation, in[3]; } steps[%d]; };",
              GPU_LONGEST_FORMULA);
  source_open(s, "HELPER u64 calculate(u32 calculation, const u64 *in)");
  source_open(s, "switch (calculation)");
  for (int k = 0; k < calculation_count; k++) print_case(s, k);
  source_close(s);
  source_line(s, "return 0;");
  source_close(s);

  source_open(s, "%s(const weft_link link, const formula f)", gpu_entry_heading(arena, 1, 0));
  source_line(s, "if (weft_stopped(link)) return;");
  source_line(s, "__shared__ u64 made[%d]; // quicker to read back than memory", GPU_LONGEST_FORMULA);
  source_line(s, "#pragma unroll 1");
  source_open(s, "for (u32 k = 0; k < f.count; k++)");
  source_line(s, "u64 in[3];");
  source_open(s, "for (u32 i = 0; i < 3; i++)");
  source_line(s, "const u64 word = f.steps[k].in[i], step = (u32)word - f.first;");
  source_line(s, "in[i] = is_promise(word) && step < k ? made[step] : redeem<u64>(link, word);");
  source_close(s);
  source_line(s, "publish(link.promises[f.first + k], made[k] = calculate(f.steps[k].calculation, in));");
  source_close(s);
  source_close(s);
  return source_finish(s);
}
