-- Everything that comes from outside the kernel. Each read is recorded, so that a later call can tell whether
-- the specialisation still applies. What weft's own Lua code reads never changes, and is not recorded.
local bytecode = require "weft.evaluator.bytecode"
local conditions = require "weft.evaluator.conditions"
local core = require "weft.core"
local errors = require "weft.evaluator.errors"
local limits = require "weft.evaluator.limits"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"
local storage = require "weft.evaluator.storage"
local values = require "weft.evaluator.values"

--- What earlier specialisations of a kernel found at the end of one chain of reads.
---@class History
---@field seen any # a number, a range or a function
---@field varies boolean?
---@field after table<string, table<any, History>> # by how and key

--- A table, function or other object from outside. There is one for each.
---@class Captured
---@field kind "captured"|"closure"|"builtin"|"kernel"|"opaque"
---@field host any
---@field read integer? # nil if it is weft's own
---@field history History?
---@field list ListReader|false|nil # see lists.passed
---@field taken table<string, table<any, Value>> # what has been read from it, by how and key

---@class Closure: Captured
---@field proto Proto
---@field upvalues (Cell|{ kind: "upvalue", owner: Closure, index: integer })[]
---@field born integer? # if it was made in the kernel

local captures = {}

local NIL, NO_KEY = values.NIL, "none"
local MOST_DEMOTED = limits.parameters // 2
local PARAMETER_TYPES = { integer = "i64", float = "f64", boolean = "bool" }

--- The functions that the evaluator has its own meaning for. The libraries fill this in.
---@type table<function, Builtin>
captures.builtins = {}

values.kinds.opaque = { type = "userdata" }

---@return History
function captures.new_history() return { after = {} } end

---@param history History
---@param read Read
---@return History
local function history_after(history, read)
  local after, key = history.after[read.how] or setmetatable({}, { __mode = "k" }), read.key
  if key == nil then key = NO_KEY end
  history.after[read.how], after[key] = after, after[key] or captures.new_history()
  return after[key]
end

---@param history History
---@param value any
---@return boolean
local function has_varied(history, value)
  history.varies = history.varies or history.seen ~= nil and not numbers.same(history.seen, value)
  history.seen = value
  return history.varies
end

