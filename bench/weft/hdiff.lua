-- COSMO's horizontal diffusion: fourth order, with fluxes that never run up the gradient.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

local function limited(flux, slope) return flux * slope > 0 and 0 or flux end

return weft.kernel "hdiff" {
  f = { x:halo(2), y:halo(2), z },
  coeff = { x, y, z },
  out = { x, y, z },
  function(f, coeff, out)
    local lap = weft.temp(x:halo(1), y:halo(1), z)
    local fx, fy = weft.temp(x:halo(1, 0), y, z), weft.temp(x, y:halo(1, 0), z)
    for i, j, k in weft.each(x:halo(1), y:halo(1), z) do
      lap[i][j][k] = 4 * f[i][j][k] - (f[i - 1][j][k] + f[i + 1][j][k] + f[i][j - 1][k] + f[i][j + 1][k])
    end
    for i, j, k in weft.each(x:halo(1, 0), y, z) do
      fx[i][j][k] = limited(lap[i + 1][j][k] - lap[i][j][k], f[i + 1][j][k] - f[i][j][k])
    end
    for i, j, k in weft.each(x, y:halo(1, 0), z) do
      fy[i][j][k] = limited(lap[i][j + 1][k] - lap[i][j][k], f[i][j + 1][k] - f[i][j][k])
    end
    for i, j, k in weft.each(x, y, z) do
      local outflow = fx[i][j][k] - fx[i - 1][j][k] + fy[i][j][k] - fy[i][j - 1][k]
      out[i][j][k] = f[i][j][k] - coeff[i][j][k] * outflow
    end
  end,
}
