-- Exported kernels build without weft, and give the library's answers at sizes that the export never saw.
local t = require "harness"

local weft, script = t.build .. "/weft", "tests/export/kernels.lua"
local kernels = { "heat", "pi", "physics", "shuffle", "tally" }

local function export(target, folder)
  t.output_of { weft, "emit", "--target", target, "--out", folder, script, 6, 5, 4 }
end

local function build(command, folder, extension)
  for _, name in ipairs(kernels) do table.insert(command, ("%s/%s.%s"):format(folder, name, extension)) end
  for _, word in ipairs { "tests/export/main.c", "-I", folder, "-lm", "-o", folder .. "/main" } do
    table.insert(command, word)
  end
  t.output_of(command)
end

local function numbers(words)
  local list = {}
  for line in t.output_of(words):gmatch "[^\n]+" do list[#list + 1] = assert(tonumber(line), line) end
  return list
end

local function compare(folder)
  for _, size in ipairs { { 37, 11, 9 }, { 2, 1, 1 }, { 3, 300, 40 } } do
    t.close(numbers { folder .. "/main", table.unpack(size) },
      numbers { weft, "run", "--device", "cpu", script, table.unpack(size) })
  end
end

for target, flag in pairs { openmp = "-fopenmp", ["openmp-target"] = "-fopenmp", openacc = "-fopenacc" } do
  t.test(target .. " under gcc", function()
    t.need "gcc"
    local folder <close> = t.scratch()
    export(target, folder.path)
    build({ "gcc", "-O1", "-Wall", "-Werror", flag, "-foffload=disable" }, folder.path, "c")
    compare(folder.path)
  end)
end

t.test("the Fortran interface", function()
  t.need "gfortran"
  local folder <close> = t.scratch()
  local at = folder.path .. "/"
  export("openmp", folder.path)
  t.output_of { "gfortran", "-fopenmp", "-J", at, at .. "heat_kernel.f90", at .. "pi_kernel.f90", at .. "heat.c",
    at .. "pi.c", "tests/export/main.f90", "-o", at .. "main" }
  t.equal(t.output_of { at .. "main" }, "0.25 3.14159265\n")
end)

local function skip_without_gpu()
  if not t.execute { "nvidia-smi" } then t.skip "it compiles, but there is no GPU to run it" end
end

for target, flag in pairs { ["openmp-target"] = "-fopenmp", openacc = "-fopenacc" } do
  t.test(target .. " offloaded by gcc", function()
    local folder <close> = t.scratch()
    local command = { "gcc", flag, "-DOFFLOADED", "-ffp-contract=off", t.offload_flags() }
    export(target, folder.path)
    build(command, folder.path, "c")
    skip_without_gpu()
    compare(folder.path)
  end)
end

-- HIP's names come from hip/hip_runtime.h in that folder.
for target, extension in pairs { cuda = "cu", hip = "hip" } do
  t.test(target .. " under nvcc", function()
    t.need "nvcc"
    local folder <close> = t.scratch()
    export(target, folder.path)
    local command = { "nvcc", "-x", "cu", "-Itests/export", "--fmad=false", "-DON_GPU", "-arch=native" }
    local tally = folder.path .. "/tally." .. extension
    t.output_of { "nvcc", "-x", "cu", "-Itests/export", "-c", tally, "-o", tally .. ".o" }
    skip_without_gpu()
    build(command, folder.path, extension)
    compare(folder.path)
  end)
end

t.test("a kernel with no loop builds", function()
  t.need "nvcc"
  local folder <close> = t.scratch()
  t.shell_in(folder.path, "weft=" .. t.output_of { "realpath", weft }) [[
    echo 'require "weft".kernel "twice" { function(a) return 2 * a end } (3)' >twice.lua
    $weft emit --target cuda --out . twice.lua && nvcc -c twice.cu
    $weft emit --target openacc --out . twice.lua && gcc -Wall -Werror -fopenacc -c twice.c
  ]]
end)

t.test("hip builds and links for an AMD GPU", function()
  t.need "hipcc"
  local folder <close> = t.scratch()
  export("hip", folder.path)
  t.shell_in(folder.path, "") [[
    HIP_PLATFORM=amd hipcc --offload-arch=gfx90a -std=c++17 -Wall -Wno-unused -Werror \
      -fPIC -shared -Wl,--no-undefined physics.hip tally.hip -o kernels.so
  ]]
end)
