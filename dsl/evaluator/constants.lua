-- Arrays that are made when the kernel starts, and never change. Asking for a new one starts evaluation again.
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"

---@class Constant
---@field type ArrayType
---@field entries number[] # along its one axis, or none along several
---@field array Node? # in the current attempt

local constants = {}

--- Makes those that earlier attempts have asked for.
function constants.make_all()
  local site = errors.site()
  for _, constant in ipairs(session.lessons.constants) do
    local extents = {}
    for axis = 1, #constant.type do extents[axis] = #constant.entries end
    constant.array = emit.harmless("temp", site, constant.type, table.unpack(extents))
    session.ir:name(constant.array, "a table")
    for n, entry in ipairs(constant.entries) do emit.effect("store", site, constant.array, n - 1, entry) end
  end
end

---@param array_type ArrayType
---@param entries number[]
---@return Constant
local function ask_for(array_type, entries)
  local all, bytes = session.lessons.constants, { array_type.cell, string.char(#array_type, table.unpack(array_type)) }
  for _, entry in ipairs(entries) do bytes[#bytes + 1] = string.pack(array_type.cell == "i64" and "j" or "n", entry) end
  local key = table.concat(bytes)
  if not all[key] then
    all[key] = { type = array_type, entries = entries }
    all[#all + 1] = all[key]
  end
  return all[key]
end

---@param constant Constant
---@return Node
local function array_of(constant) return constant.array or error({ retry = true }, 0) end

--- Something for a carry to start from, when the arrays that it will hold do not exist yet.
---@param array Node
---@return Node
function constants.empty_like(array) return array_of(ask_for(session.ir:array_type(array), {})) end

--- Reads a list of known numbers, which is quicker from an array than by choosing among them, if they are many.
--- The position is from 0. For one outside the list, the result is any entry.
---@param entries number[]
---@param position Integer
---@return Number
function constants.look_up(entries, position)
  local floats, whole, kinds, integer_count = {}, {}, {}, 0
  for n, entry in ipairs(entries) do
    local is_integer = math.type(entry) == "integer"
    floats[n], whole[n], kinds[n] = entry * 1.0, is_integer and entry or 0, is_integer and 1 or 0
    integer_count = integer_count + kinds[n]
  end
  local columns = {
    float = integer_count < #entries and ask_for({ cell = "f64", 0 }, floats) or nil,
    integer = integer_count > 0 and ask_for({ cell = "i64", 0 }, whole) or nil,
  }
  columns.kind = columns.float and columns.integer and ask_for({ cell = "i64", 0 }, kinds)

  local inside = integers.min(integers.max(position, 0), #entries - 1)
  local function load(column) return column and emit.harmless("load", errors.site(), nil, array_of(column), inside) end
  local float, integer, kind = load(columns.float), load(columns.integer), load(columns.kind)
  if not kind then return float or integer end
  return numbers.mixed(integers.compare("eq", kind, 1), integer, float)
end

return constants
