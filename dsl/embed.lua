-- A build step: writes the C file that holds the bytecode of weft's Lua files (scripts.h).
-- usage: lua embed.lua OUTPUT FILES...

---@param path string # such as "../dsl/evaluator/state.lua"
---@return string # such as "weft.evaluator.state"
local function module_name(path)
  local inside = assert(path:match "^.*dsl/(.*)%.lua$", "not a Lua file under dsl/")
  return "weft." .. inside:gsub("/init$", ""):gsub("/", ".")
end

---@param path string
---@param name string
---@return string
local function bytecode(path, name)
  local file <close> = assert(io.open(path, "rb"))
  return string.dump(assert(load(file:read "a", "=" .. name, "t")))
end

local arrays, entries = {}, {}
for n = 2, #arg do
  local name = module_name(arg[n])
  local numbers = bytecode(arg[n], name):gsub(".", function(c) return c:byte() .. "," end)
  arrays[#arrays + 1] = ("static const unsigned char code%d[] = {%s};\n"):format(n, numbers)
  entries[#entries + 1] = ('  {"%s", code%d, sizeof code%d},\n'):format(name, n, n)
end

local output = assert(io.open(arg[1], "w"))
assert(output:write('#include "dsl/scripts.h"\n', table.concat(arrays)))
assert(output:write("const Script dsl_scripts[] = {\n", table.concat(entries), "  {0},\n};\n"))
assert(output:close())
