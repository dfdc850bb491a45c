-- Ranges and dimensions, as the interpreter sees them.
local t = require "harness"
local weft = require "weft"
local x = weft.dims("x")

local function indices(r)
  local list = {}
  for i in weft.each(r) do list[#list + 1] = i end
  return list
end

t.test("a range has the indices of a numeric for", function()
  for first = -3, 3 do
    for _, limit in ipairs { -4, -2.5, 0, 1, 2.5, 7 } do
      for _, step in ipairs { -3, -1, 1, 2 } do
        local expected, r = {}, weft.range(first, limit, step)
        for i = first, limit, step do expected[#expected + 1] = i end
        t.equal(indices(r), expected, tostring(r))
        t.equal({ #r, r.first }, { #expected, first })
        if #r > 0 then t.equal(r.last, expected[#expected]) end
      end
    end
  end
end)

t.test("halo, inner and from", function()
  local r = weft.range(1, 5)
  t.equal(indices(r:halo(1)), { 0, 1, 2, 3, 4, 5, 6 })
  t.equal(indices(r:halo(0, 1)), { 1, 2, 3, 4, 5, 6 })
  t.equal(indices(r:inner(1, 2)), { 2, 3 })
  t.equal(indices(r:inner(3)), {})
  t.equal(indices(r:from(0)), { 0, 1, 2, 3, 4 })
  t.equal(indices(weft.range(10, 2, -2):inner(1)), { 8, 6, 4 })
end)

t.test("wrap and clamp", function()
  local r, wrapped, clamped = weft.range(0, 2), {}, {}
  for i = -4, 4 do wrapped[#wrapped + 1], clamped[#clamped + 1] = r:wrap(i), r:clamp(i) end
  t.equal(wrapped, { 2, 0, 1, 2, 0, 1, 2, 0, 1 })
  t.equal(clamped, { 0, 0, 0, 0, 0, 1, 2, 2, 2 })
  local odd = weft.range(5, 1, -2)
  t.equal({ odd:wrap(7), odd:wrap(-1), odd:clamp(9), odd:clamp(-9) }, { 1, 5, 5, 1 })
end)

t.test("ranges print as they are written", function()
  t.equal({ tostring(x), tostring(x:halo(0, 1)), tostring(x:inner(2)), tostring(x:from(0)) },
    { "x", "x:halo(0, 1)", "x:inner(2, 2)", "x:from(0)" })
  t.equal(tostring(weft.range(1, 10, 4)), "range(1, 9, 4)")
end)

t.test("mistakes name the user's line", function()
  for text, mistake in pairs {
    ["step of a range is zero"] = function() weft.range(1, 2, 0) end,
    ["must be an integer"] = function() weft.range(0.5, 2) end,
    ["must be a number"] = function() weft.range(1) end,
    ["must fit an integer"] = function() weft.range(1, math.huge) end,
    ["too far apart"] = function() weft.range(math.maxinteger, math.mininteger) end,
    ["ends of this range"] = function() weft.range(0, math.maxinteger) end,
    ["in a coroutine"] = function() error(select(2, coroutine.resume(coroutine.create(indices), 3)), 0) end,
    ["only inside a kernel"] = function() local _ = #x end,
    ["empty range"] = function() weft.range(1, 0):wrap(1) end,
    ["cannot be changed"] = function() x.last = 3 end,
    ["needs a name"] = function() weft.dims("x y") end,
  } do
    assert(t.raises(text, mistake):find "^[^:]*test_ranges%.lua:%d+: ")
  end
end)
