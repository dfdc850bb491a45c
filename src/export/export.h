// A kernel as source that builds and runs without weft or Lua. docs/export.md describes what comes out.
#pragma once

#include "codegen/gpu/source.h"
#include "dsl/kernels/routine.h"

typedef struct {
  const char *name; // an identifier in C and Fortran alike
  Dialect dialect;
  const Routine *routine;
  const Word *samples; // per input of the routine; a field's is an `Array *`, which gives its order
} ExportRequest;

typedef struct {
  const char *source, *header, *fortran;
} ExportFiles;

// The files lie in the arena. CUDA and HIP source has passed that platform's run-time compiler.
bool export_kernel(Arena *arena, const ExportRequest *request, ExportFiles *files, Error *error);

// Equal for requests that would give the same files, and much quicker to find.
bool export_digest(const ExportRequest *request, Digest *digest, Error *error);
