-- The heat equation in 3D, stepped in place between fixed walls.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local alpha = 0.1

return weft.kernel "heat3d" {
  u = { x, y, z },
  function(u, steps)
    for _ = 1, steps do
      for i, j, k in weft.each(x:inner(1), y:inner(1), z:inner(1)) do
        local level = u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k]
        u[i][j][k] = u[i][j][k] + alpha * (level + u[i][j][k - 1] + u[i][j][k + 1] - 6 * u[i][j][k])
      end
    end
  end,
}
