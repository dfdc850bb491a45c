// The little runtime at the head of an exported file: fields, memory, and on a GPU tiles and faults.
#include "codegen/gpu/prelude.h"
#include "export/exporter.h"

enum {
  ON_HOST = 1 << DIALECT_OPENMP,
  ON_TARGET = 1 << DIALECT_OPENMP_TARGET,
  ON_ACC = 1 << DIALECT_OPENACC,
  ON_GPU = 1 << DIALECT_CUDA | 1 << DIALECT_HIP,
  DIRECTED = ON_HOST | ON_TARGET | ON_ACC,
  ANYWHERE = DIRECTED | ON_GPU,
};

// A file gets the pieces that it names. Each may name those above it. $ is "cuda" or "hip".
typedef struct {
  const char *name;
  unsigned dialects;
  const char *text;
} Piece;

#define COPY_UNDER(directive)                                                                                \
  "#define COPY(T, target, source) do { \\\n"                                                                \
  "    T *to = target.data; \\\n"                                                                            \
  "    const T *from = source.data; \\\n"                                                                    \
  "    const i64 n = target.cells; \\\n"                                                                     \
  "    _Pragma(\"" directive "\") \\\n"                                                                      \
  "    for (i64 k = 0; k < n; k++) to[k] = from[k]; \\\n"                                                    \
  "  } while (0)\n"

#define ZERO_UNDER(directive)                                                                                \
  "#define ZERO(T, target) do { \\\n"                                                                        \
  "    T *to = target.data; \\\n"                                                                            \
  "    const i64 n = target.cells; \\\n"                                                                     \
  "    _Pragma(\"" directive "\") \\\n"                                                                      \
  "    for (i64 k = 0; k < n; k++) to[k] = 0; \\\n"                                                          \
  "  } while (0)\n"

#define NEW_MEMORY_UNDER(directive)                                                                          \
  "static char *new_memory(i64 bytes) {\n"                                                                   \
  "  char *data = malloc(bytes);\n"                                                                          \
  "  if (!data) return 0;\n"                                                                                 \
  "  #pragma " directive "\n"                                                                                \
  "  return data;\n"                                                                                         \
  "}\n"

#define FREE_MEMORY_UNDER(directive)                                                                         \
  "static void free_memory(char *data, i64 bytes) {\n"                                                       \
  "  #pragma " directive "\n"                                                                                \
  "  free(data);\n"                                                                                          \
  "}\n"

#define TEAMS "omp target teams distribute parallel for simd "

