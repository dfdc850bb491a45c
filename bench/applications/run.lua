-- Times the applications in examples/ beside their plain versions, which must give the same answers.
-- usage: weft run [--device cuda] bench/applications/run.lua [NAME...]
--        weft run bench/applications/run.lua --build    only compiles pi's GPU peers, to be copied with build/
-- On a CPU that others are using, set BENCH_BUSY=1 and OMP_NUM_THREADS=1.
local bench = (arg[0]:match "^(.*)/" or ".") .. "/.."
package.path = bench .. "/?.lua;" .. package.path
local Machine = require "driver.machine"
local Worker = require "driver.worker"
local shell = require "driver.shell"
local tables = require "driver.tables"
local weft = require "weft"

local only_build = arg[1] == "--build"
local machine = Machine.new(bench, { device = only_build and "cuda" or weft.grid {}:field(1).device:match "^%a+" })
local on_gpu, picture = machine.class == "gpu", os.tmpname()
local plain = Worker.new(machine:command(on_gpu and "cuda" or "fastmath", "f64"))
assert(os.execute("mkdir -p " .. shell.quote(machine.build)))
if os.getenv "BENCH_BUSY" then weft.clock = os.clock end

-- Runs an example twice if it is quick, since the first run may compile. Returns its seconds and all that it printed.
local function example(file, ...)
  local path, output, best = bench .. "/../examples/" .. file, nil, math.huge
  for _ = 1, 2 do
    local lines = {}
    local globals = { arg = { [0] = path, ... }, print = function(line) table.insert(lines, line) end }
    assert(loadfile(path, "t", setmetatable(globals, { __index = _G })))()
    output = table.concat(lines, "\n")
    best = math.min(best, tonumber(output:match " in ([%d.]+) s"))
    collectgarbage()
    if best > 2 then break end
  end
  return best, output
end

local function in_c(name, size, steps)
  plain:send(("time %s f64 - - %d 1 1 %d 0 0"):format(name, size, steps))
  local status, reply = plain:receive()
  assert(status == "ok", reply)
  return reply:match "(%S+) in (%S+)"
end

-- The path of the program, unless it cannot be compiled here.
local function fortran(name, file, flags)
  local source = shell.quote(bench .. "/applications/" .. file)
  local compile = ('gfortran -O3 %s %s -o "$out"'):format(flags, source)
  local built, path = pcall(machine.built, machine, name, source .. " " .. shell.quote(arg[0]), compile)
  return built and path or nil
end

local function answer_and_seconds(program, ...)
  if not program then return nil end
  local command = table.concat({ on_gpu and "ACC_DEVICE_TYPE=nvidia" or "", program, ... }, " ")
  return assert(shell.output(command), program .. " failed"):match "(%S+)%s+(%S+)"
end

-- Each is a title and a program. On a GPU they need GCC's nvptx compiler, which has no way to offload `do concurrent`.
local function pi_peers()
  local native = "-march=native -mprefer-vector-width=512 -foffload=disable "
  local offload = "-no-pie -foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_80 "
  local peers = on_gpu and {
    { "OpenMP Fortran", offload .. "-fopenmp -DOPENMP_TARGET" },
    { "OpenACC Fortran", offload .. "-fopenacc -DOPENACC" },
  } or {
    { "do concurrent", native .. "-DCONCURRENT -ftree-parallelize-loops=" .. machine.cores },
    { "OpenMP Fortran", native .. "-fopenmp -DOPENMP" },
    { "OpenACC Fortran", native .. "-fopenacc -DOPENACC" },
  }
  for n, peer in ipairs(peers) do peer[2] = fortran("pi" .. n, "pi.F90", "-ffast-math " .. peer[2]) end
  return peers
end

local LINE = "| %-14s | %-30s | %8s | %-20s | %8s | %6s |"

local function row(name, size, seconds, rival, rival_seconds)
  local beside = rival_seconds and { rival, tables.figure(rival_seconds), ("%.2fx"):format(rival_seconds / seconds) }
  print(LINE:format(name, size, tables.figure(seconds), table.unpack(beside or { "", "", "" })))
  io.stdout:flush()
end

local function compare(name, size, seconds, answer, rival, expected, rival_seconds)
  assert(not expected or math.abs(tonumber(answer) - tonumber(expected)) < 2e-9, name .. ": the answers differ")
  row(name, size, seconds, rival, tonumber(rival_seconds))
end

local plain_name = on_gpu and "CUDA C" or "OpenMP C"
local applications, crossover = {}, nil

