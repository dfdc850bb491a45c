-- Split fields give the answers of whole ones.
local t = require "harness"

local function need_mpi()
  t.need "mpirun"
  if not io.open(t.build .. "/src/mpi/weft-mpi.so") then t.skip "weft was built without MPI" end
  if not pcall(require "weft".grid, {}) then t.skip("there is no device " .. t.device) end
end

local function launch(ranks, environment, ...)
  need_mpi()
  local words = { "tests/mpi/mpirun", ranks, "env", table.unpack(environment) }
  for _, word in ipairs { t.build .. "/weft", "run", ... } do words[#words + 1] = word end
  return t.output_of(words)
end

local function mpirun(ranks, split, ...) return launch(ranks, { "WEFT_SPLIT=" .. split }, ...) end

local function count(text, pattern) return select(2, text:gsub(pattern, "")) end

for _, case in ipairs { { 1, "x" }, { 3, "y" }, { 4, "x y" } } do
  local ranks, split = table.unpack(case)
  t.test(("halos, reductions, files and faults on %d processes, split along %s"):format(ranks, split), function()
    local scratch <close> = t.scratch()
    t.equal(count(mpirun(ranks, "", "tests/mpi/split.lua", split, scratch.path), "ok on rank"), ranks)
  end)
end

t.test("a split field's file heeds the umask, and keeps the permissions of one that it replaces", function()
  need_mpi()
  local scratch <close> = t.scratch()
  assert(io.open(scratch.path .. "/save.lua", "w")):write [[
    local weft = require "weft"
    weft.grid({ x = 9 }, { split = "x" }):field(weft.dims "x"):save(arg[1])
  ]]:close()
  local commands = [[
    umask 077; : > "$1/old.npy"; chmod 640 "$1/old.npy"
    for name in new old; do tests/mpi/mpirun 2 "$0" run "$1/save.lua" "$1/$name.npy"; done
    cd "$1"; stat -c '%n %a' *.npy; ls -A | wc -l
  ]]
  t.equal(t.output_of { "sh", "-ec", commands, t.build .. "/weft", scratch.path }, "new.npy 600\nold.npy 640\n3\n")
end)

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
    if not io.open(t.build .. "/tests/mpi/spy.so") then t.skip "it needs MPI and the emulator" end
    local output = launch(2, {
      case[3], "WEFT_DEVICE=cuda", "LD_PRELOAD=" .. t.build .. "/tests/mpi/spy.so",
      "LD_LIBRARY_PATH=" .. t.build .. "/tests/emulator", "WEFT_CACHE_DIR=" .. t.build .. "/tests/emulator/cache",
    }, "tests/mpi/stencils.lua", "y", 1, 2)
    t.equal(count(output, case[2]), 2)
  end)
end

for _, how in ipairs { "on request", "by itself" } do
  t.test("processes tune together " .. how, function()
    local scratch <close> = t.scratch()
    local records = scratch.path .. "/tuning.txt"
    local output = launch(2, { "WEFT_TUNE=on", "WEFT_TUNE_FILE=" .. records }, "tests/mpi/tuning.lua", how)
    local first, second = output:match "(outcome[^\n]*).*(outcome[^\n]*)"
    assert(first and first == second, output)
    assert(t.output_of { "cat", records }:find "schedule of heat, f64 up to 1024x512 among 2 processes")
  end)
end

t.test("the benchmark's time loops keep their bits", function()
  t.equal(count(mpirun(2, "", "tests/mpi/cases.lua", "y"), "ok "), 2 * 11)
end)

t.test("random stencils keep their bits, with deep halos and overlapped blocks", function()
  t.equal(count(mpirun(4, "", "tests/mpi/stencils.lua", "x y", 1, 10), "ok %d"), 4 * 10)
  t.equal(count(mpirun(2, "", "tests/mpi/stencils.lua", "y", 11, 16), "ok %d"), 2 * 6) -- rows that are not packed
end)

t.test("random programs agree with the interpreter", function()
  local output = mpirun(2, "x y z", "tests/lua/random/main.lua", 1, 8)
  assert(count(output, "ok %d") == 2 * 8, output)
end)
