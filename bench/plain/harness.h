// What a plain case is given, and what it provides.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "loops.h"

enum { MAX_FIELDS = 8, MAX_SCRATCH = 8 };

typedef struct {
  real *cells;
  Triple n, stride;
  double least, width; // of its starting noise
  bool is_result;
  Index margin; // left out of its fingerprint
} Field;

typedef struct {
  Triple n; // the grid
  int steps;
  int field_count;
  Field field[MAX_FIELDS];
  void *scratch[MAX_SCRATCH];
  double answer; // of a case that has no fields
} Job;

typedef struct {
  const char *name;
  void (*run)(Job *);
  void (*start)(Job *); // optional: shapes the noise, afresh for every run
} Case;

// Each list ends with a null name.
extern const Case stencil_cases[], flow_cases[], column_cases[], sum_cases[], application_cases[];

// Device memory that lasts as long as the job. It is zero when a slot is first asked for.
void *scratch(Job *job, int slot, size_t bytes);

// The second buffer of a field, in the scratch slot of the same number. It starts as a copy.
real *second_buffer(Job *job, int field);

// Device memory, in the order of the launches. `copy` also reads it back to the host.
void clear(void *to, size_t bytes);
void copy(void *to, const void *from, size_t bytes);

static inline void swap(real **a, real **b) {
  real *was = *a;
  *a = *b;
  *b = was;
}
