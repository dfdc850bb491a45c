// The kernel that runs a tiling. Sizes, boxes, strides and scalars are its arguments, so its text depends
// only on the stencils, the flow between them and the shape of the tile.
#pragma once

#include "codegen/gpu/source.h"
#include "schedule/gpu/tiling.h"

// How the host fills one word of the arguments.
typedef struct {
  enum {
    FUSED_NUMBER, // `value`
    FUSED_INPUT,  // `binding`, on the inputs of stage number `index`
    FUSED_SOURCE, // `value` bytes from where field number `index` is before the kernel
    FUSED_TARGET, // the same, from where it is after
  } kind;
  int index;
  int64_t value;
  Binding binding;
} FusedArgument;

// The prelude's `weft_box`, along x, y and z.
typedef struct {
  int32_t low[SPACE_RANK], high[SPACE_RANK];
} FusedBox;

// It takes a link, the words and the boxes. A block is `lanes` by `warps` threads, and the grid is a line of
// one block per tile.
typedef struct {
  const char *source;
  VEC(FusedArgument) words;
  VEC(FusedBox) boxes;
} FusedKernel;

// With `aligned`, every field must start on a multiple of PACK_BYTES.
FusedKernel fused_print(Arena *arena, const Tiling *tiling, Dialect dialect, bool aligned);
