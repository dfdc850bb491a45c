-- Lua's operators on any values: metamethods, coercions, and the errors for the wrong type.
local bytecode = require "weft.evaluator.bytecode"
local captures = require "weft.evaluator.captures"
local conditions = require "weft.evaluator.conditions"
local demands = require "weft.evaluator.demands"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local limits = require "weft.evaluator.limits"
local numbers = require "weft.evaluator.numbers"
local reductions = require "weft.evaluator.reductions"
local session = require "weft.evaluator.session"
local state = require "weft.evaluator.state"
local tables = require "weft.evaluator.tables"
local values = require "weft.evaluator.values"

local cases, is_number, is_table = state.cases, values.is_number, tables.is_table
local kind_of, kinds, tuple = values.kind_of, values.kinds, values.tuple

local operations = {}

local LONGEST_CHAIN = 100 -- of __index or __newindex tables

---@param value Value
local function refuse_partial(value)
  if kind_of(value) == "partial" then errors.misused_reduction(value.reduction.name) end
end

--- What to call a value of the wrong type. A reduction is the wrong type for everything.
---@param value Value
---@return string
local function noun(value)
  refuse_partial(value)
  local kind = kinds[kind_of(value)]
  return kind.noun or kind.type
end
operations.noun = noun

---@param register integer
---@param value Value
---@return boolean
local function may_hold(register, value)
  for _, option in ipairs(values.options(state.get(register))) do
    if numbers.same(option.value, value) then return true end
  end
  return false
end

--- Where the current instruction got a value from, such as " (global 'alpha')".
---@param value Value
---@return string
local function origin(value)
  local frame = session.frame
  local at = frame.instruction
  local registers
  if at.extra then
    registers = { at.extra.a, at.extra.op == "MMBIN" and at.extra.b or nil }
  else
    registers = { (at.op:find "CALL" or at.op:find "^SET") and at.a or not at.op:find "TABUP" and at.b or nil }
  end
  for _, register in ipairs(frame.proto.internal and {} or registers) do
    local name = may_hold(register, value) and bytecode.origin(frame.proto, at.pc, register)
    if name then return (" (%s)"):format(name) end
  end
  return ""
end
operations.origin = origin

---@param action string
---@param value Value
---@return any # never
local function wrong_type(action, value)
  local what = noun(value)
  local hint = what == "field" and action:find "^perform" and ". It needs an index for each axis" or ""
  emit.fail("attempt to %s a %s value%s%s", action, what, origin(value), hint)
end

---@param value Value # not a union
---@param event string
---@return Value
local function metamethod(value, event)
  local metatable = is_table(value) and tables.metatable(value) or nil
  if metatable == nil then return nil end
  return cases(metatable, function(plain) return plain and tables.get(plain, event) end)
end
operations.metamethod = metamethod

---@param callee Value
---@param arguments Tuple
---@return Tuple
local function call(callee, arguments)
  local kind = kind_of(callee)
  if kind == "union" then return cases(callee, function(plain) return call(plain, arguments) end) end
  if kinds[kind].call then return kinds[kind].call(callee, arguments) end
  return cases(metamethod(callee, "__call"), function(handler)
    if handler == nil or is_table(handler) then wrong_type("call", callee) end
    return call(handler, tuple(callee, table.unpack(arguments, 1, arguments.n)))
  end)
end
operations.call = call

--- Runs an action for each pair of options that two values may be.
---@param a Value
---@param b Value
---@param action fun(a: Value, b: Value): Value
---@return Value
local function pair_cases(a, b, action)
  return cases(a, function(plain_a)
    return cases(b, function(plain_b) return action(plain_a, plain_b) end)
  end)
end

--- Calls the metamethod of the first value that has one.
---@param event string
---@param a Value
---@param b Value
---@param otherwise fun(): Value
---@return Value
local function by_metamethod(event, a, b, otherwise)
  return cases(metamethod(a, event), function(handler)
    if handler ~= nil then return call(handler, tuple(a, b))[1] end
    return cases(metamethod(b, event), function(second)
      if second == nil then return otherwise() end
      return call(second, tuple(a, b))[1]
    end)
  end)
end

---@param object Value
---@param key Value
---@param hops integer?
---@return Value
local function index(object, key, hops)
  local kind = kind_of(object)
  if kind == "union" or kind_of(key) == "union" then
    return pair_cases(object, key, function(t, k) return index(t, k, hops) end)
  end
  if kinds[kind].index then return kinds[kind].index(object, key) end
  if kind == "string" then return index(captures.constant(string), key) end
  if kind == "opaque" or kind == "kernel" then errors.refuse("a kernel cannot use this object%s", origin(object)) end
  if not is_table(object) then wrong_type("index", object) end

  local value = tables.get(object, key)
  local handlers = values.is_nil(value) and metamethod(object, "__index")
  if not handlers then return value end
  if hops == LONGEST_CHAIN then emit.fail("'__index' chain too long; possible loop") end
  return pair_cases(value, handlers, function(found, handler)
    if found ~= nil or handler == nil then return found end
    if kinds[kind_of(handler)].type == "function" then return call(handler, tuple(object, key))[1] end
    return index(handler, key, (hops or 0) + 1)
  end)
end
operations.index = index

---@param object Value
---@param key Value
---@param value Value
---@param hops integer?
local function assign(object, key, value, hops)
  local kind = kind_of(object)
  if kind == "union" or kind_of(key) == "union" then
    return pair_cases(object, key, function(t, k) assign(t, k, value, hops) end)
  end
  if kinds[kind].assign then return kinds[kind].assign(object, key, value) end
  if not is_table(object) then wrong_type("index", object) end

  local handlers = metamethod(object, "__newindex")
  if handlers == nil then return tables.set(object, key, value) end
  if hops == LONGEST_CHAIN then emit.fail("'__newindex' chain too long; possible loop") end
  pair_cases(tables.get(object, key), handlers, function(found, handler)
    if found ~= nil or handler == nil then
      tables.set(object, key, value)
    elseif kinds[kind_of(handler)].type == "function" then
      call(handler, tuple(object, key, value))
    else
      assign(handler, key, value, (hops or 0) + 1)
    end
  end)
