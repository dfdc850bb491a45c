-- The acoustic wave equation, eighth order in space and second in time. courant2 is (c dt / dx)^2.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local centre, weights = -205 / 72, { 8 / 5, -1 / 5, 8 / 315, -1 / 560 }

local function laplacian(u, i, j, k)
  local sum = 3 * centre * u[i][j][k]
  for d, weight in ipairs(weights) do
    local level = u[i - d][j][k] + u[i + d][j][k] + u[i][j - d][k] + u[i][j + d][k]
    sum = sum + weight * (level + u[i][j][k - d] + u[i][j][k + d])
  end
  return sum
end

return weft.kernel "wave" {
  now = { x, y, z },
  before = { x, y, z },
  courant2 = { x, y, z },
  function(now, before, courant2, steps)
    for _ = 1, steps do
      for i, j, k in weft.each(x:inner(4), y:inner(4), z:inner(4)) do
        before[i][j][k] = 2 * now[i][j][k] - before[i][j][k] + courant2[i][j][k] * laplacian(now, i, j, k)
      end
      now, before = before, now
    end
  end,
}
