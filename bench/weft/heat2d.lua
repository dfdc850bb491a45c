-- The heat equation in 2D, stepped in place between fixed walls.
local weft = require "weft"
local x, y = weft.dims("x", "y")
local alpha = 0.2

return weft.kernel "heat2d" {
  u = { x, y },
  function(u, steps)
    for _ = 1, steps do
      for i, j in weft.each(x:inner(1), y:inner(1)) do
        u[i][j] = u[i][j] + alpha * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
      end
    end
  end,
}
