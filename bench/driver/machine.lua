-- This machine, and the commands that start each contestant on it.
local shell = require "driver.shell"
local quote = shell.quote

---@class bench.Machine
---@field folder string bench/
---@field build string where compiled peers and results go
---@field library string the folder of libweft
---@field weft string the command, quoted
---@field device string
---@field cores integer
---@field processor string
---@field class "desktop"|"server"|"gpu" chooses the sizes
---@field plain "openmp"|"cuda"
---@field environment string a command that sets it
---@field commands table<string, string>
local Machine = {}
Machine.__index = Machine

local ONE_THREAD = "export BENCH_BUSY=1 OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 HL_NUM_THREADS=1; "

---@param folder string
---@param options bench.Options
---@return bench.Machine
function Machine.new(folder, options)
  local device, cores = options.device, options.busy and 1 or math.tointeger(tonumber(shell.output "nproc"))
  local build = os.getenv "WEFT_BUILD_DIR" or folder .. "/../build"
  return setmetatable({
    folder = folder,
    build = build .. "/bench",
    library = build .. "/packaging",
    weft = quote(os.getenv "WEFT" or build .. "/weft"),
    device = device,
    cores = cores,
    processor = shell.output "sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo",
    class = device ~= "cpu" and "gpu" or cores >= 8 and "server" or "desktop",
    plain = device == "cpu" and "openmp" or "cuda",
    commands = {},
    environment = options.busy and ONE_THREAD or "",
  }, Machine)
end

---@return string
function Machine:describe()
  local cores = self.cores == 1 and "one core" or self.cores .. " cores"
  if self.class ~= "gpu" then return cores .. " of " .. self.processor end
  return shell.output "nvidia-smi --id=0 --query-gpu=name --format=csv,noheader 2>/dev/null" or self.device
end

---@return string[]
function Machine:peers()
  if self.class == "gpu" then return { "cuda", "torch", "jax" } end
  return { "openmp", "fastmath", "numba", "halide", "devito", "pystencils", "torch", "jax" }
end

---How many processes a contestant gets, so that its compiling uses all the cores.
---@param contestant string
---@return integer
function Machine:processes(contestant)
  local cores_each = { torch = 2, jax = 8, numba = 3, weft = self.class == "gpu" and 3 or nil }
  return math.max(1, self.cores // (cores_each[contestant] or self.cores))
end

---The command that compiles a plain peer unless it is up to date, and the path of the result.
---@param peer string
---@param type string
---@param arch? string of the GPU
---@return string command
---@return string path
function Machine:compile(peer, type, arch)
  local sources = quote(self.folder) .. "/plain/"
  local compiler, host, target = "nvcc -O3 -std=c++17 -x cu", "", "-arch=" .. quote(arch or "native")
  if peer ~= "cuda" then
    compiler = "gcc -O3 -march=native -fopenmp " .. (peer == "fastmath" and "-ffast-math" or "-fno-math-errno")
    host, target = self.processor, shell.output "uname -m" == "x86_64" and "-mprefer-vector-width=512" or ""
  end
  local digest = shell.output(("{ echo %s; cat %s*; } | cksum"):format(quote(compiler .. host), sources))
  local path = quote(("%s/%s-%s-%s"):format(self.build, peer, type, assert(digest):match "%d+"))
  local real = type == "f32" and "float" or "double"
  return ("test -x %s || %s %s -DREAL=%s %s*.c -o %s -lm >&2"):format(path, compiler, target, real, sources, path), path
end

---Compiles a program unless it is up to date, and gives its path, quoted. One for a GPU is up to date on any host.
---@param name string
---@param sources string words for the shell
---@param command string which writes to "$out"
---@return string
function Machine:built(name, sources, command)
  local host = self.class == "gpu" and self.device or self.cores .. self.processor
  local digest = assert(shell.output(("{ echo %s; cat %s; } | cksum"):format(quote(host), sources))):match "%d+"
  local path = quote(("%s/%s-%s"):format(self.build, name, digest))
  local made = os.execute(('out=%s; test -x "$out" || { mkdir -p %s && %s; } >&2'):format(path, quote(self.build),
    command))
  return made and path or error(name .. " does not compile", 0)
end

function Machine:compose(contestant, type)
  local folder, device = quote(self.folder), quote(self.device)
  if contestant == "weft" then
    return ("WEFT_TUNE=off WEFT_DEVICE=%s %s run %s/contestant.lua"):format(device, self.weft, folder)
  elseif contestant == self.plain or contestant == "fastmath" then
    return ("{ %s; } && %s"):format(self:compile(contestant, type))
  end
  return ("%s -B %s/peers/worker.py %s %s"):format(quote(os.getenv "PYTHON" or "python3"), folder, contestant, device)
end

---The shell command that starts a contestant's worker.
---@param contestant string
---@param type string
---@return string
function Machine:command(contestant, type)
  local key = contestant .. type
  self.commands[key] = self.commands[key] or self.environment .. self:compose(contestant, type)
  return self.commands[key]
end

return Machine
