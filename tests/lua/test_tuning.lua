-- Tuning changes no result, and what it finds is kept. How much it gains is for bench/ to say.
local t = require "harness"
local weft = require "weft"
local x, y = weft.dims("x", "y")

local heat = weft.kernel "heat" {
  u = { x, y },
  function(u, steps)
    for _ = 1, steps do
      for i, j in weft.each(x:inner(1), y:inner(1)) do
        u[i][j] = u[i][j] + 0.2 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j]) + 0.001
      end
    end
  end,
}
local start = weft.kernel "start" { u = { x, y }, function(u)
  for i, j in weft.each(x, y) do u[i][j] = (i * 7 + j * 13) % 31 / 7 end
end }
local differences = weft.kernel "differences" { a = { x, y }, b = { x, y }, function(a, b)
  local count = 0
  for i, j in weft.each(x, y) do if a[i][j] ~= b[i][j] then count = count + 1 end end
  return count
end }
local plain = heat:with { schedule = { fuse = false } }

local function field(order)
  local u = weft.grid({ x = 500, y = 300 }, { order = order }):field(x, y)
  start(u)
  return u
end

local function read(path)
  local file <close> = io.open(path)
  return file and file:read "a"
end

local function write(path, text)
  local file <close> = assert(io.open(path, "w"))
  file:write(text)
end

if t.device == "reference" then
  return t.test("the interpreter has nothing to tune", function() t.equal(#heat:tune(field(), 1), 0) end)
end

local scratch <close> = t.scratch()
local records = scratch.path .. "/tuning.txt"
require "weft.core".override("WEFT_TUNE_FILE", records)
require "weft.core".override("WEFT_TUNE", "on")

t.test("kernel:tune works on copies, and gives schedules that can be used", function()
  local u, want = field(), field()
  heat(u, 1)
  plain(want, 1)
  t.equal(differences(u, want), 0)
  local compiles = weft.stats().compiles
  local trials
  for _, seconds in ipairs { 1, 5, 25 } do -- a slow compiler may use up a budget on the first schedule
    trials = heat:tune(u, 30, { seconds = seconds })
    if #trials > 1 then break end
  end
  t.equal(weft.stats().compiles, compiles)
  t.equal(differences(u, want), 0)
  assert(#trials > 1 and tostring(trials):find "the cost model's")
  heat(u, 30)
  plain(want, 30)
  for n = 1, math.min(#trials, 4) do
    assert(trials[n].time > 0)
    heat:with { schedule = trials[n].schedule } (u, 9)
    plain(want, 9)
  end
  t.equal(differences(u, want), 0)
  assert(read(records):find("weft-tuning-1 | schedule of heat, f64 up to 512x512", 1, true))
end)

t.test("a search with no time still tries what an earlier one found", function()
  local kernel = heat:with { checks = false }
  local found = kernel:tune(field(), 30, { seconds = 0.5 })[1].text
  local again = kernel:tune(field(), 30, { seconds = 0 })
  assert(again[1].text == found or again[2].text == found)
  assert(tostring(again):find "now in force")
end)

t.test("knobs that the user sets stay set", function()
  for _, trial in ipairs(heat:with { schedule = { depth = 3 } }:tune(field(), 30, { seconds = 0.3 })) do
    t.equal(trial.schedule.depth, 3)
  end
end)

t.test("bad options and failing kernels are errors", function()
  t.raises("'seconds' must be", heat.tune, heat, field(), 1, { seconds = -1 })
  t.raises("takes a function", weft.tune, heat)
  local broken = weft.kernel "broken" { u = { x, y }, function(u) u[0][1] = 1 end }
  t.raises("test_tuning.lua:", broken.tune, broken, field())
end)

-- Runs until the records show `text`, then checks that each call happened once and kept its bits.
local function simulate(kernel, u, text)
  local calls, deadline = 0, weft.clock() + 200
  repeat
    for _ = 1, 20 do kernel(u, 8) end
    calls = calls + 20
    assert(weft.clock() < deadline, "it never tuned itself")
  until (read(records) or ""):find(text, 1, true)
  local want = field()
  plain(want, 8 * calls)
  t.equal(differences(u, want), 0)
end

t.test("a running simulation tunes itself, and keeps its bits", function()
  os.remove(records)
  simulate(heat:with {}, field(), "schedule of heat")
end)

t.test('order = "auto" keeps the results, and the next run starts in the order found', function()
  simulate(heat:with {}, field "auto", "order of heat")
  local found = read(records):match "order of heat[^|]*| ([xy ]-) |"
  local u = weft.grid({ x = 500, y = 300 }, { order = "auto" }):field(x, y)
  heat:with {} (u, 8)
  t.equal(u.order, found)
end)

t.test("weft.tune calls its function once, and keeps the fields' values", function()
  local u, v, want, calls = field(), field "y x", field(), 0
  local trials = weft.tune(function()
    calls = calls + 1
    heat(u, 5)
    heat(v, 5)
  end, { seconds = 0.5 })
  plain(want, 5)
  t.equal({ calls, #trials, differences(u, want), differences(v, want) }, { 1, 2, 0, 0 })
  assert(trials[1].time <= trials[2].time and trials[1].order ~= trials[2].order)
end)

t.test("damaged records are ignored", function()
  local text, want = read(records), field()
  plain(want, 8)
  local versions = { text:sub(1, -20), text:gsub("%d+ |", "0 |"), ("\0\255|"):rep(999), (text:gsub("\n", "")) }
  for _, damaged in ipairs(versions) do
    write(records, damaged)
    local u = field "auto"
    heat:with {} (u, 8)
    t.equal(differences(u, want), 0)
  end
end)
