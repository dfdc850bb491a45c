-- Every schedule gives the bits of the unfused run.
local cases = dofile "tests/lua/stencils.lua"
local t = require "harness"
local weft = require "weft"

if t.device == "reference" then return t.test("fusion", function() t.skip "the interpreter fuses nothing" end) end

local ROUNDS = tonumber(os.getenv "WEFT_TEST_ROUNDS") or 4
math.randomseed(tonumber(os.getenv "WEFT_TEST_SEED") or 1)

local function pick(...) return (select(math.random(select("#", ...)), ...)) end

local function random_schedule()
  return {
    fuse = pick(nil, true, true, true),
    depth = pick(nil, 1, 1, 2, 3, 4, 7),
    tile_x = pick(nil, nil, 5, 16, 1000),
    tile_y = pick(nil, 1, 2, 3, 8, 12),
    tile_z = pick(nil, 1, 2, 5),
    threads = pick(1, 1, 2, 3, 5),
  }
end

-- By rank, about as many cells each.
local EXTENTS = { 3000, 90, 28, 12 }

local function random_sizes(case)
  local most = EXTENTS[#case.ranges[1]] * pick(1, 1, 3)
  local function size() return pick(most, math.random(most), math.random(most // 2, most)) end
  return { x = size(), y = size(), z = size(), w = size(), q = 3 }
end

local x, y, z, w = weft.dims("x", "y", "z", "w")

local function row_of(field, first, second, ...)
  if second then return row_of(field[first], second, ...) end
  return field, first
end

local each_cell = {
  function(visit) for i in weft.each(x) do visit(i) end end,
  function(visit) for i, j in weft.each(x, y) do visit(i, j) end end,
  function(visit) for i, j, k in weft.each(x, y, z) do visit(i, j, k) end end,
  function(visit) for i, j, k, l in weft.each(x, y, z, w) do visit(i, j, k, l) end end,
}

-- By rank. Axes bind by position, so these serve fields with any names and halos.
local scramble, differ = {}, {}
for rank, axes in ipairs { { x }, { x, y }, { x, y, z }, { x, y, z, w } } do
  scramble[rank] = weft.kernel "scramble" {
    field = axes,
    function(field, seed)
      each_cell[rank](function(i, j, k, l)
        local row, last = row_of(field, i, j, k, l)
        local n = seed + i + 97 * (j or 0) + 631 * (k or 0) + 7 * (l or 0)
        row[last] = (n * n & 1023) / 1021
      end)
    end,
  }
  differ[rank] = weft.kernel "differ" {
    a = axes,
    b = axes,
    function(a, b)
      local found = false
      each_cell[rank](function(...)
        local row, last = row_of(a, ...)
        found = found or row[last] ~= row_of(b, ...)[last]
      end)
      return found
    end,
  }
end

local function run(case, schedule, grid, steps)
  local arguments = {}
  for n, ranges in ipairs(case.ranges) do
    arguments[n] = grid:field(table.unpack(ranges))
    scramble[#ranges](arguments[n], 1000 * n)
  end
  arguments[#arguments + 1] = steps
  arguments.result = case.kernel:with { schedule = schedule } (table.unpack(arguments))
  return arguments
end

local function check(case, schedules, sizes, order, steps)
  local grid = weft.grid(sizes, { order = order })
  local expected = run(case, { fuse = false }, grid, steps)
  for _, schedule in ipairs(schedules) do
    local what = ("%s, order %s, %d steps, %s: "):format(t.describe(sizes), order, steps, t.describe(schedule))
    local actual = run(case, schedule, grid, steps)
    t.equal(actual.result, expected.result, what .. "the result")
    for n, ranges in ipairs(case.ranges) do
      if differ[#ranges](actual[n], expected[n]) then t.equal(actual[n]:totable(), expected[n]:totable(), what .. n) end
    end
  end
end

for _, case in ipairs(cases) do
  t.test(case.name, function()
    local other_order = pick("y x z w q", "q z y x w", "z x q w y")
    for round = 1, ROUNDS do
      local schedules = { {}, random_schedule(), random_schedule(), random_schedule() }
      check(case, schedules, random_sizes(case), round % 2 == 0 and other_order or "x", pick(1, 1, 2, 5, 9))
    end
  end)
end

t.test("a time loop longer than a window holds", function()
  for _, name in ipairs { "ghost cells", "temps that are partly zero", "staggered, with sources" } do
    check(cases[name], { {}, { threads = 3 } }, { x = 20, y = 30 }, "x", 701)
  end
end)

t.test("grids beyond the cache, blocked as the cost model chooses", function()
  check(cases.heat, { {}, { threads = 3 } }, { x = 150, y = 110, z = 70 }, "x", 7)
  for _, name in ipairs { "ghost cells", "components", "temps that are partly zero", "sums" } do
    for _, steps in ipairs { 1, 6 } do check(cases[name], { {} }, { x = 1300, y = 900, q = 3 }, "x", steps) end
  end
end)

t.test("an axis so long that it is cut in blocks", function()
  check(cases.line, { {}, { depth = 1, tile_x = 999, threads = 2 }, { depth = 3 } }, { x = 400001 }, "x", 3)
  check(cases.sums, { { fuse = true, threads = 2 } }, { x = 600, y = 6000 }, "x", 2)
end)

t.test("a temp that columns fill is zero wherever their loops do not reach", function()
  local total = weft.kernel "total" {
    u = { x, y },
    function(u, first, last, stop)
      local sum = 0
      for round = 1, 3 do
        local up, down, some = weft.temp(x, y), weft.temp(x, y), weft.temp(x, y)
        local from, to = round == 1 and 1 or first, round == 1 and #y or last
        for i in weft.each(x) do
          for j = from, to do up[i][j] = 1 end
          for j = to, from, -1 do down[i][j] = 1 end
          for j = 1, #y do
            if round > 1 and j == stop then break end
            some[i][j] = 1
          end
        end
        for i, j in weft.each(x, y) do sum = sum + u[i][j] + up[i][j] + down[i][j] + some[i][j] end
      end
      return sum
    end,
  }
  local u = weft.grid { x = 20, y = 10 }:field(x, y)
  for _, span in ipairs { { 1, 10, 11 }, { 2, 10, 10 }, { 1, 9, 1 }, { 5, 4, 3 } } do
    local first, last, stop = table.unpack(span)
    t.equal(total(u, first, last, stop), 20 * (30 + 2 * (2 * (last - first + 1) + stop - 1)))
  end
end)

t.test("views and edges stay right when a field trades places with its shadow", function()
  local smooth = weft.kernel "smooth" {
    u = { x, y },
    function(u)
      for i, j in weft.each(x:inner(1), y:inner(1)) do u[i][j] = (u[i - 1][j] + u[i][j + 1] + u[i][j - 1]) % 100 end
    end,
  }
  for _, type in ipairs { "f64", "f32", "i64", "i32", "u8" } do
    local seen = {}
    for _, fuse in ipairs { false, true } do
      local u = weft.grid({ x = 45, y = 20 }, { type = type }):field(x, y):fill(function(i, j) return i + 2 * j end)
      local edge, inside = u[1], u[x][7]
      for _ = 1, 3 do smooth:with { schedule = { fuse = fuse } } (u) end
      seen[fuse] = { u:totable(), edge:totable(), inside:totable() }
    end
    t.equal(seen[true], seen[false], type)
  end
end)

t.test("cells around a view are left alone", function()
  local outcomes = {}
  for n, schedule in ipairs { { fuse = false }, { depth = 3, tile_x = 50, threads = 2 } } do
    local whole = weft.grid { x = 3, y = 900 }:field(x, y)
    whole:fill(function(i, j) return (i * j) % 7 end)
    cases.line.kernel:with { schedule = schedule } (whole[2][weft.range(880, 10, -2)], 5)
    outcomes[n] = whole:totable()
  end
  t.equal(outcomes[2], outcomes[1])
end)

t.test("arguments that overlap", function()
  local outcomes = {}
  for n, schedule in ipairs { { fuse = false }, { depth = 2, tile_y = 4 } } do
    local whole = weft.grid { x = 20, y = 31 }:field(x, y)
    whole:fill(function(i, j) return (i * j) % 7 end)
    local wave = cases["wide wave, swapped"].kernel:with { schedule = schedule }
    local low, high = whole[x][weft.range(1, 30)], whole[x][weft.range(2, 31)]
    wave(low, high, low, 4)
    wave(low, low, low, 4)
    outcomes[n] = whole:totable()
  end
  t.equal(outcomes[2], outcomes[1])
end)

t.test("the fault reported is the one that the plain order meets first", function()
  local faulty = weft.kernel "faulty" {
    u = { x, y },
    function(u)
      for step = 1, 4 do
        for i, j in weft.each(x, y:inner(1)) do
          assert(step < 2 or j < #y - 1, "early in time")
          u[i][j] = 0.5 * (u[i][j - 1] + u[i][j + 1])
        end
        for _, j in weft.each(x, y) do assert(step < 2 or j > 1, "early in space") end
      end
    end,
  }
  for _, threads in ipairs { 1, 2 } do
    local u = weft.grid { x = 8, y = 100 }:field(x, y)
    local blocked = faulty:with { schedule = { depth = 4, tile_y = 4, threads = threads } }
    local plain = faulty:with { schedule = { fuse = false } }
    t.equal(t.raises("early in time", blocked, u), t.raises("early in time", plain, u))
  end
end)

local function explained(source)
  if t.device ~= "cpu" then t.skip "the wording is the CPU's" end
  local scratch <close> = t.scratch()
  local script = scratch.path .. "/explained.lua"
  assert(io.open(script, "w")):write(source):close()
  return t.output_of { t.build .. "/weft", "explain", script }
end

t.test("explain names what was fused, each hidden copy, and why a loop ran alone", function()
  local report = explained [[
    local weft = require "weft"
    local x, y = weft.dims("x", "y")
    local kernel = weft.kernel "explained" { u = { x, y }, bins = { 2 }, function(u, bins)
      local twice, flux = weft.temp(x, y), weft.temp(x, y:halo(0, 1))
      for i, j in weft.each(x, y) do twice[i][j] = 2 * u[i][j] end
      for i, j in weft.each(x, y:inner(1, 0)) do flux[i][j] = math.exp(twice[i][j - 1]) end
      for i, j in weft.each(x, y) do u[i][j] = u[x:wrap(i - 1)][j] + flux[i][j + 1] - flux[i][j] end
      for _ in weft.each(x) do weft.atomic_add(bins, 1, 1) end
    end }
    local grid = weft.grid { x = 3000, y = 2000 }
    kernel:with { schedule = { depth = 1, tile_x = 3000, tile_y = 16 } } (grid:field(x, y), grid:field(2))
  ]]
  for _, words in ipairs {
    "computes the temp 'twice' of line 5",
    "fused with line 7",
    "the temp 'flux' stays in the cache",
    "zeroes 6000 cells of 'flux'",
    "'u' is updated in place, by way of a shadow that stays in the cache",
    "copies 6000000 cells of 'u' back from its shadow",
    "not fused: it has atomics",
  } do
    assert(report:find(words, 1, true), words .. " is not in:\n" .. report)
  end
end)

t.test("a wavefront is not planned, and an upwind scheme is blocked", function()
  local report = explained [[
    local weft = require "weft"
    local x, y = weft.dims("x", "y")
    local u = weft.grid { x = 3000, y = 2000 }:field(x, y)
    weft.kernel "wavefront" { u = { x, y }, function(u)
      for d = 4, 103 do
        for i in weft.each(weft.range(2, d - 2)) do u[i][d - i] = u[i - 1][d - i] + u[i][d - i - 1] end
      end
    end } (u)
    weft.kernel "upwind" { u = { x, y }, function(u)
      for _ = 1, 4 do
        for i, j in weft.each(x, y:inner(1)) do u[i][j] = u[i][u[i][j] > 0 and j - 1 or j + 1] end
      end
    end }:with { schedule = { depth = 4, tile_x = 3000, tile_y = 16 } } (u)
  ]]
  assert(report:find "97 x not fused: it is small, and keeps changing", report)
  assert(report:find "4 steps deep, [^\n]* 16 at a time along the second axis", report)
end)