function applications.diffusion3d()
  local n = ({ desktop = 128, server = 160, gpu = 256 })[machine.class]
  local seconds, output = example("diffusion3d.lua", n)
  local steps, answer = output:match "(%d+) steps.*error (%S+)"
  local size = ("%d^3, %s steps"):format(n, steps)
  compare("diffusion3d", size, seconds, answer, plain_name, in_c("diffusion3d", n, steps))
end

function applications.poisson()
  local n = on_gpu and 64 or 128
  local seconds, output = example("poisson.lua", n)
  local steps, answer = output:match "(%d+) iterations.*centre (%S+)"
  compare("poisson", ("%d^2, %s iterations"):format(n, steps), seconds, answer, plain_name, in_c("poisson", n, 0))
end

function applications.particles()
  local n = 256 * 256 * (machine.class == "desktop" and 1 or on_gpu and 40 or 4)
  local seconds, output = example("particles.lua", n, picture)
  compare("particles", n .. ", 800 steps", seconds, output:match "x = ([%d.]+)", plain_name, in_c("particles", n, 800))
end

function applications.simple_weather()
  local steps = on_gpu and 1000 or 100
  local seconds, output = example("simple_weather.lua", 200, steps, picture)
  compare("simple_weather", ("200^3, %d steps"):format(steps), seconds, output:match "centre ([%d.]+)", plain_name,
    in_c("simple_weather", 200, steps))
end

function applications.pi()
  local n = on_gpu and 2000000000 or 1000000000
  local _, output = example("pi.lua", n)
  local answer, rate = output:match "pi = (%S+):.* (%S+) billion"
  local size, seconds = ("%.0e intervals"):format(n):gsub("e%+0", "e"), n / 1e9 / tonumber(rate)
  compare("pi", size, seconds, answer, plain_name, in_c("pi", n, 1))
  for _, peer in ipairs(pi_peers()) do
    if peer[2] then compare("pi", size, seconds, answer, peer[1], answer_and_seconds(peer[2], n)) end
  end
end

function applications.navier_stokes()
  local n = on_gpu and 96 or 40
  local seconds, output = example("navier_stokes/main.lua", n, picture)
  local steps, answer = output:match "(%d+) steps.*kept (%S+)"
  local flags = "-march=native -fopenmp -fstack-arrays -fno-math-errno -finline-limit=2000"
  compare("navier_stokes", ("%d^3, %s steps"):format(n, steps), seconds, answer, "OpenMP Fortran",
    answer_and_seconds(not on_gpu and fortran("navier_stokes", "navier_stokes.f90", flags), n, steps))
end

-- The loops of a step read and write 122 values for each cell. The roofline moves those at the speed of a copy.
function applications.cloverleaf()
  local n = on_gpu and 3840 or 960
  plain:send "time copy f64 - - 8192 8192 1 2 0 2 8192 8192 1 0 1 0 0 8192 8192 1 0 1 0 0"
  local values_a_second = 4 * 8192 ^ 2 / tonumber(select(2, plain:receive()):match "in (%S+)")
  local seconds = example("cloverleaf.lua", on_gpu and "4" or "2", picture)
  row("cloverleaf", n .. "^2, 87 steps", seconds, "its roofline", 122 * n ^ 2 * 87 / values_a_second)
end

-- The crossover lies between the last size at which the direct sum wins and the next, on logarithmic scales.
function applications.fmm()
  local last
  for _, n in ipairs { 8000, 32000, 128000, 1024000 } do
    local seconds, output = example("fmm.lua", n)
    local direct, off = output:match "take ([%d.]+) s%), errors (%S+)"
    assert(tonumber(off) < 1e-6, "fmm: the forces are off")
    local now = { n = n, lead = math.log(tonumber(direct) / seconds) }
    if last and last.lead < 0 and now.lead >= 0 then
      crossover = last.n * (n / last.n) ^ (last.lead / (last.lead - now.lead))
    end
    row("fmm", ("%d charges, error %s"):format(n, off), seconds, "direct sum, sampled", tonumber(direct))
    last = now
  end
end

local ALL = { "diffusion3d", "poisson", "particles", "simple_weather", "pi", "navier_stokes", "cloverleaf", "fmm" }
if only_build then
  pi_peers()
  return os.remove(picture)
end
print(("On %s:\n"):format(machine:describe()))
print(LINE:format("application", "size", "weft (s)", "beside", "its (s)", "ratio"))
print(LINE:format("---", "---", "--:", "---", "--:", "--:"))
for _, name in ipairs(#arg > 0 and arg or ALL) do assert(applications[name], "there is no application " .. name)() end
if crossover then
  print(("\nThe FMM, of order 13, overtakes the direct sum at about %.0f,000 charges."):format(crossover / 1000))
end
plain:stop()
os.remove(picture)
