// The library of generated code. A helper may use only those above it.
#include "codegen/gpu/prelude.h"

#include "schedule/promise.h"

#include <assert.h>
#include <string.h>

enum {
  CUDA = 1 << DIALECT_CUDA,
  HIP = 1 << DIALECT_HIP,
  OPENMP = 1 << DIALECT_OPENMP | 1 << DIALECT_OPENMP_TARGET,
  OPENACC = 1 << DIALECT_OPENACC,
  GPU = CUDA | HIP,
  PLAIN_C = OPENMP | OPENACC,
  ALL = GPU | PLAIN_C,
};

// With `types`, there is one helper for each, and $ stands for it.
typedef struct {
  int dialects;
  const char *name;
  const char *types[6];
  const char *text;
} Helper;

// clang-format off
#define CAPTURED(model, name, assignment) \
  "HELPER $ atomic_" name "_$($ *cell, $ x) {\n" \
  "  $ old;\n" \
  "  #pragma " model " atomic capture\n" \
  "  { old = *cell; *cell " assignment " x; }\n" \
  "  return old;\n" \
  "}\n"

// OpenACC has no directive for this, so it takes the builtins of GCC and Clang.
#define COMPARED(name, improves) \
  "HELPER $ atomic_" name "_$($ *cell, $ x) {\n" \
  "  $ old;\n" \
  "  __atomic_load(cell, &old, __ATOMIC_RELAXED);\n" \
  "  while (" improves " && !__atomic_compare_exchange(cell, &old, &x, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}\n" \
  "  return old;\n" \
  "}\n"

