// The public API, as a host program uses and misuses it.
#include "embed.h"

#include <lauxlib.h>
#include <lualib.h>

static weft_context *context;

static void set_up(void) {
  need_device();
  context = open_with(KERNELS);
}

static void tear_down(void) { weft_close(context); }

TestSuite(api, .init = set_up, .fini = tear_down);

// Memory of the device under test that weft will only borrow, filled from `cells`.
static weft_array lend(double *cells, int64_t count) {
  weft_array host = weft_borrow(cells, WEFT_F64, 1, &count, NULL), lent;
  OK(weft_mirror(&lent, NULL, &host, NULL));
  OK(weft_pin(&lent));
  return lent;
}

static weft_array part_of(const weft_array *lent, int64_t start, int rank, const int64_t *extent,
                          const int64_t *stride) {
  return weft_borrow_on(lent->device, (double *)lent->data + start, WEFT_F64, rank, extent, stride);
}

Test(api, one_call_serves_any_size_and_strides_and_touches_nothing_between) {
  enum { CELLS = 400000 };
  static double cells[CELLS], expected[CELLS];
  const struct {
    int64_t start, extent[2], stride[2];
  } cases[] = {
      {0, {30, 41}, {41, 1}},     {3, {30, 41}, {1, 33}}, {1, {17, 9}, {2, 40}}, {2000, {17, 40}, {-50, 1}},
      {5000, {33, 9}, {-1, -40}}, {0, {2, 2}, {2, 1}},    {0, {0, 5}, {5, 1}},   {7, {601, 613}, {1, 603}},
  };
  weft_array lent = lend(cells, CELLS), u = part_of(&lent, 0, EXTENTS(0, 0), NULL);
  weft_call *smooth;
  OK(weft_prepare(&smooth, context, "smooth", NULL, VALUES(weft_field(&u), weft_integer(0))));
  for (size_t k = 0; k < 2 * sizeof cases / sizeof *cases; k++) {
    int steps = k % 2 ? 9 : 1;
    for (int n = 0; n < CELLS; n++) cells[n] = expected[n] = n * 37 % 101;
    __typeof__(*cases) *c = &cases[k / 2];
    u = weft_borrow(expected + c->start, WEFT_F64, 2, c->extent, c->stride);
    smooth_in_c(&u, steps);
    u = part_of(&lent, c->start, 2, c->extent, c->stride);
    OK(weft_push(&lent));
    OK(weft_run(smooth, VALUES(weft_field(&u), weft_integer(steps)), 0, NULL));
    OK(weft_pull(&lent));
    cr_assert(memcmp(cells, expected, sizeof cells) == 0, "case %zu, %d steps", k / 2, steps);
  }
  weft_release(smooth);
  weft_free(&lent);
}

Test(api, overlapping_arguments_read_the_old_values) {
  double cells[101];
  for (int shift = -1; shift <= 1; shift++) {
    for (int n = 0; n < 101; n++) cells[n] = n;
    weft_array lent = lend(cells, 101), to = part_of(&lent, 1, EXTENTS(99), NULL);
    weft_array from = shift ? part_of(&lent, 1 + shift, EXTENTS(99), NULL)
                            : part_of(&lent, 99, EXTENTS(99), &(int64_t){-1});
    OK(run_once(context, "scale", NULL, VALUES(weft_field(&to), weft_field(&from), weft_number(2)), NULL));
    OK(weft_pull(&lent));
    for (int n = 1; n < 100; n++) cr_assert_eq(cells[n], 2 * (shift ? n + shift : 100 - n));
    weft_free(&lent);
  }
}

Test(api, a_zero_stride_can_be_read_but_writing_it_is_a_race) {
  double cells[41] = {3};
  weft_array lent = lend(cells, 41), line = part_of(&lent, 1, EXTENTS(40), NULL);
  weft_array same = part_of(&lent, 0, EXTENTS(40), &(int64_t){0});
  OK(run_once(context, "scale", NULL, VALUES(weft_field(&line), weft_field(&same), weft_number(2)), NULL));
  OK(weft_pull(&lent));
  cr_assert(cells[1] == 6 && cells[40] == 6);
  cr_assert_neq(
      run_once(context, "scale", NULL, VALUES(weft_field(&same), weft_field(&line), weft_number(2)), NULL),
      WEFT_OK);
  weft_free(&lent);
}

