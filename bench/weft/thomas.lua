-- Implicit vertical diffusion by the Thomas algorithm, written for one column.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

-- Solves -w[k] v[k-1] + (1 + 2 w[k]) v[k] - w[k] v[k+1] = u[k], and leaves v in u.
local function solve(u, w)
  local upper, c, d = weft.temp(#u), 0, 0
  for k = 1, #u do
    local scale = 1 / (1 + 2 * w[k] + w[k] * c)
    c, d = -w[k] * scale, (u[k] + w[k] * d) * scale
    upper[k], u[k] = c, d
  end
  for k = #u - 1, 1, -1 do
    u[k] = u[k] - upper[k] * u[k + 1]
  end
end

return weft.kernel "thomas" {
  u = { x, y, z },
  w = { x, y, z },
  function(u, w)
    for i, j in weft.each(x, y) do
      solve(u[i][j], w[i][j])
    end
  end,
}
