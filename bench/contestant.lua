-- weft's worker. It answers the requests described in driver/worker.lua with the kernels in weft/.
local here = arg[0]:match "^(.*)/" or "."
package.path = here .. "/?.lua;" .. package.path
local jobs = require "driver.jobs"
local parse = require "driver.options"
local problem = require "problem"
local weft = require "weft"

local SWITCHES = { fuse = true, stream = true, exchange = true }

local function with_schedule(kernel, text)
  if text == "-" then return kernel end
  local schedule = {}
  for knob, value in text:gmatch "([%a_]+)=([-%d]+)" do
    if SWITCHES[knob] then schedule[knob] = tonumber(value) > 0 else schedule[knob] = tonumber(value) end
  end
  return kernel:with { schedule = schedule }
end

-- A function that makes one run. A case with no fields is given its size.
local function runner(case, kernel, fields, size, steps)
  local arguments = #fields > 0 and { table.unpack(fields) } or { size }
  if not case.calls then arguments[#arguments + 1], steps = steps, 1 end
  return function()
    local answer
    for _ = 1, steps do answer = kernel(table.unpack(arguments)) end
    return answer
  end
end

local clock = os.getenv "BENCH_BUSY" and os.clock or weft.clock

local function timed(run)
  local began = clock()
  local answer = run()
  return clock() - began, answer
end

local function answer_request(verb, name, type, order, schedule, nx, ny, nz, steps, seconds)
  -- A CPU compiles too quickly to repay a run made only for that.
  if verb == "prepare" and os.getenv "WEFT_DEVICE" == "cpu" then return "ok" end
  local case, extents = jobs.case(name), { tonumber(nx), tonumber(ny), tonumber(nz) }
  local kernel, shape_noise = dofile(("%s/weft/%s.lua"):format(here, name))
  local names = order ~= "-" and order:gsub(".", "%0 ") or nil
  local fields = problem.allocate(case, extents, { type = type, order = names })
  local run = runner(case, with_schedule(kernel, schedule), fields, extents[1], tonumber(steps))
  local function start()
    problem.fill(case, fields)
    if shape_noise then shape_noise(fields[1], fields[2]) end
  end

  start()
  local _, answer = timed(run)
  local prints = #fields > 0 and problem.fingerprints(case, fields) or { answer }
  if verb == "prepare" then return "ok" end
  local best, spent = math.huge, 0
  repeat
    if shape_noise then start() end
    local took = timed(run)
    best, spent = math.min(best, took), spent + took
  until spent >= tonumber(seconds)
  for n, value in ipairs(prints) do prints[n] = ("%.17g"):format(value) end
  return ("ok %s in %.9g -"):format(table.concat(prints, " "), best)
end

for request in io.lines() do
  local ok, reply = pcall(answer_request, table.unpack(parse.split(request, " ")))
  collectgarbage() -- the next contestant needs the memory
  io.stdout:write(ok and reply or "error " .. tostring(reply):gsub("\n", " "), "\n"):flush()
end
