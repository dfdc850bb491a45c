-- usage: lua-language-server scripts/format.lua (check | fix) FILES...
-- Runs the language server's formatter, which has no command line of its own, with the style in .editorconfig.
local formatter = require "code_format"

local CREATED = 1
assert(formatter.update_config(CREATED, "file:///", ".editorconfig"))

local all_formatted = true
for _, path in ipairs { table.unpack(arg, 2) } do
  local input <close> = assert(io.open(path))
  local text = input:read "a"
  local parsed, formatted = formatter.format("file:///" .. path, text, {})
  if parsed and formatted ~= text and arg[1] == "fix" then
    local output <close> = assert(io.open(path, "w"))
    assert(output:write(formatted))
  elseif formatted ~= text then
    print(path .. (parsed and ": not formatted; run scripts/lint --fix" or ": cannot be parsed"))
    all_formatted = false
  end
end
os.exit(all_formatted)
