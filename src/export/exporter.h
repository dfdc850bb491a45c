// What the parts of the exporter share. Each task becomes a C function, and the host code one more that calls
// them. All return 0, or the number of a message.
#pragma once

#include "codegen/gpu/loop.h"
#include "codegen/gpu/printer.h"
#include "export/export.h"

// The messages that every kernel has, as the generated code numbers them.
enum { EXPORT_NO_MEMORY = 1, EXPORT_OVERLAP, EXPORT_DEVICE_FAILED, EXPORT_FIRST_SITE };

typedef struct {
  Arena *arena;
  const ExportRequest *request;
  const Program *program;
  const Options *options;
  Source *source;
  VEC(const IrSite *) sites; // of the messages from EXPORT_FIRST_SITE on
  const char **loop_names;   // per task
} Exporter;

// A task while its function is printed.
typedef struct {
  const char *name;
  Variant variant;    // for any size, without the checks that come before the loop
  const char **ports; // the C variable for each: a number, or a `field`
  int first_fault;    // one less than the message of the variant's first
} ExportLoop;

// ---- general.c: what a survey finds for one launch, found for all

// `unit_axis` has one entry per parameter of the task. Written arrays are taken to overlap no other.
Recipe recipe_for_any_size(Arena *arena, const Task *task, const int *unit_axis, const Options *options);

// Moves the checks that hold throughout a loop if they hold at its ends into a function with no loop, with
// the same parameters. Returns what is left.
IrFunction *hoist_checks(Arena *arena, const IrFunction *f, IrFunction **checks);

// ---- loops.c, and one of directives.c and launcher.c

void export_loop(Exporter *e, const IrNode *launch, const int *unit_axis);
const char *export_argument(Exporter *e, const ExportLoop *loop, Binding binding, const IrNode *param);

void export_directive_loop(Exporter *e, const ExportLoop *loop);

const GpuLoop *export_gpu_kernel(Exporter *e, const ExportLoop *loop);
void export_gpu_launch(Exporter *e, const ExportLoop *loop, const GpuLoop *kernel);

// ---- host.c, interface.c, support.c

void export_host_code(Exporter *e); // as the function `compute`
// The axes of a PARAM or TEMP as digits, fastest first.
const char *export_order(Exporter *e, const IrNode *array);
void export_interface(Exporter *e, ExportFiles *files);
void export_support(Exporter *e); // goes in front of what has been printed, with the helpers that it names
