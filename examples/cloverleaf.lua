-- CloverLeaf: a dense, hot block of gas bursts into a closed box. Each step moves a staggered grid with the flow, then
-- remaps onto the fixed one. The answers are the kinetic energies published with the original, and one from running it.
-- The picture is the density at the end.
-- usage: cloverleaf.lua [1|2|4|small] [PICTURE]
local weft = require "weft"

local PROBLEMS = {
  ["1"] = { nx = 10, ny = 2, height = 2, steps = 75, answer = 1.82280367310258 },
  ["2"] = { nx = 960, ny = 960, height = 10, steps = 87, answer = 1.19316898756307 },
  ["4"] = { nx = 3840, ny = 3840, height = 10, steps = 87, answer = 0.307475452287895 },
  small = { nx = 40, ny = 40, height = 10, steps = 30, answer = 2.525185896017285 },
}
local problem = assert(PROBLEMS[arg[1] or "2"], "usage: cloverleaf.lua [1|2|4|small] [PICTURE]")
local picture = arg[2] or "cloverleaf.png"
local dx, dy = 10 / problem.nx, problem.height / problem.ny
local V, TINY = dx * dy, 1e-16

-- Node (i, j) and faces (i, j) are at the low corner and sides of cell (i, j). One shape, with two layers of ghosts,
-- holds data of any of these kinds.
local x, y = weft.dims("x", "y")
local X, Y = x:halo(2, 3), y:halo(2, 3)
local MESH = { X, Y }
local function temp() return weft.temp(X, Y) end

-- What is the same along x and along y is written once, on lines of a field.
local ALONG_X = { cells = x, across = y, all_lines = Y, line = function(f, j) return f[X][j] end }
local ALONG_Y = { cells = y, across = x, all_lines = X, line = function(f, i) return f[i] end }

------------------------------------------------------------------------------------------ walls
-- How each kind of data mirrors along one axis. Ghost 1 - g takes index g + low, and ghost n + extra + g takes
-- n + high - g, where n is the number of cells.
local CELL = { low = 0, high = 1, extra = 0, sign = 1 }
local NODE = { low = 1, high = 1, extra = 1, sign = 1 }
local NORMAL = { low = 1, high = 1, extra = 1, sign = -1 } -- a velocity or flux into the wall
local SIDE = { low = 1, high = 0, extra = 0, sign = 1 } -- a flux along it

local function mirror(axis, kind, ...)
  for g, t in weft.each(2, axis.all_lines) do
    for _, field in ipairs { ... } do
      local f, n = axis.line(field, t), #axis.cells
      f[1 - g], f[n + kind.extra + g] = kind.sign * f[g + kind.low], kind.sign * f[n + kind.high - g]
    end
  end
end

local function refresh(x_kind, y_kind, ...)
  mirror(ALONG_Y, y_kind, ...)
  mirror(ALONG_X, x_kind, ...)
end

local function refresh_state(s)
  refresh(CELL, CELL, s.rho, s.e)
  refresh(NORMAL, NODE, s.u)
  refresh(NODE, NORMAL, s.v)
end

------------------------------------------------------------------------------------------ moving with the flow
local function pressure(rho, e) return 0.4 * rho * e end

-- Sums over the two nodes of a cell's left, right, bottom and top side.
local function sides(w, i, j)
  return w[i][j] + w[i][j + 1], w[i + 1][j] + w[i + 1][j + 1], w[i][j] + w[i + 1][j], w[i][j + 1] + w[i + 1][j + 1]
end

local function viscosity(s, p, i, j)
  local uL, uR, uB, uT = sides(s.u, i, j)
  local vL, vR, vB, vT = sides(s.v, i, j)
  local px, py = (p[i + 1][j] - p[i - 1][j]) / (2 * dx), (p[i][j + 1] - p[i][j - 1]) / (2 * dy)
  local shear = (uT - uB) / (2 * dy) + (vR - vL) / (2 * dx)
  local strain = px ^ 2 * (uR - uL) / (2 * dx) + py ^ 2 * (vT - vB) / (2 * dy) + shear * px * py
  strain = strain / math.max(px ^ 2 + py ^ 2, TINY)
  if strain > 0 or dx * (uR - uL) + dy * (vT - vB) >= 0 then return 0 end
  px, py = math.max(math.abs(px), TINY), math.max(math.abs(py), TINY)
  return 2 * s.rho[i][j] * (strain * math.sqrt(px ^ 2 + py ^ 2) * math.min(dx / px, dy / py)) ^ 2
end

local function stable_step(s, p, q, i, j)
  local uL, uR = sides(s.u, i, j)
  local _, _, vB, vT = sides(s.v, i, j)
  local sound = math.sqrt((1.4 * p[i][j] + 2 * q[i][j]) / s.rho[i][j])
  local flow = math.max(dy * math.abs(uL), dy * math.abs(uR), dx * math.abs(vB), dx * math.abs(vT), TINY * V)
  local compression = -(dy * (uR - uL) + dx * (vT - vB)) / (2 * V)
  return math.min(0.7 * math.min(dx, dy) / sound, V / flow, 0.7 / math.max(compression, TINY))
