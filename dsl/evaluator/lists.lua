-- Long lists of numbers that are read at a run-time position, from an array rather than by choosing among them.
--
-- A list that stays the same is part of the code. A captured one that changes between calls, or is very long, is
-- copied to a field at each call instead, so that new contents need no new compile.
local captures = require "weft.evaluator.captures"
local conditions = require "weft.evaluator.conditions"
local constants = require "weft.evaluator.constants"
local core = require "weft.core"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local limits = require "weft.evaluator.limits"
local numbers = require "weft.evaluator.numbers"
local values = require "weft.evaluator.values"

--- The entries of a table under consecutive integers, in columns that an array can hold.
---@class List
---@field first integer # key
---@field count integer
---@field float number[]? # unless all are integers
---@field integer integer[]? # if any is one
---@field kind integer[]? # 1 for an integer, if there are both

---@alias Columns table<"float"|"integer"|"kind", Node>

local lists = {}

local LONGEST_SEARCH = 16
local COLUMNS, CELLS = { "float", "integer", "kind" }, { float = "f64", integer = "i64", kind = "i64" }

---@param entries table
---@return List? # nil if it is short, or its number keys are not consecutive integers, or do not all give numbers
local function list_of(entries)
  local first, count = math.maxinteger, 0
  for key in next, entries do
    if type(key) == "number" then first, count = math.min(first, key), count + 1 end
  end
  if count <= LONGEST_SEARCH or math.type(first) ~= "integer" or first > math.maxinteger - count then return nil end
  local floats, whole, kinds, integer_count = {}, {}, {}, 0
  for n = 1, count do
    local entry = rawget(entries, first + n - 1)
    local kind = type(entry) == "number" and math.type(entry)
    if not kind then return nil end
    floats[n], whole[n], kinds[n] = entry * 1.0, kind == "integer" and entry or 0, kind == "integer" and 1 or 0
    integer_count = integer_count + kinds[n]
  end
  local float, integer = integer_count < count and floats or nil, integer_count > 0 and whole or nil
  return { first = first, count = count, float = float, integer = integer, kind = float and integer and kinds }
end

---@param list List
---@return string # the same for lists that one piece of code can read
local function form_of(list) return ("%d %d %s %s"):format(list.first, list.count, not list.float, not list.integer) end

--- Gives the function that a guard calls, with what may be such a list. That gives its column as a field, or nil.
---@param form string
---@param column string
---@return fun(entries: table, device: string): View?
local function copier(form, column)
  local field
  return function(entries, device)
    local list = list_of(entries)
    if not list or form_of(list) ~= form then return nil end
    field = field or core.new_field {
      cell = CELLS[column], device = device, rank = 1, first = { 1 }, count = { list.count }, order = { 1 },
      dimension = { false }, sizes = {},
    }
    return field:copy(list[column])
  end
end

---@param list List
---@param columns Columns
---@param index Integer
---@return Value # nil if the index is outside the list
local function look_up(list, columns, index)
  local last = list.first + list.count - 1
  local position = integers.sub(integers.min(integers.max(index, list.first), last), list.first)
  local function load(array)
    if not array then return nil end
    local node = emit.harmless("load", errors.site(), nil, array, position)
    node.list_key = index
    return node
  end
  local float, integer, kind = load(columns.float), load(columns.integer), load(columns.kind)
  local entry = kind and numbers.mixed(integers.compare("eq", kind, 1), integer, float) or float or integer
  local is_inside = conditions.both(integers.compare("le", list.first, index), integers.compare("le", index, last))
  return values.join(is_inside, entry, nil)
end

---@alias ListReader fun(index: Integer): Value

--- For entries that are known, under their keys.
---@param entries table<integer, Value>
---@return ListReader? # nil if they are no such list
function lists.constant(entries)
  local list, asked, columns = list_of(entries), {}, {}
  if not list then return nil end
  for _, name in ipairs(COLUMNS) do
    asked[name] = list[name] and constants.ask_for({ cell = CELLS[name], 0 }, list[name])
  end
  for name, constant in pairs(asked) do columns[name] = constants.array_of(constant) end
  return function(index) return look_up(list, columns, index) end
end

---@param list List
---@return string
local function contents_of(list)
  local bytes, floats, whole = {}, list.float or {}, list.integer or {}
  for n = 1, list.count do bytes[n] = string.pack("nj", floats[n] or 0, whole[n] or 0) end
  return table.concat(bytes)
end

---@param t Captured
---@return ListReader|false
local function pass(t)
  local list, columns = list_of(t.host), {}
  if not list or not (list.count > limits.entries or captures.has_changed(t, contents_of(list))) then return false end
  for _, name in ipairs(COLUMNS) do
    columns[name] = list[name] and captures.derived_field(t, CELLS[name], copier(form_of(list), name))
    if list[name] and not columns[name] then return false end
  end
  return function(index) return look_up(list, columns, index) end
end

--- For a table from outside.
---@param t Captured
---@return ListReader|false # false unless it is a list that is better passed at each call
function lists.passed(t)
  if t.list == nil then t.list = t.read and pass(t) or false end
  return t.list
end

return lists
