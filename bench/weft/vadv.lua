-- COSMO's vertical advection of the wind u: an implicit step, solved in each column.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local AIR = { x, y, z }
local tau = 3 / 20

local function advect(tendency, stage, w_west, w_east, position, forcing)
  local n = #tendency
  local c, d = weft.temp(weft.range(0, n)), weft.temp(weft.range(0, n))
  for k = 1, n do
    local lower, upper, right = 0, 0, tau * position[k] + forcing[k] + tendency[k]
    if k > 1 then
      lower = -(w_west[k] + w_east[k]) / 8
      right = right - lower * (stage[k - 1] - stage[k])
    end
    if k < n then
      upper = (w_west[k + 1] + w_east[k + 1]) / 8
      right = right - upper * (stage[k + 1] - stage[k])
    end
    local scale = 1 / (tau - lower - upper - lower * c[k - 1])
    c[k], d[k] = upper * scale, (right - lower * d[k - 1]) * scale
  end
  local solution = 0
  for k = n, 1, -1 do
    solution = d[k] - c[k] * solution
    tendency[k] = tau * (solution - position[k])
  end
end

return weft.kernel "vadv" {
  tendency = AIR,
  stage = AIR,
  w = { x:halo(0, 1), y, z },
  position = AIR,
  forcing = AIR,
  function(tendency, stage, w, position, forcing)
    for i, j in weft.each(x, y) do
      advect(tendency[i][j], stage[i][j], w[i][j], w[i + 1][j], position[i][j], forcing[i][j])
    end
  end,
}
