-- Blocked storage orders give the results of plain ones.
local t = require "harness"
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

local ORDERS = { "x:4 z x y", "y:8 x", "z x:2 y x" }

local function pattern(i, j, k) return (i * 7 + j * 13 + k * 29) % 31 end
local function field(order, nx)
  return weft.grid({ x = nx or 13, y = 10, z = 3 }, { order = order }):field(x:halo(1), y, z):fill(pattern)
end

t.test("a field tells its order", function()
  t.equal(field "x:4 z x y".order, "x:4 z x y")
  t.equal(field "y:8 x".order, "y:8 x z y")
  t.equal(field "q:4 z".order, "z x y")
end)

t.test("a bad block is refused", function()
  for _, order in ipairs { "x:3 y", "x:0", "x:4 y:4", "x:2048", "x:99999999999999999999" } do
    t.raises("a power of two", field, order)
  end
  for _, order in ipairs { "x:4 x x", "x: y", "x x:4" } do t.raises("'order' must be", field, order) end
end)

t.test("views, copies and fills cross blocks", function()
  local parts = { weft.range(0, 14), weft.range(3, 12), weft.range(5, 6), weft.range(13, 1, -3), weft.range(1, 13, 4) }
  for _, order in ipairs(ORDERS) do
    for _, part in ipairs(parts) do
      local plain, blocked, other = field "x y z", field(order), field "x:8 y"
      t.equal(blocked[part]:totable(), plain[part]:totable())
      other[part]:fill(-1):copy(blocked[part])
      t.equal(other:totable(), plain:totable())
      for _, u in ipairs { plain, blocked } do
        u[part][weft.range(2, 9)][2]:fill(-5)
        u[weft.range(0, 12)]:copy(u[weft.range(2, 14)])
        u[7][9][3] = 99
      end
      t.equal(blocked:totable(), plain:totable())
    end
  end
end)

t.test("reordering keeps the cells and the views", function()
  local u = field "x y z"
  local cells, line = u:totable(), u[x][4][2]
  for _, order in ipairs { "x:4 z x y", "y:8 x", "x:8 z x y", "z y x" } do
    u:reorder(order)
    t.equal(u:totable(), cells)
    t.equal(line[6], pattern(6, 4, 2))
  end
end)

local mixed = weft.kernel "mixed" {
  u = { x:halo(1), y, z }, v = { x:halo(1), y, z },
  function(u, v, steps)
    local sum = 0
    for _ = 1, steps do
      for j, k in weft.each(y, z) do u[0][j][k], u[#x + 1][j][k] = u[#x][j][k], u[1][j][k] end
      for i, j, k in weft.each(x, y, z) do
        u[i][j][k] = (u[i - 1][j][k] + 2 * u[i + 1][y:wrap(j + 1)][k] + v[i][j][k]) % 17
      end
      for i, j in weft.each(x, y) do
        local below = 0
        for k = 1, #z do
          below = below + u[i][j][k]; v[i + 1][j][k] = below
        end
        sum = sum + below
      end
      for j, k in weft.each(y, z) do
        for i = 1, #x do v[i][j][k] = v[i][j][k] - v[i - 1][j][k] % 3 end
      end
    end
    return sum
  end,
}

t.test("stencils, columns, lines and sums agree with a plain order", function()
  for _, nx in ipairs { 1, 6, 13 } do
    local u, v = field("x y z", nx), field("x y z", nx)
    local sum = mixed(u, v, 3)
    for _, orders in ipairs { { ORDERS[1], ORDERS[1] }, { ORDERS[2], ORDERS[3] }, { "z y x", ORDERS[1] } } do
      local a, b = field(orders[1], nx), field(orders[2], nx)
      t.equal(mixed(a, b, 3), sum)
      t.equal({ a:totable(), b:totable() }, { u:totable(), v:totable() })
    end
  end
end)

local edges = weft.kernel "edges" {
  u = { x:halo(1), y, z }, v = { x:halo(1), y, z },
  function(u, v, steps)
    for _ = 1, steps do
      for i, j, k in weft.each(x, y, z) do
        u[i][j][k] = (u[x:wrap(i - 3)][j][k] + 2 * u[x:clamp(i + 2)][y:clamp(j - 1)][k] + v[x:wrap(i + 17)][j][k]) % 19
      end
      for i, j, k in weft.each(x:inner(1), y:inner(1), z) do
        v[i][j][k] = (v[i - 1][j][k] + v[i + 2][j + 1][k] + u[i][j][k]) % 23
      end
    end
  end,
}

t.test("edges and steps in place agree with a plain order, as sizes and aliasing change", function()
  for _, order in ipairs { "x:4 z x y", "x:16 z x y" } do
    for _, nx in ipairs { 3, 14, 37, 48 } do
      local u, v, a, b = field("x y z", nx), field("x y z", nx), field(order, nx), field(order, nx)
      for _, pair in ipairs { { u, v }, { a, b }, { u, u }, { a, a } } do edges(pair[1], pair[2], 3) end
      t.equal({ a:totable(), b:totable() }, { u:totable(), v:totable() })
    end
  end
end)

t.test("every type of cell crosses the ends of blocks", function()
  local step = weft.kernel "step" { u = { x, y }, v = { x, y }, function(u, v)
    for i, j in weft.each(x:inner(1), y) do u[i][j] = math.max(u[i - 1][j], u[i + 1][j]) - u[i][j] // 2 + 16 end
    for i, j in weft.each(x, y) do v[i][j] = u[x:wrap(i + 2)][j] + u[x:clamp(i - 1)][j] end
  end }
  for _, type in ipairs { "f64", "f32", "i64", "i32", "u8" } do
    for _, nx in ipairs { 21, 203 } do
      local results = {}
      for n, order in ipairs { "x y", "x:32 y" } do
        local grid = weft.grid({ x = nx, y = 19 }, { order = order, type = type })
        local u, v = grid:field(x, y):fill(function(i, j) return pattern(i, j, 0) end), grid:field(x, y)
        step(u, v)
        results[n] = { u:totable(), v:totable() }
      end
      t.equal(results[2], results[1])
    end
  end
end)

t.test("overlapping views of a blocked field see it as it was", function()
  local copy = weft.kernel "copy" { to = { x }, from = { x }, function(to, from)
    for i in weft.each(x) do to[i] = from[i] end
  end }
  local u = weft.grid({ x = 21 }, { order = "x:4" }):field(x):fill(function(i) return i end)
  copy(u[weft.range(2, 21)], u[weft.range(1, 20)])
  copy(u[weft.range(1, 19, 2)], u[weft.range(21, 12, -1)])
  t.equal(u:totable(), { 20, 1, 19, 3, 18, 5, 17, 7, 16, 9, 15, 11, 14, 13, 13, 15, 12, 17, 11, 19, 20 })
end)

t.test("an index past the end is an error, even inside the last block", function()
  local past = weft.kernel "past" { u = { x }, function(u)
    for i in weft.each(x) do u[i] = u[i + 1] end
  end }
  t.raises("index 6", past, weft.grid({ x = 5 }, { order = "x:8" }):field(x))
end)
