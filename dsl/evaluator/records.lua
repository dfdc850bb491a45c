-- Lets a rolled loop hand on tables that it makes, as in `z = z * z + c` on complex numbers.
--
-- A *record* is a frozen copy of a table. Records with the same keys are one class, whose parts are those of their
-- entries. A copy passes for the original only while neither changes, so writing to either is then refused.
local conditions = require "weft.evaluator.conditions"
local session = require "weft.evaluator.session"
local state = require "weft.evaluator.state"
local tables = require "weft.evaluator.tables"
local values = require "weft.evaluator.values"

local kind_of, kinds = values.kind_of, values.kinds

---@class Record: MadeTable
---@field entries Value[] # by the position of the key
---@field class table
---@field types IrType[]

local records = {}

local DEEPEST = 4

---@param value Value
---@return IrType[]
local function types_of(value)
  local types = kinds[kind_of(value)].types
  return types and types(value) or {}
end

---@param keys any[]
---@param entries Value[]
---@param metatable Value
---@param loop Loop
---@return Record
local function new(keys, entries, metatable, loop)
  local record = tables.new() --[[@as Record]]
  record.kind, record.born, record.frozen_by, record.keys, record.entries = "record", nil, loop, keys, entries
  record.metatable, record.types = state.new_cell(metatable), {}
  local traits = { "record", values.class_of(metatable) }
  for n, key in ipairs(keys) do
    local types = types_of(entries[n])
    record.cells[key] = state.new_cell(entries[n])
    traits[#traits + 1], traits[#traits + 2] = key, values.class_of(entries[n])
    table.move(types, 1, #types, #record.types + 1, record.types)
  end
  record.class = values.class_for(traits)
  return record
end

---@type Kind
kinds.record = {
  type = "table",
  class = function(record) return record.class end,
  types = function(record) return record.types end,
  parts = function(record, model)
    local all, done = {}, 0
    for n, entry in ipairs(record.entries) do
      local count = #types_of(entry)
      if count > 0 then table.move(kinds[kind_of(entry)].parts(entry, model.entries[n]), 1, count, done + 1, all) end
      done = done + count
    end
    return all
  end,
  rebuild = function(model, parts)
    local entries, done = {}, 0
    for n, entry in ipairs(model.entries) do
      local count = #types_of(entry)
      local own = { table.unpack(parts, done + 1, done + count) }
      entries[n], done = entry, done + count
      if count > 0 then entries[n] = kinds[kind_of(entry)].rebuild(entry, own) end
    end
    return new(model.keys, entries, model.metatable.value, model.frozen_by)
  end,
}

---@param t any
---@param loop Loop
---@param since integer
---@param depth integer
---@param known Condition # wherever the value is this table
---@return Record? # nil if it holds something that cannot be carried
local function freeze(t, loop, since, depth, known)
  if t.kind == "record" then return t end
  local keys, entries, metatable = tables.sorted_keys(t), {}, tables.metatable(t)
  if not keys or depth > DEEPEST or values.made_since(metatable, since) then return nil end
  local present = {}
  for _, key in ipairs(keys) do
    local entry = values.narrow(tables.get(t, key), known)
    if kind_of(entry) == "table" then entry = freeze(entry, loop, since, depth + 1, known) or values.NIL end
    if entry == values.NIL or kind_of(entry) == "union" or values.made_since(entry, since) then return nil end
    if entry ~= nil then present[#present + 1], entries[#entries + 1] = key, entry end
  end
  t.frozen_by = loop
  return new(present, entries, metatable, loop)
end

--- The value with a record for each table that can have one.
---@param value Value
---@param from State # in which to read the tables
---@param loop Loop
---@param since integer # when the loop's round began
---@return Value
function records.of(value, from, loop, since)
  local current, result = session.state, nil
  session.state = from
  for n, option in ipairs(values.options(value)) do
    local known = conditions.both(from.path, option.when)
    local frozen = tables.is_table(option.value) and freeze(option.value, loop, since, 1, known) or option.value
    result = values.join(n == 1 or option.when, frozen, result)
  end
  session.state = current
  return result
end

return records