Test(api, results_keep_their_kinds_and_a_call_outlives_its_context) {
  int32_t cells[2][3] = {{1, 2, 3}, {4, 5, 6}};
  weft_array host = weft_borrow(cells, WEFT_I32, EXTENTS(2, 3), NULL), u;
  OK(weft_allocate(&u, NULL, WEFT_F64, EXTENTS(2, 3), (int[]){1, 0}));
  OK(weft_copy(&u, &host));
  weft_call *total;
  OK(weft_prepare(&total, context, "total", NULL, VALUES(weft_field(&u))));
  weft_close(context);
  context = NULL;
  weft_value r[4];
  OK(weft_run(total, VALUES(weft_field(&u)), 4, r));
  cr_assert(r[0].kind == WEFT_NUMBER && r[0].as.number == 21);
  cr_assert(r[1].kind == WEFT_INTEGER && r[1].as.integer == 6);
  cr_assert(r[2].kind == WEFT_BOOLEAN && r[2].as.boolean && r[3].kind == WEFT_NIL);
  weft_release(total);
  weft_free(&u);
}

Test(api, a_mirror_moves_only_when_asked_and_a_pinned_array_never) {
  static double cells[40][50], expected[40][50];
  weft_array host = weft_borrow(cells, WEFT_F64, EXTENTS(40, 50), NULL), check = host, mirror;
  check.data = expected;
  fill_with_pattern(&host);
  fill_with_pattern(&check);
  OK(weft_mirror(&mirror, NULL, &host, (int[]){0, 1}));
  OK(run_once(context, "smooth", NULL, VALUES(weft_field(&mirror), weft_integer(1)), NULL));
  OK(weft_pin(&mirror));
  weft_array borrowed = weft_borrow_on(mirror.device, mirror.data, WEFT_F64, 2, mirror.extent, mirror.stride);
  OK(run_once(context, "smooth", NULL, VALUES(weft_field(&mirror), weft_integer(5)), NULL));
  OK(weft_wait());
  cr_assert_arr_eq(cells, expected, sizeof cells);
  OK(weft_copy(&host, &borrowed));
  smooth_in_c(&check, 6);
  cr_assert_arr_eq(cells, expected, sizeof cells);
  REFUSED(weft_pull(&host), WEFT_INVALID, "not a mirror");
  mirror.extent[0]--;
  REFUSED(weft_pull(&mirror), WEFT_INVALID, "was changed");
  weft_free(&mirror);
}

Test(api, options_and_returned_tables_name_variants) {
  OK(weft_load_string(context,
                      PREAMBLE "local sum = weft.kernel 'sum' { function(n) local s = 0\n"
                               "  for i in weft.each(n) do s = s + 1 / i end return s end }\n"
                               "return { exact_sum = sum:with { exact = true } }",
                      NULL));
  double expected = 0;
  for (int i = 1; i <= 5000; i++) expected += 1.0 / i;
  weft_value sum;
  OK(run_once(context, "exact_sum", NULL, VALUES(weft_integer(5000)), &sum));
  cr_assert_eq(sum.as.number, expected);
  OK(run_once(context, "sum", "exact = true, schedule = { threads = 1 }", VALUES(weft_integer(5000)), &sum));
  cr_assert_eq(sum.as.number, expected);
  REFUSED(run_once(context, "sum", "exakt = true", VALUES(weft_integer(1)), &sum), WEFT_INVALID, "exakt");
  REFUSED(run_once(context, "sum", "device = cuda", VALUES(weft_integer(1)), &sum), WEFT_INVALID, "quotes");
}

Test(api, a_fault_names_its_line_and_the_next_run_works) {
  OK(weft_load_string(context, PREAMBLE "weft.kernel 'at' { u = { x }, function(u, i)\n return u[i] end }",
                      "at.lua"));
  double cells[] = {5, 6};
  weft_array u = lend(cells, 2);
  weft_call *at;
  weft_value found;
  OK(weft_prepare(&at, context, "at", NULL, VALUES(weft_field(&u), weft_integer(1))));
  REFUSED(weft_run(at, VALUES(weft_field(&u), weft_integer(3)), 1, &found), WEFT_FAULT, "at.lua:3");
  OK(weft_run(at, VALUES(weft_field(&u), weft_integer(2)), 1, &found));
  cr_assert_eq(found.as.number, 6);
  weft_release(at);
  weft_free(&u);
}

