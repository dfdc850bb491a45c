-- usage: test_programs.lua [small|full]
-- Runs the programs in tests/programs, which check themselves, in every storage order.
local t = require "harness"

local size = arg[1] or "small"
local orders_of = {
  { "columns", "x y z", "x z y", "y x z", "y z x", "z x y", "z y x" },
  { "coulomb", "n t cell degree", "degree cell t n" },
  { "edge_errors", "x y z", "z y x" },
  { "edge_lua", "x y", "y x" },
  { "miniweather", "x z q", "x q z", "z x q", "z q x", "q x z", "q z x" },
  { "tealeaf", "x y", "y x" },
}

for _, program in ipairs(orders_of) do
  local name = program[1]
  -- The interpreter is slow, and addresses every order in one way.
  for _, order in ipairs { table.unpack(program, 2, t.device == "reference" and 2 or #program) } do
    t.test(("%s %s in order %s"):format(name, size, order), function()
      t.output_of { t.build .. "/weft", "run", "--order", order, "tests/programs/" .. name .. ".lua", size }
    end)
  end
end

t.test("the first examples", function()
  for _, order in ipairs { "x y", "y x" } do
    t.output_of { t.build .. "/weft", "run", "--order", order, "examples/heat.lua", 67, 9 }
  end
  t.output_of { t.build .. "/weft", "run", "examples/pi.lua", 10001 }
end)
