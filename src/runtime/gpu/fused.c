// Runs a group as a series of passes, one fused kernel each.
//
// A field that is updated in place goes back and forth between its own memory and one shadow. If it ends in
// the shadow, the two change places, or, where the memory may not move, it is copied home.
#include "runtime/gpu/fused.h"

#include "codegen/gpu/fused.h"
#include "runtime/gpu/gpu.h"
#include "runtime/transfer.h"
#include "schedule/explain.h"
#include "schedule/gpu/blocking.h"

enum { MAX_ARGUMENT_BYTES = 3968 };

// A tiling with its kernels. The one that allows any alignment is made only if a borrowed array needs it.
typedef struct {
  Verdict verdict;
  int first;              // the stage that it was made for
  FusedKernel printed[2]; // by whether the fields are aligned
  GpuKernel *kernels[2];
} Form;

typedef struct {
  Chain *chain;
  Dialect dialect;
  VEC(Form *) forms;
  VEC(Form *) passes;
  FieldSet fields, shadowed; // in any pass
  bool refused;              // by the GPU's compiler, which now and then gives up on a long kernel
} Passes;

// ---- Planning

static const Dataflow *flow_of(const Form *form) { return form->verdict.tiling->flow; }

static size_t argument_bytes(const FusedKernel *kernel) {
  return (size_t)kernel->words.count * sizeof(Word) + (size_t)kernel->boxes.count * sizeof(FusedBox);
}

// Gives NULL, and says why in `verdict`, if the stage at `first` is to run alone.
static Form *form_at(Passes *passes, const Chip *chip, const Options *options, int first, Verdict *verdict) {
  Chain *chain = passes->chain;
  VEC_EACH (form, passes->forms) {
    *verdict = form->verdict;
    if (chain_repeats(chain, form->first, first, form->verdict.considered)) return form;
  }
  for (int most = chain->stage_count; most > 0; most = verdict->tiling->flow->count / 2) {
    *verdict = blocking_choose(chain, chip, options, first, most);
    if (!verdict->tiling) return NULL;
    Form form = {*verdict, first,
                 .printed[true] = fused_print(&chain->arena, verdict->tiling, passes->dialect, true)};
    if (argument_bytes(&form.printed[true]) > MAX_ARGUMENT_BYTES) continue;
    VEC_PUSH(&chain->arena, passes->forms, arena_copy(&chain->arena, &form, sizeof form));
    return passes->forms.at[passes->forms.count - 1];
  }
  *verdict = (Verdict){NULL, 1, "it has too many arguments"};
  return NULL;
}

static const char *describe_memory(Chain *chain, const Dataflow *flow, int s) {
  const Stage *stage = &chain->stages[s];
  FieldSet stored = 0;
  VEC_EACH (version, flow->versions)
    stored |= version_is_stored(version) ? field_bit(version->slice.field) : 0;
  Text text = text_new(&chain->arena);
  for (int f = 0; f < chain->field_count; f++) {
    if (stage->born & field_bit(f))
      text_printf(&text, "the temp '%s' %s\n", explain_field(chain, s, f),
                  stored & field_bit(f) ? "is stored for later loops" : "never reaches memory");
    if (stage->writes & flow->shadowed & field_bit(f))
      text_printf(&text,
                  "'%s' trades places with a shadow; if it is borrowed or a view, it may be copied back\n",
                  explain_field(chain, s, f));
  }
  return text.data;
}

static const char **describe_copies(const Passes *passes, const Group *group) {
  const char **copies = ARENA_NEW(&passes->chain->arena, const char *, group->count);
  int s = 0;
  VEC_EACH (form, passes->passes)
    for (int end = s + flow_of(form)->count; s < end; s++)
      copies[s] = describe_memory(passes->chain, flow_of(form), group->first + s);
  return copies;
}

