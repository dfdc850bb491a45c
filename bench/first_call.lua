-- Prints the seconds that the first call of a case takes, on a small grid.     usage: first_call.lua CASE COPIES
-- Several copies, each with a constant of its own, make one kernel that many times as large.
local here = arg[0]:match "^(.*)/" or "."
local weft = require "weft"

local x, y, q = weft.dims("x", "y", "q")
local name, copies = arg[1], tonumber(arg[2])
local axes = name == "miniweather" and { x:halo(2), y:halo(2), q } or { x, y }
local field = weft.grid { x = 64, y = 32, q = 4 }:field(table.unpack(axes))

local parts = {}
for n = 1, copies do parts[n] = assert(loadfile(("%s/weft/%s.lua"):format(here, name)))(0.05 + n / 1000) end
local kernel = copies == 1 and parts[1] or weft.kernel "copies" {
  state = axes,
  function(state, steps)
    for _, part in ipairs(parts) do part(state, steps) end
  end,
}

local began = weft.clock()
kernel(field, 2)
print(weft.clock() - began)
