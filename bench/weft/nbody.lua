-- Softened gravity between every pair of bodies. A body is its position and its mass.
local weft = require "weft"
local x = weft.dims "x"
local softening = 1e-3

return weft.kernel "nbody" {
  bodies = { x, 4 },
  pull = { x, 3 },
  function(bodies, pull)
    for i in weft.each(x) do
      local here, ax, ay, az = bodies[i], 0, 0, 0
      for j = 1, #x do -- the sums of a weft.each would be f64, where the peers' have the field's type
        local other = bodies[j]
        local dx, dy, dz = other[1] - here[1], other[2] - here[2], other[3] - here[3]
        local inverse = weft.math.rsqrt(dx * dx + dy * dy + dz * dz + softening)
        local strength = other[4] * inverse * inverse * inverse
        ax, ay, az = ax + strength * dx, ay + strength * dy, az + strength * dz
      end
      pull[i][1], pull[i][2], pull[i][3] = ax, ay, az
    end
  end,
}