void gpu_fuse(Device *device, Chain *chain, const Options *options, Group *group) {
  const GpuTraits *traits = gpu_traits(device);
  Chip chip = {traits->lanes, traits->processors, traits->shared_bytes, traits->cache_bytes};
  Passes *passes = group->code = ARENA_NEW(&chain->arena, Passes, 1);
  *passes = (Passes){.chain = chain, .dialect = gpu_dialect(device)};
  int at = group->first, seen = at + 1;
  while (at < chain->stage_count && !chain->stages[at].alone) {
    Verdict verdict;
    Form *form = form_at(passes, &chip, options, at, &verdict);
    if (!form && group->count) break;
    if (!group->count) group->note = verdict.note;
    seen = (int)max64(seen, at + verdict.considered);
    if (!form) break;
    VEC_PUSH(&chain->arena, passes->passes, form);
    passes->shadowed |= flow_of(form)->shadowed;
    VEC_EACH (version, flow_of(form)->versions) passes->fields |= field_bit(version->slice.field);
    group->count += flow_of(form)->count;
    at += flow_of(form)->count;
  }
  group->lookahead = seen - at;
  if (explain_is_on()) group->copies = describe_copies(passes, group);
}

void gpu_forget_group(Device *device, const Group *group) {
  Passes *passes = group->code;
  VEC_EACH (form, passes->forms)
    for (int aligned = 0; aligned < 2; aligned++) {
      if (form->kernels[aligned]) gpu_kernel_release(device, form->kernels[aligned]);
      form->kernels[aligned] = NULL;
    }
}

// ---- Compiling

static void print_unaligned(void *data) {
  Passes *passes = data;
  VEC_EACH (form, passes->forms)
    form->printed[false] = fused_print(&passes->chain->arena, form->verdict.tiling, passes->dialect, false);
}

static bool compile(Device *device, Passes *passes, bool aligned, Error *error) {
  if (!aligned && !arena_protect(&passes->chain->arena, print_unaligned, passes, error)) return false;
  int count = passes->forms.count;
  const char *sources[count];
  GpuKernel *kernels[count];
  for (int k = 0; k < count; k++) sources[k] = passes->forms.at[k]->printed[aligned].source;
  if (!gpu_kernels_obtain(device, sources, kernels, count, error)) return false;
  for (int k = 0; k < count; k++) passes->forms.at[k]->kernels[aligned] = kernels[k];
  return true;
}

static bool build(Device *device, Passes *passes, bool aligned, Error *error) {
  if (passes->forms.at[0]->kernels[aligned] || passes->refused || compile(device, passes, aligned, error))
    return true;
  return passes->refused = error->status == WEFT_COMPILER;
}

// ---- Running

typedef struct {
  Queue *queue;
  const GroupRun *run;
  bool aligned;
  Array *shadows;      // by field
  FieldSet made, away; // those that have one, and whose cells are in it
} Run;

static char *address_of(const Run *r, int field, FieldSet away) {
  return array_address(away & field_bit(field) ? &r->shadows[field] : &r->run->fields[field]);
}

static Word word_for(const Run *r, const FusedArgument *argument, int first, FieldSet shadowed) {
  if (argument->kind == FUSED_NUMBER) return (Word){.i = argument->value};
  if (argument->kind != FUSED_INPUT) {
    FieldSet away = argument->kind == FUSED_TARGET ? r->away ^ shadowed : r->away;
    return (Word){.pointer = address_of(r, argument->index, away) + argument->value};
  }
  Word input = r->run->inputs[first + argument->index][argument->binding.param];
  if (argument->binding.what == BIND_VALUE) return input;
  const Array *array = input.pointer;
  if (argument->binding.what == BIND_STRIDE) return (Word){.i = array->stride[argument->binding.axis]};
  return (Word){.pointer = address_of(r, (int)(array - r->run->fields), r->away)};
}

