-- Sums under `reproducible` have the same bits in every order of their terms.
local t = require "harness"
local weft = require "weft"
local x, y = weft.dims("x", "y")

if t.device == "reference" then
  return t.test("reproducible sums", function() t.skip "the interpreter adds in index order" end)
end

local sum = weft.kernel "sum" { u = { x, y }, function(u, start)
  local s, highest = start, -math.huge
  for i, j in weft.each(x, y) do s, highest = s + u[i][j], math.max(highest, u[i][j]) end
  return s, highest
end }:with { reproducible = true }

local sum_and_clear = weft.kernel "sum_and_clear" { u = { x, y }, function(u)
  local s = 0.0
  for i, j in weft.each(x, y) do
    if u[i][j] ~= 0 then s = s + u[i][j] end
    u[i][j] = 0
  end
  return s
end }:with { reproducible = true }

local function field(order, cells) return weft.grid({ x = 61, y = 47 }, { order = order }):field(x, y):fill(cells) end
local function awkward(i, j) return (-1.3) ^ ((i * 31 + j * 17) % 90) / (i + j) end

t.test("no order of storage or of the terms changes a bit", function()
  local want, highest = sum(field("x y", awkward), 0.0)
  local plain, size, most = 0, 0, 0
  for i = 1, 61 do
    for j = 1, 47 do
      plain, size, most = plain + awkward(i, j), size + math.abs(awkward(i, j)),
        math.max(most, awkward(i, j))
    end
  end
  assert(math.abs(want - plain) < 1e-14 * size)
  t.equal(highest, most)
  local function mirrored(i, j) return awkward(62 - i, (j * 5) % 47 + 1) end
  for _, order in ipairs { "x y", "y x", "x:8 y x" } do
    t.equal(sum(field(order, mirrored), 0.0), want)
    local u = field(order, awkward)
    t.equal(sum_and_clear(u), want)
    t.equal(u[61][47], 0)
  end
end)

t.test("small terms survive large ones that cancel", function()
  local u = field("x y", 2 ^ -10)
  u[1][1], u[61][47] = 2 ^ 60, -2 ^ 60
  t.equal(sum(u, 0.5), 0.5 + (61 * 47 - 2) * 2 ^ -10)
end)

t.test("the ends of the floats", function()
  t.equal(sum(field("x y", 0), 0.0), 0)
  t.equal(sum(field("x y", 5e-324), 0.0), 61 * 47 * 5e-324)
  t.equal(sum(field("x y", 2.0 ^ 1010), 0.0), 61 * 47 * 2.0 ^ 1010)
  local u = field("x y", 1)
  u[3][4] = math.huge
  t.equal(sum(u, 0.0), math.huge)
  u[9][9] = -math.huge
  t.equal(sum(u, 0.0), 0 / 0)
  t.equal(sum(weft.grid { x = 0, y = 3 }:field(x, y), 2.5), 2.5)
end)

t.test("the sums of an inner parallel loop run in index order", function()
  local rows = weft.kernel "rows" { u = { x, y }, function(u)
    for j in weft.each(y) do
      local s = 0.0
      for i in weft.each(x) do s = s + u[i][j] end
      u[1][j] = s
    end
  end }:with { reproducible = true }
  for _, order in ipairs { "x y", "y x" } do
    local u, plain = field(order, awkward), 0.0
    rows(u)
    for i = 1, 61 do plain = plain + awkward(i, 5) end
    t.equal(u[1][5], plain)
  end
end)
