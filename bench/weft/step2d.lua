-- One explicit step of the heat equation in 2D.
local weft = require "weft"
local x, y = weft.dims("x", "y")
local alpha = 0.2

return weft.kernel "step2d" {
  u = { x, y },
  v = { x, y },
  function(u, v)
    for i, j in weft.each(x:inner(1), y:inner(1)) do
      v[i][j] = u[i][j] + alpha * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
    end
  end,
}