end

-- The density and energy of a cell whose volume changes by `growth`.
local function expand(s, p, q, i, j, growth)
  local rho = s.rho[i][j]
  return rho * V / (V + growth), s.e[i][j] - (p[i][j] + q[i][j]) * growth / (rho * V)
end

-- Returns the step taken, and the volume that crosses each face.
local function lagrangian_step(s, longest)
  local p, q, dt = temp(), temp(), longest
  refresh_state(s)
  for i, j in weft.each(x:halo(1), y:halo(1)) do p[i][j] = pressure(s.rho[i][j], s.e[i][j]) end
  for i, j in weft.each(x, y) do
    q[i][j] = viscosity(s, p, i, j)
    dt = math.min(dt, stable_step(s, p, q, i, j))
  end

  for i, j in weft.each(x, y) do -- the pressure half a step on
    local uL, uR = sides(s.u, i, j)
    local _, _, vB, vT = sides(s.v, i, j)
    p[i][j] = pressure(expand(s, p, q, i, j, dt / 4 * (dy * (uR - uL) + dx * (vT - vB))))
  end
  refresh(CELL, CELL, p, q)

  local mean_u, mean_v = temp(), temp()
  for i, j in weft.each(x:halo(0, 1), y:halo(0, 1)) do
    local function P(a, b) return p[i + a][j + b] + q[i + a][j + b] end
    local mass = V * (s.rho[i - 1][j - 1] + s.rho[i][j - 1] + s.rho[i - 1][j] + s.rho[i][j]) / 4
    local u = s.u[i][j] - dt * dy * (P(0, 0) - P(-1, 0) + P(0, -1) - P(-1, -1)) / (2 * mass)
    local v = s.v[i][j] - dt * dx * (P(0, 0) - P(0, -1) + P(-1, 0) - P(-1, -1)) / (2 * mass)
    mean_u[i][j], mean_v[i][j] = (s.u[i][j] + u) / 2, (s.v[i][j] + v) / 2
    s.u[i][j], s.v[i][j] = u, v
  end

  local Fx, Fy = temp(), temp()
  for i, j in weft.each(x:halo(0, 1), y) do Fx[i][j] = dt * dy * (mean_u[i][j] + mean_u[i][j + 1]) / 2 end
  for i, j in weft.each(x, y:halo(0, 1)) do Fy[i][j] = dt * dx * (mean_v[i][j] + mean_v[i + 1][j]) / 2 end
  for i, j in weft.each(x, y) do
    s.rho[i][j], s.e[i][j] = expand(s, p, q, i, j, Fx[i + 1][j] - Fx[i][j] + Fy[i][j + 1] - Fy[i][j])
  end
  refresh(CELL, CELL, s.rho, s.e)
  refresh(NORMAL, SIDE, Fx)
  refresh(SIDE, NORMAL, Fy)
  return dt, Fx, Fy
end

------------------------------------------------------------------------------------------ remapping
-- What a flux carries from between f[n - 1] and f[n], with van Leer's limiter. `share` is the part of the donor
-- that leaves, `weighted` that part by mass if it differs, and `beyond` the index past n.
local function carried(f, n, beyond, forwards, share, weighted)
  local upwind, donor, downwind = f[beyond], f[n], f[n - 1]
  if forwards then upwind, donor, downwind = f[n - 2], f[n - 1], f[n] end
  local a, b = donor - upwind, downwind - donor
  if a * b <= 0 then return donor end
  local slope = math.min(math.abs(a), math.abs(b), ((1 + share) * math.abs(a) + (2 - share) * math.abs(b)) / 6)
  return donor + (1 - (weighted or share)) * (b > 0 and slope or -slope)
end

local function of_donor(f, n, forwards) return forwards and f[n - 1] or f[n] end

