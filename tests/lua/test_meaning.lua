-- Corners of Lua, and of the evaluator, that the programs in tests/programs leave out.
local t = require "harness"
local weft = require "weft"
local x, y = weft.dims("x", "y")

local function field(values, cell) return weft.grid { x = #values }:field(x, { type = cell }):copy(values) end

local INTEGERS = { -9, -2, -1, 0, 1, 2, 3, 7, 12 }

-- The function must give the same number in a parallel loop as in the interpreter.
local function agree(name, f, inputs)
  t.test(name, function()
    inputs = inputs or INTEGERS
    local u, want = field(inputs, math.type(inputs[1]) == "integer" and "i64" or "f64"), {}
    local out = weft.grid { x = #inputs }:field(x)
    weft.kernel "map" { results = { x }, arguments = { x }, function(results, arguments)
      for i in weft.each(x) do results[i] = f(arguments[i]) end
    end }:with { exact = true } (out, u)
    for n, input in ipairs(inputs) do want[n] = f(input) * 1.0 end
    t.equal(out:totable(), want)
  end)
end

local Complex = {}
local function complex(re, im) return setmetatable({ re = re, im = im }, Complex) end
Complex.__add = function(a, b) return complex(a.re + b.re, a.im + b.im) end
Complex.__mul = function(a, b) return complex(a.re * b.re - a.im * b.im, 2 * a.re * b.im) end
Complex.__lt = function(a, b) return a.re ^ 2 + a.im ^ 2 < b.re ^ 2 + b.im ^ 2 end
local ZERO, TWO = complex(0, 0), complex(2, 0)

agree("a loop hands on the tables that it makes", function(n)
  local c, z, rounds = complex(n / 20, 0.6), ZERO, 0
  local previous = z
  while z < TWO and rounds < 50 do previous, z, rounds = z, z * z + c, rounds + 1 end
  return rounds + z.re + 3 * previous.im
end)

agree("math.min and math.max compare tables by their metamethod", function(n)
  return math.max(complex(n, 1), TWO, complex(0, n / 2)).re + 100 * math.min(complex(1, n), TWO).im
end)

for _, length in ipairs { 0, 1, 2, 5, 9, 16, 25 } do
  agree(("table.sort orders %d numbers"):format(length), function(n)
    local list, digest = {}, 0
    for k = 1, length do list[k] = (n + 10) * k * k % 17 / 2 end
    table.sort(list)
    for _, item in ipairs(list) do digest = 3 * digest + item end
    return digest
  end)
end

agree("table.sort orders tables by a function", function(n)
  local list = {}
  for k = 1, 5 do list[k] = { key = (n + 10) * k % 7 * 8 + k, load = k } end
  table.sort(list, function(a, b) return a.key > b.key end)
  return 100 * list[1].load + 10 * list[3].load + list[5].load
end)

t.test("a kernel takes a median by way of totable", function()
  local u, out = field { 5, 1, 4, 9, 2, 8, 3 }, field { 0, 0, 0, 0, 0, 0, 0 }
  local blocks = weft.grid { x = 7 }:field(x, 2, weft.range(0, 1))
  blocks:fill(function(i, j, k) return i + 10 * j + 100 * k end)
  weft.kernel "median" { to = { x }, from = { x }, extra = { x, 2, 2 }, function(to, from, extra)
    for i in weft.each(x:inner(1)) do
      local window = from[weft.range(i - 1, i + 1)]:totable()
      table.sort(window)
      to[i] = 1000 * window[2] + extra[i]:totable()[1][2]
    end
  end } (out, u, blocks)
  t.equal(out:totable(), { 0, 4112, 4113, 4114, 8115, 3116, 0 })
end)

t.test("a list that changes between calls is not compiled in", function()
  local u = weft.grid { x = 6 }:field(x)
  local pick = weft.kernel "pick" { v = { x }, function(v, list)
    for i in weft.each(x) do v[i] = (list[100 * i - 200] or -1) // 2 end
    return list[#x]
  end }
  local function check(first, last, entry)
    local list, want = { note = "not a number" }, {}
    for key = first, last do list[key] = entry(key) end
    for i = 1, #u do want[i] = (list[100 * i - 200] or -1) // 2 * 1.0 end
    local sixth = pick(u, list)
    t.equal({ u:totable(), sixth, math.type(sixth) }, { want, list[6], math.type(list[6]) })
  end
  for round = 1, 2 do check(0, 300, function(key) return key / round end) end
  local compiles = weft.stats().compiles
  for round = 3, 9 do check(0, 300, function(key) return key / round end) end
  t.equal(weft.stats().compiles, compiles)

  check(0, 300, function(key) return key + 7 end)
  check(0, 300, function(key) return key % 200 == 0 and key + 0.5 or key end)
  check(0, 300, function(key) return key % 200 == 6 and key + 0.5 or key end)
  check(1, 301, function(key) return key / 3 end)
  check(0, 300, function(key) return key ~= 200 and key / 3 or nil end)
  check(-100, 20000, math.sin)
end)

t.test("the entries of a long list can be keys", function()
  local scatter = weft.kernel "scatter" { function(places, n)
    local moved = {}
    for k = 1, 20 do moved[places[k]] = n + k end
    return moved[3]
  end }
  for shift = 0, 2 do
    local places = {}
    for k = 1, 20 do places[k] = (k + shift) % 20 end
    t.equal(scatter(places, 100), 103 - shift)
  end
end)

agree("a table leaves a loop by break and by return", function(n)
  local function search()
    for k = 1, n do
      if k * k > 20 then return { k, { twice = 2 * k } } end
    end
  end
  local best
  for k = 1, n do
    if k % 3 == 0 then
      best = { at = k }
      break
    end
  end
  local found = search()
  return (found and found[1] + found[2].twice or -1) + (best and best.at * 100 or 0)
end)

agree("a table grows in a loop with constant bounds", function(n)
  local squares, k = {}, 0
  for i = 1, 40 do squares[#squares + 1] = n * i end
  while k < 6 do
    k = k + 1
    table.insert(squares, 1, k)
  end
  table.remove(squares, 2)
  return squares[#squares] + squares[2] + #squares + select("#", table.unpack(squares, 3, 5))
end)

agree("a key comes from a loop that has ended", function(n)
  local count, slots = 0, {}
  for _ = 1, 9 do count = count + 2 end
  slots[count] = n
  return slots[18]
end)

local MATERIALS = { { density = 2.5 }, { density = 7 }, [5] = { density = 1, porous = true } }
agree("a run-time key picks a table, or nothing", function(n)
  local material = MATERIALS[n + 2] or MATERIALS[1]
  return material.porous and 0 or material.density
end)

local SQUARES, HALVES = {}, {}
for k = -3, 60 do SQUARES[k], HALVES[k] = k * k, k % 2 == 0 and k // 2 or k / 2 end
agree("long tables of integers, and of both kinds", function(n)
  return (SQUARES[5 * n] or -1) + (math.type(HALVES[n]) == "integer" and 1000 or 0) + (HALVES[n / 2] or 0.25)
end)

agree("pairs, next and an iterator in Lua", function(n)
  local function upto(last)
    local k = 0
    return function()
      k = k + 1
      if k <= last then return k, k * k end
    end
  end
  local sum = next {} and 1 or 0
  for key, value in pairs { a = 1, bb = n, 5 } do sum = sum + #tostring(key) * value end
  for k, square in upto(n) do sum = sum + k * square end
  return sum
end)

agree("__index, __newindex, __call, __len and __concat", function(n)
  local log = { writes = 0 }
  local proxy = setmetatable({}, {
    __index = function(_, key) return key * 2 end,
    __newindex = function(_, _, value) log.writes = log.writes + value end,
    __call = function(_, a) return a - 1 end,
    __len = function() return n end,
    __concat = function(_, b) return b * 7 end,
  })
  proxy[1] = n
  return proxy[n] + proxy(n) + #proxy + log.writes + (proxy .. n) + #("%s"):rep(3) + "10"
end)

agree("a backward goto, and a variable that outlives its loop", function(n)
  local rounds = 0
  ::again::
  local halved = n // 2
  n, rounds = halved, rounds + 1
  if halved > 0 then goto again end
  return 10 * rounds + halved
end)

agree("a loop up to infinity, or over half the integers", function(n)
  local sum = 0
  for k = n, math.huge do
    if k > 12 then break end
    sum = sum + k
  end
  for k = math.mininteger + n + 9, math.maxinteger, 1 << 62 do sum = sum + (k >> 60) end
  return sum
end)

agree("a loop that starts from an integer or a float", function(n)
  local sum = 0
  for k = n > 0 and 1 or 0.5, 3 do sum = sum + (math.type(k) == "integer" and k or 100) end
  return sum
end)

agree("a helper returns more results on some paths", function(n)
  local function some(a)
    if a > 1 then return a, 2 * a elseif a < 0 then return end
    return a
  end
  local function passed_on(a) return 5, some(a) end
  local a, b, c = passed_on(n)
  return a + (b or 10) + (c or 100)
end)

agree("rounded floats as keys and as floats", function(v)
  return ({ 10, 20, 30 })[math.max(1, math.min(math.floor(v) + 1, 3))] + math.ceil(v) * 2
end, { -1e300, -0.5, 0.0, 1.5, 2.0, 1e300, math.huge })

t.test("floats beyond the integers are not whole, in sequential code too", function()
  local kernel = weft.kernel "whole" { u = { x }, function(u)
    for i = 2, #x do u[i] = (math.tointeger(u[i]) or 5) + 0 * u[i - 1] end
  end }
  local cells = field { 0, -math.huge, -1e300, -2.0 ^ 63, 2.0 ^ 63, 0 / 0, 0.5 }
  kernel(cells)
  t.equal(cells:totable(), { 0, 5, 5, -2.0 ^ 63, 5, 5, 5 })
end)

t.test("an integer argument compares exactly with the floats in a field", function()
  local floats = { 2.0 ^ 53, 2.0 ^ 53 + 2, 2.0 ^ 63, -2.0 ^ 63, 3, 0 / 0 }
  local function relations(v, n)
    return (v < n and 1 or 0) + (v <= n and 2 or 0) + (n < v and 4 or 0) + (n <= v and 8 or 0) + (v == n and 16 or 0)
  end
  local kernel = weft.kernel "relate" { u = { x }, function(u, n)
    for i in weft.each(x) do u[i] = relations(u[i], n) end
  end }
  for _, cell in ipairs { "f64", "f32" } do
    for _, n in ipairs { 3, 1 << 53, (1 << 53) + 1, (1 << 53) + 3, math.maxinteger, math.mininteger } do
      local cells = field(floats, cell)
      local want = cells:totable()
      for i, v in ipairs(want) do want[i] = relations(v, n) end
      kernel(cells, n)
      t.equal(cells:totable(), want)
    end
  end
end)

t.test("reductions keep the kind that Lua gives them", function()
  local function reduce(u)
    local low, high, sum, none = math.huge, 0, 0, 0
    for i in weft.each(#u) do
      low, high = math.min(low, i + 2), math.max(u[i], high)
      if u[i] > 1 then sum = sum + u[i] end
      if u[i] > 99 then none = none + 0.5 end
    end
    return low, high, sum, none
  end
  local kernel = weft.kernel "kinds" { u = { x }, reduce }
  local function kinds(...) return table.concat({ ... }, " ") end
  t.equal(kinds(kernel(field { 2, 5, -1 })), "3 5.0 7.0 0")
  t.equal(kinds(kernel(field { -2, -1 })), "3 0 0 0")
  t.equal(kinds(kernel(field {})), "inf 0 0 0")
end)

t.test("reductions go through inner loops, tables and closures", function()
  local kernel = weft.kernel "deep" { u = { x, y }, function(u)
    local totals, all, any, count = { sum = 1 }, true, false, 0
    local function tally() count = count + 1 end
    for i in weft.each(x) do
      for j = 1, #y do
        all = all and u[i][j] > 0
        if u[i][j] == 4 then any = true end
        if u[i][j] > 5 then break end
        totals.sum = totals.sum + u[i][j]
      end
      for _ in weft.each(y) do tally() end
    end
    return totals.sum, all, any, count
  end }
  local u = weft.grid { x = 2, y = 3 }:field(x, y)
  t.equal({ kernel(u:copy { { 1, 2, 3 }, { 4, 6, 1 } }) }, { 11, true, true, 6 })
  t.equal({ kernel(u:copy { { 1, -2, 3 }, { 9, 4, 1 } }) }, { 3, false, false, 6 })
end)

t.test("fields and private temps are chosen and swapped in each iteration", function()
  local odd, even = field { 1, 2, 3, 4 }, field { 10, 20, 30, 40 }
  weft.kernel "choose" { a = { x }, b = { x }, function(a, b)
    for i in weft.each(x) do
      local chosen, old, new = i % 2 == 1 and a or b, weft.temp(2), weft.temp(2)
      old:fill(chosen[i])
      for _ = 1, i do
        new[1], new[2] = old[2] + 1, old[1]
        old, new = new, old
      end
      chosen[i] = old[1] + old[2]
    end
  end } (odd, even)
  t.equal({ odd:totable(), even:totable() }, { { 3, 2, 9, 4 }, { 10, 42, 30, 84 } })
end)

t.test("a swapped field can be told from the one that came in", function()
  local kernel = weft.kernel "double" { u = { x }, function(u, steps)
    local old, new = u, weft.temp(x)
    for _ = 1, steps do
      for i in weft.each(x) do new[i] = 2 * old[i] end
      old, new = new, old
    end
    if old ~= u then u:copy(old) end
    return old == u
  end }
  local cells = field { 1, 2 }
  t.equal({ kernel(cells, 3), cells:totable() }, { false, { 8, 16 } })
  t.equal({ kernel(cells, 2), cells:totable() }, { true, { 32, 64 } })
end)

t.test("each step makes a temp from that of the last, if any", function()
  local kernel = weft.kernel "chain" { function(steps)
    local previous
    for step = 1, steps do
      local current = weft.temp(3)
      for i in weft.each(3) do current[i] = (previous and previous[i] or 0) + i * step end
      previous = current
    end
    return previous and previous[2]
  end }
  t.equal({ kernel(0), kernel(1), kernel(4) }, { nil, 2, 20 })
end)

t.test("a captured index into a table changes with no new compile", function()
  local weights, at = { 3, 5, 7, 9 }, 1
  local kernel, cells = weft.kernel "scale" { u = { x }, function(u)
    for i in weft.each(x) do u[i] = u[i] * weights[at] end
  end }, field { 1 }
  local compiles
  for n = 1, 4 do
    at, compiles = n, weft.stats().compiles
    kernel(cells)
  end
  t.equal({ cells[1], weft.stats().compiles }, { 945, compiles })
end)

t.test("a range shrinks from one step to the next", function()
  local cells = field { 0, 0, 0, 0, 0 }
  weft.kernel "pyramid" { u = { x }, function(u, steps)
    local region = x
    for _ = 1, steps do
      for i in weft.each(region) do u[i] = u[i] + 1 end
      region = region:inner(1)
    end
  end } (cells, 4)
  t.equal(cells:totable(), { 1, 2, 3, 2, 1 })
end)

t.test("a captured number that changes still serves as a key", function()
  local slot
  local kernel = weft.kernel "keyed" { function(v)
    local slots = { 1, 2, 3 }
    slots[slot] = v
    return slots[1] + 10 * slots[2] + 100 * slots[3]
  end }
  for n, want in ipairs { 329, 391, 921 } do
    slot = n
    t.equal(kernel(9), want)
  end
end)

t.test("a kernel returns an f32 cell, and a view's shape and type", function()
  local kernel = weft.kernel "describe" { u = { x }, function(u) return u[2], u.shape[1], u.type == "f32" end }
  t.equal({ kernel(field({ 1, 2.5, 3 }, "f32")) }, { 2.5, 3, true })
end)

t.test("a captured f64 field makes an f32 kernel compute in f64", function()
  local tiny, cells = field { 2 ^ -30 }, field({ 1 }, "f32")
  weft.kernel "cancel" { u = { x }, function(u)
    for i in weft.each(x) do u[i] = (u[i] + tiny[1]) - u[i] end
  end } (cells)
  t.equal(cells[1], 2 ^ -30)
end)

t.test("a branch may end in a reduction by 'and' while another sets a variable", function()
  local cells = field { 1, -2, 3 }
  local kernel = weft.kernel "mixed" { u = { x }, function(u, least)
    local all = true
    for i in weft.each(x) do
      local v = 5.0
      if u[i] < 0 then v = 7.0 elseif u[i] > 2 then v = 9.0 else all = all and u[i] > least end
      u[i] = v
    end
    return all
  end }
  t.equal({ kernel(cells, 0), cells:totable() }, { true, { 5, 7, 9 } })
  t.equal(kernel(field { 1, -2, 3 }, 1), false)
end)

t.test("a reduction by 'or' takes a term that the path has settled", function()
  local kernel = weft.kernel "settled" { u = { x }, function(u)
    local any, is_positive = false, u[1] > 0
    if is_positive then
      for _ in weft.each(x) do any = is_positive or any end
    end
    return any
  end }
  t.equal({ kernel(field { 1 }), kernel(field { -1 }) }, { true, false })
end)

t.test("a division by zero in a loop with no rounds is no error", function()
  local kernel = weft.kernel "never" { u = { x }, function(u, flag)
    for i in weft.each(x:inner(1)) do u[i] = i % 0 end
    return flag
  end }
  t.equal(kernel(field { 1, 2 }, true), true)
end)
