-- Weather physics written for one column, 6 km high: implicit mixing, saturation adjustment and falling rain.
-- Heat is dry static energy / cp in kelvin; water is in kg/kg.
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local AIR = { x, y, z }
local grav, cp, latent, dt = 9.81, 1004, 2.5e6, 60

local function pressure(height) return 1e5 * math.exp(-height / 8000) end

-- The saturation mixing ratio, and its derivative with temperature.
local function saturation(T, p)
  local qs = 380 / p * math.exp(17.27 * (T - 273.15) / (T - 35.86))
  return qs, qs * 17.27 * (273.15 - 35.86) / (T - 35.86) ^ 2
end

local function diffuse(line, exchange, mass)
  local c, d = weft.temp(weft.range(0, #line)), weft.temp(weft.range(0, #line))
  for k = 1, #line do
    local lower, upper = exchange[k] / mass[k], exchange[k + 1] / mass[k]
    local pivot = 1 + lower + upper + lower * c[k - 1]
    c[k], d[k] = -upper / pivot, (line[k] + lower * d[k - 1]) / pivot
  end
  line[#line] = d[#line]
  for k = #line - 1, 1, -1 do
    line[k] = d[k] - c[k] * line[k + 1]
  end
end

local function mix(heat, vapour, mass, dz)
  local exchange = weft.temp(#heat + 1)
  for k = 2, #heat do
    local stability = math.max(0, (heat[k] - heat[k - 1]) / dz)
    exchange[k] = 200 / (1 + 1000 * stability) * dt / dz ^ 2 * (mass[k - 1] + mass[k]) / 2
  end
  diffuse(heat, exchange, mass)
  diffuse(vapour, exchange, mass)
end

local function adjust(heat, vapour, cloud, dz)
  for k = 1, #heat do
    local height = (k - 0.5) * dz
    local T, p, condensed = heat[k] - grav / cp * height, pressure(height), -cloud[k]
    if vapour[k] + cloud[k] > saturation(T + latent / cp * condensed, p) then
      repeat
        local qs, slope = saturation(T + latent / cp * condensed, p)
        local change = (vapour[k] - condensed - qs) / (1 + latent / cp * slope)
        condensed = condensed + change
      until not (math.abs(change) > 1e-12)
    end
    heat[k], vapour[k], cloud[k] = heat[k] + latent / cp * condensed, vapour[k] - condensed, cloud[k] + condensed
  end
end

-- Returns the rain that reaches the ground.
local function sediment(cloud, rain, mass, dz)
  local falling = 0
  for k = #rain, 1, -1 do
    local formed = math.max(0, cloud[k] - 5e-4) * dt / (dt + 300)
    local held = (rain[k] + formed) * mass[k] + falling
    local courant = 14 * (held / dz) ^ 0.125 * dt / dz
    falling = held * courant / (1 + courant)
    cloud[k], rain[k] = cloud[k] - formed, (held - falling) / mass[k]
  end
  return falling
end

local physics = weft.kernel "physics" {
  heat = AIR,
  vapour = AIR,
  cloud = AIR,
  rain = AIR,
  ground = { x, y },
  function(heat, vapour, cloud, rain, ground)
    local mass, dz = weft.temp(z), 6000 / #z
    for k in weft.each(z) do
      mass[k] = (pressure((k - 1) * dz) - pressure(k * dz)) / grav
    end
    for i, j in weft.each(x, y) do
      mix(heat[i][j], vapour[i][j], mass, dz)
      adjust(heat[i][j], vapour[i][j], cloud[i][j], dz)
      ground[i][j] = ground[i][j] + sediment(cloud[i][j], rain[i][j], mass, dz)
    end
  end,
}

-- Turns noise into an atmosphere with patches of cloud.
local start = weft.kernel "sounding" {
  heat = AIR,
  vapour = AIR,
  function(heat, vapour)
    for i, j, k in weft.each(x, y, z) do
      local height = (k - 0.5) * 6000 / #z
      local T = 298 - 0.0065 * height + 0.5 * heat[i][j][k]
      local humidity = 0.9 + 0.1 * vapour[i][j][k] + 0.4 * math.cos(0.9 * i) * math.sin(0.7 * j + height / 1500)
      heat[i][j][k], vapour[i][j][k] = T + grav / cp * height, humidity * saturation(T, pressure(height))
    end
  end,
}

return physics, start
