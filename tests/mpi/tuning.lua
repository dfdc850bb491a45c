-- Runs under mpirun, with WEFT_TUNE_FILE. It tunes on split fields, and prints what must be the same everywhere.
-- usage: tuning.lua "on request"|"by itself"
local weft = require "weft"
local x, y = weft.dims("x", "y")

local heat = weft.kernel "heat" { u = { x, y }, function(u, steps)
  for _ = 1, steps do
    for i, j in weft.each(x, y) do u[i][j] = (u[x:wrap(i - 1)][j] + u[i][y:wrap(j + 1)] + u[i][y:wrap(j - 1)]) / 3 end
  end
end }

local function field(split)
  return weft.grid({ x = 600, y = 500 }, { split = split }):field(x, y):fill(function(i, j) return (i * j) % 31 end)
end

local u, steps, outcome = field "y", 0, {}

local function step()
  heat(u, 16)
  steps = steps + 16
end

local function is_on_record()
  local file <close> = io.open(assert(os.getenv "WEFT_TUNE_FILE"))
  local vote = weft.grid({ y = 8 }, { split = "y" }):field(y)
  vote[1] = file and file:read "a":find "schedule of heat" and 1 or 0 -- its owner's counts
  return vote[1] == 1
end

if arg[1] == "on request" then
  outcome = { tostring(heat:tune(u, 16, { seconds = 0.3 })), tostring(weft.tune(step, { seconds = 0.3 })), u.order }
  assert(is_on_record())
  local fails = weft.kernel "fails" { v = { x, y }, function(v)
    for i, j in weft.each(x, y) do assert(j < #y or v[i][j] < 0, "in the last process") end
  end }
  assert(select(2, pcall(fails.tune, fails, u)):find "in the last process")
  step()
else
  repeat step() until is_on_record()
end

local want = field ""
heat:with { schedule = { fuse = true } } (want, steps)
for _, j in ipairs { 1, 250, 251, 500 } do
  assert(table.concat(u[x][j]:totable(), " ") == table.concat(want[x][j]:totable(), " "), "the bits differ")
end
print("outcome " .. steps .. " " .. table.concat(outcome):gsub("\n", ";"))
