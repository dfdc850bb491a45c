-- The compressible Navier-Stokes equations of an ideal gas in a periodic box of cubic cells: fifth-order WENO for the
-- inviscid fluxes, fourth-order central differences for the viscous ones, and third-order Runge-Kutta in time.
-- A state holds density, three momenta and total energy. main.lua and main.f90 both drive this kernel.
local weft = require "weft"
local x, y, z, q = weft.dims("x", "y", "z", "q")
local gamma, prandtl = 1.4, 0.72
local RHO, ENERGY = 1, 5 -- of a state; the momentum along axis a is 1 + a
local PRESSURE, TEMPERATURE, SOUND = 4, 5, 6 -- of the primitives; the velocity along axis a is a

-- The cell that lies d further along an axis.
local function neighbour(f, i, j, k, axis, d)
  if axis == 1 then return f[x:wrap(i + d)][j][k] end
  if axis == 2 then return f[i][y:wrap(j + d)][k] end
  return f[i][j][z:wrap(k + d)]
end

local function primitives(out, state)
  local volume, kinetic = 1 / state[RHO], 0
  for a = 1, 3 do
    out[a] = state[1 + a] * volume
    kinetic = kinetic + state[1 + a] * out[a] / 2
  end
  out[PRESSURE] = (gamma - 1) * (state[ENERGY] - kinetic)
  out[TEMPERATURE] = out[PRESSURE] * volume
  out[SOUND] = math.sqrt(gamma * out[TEMPERATURE])
end

-- Along each axis, the stress on the three momenta and then the flow of energy.
local function viscous_fluxes(out, gas, i, j, k, mu, h)
  local function slope(v, axis)
    local function at(d) return neighbour(gas, i, j, k, axis, d)[v] end
    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) * (1 / (12 * h))
  end
  local divergence = slope(1, 1) + slope(2, 2) + slope(3, 3)
  for axis = 1, 3 do
    local energy = mu * gamma / ((gamma - 1) * prandtl) * slope(TEMPERATURE, axis)
    for a = 1, 3 do
      local stress = mu * (slope(a, axis) + slope(axis, a) - (a == axis and 2 / 3 * divergence or 0))
      out[axis][i][j][k][a], energy = stress, energy + stress * gas[i][j][k][a]
    end
    out[axis][i][j][k][4] = energy
  end
end

-- The value between c and d, from the smoothest of three parabolas: WENO-Z, with its weights over one denominator.
local function weno(a, b, c, d, e)
  local function roughness(curve, slope) return 13 / 12 * curve ^ 2 + slope ^ 2 / 4 + 1e-20 end
  local left, middle = roughness(a - 2 * b + c, a - 4 * b + 3 * c), roughness(b - 2 * c + d, b - d)
  local right = roughness(c - 2 * d + e, 3 * c - 4 * d + e)
  local spread = math.abs(left - right)
  local wl, wm = (left + spread) * middle * right, 6 * (middle + spread) * left * right
  local wr = 3 * (right + spread) * left * middle
  return (wl * (2 * a - 7 * b + 11 * c) + wm * (5 * c - b + 2 * d) + wr * (2 * c + 5 * d - e)) / (6 * (wl + wm + wr))
end

local function inviscid_flux(state, gas, axis, v)
  local push = v == 1 + axis and gas[PRESSURE] or v == ENERGY and gas[PRESSURE] * gas[axis] or 0
  return state[v] * gas[axis] + push
end

-- Through the face on a cell's high side. Each flux is split into the waves that go forwards and backwards.
local function face_fluxes(out, state, gas, viscous, i, j, k, axis)
  local function at(f, d) return neighbour(f, i, j, k, axis, d) end
  local fastest = 0
  for d = -2, 3 do fastest = math.max(fastest, math.abs(at(gas, d)[axis]) + at(gas, d)[SOUND]) end
  for v = 1, 5 do
    local function wave(d, sign)
      return (inviscid_flux(at(state, d), at(gas, d), axis, v) + sign * fastest * at(state, d)[v]) / 2
    end
    local flux = weno(wave(-2, 1), wave(-1, 1), wave(0, 1), wave(1, 1), wave(2, 1))
      + weno(wave(3, -1), wave(2, -1), wave(1, -1), wave(0, -1), wave(-1, -1))
    if v ~= RHO then
      local function g(d) return at(viscous, d)[v - 1] end
      flux = flux - (7 * (g(0) + g(1)) - (g(-1) + g(2))) * (1 / 12)
    end
    out[v] = flux
  end
end

-- out = keep * start + (1 - keep) * (an Euler step from state)
local function stage(out, keep, start, state, mu, h, dt)
  local gas = weft.temp(x, y, z, 6)
  local viscous = { weft.temp(x, y, z, 4), weft.temp(x, y, z, 4), weft.temp(x, y, z, 4) }
  local fluxes = { weft.temp(x, y, z, q), weft.temp(x, y, z, q), weft.temp(x, y, z, q) }
  for i, j, k in weft.each(x, y, z) do primitives(gas[i][j][k], state[i][j][k]) end
  for i, j, k in weft.each(x, y, z) do viscous_fluxes(viscous, gas, i, j, k, mu, h) end
  for axis, flux in ipairs(fluxes) do
    for i, j, k in weft.each(x, y, z) do face_fluxes(flux[i][j][k], state, gas, viscous[axis], i, j, k, axis) end
  end
  for i, j, k, v in weft.each(x, y, z, q) do
    local outflow = 0
    for axis, flux in ipairs(fluxes) do outflow = outflow + flux[i][j][k][v] - neighbour(flux, i, j, k, axis, -1)[v] end
    out[i][j][k][v] = keep * start[i][j][k][v] + (1 - keep) * (state[i][j][k][v] - dt / h * outflow)
  end
end

-- mu is the viscosity and h the side of a cell.
return weft.kernel "navier_stokes" {
  state = { x, y, z, q },
  function(state, mu, h, dt, steps)
    assert(#q == 5, "a state has five components")
    local work = weft.temp(x, y, z, q)
    for _ = 1, steps do
      stage(work, 0, state, state, mu, h, dt)
      stage(work, 3 / 4, state, work, mu, h, dt)
      stage(state, 1 / 3, state, work, mu, h, dt)
    end
  end,
}
