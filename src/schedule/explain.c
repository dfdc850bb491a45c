// Collects a remark about each loop each time it runs, and counts equal ones.
#include "schedule/explain.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *text;
  int64_t runs;
  bool is_detail; // about memory, as opposed to how the loop ran
} Remark;

typedef struct {
  const char *file, *heading;
  int line;
  VEC(Remark) remarks;
} Loop;

static atomic_bool recording;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
  Arena arena;
  VEC(Loop) loops; // by file and line
  Text text;       // the remark being written
  bool incomplete;
} record;

void explain_start(void) { recording = true; }
bool explain_is_on(void) { return atomic_load_explicit(&recording, memory_order_relaxed); }

static const char *name_of(const IrNode *array) { return array->name ? array->name : "a field"; }
static const char *param_name(const Task *task, int input) {
  return name_of(task->function->params.at[input]);
}

const char *explain_field(const Chain *chain, int stage, int field) {
  for (int s = 0; s < chain->stage_count; s++) {
    const Stage *user = &chain->stages[(stage + s) % chain->stage_count];
    for (int k = 0; k < user->task->function->params.count; k++)
      if (user->fields[k] == field) return param_name(user->task, k);
  }
  return "a field";
}

static Loop *loop_of(const Task *task) {
  const IrSite *site = task_site(task);
  int at = 0, order = -1;
  for (; at < record.loops.count; at++) {
    const Loop *loop = &record.loops.at[at];
    order = strcmp(loop->file, site->file);
    if (!order) order = loop->line - site->line;
    if (order >= 0) break;
  }
  if (!order) return &record.loops.at[at];
  Error located;
  ir_fail_at(&located, WEFT_INVALID, &(IrSite){.file = site->file, .path = site->path, .line = site->line},
             task->loop->count ? "parallel loop" : "sequential code");
  Loop loop = {.file = arena_string(&record.arena, site->file),
               .heading = arena_string(&record.arena, located.message),
               .line = site->line};
  VEC_PUSH(&record.arena, record.loops, loop);
  memmove(&record.loops.at[at + 1], &record.loops.at[at],
          sizeof loop * (size_t)(record.loops.count - 1 - at));
  record.loops.at[at] = loop;
  return &record.loops.at[at];
}

// Adds the text that has been written as a remark, and starts afresh.
static void remark(Loop *loop, bool is_detail) {
  const char *text = record.text.data;
  int at = 0;
  while (at < loop->remarks.count && strcmp(loop->remarks.at[at].text, text) != 0) at++;
  if (at == loop->remarks.count)
    VEC_PUSH(&record.arena, loop->remarks, (Remark){arena_string(&record.arena, text), 0, is_detail});
  loop->remarks.at[at].runs++;
  record.text.length = 0;
}

static void remark_recomputed(Loop *loop, const Task *task) {
  VEC_EACH (store, task->recomputed) {
    text_printf(&record.text, "computes the temp '%s' of line %d where it reads it, so that is never stored",
                name_of(store->in[0]), store->site ? store->site->line : 0);
    remark(loop, true);
  }
}

static void remark_alone(const Task *task, const Survey *survey, const char *why) {
  Loop *loop = loop_of(task);
  text_printf(&record.text, "not fused: %s", why ? why : "this device does not fuse");
  remark(loop, false);
  remark_recomputed(loop, task);
  if (survey->prelude) {
    text_printf(&record.text, "visits its cells first, to copy them or to catch races");
    remark(loop, true);
    return;
  }
  for (int p = 0; p < survey->recipe.port_count; p++) {
    const Port *port = &survey->recipe.ports[p];
    if (!survey->prepare[p]) continue;
    Box box = {.rank = task->function->params.at[port->input]->array->rank};
    memcpy(box.along, survey->prepare[p], sizeof(Interval) * (size_t)box.rank);
    text_printf(&record.text,
                port->kind == PORT_OLD
                    ? "copies %lld cells of '%s' first, as iterations read what others write"
                    : "keeps track of the stores to %lld cells of '%s', to catch races",
                (long long)box_volume(&box), param_name(task, port->input));
    remark(loop, true);
  }
}

