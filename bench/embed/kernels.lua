-- The kernels that embed.c times.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

weft.kernel "start2d" {
  u = { x, y },
  function(u)
    for i, j in weft.each(x, y) do u[i][j] = 1 + (i + 3 * j) % 7 end
  end,
}

weft.kernel "start3d" {
  u = { x, y, z },
  function(u)
    for i, j, k in weft.each(x, y, z) do u[i][j][k] = 1 + (i + 3 * j + 5 * k) % 7 end
  end,
}

weft.kernel "heat2d" {
  u = { x, y },
  function(u, steps)
    for _ = 1, steps do
      for i, j in weft.each(x:inner(1), y:inner(1)) do
        u[i][j] = u[i][j] + 0.2 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
      end
    end
  end,
}

local function laplacian(u, i, j, k)
  return u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k] + u[i][j][k - 1] + u[i][j][k + 1]
    - 6 * u[i][j][k]
end

weft.kernel "heat3d" {
  u = { x, y, z },
  function(u, steps)
    for _ = 1, steps do
      for i, j, k in weft.each(x:inner(1), y:inner(1), z:inner(1)) do
        u[i][j][k] = u[i][j][k] + 0.1 * laplacian(u, i, j, k)
      end
    end
  end,
}

weft.kernel "wave3d" {
  u = { x, y, z },
  old = { x, y, z },
  function(u, old, steps)
    for _ = 1, steps do
      for i, j, k in weft.each(x:inner(1), y:inner(1), z:inner(1)) do
        old[i][j][k] = 2 * u[i][j][k] - old[i][j][k] + 0.1 * laplacian(u, i, j, k)
      end
      u, old = old, u
    end
  end,
}
