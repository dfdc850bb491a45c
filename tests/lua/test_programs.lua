-- Whole programs that check themselves: those in tests/programs/, and the first examples.
local t = require "harness"

local function passes(order, ...)
  local words = { t.build .. "/weft", "run", "--order", order, ... }
  t.test(("%s in order %q"):format(table.concat({ ... }, " "), order), function() t.output_of(words) end)
end

local ORDERS = {
  columns = { "x y z", "z x y", "y z x" },
  coulomb = { "" },
  edge_errors = { "" },
  edge_lua = { "" },
  miniweather = { "x z q", "q z x" },
  tealeaf = { "x y", "y x" },
}

for _, name in ipairs { "columns", "coulomb", "edge_errors", "edge_lua", "miniweather", "tealeaf" } do
  for _, order in ipairs(ORDERS[name]) do passes(order, ("tests/programs/%s.lua"):format(name)) end
end
passes("x y", "examples/heat.lua", 67, 9)
passes("y x", "examples/heat.lua", 67, 9)
passes("", "examples/pi.lua", 10001)
