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

for _, case in ipairs {
  { "go through pinned memory", "0 pageable, [1-9]%d* pinned, 0 from the device", "PINNED=1" },
  { "go straight to an MPI that takes them", "0 pageable, 0 pinned, [1-9]%d* from the device", "TAKES_CUDA=1" },
} do
  t.test("an emulated GPU's halos " .. case[1], function()
    t.need "mpirun"
    if not io.open(t.build .. "/tests/mpi/spy.so") then t.skip "it needs MPI and the emulator" end
    local output = t.output_of {
      "tests/mpi/mpirun", 2, "env", case[3], "WEFT_DEVICE=cuda", "LD_PRELOAD=" .. t.build .. "/tests/mpi/spy.so",
      "LD_LIBRARY_PATH=" .. t.build .. "/tests/emulator", "WEFT_CACHE_DIR=" .. t.build .. "/tests/emulator/cache",
      t.build .. "/weft", "run", "tests/mpi/stencils.lua", "y", 1, 2,
    }
    t.equal(count(output, case[2]), 2)
  end)
end

t.test("the benchmark's time loops keep their bits", function()
  t.equal(count(mpirun(2, "", "tests/mpi/cases.lua", "y"), "ok "), 2 * 11)
end)

t.test("random stencils keep their bits, with deep halos and overlapped blocks", function()
  t.equal(count(mpirun(4, "", "tests/mpi/stencils.lua", "x y", 1, 10), "ok %d"), 4 * 10)
end)

t.test("random programs agree with the interpreter", function()
  local output = mpirun(2, "x y z", "tests/lua/random/main.lua", 1, 8)
  assert(count(output, "ok %d") == 2 * 8, output)
end)
