// Size classes, and the plan in force for each.
#include "tune/class.h"

#include "base/settings.h"
#include "split/share.h"

#include <inttypes.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SETTLED[] = "tuned: ", UNSETTLED[] = "so far: ";

struct Kept {
  Plan *plan;
  Kept *next;
};

static bool tuning_is_on(void) {
  Setting setting;
  return !setting_get("WEFT_TUNE", &setting) || strcmp(setting.text, "off") != 0;
}

Tuner *tuner_new(Plan *plan, Error *error) {
  Setting setting;
  if (setting_get("WEFT_TUNE", &setting) && strcmp(setting.text, "on") != 0 && tuning_is_on()) {
    fail(error, WEFT_INVALID, "WEFT_TUNE must be \"on\" or \"off\", not \"%.40s\"", setting.text);
    return NULL;
  }
  Tuner *tuner = malloc(sizeof *tuner);
  if (tuner)
    *tuner = (Tuner){.plan = plan, .lock = PTHREAD_MUTEX_INITIALIZER};
  else
    fail_memory(error);
  return tuner;
}

void tuner_free(Tuner *tuner) {
  if (!tuner) return;
  for (SizeClass *class = tuner->classes, *next; class; class = next) {
    next = class->next;
    online_stop(class);
    lead_stop(&class->leading);
    free(class);
  }
  ahead_reap(&tuner->abandoned, true);
  for (Kept *next; tuner->kept; tuner->kept = next) {
    next = tuner->kept->next;
    plan_free(tuner->kept->plan);
    free(tuner->kept);
  }
  free(tuner);
}

void tuner_abandon(Tuner *tuner, Ahead *ahead) {
  pthread_mutex_lock(&tuner->lock);
  ahead_abandon(ahead, &tuner->abandoned);
  ahead_reap(&tuner->abandoned, false);
  pthread_mutex_unlock(&tuner->lock);
}

// ---- Naming a class

// The exponent of the power of two that an extent rounds up to.
static int magnitude(int64_t extent) { return extent > 1 ? 64 - __builtin_clzll((uint64_t)extent - 1) : 0; }

static uint64_t class_id(const Tuner *tuner, const Word *arguments, bool any_order) {
  uint64_t id = 0;
  VEC_EACH (param, plan_kernel(tuner->plan)->params) {
    if (!param->array) continue;
    const Array *array = arguments[param->imm.i].pointer;
    for (int axis = 0; axis < array->rank; axis++)
      id = id * 1099511628211u +
           (uint64_t)(magnitude(array->extent[axis]) * MAX_RANK + (any_order ? 0 : array->order[axis]));
    id = id * 1099511628211u + (any_order ? 0 : (uint64_t)array->blocking.size);
    for (int axis = 0; share_of(array) && axis < share_of(array)->whole.rank; axis++)
      id = id * 1099511628211u + (uint64_t)max64(share_of(array)->cutting[axis].parts, 1);
  }
  return id;
}

static void describe_sizes(const Tuner *tuner, const Word *arguments, char *out, size_t room) {
  const Array *widest = NULL;
  VEC_EACH (param, plan_kernel(tuner->plan)->params)
    if (param->array && (!widest || param->array->rank > widest->rank))
      widest = arguments[param->imm.i].pointer;
  int length = snprintf(out, room, "%s", widest ? cell_name(widest->cell) : "no fields");
  for (int axis = 0; widest && axis < widest->rank; axis++)
    length += snprintf(out + length, room - (size_t)length, "%s%" PRIu64, axis ? "x" : " up to ",
                       UINT64_C(1) << magnitude(widest->extent[axis]));
  if (plan_is_split(tuner->plan, arguments))
    snprintf(out + length, room - (size_t)length, " among %d processes", team_in_use()->size);
}

