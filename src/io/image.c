// A 2D array as a PNG with a palette.
#include "base/arena.h"
#include "io/io.h"
#include "io/output.h"
#include "runtime/transfer.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { LEVELS = 255, NAN_COLOUR = LEVELS, MAX_SIDE = 1000000 }; // libpng's limit

typedef uint8_t Palette[LEVELS + 1][3];

// Viridis, which brightens evenly and reads in grey and to the colour-blind. NaN is red, which it lacks.
static void make_palette(Palette palette) {
  static const uint8_t anchors[][3] = {{68, 1, 84},    {71, 45, 123},  {59, 82, 139},
                                       {44, 114, 142}, {33, 145, 140}, {40, 174, 128},
                                       {94, 201, 98},  {173, 220, 48}, {253, 231, 37}};
  for (int level = 0; level < LEVELS; level++) {
    double position = level * (COUNT_OF(anchors) - 1.0) / (LEVELS - 1);
    int below = (int)min64((int64_t)position, COUNT_OF(anchors) - 2);
    for (int c = 0; c < 3; c++)
      palette[level][c] = (uint8_t)lround(anchors[below][c] +
                                          (position - below) * (anchors[below + 1][c] - anchors[below][c]));
  }
  memcpy(palette[NAN_COLOUR], (uint8_t[]){255, 0, 0}, 3);
}

static ColourRange complete_range(ColourRange range, const double *values, int64_t count) {
  double lowest = INFINITY, highest = -INFINITY;
  for (int64_t i = 0; i < count; i++) {
    if (!isfinite(values[i])) continue;
    if (values[i] < lowest) lowest = values[i];
    if (values[i] > highest) highest = values[i];
  }
  if (lowest > highest) lowest = highest = 0;
  // An end that was found must not pass one that was given, which would turn the map round.
  if (isnan(range.low)) range.low = fmin(lowest, range.high);
  if (isnan(range.high)) range.high = fmax(highest, range.low);
  return range;
}

static uint8_t colour_of(double value, ColourRange range) {
  if (isnan(value)) return NAN_COLOUR;
  if (range.low == range.high) return value < range.low ? 0 : value > range.high ? LEVELS - 1 : LEVELS / 2;
  double scale = isinf(range.high - range.low) ? 0.5 : 1;
  double share = (scale * value - scale * range.low) / (scale * range.high - scale * range.low);
  return share <= 0 ? 0 : share < 1 ? (uint8_t)(share * LEVELS) : LEVELS - 1;
}

static bool write_png(const uint8_t *pixels, const int64_t *extent, const char *path, Error *error) {
  Palette palette;
  make_palette(palette);
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)extent[0],
                     .height = (png_uint_32)extent[1],
                     .format = PNG_FORMAT_RGB_COLORMAP,
                     .colormap_entries = LEVELS + 1};
  struct iovec file = {.iov_len = PNG_IMAGE_PNG_SIZE_MAX(image)};
  file.iov_base = malloc(file.iov_len);
  if (!file.iov_base) return fail_memory(error);
  png_int_32 bottom_up = -(png_int_32)extent[0];
  bool done = png_image_write_to_memory(&image, file.iov_base, &file.iov_len, 0, pixels, bottom_up, palette)
                  ? output_write(path, &file, 1, error)
                  : fail(error, WEFT_IO, "cannot write %s: %s", path, image.message);
  free(file.iov_base);
  return done;
}

static bool paint(const Array *cells, ColourRange range, const char *path, Error *error) {
  const double *values = (const double *)array_address(cells);
  int64_t count = array_cells(cells);
  uint8_t *pixels = malloc((size_t)count);
  if (!pixels) return fail_memory(error);
  range = complete_range(range, values, count);
  for (int64_t i = 0; i < count; i++) pixels[i] = colour_of(values[i], range);
  bool done = write_png(pixels, cells->extent, path, error);
  free(pixels);
  return done;
}

bool image_save(const Array *array, ColourRange range, const char *path, Error *error) {
  if (array->rank != 2)
    return fail(error, WEFT_INVALID, "an image needs a view of 2 axes, not %d", array->rank);
  if (isinf(range.low) || isinf(range.high))
    return fail(error, WEFT_INVALID, "an image's range must be finite");
  int64_t count = array_cells(array);
  if (count == 0) return fail(error, WEFT_INVALID, "an image cannot be empty");
  if (max64(array->extent[0], array->extent[1]) > MAX_SIDE || count > INT32_MAX)
    return fail(error, WEFT_LIMIT,
                "%s is too large for an image: the limits are %d pixels a side and 2^31 in all",
                shape_text(2, array->extent).text, MAX_SIDE);
  Array cells;
  if (!array_new_packed(&cells, array, CELL_F64, true, error)) return false;
  bool done = array_copy(&cells, array, error) && paint(&cells, range, path, error);
  buffer_release(cells.buffer);
  return done;
}