static const Piece pieces[] = {
    // ---- Fields
    {"field", ANYWHERE, "typedef struct { void *data; i64 cells, bytes, extent[8], stride[8]; } field;\n"},
    {"times", ANYWHERE,
     "// A product of sizes: none counts as negative, and one too large for any memory stays so.\n"
     "static i64 times(i64 a, i64 b) {\n"
     "  const i64 huge = 1LL << 60;\n"
     "  return a <= 0 || b <= 0 ? 0 : a > huge / b ? huge : a * b;\n"
     "}\n"},
    {"lay_out", ANYWHERE,
     "// `order` lists the axes, fastest first.\n"
     "static void lay_out(field *f, const char *order) {\n"
     "  for (f->cells = 1; *order; order++) {\n"
     "    const int axis = *order - '0';\n"
     "    f->stride[axis] = f->cells;\n"
     "    f->extent[axis] = times(f->extent[axis], 1);\n"
     "    f->cells = times(f->cells, f->extent[axis]);\n"
     "  }\n"
     "}\n"},
    {"callers_field", ANYWHERE,
     "static field callers_field(const void *data, i64 cell_bytes, const int64_t *extent, const char *order) "
     "{\n"
     "  field f = {(void *)data};\n"
     "  for (int axis = 0; order[axis]; axis++) f.extent[axis] = extent[axis];\n"
     "  lay_out(&f, order);\n"
     "  f.bytes = times(f.cells, cell_bytes);\n"
     "  return f;\n"
     "}\n"},
    {"overlap", ANYWHERE,
     "static bool overlap(const field *a, const field *b) {\n"
     "  const uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;\n"
     "  return a->bytes && b->bytes && first < second + b->bytes && second < first + a->bytes;\n"
     "}\n"},
    {"overlap_in_part", ANYWHERE,
     "// A data region cannot hold two such.\n"
     "static bool overlap_in_part(const field *a, const field *b) {\n"
     "  return overlap(a, b) && (a->data != b->data || a->bytes != b->bytes);\n"
     "}\n"},

    // ---- Each target says how memory comes and goes, and how to fill it
    {"omp_get_max_threads", ON_HOST, "#include <omp.h>\n"},
    {"new_memory", ON_HOST, "static char *new_memory(i64 bytes) { return malloc(bytes); }\n"},
    {"free_memory", ON_HOST, "static void free_memory(char *data, i64 bytes) { (void)bytes, free(data); }\n"},
    {"COPY", ON_HOST, COPY_UNDER("omp parallel for if (n > 20000)")},
    {"ZERO", ON_HOST, ZERO_UNDER("omp parallel for if (n > 20000)")},

    {"new_memory", ON_TARGET, NEW_MEMORY_UNDER("omp target enter data map(alloc: data[0:bytes])")},
    {"free_memory", ON_TARGET, FREE_MEMORY_UNDER("omp target exit data map(delete: data[0:bytes])")},
    {"COPY", ON_TARGET, COPY_UNDER(TEAMS "map(alloc: to[0:n], from[0:n])")},
    {"ZERO", ON_TARGET, ZERO_UNDER(TEAMS "map(alloc: to[0:n])")},

    {"new_memory", ON_ACC, NEW_MEMORY_UNDER("acc enter data create(data[0:bytes])")},
    {"free_memory", ON_ACC, FREE_MEMORY_UNDER("acc exit data delete(data[0:bytes])")},
    {"COPY", ON_ACC, COPY_UNDER("acc parallel loop gang vector present(to[0:n], from[0:n])")},
    {"ZERO", ON_ACC, ZERO_UNDER("acc parallel loop gang vector present(to[0:n])")},

    // A failure of an asynchronous call shows at the next launch or wait.
    {"new_memory", ON_GPU,
     "static char *new_memory(i64 bytes) {\n"
     "  void *data = 0;\n"
     "  if ($MallocAsync(&data, bytes, 0) == $Success) return (char *)data;\n"
     "  (void)$GetLastError();\n"
     "  return 0;\n"
     "}\n"},
    {"free_memory", ON_GPU, "static void free_memory(char *data, i64) { (void)$FreeAsync(data, 0); }\n"},
    {"COPY", ON_GPU,
     "#define COPY(T, to, from) (void)$MemcpyAsync(to.data, from.data, to.bytes, $MemcpyDeviceToDevice, "
     "0)\n"},
    {"ZERO", ON_GPU, "#define ZERO(T, to) (void)$MemsetAsync(to.data, 0, to.bytes, 0)\n"},

    // ---- The memory of one call
    {"block", ANYWHERE,
     "// Scratch memory. `maker` is 0, or names the statement that made a temp of it.\n"
     "typedef struct block { struct block *older; char *data; i64 bytes; int maker; } block;\n"},
    {"kernel_run", DIRECTED, "typedef struct { block *held, *spare; } kernel_run;\n"},
    {"kernel_run", ON_GPU,
     "// What each kernel's weft_link leads to.\n"
     "struct alarm_state { weft_state state; weft_fault_record record; };\n"
     "struct kernel_run { block *held, *spare; alarm_state *alarm; u32 serial; };\n"},
    {"move_block", ANYWHERE,
     "static void move_block(block **from, block **to) {\n"
     "  block *b = *from;\n"
     "  *from = b->older;\n"
     "  b->older = *to;\n"
     "  *to = b;\n"
     "}\n"},
    {"free_blocks", ANYWHERE,
     "static void free_blocks(block **list) {\n"
     "  for (block *b; (b = *list); free(b)) {\n"
     "    *list = b->older;\n"
     "    free_memory(b->data, b->bytes);\n"
     "  }\n"
     "}\n"},
    {"add_spare", ANYWHERE,
     "// It takes the place of those that were of no use.\n"
     "static bool add_spare(kernel_run *run, i64 bytes) {\n"
     "  free_blocks(&run->spare);\n"
     "  const block made = {0, new_memory(bytes), bytes, 0};\n"
     "  if (!made.data) return false;\n"
     "  if ((run->spare = (block *)malloc(sizeof made))) *run->spare = made;\n"
     "  else free_memory(made.data, bytes);\n"
     "  return run->spare != 0;\n"
     "}\n"},
    {"acquire", ANYWHERE,
     "// Gives the field memory, if it can the smallest that an earlier loop has released.\n"
     "static bool acquire(kernel_run *run, field *f, i64 cell_bytes, int maker) {\n"
     "  f->bytes = times(f->cells, cell_bytes);\n"
     "  block **best = 0;\n"
     "  for (block **link = &run->spare; *link; link = &(*link)->older)\n"
     "    if ((*link)->bytes > f->bytes && (!best || (*link)->bytes < (*best)->bytes)) best = link;\n"
     "  if (!best && !add_spare(run, f->bytes / 8 * 8 + 8)) return false;\n"
     "  move_block(best ? best : &run->spare, &run->held);\n"
     "  run->held->maker = maker;\n"
     "  f->data = run->held->data;\n"
     "  return true;\n"
     "}\n"},
    {"release_since", ANYWHERE,
     "static void release_since(kernel_run *run, const block *mark) {\n"
     "  while (run->held != mark) move_block(&run->held, &run->spare);\n"
     "}\n"},
    {"release_temp", ANYWHERE,
     "static void release_temp(kernel_run *run, const void *data) {\n"
     "  block **link = &run->held;\n"
     "  while (*link && (*link)->data != data) link = &(*link)->older;\n"
     "  if (*link) move_block(link, &run->spare);\n"
     "}\n"},
    {"release_others", ANYWHERE,
     "static void release_others(kernel_run *run, int maker, const void *const *kept, int count) {\n"
     "  for (block **link = &run->held; *link;) {\n"
     "    bool stays = (*link)->maker != maker;\n"
     "    for (int k = 0; k < count; k++) stays |= (*link)->data == kept[k];\n"
     "    if (stays) link = &(*link)->older;\n"
     "    else move_block(link, &run->spare);\n"
     "  }\n"
     "}\n"},

    // ---- Launches
    {"divisor", ON_GPU,
     "static weft_divisor divisor(i64 by) {\n"
     "  u32 shift = 0;\n"
     "  while ((by - 1) >> shift) shift++;\n"
     "  const u64 magic = (((unsigned __int128)1 << (63 + shift)) + by - 1) / by;\n"
     "  return {by, magic, (u32)((magic - 1) >> 32) + 1, shift};\n"
     "}\n"},
    {"cut_tiles", ON_GPU,
     "// Divides the iterations among blocks of up to 256 threads, each of which takes `rows` along one "
     "axis.\n"
     "struct tiling { weft_axis axes[8]; i64 tiles; u32 blocks, threads; };\n"
     "static tiling cut_tiles(int rank, const i64 *count, int row_axis, int rows, i64 most_blocks) {\n"
     "  tiling t = {{}, 1, 1, rank ? 256u : 1u};\n"
     "  for (i64 axis = 0, room = 256; axis < rank; axis++) {\n"
     "    const i64 length = count[axis] > 0 ? (count[axis] - 1) / (axis == row_axis ? rows : 1) + 1 : 1;\n"
     "    const i64 widest = axis == 0 && rank > 1 ? 64 : room;\n"
     "    const u32 width = length < widest ? length : widest;\n"
     "    const i64 tiles = (length - 1) / width + 1;\n"
     "    t.axes[axis] = {divisor(tiles), divisor(width), width * (axis == row_axis ? rows : 1)};\n"
     "    t.tiles = count[axis] > 0 ? times(t.tiles, tiles) : 0;\n"
     "    room /= width;\n"
     "  }\n"
     "  t.blocks = t.tiles < 1 ? 1 : t.tiles < most_blocks ? t.tiles : most_blocks;\n"
     "  return t;\n"
     "}\n"},
    {"make_bins", ON_GPU,
     "static weft_bins make_bins(i64 cells, u32 *words) {\n"
     "  const weft_bins bins = {0, *words + cells <= 4096 ? (u32)cells : 0, 1, *words};\n"
     "  *words += bins.cells;\n"
     "  return bins;\n"
     "}\n"},
    {"next_link", ON_GPU,
     "static weft_link next_link(kernel_run *run, uintptr_t first_message) {\n"
     "  if (!++run->serial) run->serial = 1;\n"
     "  return {&run->alarm->state, (const void *)first_message, run->serial, 1};\n"
     "}\n"},
    {"launch_status", ON_GPU,
     "static int launch_status() { return $GetLastError() == $Success ? 0 : DEVICE_FAILED; }\n"},
    {"fault_so_far", ON_GPU,
     "// Waits, and gives the first fault of any kernel.\n"
     "static int fault_so_far(kernel_run *run) {\n"
     "  weft_fault_record record;\n"
     "  if ($Memcpy(&record, &run->alarm->record, sizeof record, $MemcpyDeviceToHost) != $Success)\n"
     "    return DEVICE_FAILED;\n"
     "  return record.fault ? (uintptr_t)record.sites + record.fault : 0;\n"
     "}\n"},
    {"collect", ON_GPU,
     "static int collect(kernel_run *run, u64 *halves, const field *results) {\n"
     "  if ($Memcpy(halves, results->data, results->bytes, $MemcpyDeviceToHost) != $Success)\n"
     "    return DEVICE_FAILED;\n"
     "  return fault_so_far(run);\n"
     "}\n"},
    {"join_halves", ON_GPU,
     "template <class T> static void join_halves(T *result, const u64 *halves) {\n"
     "  const u64 word = halves[1] << 32 | (u32)halves[0];\n"
     "  memcpy(result, &word, sizeof *result);\n"
     "}\n"},

    // ---- The two ends of a call
    {"begin_run", ON_GPU,
     "static int begin_run(kernel_run *run) {\n"
     "  field memory = {0, 1};\n"
     "  if (!acquire(run, &memory, sizeof(alarm_state), 0))\n"
     "    return $Free(0) == $Success ? NO_MEMORY : DEVICE_FAILED;\n"
     "  run->alarm = (alarm_state *)memory.data;\n"
     "  const alarm_state calm = {{0, 0, &run->alarm->record}, {}};\n"
     "  return $Memcpy(run->alarm, &calm, sizeof calm, $MemcpyHostToDevice) == $Success ? 0 : "
     "DEVICE_FAILED;\n"
     "}\n"},
    {"end_run", ON_GPU,
     "static int end_run(kernel_run *run, int status) {\n"
     "  const int earlier = run->alarm ? fault_so_far(run) : 0;\n"
     "  free_blocks(&run->held);\n"
     "  free_blocks(&run->spare);\n"
     "  return earlier ? earlier : status;\n"
     "}\n"},
    {"end_run", DIRECTED,
     "static int end_run(kernel_run *run, int status) {\n"
     "  free_blocks(&run->held);\n"
     "  free_blocks(&run->spare);\n"
     "  return status;\n"
     "}\n"},
};

static const char opening[] = "#include <stdint.h>\n"
                              "#include <stdlib.h>\n"
                              "#include <string.h>\n\n"
                              "enum { NO_MEMORY = 1, OVERLAP, DEVICE_FAILED };\n";

void export_support(Exporter *e) {
  Source *s = e->source;
  const char *code = s->text.data, *chosen = "", *platform = s->dialect == DIALECT_CUDA ? "cuda" : "hip";
  for (const Piece *piece = pieces + COUNT_OF(pieces); piece-- > pieces;)
    if ((piece->dialects >> s->dialect & 1) &&
        (prelude_mentions(code, piece->name) || prelude_mentions(chosen, piece->name)))
      chosen = text_format(e->arena, "\n%s%s", prelude_instantiate(e->arena, piece->text, platform), chosen);

  bool on_gpu = dialect_is_gpu(s->dialect);
  s->text = text_new(e->arena);
  if (on_gpu)
    source_line(s, "#if !defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)\n#define WITH_HOST_CODE");
  text_printf(&s->text, "%s%s%s\n// ---- The kernel %s\n\n%s", opening, chosen, on_gpu ? "#endif\n" : "",
              e->request->name, code);
}
