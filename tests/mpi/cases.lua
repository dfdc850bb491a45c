-- Runs under mpirun. The benchmark's time loops give the same fields split and whole.
-- usage: cases.lua DIMENSIONS [NAME...]
package.path = "bench/?.lua;" .. package.path
local problem = require "problem"

local function flattened(cells, into)
  for _, cell in ipairs(cells) do
    if type(cell) == "table" then flattened(cell, into) else into[#into + 1] = cell end
  end
  return into
end

local function run(case, split)
  local kernel, shape_noise = dofile(("bench/weft/%s.lua"):format(case.name))
  local fields, cells = problem.allocate(case, { 37, 22, 13 }, { split = split }), {}
  problem.fill(case, fields)
  if shape_noise then shape_noise(fields[1], fields[2]) end
  fields[#fields + 1] = 11
  kernel(table.unpack(fields))
  for n = 1, #fields - 1 do flattened(fields[n]:totable(), cells) end
  return cells
end

local names = " " .. table.concat(arg, " ", 2) .. " "
for _, case in ipairs(require "catalogue") do
  if case.headline and (#arg == 1 or names:find(" " .. case.name .. " ", 1, true)) then
    local split, whole = run(case, arg[1]), run(case, "")
    local tolerance = case.name == "cg" and 1e-10 or 0 -- its sums feed its fields
    for n, want in ipairs(whole) do
      assert(math.abs(split[n] - want) <= tolerance, case.name .. " differs")
    end
    print("ok " .. case.name)
  end
end