Test(api, bad_scripts_and_names_are_refused) {
  weft_call *call;
  REFUSED(weft_load_file(context, "/no/such.lua"), WEFT_IO, "/no/such.lua");
  REFUSED(weft_load_string(context, "\nlocal = 1", "bad.lua"), WEFT_INVALID, "bad.lua:2");
  REFUSED(weft_load_string(context, "error {}", NULL), WEFT_INVALID, "table");
  REFUSED(weft_load_string(NULL, "", NULL), WEFT_INVALID, "NULL");
  REFUSED(weft_prepare(&call, context, "smoth", NULL, 0, NULL), WEFT_INVALID, "scale, smooth, total");
  REFUSED(weft_prepare(&call, context, "total", NULL, VALUES(weft_number(1))), WEFT_INVALID, "'u'");
  cr_assert_null(call);
  REFUSED(weft_run(call, 0, NULL, 0, NULL), WEFT_INVALID, "NULL");
  REFUSED(weft_set("WEFT_COLOUR", "red"), WEFT_INVALID, "WEFT_COLOUR");
  REFUSED(weft_use_stream("cpu", NULL), WEFT_INVALID, "no streams");
}

Test(api, bad_arguments_are_refused) {
  double cells[8];
  weft_array good = weft_borrow(cells, WEFT_F64, EXTENTS(2, 2), NULL);
  const struct {
    weft_array array;
    weft_status status;
    const char *words;
  } cases[] = {
      {weft_borrow(cells, WEFT_F32, EXTENTS(2, 2), NULL), WEFT_INVALID, "prepared for a field of f64"},
      {weft_borrow(cells, WEFT_F64, EXTENTS(4), NULL), WEFT_INVALID, "rank 2"},
      {weft_borrow(NULL, WEFT_F64, EXTENTS(2, 2), NULL), WEFT_INVALID, "NULL"},
      {weft_borrow((char *)cells + 1, WEFT_F64, EXTENTS(2, 2), NULL), WEFT_INVALID, "aligned"},
      {weft_borrow(cells, WEFT_F64, EXTENTS(2, -2), NULL), WEFT_INVALID, "extent[1]"},
      {weft_borrow(cells, WEFT_F64, EXTENTS(1, 1, 1, 1, 1, 1, 1, 1, 1), NULL), WEFT_INVALID, "1 to 8 axes"},
      {weft_borrow(cells, (weft_type)9, EXTENTS(2, 2), NULL), WEFT_INVALID, "weft_type"},
      {weft_borrow(cells, WEFT_F64, EXTENTS(INT64_MAX, 4), NULL), WEFT_LIMIT, "2^49"},
      {weft_borrow_on("abacus", cells, WEFT_F64, EXTENTS(2, 2), NULL), WEFT_INVALID, "abacus"},
      {weft_borrow_on("cuda:99", cells, WEFT_F64, EXTENTS(2, 2), NULL), WEFT_NO_DEVICE, "argument 1"},
  };
  weft_call *smooth;
  OK(weft_prepare(&smooth, context, "smooth", NULL, VALUES(weft_field(&good), weft_integer(1))));
  for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
    REFUSED(weft_run(smooth, VALUES(weft_field(&cases[k].array), weft_integer(1)), 0, NULL), cases[k].status,
            cases[k].words);
  REFUSED(weft_run(smooth, VALUES(weft_field(&good), weft_number(1)), 0, NULL), WEFT_INVALID, "argument 2");
  REFUSED(weft_run(smooth, VALUES(weft_field(&good), weft_field(&good)), 0, NULL), WEFT_INVALID,
          "argument 2");
  REFUSED(weft_run(smooth, VALUES(weft_field(&good)), 0, NULL), WEFT_INVALID, "2 arguments, not 1");
  REFUSED(weft_allocate(&good, NULL, WEFT_F64, EXTENTS(2, 2), (int[]){1, 1}), WEFT_INVALID, "order");
  weft_release(smooth);
}

