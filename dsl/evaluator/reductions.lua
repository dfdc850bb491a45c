-- Variables from outside a parallel loop that change in it.
--
-- While the body is evaluated such a variable holds a *partial*, or a condition on a variable that can never
-- become IR. Either can only be combined with terms and put back, so any other use is caught on its own line.
local conditions = require "weft.evaluator.conditions"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"
local values = require "weft.evaluator.values"

local both, either, negate = conditions.both, conditions.either, conditions.negate

--- The reduction of one variable by one loop.
---@class Reduction
---@field name string
---@field first Value # before the loop
---@field operator { name: string? } # found by the first use, and shared with the loops inside
---@field head Partial|Branch

--- The kind of the result depends on all the terms, so it is worked out both ways. The IR drops what is not needed.
---@class Partial
---@field kind "partial"
---@field reduction Reduction
---@field has_integer Condition # among the terms of this iteration
---@field has_float Condition
---@field integer Integer # from the integer terms
---@field float Float # from all the terms, as an f64

local reductions = {}

local OPERATORS = { add = "sum", sub = "sum", mul = "product", min = "least", max = "greatest" }
local IDENTITIES = { sum = 0, product = 1, least = math.maxinteger, greatest = math.mininteger }
local TYPES = { "bool", "bool", "i64", "f64" }

---@param reduction Reduction
---@param parts any[]
---@return Partial
local function partial(reduction, parts)
  local has_integer, has_float = conditions.compact(parts[1]), conditions.compact(parts[2])
  return {
    kind = "partial",
    reduction = reduction,
    has_integer = has_integer,
    has_float = has_float,
    integer = parts[3],
    float = parts[4],
  }
end

values.kinds.partial = {
  type = "number",
  class = function(value) return value.reduction end,
  types = function() return TYPES end,
  parts = function(value) return { value.has_integer, value.has_float, value.integer, value.float } end,
  rebuild = function(model, parts) return partial(model.reduction, parts) end,
}

--- `a op b`, where either is a partial.
---@param op string
---@param a Value
---@param b Value
---@return Partial
function reductions.combine(op, a, b)
  local is_first = values.kind_of(a) == "partial"
  local so_far, term = is_first and a or b, b
  if not is_first then term = a end
  local reduction, name = so_far.reduction, OPERATORS[op]
  local operator = reduction.operator
  if not name or name ~= (operator.name or name) or op == "sub" and not is_first or not values.is_number(term) then
    errors.misused_reduction(reduction.name)
  end
  operator.name = name

  local is_integer, integer = numbers.integer_part(term)
  integer = integer and integers[op](so_far.integer, integer) or so_far.integer
  if op == "min" or op == "max" then integer = integers.select(is_integer, integer, so_far.integer) end
  local float = session.ir:pure(op, "f64", so_far.float, numbers.to_float(term, "f64"))
  local has_integer, has_float = either(so_far.has_integer, is_integer), either(so_far.has_float, negate(is_integer))
  return partial(reduction, { has_integer, has_float, integer, float })
end

---@param name string
---@param first Value
---@return Reduction
function reductions.new(name, first)
  local operator = values.kind_of(first) == "partial" and first.reduction.operator or {}
  return { name = name, first = first, operator = operator, head = first }
end

--- Gives the variable its value at the head of the open loop.
---@param reduction Reduction
---@return Value
---@return fun(value: Value): boolean # what may be assigned to it
function reductions.begin(reduction)
  local first, kind = reduction.first, values.kind_of(reduction.first)
  if kind == "boolean" then
    reduction.head = conditions.for_reduction(reduction.name)
    return reduction.head, function(value) return values.kind_of(value) == "boolean" end
  end
  if values.kinds[kind].type ~= "number" then
    return first, function()
      return errors.refuse("'%s' comes from outside the parallel loop, and only a number or a boolean can be " ..
        "reduced. Start it as one, or if each iteration needs its own, declare it inside with 'local'", reduction.name)
    end
  end

  reduction.head = partial(reduction, { false, false, session.ir:carry("i64", 0), session.ir:carry("f64", 0.0) })
  return reduction.head, function(value) return values.class_of(value) == reduction end
