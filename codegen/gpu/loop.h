// One variant as a GPU kernel.
//
// The box is cut into tiles. A block computes a tile at a time, and its threads fill the tile along the
// fastest axis first. The shapes of tiles and blocks are arguments, so one kernel serves every size.
#pragma once

#include "codegen/gpu/source.h"
#include "passes/passes.h"
#include "schedule/variant.h"

enum { GPU_USUAL_THREADS = 256, GPU_MOST_THREADS = 1024, GPU_MOST_ROWS = 16, GPU_NARROW_LIMIT = 2000000000 };

// What is settled when compiling.
typedef struct {
  int rows, batch; // 0 leaves one to the cost model
  int most_threads;
  bool wide;    // counts, tile numbers or subscripts may pass GPU_NARROW_LIMIT, so they need 64 bits
  bool redeems; // the parameters that its task calls `promised`
} GpuShape;

GpuShape gpu_shape(const Schedule *schedule);

// The kernel's parameters are, in order:
//   - those of `function`;
//   - GpuLink link;
//   - if it has axes: i64 tiles, i64 skew, and a GpuAxis for each;
//   - if it has results: a Word of scratch per block and carry, and a GpuResult for each;
//   - for each of `lines` its memory, its length, and an offset in words into shared memory, for which the
//     memory is then NULL;
//   - a GpuBins for each of `histograms`.
typedef struct {
  const IrFunction *function; // flattened
  const IrNode *loop;         // NULL if it turns out to do nothing
  int rank;
  Bindings bindings; // unless rows are adjacent, one more argument follows the ports: their spacing
  bool *promised;    // per binding: it is passed as a Word, which may be a promise
  int most_threads, least_blocks;
  bool wide;

  int batch;                     // the most rounds of an inner loop whose loads are made together
  int rows, row_axis;            // a thread computes so many cells along that axis
  bool adjacent;                 // or else they lie a tile's width in threads apart
  bool has_neighbours[MAX_RANK]; // iterations along that axis read the same cells
  // Tiles are taken a band of axis 1 at a time, so that neighbours along later axes are still in the cache.
  bool banded;
  int plane_bytes; // that the cache must then hold for each cell of a band
  bool rounds;     // the order of its reductions shows in their bits, so no schedule may change it
  bool reverses;   // it heeds the link's `backwards`
  bool is_simple;  // its body has no loop and no LOCAL
  // It passes over its columns more than once, in long batches. Few threads should run at a time, so that
  // their columns stay in the cache, and their lines can be in shared memory.
  bool sweeps;
  const IrNode *aligning; // the access to whose cache lines tiles are best aligned, or NULL

  IrNodes lines;      // the LOCALs that need scratch memory; the others are the compiler's to place
  int pitch;          // between the cells of a line
  IrNodes histograms; // one ATOMIC_ADD for each array that is only added to, and never read
} GpuLoop;

// Both may raise in their arena.
GpuLoop *gpu_lower(Arena *arena, const Variant *variant, GpuShape shape);
void gpu_print_kernel(Source *source, const GpuLoop *g, const char *heading);

// How the declaration of a source's one entry point begins. The compiler must leave room for `least_blocks`
// on a processor, and then feels free to use the registers that remain. With 0, it aims at many blocks.
const char *gpu_entry_heading(Arena *arena, int most_threads, int least_blocks);
const char *gpu_launch_bounds(Arena *arena, int most_threads, int least_blocks);
