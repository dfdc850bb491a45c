-- Split fields give the answers of whole ones.
local t = require "harness"

local function mpirun(ranks, split, ...)
  t.need "mpirun"
  if not io.open(t.build .. "/src/mpi/weft-mpi.so") then t.skip "weft was built without MPI" end
  if not pcall(require "weft".grid, {}) then t.skip("there is no device " .. t.device) end
  return t.output_of { "env", "WEFT_SPLIT=" .. split, "tests/mpi/mpirun", ranks, t.build .. "/weft", "run", ... }
end

local function count(text, pattern) return select(2, text:gsub(pattern, "")) end

for _, case in ipairs { { 1, "x" }, { 3, "y" }, { 4, "x y" } } do
  local ranks, split = table.unpack(case)
  t.test(("halos, reductions, files and faults on %d processes, split along %s"):format(ranks, split), function()
    local scratch <close> = t.scratch()
    t.equal(count(mpirun(ranks, "", "tests/mpi/split.lua", split, scratch.path), "ok on rank"), ranks)
  end)
end

for _, case in ipairs { { "miniweather", 3, "x" }, { "tealeaf", 4, "x y" }, { "columns", 2, "z" } } do
  local name, ranks, split = table.unpack(case)
  t.test(("%s passes unchanged on %d processes"):format(name, ranks), function()
    t.equal(count(mpirun(ranks, split, "tests/programs/" .. name .. ".lua"), "ok " .. name), ranks)
  end)
end

t.test("the benchmark's time loops keep their bits", function()
  t.equal(count(mpirun(2, "", "tests/mpi/cases.lua", "y"), "ok "), 2 * 11)
end)

t.test("random programs agree with the interpreter", function()
  local output = mpirun(2, "x y z", "tests/lua/random/main.lua", 1, 8)
  assert(count(output, "ok %d") == 2 * 8, output)
end)
