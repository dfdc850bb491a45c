-- One model step, column physics and then a horizontal stencil, in every storage order on every device.
-- It plots the times, and shows what order = "auto" makes of the worst order.
-- usage: layouts.lua [small|full] [PLOT.svg]
local weft = require "weft"

local sizes = assert(({ small = { x = 24, y = 20, z = 12 }, full = { x = 256, y = 256, z = 64 } })[arg[1] or "full"],
  "the size must be small or full")
local x, y, z = weft.dims("x", "y", "z")
local AIR = { x, y, z }

-- Implicit vertical mixing of one column, by the Thomas algorithm.
local function mix(column, rate)
  local n = #column
  local upper = weft.temp(n)
  upper[1], column[1] = -rate / (1 + rate), column[1] / (1 + rate)
  for k = 2, n do
    local pivot = 1 + (k < n and 2 or 1) * rate + rate * upper[k - 1]
    upper[k], column[k] = -rate / pivot, (column[k] + rate * column[k - 1]) / pivot
  end
  for k = n - 1, 1, -1 do column[k] = column[k] - upper[k] * column[k + 1] end
end

local function condense(heat, vapour)
  for k = 1, #heat do
    local excess = math.max(vapour[k] - 0.004 * math.exp(0.06 * (heat[k] - 273)), 0) / 4
    heat[k], vapour[k] = heat[k] + 2500 * excess, vapour[k] - excess
  end
end

local physics = weft.kernel "physics" {
  heat = AIR, vapour = AIR,
  function(heat, vapour)
    for i, j in weft.each(x, y) do
      mix(heat[i][j], 0.3)
      mix(vapour[i][j], 0.3)
      condense(heat[i][j], vapour[i][j])
    end
  end,
}

local diffuse = weft.kernel "diffuse" {
  u = AIR,
  function(u)
    for i, j, k in weft.each(x, y, z) do
      local around = u[x:clamp(i - 1)][j][k] + u[x:clamp(i + 1)][j][k]
        + u[i][y:clamp(j - 1)][k] + u[i][y:clamp(j + 1)][k]
      u[i][j][k] = 0.6 * u[i][j][k] + 0.1 * around
    end
  end,
}

local start = weft.kernel "start" {
  heat = AIR, vapour = AIR,
  function(heat, vapour)
    for i, j, k in weft.each(x, y, z) do
      heat[i][j][k] = 295 - 40 * k / #z + 3 * math.sin(0.1 * i) * math.cos(0.2 * j)
      vapour[i][j][k] = 0.016 * math.exp(-3 * k / #z) * (1 + 0.2 * math.sin(0.3 * (i + j + k)))
    end
  end,
}

-- Gives a function that takes one step, and the model's fields.
local function model(options)
  local grid = weft.grid(sizes, options)
  local heat, vapour = grid:field(x, y, z), grid:field(x, y, z)
  start(heat, vapour)
  return function()
    physics(heat, vapour)
    diffuse(heat)
    diffuse(vapour)
  end, heat, vapour
end

-- The two take turns, so that a busy machine slows both.
local function time_ratio(...)
  local best = { math.huge, math.huge }
  for _ = 1, 20 do
    for n, step in ipairs { ... } do
      step()
      local before = weft.clock()
      step()
      best[n] = math.min(best[n], weft.clock() - before)
    end
  end
  return best[1] / best[2]
end

local devices = { "cpu", pcall(weft.grid, {}, { device = "cuda" }) and "cuda:0" or nil }
local trials = weft.sweep {
  order = { "x y z", "x z y", "y x z", "y z x", "z x y", "z y x", "x:16 z x y" },
  device = devices,
  svg = arg[2] or "layouts.svg",
  function()
    local step = model()
    for _ = 1, 5 do step() end
  end,
}

for _, device in ipairs(devices) do
  local best, worst
  for _, trial in ipairs(trials) do
    assert(not trial.problem, trial.problem)
    if trial.device == device then best, worst = best or trial.order, trial.order end
  end
  local step, heat, vapour = model { device = device, order = "auto" }
  heat:reorder(worst)
  vapour:reorder(worst)
  local until_then = weft.clock() + 2
  repeat step() until weft.clock() > until_then
  local ratio = time_ratio(step, (model { device = device, order = best }))
  print(('%s: "auto" went from "%s" to "%s", which takes %.2fx the time of "%s"')
    :format(device, worst, heat.order, ratio, best))
end
