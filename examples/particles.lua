-- Tracers in a vortex that winds a disc into a spiral and then unwinds it, after the example in Hybrid Fortran.
-- The picture shows the spiral at its tightest.
-- usage: particles.lua [PARTICLES] [PICTURE]
local weft = require "weft"
local p, x, y = weft.dims("p", "x", "y")

local count, picture = math.tointeger(tonumber(arg[1] or 262144)), arg[2] or "particles.png"
assert(count and count >= 1, "usage: particles.lua [PARTICLES] [PICTURE]")
local dt, period = 0.01, 8
local steps = math.floor(period / dt + 0.5)

-- A forward Euler step of one particle. The kernel and the check both call it.
local function push(a, b, step)
  local speed = 2 * math.cos(math.pi * (step - 1) * dt / period)
  local sin_a, cos_a = math.sin(math.pi * a), math.cos(math.pi * a)
  local sin_b, cos_b = math.sin(math.pi * b), math.cos(math.pi * b)
  return a - dt * speed * sin_a ^ 2 * sin_b * cos_b, b + dt * speed * sin_a * cos_a * sin_b ^ 2
end

-- The golden angle spreads the particles evenly over the disc.
local function origin(n)
  local radius, angle = 0.24 * math.sqrt((n - 0.5) / count), n * math.pi * (3 - math.sqrt(5))
  return 0.5 + radius * math.cos(angle), 0.25 + radius * math.sin(angle)
end

local release = weft.kernel "release" {
  px = { p }, py = { p },
  function(px, py)
    for n in weft.each(p) do px[n], py[n] = origin(n) end
  end,
}

local advect = weft.kernel "advect" {
  px = { p }, py = { p },
  function(px, py, first, last)
    for step = first, last do
      for n in weft.each(p) do px[n], py[n] = push(px[n], py[n], step) end
    end
  end,
}

local deposit = weft.kernel "deposit" {
  px = { p }, py = { p }, density = { x, y },
  function(px, py, density)
    for n in weft.each(p) do
      weft.atomic_add(density, x:clamp(math.ceil(px[n] * #x)), y:clamp(math.ceil(py[n] * #y)), 1)
    end
  end,
}

local grid = weft.grid { p = count, x = 400, y = 400 }
local px, py, density = grid:field(p), grid:field(p), grid:field(x, y)
advect(px, py, 1, 2) -- the first call compiles
release(px, py)

local function timed_advect(first, last)
  local before = weft.clock()
  advect(px, py, first, last)
  return weft.clock() - before
end

local seconds = timed_advect(1, steps // 2)
deposit(px, py, density)
density:image(picture)
seconds = seconds + timed_advect(steps // 2 + 1, steps)

-- The check: a sample of the particles take the same steps in plain Lua.
for n = 1, count, count // 50 + 1 do
  local a, b = origin(n)
  for step = 1, steps do a, b = push(a, b, step) end
  assert(math.abs(px[n] - a) + math.abs(py[n] - b) < 1e-9, ("particle %d is astray"):format(n))
end
print(("particles: %d tracers, %d steps in %.3f s, the first at x = %.9f; drew %s")
  :format(count, steps, seconds, px[1], picture))
