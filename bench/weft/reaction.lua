-- Gray-Scott reaction-diffusion on a torus.
local weft = require "weft"
local x, y = weft.dims("x", "y")
local diffuse_u, diffuse_v, feed, kill = 0.16, 0.08, 0.04, 0.05

local function laplacian(f, i, j)
  return f[x:wrap(i - 1)][j] + f[x:wrap(i + 1)][j] + f[i][y:wrap(j - 1)] + f[i][y:wrap(j + 1)] - 4 * f[i][j]
end

return weft.kernel "reaction" {
  u = { x, y },
  v = { x, y },
  function(u, v, steps)
    for _ = 1, steps do
      for i, j in weft.each(x, y) do
        local rate = u[i][j] * v[i][j] ^ 2
        u[i][j] = u[i][j] + diffuse_u * laplacian(u, i, j) - rate + feed * (1 - u[i][j])
        v[i][j] = v[i][j] + diffuse_v * laplacian(v, i, j) + rate - (feed + kill) * v[i][j]
      end
    end
  end,
}
