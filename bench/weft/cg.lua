-- A fixed number of conjugate gradient iterations for -laplacian(u) = b, from u = 0, with zero on the walls.
local weft = require "weft"
local x, y = weft.dims("x", "y")

return weft.kernel "cg" {
  u = { x, y },
  b = { x, y },
  function(u, b, iterations)
    local p, r, w = weft.temp(x:halo(1), y:halo(1)), weft.temp(x, y), weft.temp(x, y)
    local rr = 0
    for i, j in weft.each(x, y) do
      u[i][j], r[i][j], p[i][j] = 0, b[i][j], b[i][j]
      rr = rr + b[i][j] ^ 2
    end
    for _ = 1, iterations do
      local pw = 0
      for i, j in weft.each(x, y) do
        w[i][j] = 4 * p[i][j] - (p[i - 1][j] + p[i + 1][j] + p[i][j - 1] + p[i][j + 1])
        pw = pw + p[i][j] * w[i][j]
      end
      local alpha, rr_new = rr / pw, 0
      for i, j in weft.each(x, y) do
        u[i][j] = u[i][j] + alpha * p[i][j]
        r[i][j] = r[i][j] - alpha * w[i][j]
        rr_new = rr_new + r[i][j] ^ 2
      end
      local beta = rr_new / rr
      for i, j in weft.each(x, y) do
        p[i][j] = r[i][j] + beta * p[i][j]
      end
      rr = rr_new
    end
  end,
}