Test(api, a_host_pointer_is_not_a_device_pointer) {
  if (testing_cpu()) cr_skip_test("only a GPU has memory of its own");
  double cells[4][4] = {0};
  weft_array u = weft_borrow_on(device_under_test(), cells, WEFT_F64, EXTENTS(4, 4), NULL);
  REFUSED(run_once(context, "total", NULL, VALUES(weft_field(&u)), NULL), WEFT_INVALID, "argument 1");
  check_smooths(KERNELS);
}

Test(api, a_setting_stands_in_for_its_variable) {
  weft_array u;
  OK(weft_set("WEFT_DEVICE", "abacus"));
  REFUSED(weft_allocate(&u, NULL, WEFT_F64, EXTENTS(1), NULL), WEFT_INVALID, "abacus");
  OK(weft_set("WEFT_DEVICE", NULL));
  OK(weft_set("WEFT_ORDER", "y x"));
  OK(weft_load_string(context, PREAMBLE "assert(weft.grid { x = 2, y = 2 }:field(x, y).order == 'y x')",
                      NULL));
}

Test(api, a_program_registers_weft_in_its_own_lua_state) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "weft", luaopen_weft, false);
  cr_assert_not(luaL_dostring(L, PREAMBLE "return weft.kernel 'k' { function(n) local s = 0\n"
                                          "for i in weft.each(n) do s = s + i end return s end } (100)"),
                "%s", lua_tostring(L, -1));
  cr_assert_eq(lua_tointeger(L, -1), 5050);
  lua_close(L);
}

static const char DOUBLING[] = "local weft = require 'weft'\n"
                               "local x, y = weft.dims('x', 'y')\n"
                               "weft.kernel 'double' { u = { x, y }, function(u)\n"
                               "  for i, j in weft.each(x, y) do u[i][j] = 2 * u[i][j] end\n"
                               "end }\n";

Test(api, tuning_and_reordering_keep_the_cells) {
  enum { NX = 300, NY = 200 };
  static double cells[NX * NY];
  for (int k = 0; k < NX * NY; k++) cells[k] = k;
  weft_array host = weft_borrow(cells, WEFT_F64, 2, (int64_t[]){NX, NY}, NULL), u;
  OK(weft_mirror(&u, NULL, &host, NULL));
  OK(weft_load_string(context, DOUBLING, "doubling"));
  weft_value arguments[] = {weft_field(&u)};
  weft_call *call;
  OK(weft_prepare(&call, context, "double", NULL, 1, arguments));

  weft_trial trials[3];
  int count = 3;
  OK(weft_tune_order(1, &(weft_sample){call, 1, arguments, 0}, 0.1, trials, &count));
  cr_assert_eq(count, 2);
  cr_assert_str_eq(trials[0].choice, trials[0].order[0] == 0 ? "x y" : "y x");
  cr_assert(trials[0].time > 0 && trials[0].time <= trials[1].time);
  OK(weft_tune(call, 1, arguments, 0.1, trials, &count));
  cr_assert_geq(count, 1);
  REFUSED(weft_tune(call, 1, arguments, -1, NULL, NULL), WEFT_INVALID, "at least 0");
  REFUSED(weft_tune(call, 0, arguments, 1, NULL, NULL), WEFT_INVALID, "prepared for 1");

  REFUSED(weft_reorder(&u, (int[]){0, 1, 2}, 16), WEFT_INVALID, "the blocked one twice");
  REFUSED(weft_reorder(&host, (int[]){0, 1}, 0), WEFT_INVALID, "weft allocated");
  OK(weft_reorder(&u, (int[]){0, 1, 0}, 16));
  REFUSED(weft_pin(&u), WEFT_INVALID, "blocked");
  OK(weft_run(call, 1, arguments, 0, NULL));
  OK(weft_pull(&u));
  for (int k = 0; k < NX * NY; k++)
    if (cells[k] != 2 * k) cr_assert_fail("cell %d is %g", k, cells[k]);
  weft_free(&u);
  weft_release(call);
}
