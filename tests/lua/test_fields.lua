-- Fields, views and their bulk operations, outside kernels.
local t = require "harness"
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

local ORDERS = { "x y z", "x z y", "y x z", "y z x", "z x y", "z y x" }
local function code(i, j, k) return 100 * i + 10 * j + k end
local function block(order, options)
  return weft.grid({ x = 3, y = 4, z = 5 }, { order = order }):field(x, y, z, options or {}):fill(code)
end
local function line(values, options) return weft.grid {}:field(#values, options or {}):copy(values) end

t.test("a new field is zero, and describes itself", function()
  local u = weft.grid({ x = 2, y = 3 }, { order = "z y" }):field(x:halo(1), 2, y, { type = "i32" })
  t.equal({ #u, u.first, u.last, u.shape, u.type, u.order }, { 4, 0, 3, { 4, 2, 3 }, "i32", "y x" })
  t.equal(u[0]:totable(), { { 0, 0, 0 }, { 0, 0, 0 } })
  t.equal(tostring(u), "i32 field [0..3][1..2][1..3] on " .. u.device)
  assert(u.device:find(t.device, 1, true))
end)

t.test("indices do not depend on the storage order", function()
  for _, order in ipairs(ORDERS) do
    local u = block(order)
    t.equal(u.order, order)
    for i, j, k in weft.each(3, 4, 5) do t.equal(u[i][j][k], code(i, j, k)) end
    t.equal(u[2][3]:totable(), { 231, 232, 233, 234, 235 })
    t.equal(u[x][2][3]:totable(), { 123, 223, 323 })
    t.equal(u[3][y][1]:totable(), { 311, 321, 331, 341 })
    t.equal(u[x:inner(1)][4][z:inner(2, 1)]:totable(), { { 243, 244 } })
  end
end)

t.test("a view keeps its first index and shares its cells", function()
  local u = line { 1, 2, 3, 4, 5, 6, 7, 8, 9 }
  local odd = u[weft.range(3, 9, 2)]
  t.equal({ odd.first, odd.last, #odd, odd[3], odd[6] }, { 3, 6, 4, 3, 9 })
  local back = odd[weft.range(5, 3, -1)]
  t.equal(back:totable(), { 7, 5, 3 })
  back[5] = -7
  t.equal(u[7], -7)
  t.equal(#u[weft.range(20, 19)], 0)
end)

t.test("a view keeps its field alive", function()
  local column = block()[2][3]
  collectgarbage()
  collectgarbage()
  t.equal(column[4], 234)
end)

t.test("cells keep their kind, and refuse what does not fit", function()
  t.equal(line({ 0.1 }, { type = "f32" })[1], (string.unpack("f", string.pack("f", 0.1))))
  t.equal(line({ math.maxinteger }, { type = "i64" })[1], math.maxinteger)
  for cell, bad in pairs { i64 = 2.0 ^ 63, i32 = 1 << 31, u8 = -1 } do
    local u = line({ 7.0 }, { type = cell })
    for _, value in ipairs { bad, 0.5, 0 / 0 } do
      t.raises("does not fit a field of type " .. cell, function() u[1] = value end)
      t.raises("does not fit", u.fill, u, value)
    end
    t.equal({ u[1], math.type(u[1]) }, { 7, "integer" })
  end
end)

t.test("cell access and bulk operations see each other, across many pages", function()
  local grid = weft.grid { x = 30000 }
  local u, v = grid:field(x), grid:field(x)
  for i = 1, #u, 7 do u[i] = i end
  v:copy(u)
  t.equal({ v[1], v[2], v[29996] }, { 1, 0, 29996 })
  v[2] = 5
  v[weft.range(3, 30000)]:fill(-1)
  t.equal({ v[2], v[3], v[29996] }, { 5, -1, -1 })
end)

t.test("copy goes between orders, types and devices", function()
  local expected = block():totable()
  for _, order in ipairs(ORDERS) do
    local u = block(order, { type = "i32" }):fill(0):copy(block("y z x", { device = "cpu" }))
    t.equal(u:totable(), expected)
    t.equal(block(order):fill(0):copy(expected):totable(), expected)
  end
end)

t.test("copy between overlapping views reads first", function()
  local u = line { 1, 2, 3, 4 }
  u[weft.range(2, 4)]:copy(u[weft.range(1, 3)])
  t.equal(u:totable(), { 1, 1, 2, 3 })
end)

t.test("a failed fill or copy changes nothing", function()
  local u = weft.grid {}:field(2, 2):fill(9)
  t.raises("table[2] should be a list of 2 entries, not one of 1", u.copy, u, { { 1, 2 }, { 3 } })
  t.raises('cannot store the string "4"', u.copy, u, { { 1, 2 }, { 3, "4" } })
  t.raises("cannot store nil", u.fill, u, function(i) return i == 1 and 0 or nil end)
  assert(not pcall(u.copy, u, line { 1, 2 }))
  t.equal(u:totable(), { { 9, 9 }, { 9, 9 } })
end)

t.test("files are saved and loaded", function()
  local folder <close> = t.scratch()
  local path = folder.path .. "/u.npy"
  block("z x y")[2]:save(path)
  local u = block("x y z"):fill(0)
  u[1]:load(path)
  t.equal({ u[1][4][5], u[2][4][5] }, { 245, 0 })
  u[1]:image(folder.path .. "/u.png")
  local file <close> = assert(io.open(folder.path .. "/u.png", "rb"))
  t.equal(file:read(4), "\137PNG")
  t.raises("test_fields.lua:", function() u:load(path) end)
end)

t.test("reordering keeps the values and the views", function()
  local u = block("x y z")
  local row = u[x][2][3]
  for _, order in ipairs(ORDERS) do
    row[1] = 123
    t.equal(u:reorder(order).order, order)
    t.equal(u:totable(), block():totable())
    row[1] = 0
    t.equal({ u[1][2][3], row[3] }, { 0, 323 })
  end
end)

t.test("fields that are dropped are freed", function()
  if t.device ~= "cpu" then t.skip "only the host's memory is measured" end
  local function resident_megabytes()
    local file <close> = assert(io.open "/proc/self/statm")
    return select(2, file:read("n", "n")) * 4096 / 2 ^ 20
  end
  local grid, before, most = weft.grid { x = 2 ^ 21 }, resident_megabytes(), 0
  for _ = 1, 40 do
    local old = grid:field(x):fill(1)
    for _ = 1, 3 do collectgarbage "step" end -- which ages it
    most = math.max(most, resident_megabytes() - before + old[1])
  end
  assert(most < 400, most .. " MB")
end)

t.test("mistakes name the user's line", function()
  local grid = weft.grid { x = 3, y = 4 }
  local u = grid:field(x, y:halo(1))
  for text, mistake in pairs {
    ["index 6 is out of range: along y the field has 0..5"] = function() local _ = u[1][6] end,
    ["index 4 is out of range: along x"] = function() local _ = u[weft.range(2, 4)] end,
    ["must be an integer, not 1.5"] = function() local _ = u[1.5] end,
    ["must be an integer, not nil"] = function() u[1][nil] = 0 end,
    ["only a single cell"] = function() u[1] = 0 end,
    ["cannot store true"] = function() u[1][1] = true end,
    ["no member 'size'"] = function() local _ = u.size end,
    ["has no dimension 'z'"] = function() local _ = u[z] end,
    ["dimension 'z' has no size"] = function() grid:field(z) end,
    ["from 1 to 8 axes"] = function() grid:field(1, 1, 1, 1, 1, 1, 1, 1, 1) end,
    ["cannot have a step"] = function() grid:field(weft.range(1, 9, 2)) end,
    ["with a colon"] = function() grid.field(x) end,
    ["too large"] = function() grid:field(1 << 40, 1 << 40) end,
    ["overflow"] = function() grid:field(x:halo(0, math.maxinteger)) end,
    ["no option 'typ'"] = function() grid:field(x, { typ = "f32" }) end,
    ["'order' must be"] = function() grid:field(x, { order = "x x" }) end,
    ["whole number"] = function() weft.grid { x = 2.5 } end,
    ["unknown device"] = function() weft.grid({}, { device = "abacus" }) end,
  } do
    assert(t.raises(text, mistake):find "^[^:]*test_fields%.lua:%d+: ", text)
  end
end)

t.test("an order whose names are run together is an error", function()
  t.raises('spaces between them, as in "y x"', weft.grid, { x = 2, y = 3 }, { order = "yx" })
  t.equal(weft.grid({ x = 2, y = 3 }, { order = "level y" }):field(x, y).order, "y x")
end)

t.test("common slips are named", function()
  local grid = weft.grid { x = 3, y = 2 }
  local u = grid:field(x, y)
  t.raises("with a colon", function() grid.field(x) end)
  t.raises("takes a colon", function() u.fill(0) end)
  t.raises("takes a colon", function() u.copy(u) end)
  t.raises("take a colon", function() x.inner(1) end)
  t.raises("hold options, which need names", function() grid:field { x, y } end)
  t.raises("options go in a second table", weft.grid, { x = 3, order = "y x" })
end)
