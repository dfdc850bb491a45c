-- Features of the language on inputs that nothing was tuned to, each beside its plain loop.
--
-- A field is "NAME TYPE AXES", and then any of: an order, as "/zxy"; "*2" for a view of every second cell along its
-- first axis; "@cpu" to keep it off the GPU; and for integers a range, as "<100" (from 0) or "<=x" (an index along x).
--
-- weft runs `kernel`, or with `copy` copies the first field to the second, or runs `lua` outside any kernel.
-- Beside it runs `c`, in the loops of plain.h, unless `openmp` or `cuda` has a better way for its own device. There,
-- cell (i, j) of field u is u(i, j), and x has the size nx. With `tables`, it is `lua` itself, on nested tables.
local weft = require "weft"
local x, y, z, w = weft.dims("x", "y", "z", "w")

local LINE, PLANE, BOX = { "10007", "20000003" }, { "203x151", "5003x3001" }, { "37x29x23", "301x257x211" }

local function five_point(u, v)
  for i, j in weft.each(x:inner(1), y:inner(1)) do
    v[i][j] = 0.25 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1])
  end
end

local FIVE_POINT = [[CELLS_2((i, 2, nx - 1), (j, 2, ny - 1),
  v(i, j) = 0.25f * (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1)))]]

local function seven_point(u, v)
  for i, j, k in weft.each(x:inner(1), y:inner(1), z:inner(1)) do
    v[i][j][k] = u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k] + u[i][j][k - 1] + u[i][j][k + 1]
  end
end

local SEVEN_POINT = [[CELLS_3((i, 2, nx - 1), (j, 2, ny - 1), (k, 2, nz - 1), v(i, j, k) =
  u(i - 1, j, k) + u(i + 1, j, k) + u(i, j - 1, k) + u(i, j + 1, k) + u(i, j, k - 1) + u(i, j, k + 1))]]

local COPY_PLANE = "COPY(&v(1, 1), &u(1, 1), sizeof(f64) * nx * ny)"

local function through_file(from, to)
  return ([[FILE *f = fopen(scratch_file, "w+"); fwrite(%s, 8, nx * ny, f); fflush(f); fsync(fileno(f));
    rewind(f); result = fread(%s, 8, nx * ny, f) - nx * ny; fclose(f);]]):format(from, to)
end

