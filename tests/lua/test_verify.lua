-- `weft run --verify` and `--profile` on each device.
local t = require "harness"

-- Chaos blows up the last bits of sin, in which a GPU differs from the CPU.
local SCRIPT = [[
local weft = require "weft"
local x, y = weft.dims("x", "y")
local u = weft.grid { x = 40, y = 3 }:field(x, y):fill(function(i, j) return j == 2 and i or 0 end)
local stir = weft.kernel "stir" { a = { x:from(101), y }, b = { x:from(101), y }, function(a, b, rounds)
  for i, j in weft.each(x:from(101), y) do
    for _ = 1, rounds do a[i][j] = math.sin(100 * b[i][j]) end
  end
end }
stir(u, u, 1)
stir(u, u, tonumber(arg[1]))
]]

local function run(option, rounds)
  if t.device == "reference" then t.skip "it compiles nothing" end
  local folder <close> = t.scratch()
  local file = assert(io.open(folder.path .. "/stir.lua", "w"))
  assert(file:write(SCRIPT) and file:close())
  return t.execute { t.build .. "/weft", "run", option, folder.path .. "/stir.lua", rounds }
end

t.test("rounding is no difference, and arguments that overlap do so in the plain run too", function()
  t.equal({ run("--verify", 2) }, { true, "weft: verified 2 kernel calls\n" })
end)

t.test("the first call and cell that differ are named", function()
  if t.device == "cpu" then t.skip "the plain run has the same math library" end
  local succeeded, output = run("--verify", 50)
  assert(not succeeded and output:find "stir%.lua:10: kernel 'stir' differs .*: a%[1%d%d%]%[2%] is .*, not ", output)
end)

t.test("the profile names the device and the loop", function()
  local succeeded, output = run("--profile", 1)
  assert(succeeded and output:find("On " .. t.device) and output:find " 2 .*stir, .*stir%.lua:5", output)
end)