// `first` is the stage that the pass begins with, counted from the group's first.
static bool run_pass(Run *r, const Form *form, int first, Error *error) {
  enum { LENGTHY_CELLS = 1 << 22 };
  const Tiling *t = form->verdict.tiling;
  const FusedKernel *printed = &form->printed[r->aligned];
  Word words[printed->words.count];
  for (int k = 0; k < printed->words.count; k++)
    words[k] = word_for(r, &printed->words.at[k], first, t->flow->shadowed);
  r->away ^= t->flow->shadowed;

  GpuLink link = gpu_link(r->queue, NULL);
  const GpuParameter parameters[] = {GPU_PARAMETER(link),
                                     GPU_PARAMETER(words),
                                     {printed->boxes.at, sizeof(FusedBox) * printed->boxes.count}};
  GpuGrid grid = {{(unsigned)(t->tiles[0] * t->tiles[1] * t->tiles[2]), 1, 1},
                  {(unsigned)t->shape.lanes, (unsigned)t->shape.warps, 1},
                  (unsigned)t->shared_bytes,
                  .waits = true,
                  .lengthy = box_volume(&t->flow->domain) >= LENGTHY_CELLS};
  return gpu_launch(r->queue, form->kernels[r->aligned], &grid, parameters, COUNT_OF(parameters), error);
}

static bool run_passes(Run *r, const Passes *passes, Error *error) {
  int first = 0;
  VEC_EACH (form, passes->passes) {
    if (!run_pass(r, form, first, error)) return false;
    first += flow_of(form)->count;
  }
  return true;
}

static bool can_move(const Array *field) {
  const Buffer *buffer = field->buffer;
  return buffer->kind == BUFFER_SCRATCH ||
         (buffer->kind == BUFFER_OWNED && buffer->cells == array_cells(field));
}

// A shadow has the strides of its field, and is as well aligned.
static bool make_shadow(Run *r, int f, Error *error) {
  const Array *field = &r->run->fields[f];
  Array *shadow = &r->shadows[f];
  int64_t lowest, highest;
  array_span(field, &lowest, &highest);
  *shadow = *field;
  size_t bytes = field->buffer->bytes;
  if (!can_move(field)) {
    shadow->offset = round_up(-lowest, PACK_BYTES);
    bytes = (size_t)round_up(shadow->offset + highest + 1, PACK_BYTES) * cell_bytes(field->cell);
  }
  shadow->buffer = buffer_scratch(r->queue, bytes, error);
  if (shadow->buffer) r->made |= field_bit(f);
  return shadow->buffer;
}

static bool bring_home(Run *r, int f, Error *error) {
  const Array *field = &r->run->fields[f], *shadow = &r->shadows[f];
  if (!can_move(field)) return r->queue->device->ops->copy(r->queue, field, shadow, error);
  char *data = field->buffer->data;
  field->buffer->data = shadow->buffer->data;
  shadow->buffer->data = data;
  return true;
}

bool gpu_foresee_group(Device *device, const GroupRun *run, Error *error) {
  return build(device, run->group->code, true, error);
}

bool gpu_run_group(Queue *queue, const GroupRun *run, Error *error) {
  Passes *passes = run->group->code;
  bool aligned = true;
  for (FieldSet set = passes->fields; set; set &= set - 1)
    aligned &= (uintptr_t)array_address(&run->fields[__builtin_ctzll(set)]) % PACK_BYTES == 0;
  bool ok = build(queue->device, passes, aligned, error);
  if (passes->refused) return *run->declined = true;

  Array shadows[CHAIN_MAX_FIELDS];
  Run r = {queue, run, aligned, shadows, 0, 0};
  for (FieldSet set = passes->shadowed; set && ok; set &= set - 1)
    ok = make_shadow(&r, __builtin_ctzll(set), error);
  ok = ok && gpu_run_formula(queue, error) && run_passes(&r, passes, error);
  for (FieldSet set = r.away; set && ok; set &= set - 1) ok = bring_home(&r, __builtin_ctzll(set), error);
  for (FieldSet set = r.made; set; set &= set - 1) buffer_release(r.shadows[__builtin_ctzll(set)].buffer);
  return ok;
}
