#include "schedule/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const Knob schedule_knobs[KNOB_COUNT] = {
#define X(name, meaning) {#name, meaning},
    SCHEDULE_KNOBS(X)
#undef X
};

static _Thread_local Schedule *listener;

void schedule_listen(Schedule *chosen) { listener = chosen; }

void schedule_chosen(Schedule chosen) {
  for (int k = 0; listener && k < KNOB_COUNT; k++)
    if (!listener->knob[k]) listener->knob[k] = chosen.knob[k];
}

bool knob_is_switch(int knob) {
  return strncmp(schedule_knobs[knob].meaning, "switch", strlen("switch")) == 0;
}

bool schedules_equal(const Schedule *a, const Schedule *b) { return memcmp(a, b, sizeof *a) == 0; }
bool schedule_is_default(const Schedule *schedule) { return schedules_equal(schedule, &(Schedule){0}); }

ScheduleText schedule_text(const Schedule *schedule) {
  ScheduleText out = {""};
  for (int k = 0, length = 0; k < KNOB_COUNT; k++) {
    int value = schedule->knob[k];
    if (!value) continue;
    length += snprintf(out.text + length, sizeof out.text - length, "%s%s = ", length ? ", " : "",
                       schedule_knobs[k].name);
    length += knob_is_switch(k)
                  ? snprintf(out.text + length, sizeof out.text - length, value > 0 ? "true" : "false")
                  : snprintf(out.text + length, sizeof out.text - length, "%d", value);
  }
  return out;
}

bool schedule_parse(const char *text, Schedule *schedule) {
  *schedule = (Schedule){0};
  for (int used; *text; text += used + strspn(text + used, ", ")) {
    char name[16], word[8];
    if (sscanf(text, "%15[a-z_] = %7[0-9a-z]%n", name, word, &used) != 2) return false;
    int k = 0;
    while (k < KNOB_COUNT && strcmp(schedule_knobs[k].name, name) != 0) k++;
    if (k == KNOB_COUNT) return false;
    schedule->knob[k] = knob_is_switch(k) ? (strcmp(word, "true") == 0) - (strcmp(word, "false") == 0)
                                          : (int)strtol(word, NULL, 10);
    if (!schedule->knob[k]) return false;
  }
  return true;
}
