#include "runtime/gpu/series.h"

#include "runtime/gpu/private.h"

#include <stdlib.h>
#include <string.h>

enum {
  LONG_ENOUGH = 24,       // to make the gap between two graphs a small part of their time
  REPAYING_LAUNCHES = 12, // take about as long as it does to make a small graph
  FEWEST_ON_A_STREAM = 8,
};

typedef struct GpuGraph {
  void *recipe, *instance, *nodes[GPU_LONGEST_SERIES];
  GpuSeries series; // as the instance has it; it holds references to its kernels
} GpuGraph;

// ---- Holding

static size_t words_used(const GpuSeries *series) {
  return series->count ? series->steps[series->count - 1].end : 0;
}

static bool make_room(GpuSeries *series, size_t words) {
  if (words <= series->capacity) return true;
  Word *grown = realloc(series->words, 2 * words * sizeof(Word));
  if (!grown) return false;
  series->words = grown;
  series->capacity = 2 * words;
  return true;
}

// A series ends where a time loop comes round to its first kernel, so that the next one is like it.
bool gpu_series_is_full(const GpuSeries *series, const GpuKernel *next) {
  return series->count == GPU_LONGEST_SERIES ||
         (series->count >= LONG_ENOUGH && next == series->steps[0].kernel);
}

static size_t words_of(const GpuParameter *parameter) {
  return (parameter->bytes + sizeof(Word) - 1) / sizeof(Word);
}

bool gpu_series_add(GpuSeries *series, const GpuKernel *kernel, const GpuGrid *grid,
                    const GpuParameter *parameters, int count, Error *error) {
  size_t first = words_used(series), end = first;
  for (int k = 0; k < count; k++) end += 1 + words_of(&parameters[k]);
  if (!make_room(series, end)) return fail_memory(error);
  Word *word = series->words + first;
  for (const GpuParameter *parameter = parameters; parameter < parameters + count; parameter++) {
    size_t words = words_of(parameter);
    word[words].i = 0;
    word->i = (int64_t)words;
    memcpy(word + 1, parameter->value, parameter->bytes);
    word += 1 + words;
  }
  series->steps[series->count++] = (GpuStep){kernel, *grid, first, end};
  return true;
}

// ---- One by one

// `parameters` has room for one to each of the step's words.
static CudaKernelNode describe(const GpuSeries *series, const GpuStep *step, void **parameters) {
  CudaKernelNode node = {
      .function = step->kernel->function, .shared_bytes = step->grid.shared_bytes, .parameters = parameters};
  memcpy(node.blocks, step->grid.blocks, sizeof node.blocks);
  memcpy(node.threads, step->grid.threads, sizeof node.threads);
  for (size_t at = step->first; at < step->end; at += 1 + (size_t)series->words[at].i)
    *parameters++ = &series->words[at + 1];
  return node;
}

static bool starts_early(const Gpu *gpu, const GpuStep *step) {
  return step->grid.waits && gpu->traits.overlaps_kernels;
}

static int launch_each(const Gpu *gpu, const GpuSeries *series, void *stream) {
  int code = 0;
  for (const GpuStep *step = series->steps; step < series->steps + series->count && !code; step++) {
    void *parameters[step->end - step->first];
    CudaKernelNode n = describe(series, step, parameters);
    code = starts_early(gpu, step)
               ? gpu->driver->launch_early(&n, stream)
               : gpu->driver->launch(n.function, n.blocks[0], n.blocks[1], n.blocks[2], n.threads[0],
                                     n.threads[1], n.threads[2], n.shared_bytes, stream, parameters, NULL);
  }
  return code;
}

// ---- As a graph

static void graph_free(Gpu *gpu, GpuGraph *graph) {
  if (!graph) return;
  if (graph->instance) (void)GPU_CALL(gpu, graph_release, graph->instance);
  if (graph->recipe) (void)GPU_CALL(gpu, graph_destroy, graph->recipe);
  for (int s = 0; s < graph->series.count; s++)
    gpu_kernel_release(&gpu->device, graph->series.steps[s].kernel);
  free(graph->series.words);
  free(graph);
}

static int add_node(const Gpu *gpu, GpuGraph *graph, int s) {
  const GpuStep *step = &graph->series.steps[s];
  void *parameters[step->end - step->first], **node = &graph->nodes[s];
  CudaKernelNode kernel = describe(&graph->series, step, parameters);
  bool early = s > 0 && starts_early(gpu, step), follows = s > 0 && !early;
  int code = gpu->driver->graph_add_kernel(node, graph->recipe, follows ? node - 1 : NULL, follows, &kernel);
  return code || !early ? code : gpu->driver->graph_follow_early(graph->recipe, node[-1], *node);
}

