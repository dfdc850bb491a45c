-- How long a new process waits for its first call, with an empty disk cache and with a full one.
local shell = require "driver.shell"

-- In a command, `run` runs a script, $bench is bench/ and $cache a fresh folder. It prints seconds.
local PROGRAMS = {
  { "first call of heat2d", 'run "$bench/first_call.lua" heat2d 1', tries = 3 },
  { "first call of miniweather", 'run "$bench/first_call.lua" miniweather 1', tries = 1 },
  { "first call of 111 loops (three miniweathers)", 'run "$bench/first_call.lua" miniweather 3', tries = 1 },
  {
    "whole run of CloverLeaf on 40x40 cells",
    [[began=$(date +%s%N) && run "$bench/../examples/cloverleaf.lua" small "$cache/picture.png" >/dev/null &&
      echo $(($(date +%s%N) - began))e-9]],
    tries = 1,
  },
}

local function least(a, b) return a and b and math.min(a, b) or a or b end

---@param machine bench.Machine
---@return bench.Row[]
return function(machine)
  local rows = {}
  local function add(title, seconds)
    rows[#rows + 1] = {
      case = title,
      type = "f64",
      order = "-",
      size = "latency",
      extents = "-",
      updates = 1,
      bytes = 0,
      timings = { { contestant = "weft", setting = "-", seconds = seconds } },
    }
  end
  for _, program in ipairs(PROGRAMS) do
    local cold, warm
    for _ = 1, program.tries do
      local cache = shell.quote(assert(shell.output "mktemp -d"))
      local command = ('bench=%s cache=%s; run() { WEFT_CACHE_DIR=$cache WEFT_DEVICE=%s %s run "$@"; }; %s')
        :format(shell.quote(machine.folder), cache, shell.quote(machine.device), machine.weft, program[2])
      cold = least(cold, tonumber(shell.output(command)))
      warm = least(warm, tonumber(shell.output(command)))
      os.execute("rm -rf " .. cache)
    end
    add(program[1] .. ", cold", cold)
    add(program[1] .. ", from disk", warm)
  end
  return rows
end
