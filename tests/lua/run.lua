-- usage: run.lua FILE [ARGS...]
-- Runs a file of tests on WEFT_DEVICE and reports in TAP. A GPU that is absent is a skip.
package.path = (arg[0]:match("^(.*/)") or "./") .. "?.lua;" .. package.path
io.stdout:setvbuf("line")
local harness = require "harness"

if harness.device ~= "cpu" and harness.device ~= "reference" then
  local weft = require "weft"
  local present, why = pcall(function() return weft.grid({ x = 1 }):field((weft.dims("x"))) end)
  if not present then
    print("1..1\nok 1 # SKIP " .. tostring(why):gsub("\n", " "))
    return
  end
end

_G.arg = table.move(arg, 1, #arg, 0, {})
assert(loadfile(arg[0]))(table.unpack(arg))
assert(harness.count > 0, "the file has no tests")
print("1.." .. harness.count)
os.exit(harness.failures == 0, true)