static int instantiate(const Gpu *gpu, GpuGraph *graph) {
  void *made;
  int code = gpu->driver->graph_create(&made, 0);
  if (!code) graph->recipe = made;
  for (int s = 0; s < graph->series.count && !code; s++) code = add_node(gpu, graph, s);
  if (!code) code = gpu->driver->graph_instantiate(&made, graph->recipe, 0);
  if (!code) graph->instance = made;
  return code;
}

// NULL if it cannot be made. That costs only speed.
static GpuGraph *graph_new(Gpu *gpu, const GpuSeries *series) {
  GpuGraph *graph = calloc(1, sizeof *graph);
  if (graph && make_room(&graph->series, words_used(series))) {
    memcpy(graph->series.words, series->words, sizeof(Word) * words_used(series));
    for (int s = 0; s < series->count; s++) {
      gpu_kernel_retain(&gpu->device, series->steps[s].kernel);
      graph->series.steps[graph->series.count++] = series->steps[s];
    }
    if (gpu_enter(gpu) && !gpu_leave(gpu, instantiate(gpu, graph))) return graph;
  }
  graph_free(gpu, graph);
  return NULL;
}

static bool has_same_kernels(const GpuSeries *a, const GpuSeries *b) {
  for (int s = 0; s < a->count && a->count == b->count; s++)
    if (a->steps[s].kernel != b->steps[s].kernel) return false;
  return a->count == b->count;
}

static int update_node(const Gpu *gpu, GpuGraph *graph, const GpuSeries *series, int s) {
  const GpuStep *step = &series->steps[s];
  const Word *words = series->words + step->first;
  Word *old = graph->series.words + step->first;
  size_t bytes = sizeof(Word) * (step->end - step->first);
  if (!memcmp(old, words, bytes) &&
      !memcmp(&graph->series.steps[s].grid, &step->grid, offsetof(GpuGrid, waits)))
    return 0;

  void *parameters[step->end - step->first];
  CudaKernelNode kernel = describe(series, step, parameters);
  int code = gpu->driver->graph_update(graph->instance, graph->nodes[s], &kernel);
  if (code) return code;
  memcpy(old, words, bytes);
  graph->series.steps[s] = *step;
  return 0;
}

static int launch_graph(const Gpu *gpu, GpuGraph *graph, const GpuSeries *series, void *stream) {
  for (int s = 0; s < series->count; s++)
    if (update_node(gpu, graph, series, s)) return launch_each(gpu, series, stream);
  return gpu->driver->graph_launch(graph->instance, stream);
}

// ---- History

static struct GpuRecalled *recall(Gpu *gpu, GpuHistory *history, const GpuSeries *series) {
  uint64_t kernels = 0;
  for (int s = 0; s < series->count; s++)
    kernels = (kernels + series->steps[s].kernel->key.low) * 0x9e3779b97f4a7c15;
  int k = 0;
  while (k < GPU_RECALLED_SERIES - 1 && history->at[k].kernels != kernels) k++;
  struct GpuRecalled found = history->at[k];
  if (found.kernels != kernels || (found.graph && !has_same_kernels(&found.graph->series, series))) {
    graph_free(gpu, found.graph);
    found = (struct GpuRecalled){.kernels = kernels};
  }
  memmove(history->at + 1, history->at, sizeof found * (size_t)k);
  history->at[0] = found;
  return history->at;
}

// A host that names a stream may be capturing it into a graph of its own, in which no other can be launched.
// Short calls leave it free to.
static GpuGraph *graph_for(Gpu *gpu, GpuHistory *history, const GpuSeries *series, void *stream) {
  bool is_brief = !series->steps[series->count - 1].grid.lengthy || series->count > 1;
  if (!gpu->driver->graph_create || !is_brief || (stream && series->count < FEWEST_ON_A_STREAM)) return NULL;
  struct GpuRecalled *recalled = recall(gpu, history, series);
  if (!recalled->graph && recalled->launches >= REPAYING_LAUNCHES) {
    recalled->graph = graph_new(gpu, series);
    recalled->launches = 0;
  }
  if (!recalled->graph) recalled->launches += series->count;
  return recalled->graph;
}

int gpu_series_issue(Device *device, GpuSeries *series, GpuHistory *history, void *stream) {
  Gpu *gpu = (Gpu *)device;
  GpuGraph *graph = graph_for(gpu, history, series, stream);
  int code = GPU_NO_CONTEXT;
  if (gpu_enter(gpu))
    code =
        gpu_leave(gpu, graph ? launch_graph(gpu, graph, series, stream) : launch_each(gpu, series, stream));
  series->count = 0;
  return code;
}

void gpu_history_forget(Device *device, GpuHistory *history) {
  for (int k = 0; k < GPU_RECALLED_SERIES; k++) graph_free((Gpu *)device, history->at[k].graph);
  *history = (GpuHistory){0};
}
