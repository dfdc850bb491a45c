-- The CPU's ways of filling lanes, each on every type of cell and on short and long rows, against the interpreter.
local t = require "harness"
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

-- `body` takes two fields over x and y, and leaves small whole numbers in them.
local function agrees(name, order, sizes, body)
  t.test(name, function()
    local kernel = weft.kernel "lanes" { u = { x, y }, v = { x, y }, body }
    for _, type in ipairs { "f64", "f32", "i64", "i32", "u8" } do
      for _, size in ipairs(sizes) do
        local function outcome(device)
          local grid = weft.grid({ x = size[1], y = size[2] }, { type = type, device = device, order = order })
          local u, v = grid:field(x, y):fill(function(i, j) return (i * i + 7 * j) % 199 end), grid:field(x, y)
          kernel(u, v)
          return { u:totable(), v:totable() }
        end
        t.equal(outcome "cpu", outcome "reference", ("%s, %d by %d"):format(type, size[1], size[2]))
      end
    end
  end)
end

local SHAPES = { { 5, 3 }, { 36, 17 }, { 64, 32 }, { 203, 9 } }

agrees("cells that lie a few apart, or serve several lanes", "x y", SHAPES, function(u, v)
  for i, j in weft.each(#x // 4, y) do
    local fine = u[2 * i][j] + 2 * u[2 * i - 1][j] - u[3 * i + 1][j] + u[3 * i - 2][j] + u[4 * i][j] - u[4 * i - 1][j]
    v[i][j] = (fine + u[(i + 1) // 2][j] + u[#x - #x // 12 + i // 3][j]) % 200
  end
end)

agrees("the members of structs", "y x", { { 3, 2 }, { 37, 2 }, { 48, 3 }, { 21, 4 }, { 35, 5 } }, function(u, v)
  for i in weft.each(x) do v[i][1] = (u[i][2] + 3 * u[i][1] + 5 * u[i][#y]) % 200 end
end)

agrees("recurrences up and down the fastest axis, one of them in place", "x y", SHAPES, function(u, v)
  for j in weft.each(y) do
    local sum = 0
    for i = 1, #x do
      sum = (sum + u[i][j]) % 101
      v[i][j] = sum
    end
    for i = #x - 1, 1, -1 do u[i][j] = math.max(u[i][j] - 50, u[i + 1][j] - v[i][j]) % 200 end
  end
end)

agrees("inner reductions along the fastest axis", "x y", SHAPES, function(u, v)
  for j in weft.each(y) do
    local sum, least, any = 3, 150, false
    for i in weft.each(weft.range(j, #x)) do
      sum, least, any = sum + u[i][j], math.min(least, u[i][j]), any or u[i][j] == 11
    end
    for i = 2, #x do v[i][j] = (u[i - 1][j] + sum + (any and least or 0)) % 200 end
  end
end)

agrees("sparse rows, in a plain loop and in a parallel one", "x y", SHAPES, function(u, v)
  for i in weft.each(x) do
    local sum = 0
    for k = math.floor(u[i][1]) % #x + 1, math.min(i + 20, #x) do sum = sum + u[k][2] * u[(k * k) % #x + 1][3] end
    v[i][1] = sum % 200
  end
  for i in weft.each(x) do
    local sum = 0
    for k in weft.each(weft.range(math.floor(u[i][1]) % #x + 1, #x)) do sum = sum + u[k][3] end
    v[i][2] = sum % 200
  end
end)

agrees("integers that outgrow 16 and 32 bits on the way", "x y", SHAPES, function(u, v)
  for i, j in weft.each(x:inner(1), y) do v[i][j] = (u[i - 1][j] - 3 * u[i + 1][j]) // 7 % 10 + u[i][j] // 4 end
  for i, j in weft.each(x, y) do v[i][j] = (u[i][j] * u[i][j] - v[i][j]) // 3 % 251 end
  for i, j in weft.each(x, y) do
    local a, b = math.floor(u[i][j]), math.floor(v[i][j])
    u[i][j] = (a * b * 65537 - (b << 24)) // 1000 % 199
  end
end)

agrees("searches that lanes leave at different times", "x y", SHAPES, function(u, v)
  for i in weft.each(x) do
    for j = 1, #y do
      local at = j
      while at > 1 and v[i][at - 1] > u[i][j] do v[i][at], at = v[i][at - 1], at - 1 end
      v[i][at] = u[i][j]
    end
  end
end)

t.test("products and convolutions, whose rows go round together, add in the order of the loop", function()
  local product = weft.kernel "product" {
    a = { x, z },
    b = { z, y },
    c = { x, y },
    function(a, b, c)
      for i, j in weft.each(x, y) do
        local sum, most = c[i][j], 0.0
        for k = 1, #z do sum, most = sum + a[i][k] * b[k][j], math.max(most, a[i][k] - b[k][j]) end
        c[i][j] = sum + most
      end
      for i, j in weft.each(x:inner(0, 2), y) do
        local sum = 0.0
        for down = 1, #z % 3 do
          for across = 0, #z % 3 do sum = sum + c[i + across][y:wrap(j + down)] / (across + down) end
        end
        c[i][j] = sum
      end
    end,
  }:with { exact = true }
  for n, sizes in ipairs { { x = 37, y = 70, z = 5 }, { x = 3, y = 3, z = 2 }, { x = 48, y = 9, z = 20 } } do
    local function run(options)
      local grid = weft.grid(sizes, options)
      local fields = { grid:field(x, z), grid:field(z, y), grid:field(x, y) }
      for _, field in ipairs(fields) do field:fill(function(i, j) return math.sin(i + 3 * j) end) end
      product:with { schedule = { threads = n } } (table.unpack(fields))
      return fields[3]:totable()
    end
    local expected = run { device = "reference" }
    for _, order in ipairs { "x z y", "z y x", "y x z" } do t.equal(run { order = order }, expected, order) end
  end
end)

t.test("a float that is far too large for a narrow cell is reported in full", function()
  for _, type in ipairs { "u8", "i32" } do
    local grid = weft.grid { x = 50 }
    local u, v = grid:field(x, { type = "f32" }), grid:field(x, { type = type })
    local quantise = weft.kernel "quantise" {
      from = { x },
      to = { x },
      function(from, to) for i in weft.each(x) do to[i] = math.floor(from[i]) end end,
    }
    u:fill(function(i) return 5 * i + 0.5 end)
    quantise(u, v)
    t.equal({ v[1], v[30], v[50] }, { 5, 150, 250 })
    u[29] = 2 ^ 40
    local ok, message = pcall(quantise, u, v)
    assert(not ok and message:find "1099511627776", message)
    for _, unfit in ipairs { 0 / 0, 2 ^ 70, -math.huge } do
      u[29] = unfit
      assert(not pcall(quantise, u, v))
    end
  end
end)
