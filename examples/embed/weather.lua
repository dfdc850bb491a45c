-- The physics that weather.f90 loads. Each routine knows only one column.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

local HEATING = 2490 -- kelvin per unit of vapour condensed

-- Implicit vertical mixing, with no flux through the ground or the top.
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

-- Vapour above saturation rains out, and warms its layer. Returns the rain.
local function condense(T, vapour, pressure)
  local rain = 0
  for k = 1, #T do
    local saturated = 380 / pressure[k] * math.exp(17.27 * (T[k] - 273.15) / (T[k] - 35.86))
    if vapour[k] > saturated then
      local slope = saturated * 4098 / (T[k] - 35.86) ^ 2
      local excess = (vapour[k] - saturated) / (1 + HEATING * slope)
      T[k], vapour[k], rain = T[k] + HEATING * excess, vapour[k] - excess, rain + excess
    end
  end
  return rain
end

return weft.kernel "physics" {
  T = { x:halo(1), y:halo(1), z },
  vapour = { x:halo(1), y:halo(1), z },
  pressure = { z },
  function(T, vapour, pressure, rate)
    local rain = 0
    for i, j in weft.each(x, y) do
      mix(T[i][j], rate)
      mix(vapour[i][j], rate)
      rain = rain + condense(T[i][j], vapour[i][j], pressure)
    end
    return rain
  end,
}
