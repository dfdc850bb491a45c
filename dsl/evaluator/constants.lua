-- Arrays that are made when the kernel starts, and never change. Asking for a new one starts evaluation again.
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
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
function constants.ask_for(array_type, entries)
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
function constants.array_of(constant) return constant.array or error({ retry = true }, 0) end

--- Something for a carry to start from, when the arrays that it will hold do not exist yet.
---@param array Node
---@return Node
function constants.empty_like(array) return constants.array_of(constants.ask_for(session.ir:array_type(array), {})) end

return constants
