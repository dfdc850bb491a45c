-- The toy weather model of Hybrid Fortran: physics written for one column, then diffusion in 3D. Nothing says
-- where to parallelise or how to store the field: try WEFT_ORDER="z x y" and WEFT_DEVICE=cuda.
-- The picture is a vertical slice at the end.
-- usage: simple_weather.lua [CELLS_PER_SIDE] [STEPS] [PICTURE]
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local X, Y = x:halo(1), y:halo(1)

local size, steps = math.tointeger(tonumber(arg[1] or 200)), math.tointeger(tonumber(arg[2] or 400))
local picture = arg[3] or "simple_weather.png"
assert(size and steps and size >= 4 and steps >= 0, "usage: simple_weather.lua [CELLS_PER_SIDE] [STEPS] [PICTURE]")
local weight = 0.13

local function radiate(column)
  for k = 1, #column do column[k] = column[k] + 0.1 end
end

local function exchange_heat(column, level, outside)
  column[level] = column[level] - 0.01 * (column[level] - outside)
end

local function physics(column)
  radiate(column)
  exchange_heat(column, 1, 330)
  exchange_heat(column, #column, 200)
end

local function across_wall(here, one_side, other_side) return here + weight * (one_side + other_side - 2 * here) end

-- No heat diffuses through the top or the bottom. Each side layer mixes with the inside and with the opposite layer.
local function diffuse(new, e)
  for i, j, k in weft.each(x, y, z) do
    local level = e[i - 1][j][k] + e[i + 1][j][k] + e[i][j - 1][k] + e[i][j + 1][k]
    local vertical = e[i][j][z:clamp(k - 1)] + e[i][j][z:clamp(k + 1)]
    new[i][j][k] = e[i][j][k] + weight * (level + vertical - 6 * e[i][j][k])
  end
  for i, k in weft.each(x, z) do
    new[i][0][k] = across_wall(e[i][0][k], e[i][1][k], e[i][#y + 1][k])
    new[i][#y + 1][k] = across_wall(e[i][#y + 1][k], e[i][#y][k], e[i][0][k])
  end
  for j, k in weft.each(Y, z) do
    new[0][j][k] = across_wall(e[0][j][k], e[1][j][k], e[#x + 1][j][k])
    new[#x + 1][j][k] = across_wall(e[#x + 1][j][k], e[#x][j][k], e[0][j][k])
  end
end

-- The result is in `e` after an even number of steps, else in `spare`.
local forecast = weft.kernel "forecast" {
  e = { X, Y, z }, spare = { X, Y, z },
  function(e, spare, count)
    for _ = 1, count do
      for i, j in weft.each(X, Y) do physics(e[i][j]) end
      diffuse(spare, e)
      e, spare = spare, e
    end
  end,
}

local function warm_box(n, i, j, k)
  return math.min(i, j, k) >= n // 4 and math.max(i, j, k) <= math.ceil(3 * n / 4) and 300 or 0
end

local start = weft.kernel "start" {
  e = { X, Y, z },
  function(e)
    for i, j, k in weft.each(X, Y, z) do e[i][j][k] = warm_box(#z, i, j, k) end
  end,
}

local function run(n, count)
  local grid = weft.grid { x = n, y = n, z = n }
  local e, spare = grid:field(X, Y, z), grid:field(X, Y, z)
  start(e)
  local before = weft.clock()
  forecast(e, spare, count)
  return count % 2 == 0 and e or spare, weft.clock() - before
end

-- The check: the same model on nested Lua tables, cell by cell.
local function plain_run(n, count)
  local function tabulate(value)
    local e = {}
    for i = 0, n + 1 do
      e[i] = {}
      for j = 0, n + 1 do
        e[i][j] = {}
        for k = 1, n do e[i][j][k] = value(i, j, k) end
      end
    end
    return e
  end
  local e = tabulate(function(i, j, k) return warm_box(n, i, j, k) end)
  for _ = 1, count do
    for i = 0, n + 1 do
      for j = 0, n + 1 do physics(e[i][j]) end
    end
    e = tabulate(function(i, j, k)
      local here = e[i][j][k]
      local along_x = e[(i - 1) % (n + 2)][j][k] + e[(i + 1) % (n + 2)][j][k] - 2 * here
      local along_y = e[i][(j - 1) % (n + 2)][k] + e[i][(j + 1) % (n + 2)][k] - 2 * here
      if i == 0 or i > n then return here + weight * along_x end
      if j == 0 or j > n then return here + weight * along_y end
      return here + weight * (along_x + along_y + (e[i][j][k - 1] or here) + (e[i][j][k + 1] or here) - 2 * here)
    end)
  end
  return e
end

local got, expected = run(9, 25), plain_run(9, 25)
for i = 0, 10 do
  for j = 0, 10 do
    for k = 1, 9 do assert(math.abs(got[i][j][k] - expected[i][j][k]) < 1e-10, "weft and plain Lua differ") end
  end
end

local e, seconds = run(size, steps)
e[x][size // 2]:image(picture)
print(("simple_weather: %d^3 cells, %d steps in %.3f s, centre %.9f; drew %s")
  :format(size, steps, seconds, e[size // 2][size // 2][size // 2], picture))
