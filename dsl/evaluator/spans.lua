-- The indices that a range stands for in the current kernel. Ranges themselves are plain Lua, in weft.range.
local captures = require "weft.evaluator.captures"
local operations = require "weft.evaluator.operations"
local range = require "weft.fields.range"
local storage = require "weft.evaluator.storage"
local tables = require "weft.evaluator.tables"
local values = require "weft.evaluator.values"

---@class Span
---@field first Integer
---@field step Integer
---@field count Integer
---@field dimension integer? # as the IR numbers them

local spans = {}

---@param value Value # not a union
---@return boolean
function spans.is_range(value)
  return tables.is_table(value) and tables.metatable(value) == captures.constant(range.metatable)
end

---@param value Value # a range or an integer
---@return Span
function spans.of(value)
  if values.kind_of(value) == "partial" then operations.noun(value) end
  if not spans.is_range(value) then value = operations.call(captures.constant(range.of), values.tuple(value))[1] end
  local dimension = operations.index(value, "dimension")
  return {
    first = operations.index(value, "first"),
    step = operations.index(value, "step"),
    count = operations.length(value),
    dimension = storage.dimension(type(dimension) == "string" and dimension),
  }
end

return spans