local features -- run.lua adds a scratch_file
features = {
  {
    "a x + y",
    LINE,
    { "u f64 x", "v f64 x" },
    kernel = function(u, v) for i in weft.each(x) do v[i] = v[i] + 0.5 * u[i] end end,
    c = "CELLS_1((i, 1, nx), v(i) += 0.5 * u(i))",
  },
  {
    "a call on 4 x 4 cells",
    { "4x4" },
    { "u f64 x y" },
    kernel = function(u) for i, j in weft.each(x, y) do u[i][j] = 1 - u[i][j] end end,
    c = "CELLS_2((i, 1, nx), (j, 1, ny), u(i, j) = 1 - u(i, j))",
  },
  {
    "1D stencil, f32",
    LINE,
    { "u f32 x", "v f32 x" },
    kernel = function(u, v) for i in weft.each(x:inner(1)) do v[i] = u[i - 1] - 2 * u[i] + u[i + 1] end end,
    c = "CELLS_1((i, 2, nx - 1), v(i) = u(i - 1) - 2 * u(i) + u(i + 1))",
  },
  { "thin 2D stencil", { "7x3001", "7x2000003" }, { "u f64 x y", "v f64 x y" }, kernel = five_point, c = FIVE_POINT },
  { "flat 2D stencil", { "7001x3", "5000011x3" }, { "u f64 x y", "v f64 x y" }, kernel = five_point, c = FIVE_POINT },
  {
    "thin 3D stencil, f32",
    { "11x53x47", "11x1511x1301" },
    { "u f32 x y z", "v f32 x y z" },
    kernel = seven_point,
    c = SEVEN_POINT,
  },
  {
    "3D stencil, powers of two",
    { "32x32x32", "256x256x256" },
    { "u f64 x y z", "v f64 x y z" },
    kernel = seven_point,
    c = SEVEN_POINT,
  },
  {
    "4D stencil",
    { "13x11x9x15", "67x61x59x53" },
    { "u f64 x y z w", "v f64 x y z w" },
    kernel = function(u, v)
      for i, j, k, l in weft.each(x, y, z:inner(1), w:inner(1)) do
        local line = u[i][j]
        v[i][j][k][l] = line[k - 1][l] + line[k + 1][l] + line[k][l - 1] + line[k][l + 1] - line[k][l]
      end
    end,
    c = [[CELLS_3((i, 1, nx * ny), (k, 2, nz - 1), (l, 2, nw - 1), v(i, 1, k, l) =
      u(i, 1, k - 1, l) + u(i, 1, k + 1, l) + u(i, 1, k, l - 1) + u(i, 1, k, l + 1) - u(i, 1, k, l))]],
  },
  {
    "clamped edges",
    PLANE,
    { "u f32 x y", "v f32 x y" },
    kernel = function(u, v)
      for i, j in weft.each(x, y) do
        v[i][j] = u[x:clamp(i - 2)][j] + u[x:clamp(i + 2)][j] + u[i][y:clamp(j - 2)] + u[i][y:clamp(j + 2)]
      end
    end,
    openmp = [[PARALLEL EACH(j, 1, ny) { long s = GREATER(j - 2, 1), n = LESSER(j + 2, ny);
      SIMD EACH(i, 3, nx - 2) v(i, j) = u(i - 2, j) + u(i + 2, j) + u(i, s) + u(i, n);
      EACH(e, 1, 4) { long i = e < 3 ? e : nx + e - 4;
        v(i, j) = u(GREATER(i - 2, 1), j) + u(LESSER(i + 2, nx), j) + u(i, s) + u(i, n); } }]],
    cuda = [[CELLS_2((i, 1, nx), (j, 1, ny),
      v(i, j) = u(max(i - 2, 1), j) + u(min(i + 2, nx), j) + u(i, max(j - 2, 1)) + u(i, min(j + 2, ny)))]],
  },
  {
    "array of structs",
    { "10007x3", "6000011x3" },
    { "p f64 x y /yx", "v f64 x" },
    kernel = function(p, v)
      for i in weft.each(x) do v[i] = p[i][1] ^ 2 + p[i][2] ^ 2 + p[i][3] ^ 2 end
    end,
    c = "CELLS_1((i, 1, nx), const f64 *q = &p(1, 1) + 3 * i - 3; v(i) = q[0] * q[0] + q[1] * q[1] + q[2] * q[2])",
  },
  {
    "mixed orders",
    PLANE,
    { "u f64 x y", "v f64 x y /yx" },
    kernel = function(u, v) for i, j in weft.each(x, y) do v[i][j] = u[i][j] end end,
    c = "TRANSPOSE(v, u)",
  },
  {
    "restriction",
    PLANE,
    { "u f64 x y", "v f64 x y" },
    kernel = function(u, v)
      for i, j in weft.each(#x // 2, #y // 2) do
        v[i][j] = (u[2 * i - 1][2 * j - 1] + u[2 * i][2 * j - 1] + u[2 * i - 1][2 * j] + u[2 * i][2 * j]) / 4
      end
    end,
    c = [[CELLS_2((i, 1, nx / 2), (j, 1, ny / 2),
      v(i, j) = (u(2 * i - 1, 2 * j - 1) + u(2 * i, 2 * j - 1) + u(2 * i - 1, 2 * j) + u(2 * i, 2 * j)) / 4)]],
  },
  {
    "prolongation",
    PLANE,
    { "u f64 x y", "v f64 x y" },
    kernel = function(u, v)
      for i, j in weft.each(x, y) do v[i][j] = v[i][j] + u[(i + 1) // 2][(j + 1) // 2] end
    end,
    c = "ITEMS_2((i, 1, nx), (j, 1, ny), v(i, j) += u((i + 1) >> 1, (j + 1) >> 1))",
  },
  {
    "red-black Gauss-Seidel",
    PLANE,
    { "u f64 x y" },
    kernel = function(u)
      for colour = 0, 1 do
        for i, j in weft.each(x:inner(1), y:inner(1)) do
          if (i + j) % 2 == colour then u[i][j] = (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]) / 4 end
        end
      end
    end,
    openmp = [[EACH(colour, 0, 1) { PARALLEL EACH(j, 2, ny - 1) for (long i = 2 + (j + colour) % 2; i < nx; i += 2)
      u(i, j) = (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1)) / 4; }]],
    cuda = [[EACH(colour, 0, 1) CELLS_2((half, 1, nx / 2), (j, 2, ny - 1), int i = 2 * half + (j + colour) % 2;
      if (i < nx) u(i, j) = (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1)) / 4)]],
  },
  {
    "strided range",
    LINE,
    { "u f64 x", "v f64 x" },
    kernel = function(u, v) for i in weft.each(weft.range(1, #x, 3)) do v[i] = 2 * u[i] end end,
    c = "ITEMS_1((n, 0, (nx - 1) / 3), v(3 * n + 1) = 2 * u(3 * n + 1))",
  },
  { "strided views", PLANE, { "u f64 x y *2", "v f64 x y *2" }, kernel = five_point, c = FIVE_POINT },
  {
    "strided view to packed, f32",
    { "10007", "10000019" },
    { "u f32 x *3", "v f32 x" },
    kernel = function(u, v) for i in weft.each(x) do v[i] = v[i] + 2 * u[i] end end,
    c = "CELLS_1((i, 1, nx), v(i) += 2 * u(i))",
  },
  {
    "reversal",
    LINE,
    { "u f32 x", "v f32 x" },
    kernel = function(u, v) for i in weft.each(x) do v[i] = u[#x + 1 - i] end end,
    c = "CELLS_1((i, 1, nx), v(i) = u(nx + 1 - i))",
  },
  {
    "Life, u8",
    PLANE,
    { "u u8 x y <2", "v u8 x y" },
    kernel = function(u, v)
      for i, j in weft.each(x:inner(1), y:inner(1)) do
        local alive = -u[i][j]
        for b = -1, 1 do
          for a = -1, 1 do alive = alive + u[i + a][j + b] end
        end
        v[i][j] = (alive == 3 or alive == 2 and u[i][j] == 1) and 1 or 0
      end
    end,
    c = [[CELLS_2((i, 2, nx - 1), (j, 2, ny - 1),
      u8 alive = u(i - 1, j - 1) + u(i, j - 1) + u(i + 1, j - 1) + u(i - 1, j) + u(i + 1, j) + u(i - 1, j + 1) +
        u(i, j + 1) + u(i + 1, j + 1);
      v(i, j) = (alive == 3) | ((alive == 2) & (u(i, j) == 1)))]],
  },
  {
    "integer division, i32",
    LINE,
    { "u i32 x <1000000", "v i32 x" },
    kernel = function(u, v) for i in weft.each(x) do v[i] = u[i] // 7 + u[i] % 10 end end,
    c = "CELLS_1((i, 1, nx), v(i) = u(i) / 7 + u(i) % 10)",
  },
  {
    "hashing, i64",
    LINE,
    { "u i64 x <1000000", "v i64 x" },
    kernel = function(u, v)
      for i in weft.each(x) do
        local h = u[i] * 0x2545f4914f6cdd1d
        v[i] = (h ~ h >> 29) * 0x3c79ac492ba7b653 >> 40
      end
    end,
    c = [[CELLS_1((i, 1, nx), unsigned long h = u(i) * 0x2545f4914f6cdd1dUL;
      v(i) = (h ^ h >> 29) * 0x3c79ac492ba7b653 >> 40)]],
  },
  {
    "quantising to u8",
    LINE,
    { "u f32 x", "v u8 x" },
    kernel = function(u, v) for i in weft.each(x) do v[i] = math.floor(u[i] * 256) end end,
    c = "CELLS_1((i, 1, nx), v(i) = (int)(u(i) * 256))",
  },
  {
    "dot product, f32",
    LINE,
    { "u f32 x", "v f32 x" },
    kernel = function(u, v)
      local sum = 0
      for i in weft.each(x) do sum = sum + u[i] * v[i] end
      return sum
    end,
    c = "SUM((i, 1, nx), u(i) * v(i))",
  },
  {
    "largest difference",
    BOX,
    { "u f64 x y z", "v f64 x y z" },
    kernel = function(u, v)
      local most = 0
      for i, j, k in weft.each(x, y, z) do most = math.max(most, math.abs(u[i][j][k] - v[i][j][k])) end
      return most
    end,
    c = "MOST((i, 1, nx * ny * nz), fabs(u(i, 1, 1) - v(i, 1, 1)))",
  },
  {
    "counting",
    LINE,
    { "u i32 x <100" },
    kernel = function(u)
      local count = 0
      for i in weft.each(x) do
        if u[i] > 50 then count = count + 1 end
      end
      return count
    end,
    openmp = "long n = 0; PARALLEL_WITH(simd reduction(+ : n)) EACH(i, 1, nx) n += u(i) > 50; result = n;",
    cuda = "SUM((i, 1, nx), u(i) > 50)",
  },
  {
    "sums along x",
    PLANE,
    { "u f64 x y", "v f64 y" },
    kernel = function(u, v)
      for j in weft.each(y) do
        local sum = 0
        for i in weft.each(x) do sum = sum + u[i][j] end
        v[j] = sum
      end
    end,
    c = "ROW_SUMS((i, 1, nx), (j, 1, ny), u(i, j), v(j) = sum)",
  },
  {
    "sums along z",
    BOX,
    { "u f64 x y z", "v f64 x y" },
    kernel = function(u, v)
      for i, j in weft.each(x, y) do
        local sum = 0
        for k = 1, #z do sum = sum + u[i][j][k] end
        v[i][j] = sum
      end
    end,
    openmp = [[PARALLEL EACH(j, 1, ny) { EACH(i, 1, nx) v(i, j) = 0;
      EACH(k, 1, nz) SIMD EACH(i, 1, nx) v(i, j) += u(i, j, k); }]],
    cuda = "CELLS_2((i, 1, nx), (j, 1, ny), f64 sum = 0; EACH(k, 1, nz) sum += u(i, j, k); v(i, j) = sum)",
  },
  {
    "mean profile",
    BOX,
    { "u f64 x y z", "v f64 z" },
    kernel = function(u, v)
      for k in weft.each(z) do
        local sum = 0
        for i, j in weft.each(x, y) do sum = sum + u[i][j][k] end
        v[k] = sum / (#x * #y)
      end
    end,
    c = "ROW_SUMS((i, 1, nx * ny), (k, 1, nz), u(i, 1, k), v(k) = sum / (nx * ny))",
  },
  {
    "running sums along x",
    PLANE,
    { "u f64 x y", "v f64 x y" },
    kernel = function(u, v)
      for j in weft.each(y) do
        local sum = 0
        for i = 1, #x do
          sum = sum + u[i][j]
          v[i][j] = sum
        end
      end
    end,
    c = "ITEMS_1((j, 1, ny), f64 sum = 0; EACH(i, 1, nx) v(i, j) = sum += u(i, j))",
  },
  {
    "sequential recurrence",
    LINE,
    { "u f64 x", "v f64 x" },
    kernel = function(u, v) for i = 2, #x do v[i] = 0.5 * v[i - 1] + u[i] end end,
    c = "EACH(i, 2, nx) v(i) = 0.5 * v(i - 1) + u(i);",
    only = "cpu",
  },
  {
    "stencil, parallel in y alone",
    PLANE,
    { "u f64 x y", "v f64 x y" },
    kernel = function(u, v)
      for j in weft.each(y:inner(1)) do
        for i = 2, #x - 1 do v[i][j] = 0.25 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]) end
      end
    end,
    c = FIVE_POINT,
  },
  {
    "upwind stencil",
    PLANE,
    { "u f64 x y", "wind f64 x y", "v f64 x y" },
    kernel = function(u, wind, v)
      for i, j in weft.each(x:inner(1), y) do v[i][j] = u[wind[i][j] > 0.5 and i - 1 or i + 1][j] end
    end,
    c = [[CELLS_2((i, 2, nx - 1), (j, 1, ny),
      f64 left = u(i - 1, j); f64 right = u(i + 1, j); v(i, j) = wind(i, j) > 0.5 ? left : right)]],
  },
  {
    "row after row",
    PLANE,
    { "u f64 x y" },
    kernel = function(u)
      for j = 2, #y do
        for i in weft.each(x:inner(1)) do u[i][j] = 0.5 * (u[i - 1][j - 1] + u[i + 1][j - 1]) end
      end
    end,
    c = "EACH(j, 2, ny) { CELLS_1((i, 2, nx - 1), u(i, j) = 0.5 * (u(i - 1, j - 1) + u(i + 1, j - 1))); }",
    openmp = "EACH(j, 2, ny) SIMD EACH(i, 2, nx - 1) u(i, j) = 0.5 * (u(i - 1, j - 1) + u(i + 1, j - 1));",
  },
  {
    "wavefront",
    { "203x151", "2003x1501" },
    { "u f64 x y", "v f64 x y" },
    kernel = function(u, v)
      for d = 4, #x + #y do
        for i in weft.each(weft.range(math.max(2, d - #y), math.min(#x, d - 2))) do
          v[i][d - i] = u[i][d - i] + math.min(v[i - 1][d - i], v[i][d - i - 1])
        end
      end
    end,
    c = [[EACH(d, 4, nx + ny) { ITEMS_1((i, GREATER(2, d - ny), LESSER(nx, d - 2)),
      v(i, d - i) = u(i, d - i) + LESSER(v(i - 1, d - i), v(i, d - i - 1))); }]],
  },
  {
    "few cells of many, in place",
    { "97x10007", "200003x20000303" },
    { "offset i32 x <100", "u f64 y" },
    kernel = function(offset, u)
      for n in weft.each(x) do
        local i = 100 * n - offset[n]
        u[i] = 0.5 * u[i] + 1
      end
    end,
    c = "ITEMS_1((n, 1, nx), Index i = 100 * n - offset(n); u(i) = 0.5 * u(i) + 1)",
  },
  {
    "matrix product",
    { "61x53x47", "701x601x503" },
    { "a f64 x z", "b f64 z y", "c f64 x y" },
    kernel = function(a, b, c)
      for i, j in weft.each(x, y) do
        local sum = 0
        for k = 1, #z do sum = sum + a[i][k] * b[k][j] end
        c[i][j] = sum
      end
    end,
    openmp = [[PARALLEL EACH(j, 1, ny) { EACH(i, 1, nx) c(i, j) = 0;
      EACH(k, 1, nz) { double s = b(k, j); SIMD EACH(i, 1, nx) c(i, j) += a(i, k) * s; } }]],
    cuda = "CELLS_2((i, 1, nx), (j, 1, ny), f64 sum = 0; EACH(k, 1, nz) sum += a(i, k) * b(k, j); c(i, j) = sum)",
  },
  {
    "convolution, f32",
    { "203x151x7x7", "2003x1501x7x7" },
    { "u f32 x y", "weights f32 z w", "v f32 x y" },
    kernel = function(u, weights, v)
      for i, j in weft.each(x:inner(0, 7), y:inner(0, 7)) do
        local sum = 0
        for b = 1, #w do
          for a = 1, #z do sum = sum + weights[a][b] * u[i + a][j + b] end
        end
        v[i][j] = sum
      end
    end,
    openmp = [[PARALLEL EACH(j, 1, ny - 7) { EACH(i, 1, nx - 7) v(i, j) = 0; EACH(b, 1, nw) EACH(a, 1, nz) {
      float s = weights(a, b); SIMD EACH(i, 1, nx - 7) v(i, j) += s * u(i + a, j + b); } }]],
    cuda = [[CELLS_2((i, 1, nx - 7), (j, 1, ny - 7), f32 sum = 0;
      EACH(b, 1, nw) EACH(a, 1, nz) sum += weights(a, b) * u(i + a, j + b); v(i, j) = sum)]],
  },
  {
    "sparse matrix times vector",
    { "3001x7", "2000003x7" },
    { "a f64 x y", "column i32 x y <=x", "u f64 x", "v f64 x" },
    kernel = function(a, column, u, v)
      for i in weft.each(x) do
        local sum = 0
        for j = 1, #y do sum = sum + a[i][j] * u[column[i][j]] end
        v[i] = sum
      end
    end,
    c = "ITEMS_1((i, 1, nx), f64 sum = 0; EACH(j, 1, ny) sum += a(i, j) * u(column(i, j)); v(i) = sum)",
  },
  {
    "table lookup",
    { "10007x500", "20000003x500" },
    { "u f64 x", "curve f64 y", "v f64 x" },
    kernel = function(u, curve, v)
      for i in weft.each(x) do
        local at = u[i] * (#y - 1)
        local cell = math.floor(at)
        v[i] = curve[cell + 1] + (at - cell) * (curve[cell + 2] - curve[cell + 1])
      end
    end,
    c = [[CELLS_1((i, 1, nx), f64 at = u(i) * (ny - 1); int cell = (int)at;
      v(i) = curve(cell + 1) + (at - cell) * (curve(cell + 2) - curve(cell + 1)))]],
  },
  {
    "atomic scatter",
    { "10007x5003", "5000011x1000003" },
    { "u f64 x", "cell i32 x <=y", "v f64 y" },
    kernel = function(u, cell, v) for i in weft.each(x) do weft.atomic_add(v, cell[i], u[i]) end end,
    c = "ITEMS_1((i, 1, nx), ADD(v(cell(i)), u(i)))",
  },
  {
    "computed scatter",
    { "10007", "5000011" },
    { "u f64 x", "v f64 x" },
    kernel = function(u, v) for i in weft.each(x) do v[i * 5 % #x + 1] = u[i] end end,
    c = "ITEMS_1((i, 1, nx), v(i * 5 % nx + 1) = u(i))",
  },
  {
    "rare branch",
    LINE,
    { "u f64 x", "v f64 x" },
    kernel = function(u, v)
      for i in weft.each(x) do
        if u[i] > 0.999 then v[i] = math.exp(u[i]) ^ 0.3 + math.log(u[i]) end
      end
    end,
    c = "ITEMS_1((i, 1, nx), if (u(i) > 0.999) v(i) = pow(exp(u(i)), 0.3) + log(u(i)))",
  },
  {
    "math functions",
    { "10007", "3000017" },
    { "u f64 x", "v f64 x" },
    kernel = function(u, v)
      for i in weft.each(x) do v[i] = math.atan(u[i], 0.3) + weft.math.tanh(u[i]) + weft.math.erf(u[i]) end
    end,
    c = "ITEMS_1((i, 1, nx), v(i) = atan2(u(i), 0.3) + tanh(u(i)) + erf(u(i)))",
  },
  {
    "Mandelbrot set",
    { "101x67", "1009x673" },
    { "v i32 x y" },
    kernel = function(v)
      for i, j in weft.each(x, y) do
        local a, b, re, im, steps = 0.0, 0.0, (i * 3 - 2 * #x) / #x, (j * 2 - #y) / #y, 0
        while steps < 40 and a * a + b * b < 4 do a, b, steps = a * a - b * b + re, 2 * a * b + im, steps + 1 end
        v[i][j] = steps
      end
    end,
    c = [[ITEMS_2((i, 1, nx), (j, 1, ny),
      f64 a = 0, b = 0, re = (i * 3.0 - 2 * nx) / nx, im = (j * 2.0 - ny) / ny; int steps = 0;
      for (; steps < 40 && a * a + b * b < 4; steps++) { f64 t = a * a - b * b + re; b = 2 * a * b + im; a = t; }
      v(i, j) = steps)]],
  },
  {
    "sorting each column",
    { "53x47x9", "1009x503x9" },
    { "u f64 x y z", "v f64 x y" },
    kernel = function(u, v)
      for i, j in weft.each(x, y) do
        local sorted = weft.temp(z)
        for k = 1, #z do
          local at = k
          while at > 1 and sorted[at - 1] > u[i][j][k] do sorted[at], at = sorted[at - 1], at - 1 end
          sorted[at] = u[i][j][k]
        end
        v[i][j] = sorted[#z // 2 + 1]
      end
    end,
    c = [[ITEMS_2((i, 1, nx), (j, 1, ny), f64 sorted[16];
      EACH(k, 1, nz) { Index at = k; for (; at > 1 && sorted[at - 1] > u(i, j, k); at--) sorted[at] = sorted[at - 1];
        sorted[at] = u(i, j, k); }
      v(i, j) = sorted[nz / 2 + 1])]],
  },
  { "fill", PLANE, { "u f64 x y" }, lua = function(u) u:fill(1.5) end, c = "CELLS_1((i, 1, nx * ny), u(i, 1) = 1.5)" },
  { "copy", PLANE, { "u f64 x y", "v f64 x y" }, copy = true, c = COPY_PLANE },
  { "copy to the GPU", PLANE, { "u f64 x y @cpu", "v f64 x y" }, copy = true, c = COPY_PLANE, only = "gpu" },
  { "copy from the GPU", PLANE, { "u f64 x y", "v f64 x y @cpu" }, copy = true, c = COPY_PLANE, only = "gpu" },
  { "copy between orders", PLANE, { "u f32 x y", "v f32 x y /yx" }, copy = true, c = "TRANSPOSE(v, u)" },
  {
    "copy between types",
    PLANE,
    { "u f64 x y", "v f32 x y" },
    copy = true,
    c = "CELLS_1((i, 1, nx * ny), v(i, 1) = u(i, 1))",
  },
  {
    "copy of a face",
    { "29x23", "257x211" },
    { "u f64 x y *301", "v f64 x y" },
    copy = true,
    c = "ITEMS_2((i, 1, nx), (j, 1, ny), v(i, j) = u(i, j))",
  },
  {
    "save and load .npy",
    { "203x151", "3001x2003" },
    { "u f64 x y", "v f64 x y" },
    lua = function(u, v)
      u:save(features.scratch_file)
      v:load(features.scratch_file)
    end,
    openmp = through_file("&u(1, 1)", "&v(1, 1)"),
    cuda = "static char *host; if (!host) cudaMallocHost(&host, 8 * 3001 * 2003); COPY(host, &u(1, 1), 8 * nx * ny)"
      .. through_file("host", "host") .. "COPY(&v(1, 1), host, 8 * nx * ny)",
  },
  {
    "reading cells from Lua",
    { "37x29" },
    { "u f64 x y" },
    lua = function(u)
      local sum = 0
      for i = 1, 37 do
        for j = 1, 29 do sum = sum + u[i][j] end
      end
      return sum
    end,
    tables = true,
  },
  {
    "writing cells from Lua",
    { "37x29" },
    { "u f64 x y" },
    lua = function(u)
      for i = 1, 37 do
        for j = 1, 29 do u[i][j] = i / j end
      end
      return u[11][7]
    end,
    tables = true,
  },
}
return features