end

---@param name "all"|"any"
---@param term Condition
---@return Node
local function carry_condition(name, term)
  local ir, is_all = session.ir, name == "all"
  local carry = ir:carry("bool", is_all)
  ir:reduce(carry, name, is_all, ir:pure(is_all and "and" or "or", "bool", carry, conditions.to_bit(term)))
  return carry
end

---@param carry Node
---@return any
local function final(carry) return session.ir:pure("final", carry.type, carry) end

---@param reduction Reduction
---@param last Condition
---@param known Condition # where the iteration ends
---@return fun(): Condition
local function feed_boolean(reduction, last, known)
  local if_true, if_false = conditions.split(last, reduction.head.test)
  local is_all, is_any = both(known, if_false) == false, both(known, negate(if_true)) == false
  if not is_all and not is_any then errors.misused_reduction(reduction.name) end
  local carry
  if is_all then carry = carry_condition("all", if_true) else carry = carry_condition("any", if_false) end
  return function() return (is_all and both or either)(reduction.first, conditions.from_bit(final(carry))) end
end

--- Does a condition hold in any iteration? That needs no carry if it holds in all, or in none.
---@param condition Condition
---@return fun(runs: Condition): Condition
local function feed_flag(condition)
  if type(condition) == "boolean" then return function(runs) return condition and runs end end
  local carry = carry_condition("any", condition)
  return function() return conditions.from_bit(final(carry)) end
end

--- The number that the interpreter would have come to.
---@param reduction Reduction
---@param total Partial
---@return Number
local function result(reduction, total)
  local name, first = reduction.operator.name, reduction.first
  local was_integer, own = numbers.integer_part(first)
  local is_integer = both(was_integer, negate(total.has_float))
  if is_integer == true then return total.integer end
  if name == "least" or name == "greatest" then
    local is_kept = numbers.compare_floats("eq", total.float, first, "f64")
    local is_whole = numbers.compare_floats("eq", total.float, total.integer, "f64")
    is_integer = conditions.choose(is_kept, was_integer, both(total.has_integer, is_whole))
  end
  if total.has_integer == false then return numbers.mixed(is_integer, own, total.float) end
  return numbers.mixed(is_integer, total.integer, numbers.select_float(is_integer, total.integer, total.float, "f64"))
end

---@param first Value
---@param name string
---@return Integer
---@return Float
local function start(first, name)
  if values.kind_of(first) == "partial" then return first.integer, first.float end
  local is_integer, integer = numbers.integer_part(first)
  return integers.select(is_integer, integer or 0, IDENTITIES[name]), numbers.to_float(first, "f64")
end

--- Hands on the value with which an iteration ends.
---@param reduction Reduction
---@param last Value
---@param path Condition # on which it does
---@return fun(runs: Condition): Value # gives the value after the loop, once it is closed
function reductions.feed(reduction, last, path)
  local head, first = reduction.head, reduction.first
  if last == head then return function() return first end end
  if head.kind == "boolean" then return feed_boolean(reduction, last, both(session.scope.assumed, path)) end
  local name = reduction.operator.name or "sum"
  local integer, float = start(first, name)
  session.ir:reduce(head.integer --[[@as Node]], name, integer, last.integer)
  session.ir:reduce(head.float --[[@as Node]], name, float, last.float)
  local had_integer, had_float = feed_flag(last.has_integer), feed_flag(last.has_float)
  return function(runs)
    local parts = { had_integer(runs), had_float(runs) }
    parts[3], parts[4] = final(head.integer --[[@as Node]]), final(head.float --[[@as Node]])
    if values.kind_of(first) ~= "partial" then return result(reduction, partial(reduction, parts)) end
    if last.integer == head.integer then parts[3] = first.integer end
    parts[1], parts[2] = either(first.has_integer, parts[1]), either(first.has_float, parts[2])
    return partial(first.reduction, parts)
  end
end

return reductions
