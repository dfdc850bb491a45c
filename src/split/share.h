// A split field, and one process's share of it.
//
// To the rest of weft such a field is an Array of the whole, whose buffer has no data. So views, sizes and
// surveys work on global indices as they do on any field.
#pragma once

#include "schedule/box.h"
#include "split/team.h"

enum { DEEPEST_HALO = 24 };

// An axis is cut into nearly equal parts. A process has part number rank / pitch % parts.
typedef struct {
  int parts, pitch;
} Cutting;

// An array that holds some of a field's cells.
typedef struct {
  Array array;
  int64_t origin[MAX_RANK]; // the field's subscripts for the array's zeros
} Holder;

typedef struct Share {
  Array whole;
  Cutting cutting[MAX_RANK];
  Holder local; // the cells that this process owns, and a halo along each axis that is cut
  // The rest is the same in every process.
  int halo;
  int valid;         // the depth to which the halo is up to date
  Box stale;         // outside these cells it is so to its full depth
  unsigned periodic; // by axis: past its ends, the halo holds the cells of the other end
  bool lent;         // the host program can write to it between calls
  int thin;          // exchanges to come that should bring few layers
} Share;

static inline Share *share_of(const Array *array) { return array->buffer->share; }
static inline bool is_cut(const Share *share, int axis) { return share->cutting[axis].parts > 1; }

// Turns a shape into a split field, zeroed, or with a queue into scratch. Not collective.
bool share_allocate(Array *shape, const Cutting *cutting, Device *device, Queue *queue, Error *error);
bool share_allocate_like(Array *shape, const Array *view,
                         Error *error); // cut along the same axes as the view
void share_free(Share *share);
void share_outdate(Share *share); // all of its halo

Box share_owned(const Share *share, int rank);
Box share_grown(const Share *share, Box box, int depth); // along the axes that are cut
// A field that lacks a split dimension has several copies. Processes with the same number here make up one.
int share_copy(const Share *share, int rank);
int share_owner(const Share *share, const int64_t *subscript); // in the first copy

// For the cells of a box, in the field's storage order and on its device; with a queue, as scratch.
bool holder_new(Holder *holder, const Share *share, const Box *box, Queue *queue, Error *error);
Array holder_part(const Holder *holder, const Box *box);
bool holder_copy(Queue *queue, const Holder *to, const Holder *from, const Box *box, Error *error);

// How a view lies in its field: along each axis of the field, subscript = start + step * (the view's along
// `axis`).
typedef struct {
  Share *share;
  int axis[MAX_RANK]; // or -1, if the view has one cell there
  int64_t start[MAX_RANK], step[MAX_RANK];
} Mapping;

Mapping mapping_of(const Array *view);
Interval mapped(const Mapping *mapping, int field_axis, Interval subscripts);
// The values of x for which start + step * x lies in `wanted`.
Interval preimage(Interval wanted, int64_t start, int64_t step);
