-- The ways in which a device may share out a loop: rows, tiles, sums, private lines and histograms.
local t = require "harness"
local weft = require "weft"

local x, y, z, w, bin = weft.dims("x", "y", "z", "w", "bin")
local schedules = {
  {},
  { fuse = false, rows = 3, block_x = 5, block_y = 7, tile_y = 7 },
  { fuse = false, rows = 1, block_x = 64, block_y = 16 },
}

local function value(i, j, k) return (i * 7 + j * 13 + k * 29) % 31 end

t.test("a stencil writes its box and nothing else, in any shape and schedule", function()
  local smooth = weft.kernel "smooth" { to = { x, y, z }, u = { x, y, z }, function(to, u)
    for i, j, k in weft.each(x:inner(1), y:inner(1), z:inner(1)) do
      to[i][j][k] = u[i - 1][j][k] + u[i + 1][j][k] + 2 * u[i][j - 1][k] + u[i][j + 1][k] + 3 * u[i][j][k - 1]
        + u[i][j][k + 1]
    end
  end }
  for _, size in ipairs { { 3, 3, 3 }, { 601, 4, 7 }, { 5, 70, 13 }, { 4, 3, 530 }, { 35, 19, 10 } } do
    for _, order in ipairs { "x y z", "z x y" } do
      local grid = weft.grid({ x = size[1], y = size[2], z = size[3] }, { order = order })
      local u, to, want = grid:field(x, y, z), grid:field(x, y, z), grid:field(x, y, z, { device = "reference" })
      u:fill(value)
      want:fill(function(i, j, k)
        if i == 1 or j == 1 or k == 1 or i == size[1] or j == size[2] or k == size[3] then return -1 end
        return value(i - 1, j, k) + value(i + 1, j, k) + 2 * value(i, j - 1, k) + value(i, j + 1, k)
          + 3 * value(i, j, k - 1) + value(i, j, k + 1)
      end)
      for _, schedule in ipairs(schedules) do
        to:fill(-1)
        smooth:with { schedule = schedule } (to, u)
        t.equal(to:totable(), want:totable())
      end
    end
  end
end)

t.test("every iteration of a four-dimensional box runs once", function()
  local count = weft.kernel "count" { u = { x, y, z, w }, function(u)
    local n, top = 0, 0
    for i, j, k, l in weft.each(x, y, z, w) do
      u[i][j][k][l] = u[i][j][k][l] + 1
      n, top = n + u[i][j][k][l], math.max(top, i * j * k * l)
    end
    return n, top
  end }
  for _, s in ipairs { { 1, 1, 1, 1 }, { 3, 9, 2, 17 }, { 300, 2, 3, 2 }, { 2, 2, 2, 700 } } do
    local u, cells = weft.grid { x = s[1], y = s[2], z = s[3], w = s[4] }:field(x, y, z, w, { type = "i32" }), 1
    for _, extent in ipairs(s) do cells = cells * extent end
    t.equal({ count(u) }, { cells, cells })
    t.equal({ count:with { schedule = schedules[2] } (u) }, { 2 * cells, cells })
  end
end)

t.test("reductions of every kind, with the same bits under any schedule", function()
  local reduce = weft.kernel "reduce" { function(n)
    local sum, least, product, all, any = 0.0, math.huge, 1, true, false
    for i in weft.each(n) do
      sum, least = sum + 1 / i, math.min(least, i % 1000 == 0 and 0 / 0 or (i - 40.5) ^ 2)
      product, all, any = product * (2 * i - 1), all and i < 5000, any or i == 257
    end
    return sum, least, product, all, any
  end }
  for _, n in ipairs { 1, 63, 257, 1025, t.device == "reference" and 5000 or 70001 } do
    local sum, product = 0, 1
    for i = 1, n do sum, product = sum + 1 / i, product * (2 * i - 1) end
    local got = { reduce(n) }
    t.close(got, { sum, n == 1 and 39.5 ^ 2 or 0.25, got[3], n < 5000, n >= 257 })
    t.equal(got[3], product)
    for _, schedule in ipairs(schedules) do t.equal({ reduce:with { schedule = schedule } (n) }, got) end
  end
end)

