-- Smoothing over the 27 cells of a box, with one weight for the centre, the faces, the edges and the corners.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local weight = { [0] = 0.2, 0.06, 0.03, 0.01 }

return weft.kernel "box27" {
  u = { x, y, z },
  function(u, steps)
    for _ = 1, steps do
      for i, j, k in weft.each(x:inner(1), y:inner(1), z:inner(1)) do
        local sum = 0
        for c = -1, 1 do
          for b = -1, 1 do
            for a = -1, 1 do
              sum = sum + weight[a * a + b * b + c * c] * u[i + a][j + b][k + c]
            end
          end
        end
        u[i][j][k] = sum
      end
    end
  end,
}
