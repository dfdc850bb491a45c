// The little runtime at the head of an exported file: fields, memory, and on a GPU tiles and faults.
#include "codegen/gpu/prelude.h"
#include "export/exporter.h"

static const char common_types[] =
    "#include <stdint.h>\n"
    "#include <stdlib.h>\n"
    "#include <string.h>\n"
    "enum { NO_MEMORY = 1, OVERLAP, DEVICE_FAILED };\n"
    "typedef struct { void *data; i64 cells, bytes, extent[8], stride[8]; } field;\n"
    "typedef struct block { struct block *older; char *data; i64 bytes; int maker; } block;\n";

// ---- Each target says how memory comes and goes, and how to fill it

#define CELL_LOOPS(copying, zeroing)                                                                         \
  "#define COPY(T, target, source) do { T *to = target.data; const T *from = source.data; \\\n"              \
  "  const i64 n = target.cells; _Pragma(\"" copying                                                         \
  "\") for (i64 k = 0; k < n; k++) to[k] = from[k]; } while (0)\n"                                           \
  "#define ZERO(T, target) do { T *to = target.data; \\\n"                                                   \
  "  const i64 n = target.cells; _Pragma(\"" zeroing                                                         \
  "\") for (i64 k = 0; k < n; k++) to[k] = 0; } while (0)\n"

#define HOST_MEMORY(entering, leaving)                                                                       \
  "typedef struct { block *held; } kernel_run;\n"                                                            \
  "static inline char *new_memory(i64 bytes) {\n"                                                            \
  "  char *data = malloc(bytes);\n"                                                                          \
  "  if (!data) return 0;\n" entering "  return data;\n"                                                     \
  "}\n"                                                                                                      \
  "static inline void free_memory(char *data, i64 bytes) {\n" leaving "  free(data);\n"                      \
  "}\n"

static const char openmp_memory[] = "#include <omp.h>\n" HOST_MEMORY("", "  (void)bytes;\n")
    CELL_LOOPS("omp parallel for if (n > 20000)", "omp parallel for if (n > 20000)");

static const char target_memory[] = HOST_MEMORY("  #pragma omp target enter data map(alloc: data[0:bytes])\n",
                                                "  #pragma omp target exit data map(delete: data[0:bytes])\n")
    CELL_LOOPS("omp target teams distribute parallel for simd map(alloc: to[0:n], from[0:n])",
               "omp target teams distribute parallel for simd map(alloc: to[0:n])");

static const char openacc_memory[] = HOST_MEMORY("  #pragma acc enter data create(data[0:bytes])\n",
                                                 "  #pragma acc exit data delete(data[0:bytes])\n")
    CELL_LOOPS("acc parallel loop gang vector present(to[0:n], from[0:n])",
               "acc parallel loop gang vector present(to[0:n])");

// $ is "cuda" or "hip". A failure of an asynchronous call shows at the next launch or wait.
static const char gpu_memory[] =
    "struct alarm_state { weft_state state; weft_fault_record record; };\n"
    "struct kernel_run { block *held; alarm_state *alarm; u32 serial; };\n"
    "static inline char *new_memory(i64 bytes) {\n"
    "  void *data = 0;\n"
    "  if ($MallocAsync(&data, bytes, 0) == $Success) return (char *)data;\n"
    "  (void)$GetLastError();\n"
    "  return 0;\n"
    "}\n"
    "static inline void free_memory(char *data, i64) { (void)$FreeAsync(data, 0); }\n"
    "#define COPY(T, to, from) (void)$MemcpyAsync(to.data, from.data, to.bytes, $MemcpyDeviceToDevice, 0)\n"
    "#define ZERO(T, to) (void)$MemsetAsync(to.data, 0, to.bytes, 0)\n";

// ---- What follows from that

static const char common_functions[] =
    "// A product of sizes: none counts as negative, and one too large for any memory stays so.\n"
    "static inline i64 times(i64 a, i64 b) {\n"
    "  const i64 huge = 1LL << 60;\n"
    "  return a <= 0 || b <= 0 ? 0 : a > huge / b ? huge : a * b;\n"
    "}\n"
    "// `order` lists the axes, fastest first.\n"
    "static inline void lay_out(field *f, const char *order) {\n"
    "  for (f->cells = 1; *order; order++) {\n"
    "    const int axis = *order - '0';\n"
    "    f->stride[axis] = f->cells;\n"
    "    f->extent[axis] = times(f->extent[axis], 1);\n"
    "    f->cells = times(f->cells, f->extent[axis]);\n"
    "  }\n"
    "}\n"
    "static inline bool overlap(const field *a, const field *b) {\n"
    "  const uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;\n"
    "  return a->bytes && b->bytes && first < second + b->bytes && second < first + a->bytes;\n"
    "}\n"
    "static inline bool acquire(kernel_run *run, field *f, i64 cell_bytes, int maker) {\n"
    "  f->bytes = times(f->cells, cell_bytes);\n"
    "  const block wanted = {run->held, 0, f->bytes / 8 * 8 + 8, maker};\n"
    "  block *b = (block *)malloc(sizeof *b);\n"
    "  if (b) *b = wanted;\n"
    "  if (b && (f->data = b->data = new_memory(b->bytes))) return (run->held = b) != 0;\n"
    "  free(b);\n"
    "  return false;\n"
    "}\n"
    "static inline void unlink_block(block **link) {\n"
    "  block *b = *link;\n"
    "  *link = b->older;\n"
    "  free_memory(b->data, b->bytes);\n"
    "  free(b);\n"
    "}\n"
    "static inline void release_since(kernel_run *run, const block *mark) {\n"
    "  while (run->held != mark) unlink_block(&run->held);\n"
    "}\n"
    "static inline void release(kernel_run *run, const void *data) {\n"
    "  block **link = &run->held;\n"
    "  while (*link && (*link)->data != data) link = &(*link)->older;\n"
    "  if (*link) unlink_block(link);\n"
    "}\n"
    "static inline void release_others(kernel_run *run, int maker, const void *const *kept, int count) {\n"
    "  for (block **link = &run->held; *link;) {\n"
    "    bool stays = (*link)->maker != maker;\n"
    "    for (int k = 0; k < count; k++) stays |= (*link)->data == kept[k];\n"
    "    if (stays) link = &(*link)->older; else unlink_block(link);\n"
    "  }\n"
    "}\n";