-- Each leaves some cells of its line unwritten. The call before it has left dirt there.
local lines = {
  ["all but the last"] = function(c, n) for k = 1, n - 1 do c[k] = k end end,
  ["all but the first"] = function(c, n) for k = n, 2, -1 do c[k] = k end end,
  ["both ends, not the second"] = function(c, n)
    c[1], c[n] = 1, 1
    for k = 3, n do c[k] = k end
  end,
  ["under a condition"] = function(c, n, i) for k = 1, n do if k ~= i then c[k] = k end end end,
  ["until a break"] = function(c, n, i)
    for k = 1, n do
      c[k] = k
      if k == i then break end
    end
  end,
  ["reading ahead"] = function(c, n) for k = 1, n do c[k] = c[k] + 1 end end,
  ["in a loop that may not run"] = function(c, n, i) if i % 2 == 0 then for k = 1, n do c[k] = k end end end,
  ["every second cell"] = function(c, n) for k = 1, n, 2 do c[k] = k end end,
}

t.test("a private line reads as zero wherever it was not written", function()
  local sweep = weft.kernel "sweep" { sums = { x }, function(sums, n, write)
    for i in weft.each(x) do
      local c, sum = weft.temp(n), 0
      write(c, n, i)
      for k = 1, n do sum = sum + k * c[k] end
      sums[i] = sum
    end
  end }
  local function soil(c, n) for k = 1, n do c[k] = 99 end end
  local sums = weft.grid { x = 70 }:field(x)
  for name, write in pairs(lines) do
    sweep(sums, 41, soil)
    sweep(sums, 41, write)
    for i, got in ipairs(sums:totable()) do
      local c, sum = setmetatable({}, { __index = function() return 0 end }), 0
      write(c, 41, i)
      for k = 1, 41 do sum = sum + k * c[k] end
      t.equal(got, sum, name)
    end
  end
end)

