-- Defining and calling kernels: declarations, options, results, and when compiled code is reused.
local t = require "harness"
local weft = require "weft"
local x, y = weft.dims("x", "y")

local function line(values, options) return weft.grid {}:field(#values, options or {}):copy(values) end

local scale = weft.kernel "scale" { u = { x }, function(u, by)
  for i in weft.each(x) do u[i] = u[i] * by end
end }

t.test("a kernel and single cells see each other's stores", function()
  local u = line { 1, 2, 3 }
  for round = 1, 3 do
    u[2] = round
    scale(u, 2)
    t.equal({ u[1], u[2] }, { 2 ^ round, 2 * round })
  end
end)

t.test("indices follow the declaration, and axes bind by position", function()
  local u = weft.grid { x = 4, y = 3 }:field(x, y)
  weft.kernel "number" { v = { y:halo(1), x:from(5) }, function(v)
    for j, i in weft.each(y:halo(1), x:from(5)) do v[j][i] = 10 * j + i + 100 * #y end
  end } (u[x])
  t.equal({ u[1][1], u[4][3] }, { 205, 237 })
end)

t.test("views with steps are arguments", function()
  local u = line { 1, 1, 1, 1, 1, 1 }
  weft.kernel "count" { v = { x }, function(v)
    for i in weft.each(x) do v[i] = -i end
  end } (u[weft.range(6, 1, -2)])
  t.equal(u:totable(), { 1, -3, 1, -2, 1, -1 })
end)

t.test("kernels fill and copy views", function()
  local grid = weft.grid { x = 3, y = 2 }
  local a, b = grid:field(x, y), grid:field(x:halo(1), y, { type = "i32" })
  local kernel = weft.kernel "whole" { u = { x, y }, v = { x:halo(1), y }, function(u, v, extra)
    u:fill(function(i, j) return 10 * i + j end)
    v:fill(-1)[x]:copy(u)
    v[0]:copy { 7, 8 }
    u[x:inner(1, 0)]:copy(u[x:inner(0, 1 - extra)])
  end }
  kernel(a, b, 0)
  t.equal(a:totable(), { { 11, 12 }, { 11, 12 }, { 21, 22 } })
  t.equal(b:totable(), { { 7, 8 }, { 11, 12 }, { 21, 22 }, { 31, 32 }, { -1, -1 } })
  assert(t.raises("cannot copy", kernel, a, b, 1):find "^[^:]*test_calls%.lua:%d+")
end)

t.test("iterations fill and copy their own columns", function()
  local field = weft.grid { x = 2, y = 4 }:field(x, y)
  weft.kernel "columns" { u = { x, y }, function(u)
    for i in weft.each(x) do
      local work = weft.temp(2, y):fill(i)
      u[i]:fill(function(j) return work[2][j] * j end)
      u[i][y:inner(1, 0)]:copy(u[i][y:inner(0, 1)])
    end
  end } (field)
  t.equal(field:totable(), { { 1, 1, 2, 3 }, { 2, 2, 4, 6 } })
end)

t.test("one kernel serves every cell type, and each kind of number", function()
  for _ = 1, 2 do
    for _, cell in ipairs { "f64", "f32", "i64", "i32", "u8" } do
      for _, by in ipairs { 3, 2.0 } do
        local u = line({ 1, 2 }, { type = cell })
        scale(u, by)
        t.equal(u:totable(), { by, 2 * by }, cell)
      end
    end
  end
end)

t.test("new sizes and numbers compile nothing", function()
  scale(line { 1, 2, 3 }, 0.5)
  local before = weft.stats().compiles
  for n = 2, 20 do scale(weft.grid { x = 7 * n }:field(x), n / 3) end
  t.equal(weft.stats().compiles, before)
end)

t.test("results may differ in kind and number from call to call", function()
  local answer = weft.kernel "answer" { function(n)
    if n == 0 then return end
    if n == 1 then return true, nil, 0.5 end
    return n > 2 and n or n / 4
  end }
  t.equal(table.pack(answer(0)), { n = 0 })
  t.equal(table.pack(answer(1)), { true, nil, 0.5, n = 3 })
  t.equal(table.pack(answer(2)), { 0.5, n = 1 })
  t.equal(math.type(answer(3)), "integer")
end)

t.test("tables, functions and varargs are arguments", function()
  local apply = weft.kernel "apply" { function(f, options, ...)
    return f(options.gain) + select("#", ...)
  end }
  t.equal(apply(math.abs, { gain = -2 }), 2)
  t.equal(apply(math.abs, { gain = -3 }, 0, 0), 5)
  t.equal(apply(function(v) return v * v end, { gain = -3 }, 0), 10)
end)

t.test("a closure made afresh for each call brings its own values", function()
  local function twice(v) return 2 * v end
  local function adder(n) return function(v) return v + n end end
  local special = adder(7)
  local apply = weft.kernel "apply" { function(f, v) return f(v), f == special end }
  for n = 1, 5 do t.equal({ apply(adder(n), 10) }, { 10 + n, false }) end
  t.equal({ apply(special, 10) }, { 17, true })

  local plain = weft.kernel "plain" { function(f, v) return f(v) end }
  for n = 1, 5 do t.equal(plain(adder(n), 10), 10 + n) end
  t.equal({ plain(adder(0.5), 10), plain(twice, 10), plain(math.abs, -10) }, { 10.5, 20, 10 })
  assert(not pcall(plain, 3, 10))
end)

t.test("a captured field is read afresh, and may be replaced", function()
  local weights = line { 1, 2 }
  local total = weft.kernel "total" { function() return weights[1] + weights[2] end }
  t.equal(total(), 3)
  weights[1] = 5
  t.equal(total(), 7)
  weights = line({ 9, 1, 1 }, { type = "i32" })
  t.equal(total(), 10)
  weights = weights[weft.range(2, 3)]
  assert(not pcall(total))
end)

t.test("a captured view may take its indices in another order", function()
  local square = weft.grid { x = 2 }:field(x, x):copy { { 1, 2 }, { 3, 4 } }
  local view = square
  local corner = weft.kernel "corner" { function() return view[1][2] end }
  t.equal(corner(), 2)
  view = square[x]
  t.equal(corner(), 3)
end)

t.test("a range that is shrunk to nothing leaves the size to the other fields", function()
  local size = weft.kernel "size" { a = { x:inner(3) }, b = { x }, function(a, b) return #x, #a, #b end }
  t.equal({ size(line {}, line { 1, 2 }) }, { 2, 0, 2 })
end)

t.test("a kernel outlives more specialisations than it keeps", function()
  local pick = weft.kernel "pick" { function(name) return #name end }
  for _ = 1, 2 do
    for n = 1, 70 do t.equal(pick(("n"):rep(n)), n) end
    collectgarbage()
  end
end)

t.test("the user's globals do not disturb weft", function()
  local saved = { type = type, pairs = pairs, next = next, error = error, math = math, require = require }
  local set, each = rawset, pairs
  for name in each(saved) do set(_G, name, 0.5) end
  local succeeded, result = pcall(function() return weft.kernel "twice" { function(n) return 2 * n end } (4) end)
  for name, value in each(saved) do set(_G, name, value) end
  t.equal({ succeeded, result }, { true, 8 })
end)

t.test("weft.math has C's functions beside Lua's", function()
  local function mixture(v)
    local m = weft.math
    return m.erf(v) + m.rsqrt(v) + m.hypot(v, 1) + m.expm1(v) + m.fma(v, 2, 1) + m.floor(v + 7) // 2 + m.pi
  end
  local expected = 0.2763263901682369 + 2 + math.sqrt(1.0625) + math.exp(0.25) - 1 + 1.5 + 3 + math.pi
  t.close(mixture(0.25), expected)
  t.close(weft.kernel "mixture" { u = { x }, function(u) return mixture(u[1]) end } (line { 0.25 }), expected)
end)

t.test("weft.math treats NaN, infinity and signed zero as C does", function()
  local m, u = weft.math, line { 0 / 0, -math.huge, -0.0, 2 }
  local results = weft.kernel "special" { v = { x }, function(v)
    return m.isnan(v[1]), m.isinf(v[2]), m.isfinite(v[2]), m.signbit(v[3]), m.fmin(v[1], v[4]), m.fmax(v[4], v[1]),
      m.fdim(v[2], v[4]), m.fabs(v[2]), m.ldexp(v[4] / 8, 1025),
      m.ldexp(v[4] * 2 ^ -1074, 2096), m.ldexp(v[3], 5000), m.ldexp(v[2], -5000)
  end }
  t.equal({ results(u) }, { true, true, false, true, 2, 2, 0, math.huge, 2 ^ 1023, 2 ^ 1023, 0, -math.huge })
end)

t.test("options add up, and leave the first kernel alone", function()
  local store = weft.kernel "store" { u = { x }, function(u, v)
    for i in weft.each(x) do u[i] = v end
  end }
  local careful, u = store:with { trap_nan = true }:with { schedule = { fuse = false, threads = 1 } }, line { 0 }
  assert(store:with { schedule = { depth = 2 } } == store:with { schedule = { depth = 2 } })
  assert(store:with { schedule = { depth = 2 } } ~= store:with { schedule = { depth = 3 } })
  careful(u, 1.5)
  t.equal(u[1], 1.5)
  assert(t.raises("[1]", careful, u, 0 / 0):find "test_calls%.lua:%d+")
  t.raises("[1]", careful, line({ 0 }, { type = "f32" }), 1e300)
  store(u, math.huge)
  t.equal(u[1], math.huge)
end)

t.test("trap_nan finds an infinity that atomic_add makes of finite terms", function()
  local gather = weft.kernel "gather" { u = { x }, function(u, term)
    for _ in weft.each(300) do weft.atomic_add(u, 2, term) end
  end }:with { trap_nan = true }
  local u = line { 0, 0 }
  gather(u, 0.5)
  t.equal(u[2], 150.0)
  assert(t.raises("is stored in", gather, u, 1e306):find "%[2%]")
  t.raises("is stored in", gather, line({ 0, 0 }, { type = "f32" }), 1e37)
end)

t.test("trap_nan serves a sparse update that has atomics", function()
  local hop = weft.kernel "hop" { u = { x }, count = { 1 }, function(u, count)
    for n in weft.each(5) do
      u[n * n * 3000] = u[n * n * 3000 + 1] + 1
      weft.atomic_add(count, 1, 1.5)
    end
  end }:with { trap_nan = true }
  local u, count = weft.grid { x = 80000 }:field(x), line { 0 }
  hop(u, count)
  t.equal({ u[12000], count[1] }, { 1.0, 7.5 })
end)

t.test("the reference device can be asked to run on any fields", function()
  local u, seen = line { 1, 2 }, {}
  weft.kernel "watch" { v = { x }, function(v)
    scale(v, 3)
    for i in weft.each(x) do seen[i] = tostring(v[i]) end
  end }:with { device = "reference" } (u)
  t.equal({ u:totable(), seen }, { { 3, 6 }, { "3.0", "6.0" } })
end)

t.test("fields on two devices are refused", function()
  local add = weft.kernel "add" { a = { x }, b = { x }, function(a, b) a[1] = a[1] + b[1] end }
  local a, other = line { 1 }, t.device == "cpu" and "reference" or "cpu"
  add(a, line { 2 })
  t.raises("must be on one device", add, a, line({ 2 }, { device = other }))
  t.raises("is set to run on cpu", add:with { device = "cpu" }, line({ 2 }, { device = "reference" }), a)
  t.equal(a[1], 3)
end)

t.test("the clock goes forward", function()
  local before = weft.clock()
  scale(line { 1 }, 2)
  assert(weft.clock() > before)
end)

t.test("mistakes in definitions name the user's line", function()
  local function body(u) return u[1] end
  for text, mistake in pairs {
    ["begins with its name"] = function() weft.kernel { body } end,
    ["one Lua function"] = function() weft.kernel "k" { u = { x } } end,
    ["declares 'v', but the parameters of its function are (u)"] = function() weft.kernel "k" { v = { x }, body } end,
    ["a list of 1 to 8 ranges"] = function() weft.kernel "k" { u = x, body } end,
    ['not by the string "x"'] = function() weft.kernel "k" { u = { "x" }, body } end,
    ["no option 'fast'"] = function() scale:with { fast = true } end,
    ["'exact' must be true or false, not 1"] = function() scale:with { exact = 1 } end,
    ["'depth' must be a whole number"] = function() scale:with { schedule = { depth = -2 } } end,
  } do
    assert(t.raises(text, mistake):find "^[^:]*test_calls%.lua:%d+: ", text)
  end
end)

t.test("constant powers reach the ends of the floats", function()
  local bases = { 3e154, 1e155, 5e-324, 0.0, -0.0, 2.5, math.huge, -math.huge, 1e206 }
  for _, exponent in ipairs { -2, -1.5, -0.5, -0.125, 0.125, 3 } do
    local cells = weft.grid { x = #bases }:field(x):copy(bases)
    weft.kernel "power" { u = { x }, function(u)
      for i in weft.each(x) do u[i] = u[i] ^ exponent end
    end } (cells)
    for n, base in ipairs(bases) do
      local got, want = cells[n], base ^ exponent
      assert(got == want or math.abs(got - want) <= 1e-13 * want, ("%g ^ %g is %g"):format(base, exponent, got))
    end
  end
end)