---@param read Read
---@return integer
local function record(read)
  local reads = session.specialisation.reads
  reads[#reads + 1] = read
  return #reads
end

---@param read Read
local function add_parameter(read)
  local parameters = session.specialisation.parameters
  if #parameters == limits.parameters then
    errors.refuse("a kernel can use at most %d fields and run-time numbers", limits.parameters)
  end
  parameters[#parameters + 1] = record(read)
end

---@param read Read
---@param value number|boolean
---@param name string
---@return any
local function scalar_parameter(read, value, name)
  read.test = values.kind_of(value) --[[@as "integer"|"float"|"boolean"]]
  add_parameter(read)
  local node = session.ir:param(PARAMETER_TYPES[read.test], name)
  return read.test == "boolean" and conditions.from_bit(node) or node
end

---@param read Read
---@param info ViewInfo
---@param name string
---@param dimensions (string|false)[]
---@return Slice
local function field_parameter(read, info, name, dimensions)
  read.test, read.cell, read.rank = "field", info.cell, info.rank
  add_parameter(read)
  return storage.parameter(name, info, dimensions)
end

--- The type of floats depends on the captured fields too, and those only come to light one by one.
---@param cell string
local function note_captured_cell(cell)
  local activation, lessons = session.activation, session.lessons.cells
  local cells = lessons[activation.definition.body] or {}
  local is_new = not cells[cell]
  lessons[activation.definition.body], cells[cell] = cells, true
  if is_new and cell:find "^f" and cell ~= activation.float then error({ retry = true }, 0) end
end

---@param host any
---@return Captured
local function wrap(host)
  local object = { kind = "opaque", host = host, taken = {} } ---@type any
  if type(host) == "table" then
    object.kind = "captured"
  elseif core.kernel_definition(host) then
    object.kind = "kernel"
  elseif type(host) == "function" then
    local proto = not captures.builtins[host] and bytecode.decode(host) or nil
    object.kind, object.proto, object.upvalues = proto and "closure" or "builtin", proto, {}
    for index = 1, proto and #proto.upvalues or 0 do
      object.upvalues[index] = { kind = "upvalue", owner = object, index = index }
    end
  end
  return object
end

--- The evaluator's value for something that cannot change.
---@param host any
---@return Value
local function constant(host)
  local host_type = type(host)
  if host_type == "nil" or host_type == "boolean" or host_type == "number" or host_type == "string" then return host end
  session.outside[host] = session.outside[host] or wrap(host)
  return session.outside[host]
end
captures.constant = constant

--- Makes it matter which table this is, and not only what it holds.
---@param object Captured
local function pin(object)
  local read = session.specialisation.reads[object.read]
  if read then read.test, read.value = "same", object.host end
end
captures.pin = pin

--- A table passes for any other with the same contents, and a function that has been replaced before for any other
--- with the same code, unless it is reached in two ways.
---@param read Read
---@param host any
---@param history History
---@return Captured
local function take_object(read, host, history)
  local object, index = constant(host), record(read)
  local is_own = object.proto and object.proto.internal
  if object.read then
    pin(object)
  elseif not (is_own or rawequal(host, core.Range)) then
    local is_steady_range = getmetatable(host) == core.Range and not has_varied(history, host)
    if not is_steady_range then object.read, object.history, object.taken = index, history, {} end
    if not is_steady_range and object.kind == "captured" then read.test, read.value = "table", nil end
    if object.proto and has_varied(history, host) then read.test, read.value = "code", string.dump(host) end
  end
  return object
end

---@param read Read # without its test
---@param host any # what it gives
---@param before History
---@param name string
---@return Value
local function take(read, host, before, name)
  local history, info = history_after(before, read), core.view_info(host)
  if info then
    note_captured_cell(info.cell)
    read.first, read.cursor = info.first, info.cursor
    return field_parameter(read, info, name, info.dimension)
  end
  local is_value = read.how == "upvalue" or read.how == "slot"
  if is_value and type(host) == "number" and has_varied(history, host) and not session.lessons.fix[history]
    and session.demoted_count < MOST_DEMOTED then
    local node = scalar_parameter(read, host, name)
    session.demoted_count, node.history = session.demoted_count + 1, history
    return node
  end
  read.test, read.value = "same", host
  if type(constant(host)) == "table" then return take_object(read, host, history) end
  record(read)
  return host
end

---@param host table
---@return integer
local function size(host)
  local count = 0
  for _ in next, host do count = count + 1 end
  return count
end

---@type table<string, fun(host: any, key: any): any>
local READERS = {
  upvalue = function(host, index) return (select(2, debug.getupvalue(host, index))) end,
  slot = rawget,
  metatable = debug.getmetatable,
  length = rawlen,
  size = size,
}

--- Reads from a captured table or function.
---@param object Captured
---@param how string
---@param key any # as the host would know it
---@param name string?
---@return Value
function captures.read(object, how, key, name)
  local taken, slot = object.taken[how] or {}, key
  if key == nil then slot = NO_KEY end
  local value = taken[slot]
  if value == NIL then return nil end
  if value ~= nil then return value end
  local host = READERS[how](object.host, key)
  if object.read then
    name = name or type(key) == "string" and key or "an entry"
    value = take({ how = how, from = object.read, key = key, test = "same" }, host, object.history, name)
  else
    value = constant(host)
  end
  object.taken[how], taken[slot] = taken, value == nil and NIL or value
  return value
end

--- Has any earlier specialisation found other contents in a captured table?
---@param object Captured
---@param contents string
---@return boolean
function captures.has_changed(object, contents)
  return has_varied(history_after(object.history, { how = "derived", test = "field" }), contents)
end

--- A field of one axis that each call makes from a captured table.
---@param object Captured
---@param cell string
---@param derive function
---@return Node? # nil if too much is passed already
function captures.derived_field(object, cell, derive)
  if session.demoted_count >= MOST_DEMOTED then return nil end
  session.demoted_count = session.demoted_count + 1
  add_parameter { how = "derived", from = object.read, value = derive, test = "field", cell = cell, rank = 1 }
  return session.ir:param("array", "a table", { cell = cell, 0 })
end

--- The function of a kernel.
---@param body function
---@param history History # of the kernel
---@param is_outermost boolean
---@return Closure
function captures.body(body, history, is_outermost)
  local closure = constant(body)
  if not closure.read then
    closure.read = is_outermost and 0 or record { how = "constant", test = "same", value = body }
    closure.history = history
  else
    pin(closure)
  end
  return closure
end

--- An argument of the outermost call.
---@param position integer
---@param host any
---@param history History
---@param name string
---@param declaration Range[]?
---@return Value
function captures.argument(position, host, history, name, declaration)
  local read, info = { how = "argument", key = position, test = "same" }, core.view_info(host)
  if type(host) == "number" or type(host) == "boolean" then return scalar_parameter(read, host, name) end
  if not info then return take(read, host, history, name) end
  local dimensions = {}
  for axis, range in ipairs(declaration or {}) do dimensions[axis] = range.dimension end
  return field_parameter(read, info, name, dimensions)
end

return captures
