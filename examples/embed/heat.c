// A C program hands its own array to a kernel, and checks the result against its own loop.
//
//   cc heat.c $(pkg-config --cflags --libs weft) -lm -o heat && ./heat [heat.lua]
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <weft.h>

enum { NX = 300, NY = 200, STEPS = 50 };
static const double ALPHA = 0.2;

static weft_status heat_with_weft(const char *script, double cells[NX][NY]) {
  weft_array u = weft_borrow(cells, WEFT_F64, 2, (int64_t[]){NX, NY}, NULL);
  weft_value arguments[] = {weft_field(&u), weft_number(ALPHA), weft_integer(STEPS)};

  weft_context *weft;
  weft_call *heat = NULL;
  weft_status status = weft_open(&weft);
  if (!status) status = weft_load_file(weft, script);
  if (!status) status = weft_prepare(&heat, weft, "heat", NULL, 3, arguments);
  if (!status) status = weft_run(heat, 3, arguments, 0, NULL); // as often as you like
  weft_release(heat);
  weft_close(weft);
  return status;
}

static void heat_in_c(double u[NX][NY]) {
  static double old[NX][NY];
  for (int step = 0; step < STEPS; step++) {
    memcpy(old, u, sizeof old);
    for (int i = 1; i < NX - 1; i++)
      for (int j = 1; j < NY - 1; j++)
        u[i][j] += ALPHA * (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1] - 4 * old[i][j]);
  }
}

int main(int argc, char **argv) {
  static double u[NX][NY], expected[NX][NY];
  for (int i = 0; i < NX; i++)
    for (int j = 0; j < NY; j++) u[i][j] = expected[i][j] = sin(0.3 * i) + cos(0.01 * i * j);

  if (heat_with_weft(argc > 1 ? argv[1] : "heat.lua", u) != WEFT_OK) {
    fprintf(stderr, "%s\n", weft_message());
    return 1;
  }
  heat_in_c(expected);

  int wrong = 0;
  for (int i = 0; i < NX; i++)
    for (int j = 0; j < NY; j++) wrong += !(fabs(u[i][j] - expected[i][j]) < 1e-12);
  printf("heat: %d of %d cells differ from the C loop\n", wrong, NX * NY);
  return wrong > 0;
}