static const Helper helpers[] = {
  // ---- Numbers
  {ALL, "$_to_bits", {"f64", "f32"},
   "PURE u64 $_to_bits($ x) { union { u64 bits; $ x; } word = {0}; word.x = x; return word.bits; }\n"},
  {ALL, "$_from_bits", {"f64", "f32"},
   "PURE $ $_from_bits(u64 bits) { union { u64 bits; $ x; } word = {bits}; return word.x; }\n"},
  {ALL, "wrapping_add", {0}, "PURE i64 wrapping_add(i64 a, i64 b) { return (u64)a + b; }\n"},
  {ALL, "wrapping_sub", {0}, "PURE i64 wrapping_sub(i64 a, i64 b) { return (u64)a - b; }\n"},
  {ALL, "wrapping_mul", {0}, "PURE i64 wrapping_mul(i64 a, i64 b) { return (u64)a * b; }\n"},
  {ALL, "wrapping_abs", {0}, "PURE i64 wrapping_abs(i64 a) { return a < 0 ? wrapping_sub(0, a) : a; }\n"},
  {ALL, "shift_left", {0}, "PURE i64 shift_left(i64 a, i64 b) { return (u64)a << (b & 63); }\n"},
  {ALL, "shift_right", {0}, "PURE i64 shift_right(i64 a, i64 b) { return (u64)a >> (b & 63); }\n"},
  {ALL, "min_$", {"f64", "f32", "i64"}, "PURE $ min_$($ a, $ b) { return b < a ? b : a; }\n"},
  {ALL, "max_$", {"f64", "f32", "i64"}, "PURE $ max_$($ a, $ b) { return a < b ? b : a; }\n"},
  {ALL, "floor_div", {0},
   "PURE i64 floor_div(i64 a, i64 b) {\n"
   "  if (b == 0 || b == -1) return wrapping_mul(a, b);\n"
   "  return a / b - (a % b != 0 && (a ^ b) < 0);\n"
   "}\n"},
  {ALL, "floor_mod", {0},
   "PURE i64 floor_mod(i64 a, i64 b) {\n"
   "  if (b == 0 || b == -1) return 0;\n"
   "  const i64 rest = a % b;\n"
   "  return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;\n"
   "}\n"},
  {ALL, "wrap_index", {0},
   "PURE i64 wrap_index(i64 i, i64 n) {\n"
   "  const i64 near = i < 0 ? wrapping_add(i, n) : i >= n ? wrapping_sub(i, n) : i;\n"
   "  return (u64)near < (u64)n ? near : floor_mod(i, n);\n"
   "}\n"},
  {CUDA, "divide", {0},
   "// Correctly rounded, by the steps that the compiler would take for `/`. Written out, the reciprocal is shared\n"
   "// among divisions and leaves loops, and a zero on top, as in a fluid at rest, avoids the slow way.\n"
   "static __device__ __noinline__ f64 divide_slowly(f64 a, f64 b) { return a / b; }\n"
   "HELPER f64 divide(f64 a, f64 b) {\n"
   "#ifdef __CUDA_ARCH__\n"
   "  f64 r;\n"
   "  asm(\"rcp.approx.ftz.f64 %0, %1;\" : \"=d\"(r) : \"d\"(b));\n"
   "  r = __hiloint2double(__double2hiint(r), 1);\n"
   "  const f64 error = fma(-b, r, 1.0);\n"
   "  r = fma(r, fma(error, error, error), r);\n"
   "  r = fma(r, fma(-b, r, 1.0), r);\n"
   "  const f64 rough = a * r, quotient = fma(r, fma(-b, rough, a), rough);\n"
   "  const auto top = [](f64 x) { return __int_as_float(__double2hiint(x)); }; // orders as x does\n"
   "  if (__builtin_expect(!(fabsf(top(a)) < 0x1.cp-121f) & fabsf(fmaf(0, top(b), top(quotient))) > 0x1p-129f, 1)) return quotient;\n"
   "  if (a == 0 && rough == 0) return rough;\n"
   "#endif\n"
   "  return divide_slowly(a, b);\n"
   "}\n"},
  {CUDA, "rsqrt_normal_f64", {0},
   "// For any x but a subnormal one. Unlike the library's it has no branch, so several can overlap.\n"
   "HELPER f64 rsqrt_normal_f64(f64 x) {\n"
   "#ifdef __CUDA_ARCH__\n"
   "  f64 y;\n"
   "  asm(\"rsqrt.approx.ftz.f64 %0, %1;\" : \"=d\"(y) : \"d\"(x));\n"
   "  const f64 error = fma(x, -(y * y), 1.0), better = fma(fma(error, 0.375, 0.5), y * error, y);\n"
   "  return fabsf(__int_as_float(__double2hiint(error))) < 1 ? better : y; // the error is NaN at 0 and infinity\n"
   "#else\n"
   "  return rsqrt(x);\n"
   "#endif\n"
   "}\n"},
  {CUDA, "rsqrt_normal_f32", {0},
   "HELPER f32 rsqrt_normal_f32(f32 x) {\n"
   "#ifdef __CUDA_ARCH__\n"
   "  asm(\"rsqrt.approx.ftz.f32 %0, %0;\" : \"+f\"(x));\n"
   "  return x;\n"
   "#else\n"
   "  return rsqrtf(x);\n"
   "#endif\n"
   "}\n"},
  {CUDA, "rsqrt_f64", {0},
   "HELPER f64 rsqrt_f64(f64 x) {\n"
   "  const bool tiny = !(f64_to_bits(x) >> 52 & 0x7ff);\n"
   "  const f64 y = rsqrt_normal_f64(tiny ? x * 0x1p54 : x);\n"
   "  return tiny ? y * 0x1p27 : y;\n"
   "}\n"},
  {HIP, "rsqrt_f64", {0}, "HELPER f64 rsqrt_f64(f64 x) { return rsqrt(x); }\n"},
  {GPU, "rsqrt_f32", {0}, "HELPER f32 rsqrt_f32(f32 x) { return rsqrtf(x); }\n"},
  {PLAIN_C, "rsqrt_f64", {0}, "PURE f64 rsqrt_f64(f64 x) { return 1 / sqrt(x); }\n"},
  {PLAIN_C, "rsqrt_f32", {0}, "PURE f32 rsqrt_f32(f32 x) { return 1 / sqrtf(x); }\n"},
  {ALL, "sum_fits_$", {"i32", "u8"},
   "PURE bool sum_fits_$(i64 a, i64 b) { return wrapping_add(a, b) == ($)wrapping_add(a, b); }\n"},

  // ---- Faults (abi.h)
  {GPU, "weft_link", {0},
   "struct weft_fault_record { const void *sites; i64 fault; u64 details[10]; };\n"
   "struct weft_state { u32 stopped, arrived; volatile weft_fault_record *record; };\n"
   "struct weft_result { volatile u64 halves[2]; };\n"
   "struct weft_link { weft_state *state; const void *sites; u32 serial; unsigned short wary, backwards; weft_result *promises; };\n"},
  {GPU, "weft_stopped", {0},
   "// Has an earlier kernel failed? This one may have been started before that ended.\n"
   "HELPER bool weft_stopped(const weft_link &link) {\n"
   "#if __CUDA_ARCH__ >= 900\n"
   "  asm volatile(\"griddepcontrol.wait;\" : : : \"memory\");\n"
   "#endif\n"
   "  return link.wary && link.state->stopped && link.state->stopped != link.serial;\n"
   "}\n"},
  {GPU, "weft_fault", {0},
   "// Only the first fault is recorded.\n"
   "HELPER void weft_fault(const weft_link &link, int site, const u64 *details, int count) {\n"
   "  if (*(volatile u32 *)&link.state->stopped || atomicCAS(&link.state->stopped, 0u, link.serial)) return;\n"
   "  volatile weft_fault_record *record = link.state->record;\n"
   "  record->sites = link.sites;\n"
   "  for (int i = 0; i < count; i++) record->details[i] = details[i];\n"
   "  __threadfence_system();\n"
   "  record->fault = site + 1;\n"
   "  __threadfence_system();\n"
   "}\n"},

  // ---- Atomics
  {GPU, "atomic_add_$", {"f64", "f32", "i32"},
   "HELPER $ atomic_add_$($ *cell, $ x) { return atomicAdd(cell, x); }\n"},
  {GPU, "atomic_add_i64", {0},
   "HELPER i64 atomic_add_i64(i64 *cell, i64 x) { return atomicAdd((u64 *)cell, (u64)x); }\n"},
  {GPU, "atomic_swap_i64", {0},
   "HELPER i64 atomic_swap_i64(i64 *cell, i64 x) { return atomicExch((u64 *)cell, (u64)x); }\n"},
  {GPU, "update_cell", {0},
   "// Changes a cell by way of the aligned word that holds it. A change that does nothing costs only a load.\n"
   "template <class Word, class Cell, class Change> HELPER Cell update_cell(Cell *cell, Change change) {\n"
   "  const u64 skip = (u64)cell % sizeof(Word);\n"
   "  Word *word = (Word *)((char *)cell - skip);\n"
   "  union { Word word; Cell cell; } old, next;\n"
   "  for (Word seen = *(volatile Word *)word;;) {\n"
   "    old.word = next.word = seen >> 8 * skip;\n"
   "    next.cell = change(old.cell);\n"
   "    const Word expected = seen, flips = (old.word ^ next.word) << 8 * skip;\n"
   "    if (!flips || (seen = atomicCAS(word, expected, expected ^ flips)) == expected) return old.cell;\n"
   "  }\n"
   "}\n"},
  {GPU, "atomic_add_u8", {0},
   "HELPER u8 atomic_add_u8(u8 *cell, u8 x) { return update_cell<u32>(cell, [=](u8 old) { return old + x; }); }\n"},
  {GPU, "atomic_min_u8", {0},
   "HELPER u8 atomic_min_u8(u8 *cell, u8 x) { return update_cell<u32>(cell, [=](u8 old) { return x < old ? x : old; }); }\n"},
  {GPU, "atomic_max_u8", {0},
   "HELPER u8 atomic_max_u8(u8 *cell, u8 x) { return update_cell<u32>(cell, [=](u8 old) { return old < x ? x : old; }); }\n"},
  {GPU, "raise_cell", {0},
   "// Floats order as their bits do: forwards as signed integers if positive, else backwards as unsigned ones.\n"
   "// Most calls change nothing, so a load comes first. It also deals with NaN on either side.\n"
   "template <class Signed, class Unsigned, class T> HELPER T raise_cell(T *cell, T x, bool up) {\n"
   "  union { T value; Signed bits; } old = {*(volatile T *)cell}, offer = {x};\n"
   "  if (!(up ? old.value < x : x < old.value)) return old.value;\n"
   "  const bool is_float = (T)0.5 != 0;\n"
   "  if (!is_float || offer.bits >= 0)\n"
   "    old.bits = up ? atomicMax((Signed *)cell, offer.bits) : atomicMin((Signed *)cell, offer.bits);\n"
   "  else\n"
   "    old.bits = up ? atomicMin((Unsigned *)cell, (Unsigned)offer.bits) : atomicMax((Unsigned *)cell, (Unsigned)offer.bits);\n"
   "  return old.value;\n"
   "}\n"},
  {GPU, "atomic_min_$", {"f32", "i32"},
   "HELPER $ atomic_min_$($ *cell, $ x) { return raise_cell<i32, u32>(cell, x, false); }\n"},
  {GPU, "atomic_max_$", {"f32", "i32"},
   "HELPER $ atomic_max_$($ *cell, $ x) { return raise_cell<i32, u32>(cell, x, true); }\n"},
  {CUDA, "atomic_min_$", {"f64", "i64"},
   "HELPER $ atomic_min_$($ *cell, $ x) { return raise_cell<i64, u64>(cell, x, false); }\n"},
  {CUDA, "atomic_max_$", {"f64", "i64"},
   "HELPER $ atomic_max_$($ *cell, $ x) { return raise_cell<i64, u64>(cell, x, true); }\n"},
  {HIP, "atomic_min_$", {"f64", "i64"},
   "HELPER $ atomic_min_$($ *cell, $ x) { return update_cell<u64>(cell, [=]($ old) { return min_$(old, x); }); }\n"},
  {HIP, "atomic_max_$", {"f64", "i64"},
   "HELPER $ atomic_max_$($ *cell, $ x) { return update_cell<u64>(cell, [=]($ old) { return max_$(old, x); }); }\n"},

  {OPENMP, "atomic_add_$", {"f64", "f32", "i64", "i32", "u8"}, CAPTURED("omp", "add", "+=")},
  {OPENACC, "atomic_add_$", {"f64", "f32", "i64", "i32", "u8"}, CAPTURED("acc", "add", "+=")},
  {OPENMP, "atomic_swap_$", {"i64"}, CAPTURED("omp", "swap", "=")},
  {OPENACC, "atomic_swap_$", {"i64"}, CAPTURED("acc", "swap", "=")},
  {PLAIN_C, "atomic_min_$", {"f64", "f32", "i64", "i32", "u8"}, COMPARED("min", "x < old")},
  {PLAIN_C, "atomic_max_$", {"f64", "f32", "i64", "i32", "u8"}, COMPARED("max", "old < x")},

  // ---- Histograms
  {GPU, "weft_shared", {0}, "extern __shared__ u64 weft_shared[];\n"},
  {GPU, "weft_bins", {0},
   "struct weft_bins { i64 lowest; u32 cells, copies; u64 offset; };\n"
   "template <class T> HELPER T *bin(const weft_bins &bins, u32 cell, u32 copy) {\n"
   "  return (T *)(weft_shared + bins.offset) + cell * bins.copies + (copy & (bins.copies - 1));\n"
   "}\n"
   "template <class T> HELPER void bins_clear(const weft_bins &bins, T nothing) {\n"
   "  for (u32 i = threadIdx.x; i < bins.cells * bins.copies; i += blockDim.x) bin<T>(bins, 0, 0)[i] = nothing;\n"
   "}\n"
   "template <class T> HELPER T bins_total(const weft_bins &bins, u32 cell) {\n"
   "  T total = *bin<T>(bins, cell, threadIdx.x);\n"
   "  for (u32 i = 1; i < bins.copies; i++) total += *bin<T>(bins, cell, threadIdx.x + i);\n"
   "  return total;\n"
   "}\n"},
  {GPU, "bins_add_$", {"f64", "f32"},
   "HELPER void bins_add_$(const weft_bins &bins, i64 at, $ x) {\n"
   "  atomicAdd(bin<$>(bins, at - bins.lowest, threadIdx.x), x);\n"
   "}\n"},
  {GPU, "bins_add_i64", {0},
   "// Shared memory adds only 32 bits natively, and the high half seldom changes.\n"
   "HELPER void bins_add_i64(const weft_bins &bins, i64 at, i64 x) {\n"
   "  u32 *halves = (u32 *)bin<u64>(bins, at - bins.lowest, threadIdx.x);\n"
   "  const u32 low = x, high = (u32)(x >> 32) + (atomicAdd(halves, low) + low < low);\n"
   "  if (high) atomicAdd(halves + 1, high);\n"
   "}\n"},

  // ---- Tiles (abi.h)
  {GPU, "weft_axis", {0},
   "struct weft_divisor { i64 by; u64 magic; u32 narrow_magic, shift; };\n"
   "struct weft_axis { weft_divisor tiles, threads; i64 step; };\n"},
  {GPU, "split", {0},
   "// Each divides `n`, and gives the remainder.\n"
   "HELPER i64 split(i64 &n, const weft_divisor &d) {\n"
   "  const i64 before = n;\n"
   "  n = __umul64hi(2 * (u64)n, d.magic) >> d.shift;\n"
   "  return before - n * d.by;\n"
   "}\n"
   "HELPER u32 split(u32 &n, const weft_divisor &d) {\n"
   "  const u32 before = n;\n"
   "  n = __umulhi(2 * n, d.narrow_magic) >> d.shift;\n"
   "  return before - n * (u32)d.by;\n"
   "}\n"},
  {GPU, "private_line", {0},
   "// The lines of `pitch` neighbouring threads are interleaved, so that their accesses coalesce.\n"
   "template <class T> HELPER T *private_line(T *scratch, i64 cells, u32 pitch) {\n"
   "  const i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x;\n"
   "  return scratch + thread / pitch * pitch * cells + threadIdx.x % pitch;\n"
   "}\n"},
  {GPU, "shared_line", {0},
   "template <class T> HELPER T *shared_line(i64 offset, i64 cells, u32 pitch) {\n"
   "  return (T *)(weft_shared + offset) + threadIdx.x / pitch * pitch * cells + threadIdx.x % pitch;\n"
   "}\n"},

  // ---- Reductions
  {CUDA, "shuffle_down", {0},
   "HELPER u64 shuffle_down(u64 x, int by) { return __shfl_down_sync(~0u, x, by); }\n"},
  {HIP, "shuffle_down", {0}, "HELPER u64 shuffle_down(u64 x, int by) { return __shfl_down(x, by); }\n"},
  {GPU, "to_word", {0},
   "template <class T> HELPER u64 to_word(T x) { union { u64 bits; T x; } word = {0}; word.x = x; return word.bits; }\n"},
  {GPU, "from_word", {0},
   "template <class T> HELPER T from_word(u64 bits) { union { u64 bits; T x; } word = {bits}; return word.x; }\n"},
  {GPU, "reduce_block", {0},
   "// A fixed tree over the block's threads. The first of them gets the answer.\n"
   "template <class T, class Op> HELPER T reduce_block(T x, T identity, Op op) {\n"
   "  __shared__ T of_warp[32];\n"
   "  __syncthreads();\n"
   "  for (int by = warpSize / 2; by; by /= 2) x = op(x, from_word<T>(shuffle_down(to_word(x), by)));\n"
   "  if (threadIdx.x % warpSize == 0) of_warp[threadIdx.x / warpSize] = x;\n"
   "  __syncthreads();\n"
   "  x = threadIdx.x < blockDim.x / warpSize ? of_warp[threadIdx.x] : identity;\n"
   "  for (int by = 16; by; by /= 2) x = op(x, from_word<T>(shuffle_down(to_word(x), by)));\n"
   "  return x;\n"
   "}\n"},
  {GPU, "reduce_grid", {0},
   "template <class T, class Op> HELPER T reduce_grid(const volatile u64 *of_block, T identity, Op op) {\n"
   "  T x = identity;\n"
   "  for (u32 first = threadIdx.x; first < gridDim.x; first += 4 * blockDim.x) {\n"
   "    u64 words[4];\n"
   "    for (u32 k = 0, at = first; k < 4; k++, at += blockDim.x)\n"
   "      words[k] = at < gridDim.x ? of_block[at] : to_word(identity);\n"
   "    for (u32 k = 0; k < 4; k++) x = op(x, from_word<T>(words[k]));\n"
   "  }\n"
   "  return reduce_block(x, identity, op);\n"
   "}\n"},
  {GPU, "arrives_last", {0},
   "// True in one block, once all have come here. It then sees what their first threads have stored.\n"
   "HELPER bool arrives_last(const weft_link &link) {\n"
   "  __shared__ bool last;\n"
   "  __syncthreads();\n"
   "  if (threadIdx.x == 0) {\n"
   "    __threadfence();\n"
   "    last = atomicInc(&link.state->arrived, gridDim.x - 1) == gridDim.x - 1;\n"
   "    if (last) __threadfence();\n"
   "  }\n"
   "  __syncthreads();\n"
   "  return last;\n"
   "}\n"},
  {GPU, "publish", {0},
   "HELPER void publish(weft_result &result, u64 word) {\n"
   "  result.halves[0] = 1ULL << 32 | (u32)word;\n"
   "  result.halves[1] = 1ULL << 32 | word >> 32;\n"
   "}\n"},
  {GPU, "is_promise", {0}, "HELPER bool is_promise(u64 word) { return word >> 32 == 0x7ff5eff7; }\n"},
  {GPU, "redeem", {0},
   "template <class T> HELPER T redeem(const weft_link &link, u64 word) {\n"
   "  if (!is_promise(word)) return from_word<T>(word);\n"
   "  const u32 *parts = (const u32 *)(link.promises + (u32)word);\n"
   "  return from_word<T>((u64)parts[2] << 32 | parts[0]);\n"
   "}\n"},

  // ---- Fused kernels (fused.h)
  {CUDA, "from_lane_before", {0},
   "template <class T> HELPER T from_lane_before(T x, int by) { return __shfl_up_sync(~0u, x, by); }\n"},
  {CUDA, "from_lane_after", {0},
   "template <class T> HELPER T from_lane_after(T x, int by) { return __shfl_down_sync(~0u, x, by); }\n"},
  {HIP, "from_lane_before", {0},
   "template <class T> HELPER T from_lane_before(T x, int by) { return __shfl_up(x, by); }\n"},
  {HIP, "from_lane_after", {0},
   "template <class T> HELPER T from_lane_after(T x, int by) { return __shfl_down(x, by); }\n"},
  {CUDA, "in_any_lane", {0}, "HELPER bool in_any_lane(bool holds) { return __any_sync(~0u, holds); }\n"},
  {HIP, "in_any_lane", {0}, "HELPER bool in_any_lane(bool holds) { return __any(holds); }\n"},
  {CUDA, "prefetch_line", {0},
   "// A hint: the address need not be valid.\n"
   "HELPER void prefetch_line(const void *at) {\n"
   "#ifdef __CUDA_ARCH__\n"
   "  asm volatile(\"prefetch.global.L2 [%0];\" : : \"l\"(at));\n"
   "#endif\n"
   "}\n"},
  {HIP, "prefetch_line", {0}, "HELPER void prefetch_line(const void *) {}\n"},
  {GPU, "shared_at", {0},
   "extern __shared__ __align__(16) u8 weft_planes[];\n"
   "template <class T> HELPER T *shared_at(i32 offset) { return (T *)(weft_planes + offset); }\n"},
  {GPU, "weft_box", {0},
   "struct weft_box { i32 low[3], high[3]; };\n"
   "struct weft_span { i32 low, high; };\n"
   "HELPER weft_box box_meet(weft_box a, const weft_box &b) {\n"
   "  for (int d = 0; d < 3; d++) a.low[d] = max(a.low[d], b.low[d]), a.high[d] = min(a.high[d], b.high[d]);\n"
   "  return a;\n"
   "}\n"
   "HELPER bool lies_in(const weft_box &box, int d, i32 at) { return (at >= box.low[d]) & (at <= box.high[d]); }\n"
   "// Bit j * W + i says whether cell i of row j lies in the box.\n"
   "template <int W, int H> HELPER u32 patch_mask(const weft_box &box, const i32 (&xs)[W], const i32 (&ys)[H]) {\n"
   "  u32 row = 0, mask = 0;\n"
   "  for (int i = 0; i < W; i++) row |= (u32)lies_in(box, 0, xs[i]) << i;\n"
   "  for (int j = 0; j < H; j++) mask |= lies_in(box, 1, ys[j]) ? row << j * W : 0;\n"
   "  return mask;\n"
   "}\n"
   "template <int W, int H> HELPER u32 patch_mask(const weft_box &box, i32 x, i32 y) {\n"
   "  i32 xs[W], ys[H];\n"
   "  for (int i = 0; i < W; i++) xs[i] = x + i;\n"
   "  for (int j = 0; j < H; j++) ys[j] = y + j;\n"
   "  return patch_mask(box, xs, ys);\n"
   "}\n"
   "HELPER u32 on_plane(const weft_box &box, u32 mask, i32 z) { return lies_in(box, 2, z) ? mask : 0; }\n"
   "HELPER weft_span planes_inside(const weft_box &box, const weft_box &tile) {\n"
   "  for (int d = 0; d < 2; d++)\n"
   "    if (tile.low[d] < box.low[d] || tile.high[d] > box.high[d]) return {1, 0};\n"
   "  return {box.low[2], box.high[2]};\n"
   "}\n"},
  {GPU, "pack_meets", {0},
   "template <int N> HELPER bool pack_meets(const weft_box &box, i32 x, i32 y, i32 z) {\n"
   "  return (x + N > box.low[0]) & (x <= box.high[0]) & lies_in(box, 1, y) & lies_in(box, 2, z);\n"
   "}\n"},
  {GPU, "avoid_box", {0},
   "// Keeps the planes on whichever side of the box has more of the tile.\n"
   "HELPER void avoid_box(weft_span &planes, const weft_box &box, const weft_box &tile) {\n"
   "  for (int d = 0; d < 2; d++)\n"
   "    if (tile.high[d] < box.low[d] || tile.low[d] > box.high[d]) return;\n"
   "  if (box.low[2] - tile.low[2] > tile.high[2] - box.high[2])\n"
   "    planes.high = min(planes.high, box.low[2] - 1);\n"
   "  else\n"
   "    planes.low = max(planes.low, box.high[2] + 1);\n"
   "}\n"},
  {GPU, "in_period", {0},
   "HELPER i32 in_period(const weft_box &period, int d, i32 at) {\n"
   "  const i32 length = period.high[d] - period.low[d] + 1;\n"
   "  if (lies_in(period, d, at)) return at;\n"
   "  const i32 rest = (at - period.low[d]) % length;\n"
   "  return period.low[d] + (rest < 0 ? rest + length : rest);\n"
   "}\n"},
  {GPU, "weft_pack", {0}, "template <class T, int N> struct __align__(sizeof(T) * N) weft_pack { T at[N]; };\n"},
  {GPU, "load_pack", {0},
   "template <int N, class T, class Cell> HELPER void load_pack(T *to, const Cell *from) {\n"
   "  const weft_pack<Cell, N> pack = *(const weft_pack<Cell, N> *)from;\n"
   "  for (int i = 0; i < N; i++) to[i] = pack.at[i];\n"
   "}\n"},
  {GPU, "store_pack", {0},
   "template <int N, class T, class Cell> HELPER void store_pack(Cell *to, const T *from) {\n"
   "  weft_pack<Cell, N> pack;\n"
   "  for (int i = 0; i < N; i++) pack.at[i] = from[i];\n"
   "  *(weft_pack<Cell, N> *)to = pack;\n"
   "}\n"},
  {GPU, "store_some", {0},
   "template <int N, class T, class Cell> HELPER void store_some(Cell *to, const T *from, u32 mask) {\n"
   "  const bool whole = (~mask & ((1u << N) - 1)) == 0;\n"
   "  if (whole) store_pack<N>(to, from);\n"
   "  for (int i = 0; i < N && N > 1; i++)\n"
   "    if (!whole & mask >> i) to[i] = from[i];\n"
   "}\n"},
  {GPU, "age_ring", {0},
   "template <class T, int N, int H, int W> HELPER void age_ring(T (&ring)[N][H][W]) {\n"
   "#pragma unroll\n"
   "  for (int k = (N - 1) * H * W - 1; k >= 0; k--) ring[k / (H * W) + 1][k / W % H][k % W] = ring[k / (H * W)][k / W % H][k % W];\n"
   "}\n"},
};
// clang-format on
static_assert(PROMISE_TAG == 0x7ff5eff7, "is_promise spells it out");

