-- What the CPU back end promises beyond the language: the same bits however a loop is run, and clean failures.
local t = require "harness"
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

local SCHEDULES = {
  { threads = 1 },
  { threads = 3, stream = true },
  { threads = 2, tile_x = 21, tile_y = 3, strip = 16 },
  { threads = 5, fuse = false, strip = 200 },
}

local noise = weft.kernel "noise" {
  u = { x, y },
  function(u)
    for i, j in weft.each(x, y) do u[i][j] = (i * 7919 + j * 104729) % 1009 / 500 + 0.01 end
  end,
}

local function noisy(nx, ny, options)
  local u = weft.grid({ x = nx, y = ny }, options):field(x, y)
  noise(u)
  return u
end

local function run_script(source, ...)
  local folder <close> = t.scratch()
  local file = assert(io.open(folder.path .. "/main.lua", "w"))
  assert(file:write(source)):close()
  local words = { "env", "WEFT_CACHE_DIR=" .. folder.path .. "/cache", ... }
  table.move({ t.build .. "/weft", "run", folder.path .. "/main.lua" }, 1, 3, #words + 1, words)
  return t.execute(words)
end

local SUM_TO_100 = [[
local weft = require "weft"
print(weft.kernel "total" { function(n)
  local sum = 0
  for i in weft.each(n) do sum = sum + i end
  return sum
end }(100))
]]

for _, type in ipairs { "f64", "f32" } do
  t.test(type .. " math has the same bits in a lane, at a row's end and where all lanes share it", function()
    -- With x fastest the terms in j are shared, and with y fastest those in i.
    local mix = weft.kernel "mix" {
      u = { x, y },
      v = { x, y },
      function(u, v)
        for i, j in weft.each(x, y) do
          local across, down = u[x:wrap(i + 1)][1], u[1][y:clamp(j - 1)]
          v[i][j] = math.exp(across) * math.sin(down) + weft.math.rsqrt(across) - u[i][j] ^ down + math.log(down)
        end
      end,
    }
    local expected
    for _, order in ipairs { "x y", "y x" } do
      for _, schedule in ipairs(SCHEDULES) do
        local u, v = noisy(131, 77, { type = type, order = order }), noisy(131, 77, { type = type, order = order })
        mix:with { schedule = schedule } (u, v)
        expected = expected or v:totable()
        t.equal(v:totable(), expected, order)
      end
    end
  end)
end

for _, type in ipairs { "f64", "f32" } do
  t.test(type .. " sums of an inner parallel loop have the same bits in every order", function()
    local normalise = weft.kernel "normalise" {
      u = { x, y },
      spread = { y },
      function(u, spread)
        for j in weft.each(y) do
          local sum, squares, least = 0.1, 0, math.huge
          for i in weft.each(x) do
            sum, least = sum + u[i][j] / 3, math.min(least, u[i][j])
            if u[i][j] > 1 then squares = squares + math.exp(u[i][j]) end
          end
          for i = 1, #x do u[i][j] = u[i][j] / sum end
          spread[j] = squares - sum * least
        end
      end,
    }
    for _, nx in ipairs { 1, 31, 32, 45, 300 } do
      local function run(kernel, options)
        options.type = type
        local u, spread = weft.grid({ x = nx, y = 37 }, options):field(x, y), weft.grid({ y = 37 }, options):field(y)
        u:copy(noisy(nx, 37, { type = type }):totable())
        kernel(u, spread)
        return { u:totable(), spread:totable() }
      end
      local expected = run(normalise, { order = "x y" })
      for n, order in ipairs { "y x", "x:4 y x", "y:16 x y", "x y" } do
        t.equal(run(normalise:with { schedule = SCHEDULES[n] }, { order = order }), expected, order)
      end
      for j, value in ipairs(run(normalise, { device = "reference" })[2]) do
        assert(math.abs(value - expected[2][j]) < (type == "f32" and 1e-5 or 1e-13) * nx)
      end
    end
  end)
end

t.test("sums do not depend on the schedule, in wide, thin and column loops", function()
  local sums = weft.kernel "sums" {
    u = { x, y },
    function(u)
      local flat, columns = 0, 0
      for i, j in weft.each(x, y) do u[i][j] = u[i][j] + 0.125 end
      for i, j in weft.each(x, y) do flat = flat + 1 / u[i][j] end
      for i in weft.each(x) do
        for j = 1, #y do columns = columns + u[i][j] / 3 end
      end
      return flat, columns
    end,
  }
  for _, size in ipairs { { 1003, 211 }, { 3, 90001 } } do
    local exact, expected = { sums:with { exact = true } (noisy(size[1], size[2])) }, nil
    for _, schedule in ipairs(SCHEDULES) do
      local got = { sums:with { schedule = schedule } (noisy(size[1], size[2])) }
      expected = expected or got
      t.equal(got, expected)
      t.close(got, exact, 1e-11)
    end
  end
end)

t.test("short rows are joined only where they meet", function()
  local add = weft.kernel "add" {
    u = { x, y },
    v = { x, y },
    function(u, v)
      for i, j in weft.each(x, y:inner(1)) do v[i][j] = u[i][j - 1] + u[i][j + 1] end
    end,
  }
  for _, rows in ipairs { weft.range(1, 3), weft.range(1, 2) } do
    local u, v = noisy(3, 60000), weft.grid { x = 3, y = 60000 }:field(x, y)
    add(u[rows], v[rows])
    for j = 2, 59999, 499 do
      for i = 1, 3 do t.equal(v[i][j], i <= #rows and u[i][j - 1] + u[i][j + 1] or 0) end
    end
  end
end)

t.test("rows that are done together give what they would alone", function()
  local blur = weft.kernel "blur" {
    u = { x, y },
    function(u)
      for i, j in weft.each(x, y) do
        local sum = 0
        for b = -2, 2 do
          for a = -1, 1 do sum = sum + u[x:wrap(i + a)][y:clamp(j + b)] / 16 end
        end
        if i > j then u[i][j] = sum end
      end
    end,
  }
  for ny = 1, 10 do
    local u, expected = noisy(43, ny), noisy(43, ny, { device = "reference" })
    blur(u)
    blur(expected)
    t.equal(u:totable(), expected:totable())
  end
end)

t.test("recurrences along the fastest axis, forwards and backwards", function()
  local function sweep(column)
    for k = 2, #column do column[k] = column[k] + column[k - 1] / 2 end
    for k = #column - 1, 1, -1 do column[k] = column[k] - column[k + 1] / 4 end
  end
  local sweeps = weft.kernel "sweeps" {
    u = { x, y },
    function(u)
      for j in weft.each(y) do sweep(u[x][j]) end
      sweep(u[1])
    end,
  }
  for _, nx in ipairs { 1, 2, 45 } do
    local u, expected = noisy(nx, 37), noisy(nx, 37, { device = "reference" })
    sweeps(u)
    sweeps(expected)
    t.equal(u:totable(), expected:totable())
  end
end)

t.test("threads tally into copies, and an overflow is still an error", function()
  local tally = weft.kernel "tally" {
    u = { x, y },
    counts = { z },
    least = { z },
    function(u, counts, least)
      for i, j in weft.each(x, y) do
        weft.atomic_add(counts, (i + j) % #z + 1, 1)
        weft.atomic_min(least, i % #z + 1, u[i][j] + i)
      end
    end,
  }:with { schedule = { threads = 3 } }
  local u, grid = noisy(400, 2000), weft.grid { z = 4 }
  local counts, least = grid:field(z, { type = "i32" }), grid:field(z)
  least:fill(3.5)
  tally(u, counts, least)
  t.equal(counts:totable(), { 200000, 200000, 200000, 200000 })
  t.close(least:totable(), { 3.5, 1.01, 2.01, 3.01 })
  counts[2] = (1 << 31) - 200000
  t.raises("test_cpu.lua", tally, u, counts, least)
end)

t.test("a fault names a cell that failed, whichever lane it is in", function()
  local positive = weft.kernel "positive" {
    u = { x, y },
    function(u)
      for i, j in weft.each(x, y) do u[i][j] = u[i][j] < 0 and u[i + 1000][j] or 1 end
    end,
  }
  for _, type in ipairs { "f64", "f32" } do
    for i = 1, 37, 3 do
      local u = noisy(37, 3, { type = type })
      u[i][2] = -1
      t.raises(tostring(i + 1000), positive, u)
    end
  end
end)

t.test("cells beyond 2^31 are reached, by rows and by gathers", function()
  local line = weft.grid { x = (1 << 31) + 100 }:field(x, { type = "u8" })
  local count = weft.kernel "far" {
    u = { x },
    function(u)
      local sum = 0
      for i in weft.each(weft.range(#x - 149, #x)) do u[i] = 2 end
      for i in weft.each(20) do sum = sum + u[#x - i * i] end
      return sum
    end,
  }
  t.equal(count(line), 24)
  t.equal({ line[100], line[#line - 150], line[#line] }, { 0, 0, 2 })
end)

t.test("a temp too large for memory is an error", function()
  local grow = weft.kernel "grow" {
    u = { x, y },
    function(u, n)
      for i in weft.each(x) do
        local work = weft.temp(n)
        for k = 1, n do work[k] = k end
        u[i][1] = work[i]
      end
    end,
  }
  local u = noisy(5, 1)
  t.raises("memory", grow, u, 1 << 42)
  grow(u, 300000)
  t.equal(u[x][1]:totable(), { 1, 2, 3, 4, 5 })
end)

t.test("compiling works in a host that ignores SIGCHLD", function()
  t.equal({ run_script(SUM_TO_100, "bash", "-c", [[trap "" CHLD; exec "$@"]], "bash") }, { true, "5050\n" })
end)

t.test("a failing compiler is an error with its own words", function()
  local succeeded, output = run_script(SUM_TO_100, "PATH=/nowhere")
  assert(not succeeded and output:find("the CPU compiler failed on kernel 'total'", 1, true), output)
  assert(output:find "'as'" or output:find "‘as’", output)
end)

t.test("an unknown instruction set is refused", function()
  local succeeded, output = run_script(SUM_TO_100, "WEFT_CPU_ISA=avx3")
  assert(not succeeded and output:find("scalar, sse2, avx2 or avx512", 1, true), output)
end)

t.test("a scatter's one race is found among many stores, and blamed on its line", function()
  local first_line = debug.getinfo(1, "l").currentline
  local scatter = weft.kernel "scatter" {
    to = { x }, also = { x }, v = { x, 2 },
    function(to, also, v)
      local sum = 0
      for i in weft.each(x) do
        if to[i] > 0 then v[to[i]][1] = i end
        v[also[i]][2] = -i
        sum = sum + i
      end
      return sum
    end,
  }
  for _, n in ipairs { 7, 2049, 150001 } do
    local grid = weft.grid { x = n }
    local to, also, v = grid:field(x, { type = "i32" }), grid:field(x, { type = "i32" }), grid:field(x, 2)
    to:fill(function(i) return i % 3 == 0 and 0 or n + 1 - i end)
    also:fill(function(i) return i % n + 1 end)
    for _, schedule in ipairs(SCHEDULES) do
      local kernel = scatter:with { schedule = schedule }
      t.equal(kernel(to, also, v), n * (n + 1) // 2)
      t.equal({ v[n][1], v[n - 2][1], v[1][2] }, { 1, 0, -n })
      for line, indices in ipairs { to, also } do
        local kept = indices[n]
        indices[n] = indices[1]
        t.raises((":%d: two iterations"):format(first_line + 5 + line), kernel, to, also, v)
        indices[n] = kept
        v:fill(0)
      end
    end
  end
end)

t.test("threads that are kept through a loop of short launches also copy, zero, tally and fail", function()
  local relax = weft.kernel "relax" {
    u = { x, y }, bins = { z },
    function(u, bins, rounds, last_row)
      local total = 0.0
      for round = 1, rounds do
        local odd, sum = weft.temp(x, y), 0.0
        for i, j in weft.each(x, y) do
          if (i + round) % 2 == 1 then odd[i][j] = u[i][j] end
          weft.atomic_add(bins, (i * j + round) % #z + 1, 1)
        end
        for i, j in weft.each(x, y) do
          u[i][j] = (u[x:wrap(i + 1)][y:wrap(j - 1)] + odd[i][round == rounds and j + last_row - #y or j]) / 2
          sum = sum + u[i][j]
        end
        total = total + sum
      end
      return total
    end,
  }
  local expected
  for _, schedule in ipairs(SCHEDULES) do
    local kernel, u, bins = relax:with { schedule = schedule }, noisy(131, 97), weft.grid { z = 5000 }:field(z)
    local got = { kernel(u, bins, 40, 97), u:totable(), bins:totable() }
    expected = expected or got
    t.equal(got, expected, t.describe(schedule))
    t.raises("index 98", kernel, u, bins, 40, 98)
  end
end)

t.test("wraps and clamps give the same cells in light and heavy bodies, in rows of any length", function()
  local function value(u, i, j, k, shift, rounds)
    local sum = u[x:clamp(i - 2)][j][k] + 2 * u[x:wrap(i + 1)][j][k] + 3 * u[x:wrap(i + shift)][j][k] + u[i][j][k]
    sum = sum + u[i][j][z:clamp(k - 1)] - u[i][j][z:clamp(k + 1)]
    for round = 1, rounds do sum = (sum + u[x:wrap(i - 3)][y:wrap(j + round)][k]) % 200 end
    return sum
  end
  local light = weft.kernel "light" {
    u = { x, y, z }, v = { x, y, z },
    function(u, v)
      for i, j, k in weft.each(x, y, z:inner(1)) do
        local along = u[x:wrap(i - 1)][j][k] + 2 * u[x:clamp(i + 2)][j][k]
        v[i][j][k] = along + 3 * u[i][j][k] + u[i][j][k - 1] + u[i][j][k + 1]
      end
    end,
  }
  local heavy = weft.kernel "heavy" {
    u = { x, y, z }, v = { x, y, z },
    function(u, v, shift, rounds)
      for i, j, k in weft.each(x, y, z) do v[i][j][k] = value(u, i, j, k, shift, rounds) end
    end,
  }
  local function run(kernel, n, options, ...)
    local grid = weft.grid({ x = n, y = 2, z = 5 }, options)
    local u, v = grid:field(x, y, z), grid:field(x, y, z)
    u:fill(function(i, j, k) return (i * 37 + j * 11 + k * k) % 31 end)
    kernel(u, v, ...)
    return v:totable()
  end
  for _, n in ipairs { 1, 3, 8, 9, 17, 40, 71 } do
    for _, type in ipairs { "f64", "f32", "i64", "i32", "u8" } do
      local here, there = { type = type }, { type = type, device = "reference" }
      t.equal(run(light, n, here), run(light, n, there), "light, " .. n)
      for _, shift in ipairs { -100, 5 } do
        t.equal(run(heavy, n, here, shift, 3), run(heavy, n, there, shift, 3), "heavy, " .. n)
      end
    end
  end
end)

t.test("a stencil gives the same cells from every type to every type", function()
  local TYPES = { "f64", "f32", "i64", "i32", "u8" }
  local stencil = weft.kernel "stencil" {
    u = { x, y }, v = { x, y },
    function(u, v)
      for i, j in weft.each(x:inner(2, 3), y:inner(1)) do
        v[i][j] = u[i - 2][j] + 2 * u[i - 1][j] + u[i][j] + 3 * u[i + 3][j] + u[i][j - 1] + u[i + 1][j + 1]
      end
    end,
  }
  local function outcome(device, from, to, length)
    local grid = weft.grid({ x = length, y = 7 }, { device = device })
    local v = grid:field(x, y, { type = to })
    stencil(grid:field(x, y, { type = from }):fill(function(i, j) return (i * i + 5 * j) % 23 end), v)
    return v:totable()
  end
  for _, length in ipairs { 9, 37, 211 } do
    local expected = outcome("reference", "i64", "i64", length)
    for _, from in ipairs(TYPES) do
      for _, to in ipairs(TYPES) do t.equal(outcome("cpu", from, to, length), expected, from .. " to " .. to) end
    end
  end
end)

t.test("small powers are within 4 units in the last place, and special ones are Lua's", function()
  local raise = weft.kernel "raise" {
    u = { x }, v = { x },
    function(u, v, c) for i in weft.each(x) do v[i] = u[i] ^ c end end,
  }
  local bases = { 0.0, -0.0, 1.0, -2.0, math.huge, -math.huge, 0 / 0, 5e-324, 1e-95, 1e95, 1.7e308 }
  local specials = #bases
  math.randomseed(1)
  for n = 1, 20000 do bases[specials + n] = (1 + math.random()) * 2.0 ^ math.random(-310, 310) end
  local grid = weft.grid { x = #bases }
  local u, v = grid:field(x), grid:field(x)
  u:copy(bases)
  for _, c in ipairs { 1.4, 1 / 3, -0.286, 2.99, -2.99, 3.2, 2.0, 0.0 } do
    raise(u, v, c)
    local worst = 0
    for n, got in ipairs(v:totable()) do
      local expected = bases[n] ^ c
      local size = math.abs(expected)
      if size > 1e-300 and size < math.huge then
        worst = math.max(worst, math.abs(got - expected) / 2.0 ^ (math.floor(math.log(size, 2)) - 52))
      else
        assert(got == expected or math.abs(got - expected) < 1e-310 or got ~= got and size ~= size, bases[n])
      end
    end
    assert(worst <= 4, ("x ^ %g is off by %g units"):format(c, worst))
    t.equal(v[3], 1.0)
  end
end)

t.test("the sine and cosine of one angle are within 4 units in the last place, and special ones are Lua's", function()
  local turn = weft.kernel "turn" {
    u = { x }, sines = { x }, cosines = { x },
    function(u, sines, cosines)
      for i in weft.each(x) do sines[i], cosines[i] = math.sin(u[i]), math.cos(u[i]) end
    end,
  }
  local angles = { 0.0, -0.0, 5e-324, -1e-200, math.huge, -math.huge, 0 / 0, 2.0 ^ 30, -1e22, 1.7e308 }
  math.randomseed(1)
  for _ = 1, 20000 do
    angles[#angles + 1] = (2 * math.random() - 1) * 2.0 ^ math.random(-8, 32)
    angles[#angles + 1] = math.random(-1 << math.random(31), 9) * math.pi / 4 -- next to a zero, or between two series
  end
  local grid = weft.grid { x = #angles }
  local results = { sin = grid:field(x), cos = grid:field(x) }
  turn(grid:field(x):copy(angles), results.sin, results.cos)
  for name, field in pairs(results) do
    for n, got in ipairs(field:totable()) do
      local expected = math[name](angles[n])
      local unit = 2.0 ^ (math.floor(math.log(math.abs(expected) > 0 and math.abs(expected) or 1, 2)) - 52)
      local agrees = expected ~= expected and got ~= got
        or expected == 0 and 1 / got == 1 / expected
        or expected ~= 0 and math.abs(got - expected) <= 4 * unit
      assert(agrees, ("%s(%a) is %a, not %a"):format(name, angles[n], got, expected))
    end
  end
end)

t.test("with AVX-512 a stencil is compiled for two planes at once", function()
  if not t.output_of { t.build .. "/weft", "info" }:find "for avx512" then t.skip "there is no AVX-512" end
  local folder <close> = t.scratch()
  t.output_of { t.build .. "/weft", "emit", "--target", "cpu", "--out", folder.path, "examples/diffusion3d.lua", "8" }
  local most = 0
  for n = 1, 4 do
    local file <close> = assert(io.open(("%s/diffuse_%d.s"):format(folder.path, n)))
    for block in (file:read "a" .. "\n.L"):gmatch "(.-)\n%.L" do
      most = math.max(most, select(2, block:gsub("valign", "")))
    end
  end
  t.equal(most, 4, "shifts in one loop")
end)
