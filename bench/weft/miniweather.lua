-- The dynamics of miniWeather on square cells, periodic in x and 10 km high in y: fourth-order finite volumes with
-- hyperviscosity, and three Runge-Kutta stages along each direction.
local weft = require "weft"
local x, y, q = weft.dims("x", "y", "q")
local X, Y = x:halo(2), y:halo(2)
local DENS, UMOM, WMOM, RHOT = 1, 2, 3, 4
local grav, cp, rd, p0, theta0 = 9.8, 1004, 287, 1e5, 300
local C0, gamma = 27.5629410929725921, 1.40027894002789401
local viscosity = ... or 0.05 -- the chunk's argument, so that copies of this program can be told apart

-- Hydrostatic density, density * potential temperature, and pressure.
local function background(height)
  local pressure = p0 * (1 - grav * height / (theta0 * cp)) ^ (cp / rd)
  local rt = (pressure / C0) ^ (1 / gamma)
  return rt / theta0, rt, pressure
end

-- The fluxes through the face between cells b and c, along the momentum component `normal`.
local function fluxes(out, a, b, c, d, air, normal, nu, wall)
  local value, third = {}, {}
  for v = 1, 4 do
    value[v] = (7 * (b[v] + c[v]) - (a[v] + d[v])) / 12
    third[v] = 3 * (b[v] - c[v]) + (d[v] - a[v])
  end
  local rho, rt = value[DENS] + air[1], value[RHOT] + air[2]
  if wall then
    value[normal], third[DENS] = 0, 0
  end
  local speed, pressure = value[normal] / rho, C0 * rt ^ gamma - air[3]
  for v, carried in ipairs { rho, value[UMOM], value[WMOM], rt } do
    out[v] = speed * carried + (v == normal and pressure or 0) + nu * third[v]
  end
end

-- A stage is out = start + h * tendency(s).
local function stage_x(out, start, s, h, mesh)
  for g, j, v in weft.each(2, y, q) do
    s[1 - g][j][v], s[#x + g][j][v] = s[#x + 1 - g][j][v], s[g][j][v]
  end
  local flux, nu, rate = weft.temp(x:halo(0, 1), y, q), viscosity * mesh.size / (16 * h), h / mesh.size
  for i, j in weft.each(x:halo(0, 1), y) do
    fluxes(flux[i][j], s[i - 2][j], s[i - 1][j], s[i][j], s[i + 1][j], mesh.cells[j], UMOM, nu)
  end
  for i, j, v in weft.each(x, y, q) do
    out[i][j][v] = start[i][j][v] - rate * (flux[i + 1][j][v] - flux[i][j][v])
  end
end

local function stage_y(out, start, s, h, mesh)
  for i, g in weft.each(x, 2) do
    for _, j in ipairs { 1 - g, #y + g } do
      local ghost, edge = s[i][j], s[i][y:clamp(j)]
      ghost[DENS], ghost[WMOM], ghost[RHOT] = edge[DENS], 0, edge[RHOT]
      ghost[UMOM] = edge[UMOM] / mesh.cells[y:clamp(j)][1] * mesh.cells[j][1]
    end
  end
  local flux, nu, rate = weft.temp(x, y:halo(0, 1), q), viscosity * mesh.size / (16 * h), h / mesh.size
  for i, j in weft.each(x, y:halo(0, 1)) do
    local wall = j == 1 or j == #y + 1
    fluxes(flux[i][j], s[i][j - 2], s[i][j - 1], s[i][j], s[i][j + 1], mesh.faces[j], WMOM, nu, wall)
  end
  for i, j, v in weft.each(x, y, q) do
    local weight = v == WMOM and h * grav * s[i][j][DENS] or 0
    out[i][j][v] = start[i][j][v] - rate * (flux[i][j + 1][v] - flux[i][j][v]) - weight
  end
end

return weft.kernel "miniweather" {
  s = { X, Y, q },
  function(s, steps)
    local work = weft.temp(X, Y, q)
    local mesh = { size = 10000 / #y, cells = weft.temp(Y, 3), faces = weft.temp(Y, 3) }
    for j in weft.each(Y) do
      local cell, face = mesh.cells[j], mesh.faces[j]
      cell[1], cell[2], cell[3] = background((j - 0.5) * mesh.size)
      face[1], face[2], face[3] = background((j - 1) * mesh.size)
    end
    local dt = 1.5 * mesh.size / 450
    local function sweep(stage)
      stage(work, s, s, dt / 3, mesh)
      stage(work, s, work, dt / 2, mesh)
      stage(s, s, work, dt, mesh)
    end
    for step = 1, steps do
      if step % 2 == 1 then
        sweep(stage_x)
        sweep(stage_y)
      else
        sweep(stage_y)
        sweep(stage_x)
      end
    end
  end,
}