-- Moves mass and energy between cells, whose volumes go from V0 to V1. Returns the mass that crosses each face.
local function remap_cells(s, axis, F, V0, V1)
  local line, M, H = axis.line, temp(), temp()
  for n, t in weft.each(axis.cells:halo(0, 2), axis.across) do
    local flux, rho, beyond = line(F, t)[n], line(s.rho, t), math.min(n + 1, #axis.cells + 2)
    local volume = of_donor(line(V0, t), n, flux > 0)
    local share = math.abs(flux) / volume
    local mass = flux * carried(rho, n, beyond, flux > 0, share)
    local weighted = math.abs(mass) / (of_donor(rho, n, flux > 0) * volume)
    line(M, t)[n], line(H, t)[n] = mass, mass * carried(line(s.e, t), n, beyond, flux > 0, share, weighted)
  end
  for n, t in weft.each(axis.cells, axis.across) do
    local rho, e, mass_flux, energy_flux = line(s.rho, t), line(s.e, t), line(M, t), line(H, t)
    local before = rho[n] * line(V0, t)[n]
    local after = before + mass_flux[n] - mass_flux[n + 1]
    rho[n], e[n] = after / line(V1, t)[n], (e[n] * before + energy_flux[n] - energy_flux[n + 1]) / after
  end
  return M
end

-- Moves momentum between nodes. Flux n is the one between nodes n - 1 and n.
local function remap_nodes(s, axis, M, V1)
  local line, flux, before, after = axis.line, temp(), temp(), temp()
  local rows = axis.across:halo(0, 1)
  for n, t in weft.each(axis.cells:halo(1, 3), rows) do
    local below, above = line(M, t - 1), line(M, t)
    line(flux, t)[n] = (below[n - 1] + above[n - 1] + below[n] + above[n]) / 4
  end
  for n, t in weft.each(axis.cells:halo(1, 2), rows) do
    local function mass(a, b) return line(s.rho, t + b)[n + a] * line(V1, t + b)[n + a] end
    line(after, t)[n] = (mass(-1, -1) + mass(0, -1) + mass(-1, 0) + mass(0, 0)) / 4
    line(before, t)[n] = line(after, t)[n] - line(flux, t)[n] + line(flux, t)[n + 1]
  end
  for _, velocity in ipairs { s.u, s.v } do
    local W = temp()
    for n, t in weft.each(axis.cells:halo(0, 2), rows) do
      local mass = line(flux, t)[n]
      local share = math.abs(mass) / of_donor(line(before, t), n, mass >= 0)
      line(W, t)[n] = mass * carried(line(velocity, t), n, n + 1, mass >= 0, share)
    end
    for n, t in weft.each(axis.cells:halo(0, 1), rows) do
      local w = line(velocity, t)
      w[n] = (w[n] * line(before, t)[n] + line(W, t)[n] - line(W, t)[n + 1]) / line(after, t)[n]
    end
  end
end

-- `pending` is 1 if the sweep along the other axis is yet to come, else 0.
local function sweep(s, axis, Fx, Fy, pending)
  local V0, V1 = temp(), temp()
  for i, j in weft.each(x:halo(2), y:halo(2)) do
    local own, other = Fx[i + 1][j] - Fx[i][j], Fy[i][j + 1] - Fy[i][j]
    if axis == ALONG_Y then own, other = other, own end
    V1[i][j] = V + pending * other
    V0[i][j] = V1[i][j] + own
  end
  local M = remap_cells(s, axis, axis == ALONG_X and Fx or Fy, V0, V1)
  refresh_state(s)
  if axis == ALONG_X then refresh(NORMAL, SIDE, M) else refresh(SIDE, NORMAL, M) end
  remap_nodes(s, axis, M, V1)
end

------------------------------------------------------------------------------------------ the run
local simulate = weft.kernel "simulate" {
  rho = MESH, e = MESH, u = MESH, v = MESH,
  function(rho, e, u, v, steps)
    local s, last_dt = { rho = rho, e = e, u = u, v = v }, 0.04
    for step = 1, steps do
      local dt, Fx, Fy = lagrangian_step(s, math.min(0.04, 1.5 * last_dt))
      if step % 2 == 1 then
        sweep(s, ALONG_X, Fx, Fy, 1)
        sweep(s, ALONG_Y, Fx, Fy, 0)
      else
        sweep(s, ALONG_Y, Fx, Fy, 1)
        sweep(s, ALONG_X, Fx, Fy, 0)
      end
      last_dt = dt
    end
  end,
}

local start = weft.kernel "start" {
  rho = MESH, e = MESH, u = MESH, v = MESH,
  function(rho, e, u, v)
    for i, j in weft.each(X, Y) do
      local inside = (i - 0.99) * dx < 5 and (j - 0.99) * dy < 2
      rho[i][j], e[i][j], u[i][j], v[i][j] = inside and 1 or 0.2, inside and 2.5 or 1, 0, 0
    end
  end,
}

local kinetic_energy = weft.kernel "kinetic_energy" {
  rho = MESH, u = MESH, v = MESH,
  function(rho, u, v)
    local total = 0
    for i, j in weft.each(x, y) do
      local function node(a, b) return (u[i + a][j + b] ^ 2 + v[i + a][j + b] ^ 2) / 2 end
      total = total + rho[i][j] * V * (node(0, 0) + node(1, 0) + node(0, 1) + node(1, 1)) / 4
    end
    return total
  end,
}

local grid = weft.grid { x = problem.nx, y = problem.ny }
local rho, e, u, v = grid:field(X, Y), grid:field(X, Y), grid:field(X, Y), grid:field(X, Y)
start(rho, e, u, v)
simulate(rho, e, u, v, 2) -- the first call compiles
start(rho, e, u, v)
local before = weft.clock()
simulate(rho, e, u, v, problem.steps)
local seconds = weft.clock() - before

local energy = kinetic_energy(rho, u, v)
assert(math.abs(energy / problem.answer - 1) < 1e-9, ("the kinetic energy is %.14f"):format(energy))
rho[x][y]:image(picture)
print(("cloverleaf: %d x %d cells, %d steps in %.3f s, kinetic energy %.12f; drew %s")
  :format(problem.nx, problem.ny, problem.steps, seconds, energy, picture))