t.test("sweeps that look back and ahead, at every length and batch", function()
  local function sweep(u, v, n)
    local carried = 0
    for k = 1, n do
      if k > 1 then carried = carried + u[k - 1] end
      if k < n then carried = carried - 2 * u[k + 1] end
      if k == 2 or k >= n then carried = carried + v[k] end
      u[k] = carried % 1009
    end
    for k = n - 1, 1, -1 do v[k] = (v[k + 1] + u[k] + v[n - k]) % 1009 end
  end
  local columns = weft.kernel "columns" { u = { x, z }, v = { x, z }, function(u, v)
    for i in weft.each(x) do sweep(u[i], v[i], #z) end
  end }
  for _, batch in ipairs { 0, 2, 8 } do
    for _, n in ipairs { 1, 2, 3, 4, 5, 8, 9, 16, 17, 23, 47 } do
      local grid = weft.grid({ x = 3, z = n }, { type = "i64" })
      local u, v = grid:field(x, z), grid:field(x, z)
      u:fill(function(i, k) return value(i, k, 1) end)
      v:fill(function(i, k) return value(k, 2, i) end)
      local want = { u:totable(), v:totable() }
      for i = 1, 3 do sweep(want[1][i], want[2][i], n) end
      columns:with { schedule = { batch = batch } } (u, v)
      t.equal({ u:totable(), v:totable() }, want)
    end
  end
end)

t.test("iterations that share an inner loop each get their own sums", function()
  local pull = weft.kernel "pull" { sums = { x }, q = { y }, function(sums, q)
    local pairs_seen = 0
    for i in weft.each(x) do
      local sum = 0
      for j in weft.each(y) do sum, pairs_seen = sum + q[j] * (i ~ j), pairs_seen + 1 end
      sums[i] = sum
    end
    return pairs_seen
  end }
  local n = t.device == "reference" and 50 or 140001
  local grid = weft.grid({ x = n, y = 21 }, { type = "i64" })
  local sums, q = grid:field(x), grid:field(y)
  q:fill(function(j) return j * j end)
  t.equal(pull(sums, q), 21 * n)
  for i, got in ipairs(sums:totable()) do
    for j = 1, 21 do got = got - j * j * (i ~ j) end
    assert(got == 0, i)
  end
end)

t.test("rows that share some of the loads of an inner loop, in either float type", function()
  local filter = weft.kernel "filter" { to = { x }, u = { x }, taps = { y }, function(to, u, taps)
    for i in weft.each(x:inner(0, #y)) do
      local sum, here = 0, u[i]
      for j = 1, #y do sum = sum + taps[j] * (u[i + j] - here) end
      to[i] = sum
    end
  end }:with { schedule = { rows = 2 } }
  for _, type in ipairs { "f64", "f32" } do
    local grid = weft.grid({ x = 200, y = 40 }, { type = type })
    local to, u, taps = grid:field(x), grid:field(x), grid:field(y)
    u:fill(function(i) return i * i % 11 end)
    taps:fill(function(j) return j end)
    for first = 1, 2 do
      filter(to, u, taps[weft.range(first, first + 36)])
      for i = 1, 163, 9 do
        local want = 0.0
        for j = 1, 37 do want = want + (first + j - 1) * ((i + j) * (i + j) % 11 - i * i % 11) end
        t.equal(to[i], want)
      end
    end
  end
end)

t.test("quotients have Lua's bits, and reciprocal roots its values, at the ends of the range too", function()
  local values = { 0.0, 5e-324, 3e-310, 2.3e-308, 1e-292, 1e-200, 1 / 3, 1, 7.1, 1e200, 1.7e308, math.huge, 0 / 0 }
  for k = 1, #values do values[#values + 1] = -values[k] end
  local grid = weft.grid { x = #values }
  local u, quotients, roots = grid:field(x), grid:field(x, #values), grid:field(x)
  u:copy(values)
  weft.kernel "divide" { a = { x }, q = { x, y }, r = { x }, function(a, q, r)
    for i, j in weft.each(x, y) do q[i][j] = a[i] / a[j] end
    for i in weft.each(x) do r[i] = weft.math.rsqrt(a[i]) end
  end } (u, quotients, roots)
  local function text(number) return number ~= number and "nan" or ("%a"):format(number) end
  for i, row in ipairs(quotients:totable()) do
    for j, got in ipairs(row) do t.equal(text(got), text(values[i] / values[j])) end
    local want = 1 / math.sqrt(values[i])
    assert(text(roots[i]) == text(want) or math.abs(roots[i] / want - 1) < 1e-15, values[i])
  end
end)

local scatter = weft.kernel "scatter" { sums = { bin }, lows = { bin }, highs = { bin },
  function(sums, lows, highs, n, step, shift)
    for i in weft.each(n) do
      weft.atomic_add(sums, bin:wrap(i * i), step)
      weft.atomic_min(lows, bin:wrap(i), i * 37 % 101 + shift)
      weft.atomic_max(highs, bin:wrap(i), i * 37 % 101 + shift)
    end
  end }

for _, type in ipairs { "f64", "f32", "i64", "i32", "u8" } do
  t.test("atomics on " .. type .. ", with few bins and with many", function()
    local step, shift = type == "u8" and 1 or type == "i64" and -3000000000 or -3, type == "u8" and 0 or -60
    for _, bins in ipairs { 7, 5003 } do
      local grid = weft.grid({ bin = bins }, { type = type })
      local got, want = { grid:field(bin), grid:field(bin), grid:field(bin) }, { {}, {}, {} }
      for k, start in ipairs { 0, 50 + shift, 5 + shift } do
        got[k]:fill(start)
        for b = 1, bins do want[k][b] = start end
      end
      scatter(got[1], got[2], got[3], 800, step, shift)
      for i = 1, 800 do
        local square, b, v = (i * i - 1) % bins + 1, (i - 1) % bins + 1, i * 37 % 101 + shift
        want[1][square], want[2][b], want[3][b] = want[1][square] + step, math.min(want[2][b], v),
          math.max(want[3][b], v)
      end
      for k = 1, 3 do t.equal(got[k]:totable(), want[k]) end
    end
  end)
end

t.test("a narrow bin that overflows is an error", function()
  for type, step in pairs { u8 = 1, i32 = 1 << 30 } do
    local grid = weft.grid({ bin = 2 }, { type = type })
    t.raises(type, scatter, grid:field(bin), grid:field(bin), grid:field(bin), 3000, step, 0)
  end
end)

t.test("a fault ends a time loop that would never end, and the next call works", function()
  local chase = weft.kernel "chase" { at = { x }, u = { x }, function(at, u, rounds)
    local total = 0
    for _ = 1, rounds do
      for i in weft.each(x) do at[i] = at[i] + u[at[i]] end
    end
    for i in weft.each(x) do total = total + at[i] end
    return total
  end }
  local grid = weft.grid({ x = 600 }, { type = "i64" })
  local at, u = grid:field(x), grid:field(x)
  at:fill(590)
  u:fill(1)
  t.raises("601", chase, at, u, math.maxinteger)
  at:fill(1)
  t.equal(chase(at, u, 3), 2400)
end)

t.test("more than 2^31 cells, and more than 2^31 tiles", function()
  if t.device ~= "cuda" or os.getenv "EMULATED" then t.skip("it needs a real GPU") end
  local mark = weft.kernel "mark" { u = { x, y }, function(u)
    for i, j in weft.each(x, y) do u[i][j] = (i + j) & 127 end
    local sum = 0
    for i, j in weft.each(x, y) do sum = sum + u[i][j] end
    return sum
  end }
  local u = weft.grid { x = 128 * 300, y = 120001 }:field(x, y, { type = "u8" })
  t.equal(mark(u), 127 * 64 * 300 * 120001)
  t.equal(u[128 * 300][120001], 120001 & 127)

  local count = weft.kernel "count" { function(m, n)
    local last = 0
    for i, j in weft.each(m, n) do last = last + (i == m and j or 0) end
    return last
  end }
  t.equal(count(1 << 21, 1200001), 1200001 * 600001)
end)

t.test("sums that only feed later loops have the bits of those that the host waits for", function()
  local function relax(waits)
    return weft.kernel "relax" { u = { x }, v = { x }, function(u, v, rounds, seed)
      local scale, total = seed, 0.0
      for _ = 1, rounds do
        local squares, least = 0, math.huge
        for i in weft.each(x) do squares, least = squares + u[i] * u[i], math.min(least, u[i]) end
        if waits and squares + least < -1e300 then break end
        local norm = math.sqrt(squares)
        for i in weft.each(x:inner(1)) do v[i] = (u[i - 1] + u[i + 1]) * (1 / norm) + scale end
        for i in weft.each(x:inner(1)) do u[i] = v[i - 1] - v[i + 1] * scale + least / 8 end
        if norm > 1.5 and not (least > 0) then scale = math.abs(least) / (1 + norm) - scale / 2 end
        total = total + math.max(norm, scale)
      end
      return total
    end }
  end
  local promising, waiting = relax(false), relax(true)
  local function outcome(kernel, options, rounds, seed)
    local grid = weft.grid({ x = 37 }, options)
    local u, v = grid:field(x), grid:field(x)
    u:fill(math.sin)
    return { kernel(u, v, rounds, seed), u:totable() }
  end
  for _, options in ipairs { { type = "f64" }, { type = "f32" } } do
    for _, rounds in ipairs { 0, 1, 300 } do
      t.equal(outcome(promising, options, rounds, 0.25), outcome(waiting, options, rounds, 0.25))
    end
  end
  local want = outcome(waiting, {}, 5, 0.25)
  t.equal(outcome(promising:with { schedule = { depth = 1 } }, {}, 5, 0.25), want)
  t.close(outcome(promising, { order = "x:8 x" }, 5, 0.25), want)
  local lookalike = string.unpack("<d", string.pack("<i8", 0x7ff5eff700000000))
  local spoilt = outcome(promising, {}, 1, lookalike)[2][5]
  assert(spoilt ~= spoilt)
end)

t.test("long reductions inside a short parallel loop are right, with the same bits in any order", function()
  local profile = weft.kernel "profile" { u = { x, y, z }, to = { z, 4 }, function(u, to, skipped)
    local total = 0
    for k in weft.each(z) do
      local sum, top, any, squares = to[k][1], 0, false, 0
      for i, j in weft.each(x, y) do
        sum, top, any = sum + u[i][j][k], math.max(top, i * j + k), any or u[i][j][k] == 1 / 31 + k
      end
      if k ~= skipped then
        for i in weft.each(x) do squares = squares + (u[i][1][k] - sum / (#x * #y)) ^ 2 end
      end
      to[k][1], to[k][2], to[k][3], to[k][4] = sum, top, any and 1 or 0, squares
      total = total + top
    end
    return total
  end }
  local function outcome(size, options)
    local grid = weft.grid({ x = size[1], y = size[2], z = size[3] }, options)
    local u, to = grid:field(x, y, z), grid:field(z, 4)
    u:fill(function(i, j, k) return 1 / (1 + value(i, j, k)) + k % 3 end)
    to:fill(0.5)
    return { profile(u, to, 2), to:totable() }
  end
  for _, size in ipairs { { 5, 4, 3 }, { 37, 29, 3 }, { 1031, 1, 2 }, { 2, 300, 1 } } do
    local got = outcome(size, { order = "x y z" })
    t.close(got, outcome(size, { device = "reference" }))
    t.equal(outcome(size, { order = "z y x" }), got)
    t.equal(outcome(size, { order = "x:8 z x y" }), got)
  end
end)
