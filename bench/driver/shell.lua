-- Running commands.
local M = {}

---@param text string
---@return string
function M.quote(text) return "'" .. text:gsub("'", [['\'']]) .. "'" end

---What a command prints, less the last newline, or nil if it fails.
---@param command string
---@return string?
function M.output(command)
  local pipe = assert(io.popen(command))
  local text = pipe:read "a"
  return pipe:close() and text:gsub("\n$", "") or nil
end

return M
