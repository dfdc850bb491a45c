// Times each launch, and sums by source line.
#include "runtime/profile.h"

#include "base/clock.h"
#include "cache/cache.h"
#include "schedule/box.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *kernel, *file;
  int line;
  Device *device;
  int64_t runs;
  double seconds, bytes;
  double bandwidth; // of its device, or 0 if that is yet to be measured
  bool fused;
} Entry;

static atomic_bool recording;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
  Arena arena;
  VEC(Entry) entries;
  Text report;
  bool incomplete;
} record;

void profile_start(void) { recording = true; }

// ---- Recording

// A clock that stands still while code is compiled. A device that fails will say so again to its caller.
static double time_when_idle(Device *device) {
  Error ignored;
  device->ops->wait(device, &ignored);
  return clock_seconds() - cache_seconds();
}

// The box round the cells of one input that a launch reads, or writes.
static double cells_touched(const Stage *stage, const IrNode *input, bool writes) {
  Box hull = {.rank = input->array->rank};
  for (int a = 0; a < hull.rank; a++) hull.along[a] = NO_INTERVAL;
  for (int k = 0; k < stage->task->accesses.count; k++) {
    const IrNode *access = stage->task->accesses.at[k];
    const Reach *reach = &stage->survey->reach[k];
    if (access->in[0] != input || reach->never || ir_is_write(access) != writes) continue;
    for (int a = 0; a < hull.rank; a++)
      hull.along[a] = interval_hull(hull.along[a], reach->subscripts[a].range);
  }
  return box_volume(&hull);
}

// The least that a launch must move when it runs by itself.
static double bytes_touched(const Stage *stage) {
  double bytes = 0;
  VEC_EACH (input, stage->task->function->params)
    if (input->type == IR_ARRAY)
      bytes += cell_bytes(input->array->cell) *
               (cells_touched(stage, input, false) + cells_touched(stage, input, true));
  return bytes;
}

static double iterations(const Stage *stage) {
  double count = 1;
  for (int a = 0; a < stage_rank(stage); a++) count *= (double)stage->survey->count[a];
  return count;
}

// Fused loops share their time in proportion to this.
static double work(const Stage *stage) { return iterations(stage) * stage->task->function->nodes.count; }

// Bytes read and written per second by the best of a few copies too large for any cache. NaN if that fails.
static double measure_bandwidth(Device *device) {
  enum { BYTES = 256 << 20, COPIES = 4 };
  Error ignored;
  Array to = {.cell = CELL_F64, .rank = 1, .extent = {BYTES / sizeof(double)}, .stride = {1}}, from = to;
  Queue *queue = device->ops->queue_new(device, &ignored);
  to.buffer = buffer_new(device, BYTES, &ignored);
  from.buffer = buffer_new(device, BYTES, &ignored);
  bool working =
      queue && to.buffer && from.buffer && device->ops->fill(queue, &from, (Word){.f64 = 1}, &ignored);
  double best = NAN;
  for (int k = 0; working && k < COPIES; k++) {
    double before = time_when_idle(device);
    working = device->ops->copy(queue, &to, &from, &ignored);
    if (working) best = fmax(best, 2.0 * BYTES / (time_when_idle(device) - before));
  }
  if (queue) device->ops->queue_free(queue);
  buffer_release(to.buffer);
  buffer_release(from.buffer);
  return best;
}

// A report may be made while the process exits, when a GPU's driver is gone. So a GPU is measured at once.
static double early_bandwidth(Device *device) {
  VEC_EACH (entry, record.entries)
    if (entry.device == device) return entry.bandwidth;
  return device->is_host ? 0 : measure_bandwidth(device);
}

