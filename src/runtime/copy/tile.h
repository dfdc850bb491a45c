// One thread's piece of a copy in the host's memory. tile.c is compiled once for each width of vector.
#pragma once

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>

enum { LINE_BYTES = 64, STAGE_BYTES = 16 << 10 };

typedef struct {
  int64_t count, to, from; // the strides are in bytes
} Stride;

typedef enum { AS_IT_IS, F64_TO_F32, F32_TO_F64 } Conversion;

// Two axes: along the target's rows, and across them.
typedef struct {
  char *to;
  const char *from;
  Stride along, across;
  int64_t bytes; // of an element of the target
  Conversion conversion;
} Block;

// A block whose rows are adjoining elements, and which is to bypass the cache. A line of the cache is written
// by the tile that it starts in.
typedef struct {
  Block block;
  int64_t before, after; // elements of each row that other tiles hold
  int64_t overhang;      // of those after, the ones that its last lines may reach into
  bool is_aligned;       // every row starts on a line
  bool is_padded;        // and what is left of a row's last line may be overwritten
  bool is_one_run;       // the rows are whole, and whatever lies between them may be overwritten
  Block next;            // what the next tile will read, and this one does not
} Tile;

typedef struct {
  alignas(LINE_BYTES) char bytes[STAGE_BYTES + 2 * LINE_BYTES];
} Staging;

typedef struct {
  void (*copy)(const Block *block);
  // A row, with two more lines and one more element, must fit the stage. The caller must fence.
  void (*stream)(const Tile *tile, Staging *stage);
} TileCopier;

extern const TileCopier tile_copier_16, tile_copier_32, tile_copier_64; // the last two on x86-64 only
