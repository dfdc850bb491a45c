-- Diffusion in a unit cube with closed walls, after the example of that name in Hybrid Fortran. Ghost cells
-- make the walls. The error against the exact solution is itself known in closed form, and is checked.
-- usage: diffusion3d.lua [CELLS_PER_SIDE]
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local CUBE = { x:halo(1), y:halo(1), z:halo(1) }

local n = math.tointeger(tonumber(arg[1] or 128))
assert(n and n >= 4, "usage: diffusion3d.lua [CELLS_PER_SIDE]")
local kappa, weight = 0.1, 0.1 -- the weight of a neighbour is kappa dt / dx^2
local dt = weight / n ^ 2 / kappa
local steps = math.floor(0.1 / dt + 0.5)

local diffuse = weft.kernel "diffuse" {
  f = CUBE,
  function(f, count)
    for _ = 1, count do
      for j, k in weft.each(y, z) do f[0][j][k], f[#x + 1][j][k] = f[1][j][k], f[#x][j][k] end
      for i, k in weft.each(x, z) do f[i][0][k], f[i][#y + 1][k] = f[i][1][k], f[i][#y][k] end
      for i, j in weft.each(x, y) do f[i][j][0], f[i][j][#z + 1] = f[i][j][1], f[i][j][#z] end
      for i, j, k in weft.each(x, y, z) do
        local level = f[i - 1][j][k] + f[i + 1][j][k] + f[i][j - 1][k] + f[i][j + 1][k]
        f[i][j][k] = (1 - 6 * weight) * f[i][j][k] + weight * (level + f[i][j][k - 1] + f[i][j][k + 1])
      end
    end
  end,
}

local function amplitude(t) return math.exp(-4 * math.pi ^ 2 * kappa * t) end

local function exact(i, j, k, t)
  local function factor(cell) return (1 - amplitude(t) * math.cos(2 * math.pi * (cell - 0.5) / n)) / 2 end
  return factor(i) * factor(j) * factor(k)
end

local start = weft.kernel "start" {
  f = CUBE,
  function(f)
    for i, j, k in weft.each(x, y, z) do f[i][j][k] = exact(i, j, k, 0) end
  end,
}

local rms_error = weft.kernel "rms_error" {
  f = CUBE,
  function(f, t)
    local squares = 0
    for i, j, k in weft.each(x, y, z) do squares = squares + (f[i][j][k] - exact(i, j, k, t)) ^ 2 end
    return math.sqrt(squares / (#x * #y * #z))
  end,
}

local f = weft.grid { x = n, y = n, z = n }:field(table.unpack(CUBE))
diffuse(f, 2) -- the first call compiles
start(f)
local before = weft.clock()
diffuse(f, steps)
local seconds = weft.clock() - before

-- A product of m cosines decays a little too fast or slowly on the grid; this is by how much.
local function lag(m) return (1 - 4 * weight * m * math.sin(math.pi / n) ^ 2) ^ steps - amplitude(steps * dt) ^ m end
local expected = math.sqrt(3 / 2 * lag(1) ^ 2 + 3 / 4 * lag(2) ^ 2 + lag(3) ^ 2 / 8) / 8
local off = rms_error(f, steps * dt)
assert(math.abs(off - expected) < 1e-11, ("the error is %.10e, where it should be %.10e"):format(off, expected))
print(("diffusion3d: %d^3 cells, %d steps in %.3f s, RMS error %.8e"):format(n, steps, seconds, off))
