-- How long a new process waits for its first call, with an empty disk cache and with a full one.
local shell = require "driver.shell"

local PROGRAMS = {
  { title = "heat2d", arguments = "heat2d 1", tries = 3 },
  { title = "miniweather", arguments = "miniweather 1", tries = 1 },
  { title = "ten copies of miniweather", arguments = "miniweather 10", tries = 1 },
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
      local command = ("WEFT_CACHE_DIR=%s WEFT_DEVICE=%s %s run %s/first_call.lua %s")
        :format(cache, shell.quote(machine.device), machine.weft, shell.quote(machine.folder), program.arguments)
      cold = least(cold, tonumber(shell.output(command)))
      warm = least(warm, tonumber(shell.output(command)))
      os.execute("rm -rf " .. cache)
    end
    add("first call of " .. program.title .. ", cold", cold)
    add("first call of " .. program.title .. ", from disk", warm)
  end
  return rows
end
