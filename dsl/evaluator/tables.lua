-- Raw access to tables: those made in the kernel, which dissolve into cells, and captured ones, which are read-only.
local captures = require "weft.evaluator.captures"
local conditions = require "weft.evaluator.conditions"
local demands = require "weft.evaluator.demands"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local key_order = require "weft.key_order"
local limits = require "weft.evaluator.limits"
local lists = require "weft.evaluator.lists"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"
local state = require "weft.evaluator.state"
local values = require "weft.evaluator.values"

local kind_of = values.kind_of

---@class MadeTable
---@field kind "table"|"record"
---@field born integer?
---@field frozen_by Loop? # it is a record, or a record has been made from it
---@field cells table<any, Cell>
---@field keys any[] # of its cells, oldest first
---@field metatable Cell?
---@field border integer # where its length was last found

---@alias Table MadeTable|Captured

local tables = {}

values.kinds.table = { type = "table" }
values.kinds.captured = values.kinds.table

--- A loop is unrolled to so many copies, rather than choose between the entries of a table at run time.
local COPIES_IN_PARALLEL, COPIES_OUTSIDE = 128, 8

---@return MadeTable
function tables.new() return { kind = "table", born = session.clock, cells = {}, keys = {}, border = 0 } end

---@param value Value
---@return boolean
function tables.is_table(value) return type(value) == "table" and values.kinds[value.kind].type == "table" end

--- Refuses what would tell a record from the table that it was copied from.
---@param t Table
---@param action string
function tables.require_unfrozen(t, action)
  local loop = t.frozen_by
  if not loop then return end
  demands.unroll(loop, "it hands on a table that is " .. action)
  errors.refuse("the loop at line %d hands this table on from round to round, so it cannot be %s. %s",
    loop.instruction.line, action, "Make a new table, or keep one from before the loop and change only that")
end

---@param key Value
---@return Value
local function normalise(key)
  if type(key) == "number" then return math.tointeger(key) or key end
  if type(key) ~= "table" then return key end
  if key.kind == "partial" then errors.misused_reduction(key.reduction.name) end
  if key.kind == "view" then errors.refuse("a field cannot be the key of a table in a kernel") end
  if key.kind == "record" then tables.require_unfrozen(key, "used as a key") end
  if key.host then captures.pin(key) end
  return key
end

---@param t Table
---@param key Value # known, and normalised
---@return Value
local function get_known(t, key)
  if key == nil or key ~= key then return nil end
  if t.kind ~= "captured" then return t.cells[key] and state.read(t.cells[key]) end
  ---@cast t Captured
  if type(key) ~= "table" then return captures.read(t, "slot", key) end
  return key.host and captures.read(t, "slot", key.host)
end

