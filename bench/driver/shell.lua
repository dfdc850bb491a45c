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

---A new folder, which is removed with all that it holds when its variable is closed.
---@return { path: string }
function M.scratch()
  local function remove(folder) os.execute("rm -rf " .. M.quote(folder.path)) end
  return setmetatable({ path = assert(M.output "mktemp -d") }, { __close = remove })
end

return M
