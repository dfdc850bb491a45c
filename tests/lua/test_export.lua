-- Exported kernels build without weft, and give the library's answers at sizes that the export never saw.
local t = require "harness"

local weft, script = t.build .. "/weft", "tests/export/kernels.lua"
local kernels = { "heat", "pi", "physics", "shuffle", "tally" }

local function need(program)
  if not t.execute { program, "--version" } then t.skip(program .. " is not installed") end
end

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
    need "gcc"
    local folder <close> = t.scratch()
    export(target, folder.path)
    build({ "gcc", "-O1", "-Wall", "-Wno-unused", "-Werror", flag, "-foffload=disable" }, folder.path, "c")
    compare(folder.path)
  end)
end

t.test("the Fortran interface", function()
  need "gfortran"
  local folder <close> = t.scratch()
  local at = folder.path .. "/"
  export("openmp", folder.path)
  t.output_of { "gfortran", "-fopenmp", "-J", at, at .. "heat_kernel.f90", at .. "pi_kernel.f90", at .. "heat.c",
    at .. "pi.c", "tests/export/main.f90", "-o", at .. "main" }
  t.equal(t.output_of { at .. "main" }, "0.25 3.14159265\n")
end)

t.test("cuda under nvcc", function()
  need "nvcc"
  local folder <close> = t.scratch()
  export("cuda", folder.path)
  if not t.execute { "nvidia-smi" } then
    t.output_of { "nvcc", "-c", folder.path .. "/tally.cu", "-o", folder.path .. "/tally.o" }
    t.skip("it compiles, but there is no GPU to run it")
  end
  build({ "nvcc", "-arch=native", "--fmad=false", "-DON_GPU" }, folder.path, "cu")
  compare(folder.path)
end)
