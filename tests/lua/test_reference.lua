-- What only the reference device does. The programs test the rest of it.
local t = require "harness"
local weft = require "weft"
local x = weft.dims("x")

local function line(values) return weft.grid({}, { device = "reference" }):field(#values):copy(values) end
local function run(body, u) return weft.kernel "k" { u = { x }, body } (u) end

t.test("an iteration sees its own stores, and otherwise the cells from before the loop", function()
  local field = line { 1, 2, 3, 4 }
  run(function(u)
    for _ = 1, 2 do
      for i in weft.each(x) do
        u[i] = u[x:wrap(i - 1)]
        u[i] = 10 * u[i]
      end
    end
  end, field)
  t.equal(field:totable(), { 300, 400, 100, 200 })
end)

t.test("atomics give the old value, and skip NaN", function()
  local field, old = line { 5, 5, 5 }, {}
  run(function(u)
    for i in weft.each(3) do
      old[i] = weft.atomic_add(u, 1, i)
      weft.atomic_min(u, 2, i == 2 and 0 / 0 or i + 1)
      weft.atomic_max(u, 3, i == 2 and 0 / 0 or 2 * i)
    end
  end, field)
  t.equal({ field:totable(), old }, { { 11, 2, 6 }, { 5, 6, 8 } })
end)

t.test("temps have the kernel's precision", function()
  local seen
  local kernel = weft.kernel "k" { u = { x }, function(u) seen = weft.temp(x).type .. #u end }
  local narrow = weft.grid({}, { device = "reference", type = "f32" }):field(2)
  kernel(narrow)
  t.equal(seen, "f322")
  kernel:with { precision = "f64" } (narrow)
  t.equal(seen, "f642")
end)

t.test("what a parallel loop may not do is refused, and the next call works", function()
  for text, body in pairs {
    ["write the same cell"] = function(u) for _ in weft.each(x) do u[1] = 0 end end,
    ["cannot also read or write"] = function(u) for i in weft.each(x) do weft.atomic_add(u, 1, u[i]) end end,
    ["may only reduce"] = function(u) for i in weft.each(x) do for _ in weft.each(1) do u[i] = 0 end end end,
    ["cannot leave a parallel loop"] = function(u) for i in weft.each(x) do if u[i] > 1 then break end end end,
    ["two iterations"] = function(u) for _ in weft.each(x) do u:fill(0) end end,
    ["only numbers and booleans"] = function(u) return u end,
  } do
    assert(t.raises(text, run, body, line { 1, 2 }):find "test_reference%.lua:%d+")
    t.equal(run(function(u)
      for i in weft.each(x) do u[i] = u[3 - i] end
      return u[2]
    end, line { 1, 2 }), 1)
    t.raises("only inside a kernel", function() return #x end)
  end
end)

t.test("an error lists the calls that led to it", function()
  local function helper(u) return u[9] end
  local message = t.raises("index 9", run, function(u) return 1 + helper(u) end, line { 1 })
  assert(message:find("\n  called from [^\n]*test_reference.lua:" .. debug.getinfo(1, "l").currentline - 1 .. "$"))
end)