static Entry *entry_for(const Task *task, Device *device) {
  const IrSite *site = task_site(task);
  const char *kernel = task->function->name;
  for (Entry *entry = record.entries.at; entry < record.entries.at + record.entries.count; entry++)
    if (entry->line == site->line && entry->device == device && strcmp(entry->file, site->file) == 0 &&
        strcmp(entry->kernel, kernel) == 0)
      return entry;
  Entry entry = {.kernel = arena_string(&record.arena, kernel),
                 .file = arena_string(&record.arena, site->file),
                 .line = site->line,
                 .device = device,
                 .bandwidth = early_bandwidth(device)};
  VEC_PUSH(&record.arena, record.entries, entry);
  return &record.entries.at[record.entries.count - 1];
}

typedef struct {
  Device *device;
  const Stage *stages;
  int count;
  double seconds;
} Sample;

static void add_sample(void *data) {
  const Sample *sample = data;
  double all_work = 0;
  for (int s = 0; s < sample->count; s++) all_work += work(&sample->stages[s]);
  for (const Stage *stage = sample->stages; stage < sample->stages + sample->count; stage++) {
    Entry *entry = entry_for(stage->task, sample->device);
    entry->runs++;
    entry->seconds += sample->seconds * work(stage) / all_work;
    entry->bytes += bytes_touched(stage);
    entry->fused |= sample->count > 1;
  }
}

static bool is_recorded(const Queue *queue) { return recording && !queue->device->is_stand_in; }

double profile_before(Queue *queue) { return is_recorded(queue) ? time_when_idle(queue->device) : 0; }

void profile_after(Queue *queue, double before, const Stage *stages, int count) {
  if (!is_recorded(queue)) return;
  Sample sample = {queue->device, stages, count, time_when_idle(queue->device) - before};
  Error ignored;
  pthread_mutex_lock(&mutex);
  record.incomplete |= !arena_protect(&record.arena, add_sample, &sample, &ignored);
  pthread_mutex_unlock(&mutex);
}

// ---- Reporting

static int slowest_first(const void *a, const void *b) {
  double first = ((const Entry *)a)->seconds, second = ((const Entry *)b)->seconds;
  return (first < second) - (second < first);
}

static void write_device(Text *out, Device *device, double all_seconds) {
  double bandwidth = device->is_host ? measure_bandwidth(device) : early_bandwidth(device);
  text_printf(out, "On %s, which copies %.1f GB/s:\n", device->name, bandwidth / 1e9);
  text_printf(out, "%10s %6s %10s %9s %9s  %s\n", "seconds", "share", "runs", "GB/s", "of copy", "loop");
  VEC_EACH (entry, record.entries) {
    if (entry.device != device) continue;
    double rate = entry.bytes / entry.seconds;
    text_printf(out, "%10.4f %5.1f%% %10lld %9.1f %8.0f%%  %s, %s:%d%s\n", entry.seconds,
                100 * entry.seconds / all_seconds, (long long)entry.runs, rate / 1e9, 100 * rate / bandwidth,
                entry.kernel, entry.file, entry.line, entry.fused ? ", fused" : "");
  }
}

static void write_report(void *unused) {
  (void)unused;
  Text *out = &record.report;
  *out = text_new(&record.arena);
  Entry *entries = record.entries.at;
  double seconds = 0;
  bool fused = false;
  VEC_EACH (entry, record.entries) {
    seconds += entry.seconds;
    fused |= entry.fused;
  }
  if (entries) qsort(entries, record.entries.count, sizeof(Entry), slowest_first);
  for (int k = 0; k < record.entries.count; k++) {
    int earlier = 0;
    while (entries[earlier].device != entries[k].device) earlier++;
    if (earlier == k) write_device(out, entries[k].device, seconds);
  }
  if (fused)
    text_printf(out, "Fused loops share their time by their work. GB/s counts each as if it ran alone.\n");
  text_printf(out, "%10.4f s in compiled loops\n", seconds);
}

char *profile_report(Error *error) {
  pthread_mutex_lock(&mutex);
  recording = false;
  bool written = !record.incomplete && arena_protect(&record.arena, write_report, NULL, error);
  char *report = written ? strdup(record.report.data) : NULL;
  arena_free(&record.arena);
  memset(&record, 0, sizeof record);
  pthread_mutex_unlock(&mutex);
  if (!report) fail_memory(error);
  return report;
}
