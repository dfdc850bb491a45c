// Prints the statements and expressions of flattened IR, in any dialect. What surrounds them, and so how
// iterations meet threads, is the caller's: kernel.c for one loop on a GPU.
#pragma once

#include "codegen/gpu/expression.h"
#include "codegen/gpu/source.h"
#include "passes/place.h"

typedef struct Printer Printer;

struct Printer {
  Source *source;
  const IrFunction *function;
  Placement placement;
  // By id: the C expression for a value, fit to be an operand. The caller sets it for parameters, LOCALs, and
  // the counters and carries of an EACH; printing sets it for the rest.
  const char **values;
  // Sees each step with a node first, and returns whether it has dealt with it. It must deal with EACH, and
  // may take over any other, such as a load that it has in a register.
  bool (*intercept)(Printer *printer, const Step *step);
  void *data;
  bool narrow;          // every subscript is within 2^31 - 2^16 of zero, so 32 bits will do to compute it
  bool spells_division; // with the prelude's `divide`, which takes a few more registers than `/`
  // A failed check calls weft_fault(link, first_fault + its imm, ...), then runs the statement `on_fault`.
  // With a `status`, it sets that variable to one more than this number, in place of the call.
  int first_fault;
  const char *on_fault, *status;
  struct Note *notes; // by id
  int line;           // of the user's source, as last mentioned
};

// Several printers may share a source, and one may print the same steps again with other `values`.
Printer *printer_new(Source *source, const IrFunction *function);

void print_steps(Printer *printer, Steps steps);
void print_next_values(Printer *printer, const IrNode *loop); // assigns its live carries, all at once

const char *print_value(Printer *printer, const IrNode *node);
const char *print_bare(Printer *printer, const IrNode *node); // the same, where it needs no parentheses
const char *print_name(Printer *printer, const IrNode *node); // names the node afresh, and gives that name
const char *print_subscript(Printer *printer, const IrNode *access);
// Gives the node a variable that holds `expression`.
void print_definition(Printer *printer, const IrNode *node, const char *expression);
// Gives a carry its variable, holding its first value.
void print_carry(Printer *printer, const IrNode *carry);
// The cells of that LOCAL lie `pitch` apart.
void print_set_pitch(Printer *printer, const IrNode *local, int pitch);
// Reports a fault at that statement, and leaves, unless the C expression `condition` holds.
void print_check(Printer *printer, const IrNode *node, const char *condition);
// Names a parameter, and gives its declaration: with const and restrict, if the function's accesses allow.
const char *print_parameter(Printer *printer, const IrNode *node);