end
operations.assign = assign

---@param value Value
---@return Value
function operations.length(value)
  return cases(value, function(plain)
    local kind = kinds[kind_of(plain)]
    if kind.length then return kind.length(plain) end
    if type(plain) == "string" then return #plain end
    if not is_table(plain) then wrong_type("get length of", plain) end
    return by_metamethod("__len", plain, plain, function() return tables.length(plain) end)
  end)
end

---@param value Value
---@return Value
local function coerce(value) return type(value) == "string" and tonumber(value) or value end

---@param op string # the name of its metamethod, without the underscores; `b` is `a` for a unary one
---@param a Value
---@param b Value
---@return Value
local function arithmetic(op, a, b)
  if is_number(a) and is_number(b) then
    if op == "unm" then return numbers.negate(a) end
    if op == "bnot" then return numbers.arithmetic("bxor", a, -1) end
    return numbers.arithmetic(op, a, b)
  end
  local a_kind, b_kind = kind_of(a), kind_of(b)
  if a_kind == "union" or b_kind == "union" then
    return pair_cases(a, b, function(p, q) return arithmetic(op, p, q) end)
  end
  local p, q = coerce(a), coerce(b)
  local p_is_number, q_is_number = kinds[kind_of(p)].type == "number", kinds[kind_of(q)].type == "number"
  if p_is_number and q_is_number then
    if a_kind == "partial" or b_kind == "partial" then return reductions.combine(op, p, q) end
    return arithmetic(op, p, q)
  end
  return by_metamethod("__" .. op, a, b, function()
    local action = (op:find "^b" or op:find "^sh") and "perform bitwise operation on" or "perform arithmetic on"
    if p_is_number then wrong_type(action, b) end
    wrong_type(action, a)
  end)
end
operations.arithmetic = arithmetic

---@param op "lt"|"le"
---@param a Value
---@param b Value
---@return Condition
local function order(op, a, b)
  if is_number(a) and is_number(b) then return numbers.compare(op, a, b) end
  if type(a) == "string" and type(b) == "string" then return numbers.KNOWN[op](a, b) end
  if kind_of(a) == "union" or kind_of(b) == "union" then
    return pair_cases(a, b, function(p, q) return order(op, p, q) end)
  end
  return values.truth(by_metamethod("__" .. op, a, b, function()
    emit.fail("attempt to compare %s with %s", noun(a), noun(b))
  end))
end
operations.order = order

---@param a Slice
---@param b Slice
---@return Condition
local function same_view(a, b)
  local are_known = conditions.both(numbers.compare("lt", 0, a.identity), numbers.compare("lt", 0, b.identity))
  emit.require(are_known, "only a kernel's parameters, and the temps that it makes outside loops, can be compared")
  return numbers.compare("eq", a.identity, b.identity)
end

---@param a Value # not a union
---@param b Value
---@return Condition
local function raw_equal(a, b)
  if is_number(a) and is_number(b) then return numbers.compare("eq", a, b) end
  local a_kind, b_kind = kind_of(a), kind_of(b)
  if kinds[a_kind].type ~= kinds[b_kind].type then return false end
  refuse_partial(a)
  refuse_partial(b)
  if a_kind == "boolean" then return conditions.compact(conditions.choose(a, b, conditions.negate(b))) end
  if a == b then return true end
  if (a_kind == "record" or b_kind == "record") and a.frozen_by and b.frozen_by then
    tables.require_unfrozen(a_kind == "record" and a or b, "compared")
  end
  if a_kind == "view" and b_kind == "view" then return same_view(a, b) end
  if a_kind == b_kind and (a_kind == "captured" or a_kind == "closure") then
    captures.pin(a)
    captures.pin(b)
  end
  return false
end
operations.raw_equal = raw_equal

---@param a Value
---@param b Value
---@return Condition
local function equal(a, b)
  if kind_of(a) == "union" or kind_of(b) == "union" then return pair_cases(a, b, equal) end
  if a == b or not (is_table(a) and is_table(b)) then return raw_equal(a, b) end
  if a.host and b.host then raw_equal(a, b) end -- so that they stay distinct
  return values.truth(by_metamethod("__eq", a, b, function() return raw_equal(a, b) end))
end
operations.equal = equal

--- Refuses a value that a string would be made from, unless it is known.
---@param value Value
function operations.require_known(value)
  if type(value) ~= "table" then return end
  refuse_partial(value)
  if is_number(value) or value.kind == "boolean" then demands.insist(value) end
  errors.refuse("string operations in a kernel need values that are known when compiling")
end

---@param a Value
---@param b Value
---@return Value
function operations.concat(a, b)
  return pair_cases(a, b, function(p, q)
    local p_type, q_type = kinds[kind_of(p)].type, kinds[kind_of(q)].type
    local p_is_text = p_type == "string" or p_type == "number"
    if p_is_text and (q_type == "string" or q_type == "number") then
      operations.require_known(p)
      operations.require_known(q)
      local text = p .. q
      if #text > limits.characters then errors.refuse("a string has grown past %d bytes", limits.characters) end
      return text
    end
    return by_metamethod("__concat", p, q, function()
      if p_is_text then emit.fail("attempt to concatenate a %s value", noun(q)) end
      emit.fail("attempt to concatenate a %s value", noun(p))
    end)
  end)
end

return operations