// Host code may call a PURE helper too.
#define C_HEADERS "#include <math.h>\n#include <stdbool.h>\n#define PURE HELPER\n"
static const char *const openings[] = {
    [DIALECT_CUDA] = "#define HELPER static __device__ __forceinline__\n"
                     "#define PURE static __host__ __device__ __forceinline__\n",
    [DIALECT_HIP] = "#ifndef __HIPCC_RTC__\n#include <hip/hip_runtime.h>\n#endif\n"
                    "#define HELPER static __device__ inline __attribute__((always_inline))\n"
                    "#define PURE __host__ HELPER\n",
    [DIALECT_OPENMP] = C_HEADERS "#define HELPER static inline\n",
    [DIALECT_OPENMP_TARGET] = C_HEADERS "#define HELPER static inline\n",
    [DIALECT_OPENACC] = C_HEADERS "#define HELPER _Pragma(\"acc routine seq\") static inline\n",
};

static const char types[] = "typedef double f64;\n"
                            "typedef float f32;\n"
                            "typedef long long i64;\n"
                            "typedef unsigned long long u64;\n"
                            "typedef int i32;\n"
                            "typedef unsigned u32;\n"
                            "typedef unsigned char u8;\n\n";

const char *prelude_instantiate(Arena *arena, const char *pattern, const char *word) {
  if (!strchr(pattern, '$')) return pattern;
  Text text = text_new(arena);
  for (const char *mark; (mark = strchr(pattern, '$')); pattern = mark + 1)
    text_printf(&text, "%.*s%s", (int)(mark - pattern), pattern, word);
  text_printf(&text, "%s", pattern);
  return text.data;
}

static bool continues_name(char c) {
  return c == '_' || (c >= '0' && c <= '9') || ((c | ' ') >= 'a' && (c | ' ') <= 'z');
}

bool prelude_mentions(const char *code, const char *name) {
  for (const char *at = code; (at = strstr(at, name)); at++)
    if ((at == code || !continues_name(at[-1])) && !continues_name(at[strlen(name)])) return true;
  return false;
}

void prelude_print(Text *out, Dialect dialect, const char *code) {
  const char *chosen = "";
  for (int i = COUNT_OF(helpers) - 1; i >= 0; i--) {
    const Helper *helper = &helpers[i];
    for (int k = 0; (helper->dialects >> dialect & 1) && (k == 0 || helper->types[k]); k++) {
      const char *name = prelude_instantiate(out->arena, helper->name, helper->types[k]);
      if (prelude_mentions(code, name) || prelude_mentions(chosen, name))
        chosen = text_format(out->arena, "%s%s",
                             prelude_instantiate(out->arena, helper->text, helper->types[k]), chosen);
    }
  }
  text_printf(out, "%s%s%s\n", openings[dialect], types, chosen);
}
