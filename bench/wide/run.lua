-- Times each of features.lua from Lua, C and Fortran beside its plain loop, in cache and beyond it, and prints them
-- worst first. Then it times whole commands.
-- usage: weft run [--device cuda] bench/wide/run.lua [PART_OF_A_NAME...]      "commands" names those alone
--        weft run bench/wide/run.lua --build ARCH      only compiles the CUDA loops, to be copied to a GPU with build/
-- On a CPU that others are using, set BENCH_BUSY=1 and OMP_NUM_THREADS=1.
local here = arg[0]:match "^(.*)/" or "."
package.path = ("%s/../?.lua;%s"):format(here, package.path)
local Host = require "host"
local Machine = require "driver.machine"
local kernels = require "kernels"
local shell = require "driver.shell"
local tables = require "driver.tables"
local weft = require "weft"

local clock = os.getenv "BENCH_BUSY" and os.clock or weft.clock
local scratch <close> = shell.scratch()
kernels.features.scratch_file = scratch.path .. "/field.npy"

if arg[1] == "--build" then
  Host.build(Machine.new(here .. "/..", { device = "cuda" }), kernels.chosen({}, "cuda"), assert(arg[2], "which ARCH?"))
  return
end
local machine = Machine.new(here .. "/..", { device = weft.grid {}:field(1).device:match "^%a+" })

-- ---- Features

-- Of one call, over batches that last two milliseconds or more. host.c times the others in the same way.
local function best_time(call, arguments)
  local best, batch, rounds = math.huge, 1, 0
  while rounds < 4 do
    local began = clock()
    for _ = 1, batch do call(table.unpack(arguments)) end
    local took = clock() - began
    best = math.min(best, took / batch)
    if took < 0.002 then batch = 4 * batch else rounds = rounds + 1 end
  end
  return best
end

local function from_lua(feature, arguments)
  local checksum = feature.call(table.unpack(arguments)) or 0
  for _, view in ipairs(feature.tables and {} or arguments) do checksum = checksum + kernels.checksum(view) end
  return { checksum = checksum, seconds = best_time(feature.call, arguments) }
end

-- The plain loop's seconds, and weft's speed over it by interface. Fortran differs from C by a fixed cost for each
-- call, so the large size leaves it out.
local function compare(host, number, feature, size)
  local sizes = kernels.sizes(feature.sizes[size])
  local arguments = kernels.arguments(feature, sizes)
  local plain, c, fortran
  if feature.tables then
    plain = from_lua(feature, { arguments[1]:totable() })
  else
    plain, c, fortran = table.unpack(host:time(number, feature, sizes, feature.lua and 1 or size == 1 and 3 or 2))
  end
  local ratios, tolerance = {}, feature.fields[1].type == "f32" and 1e-6 or 1e-10
  for name, timing in pairs { Lua = from_lua(feature, arguments), C = c, Fortran = fortran } do
    if not (math.abs(timing.checksum - plain.checksum) <= tolerance * math.abs(plain.checksum)) then
      error(("at %s, weft from %s differs from the plain loop"):format(feature.sizes[size], name), 0)
    end
    ratios[name] = plain.seconds / timing.seconds
  end
  return plain.seconds, ratios
end

local function feature_row(host, number, feature)
  local row = { feature.name, worst = math.huge }
  for size, interfaces in ipairs { { "Lua", "C", "Fortran" }, { "Lua", "C" } } do
    local seconds, ratios = nil, {}
    if feature.sizes[size] then seconds, ratios = compare(host, number, feature, size) end
    row[#row + 1] = seconds and tables.figure(1e6 * seconds) or ""
    for _, name in ipairs(interfaces) do
      row[#row + 1] = ratios[name] and (ratios[name] < 0.01 and "%.3f" or "%.2f"):format(ratios[name]) or ""
      row.worst = math.min(row.worst, ratios[name] or math.huge)
    end
    collectgarbage()
  end
  return row
end

local function time_features(features)
  local host <close> = Host.new(machine, features)
  local rows, all_agree = {}, true
  for number, feature in ipairs(features) do
    local done, row = pcall(feature_row, host, number, feature)
    if done then rows[#rows + 1] = row else io.stderr:write(feature.name, ": ", row, "\n") end
    all_agree = all_agree and done
  end
  table.sort(rows, function(a, b) return a.worst < b.worst end)
  print(tables.markdown({ "feature", "small: µs", "Lua", "C", "Fortran", "large: µs", "Lua", "C" }, rows))
  return all_agree
end

-- ---- Commands

local function time_commands()
  local at, examples = shell.quote(scratch.path), shell.quote(here .. "/../../examples")
  local stencils = shell.quote(here .. "/once.lua") .. " stencil"
  local rows = {}
  for n, command in ipairs {
    { "`weft run`, an empty script", "run /dev/null" },
    { "`weft run`, the stencils above, once each", "run " .. stencils },
    { "the same with `--verify`", "run --verify " .. stencils },
    { "`weft emit --target openacc` of them", ("emit --target openacc --out %s/out %s"):format(at, stencils) },
    { "`weft run`, Navier-Stokes on 16³ cells", ("run %s/navier_stokes/main.lua 16 %s/a.png"):format(examples, at) },
    { "`weft run`, the FMM of 2,000 charges", ("run %s/fmm.lua 2000"):format(examples) },
  } do
    local row = { command[1] }
    for column = 2, 3 do
      local began = weft.clock()
      assert(shell.output(("WEFT_CACHE_DIR=%s/%d %s %s 2>&1"):format(at, n, machine.weft, command[2])), command[2])
      row[column] = tables.figure(1e3 * (weft.clock() - began))
    end
    rows[n] = row
  end
  print(tables.markdown({ "whole command", "cold: ms", "from disk: ms" }, rows))
end

local features, all_agree = kernels.chosen(arg), true
print(("On %s:\n"):format(machine:describe()))
if #features > 0 then all_agree = time_features(features) end
if #arg == 0 then print() end
if #arg == 0 or arg[1] == "commands" then time_commands() end
assert(all_agree, "some features failed")
