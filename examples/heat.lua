-- Heat spreads through a square plate whose edges stay cold.
-- usage: heat.lua [CELLS_PER_SIDE] [STEPS]
local weft = require "weft"
local x, y = weft.dims("x", "y")

local size, steps, alpha = math.tointeger(arg[1] or 2048), math.tointeger(arg[2] or 200), 0.2
assert(size and steps and size >= 3 and steps >= 1, "usage: heat.lua [CELLS_PER_SIDE] [STEPS]")

local heat = weft.kernel "heat" {
  u = { x, y },
  function(u, count)
    for _ = 1, count do
      -- Every iteration sees u as it was before the loop, so no second field is needed.
      for i, j in weft.each(x:inner(1), y:inner(1)) do
        u[i][j] = u[i][j] + alpha * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
      end
    end
  end,
}

-- The check: a product of sines keeps its shape, and each step shrinks it by a known factor.
local kx, ky = math.pi * (size // 16 + 1) / (size - 1), math.pi * (size // 40 + 1) / (size - 1)
local decay = 1 - 4 * alpha * (math.sin(kx / 2) ^ 2 + math.sin(ky / 2) ^ 2)
local function wave(i, j) return math.sin(kx * (i - 1)) * math.sin(ky * (j - 1)) end

local start = weft.kernel "start" {
  u = { x, y },
  function(u)
    for i, j in weft.each(x:inner(1), y:inner(1)) do u[i][j] = wave(i, j) end
  end,
}

local largest_error = weft.kernel "largest_error" {
  u = { x, y },
  function(u, amplitude)
    local largest = 0
    for i, j in weft.each(x, y) do
      assert(u[i][j] == u[i][j], "a cell is NaN")
      largest = math.max(largest, math.abs(u[i][j] - amplitude * wave(i, j)))
    end
    return largest
  end,
}

local u = weft.grid { x = size, y = size }:field(x, y)
heat(u, steps) -- the first call compiles
start(u)
local before = weft.clock()
heat(u, steps)
local seconds = weft.clock() - before

local off = largest_error(u, decay ^ steps)
assert(off < (u.type == "f32" and 1e-3 or 1e-10), ("the result is off by %g"):format(off))
print(("heat on %s, order \"%s\": %d x %d cells, %d steps in %.3f s, %.2f Gcell/s, error %.0e")
  :format(u.device, u.order, size, size, steps, seconds, (size - 2) ^ 2 * steps / seconds / 1e9, off))
