// What the two halves of the printer of fused kernels share: fused.c writes the kernel, and fused_plane.c one
// iteration of its loop.
//
// In the text, `a` holds the words and `b` the boxes. A thread's patch starts at x and y, and xs[] and ys[]
// are its coordinates within the periods. Version N lives in vN[age][row][cell].
#pragma once

#include "codegen/gpu/fused.h"

typedef struct {
  const Stencil *stencil;
  const char *name;
} FusedFunction;

typedef struct {
  Arena *arena;
  const Tiling *tiling;
  const Dataflow *flow;
  bool aligned;
  FusedKernel kernel;
  // Each part of the text grows as a later one turns out to need things.
  Source *functions, *members, *setup, *loop;
  VEC(Digest) printed; // function N is stencilN
  VEC(FusedFunction) functions_of;
  VEC(const char *) word_names;
  VEC(bool) masked; // per box
  // What the inner tiles rely on:
  Box core;       // they lie inside this,
  VEC(int) avoid; // and outside the boxes with these numbers.
} FusedPrinter;

#define FORMAT(p, ...) text_format((p)->arena, __VA_ARGS__)

// Each gives the expression for something that it makes the kernel have.
const char *fused_word(FusedPrinter *p, const char *type, const char *name, FusedArgument argument);
const char *fused_function(FusedPrinter *p, const Stencil *stencil);
int fused_box(FusedPrinter *p, const Box *box); // it is b.at[N]
// A bit for each cell of the patch that lies in the box, on the given plane.
const char *fused_mask(FusedPrinter *p, const Box *box, const char *plane);

// Whether the inner tiles lie inside the box. If not, they lie outside it.
bool fused_inner_holds(FusedPrinter *p, const Box *box);

// Iteration t. That of an inner tile needs no masks, and leaves out boundary layers.
void fused_print_plane(FusedPrinter *p, bool inner);