static const char host_ends[] =
    "static inline int begin(kernel_run *run) { return run->held = 0, 0; }\n"
    "static inline int end(kernel_run *run, int status) { return release_since(run, 0), status; }\n";

static const char gpu_functions[] =
    "static inline weft_divisor divisor(i64 by) {\n"
    "  u32 shift = 0;\n"
    "  while ((by - 1) >> shift) shift++;\n"
    "  const u64 magic = (((unsigned __int128)1 << (63 + shift)) + by - 1) / by;\n"
    "  return {by, magic, (u32)((magic - 1) >> 32) + 1, shift};\n"
    "}\n"
    "struct tiling { weft_axis axes[8]; i64 tiles; u32 blocks, threads; };\n"
    "static inline tiling cut_tiles(int rank, const i64 *count, int row_axis, int rows, i64 most_blocks) {\n"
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
    "}\n"
    "static inline weft_bins make_bins(i64 cells, u32 *words) {\n"
    "  const weft_bins bins = {0, *words + cells <= 4096 ? (u32)cells : 0, 1, *words};\n"
    "  *words += bins.cells;\n"
    "  return bins;\n"
    "}\n"
    "static inline weft_link next_link(kernel_run *run, uintptr_t first_message) {\n"
    "  if (!++run->serial) run->serial = 1;\n"
    "  return {&run->alarm->state, (const void *)first_message, run->serial, 1};\n"
    "}\n"
    "static inline int launched() { return $GetLastError() == $Success ? 0 : DEVICE_FAILED; }\n"
    "// Waits, and gives the first fault of any kernel.\n"
    "static inline int fault_so_far(kernel_run *run) {\n"
    "  weft_fault_record record;\n"
    "  if ($Memcpy(&record, &run->alarm->record, sizeof record, $MemcpyDeviceToHost) != $Success) return "
    "DEVICE_FAILED;\n"
    "  return record.fault ? (uintptr_t)record.sites + record.fault : 0;\n"
    "}\n"
    "static inline int collect(kernel_run *run, u64 *halves, const field *results) {\n"
    "  if ($Memcpy(halves, results->data, results->bytes, $MemcpyDeviceToHost) != $Success) return "
    "DEVICE_FAILED;\n"
    "  return fault_so_far(run);\n"
    "}\n"
    "template <class T> static inline void join(T *result, const u64 *halves) {\n"
    "  const u64 word = halves[1] << 32 | (u32)halves[0];\n"
    "  memcpy(result, &word, sizeof *result);\n"
    "}\n"
    "static inline int begin(kernel_run *run) {\n"
    "  *run = {};\n"
    "  field memory = {0, 1};\n"
    "  if (!acquire(run, &memory, sizeof(alarm_state), 0)) return $Free(0) == $Success ? NO_MEMORY : "
    "DEVICE_FAILED;\n"
    "  run->alarm = (alarm_state *)memory.data;\n"
    "  const alarm_state calm = {{0, 0, &run->alarm->record}, {}};\n"
    "  return $Memcpy(run->alarm, &calm, sizeof calm, $MemcpyHostToDevice) == $Success ? 0 : DEVICE_FAILED;\n"
    "}\n"
    "static inline int end(kernel_run *run, int status) {\n"
    "  const int earlier = run->alarm ? fault_so_far(run) : 0;\n"
    "  release_since(run, 0);\n"
    "  return earlier ? earlier : status;\n"
    "}\n";

void export_support(Exporter *e) {
  Source *s = e->source;
  if (!dialect_is_gpu(s->dialect)) {
    const char *memory = s->dialect == DIALECT_OPENMP    ? openmp_memory
                         : s->dialect == DIALECT_OPENACC ? openacc_memory
                                                         : target_memory;
    source_line(s, "%s%s%s%s", common_types, memory, common_functions, host_ends);
    return;
  }
  const char *platform = s->dialect == DIALECT_CUDA ? "cuda" : "hip";
  source_line(s, "#if !defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)\n#define WITH_HOST_CODE");
  source_line(s, "%s%s%s%s#endif\n", common_types, prelude_instantiate(e->arena, gpu_memory, platform),
              common_functions, prelude_instantiate(e->arena, gpu_functions, platform));
}
