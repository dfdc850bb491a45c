-- Yee's scheme for a transverse electric wave: E on the faces, H in the cells, and a source along one wall.
local weft = require "weft"
local x, y = weft.dims("x", "y")
local courant = 0.5

return weft.kernel "fdtd" {
  ex = { x, y:halo(0, 1) },
  ey = { x:halo(0, 1), y },
  hz = { x, y },
  function(ex, ey, hz, steps)
    for step = 1, steps do
      for i in weft.each(x) do
        ex[i][1] = math.sin(0.1 * step)
      end
      for i, j in weft.each(x, y:inner(1, 0)) do
        ex[i][j] = ex[i][j] + courant * (hz[i][j] - hz[i][j - 1])
      end
      for i, j in weft.each(x:inner(1, 0), y) do
        ey[i][j] = ey[i][j] - courant * (hz[i][j] - hz[i - 1][j])
      end
      for i, j in weft.each(x, y) do
        hz[i][j] = hz[i][j] + courant * (ex[i][j + 1] - ex[i][j] - ey[i + 1][j] + ey[i][j])
      end
    end
  end,
}
