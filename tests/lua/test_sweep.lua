-- weft.sweep.
local t = require "harness"
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")

local stamp = weft.kernel "stamp" { u = { x, y }, function(u, a, b)
  for i, j in weft.each(x, y) do u[i][j] = a * i + b * j end
end }

t.test("each combination runs with its choices as the defaults", function()
  local seen = {}
  local trials = weft.sweep {
    order = { "x y", "y x" }, type = { "f64", "f32" }, size = { 8, 4 }, repeats = 2, quiet = true,
    function(choice)
      local u = weft.grid { x = choice.size, y = 3 }:field(x, y)
      t.equal({ u.order, u.type }, { choice.order, choice.type })
      seen[tostring(u) .. u.order] = (seen[tostring(u) .. u.order] or 0) + 1
      stamp(u, 0.1, 0.3)
    end,
  }
  t.equal(#trials, 8)
  for _, runs in pairs(seen) do t.equal(runs, 3) end
  for n, trial in ipairs(trials) do
    t.equal({ trial.problem, trial.size }, { nil, n <= 4 and 8 or 4 })
    assert(0 < trial.seconds and trial.seconds <= trial.median and trial.median <= trial.slowest)
    assert(n % 4 == 1 or trials[n - 1].seconds <= trial.seconds, "they are not ranked")
  end
  local u = weft.grid { x = 1, y = 1 }:field(x, y)
  t.equal({ u.order, u.type }, { "x y", "f64" })
end)

t.test("all orders are those that store some field differently", function()
  local trials = weft.sweep { order = "all", repeats = 1, quiet = true, function()
    local grid = weft.grid { x = 2, y = 2, z = 2 }
    stamp(grid:field(x, y), 1.0, 1.0)
    grid:field(y, z, 3)
  end }
  t.equal(#trials, 4)
end)

t.test("trials that fail or disagree go last, and their text stays text", function()
  local folder <close> = t.scratch()
  local csv, svg = folder.path .. "/t.csv", folder.path .. "/t.svg"
  local trials = weft.sweep { order = { "z", "x y", "y x" }, size = "=1<2", quiet = true, csv = csv, svg = svg,
    function(choice)
      if choice.order == "z" then error('a "<b>", c', 0) end
      local flipped = choice.order == "y x"
      stamp(weft.grid { x = 3, y = 3 }:field(x, y), flipped and 1.0 or 2.0, flipped and 2.0 or 1.0)
    end }
  t.equal({ trials[1].order, trials[1].problem, trials[2].problem }, { "x y", nil, 'failed: a "<b>", c' })
  assert(trials[3].problem:find "'stamp' computes other values")
  assert(t.output_of { "cat", csv }:find([['=1<2,z,,,,"failed: a ""<b>"", c"]], 1, true))
  assert(t.output_of { "cat", svg }:find('a "&lt;b&gt;", c', 1, true))
end)

t.test("a count that depends on rounding is no disagreement", function()
  local count = weft.kernel "count" { u = { x, y }, function(u, n) return n + math.floor(u[1][1]) end }
  local trials = weft.sweep { order = { "x y", "y x" }, quiet = true, function(choice)
    count(weft.grid { x = 3, y = 3 }:field(x, y), choice.order == "x y" and 197 or 198)
  end }
  t.equal({ trials[1].problem, trials[2].problem }, {})
end)

t.test("bad options are refused before anything runs", function()
  local function never() error "it ran" end
  t.raises("needs a function", weft.sweep, { order = "all" })
  t.raises("'threads' must be", weft.sweep, { threads = { 1, 0 }, never })
  t.raises("'order' must be", weft.sweep, { order = "x x", never })
  t.raises("unknown device", weft.sweep, { device = "abacus", never })
end)
