#include "base/arena.h"
#include "io/io.h"
#include "runtime/transfer.h"
#include "scratch.h"

#include <math.h>
#include <png.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define HEADER(type, order, shape) "{'descr': '" type "', 'fortran_order': " order ", 'shape': " shape ", }"

static Error error;
static double cells[2][3];
static const double counting[2][3] = {{1, 2, 3}, {4, 5, 6}};
static Array field;
static Buffer buffer;

static void set_up(void) {
  scratch_enter();
  cr_assert(array_over_host(&field, &buffer, cells, CELL_F64, 2, (int64_t[]){2, 3}, false, &error));
}

TestSuite(io, .init = set_up, .fini = scratch_leave);

static void write_npy(int version, const char *header, const void *data, size_t bytes) {
  FILE *file = fopen("a.npy", "wb");
  fprintf(file, "\x93NUMPY%c%c%c%c", version, 0, (int)strlen(header), 0);
  if (version > 1) fprintf(file, "%c%c", 0, 0);
  fputs(header, file);
  fwrite(data, 1, bytes, file);
  fclose(file);
}

static void check_loads(void) {
  memset(cells, 0, sizeof cells);
  cr_assert(npy_load(&field, "a.npy", &error), "%s", error.message);
  cr_assert_arr_eq(cells, counting, sizeof cells);
}

static void check_refused(const char *cause) {
  cr_assert_not(npy_load(&field, "a.npy", &error));
  cr_assert_not_null(strstr(error.message, cause), "%s", error.message);
  cr_assert_arr_eq(cells, (double[6]){0}, sizeof cells);
}

Test(io, saves_the_bytes_that_numpy_does) {
  char expected[128 + sizeof cells], saved[sizeof expected + 1];
  memcpy(cells, counting, sizeof cells);
  snprintf(expected, sizeof expected, "\x93NUMPY\1%cv%c%-117s\n", 0, 0, HEADER("<f8", "False", "(2, 3)"));
  memcpy(expected + 128, counting, sizeof counting);
  cr_assert(npy_save(&field, "a.npy", &error));
  FILE *file = fopen("a.npy", "rb");
  cr_assert_eq(fread(saved, 1, sizeof saved, file), sizeof expected);
  fclose(file);
  cr_assert_arr_eq(saved, expected, sizeof expected);
}

Test(io, loads_each_version_order_and_spelling) {
  for (int version = 1; version <= 3; version++) {
    write_npy(version, HEADER("<f8", "False", "(2, 3)"), counting, sizeof counting);
    check_loads();
  }
  write_npy(1, "{\"shape\":(2L,3L,),\"fortran_order\":True,\"descr\":\"<f8\"}\n",
            (double[]){1, 4, 2, 5, 3, 6}, 48);
  check_loads();
  uint64_t swapped[6];
  memcpy(swapped, counting, sizeof swapped);
  for (int i = 0; i < 6; i++) swapped[i] = __builtin_bswap64(swapped[i]);
  write_npy(1, HEADER(">f8", "False", "(2, 3)"), swapped, sizeof swapped);
  check_loads();
}

Test(io, names_what_is_wrong_with_a_file_and_leaves_the_field) {
  const char *const cases[][2] = {
      {HEADER("<f8", "False", "(3, 2)"), "is 3 x 2, but the field's is 2 x 3"},
      {HEADER("<f8", "False", "()"), "is a scalar"},
      {HEADER("<f8", "False", "(1,1,1,1,1,1,1,1,2,3)"), "10 axes"},
      {HEADER("<f4", "False", "(2, 3)"), "holds f32, but the field's type is f64"},
      {HEADER("<c16", "False", "(2, 3)"), "holds <c16"},
      {"{'descr': [('a', '<f8')], 'fortran_order': False, 'shape': (2, 3), }", "holds records"},
      {HEADER("<f8", "Maybe", "(2, 3)"), "damaged header"},
      {HEADER("<f8", "False", "(-2, 3)"), "damaged header"},
      {"{'descr': '<f8", "damaged header"},
  };
  check_refused("No such file");
  for (int i = 0; i < COUNT_OF(cases); i++) {
    write_npy(1, cases[i][0], counting, sizeof counting);
    check_refused(cases[i][1]);
  }
  write_npy(4, "", "", 0);
  check_refused("version 4.0");
  write_npy(2, HEADER("<f8", "False", "(2, 3)"), counting, sizeof counting);
  struct stat status;
  for (stat("a.npy", &status); status.st_size-- > 0;) {
    cr_assert_eq(truncate("a.npy", status.st_size), 0);
    check_refused("truncated");
  }
}

Test(io, a_failed_save_leaves_the_old_file_and_no_other) {
  write_npy(1, HEADER("<f8", "False", "(2, 3)"), counting, sizeof counting);
  struct rlimit before;
  signal(SIGXFSZ, SIG_IGN);
  getrlimit(RLIMIT_FSIZE, &before);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){140, before.rlim_max});
  bool saved = npy_save(&field, "a.npy", &error);
  setrlimit(RLIMIT_FSIZE, &before);
  cr_assert(!saved && error.status == WEFT_IO);
  check_loads();
  cr_assert(unlink("a.npy") == 0 && rmdir(scratch) == 0);
}

Test(io, a_save_follows_a_link_and_keeps_permissions) {
  struct stat status;
  write_npy(1, "", "", 0);
  cr_assert(chmod("a.npy", 0640) == 0 && symlink("a.npy", "link.npy") == 0);
  memcpy(cells, counting, sizeof cells);
  cr_assert(npy_save(&field, "link.npy", &error));
  cr_assert(stat("a.npy", &status) == 0 && (status.st_mode & 0777) == 0640);
  check_loads();
}

Test(io, an_image_runs_right_and_up_from_dark_to_bright) {
  memcpy(cells, (double[2][3]){{1, 2, 3}, {NAN, -INFINITY, 3}}, sizeof cells);
  cr_assert(image_save(&field, (ColourRange){NAN, NAN}, "a.png", &error), "%s", error.message);
  png_image image = {.version = PNG_IMAGE_VERSION};
  uint8_t pixels[3][2][3];
  const uint8_t expected[3][2][3] = {
      {{253, 231, 37}, {253, 231, 37}}, {{33, 145, 140}, {68, 1, 84}}, {{68, 1, 84}, {255, 0, 0}}};
  cr_assert(png_image_begin_read_from_file(&image, "a.png") && image.width == 2 && image.height == 3);
  image.format = PNG_FORMAT_RGB;
  cr_assert(png_image_finish_read(&image, NULL, pixels, 0, NULL));
  cr_assert_arr_eq(pixels, expected, sizeof expected);
}
