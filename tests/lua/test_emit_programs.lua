-- Has NVRTC compile every kernel of the programs in tests/programs, and hiprtc some, which needs no GPU.
local t = require "harness"

local has_nvrtc = t.output_of { t.build .. "/weft", "info" }:find("NVRTC %d")

for _, name in ipairs { "columns", "coulomb", "edge_errors", "edge_lua", "miniweather", "tealeaf" } do
  t.test(name .. " becomes CUDA C that compiles", function()
    if not has_nvrtc then t.skip("NVRTC is not installed") end
    local folder <close> = t.scratch()
    local program = "tests/programs/" .. name .. ".lua"
    t.output_of { t.build .. "/weft", "emit", "--target", "cuda", "--out", folder.path, program }
    assert(t.output_of { "grep", "-rl", "__global__", folder.path } ~= "")
  end)
end

for _, program in ipairs { "columns", "coulomb" } do
  t.test(program .. " compiles for gfx90a", function()
    if not t.output_of { t.build .. "/weft", "info" }:find("hiprtc %d") then t.skip("hiprtc is not installed") end
    local folder <close> = t.scratch()
    local path = "tests/programs/" .. program .. ".lua"
    t.output_of { t.build .. "/weft", "emit", "--target", "hip", "--out", folder.path, path }
    assert(t.output_of { "grep", "-rl", "__global__", folder.path } ~= "")
  end)
end