// The first line after `line` that has a loop of the group, other than its own; or 0.
static int next_partner(const Stage *stages, int count, int own, int line) {
  int next = 0;
  for (int s = 0; s < count; s++) {
    int other = task_site(stages[s].task)->line;
    if (other > line && other != own && (!next || other < next)) next = other;
  }
  return next;
}

static void write_partners(const Stage *stages, int count, const IrSite *own) {
  for (int line = 0, before = 0; (line = next_partner(stages, count, own->line, line)); before = line) {
    bool is_last = !next_partner(stages, count, own->line, line);
    const char *joint = before ? (is_last ? " and" : ",") : is_last ? " with line" : " with lines";
    text_printf(&record.text, "%s %d", joint, line);
  }
}

static void remark_fused(const Chain *chain, const Group *group, int s) {
  const Stage *stages = chain->stages + group->first;
  Loop *loop = loop_of(stages[s].task);
  text_printf(&record.text, group->count > 1 ? "fused" : "blocked");
  write_partners(stages, group->count, task_site(stages[s].task));
  text_printf(&record.text, ": %s", group->note ? group->note : "");
  remark(loop, false);
  remark_recomputed(loop, stages[s].task);
  for (const char *line = group->copies ? group->copies[s] : NULL; line && *line;) {
    size_t length = strcspn(line, "\n");
    text_append(&record.text, line, length);
    remark(loop, true);
    line += length + (line[length] != '\0');
  }
}

typedef struct {
  const Chain *chain; // or else
  const Task *task;
  const Survey *survey;
  const Group *group;
} Event;

static void take_note(void *data) {
  const Event *event = data;
  const Group *group = event->group;
  if (!record.text.data) record.text = text_new(&record.arena);
  for (int s = 0; s < group->count; s++) remark_fused(event->chain, group, s);
  if (group->count) return;
  remark_alone(event->task, event->survey, group->note);
  const Stage *stage = event->chain ? &event->chain->stages[group->first] : NULL;
  FIELDS_EACH (f, stage ? stage->born : 0) {
    text_printf(&record.text, "the temp '%s' is %s in memory", explain_field(event->chain, group->first, f),
                stage_overwrites(event->chain, stage, f) ? "kept" : "zeroed, and kept");
    remark(loop_of(stage->task), true);
  }
}

static void record_event(Event event) {
  Error ignored;
  pthread_mutex_lock(&mutex);
  record.incomplete |= !arena_protect(&record.arena, take_note, &event, &ignored);
  pthread_mutex_unlock(&mutex);
}

void explain_group(const Chain *chain, const Group *group) {
  const Stage *first = &chain->stages[group->first];
  record_event((Event){chain, first->task, first->survey, group});
}

void explain_launch(const Task *task, const Survey *survey, const char *why_alone) {
  record_event((Event){NULL, task, survey, &(Group){.note = why_alone}});
}

static void write_report(void *unused) {
  (void)unused;
  Text *text = &record.text;
  *text = text_new(&record.arena);
  if (!record.loops.count) text_printf(text, "no compiled loop was run\n");
  VEC_EACH (loop, record.loops) {
    text_printf(text, "%s%s\n", text->length ? "\n" : "", loop.heading);
    for (int details = 0; details < 2; details++)
      VEC_EACH (said, loop.remarks)
        if (said.is_detail == details) text_printf(text, "%10lld x %s\n", (long long)said.runs, said.text);
  }
}

char *explain_report(Error *error) {
  pthread_mutex_lock(&mutex);
  recording = false;
  bool written = !record.incomplete && arena_protect(&record.arena, write_report, NULL, error);
  char *report = written ? strdup(record.text.data) : NULL;
  arena_free(&record.arena);
  memset(&record, 0, sizeof record);
  pthread_mutex_unlock(&mutex);
  if (!report) fail_memory(error);
  return report;
}
