-- The benchmark's time loops on whatever processes it is given, at their sizes for a desktop. It prints the time of
-- each, and one process's traffic.
-- usage: cases.lua small|large [NAME...]
package.path = "bench/?.lua;" .. package.path
local problem = require "problem"
local weft = require "weft"

local function run(case, size)
  local kernel, shape_noise = dofile(("bench/weft/%s.lua"):format(case.name))
  local extents = {}
  for extent in size:match "[^/]*":gmatch "%d+" do extents[#extents + 1] = tonumber(extent) end
  local arguments, best, before = problem.allocate(case, extents, {}), math.huge, nil
  arguments[#arguments + 1] = tonumber(size:match "%d+$")
  for _ = 1, 3 do
    problem.fill(case, arguments)
    if shape_noise then shape_noise(arguments[1], arguments[2]) end
    before = weft.stats()
    local time = weft.clock()
    kernel(table.unpack(arguments))
    best = math.min(best, weft.clock() - time)
  end
  local after = weft.stats()
  if after.rank ~= after.ranks // 2 then return end
  print(("%-12s %-16s %8.1f ms %6d messages %8.2f MB"):format(case.name, size, 1e3 * best,
    after.messages - before.messages, (after.message_bytes - before.message_bytes) / 1e6))
end

local names = " " .. table.concat(arg, " ", 2) .. " "
for _, case in ipairs(require "catalogue") do
  local size = case[arg[1]]
  if case.headline and (#arg == 1 or names:find(" " .. case.name .. " ", 1, true)) then
    run(case, type(size) == "table" and size.desktop or size)
    collectgarbage()
  end
end