--- Every key that may have a value, in an order that is the same in every run.
---@param t any
---@return any[]? # nil if there is no such order, or there are too many
function tables.sorted_keys(t)
  if t.sorted_keys then return t.sorted_keys end
  local keys = {}
  for key in next, t.host or t.cells do
    if not key_order.has_place(key) or #keys == limits.rounds then return nil end
    keys[#keys + 1] = key
  end
  table.sort(keys, key_order.precedes)
  if t.host then
    captures.read(t, "size")
    for _, key in ipairs(keys) do get_known(t, key) end
    t.sorted_keys = keys
  end
  return keys
end

--- The same, in the order in which `pairs` gives them.
---@param t any
---@return any[]
function tables.keys(t)
  return t.keys or tables.sorted_keys(t) or
    errors.refuse("a kernel can go through a table of at most %d keys, all numbers or strings", limits.rounds)
end

---@param t Table
---@param index Integer
---@param keys integer[] # in order
---@param low integer
---@param high integer
---@return Value # the entry at `index`, given that it is one of keys[low .. high]
local function search(t, index, keys, low, high)
  if low == high then return get_known(t, keys[low]) end
  local middle = (low + high + 1) // 2
  local is_below = integers.compare("lt", index, keys[middle])
  return values.join(is_below, search(t, index, keys, low, middle - 1), search(t, index, keys, middle, high))
end

--- Is an index one of these keys? It takes one test for each run of them.
---@param index Integer
---@param keys integer[]
---@return Condition
local function is_among(index, keys)
  local found, start = false, keys[1] ---@type Condition, integer
  for n, key in ipairs(keys) do
    if keys[n + 1] ~= key + 1 then
      local within = conditions.both(integers.compare("le", start, index), integers.compare("le", index, key))
      found, start = conditions.compact(conditions.either(found, within)), keys[n + 1]
    end
  end
  return found
end

---@param t Table
---@param key Number
---@return ListReader
local function reader_of_entries(t, key)
  local keys = {}
  for _, known in ipairs(tables.keys(t)) do
    if math.type(known) == "float" then errors.refuse("a table with fractional keys cannot take a run-time key") end
    if math.type(known) == "integer" then keys[#keys + 1] = known end
  end
  if #keys > limits.entries then
    errors.refuse("a table with a run-time key can have at most %d entries. Use a field", limits.entries)
  end
  table.sort(keys)

  local entries, are_numbers = {}, true
  for _, known in ipairs(keys) do
    entries[known] = get_known(t, known)
    are_numbers = are_numbers and values.is_number(entries[known])
  end
  if not are_numbers then demands.prefer(key, limits.rounds) end
  return lists.constant(entries) or function(index)
    return keys[1] and values.join(is_among(index, keys), search(t, index, keys, 1, #keys), nil)
  end
end

---@param t Table
---@param key Number
---@return Value
local function get_unknown(t, key)
  demands.prefer(key, session.scope.parallel and COPIES_IN_PARALLEL or COPIES_OUTSIDE)
  local read = t.kind == "captured" and lists.passed(t --[[@as Captured]]) or reader_of_entries(t, key)
  local is_whole, index = numbers.as_integer(key)
  return values.join(is_whole, read(index), nil)
end

---@param t Table
---@param key Value # not a union
---@return Value
function tables.get(t, key)
  if type(key) == "table" and values.is_number(key) then return get_unknown(t, key) end
  if kind_of(key) == "boolean" then return values.join(key, get_known(t, true), get_known(t, false)) end
  return get_known(t, normalise(key))
end

---@param t Table
---@param key Value # not a union
---@param value Value
function tables.set(t, key, value)
  if t.kind == "captured" then
    local name = type(key) == "string" and ("'%s'"):format(key) or "an entry"
    errors.refuse("cannot assign to %s: globals and captured tables are read-only in a kernel. %s", name,
      "Use a local variable or a field, or return the value")
  end
  if type(key) == "table" and (values.is_number(key) or key.kind == "boolean") then
    demands.insist(key)
    errors.refuse("a table can only be written with a key that is known when compiling. Use weft.temp for an array")
  end
  tables.require_unfrozen(t, "changed")
  key = normalise(key)
  if key == nil or key ~= key then emit.fail("table index is %s", key and "NaN" or "nil") end
  if not t.cells[key] then
    t.cells[key] = state.new_cell(nil, type(key) == "string" and key or "a table entry", t.born)
    t.keys[#t.keys + 1] = key
  end
  state.write(t.cells[key], value)
end

--- Whether there is an entry, where that decides what code there is.
---@param t Table
---@param key Value
---@return boolean
local function has(t, key)
  local is_nil = conditions.settle(values.is_nil(get_known(t, key)))
  if type(is_nil) == "boolean" then return not is_nil end
  demands.insist(is_nil)
  return errors.refuse("which entries this table has must be known when compiling. Use weft.temp for an array")
end
tables.has = has

---@param t any
---@return integer
function tables.length(t)
  if t.kind == "captured" then return captures.read(t, "length") end
  local border = t.border
  while border > 0 and not has(t, border) do border = border - 1 end
  while has(t, border + 1) do border = border + 1 end
  t.border = border
  return border
end

---@param t any
---@return Value
function tables.metatable(t)
  if t.kind == "captured" then return captures.read(t, "metatable") end
  return t.metatable and state.read(t.metatable)
end

---@param t any
---@param metatable Value
function tables.set_metatable(t, metatable)
  if t.kind == "captured" then errors.refuse("captured tables are read-only in a kernel") end
  tables.require_unfrozen(t, "changed")
  t.metatable = t.metatable or state.new_cell(nil, "a metatable", t.born)
  state.write(t.metatable, metatable)
end

return tables
