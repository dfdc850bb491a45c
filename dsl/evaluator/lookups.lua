-- Long lists of known numbers that are read at a run-time position. Each is stored in a temp when the kernel
-- starts, since choosing among its entries would cost a step for every one.
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"

---@class Column
---@field cell "i64"|"f64"
---@field entries number[]
---@field array Node? # in the current attempt

local lookups = {}

--- Stores the columns that earlier attempts have asked for.
function lookups.store_all()
  local site = errors.site()
  for _, column in ipairs(session.lessons.columns) do
    column.array = emit.harmless("temp", site, { cell = column.cell, 0 }, #column.entries)
    session.ir:name(column.array, "a table")
    for n, entry in ipairs(column.entries) do emit.effect("store", site, column.array, n - 1, entry) end
  end
end

---@param cell "i64"|"f64"
---@param entries number[]
---@return Column
local function column_of(cell, entries)
  local columns, bytes = session.lessons.columns, { cell }
  for n, entry in ipairs(entries) do bytes[n + 1] = string.pack(cell == "i64" and "j" or "n", entry) end
  local key = table.concat(bytes)
  if not columns[key] then
    columns[key] = { cell = cell, entries = entries }
    columns[#columns + 1] = columns[key]
  end
  return columns[key]
end

--- The entry at a position from 0. For one that is outside the list, it gives any.
---@param entries number[]
---@param position Integer
---@return Number
function lookups.get(entries, position)
  local floats, whole, kinds, integer_count = {}, {}, {}, 0
  for n, entry in ipairs(entries) do
    local is_integer = math.type(entry) == "integer"
    floats[n], whole[n], kinds[n] = entry * 1.0, is_integer and entry or 0, is_integer and 1 or 0
    integer_count = integer_count + kinds[n]
  end
  local columns = {
    float = integer_count < #entries and column_of("f64", floats) or nil,
    integer = integer_count > 0 and column_of("i64", whole) or nil,
  }
  columns.kind = columns.float and columns.integer and column_of("i64", kinds)

  local inside = integers.min(integers.max(position, 0), #entries - 1)
  local function load(column)
    return column and emit.harmless("load", errors.site(), nil, column.array or error({ retry = true }, 0), inside)
  end
  local float, integer, kind = load(columns.float), load(columns.integer), load(columns.kind)
  if not kind then return float or integer end
  return numbers.mixed(integers.compare("eq", kind, 1), integer, float)
end

return lookups
