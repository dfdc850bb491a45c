-- Lattice Boltzmann on a torus: nine populations stream in from the neighbours and relax towards equilibrium.
local weft = require "weft"
local x, y, q = weft.dims("x", "y", "q")
local omega = 1.2

local directions = {}
for dy = -1, 1 do
  for dx = -1, 1 do
    table.insert(directions, { x = dx, y = dy, weight = 4 / 9 / 4 ^ (dx * dx + dy * dy) })
  end
end

return weft.kernel "lbm" {
  f = { x, y, q },
  function(f, steps)
    for _ = 1, steps do
      for i, j in weft.each(x, y) do
        local arrived, rho, mx, my = {}, 0, 0, 0
        for n, e in ipairs(directions) do
          arrived[n] = f[x:wrap(i - e.x)][y:wrap(j - e.y)][n]
          rho, mx, my = rho + arrived[n], mx + e.x * arrived[n], my + e.y * arrived[n]
        end
        local ux, uy = mx / rho, my / rho
        local rest = 1 - 1.5 * (ux * ux + uy * uy)
        for n, e in ipairs(directions) do
          local along = e.x * ux + e.y * uy
          local equilibrium = e.weight * rho * (rest + along * (3 + 4.5 * along))
          f[i][j][n] = arrived[n] + omega * (equilibrium - arrived[n])
        end
      end
    end
  end,
}