RecordText tuner_key(const Tuner *tuner, const Word *arguments, bool any_order) {
  char sizes[32 + MAX_RANK * 21];
  describe_sizes(tuner, arguments, sizes, sizeof sizes);
  uint64_t id = class_id(tuner, arguments, any_order);
  RecordText key;
  snprintf(key.text, sizeof key.text, "%s of %.40s, %s, on %s, %d threads, #%016" PRIx64,
           any_order ? "order" : "schedule", plan_kernel(tuner->plan)->name, sizes,
           plan_device(tuner->plan)->model, plan_device(tuner->plan)->is_host ? omp_get_max_threads() : 1,
           digest_add(plan_digest(tuner->plan), &id, sizeof id).low);
  for (char *c = key.text; *c; c++)
    if (*c == '|' || *c < ' ' || *c > '~') *c = '?';
  return key;
}

// ---- Classes

// With the tuner's lock held.
static void keep(Tuner *tuner, SizeClass *class, Plan *plan) {
  Kept *kept = plan ? malloc(sizeof *kept) : NULL;
  if (!kept) {
    plan_free(plan);
    return;
  }
  *kept = (Kept){plan, tuner->kept};
  tuner->kept = kept;
  class->plan = plan;
}

void class_adopt(Tuner *tuner, SizeClass *class, Plan *plan) {
  pthread_mutex_lock(&tuner->lock);
  keep(tuner, class, plan);
  pthread_mutex_unlock(&tuner->lock);
}

void class_record(Tuner *tuner, SizeClass *class, const Word *arguments) {
  if (lead_follows(tuner->plan, arguments)) return;
  RecordText value;
  snprintf(value.text, sizeof value.text, "%s%s", class->settled ? SETTLED : UNSETTLED,
           schedule_text(plan_schedule(class->plan)).text);
  records_put(tuner_key(tuner, arguments, false).text, value.text);
}

static void recall(Tuner *tuner, SizeClass *class, const Word *arguments) {
  RecordText value;
  Schedule schedule;
  Error ignored;
  if (!records_get(tuner_key(tuner, arguments, false).text, &value)) return;
  bool settled = strncmp(value.text, SETTLED, strlen(SETTLED)) == 0;
  if (!settled && strncmp(value.text, UNSETTLED, strlen(UNSETTLED)) != 0) return;
  if (!schedule_parse(value.text + strlen(settled ? SETTLED : UNSETTLED), &schedule)) return;
  if (!schedule_is_default(&schedule)) keep(tuner, class, plan_rescheduled(tuner->plan, &schedule, &ignored));
  class->settled |= settled;
}

static SizeClass *find_class(const Tuner *tuner, uint64_t id) {
  SizeClass *class = tuner->classes;
  while (class && class->id != id) class = class->next;
  return class;
}

SizeClass *tuner_class(Tuner *tuner, const Word *arguments) {
  uint64_t id = class_id(tuner, arguments, false);
  SizeClass *class = find_class(tuner, id);
  if (class) return class;
  pthread_mutex_lock(&tuner->lock);
  if (!(class = find_class(tuner, id)) && (class = malloc(sizeof *class))) {
    bool on = tuning_is_on();
    *class =
        (SizeClass){.id = id, .plan = tuner->plan, .lock = PTHREAD_MUTEX_INITIALIZER, .next = tuner->classes};
    class->settled = !on || !schedule_is_default(plan_schedule(tuner->plan));
    if (on && !lead_follows(tuner->plan, arguments)) recall(tuner, class, arguments);
    tuner->classes = class;
  }
  pthread_mutex_unlock(&tuner->lock);
  return class;
}

bool tuner_run(Tuner *tuner, const Word *arguments, Word *results, Error *error) {
  SizeClass *class = tuner_class(tuner, arguments);
  if (plan_is_split(tuner->plan, arguments)) return lead_run(tuner, class, arguments, results, error);
  if (!class || class->settled || pthread_mutex_trylock(&class->lock) != 0)
    return plan_run(class ? class->plan : tuner->plan, arguments, results, error);
  bool succeeded = online_run(tuner, class, arguments, results, error);
  pthread_mutex_unlock(&class->lock);
  return succeeded;
}
