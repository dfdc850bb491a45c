-- Every shape of fused GPU kernel gives the bits of the unfused run. The grids are large enough to have inner
-- tiles as well as edges. WEFT_TEST_ROUNDS and WEFT_TEST_SEED give a longer or another run, and arguments
-- pick cases by name, or else just the random ones.
local t = require "harness"
local weft = require "weft"

if t.device == "cpu" or t.device == "reference" then
  return t.test("GPU fusion", function() t.skip "this is no GPU" end)
end

local ROUNDS = tonumber(os.getenv "WEFT_TEST_ROUNDS") or 1
math.randomseed(tonumber(os.getenv "WEFT_TEST_SEED") or 1)

local x, y, z, q = weft.dims("x", "y", "z", "q")
local cases = dofile "tests/lua/stencils.lua"

local function case(name, declarations, types)
  local ranges, body = {}, declarations[1]
  for n = 1, debug.getinfo(body, "u").nparams - 1 do ranges[n] = declarations[debug.getlocal(body, n)] end
  cases[#cases + 1] = { name = name, ranges = ranges, types = types, kernel = weft.kernel(name)(declarations) }
  cases[name] = cases[#cases]
end

case("insulated faces", {
  u = { x:halo(1), y:halo(1), z:halo(1) },
  v = { x:halo(1), y:halo(1), z:halo(1) },
  function(u, v, steps)
    for _ = 1, steps do
      for j, k in weft.each(y, z) do u[0][j][k], u[#x + 1][j][k] = u[1][j][k], u[#x][j][k] end
      for i, k in weft.each(x:halo(1), z) do u[i][0][k], u[i][#y + 1][k] = u[i][1][k], u[i][#y][k] end
      for i, j in weft.each(x:halo(1), y:halo(1)) do u[i][j][0], u[i][j][#z + 1] = u[i][j][1], u[i][j][#z] end
      for i, j, k in weft.each(x, y, z) do
        v[i][j][k] = 0.3 * (u[i - 1][j - 1][k - 1] + u[i + 1][j + 1][k + 1] + u[i][j - 1][k + 1])
      end
      u, v = v, u
    end
  end,
})

case("a torus of ghost cells, with components", {
  u = { x:halo(1), y:halo(1), q },
  function(u, steps)
    for _ = 1, steps do
      for j, c in weft.each(y, q) do u[0][j][c], u[#x + 1][j][c] = u[#x][j][c], u[1][j][c] end
      for i, c in weft.each(x:halo(1), q) do u[i][0][c], u[i][#y + 1][c] = u[i][#y][c], u[i][1][c] end
      for i, j, c in weft.each(x, y, q) do u[i][j][c] = 0.3 * (u[i - 1][j + 1][c] + u[i + 1][j - 1][c] + u[i][j][1]) end
    end
  end,
})

case("clamped far, with a profile and a fixed source", {
  u = { x, y, z },
  profile = { y },
  function(u, profile, steps)
    for step = 1, steps do
      u[#x // 2 + 1][#y // 2 + 1][#z // 2 + 1] = step
      for i, j, k in weft.each(x, y, z) do
        local around = u[x:clamp(i - 3)][y:clamp(j + 1)][k] + u[i][y:clamp(j - 2)][z:clamp(k + 2)]
        u[i][j][k] = profile[j] * around + 1 / (i + 2 * j + 3 * k + step)
      end
    end
  end,
})

case("life, and a count", {
  alive = { x, y },
  age = { x, y },
  function(alive, age, steps)
    for _ = 1, steps do
      for i, j in weft.each(x, y) do
        local near = 0
        for a = -1, 1 do
          for b = -1, 1 do near = near + alive[x:wrap(i + a)][y:wrap(j + b)] end
        end
        alive[i][j] = (near == 3 or near - alive[i][j] == 3) and 1 or 0
        if near == 3 then age[i][j] = (age[i][j] + 1) & 0xffff end
      end
    end
  end,
}, { "u8", "i32" })

local function pick(...) return (select(math.random(select("#", ...)), ...)) end

local function random_schedule()
  local flat, direct = pick(true, false), pick(false, false, true)
  return {
    depth = direct and 1 or pick(1, 2, 2, 3),
    tile_x = pick(32, 64, 64, 128),
    rows = flat and pick(1, 2, 3) or nil,
    block_y = flat and pick(4, 7, 12) or nil,
    tile_z = not direct and pick(nil, 1, 3, 17, 1000) or nil,
    exchange = not direct,
  }
end

-- By rank, the most cells along each axis, fastest first.
local EXTENTS = { { 3000 }, { 300, 90 }, { 200, 50, 24 }, { 70, 20, 10, 5 } }

local function random_grid(each, type)
  local ranges = each.ranges[1]
  local rank = ranges[#ranges] == q and #ranges - 1 or #ranges
  local names, sizes = { "x", "y", "z", "w" }, { x = 1, y = 1, z = 1, w = 1, q = 3 }
  local other = pick(1, math.random(rank))
  names[1], names[other] = names[other], names[1]
  for n, most in ipairs(EXTENTS[rank]) do
    sizes[names[n]] = pick(most, math.random(math.min(each.least or 1, most), most), math.random(most // 2, most))
  end
  table.insert(names, pick(1, 5, 5), "q")
  return sizes, { order = table.concat(names, " "), type = type }
end

local function run(case_, schedule, grid, start, steps)
  local fields, outcome = {}, {}
  for n, ranges in ipairs(case_.ranges) do
    local type = case_.types and case_.types[n]
    local arguments = { table.unpack(ranges) }
    arguments[#arguments + 1] = { type = type }
    fields[n] = grid:field(table.unpack(arguments))
    if start[n] then
      fields[n]:copy(start[n])
    else
      fields[n]:fill(type and function() return math.random(0, 1) end or function() return math.random() end)
      start[n] = fields[n]:totable()
    end
  end
  fields[#fields + 1] = steps
  outcome.result = case_.kernel:with { schedule = schedule } (table.unpack(fields))
  for n = 1, #case_.ranges do outcome[n] = fields[n]:totable() end
  return outcome
end

-- Much quicker than t.equal, which is left to describe a difference.
local function same(a, b)
  if type(a) ~= "table" then return a == b end
  for key, value in pairs(a) do
    if value ~= b[key] and not same(value, b[key]) then return false end
  end
  return true
end

local function check(each)
  local sizes, options = random_grid(each, pick("f64", "f64", "f32"))
  local grid, schedule, start = weft.grid(sizes, options), random_schedule(), {}
  local steps = schedule.depth * pick(1, 2, 3) + pick(0, 0, 1)
  local what = ("%s, %s %s, %d steps, %s: "):format(each.name, t.describe(sizes), t.describe(options), steps,
    t.describe(schedule))
  local fused, plain = run(each, schedule, grid, start, steps), run(each, { fuse = false }, grid, start, steps)
  if not same(plain, fused) then t.equal(fused, plain, what) end
end

local chosen = {}
for n, name in ipairs(arg) do chosen[n] = cases[name] end

for _, each in ipairs(#arg > 0 and chosen or cases) do
  t.test(each.name, function()
    for _ = 1, ROUNDS do check(each) end
  end)
end

if #chosen == 0 then
  t.test("random time loops", function()
    local random_case = dofile "tests/lua/random_loops.lua"
    for _ = 1, 3 * ROUNDS do check(random_case()) end
  end)
end

if #arg > 0 then return end

t.test("a call that comes again, with the same numbers and with others", function()
  local outcomes = {}
  for n, schedule in ipairs { { fuse = false }, { depth = 1, tile_x = 32 } } do
    local u = weft.grid { x = 70 }:field(x)
    local relax = weft.kernel "relax" {
      field = { x },
      function(field, rate)
        for _ = 1, 10 do
          for i in weft.each(x:inner(1)) do field[i] = rate * (field[i - 1] + field[i + 1]) + 1 end
        end
      end,
    }:with { schedule = schedule }
    for _, rate in ipairs { 0.5, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.5 } do relax(u, rate) end
    outcomes[n] = u:totable()
  end
  t.equal(outcomes[2], outcomes[1])
end)

t.test("a view that is not aligned gets its cells back, and keeps its surroundings", function()
  local outcomes = {}
  for n, schedule in ipairs { { fuse = false }, { depth = 2, tile_x = 128 } } do
    local whole = weft.grid { x = 700 }:field(x)
    whole:fill(function(i) return i % 7 end)
    local line = cases.line.kernel:with { schedule = schedule }
    line(whole[weft.range(2, 699)], 6)
    line(whole[weft.range(1, 699)], 6)
    outcomes[n] = whole:totable()
  end
  t.equal(outcomes[2], outcomes[1])
end)

t.test("a time loop is blocked by default, and a lone loop that would not gain is not", function()
  local folder <close> = t.scratch()
  local path = folder.path .. "/steps.lua"
  assert(io.open(path, "w")):write [[
    local weft = require "weft"
    local x = weft.dims "x"
    local u = weft.grid { x = 3000 }:field(x)
    weft.kernel "steps" { u = { x }, function(u, steps)
      for _ = 1, steps do
        for i in weft.each(x:inner(1)) do u[i] = u[i - 1] + u[i + 1] end
      end
    end } (u, 16)
    weft.kernel "once" { u = { x }, function(u) for i in weft.each(x) do u[i] = 2 * u[i] end end } (u)
  ]]:close()
  local report = t.output_of { t.build .. "/weft", "explain", path }
  for _, words in ipairs { "16 steps a pass", "'u' trades places with a shadow", "tiles would not be faster" } do
    assert(report:find(words, 1, true), report)
  end
end)
