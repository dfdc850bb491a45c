-- Three flows with known answers, for the solver in scheme.lua: Sod's shock tube, a decaying Taylor-Green vortex,
-- and a smooth wave that shows the order of convergence. The picture is the vortex's energy.
-- usage: main.lua [CELLS_PER_SIDE] [PICTURE]
local weft = require "weft"
local advance = dofile((arg[0]:match "^.*/" or "") .. "scheme.lua")
local x, y, z, q = weft.dims("x", "y", "z", "q")
local STATE = { x, y, z, q }

local n, picture = math.tointeger(tonumber(arg[1] or 32)), arg[2] or "navier_stokes.png"
assert(n and n >= 16 and n % 2 == 0, "usage: main.lua [CELLS_PER_SIDE] [PICTURE], an even number from 16")

-- A flow is a function of x, y, z and t that gives density, pressure and the three velocities.
local function at_centre(flow, h, t, i, j, k) return flow((i - 0.5) * h, (j - 0.5) * h, (k - 0.5) * h, t) end

local start = weft.kernel "start" {
  state = STATE,
  function(state, flow, h)
    for i, j, k in weft.each(x, y, z) do
      local cell, rho, p, u, v, w = state[i][j][k], at_centre(flow, h, 0.0, i, j, k)
      cell[1], cell[2], cell[3], cell[4] = rho, rho * u, rho * v, rho * w
      cell[5] = p / 0.4 + rho * (u * u + v * v + w * w) / 2
    end
  end,
}

-- The mean error in density, and the mean kinetic energy.
local measure = weft.kernel "measure" {
  state = STATE,
  function(state, flow, h, t)
    local off, kinetic, cells = 0, 0, #x * #y * #z
    for i, j, k in weft.each(x, y, z) do
      local cell = state[i][j][k]
      off = off + math.abs(cell[1] - at_centre(flow, h, t, i, j, k))
      kinetic = kinetic + (cell[2] ^ 2 + cell[3] ^ 2 + cell[4] ^ 2) / (2 * cell[1])
    end
    return off / cells, kinetic / cells
  end,
}

local function simulate(flow, case)
  local state = weft.grid { x = case[1], y = case[2], z = case[3], q = 5 }:field(x, y, z, q)
  local h, steps = case.length / case[1], math.ceil(case.time / case.longest_step)
  start(state, flow, h)
  local before = weft.clock()
  advance(state, case.viscosity or 0.0, h, case.time / steps, steps)
  local result = { state = state, steps = steps, seconds = weft.clock() - before }
  result.off, result.kinetic = measure(state, flow, h, case.time)
  return result
end

-- Sod's tube on [0, 1], and its mirror image to make it periodic.
local function sod(px, _, _, t)
  local speed, sound = (math.min(px, 2 - px) - 0.5) / math.max(t, 1e-9), math.sqrt(1.4)
  local p, u = 0.30313017805064707, 0.92745262004895057 -- between the fan and the shock
  if speed < -sound then return 1, 1, 0, 0, 0 end
  if speed < 1.2 * u - sound then
    local b = 1 - (sound + speed) / (6 * sound)
    return b ^ 5, b ^ 7, (sound + speed) / 1.2, 0, 0
  end
  if speed < u then return 0.42631942817849544, p, u, 0, 0 end
  if speed < 1.7521557320301785 then return 0.26557371170530725, p, u, 0, 0 end
  return 0.125, 0.1, 0, 0, 0
end

local tube = simulate(sod, { 16 * n, 2, 2, length = 2, time = 0.2, longest_step = 0.02 / n })
assert(tube.off < 0.1 / n, ("Sod's tube is off by %g"):format(tube.off))
print(("Sod's tube: %d cells, mean error in density %.2e"):format(8 * n, tube.off))

-- At Mach 0.1 the vortex is nearly incompressible, and its energy decays as exp(-4 nu t).
local function vortex(px, py)
  local p = 100 / 1.4 - (math.cos(2 * px) + math.cos(2 * py)) / 4
  return 1, p, math.cos(px) * math.sin(py), -math.sin(px) * math.cos(py), 0
end

local decayed = simulate(vortex, { n, n, n, length = 2 * math.pi, time = 1, longest_step = 0.25 / n, viscosity = 0.1 })
local left = decayed.kinetic / 0.25
assert(math.abs(left - math.exp(-0.4)) < 0.002 + (7 / n) ^ 4, ("the vortex kept %g of its energy"):format(left))
local zoom = 400 // n + 1
weft.grid {}:field(zoom * n, zoom * n, { device = "cpu" })
  :fill(function(i, j) return decayed.state[(i - 1) // zoom + 1][(j - 1) // zoom + 1][1][5] end):image(picture)
print(("Taylor-Green: %d^3 cells, %d steps in %.3f s, kept %.9f of its energy (exactly %.4f); drew %s")
  :format(n, decayed.steps, decayed.seconds, left, math.exp(-0.4), picture))

-- A ripple of density, carried along the diagonal. The error in time is of third order, so the step
-- shrinks faster than the cell to keep it below the fifth-order error in space.
local function ripple(px, py, pz, t) return 1 + 0.2 * math.sin(2 * math.pi * (px + py + pz - 3 * t)), 1, 1, 1, 1 end
local function ripple_error(cells)
  return simulate(ripple, { cells, cells, cells, length = 1, time = 0.03, longest_step = 0.3 / n ^ (5 / 3) }).off
end

local order = math.log(ripple_error(n // 2) / ripple_error(n), 2)
assert(order > 4.5, ("the order of convergence is only %.2f"):format(order))
print(("ripple: the error falls with order %.2f from %d^3 to %d^3 cells"):format(order, n // 2, n))
