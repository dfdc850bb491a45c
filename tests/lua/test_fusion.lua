-- Every schedule gives the bits of the unfused run.
local cases = dofile "tests/lua/stencils.lua"
local t = require "harness"
local weft = require "weft"

if t.device == "reference" then return t.test("fusion", function() t.skip "the interpreter fuses nothing" end) end

local ROUNDS = tonumber(os.getenv "WEFT_TEST_ROUNDS") or 24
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
  local most = EXTENTS[#case.ranges[1]]
  local function size() return pick(most, math.random(most), math.random(most // 2, most)) end
  return { x = size(), y = size(), z = size(), w = size(), q = 3 }
end

local function noise() return math.random(0, 1 << 20) / (1 << 20) end

local function describe(settings)
  local words = {}
  for name, value in pairs(settings) do words[#words + 1] = name .. "=" .. tostring(value) end
  table.sort(words)
  return table.concat(words, " ")
end

local function run(case, schedule, grid, start, steps)
  local fields = {}
  for n, ranges in ipairs(case.ranges) do
    fields[n] = grid:field(table.unpack(ranges))
    if start[n] then fields[n]:copy(start[n]) else fields[n]:fill(noise) end
    start[n] = start[n] or fields[n]:totable()
  end
  fields[#fields + 1] = steps
  local outcome = { result = case.kernel:with { schedule = schedule } (table.unpack(fields)) }
  for n = 1, #case.ranges do outcome[n] = fields[n]:totable() end
  return outcome
end

for _, case in ipairs(cases) do
  t.test(case.name, function()
    local other_order = pick("y x z w q", "q z y x w", "z x q w y")
    for round = 1, ROUNDS // 4 do
      local sizes, steps, start = random_sizes(case), pick(1, 1, 2, 5, 9), {}
      local order = round % 2 == 0 and other_order or "x y z w q"
      local grid = weft.grid(sizes, { order = order })
      local expected = run(case, { fuse = false }, grid, start, steps)
      for _ = 1, 4 do
        local schedule = random_schedule()
        local what = ("%s, order %s, %d steps, %s: "):format(describe(sizes), order, steps, describe(schedule))
        t.equal(run(case, schedule, grid, start, steps), expected, what)
      end
    end
  end)
end

t.test("a time loop longer than a window holds", function()
  for _, name in ipairs { "ghost cells", "temps that are partly zero", "staggered, with sources" } do
    local grid, start = weft.grid { x = 20, y = 30 }, {}
    t.equal(run(cases[name], {}, grid, start, 701), run(cases[name], { fuse = false }, grid, start, 701), name)
  end
end)

t.test("an axis so long that it is cut in blocks", function()
  local grid, start = weft.grid { x = 150001 }, {}
  local expected = run(cases.line, { fuse = false }, grid, start, 3)
  for _, depth in ipairs { 1, 3 } do
    t.equal(run(cases.line, { depth = depth, tile_x = 999, threads = 2 }, grid, start, 3), expected)
  end
end)

local x, y = weft.dims("x", "y")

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
