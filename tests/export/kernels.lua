-- Kernels to export. It prints what main.c prints, from the same data.      usage: kernels.lua NX NY NZ
local weft = require "weft"
local x, y, z, bin = weft.dims("x", "y", "z", "bin")
local nx, ny, nz = math.tointeger(arg[1]), math.tointeger(arg[2]), math.tointeger(arg[3])

local heat = weft.kernel "heat" { u = { x, y, z }, function(u, alpha, steps)
  for _ = 1, steps do
    for i, j, k in weft.each(x:inner(1), y:inner(1), z) do
      u[i][j][k] = u[i][j][k] +
        alpha * (u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k] - 4 * u[i][j][k])
    end
  end
end }

local pi = weft.kernel "pi" { function(n)
  local sum = 0
  for i in weft.each(n) do sum = sum + 4 / (1 + ((i - 0.5) / n) ^ 2) end
  return sum / n
end }

-- Implicit mixing, then a Newton iteration at each level.
local physics = weft.kernel "physics" { u = { x, y, z }, function(u, r)
  local most = 0
  for i, j in weft.each(x, y) do
    local column, upper, c, d = u[i][j], weft.temp(#z), 0.0, 0.0
    for k = 1, #z do
      local scale = 1 / (1 + 2 * r + r * c)
      c, d = -r * scale, (column[k] + r * d) * scale
      upper[k], column[k] = c, d
    end
    for k = #z - 1, 1, -1 do column[k] = column[k] - upper[k] * column[k + 1] end
    for k = 1, #z do
      local v, tries = 1.0, 0
      while math.abs(v + math.exp(v) - column[k]) > 1e-13 do
        v, tries = v - (v + math.exp(v) - column[k]) / (1 + math.exp(v)), tries + 1
      end
      column[k], most = v, math.max(most, tries)
    end
  end
  return most > 2
end }

-- Temps that the time loop carries, and a loop that reads both its own stores and others' old cells.
local shuffle = weft.kernel "shuffle" { u = { x, y, z }, function(u, steps)
  local line = weft.temp(x)
  for step = 1, steps do
    local newer = weft.temp(x)
    for i in weft.each(x) do newer[i] = line[x:wrap(i + 1)] + u[i][1][1] / step end
    line = newer
  end
  for i in weft.each(x) do
    u[i][1][1] = line[i]
    u[i][1][1] = u[x:wrap(2 * i)][1][1] + 1
  end
  for i = 2, #x do u[i][1][1] = u[i][1][1] + u[i - 1][1][1] / 2 end
end }

local tally = weft.kernel "tally" { u = { x, y, z }, counts = { bin }, tops = { bin }, function(u, counts, tops, scale)
  for i, j, k in weft.each(x, y, z) do
    local b = math.floor(math.abs(u[i][j][k]) * scale) + 1
    weft.atomic_add(counts, b, 1)
    weft.atomic_max(tops, b, u[i][j][k])
  end
end }

local grid = weft.grid({ x = nx, y = ny, z = nz, bin = 50 }, { order = "z x y" })
local u, counts, tops = grid:field(x, y, z), grid:field(bin, { type = "i32" }), grid:field(bin)
u:fill(function(i, j, k) return (i * 7 + j * 13 + k * 29) % 31 / 8 end)

local function show(number) print(("%.17g"):format(number)) end
heat(u, 0.125, 5)
show(pi(1000 * nx))
show(physics(u, 0.75) and 1 or 0)
shuffle(u, 3)
tally(u, counts, tops, 3.7)
for b = 1, 50 do show(counts[b] + tops[b]) end
for j = 1, ny do for i = 1, nx do for k = 1, nz do show(u[i][j][k]) end end end
show(pcall(tally, u, counts, tops, 1e6) and 0 or 1)
