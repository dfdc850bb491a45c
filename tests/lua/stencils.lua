-- Time loops of every kind that fusion must serve. Each has a kernel whose last parameter is a number of steps,
-- and the ranges of its fields.
local weft = require "weft"
local x, y, z, w, q = weft.dims("x", "y", "z", "w", "q")

local cases = {}

local function case(name, fields, body)
  local definition, ranges = { body }, {}
  for n, field in ipairs(fields) do
    ranges[n] = { table.unpack(field, 2) }
    definition[field[1]] = ranges[n]
  end
  cases[#cases + 1] = { name = name, ranges = ranges, kernel = weft.kernel(name)(definition) }
  cases[name] = cases[#cases]
end

case("line", { { "u", x } }, function(u, steps)
  for _ = 1, steps do
    for i in weft.each(x:inner(2, 1)) do u[i] = 0.5 * u[i] + 0.2 * u[i - 2] + 0.3 * u[i + 1] end
  end
end)

case("heat", { { "u", x, y, z } }, function(u, steps)
  for _ = 1, steps do
    for i, j, k in weft.each(x:inner(1), y:inner(1), z:inner(1)) do
      local sides = u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k]
      u[i][j][k] = 0.4 * u[i][j][k] + 0.1 * (sides + u[i][j][k - 1] + u[i][j][k + 1])
    end
  end
end)

case("upwind", { { "u", x, y }, { "wind", x, y } }, function(u, wind, steps)
  for _ = 1, steps do
    for i, j in weft.each(x:inner(1), y) do
      local from_x, from_y = wind[i][j] > 0.5 and i - 1 or i + 1, y:wrap(j + (wind[i][j] > 0.25 and -1 or 1))
      u[i][j] = 0.5 * u[i][j] + 0.3 * u[from_x][j] + 0.2 * u[from_x][from_y]
    end
  end
end)

case("shrinking", { { "u", x, y } }, function(u, steps)
  for step = 1, steps do
    for i, j in weft.each(x:inner(step, 0), y) do u[i][j] = 0.5 * (u[i][j] + u[i - 1][j]) end
  end
end)

case("four axes", { { "u", x, y, z, w } }, function(u, steps)
  for _ = 1, steps do
    for i, j, k, l in weft.each(x:inner(1, 0), y:inner(0, 1), z, w:inner(1)) do
      u[i][j][k][l] = 0.5 * (u[i - 1][j + 1][k][l - 1] + u[i][j][z:wrap(k + 1)][l + 1])
    end
  end
end)

case("wide wave, swapped", { { "now", x, y }, { "before", x, y }, { "c", x, y } }, function(now, before, c, steps)
  for _ = 1, steps do
    for i, j in weft.each(x:inner(3), y:inner(3)) do
      local around = now[i - 3][j] + now[i + 3][j] + now[i][j - 3] + now[i][j + 3] + now[i - 1][j + 2]
      before[i][j] = now[i][j] - 0.5 * before[i][j] + 0.1 * c[i][j] * around
    end
    now, before = before, now
  end
end)

case("wrapped and clamped", { { "u", x, y }, { "v", x, y } }, function(u, v, steps)
  for _ = 1, steps do
    for i, j in weft.each(x, y) do
      u[i][j] = 0.4 * (u[x:wrap(i - 1)][j] + v[i][y:wrap(j + 2)]) + 0.1 * u[x:wrap(i + 1)][y:wrap(j - 1)]
      v[i][j] = 0.5 * (v[x:clamp(i + 1)][y:clamp(j - 1)] + u[i][j])
    end
  end
end)

case("ghost cells", { { "u", x:halo(2), y:halo(1) } }, function(u, steps)
  for _ = 1, steps do
    for g, j in weft.each(2, y) do u[1 - g][j], u[#x + g][j] = u[x:wrap(1 - g)][j], u[x:wrap(#x + g)][j] end
    for i in weft.each(x:halo(2)) do u[i][0] = -u[i][1] end
    for i in weft.each(x:halo(2)) do u[i][#y + 1] = u[i][#y] end
    for i, j in weft.each(x, y) do u[i][j] = 0.3 * (u[i - 2][j + 1] + u[i + 2][j - 1] + u[i][j]) end
  end
end)

case("staggered, with sources", { { "ex", x, y:halo(0, 1) }, { "ey", x:halo(0, 1), y }, { "h", x, y } },
  function(ex, ey, h, steps)
    for step = 1, steps do
      for i in weft.each(x) do ex[i][1] = 1 / step end
      for i, j in weft.each(x, y:inner(1, 0)) do ex[i][j] = ex[i][j] + 0.5 * (h[i][j] - h[i][j - 1]) end
      for i, j in weft.each(x:inner(1, 0), y) do ey[i][j] = ey[i][j] - 0.5 * (h[i][j] - h[i - 1][j]) end
      h[x:wrap(3 * step)][(#y + 1) // 2] = step
      for i, j in weft.each(x, y) do
        h[i][j] = h[i][j] + 0.5 * (ex[i][j + 1] - ex[i][j] - ey[i + 1][j] + ey[i][j])
      end
    end
  end)

case("components", { { "f", x, y, q } }, function(f, steps)
  for _ = 1, steps do
    for i, j in weft.each(x, y) do
      local a, b, c = f[x:wrap(i - 1)][j][1], f[i][y:wrap(j + 1)][2], f[i][j][3]
      f[i][j][1], f[i][j][2], f[i][j][3] = 0.5 * (a + b), 0.5 * (b + c), 0.5 * (c + a)
    end
    for i, j in weft.each(x, y:inner(1)) do f[i][j][2] = 0.5 * (f[i][j - 1][2] + f[i][j + 1][2]) end
  end
end)

case("temps", { { "f", x:halo(2), y:halo(2), z }, { "out", x, y, z } }, function(f, out, steps)
  for _ = 1, steps do
    local lap = weft.temp(x:halo(1), y:halo(1), z)
    local fx, fy = weft.temp(x:halo(1, 0), y, z), weft.temp(x, y:halo(1, 0), z)
    for i, j, k in weft.each(x:halo(1), y:halo(1), z) do
      lap[i][j][k] = 4 * f[i][j][k] - (f[i - 1][j][k] + f[i + 1][j][k] + f[i][j - 1][k] + f[i][j + 1][k])
    end
    for i, j, k in weft.each(x:halo(1, 0), y, z) do fx[i][j][k] = math.max(0, lap[i + 1][j][k] - lap[i][j][k]) end
    for i, j, k in weft.each(x, y:halo(1, 0), z) do fy[i][j][k] = lap[i][j + 1][k] - lap[i][j][k] end
    for i, j, k in weft.each(x, y, z) do
      out[i][j][k] = 0.1 * out[i][j][k] + fx[i][j][k] - fx[i - 1][j][k] + fy[i][j][k] - fy[i][j - 1][k]
    end
  end
end)

case("temps that are partly zero", { { "u", x, y } }, function(u, steps)
  local kept = weft.temp(x, y)
  for _ = 1, steps do
    local flux, marks = weft.temp(x, y:halo(1)), weft.temp(x:halo(1), y)
    for i, j in weft.each(x, y:inner(1, 0)) do flux[i][j] = u[i][j] - u[i][j - 1] end
    for i, j in weft.each(x, y) do
      if u[i][j] > 0.5 then marks[i][j] = 0.125 end
    end
    for i, j in weft.each(x, y) do
      kept[i][j] = 0.5 * kept[i][j] + marks[i - 1][j] - marks[i + 1][j]
      u[i][j] = u[i][j] + 0.25 * (flux[i][j + 1] - flux[i][j]) + kept[i][j]
    end
  end
end)

case("masked, and red-black", { { "u", x, y }, { "mask", x, y } }, function(u, mask, steps)
  for _ = 1, steps do
    for i, j in weft.each(x:inner(1), y:inner(1)) do
      if mask[i][j] > 0.3 then u[i][j] = 0.5 * (u[i - 1][j] + u[i][j + 1]) end
    end
    for first = 2, 3 do
      for i, j in weft.each(x, weft.range(first, #y - 1, 2)) do u[i][j] = 0.5 * (u[i][j - 1] + u[i][j + 1]) end
    end
  end
end)

case("columns, and fields of lower rank", { { "u", x, y, z }, { "floor", x, y }, { "profile", z } },
  function(u, floor, profile, steps)
    for _ = 1, steps do
      for i, j in weft.each(x, y) do
        local fallen = 0
        for k = #z, 1, -1 do fallen, u[i][j][k] = 0.5 * (fallen + u[i][j][k]), u[i][j][k] - 0.1 * fallen end
        floor[i][j] = floor[i][j] + fallen
      end
      for k in weft.each(z) do profile[k] = 0.9 * profile[k] end
      for i, j, k in weft.each(x, y:inner(1), z) do
        u[i][j][k] = 0.4 * (u[i][j - 1][k] + u[i][j + 1][k]) + 0.01 * profile[k] * floor[x:clamp(i + 1)][j]
      end
    end
  end)

case("mirrored and indirect", { { "u", x, y }, { "v", x, y } }, function(u, v, steps)
  for _ = 1, steps do
    for i, j in weft.each(x, y) do v[i][j] = 0.5 * (u[#x + 1 - i][j] + v[i][j]) end
    for i, j in weft.each(x, y) do u[i][j] = v[i][y:clamp(j + math.floor(4 * v[i][j]) - 2)] end
  end
end)

case("sums", { { "u", x, y }, { "v", x, y } }, function(u, v, steps)
  local total = 0
  for _ = 1, steps do
    for i, j in weft.each(x, y) do v[i][j] = 0.5 * (v[i][j] + u[i][j]) + 1e-6 * total end
    local change = 0
    for i, j in weft.each(x:inner(1), y:inner(1)) do
      local mean = 0.25 * (u[i - 1][j] + u[i + 1][j] + v[i][j - 1] + v[i][j + 1])
      change, u[i][j] = change + (mean - u[i][j]) ^ 2, mean
    end
    total = total + change
  end
  return total
end)

return cases
