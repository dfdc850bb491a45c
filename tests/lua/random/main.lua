-- usage: main.lua FIRST LAST | show SEED | shrink SEED
-- Tries random programs on WEFT_DEVICE, or prints one, or cuts down one that fails. scripts/fuzz runs it.
package.path = arg[0]:gsub("random/main.lua$", "?.lua;") .. package.path
local programs = require "random.programs"
local trial = require "random.trial"

local device = os.getenv "WEFT_DEVICE" or "cpu"
local function generate(seed) return programs.generate(assert(math.tointeger(seed), "not a seed"), device == "cpu") end
io.stdout:setvbuf "line"

if arg[1] == "show" or arg[1] == "shrink" then
  local program = generate(arg[2])
  if arg[1] == "shrink" then program = trial.shrink(program, device) end
  for n, line in ipairs(program.lines) do print(("%3d  %s"):format(n, line)) end
  if arg[1] == "shrink" then print(trial.run(program, device)) end
  return
end

for seed = math.tointeger(arg[1]), math.tointeger(arg[2]) do
  local ran, kind, outcome = pcall(trial.run, generate(seed), device)
  if ran and not kind then
    print(("ok %d, with %d clean calls"):format(seed, outcome))
  else
    print(("FAIL %d: %s"):format(seed, (outcome or kind):match "[^\n]*"))
  end
end
