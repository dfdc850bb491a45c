-- What tuning gains and costs on WEFT_DEVICE, as Markdown.
-- usage: tuning.lua [heat3d] [fdtd] [physics] [overhead] [reorder] [SECONDS]
-- SECONDS is the short search's budget, by default 10
local here = arg[0]:match "^(.*)/" or "."
package.path = here .. "/?.lua;" .. package.path
local jobs = require "driver.jobs"
local problem = require "problem"
local weft = require "weft"

require "weft.core".override("WEFT_TUNE", "on")
require "weft.core".override("WEFT_TUNE_FILE", "/dev/null")

local asked, budget = {}, 10
for _, word in ipairs(arg) do
  if tonumber(word) then budget = tonumber(word) else asked[word] = true end
end
local function wants(part) return asked[part] or not next(asked) end

local on_gpu = (os.getenv "WEFT_DEVICE" or "cpu") ~= "cpu"
local CASES = {
  { name = "heat3d", extents = on_gpu and { 600, 500, 450 } or { 300, 280, 260 }, steps = 24 },
  { name = "fdtd", extents = on_gpu and { 9000, 7000, 1 } or { 3000, 2500, 1 }, steps = 24 },
  { name = "physics", extents = on_gpu and { 900, 700, 60 } or { 250, 200, 60 } },
}

-- Gives the kernel and its arguments.
local function prepare(case)
  local entry = jobs.case(case.name)
  local kernel, shape_noise = dofile(("%s/weft/%s.lua"):format(here, case.name))
  local arguments = problem.allocate(entry, case.extents, {})
  problem.fill(entry, arguments)
  if shape_noise then shape_noise(arguments[1], arguments[2]) end
  arguments[#arguments + 1] = case.steps
  return kernel, arguments
end

local function seconds_of(action, ...)
  local start = weft.clock()
  action(...)
  return weft.clock() - start
end

-- The best time of each, taken in turns.
local function best_times(actions, ...)
  local best = {}
  for _ = 1, 8 do
    for n, action in ipairs(actions) do best[n] = math.min(best[n] or math.huge, seconds_of(action, ...)) end
  end
  return table.unpack(best)
end

if wants "heat3d" or wants "fdtd" or wants "physics" then
  print(("| case | gain within %g s | its search | gain within %g s | its search | short / long |"):format(budget,
    10 * budget))
  print "| --- | --- | --- | --- | --- | --- |"
  for _, case in ipairs(CASES) do
    if not wants(case.name) then goto continue end
    local kernel, arguments = prepare(case)
    local kernels, efforts = { kernel:with { schedule = { threads = 0 } } }, {}
    for n, seconds in ipairs { budget, 10 * budget } do
      arguments[#arguments + 1] = { seconds = seconds }
      local start = weft.clock()
      local trials = kernel:tune(table.unpack(arguments))
      efforts[n] = ("%d trials in %.1f s"):format(#trials, weft.clock() - start)
      arguments[#arguments] = nil
      kernels[n + 1] = kernel:with { schedule = trials[1].schedule }
    end
    require "weft.core".override("WEFT_TUNE", "off")
    local default, short, long = best_times(kernels, table.unpack(arguments))
    require "weft.core".override("WEFT_TUNE", "on")
    print(("| %s | %.2fx | %s | %.2fx | %s | %.0f%% |")
      :format(case.name, default / short, efforts[1], default / long, efforts[2], 100 * long / short))
    io.stdout:flush()
    ::continue::
  end
  print()
end

-- Time lost is that above the usual call's, so a gain that tuning finds does not hide what it has cost. What is usual
-- is settled for each stretch of seconds, since it drifts with the machine and the data.
local function percent_lost(seconds, kernel, arguments)
  local stretches, taken, usual = 12, 0, 0
  seconds_of(kernel, table.unpack(arguments))
  for stretch = 1, stretches do
    local times = {}
    repeat
      times[#times + 1] = seconds_of(kernel, table.unpack(arguments))
      taken = taken + times[#times]
    until taken >= seconds * stretch / stretches
    table.sort(times)
    usual = usual + #times * times[#times // 2 + 1]
  end
  return 100 * (taken / usual - 1)
end

if wants "overhead" then
  local tuning = percent_lost(6 * budget, prepare(CASES[3]))
  require "weft.core".override("WEFT_TUNE", "off")
  print(("Over %.0f s of self-tuning calls of the column physics, the mean call took %.1f%% longer than the median.")
    :format(6 * budget, tuning))
  print(("With tuning off, noise alone made that %.1f%%.\n"):format(percent_lost(budget, prepare(CASES[3]))))
end

local function compare_reorder(type, sizes, orders)
  local x, y, z = weft.dims("x", "y", "z")
  local function field(order) return weft.grid(sizes, { order = order, type = type }):field(x, y, z):fill(1.1) end
  local from, alike = field "x y z", field "x y z"
  local gigabytes = 2e-9 * sizes.x * sizes.y * sizes.z * (type == "f64" and 8 or 4)
  for _, order in ipairs(orders) do
    local to = field(order)
    local plain, copy, reorder = best_times {
      function() alike:copy(from) end,
      function() to:copy(from) end,
      function() from:reorder(order):reorder "x y z" end,
    }
    print(('| %s | %d x %d x %d | "%s" | %.0f | %.0f%% | %.0f%% |'):format(type, sizes.x, sizes.y, sizes.z, order,
      gigabytes / plain, 100 * plain / copy, 200 * plain / reorder))
    collectgarbage()
  end
end

if wants "reorder" then
  print '| type | cells | from "x y z" to | plain copy, GB/s | copy into that order | `reorder` there and back |'
  print "| --- | --- | --- | --: | --: | --: |"
  local cube = on_gpu and { x = 700, y = 600, z = 500 } or { x = 400, y = 350, z = 300 }
  for _, type in ipairs { "f64", "f32" } do
    compare_reorder(type, cube, { "x z y", "y x z", "z x y", "z y x", "x:16 z x y" })
    compare_reorder(type, { x = 10 * cube.x, y = 10 * cube.y, z = 3 }, { "z x y" })
  end
end
