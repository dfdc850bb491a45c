-- Checks the tables of options that users write.
local core = require "weft.core"

--- Gives the value to keep, or nil and what would have been right, and perhaps the part that is wrong.
---@alias Rule fun(value: any): any, string?, any

local options = {}

---@param set table<string, any>
---@return string[]
function options.sorted_keys(set)
  local keys = {}
  for key in pairs(set) do keys[#keys + 1] = type(key) == "string" and key or nil end
  table.sort(keys)
  return keys
end

---@param ... string
---@return Rule
function options.one_of(...)
  local choices = { ... }
  return function(value)
    for _, choice in ipairs(choices) do
      if value == choice then return value end
    end
    return nil, '"' .. table.concat(choices, '" or "') .. '"'
  end
end

---@type Rule
function options.boolean(value)
  if type(value) == "boolean" then return value end
  return nil, "true or false"
end

--- Opens the device, and keeps its full name.
---@type Rule
function options.device(value)
  if type(value) == "string" then return core.open_device(value) end
  return nil, 'a name such as "cpu" or "cuda"'
end

--- A checked copy of `given`, with `defaults` for what it leaves out.
---@param given any
---@param rules table<string, Rule>
---@param defaults table?
---@return table
function options.check(given, rules, defaults)
  if given ~= nil and type(given) ~= "table" then
    core.raise("options come in a table, not in " .. core.describe(given))
  end
  local checked = {}
  for key, value in pairs(defaults or {}) do checked[key] = value end
  for key, value in pairs(given or {}) do
    if not rules[key] then
      if type(key) == "number" then core.raise "braces here hold options, which need names; other values take none" end
      local known = table.concat(options.sorted_keys(rules), ", ")
      core.raise(("there is no option '%s' here; there are: %s"):format(key, known))
    end
    local kept, expected, part = rules[key](value)
    if kept == nil then core.raise(("'%s' must be %s, not %s"):format(key, expected, core.describe(part or value))) end
    checked[key] = kept
  end
  return checked
end

return options
