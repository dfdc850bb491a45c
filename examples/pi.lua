-- Pi is the integral of 4 / (1 + t^2) from 0 to 1, here by the midpoint rule.
-- usage: pi.lua [INTERVALS]
local weft = require "weft"

local intervals = math.tointeger(tonumber(arg[1] or 1e9))
assert(intervals and intervals >= 1, "usage: pi.lua [INTERVALS]")

local pi = weft.kernel "pi" {
  function(n)
    local s, h = 0, 1 / n
    for i in weft.each(n) do
      local t = (i - 0.5) * h
      s = s + 4 / (1 + t * t)
    end
    return s * h
  end,
}

pi(1000) -- the first call compiles
local before = weft.clock()
local estimate = pi(intervals)
local seconds = weft.clock() - before

-- The rule comes out too high by h^2 / 12, and the next term is of the order of h^6.
local expected = math.pi + 1 / 12 / intervals ^ 2
assert(math.abs(estimate - expected) < 1e-11 + 0.1 / intervals ^ 6, ("%.15f is not pi"):format(estimate))
print(("pi = %.15f: %d intervals in %.3f s, %.2f billion a second")
  :format(estimate, intervals, seconds, intervals / seconds / 1e9))
