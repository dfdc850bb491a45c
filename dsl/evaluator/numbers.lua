-- Lua's arithmetic on numbers that may be known, or integers, or floats, or either of the two by the path taken.
--
-- Nothing here branches on the kind of a number. One of mixed kind holds its value as a float even while it is an
-- integer, so float arithmetic on it is plain float arithmetic, and the rest is dead code unless somebody asks.
local conditions = require "weft.evaluator.conditions"
local emit = require "weft.evaluator.emit"
local integers = require "weft.evaluator.integers"
local session = require "weft.evaluator.session"

local both, choose, either, negate = conditions.both, conditions.choose, conditions.either, conditions.negate
local math_type = math.type

---@class Mixed
---@field kind "mixed"
---@field is_integer Branch
---@field integer Integer # unspecified while it is a float
---@field float Float
---@field is_rounded boolean? # it is a float only if math.floor or its kin met a number too large for an integer
---@field otherwise Float? # equal to `float` while it is a float, and cheaper

---@alias Float number|Node
---@alias Number number|Node|Mixed

local numbers = {}

local TWO_TO_63 = 2.0 ^ 63
local NO_INTEGER = "number has no integer representation"

---@type table<string, fun(a: any, b: any): any>
local KNOWN = {
  add = function(a, b) return a + b end,
  sub = function(a, b) return a - b end,
  mul = function(a, b) return a * b end,
  div = function(a, b) return a / b end,
  mod = function(a, b) return a % b end,
  pow = function(a, b) return a ^ b end,
  idiv = function(a, b) return a // b end,
  lt = function(a, b) return a < b end,
  le = function(a, b) return a <= b end,
  eq = function(a, b) return a == b end,
  min = math.min,
  max = math.max,
}
numbers.KNOWN = KNOWN

local BITWISE = { band = true, bor = true, bxor = true, shl = true, shr = true }
local BY_ZERO = { idiv = "attempt to perform 'n//0'", mod = "attempt to perform 'n%%0'" }

--- Are they the same value, down to the kind of a number and the sign of a zero?
---@param a any
---@param b any
---@return boolean
function numbers.same(a, b)
  if a ~= b then return a ~= a and b ~= b end
  return type(a) ~= "number" or math_type(a) == math_type(b) and (a ~= 0 or 1 / a == 1 / b)
end

---@param a any
---@return Condition is_integer
---@return any integer # nil if it never is one
local function integer_part(a)
  local kind = type(a) == "table" and a.kind or math_type(a)
  if kind == "integer" then return true, a end
  if kind == "float" then return false, nil end
  return a.is_integer, a.integer
end
numbers.integer_part = integer_part

---@param a any
---@param float IrType? # by default, that of the current scope
---@return Float
local function to_float(a, float)
  if type(a) == "number" then return a * 1.0 end
  if a.kind == "mixed" then return to_float(a.float, float) end
  float = float or session.scope.float
  return a.type == float and a or session.ir:pure("convert", float, a)
end
numbers.to_float = to_float

--- Its value if it is not an integer.
---@param a any
---@return Number
local function if_float(a) return type(a) == "table" and a.kind == "mixed" and (a.otherwise or a.float) or a end

---@param is_integer Condition
---@param integer Integer?
---@param float Float
---@return Number
local function mixed(is_integer, integer, float)
  is_integer = conditions.compact(is_integer)
  if integer == nil or is_integer == false then return float end
  if is_integer == true then return integer end
  return { kind = "mixed", is_integer = is_integer, integer = integer, float = float }
end
numbers.mixed = mixed

---@param a any
---@return boolean
local function is_integral(a) return integer_part(a) == true or type(a) == "table" and a.is_rounded or false end

--- Notes that a result is an integer but for overflow, if its operands are.
---@param result any
---@param a Number
---@param b Number
---@param otherwise Number?
---@return Number
local function derived(result, a, b, otherwise)
  if type(result) == "table" and result.kind == "mixed" then
    result.is_rounded, result.otherwise = is_integral(a) and is_integral(b), otherwise
  end
  return result
end
numbers.derived = derived

--- Applies an operation of the IR to floats of the current scope's type.
---@param op string
---@param a Number
---@param b Number?
---@param c Number?
---@return any
local function apply(op, a, b, c)
  return session.ir:pure(op, session.scope.float, to_float(a), b and to_float(b), c and to_float(c))
end
numbers.apply = apply

---@param condition Condition
---@param yes Number
---@param no Number
---@param float IrType?
---@return Float
local function select_float(condition, yes, no, float)
  float = float or session.scope.float
  return session.ir:pure("select", float, conditions.to_bit(condition), to_float(yes, float), to_float(no, float))
end
numbers.select_float = select_float

---@param op string
---@param a Number
---@param b Number
---@param float IrType?
---@return Condition
local function compare_floats(op, a, b, float)
  float = float or session.scope.float
  return conditions.from_bit(session.ir:pure(op, float, to_float(a, float), to_float(b, float)))
end
numbers.compare_floats = compare_floats

---@param a Float
---@return Integer # unspecified unless it fits
local function truncate(a)
  if type(a) == "number" then return math.tointeger(a) or 0 end
  return session.ir:pure("convert", "i64", a)
end

---@param a Float
---@param float IrType?
---@return Condition
local function fits_integer(a, float)
  return both(compare_floats("le", -TWO_TO_63, a, float), compare_floats("lt", a, TWO_TO_63, float))
end

--- A float without a fraction becomes an integer if it fits, as the result of math.floor does.
---@param whole Float
---@return Number
function numbers.from_whole(whole)
  return derived(mixed(fits_integer(whole), truncate(whole), apply("add", whole, 0.0)), 0, 0) -- 0 has no sign
end

---@param a any
---@return Condition is_whole
---@return Integer value # if so
function numbers.as_integer(a)
  if type(a) == "number" then return math.tointeger(a) ~= nil, math.tointeger(a) or 0 end
  if a.kind == "integer" then return true, a end
  if a.kind == "mixed" then
    local is_whole, value = numbers.as_integer(a.float)
    return either(a.is_integer, is_whole), integers.select(a.is_integer, a.integer, value)
  end
  -- Not by converting it and back: out of range, a C compiler may take that for rounding.
  local is_whole = compare_floats("eq", session.ir:pure("floor", a.type, a), a, a.type)
  return both(fits_integer(a, a.type), is_whole), truncate(a)
end

--- A rounded number that has overflowed is an error here, even if it has since been brought back into range. That
--- keeps float arithmetic out of every index that comes from math.floor.
---@param a any
---@param complaint string? # with a %g for the number
---@return Integer
local function to_integer(a, complaint)
  if math_type(a) == "integer" or type(a) == "table" and a.kind == "integer" then return a end
  if is_integral(a) then
    emit.require(a.is_integer, "an integer is needed here, but the float that was rounded is NaN or too large")
    return a.integer
  end
  local is_whole, value = numbers.as_integer(a)
  emit.require(is_whole, complaint or NO_INTEGER .. ": %g", to_float(a, "f64"))
  return value
end
numbers.to_integer = to_integer

---@param op string
---@param a Number
---@param b Number
---@return Float
local function float_arithmetic(op, a, b)
  if op == "idiv" then return apply("floor", apply("div", a, b)) end
  if op == "pow" and type(b) == "table" and session.specialisation.exact then
    return select_float(compare_floats("eq", b, 2), apply("mul", a, a), apply("pow", a, b)) -- as Lua does
  end
  if op ~= "mod" then return apply(op, a, b) end
  local rest = apply("fmod", a, b)
  local over = both(compare_floats("lt", b, 0), compare_floats("lt", 0, rest))
  local under = both(compare_floats("lt", 0, b), compare_floats("lt", rest, 0))
  return select_float(either(over, under), apply("add", rest, b), rest)
end

--- The result of an operation that keeps integers as integers, given its result for each kind.
---@param is_integer Condition
---@param integer Integer
---@param float Float # computed from floats even if the operands are integers
---@return Number
local function by_kind(is_integer, integer, float)
  return mixed(is_integer, integer, select_float(is_integer, integer, float))
end
numbers.by_kind = by_kind

--- Would float arithmetic on these integers give just the float of the integer result?
---@param op string
---@param a any
---@param b any
---@param result any
---@return boolean
local function floats_agree(op, a, b, result)
  if type(a) == "number" and type(b) == "number" then return numbers.same(KNOWN[op](a * 1.0, b * 1.0), result * 1.0) end
  if not (integers.is_small(a) and integers.is_small(b) and integers.is_small(result)) then return false end
  local a_low, b_low = integers.bounds(a), (integers.bounds(b))
  return op == "add" or op == "sub" or op == "mul" and (a_low > 0 or b_low > 0 or a_low == 0 and b_low == 0)
end

---@param op string # the name of its metamethod, without the underscores
---@param a Number
---@param b Number
---@return Number
function numbers.arithmetic(op, a, b)
  if BITWISE[op] then return integers[op](to_integer(a), to_integer(b)) end
  local a_is_integer, i = integer_part(a)
  local b_is_integer, j = integer_part(b)
  local are_integers = op ~= "div" and op ~= "pow" and conditions.settle(both(a_is_integer, b_is_integer))
  if are_integers and BY_ZERO[op] then
    emit.require(negate(both(are_integers, integers.compare("eq", j, 0))), BY_ZERO[op])
    if j == 0 then are_integers = false end
  end

  if type(a) == "number" and type(b) == "number" then return KNOWN[op](a, b) end
  if not are_integers then return float_arithmetic(op, a, b) end
  local integer = integers[op](i, j)
  if are_integers == true then return integer end
  local float = float_arithmetic(op, a, b)
  local result = (floats_agree(op, i, j, integer) and mixed or by_kind)(are_integers, integer, float)
  return derived(result, a, b, (a == i or b == j) and float_arithmetic(op, if_float(a), if_float(b)) or nil)
end

---@param a Number
---@return Number
function numbers.negate(a)
  if type(a) == "number" then return -a end
  local is_integer, i = integer_part(a)
  if is_integer == true then return integers.sub(0, i) end
  if is_integer == false then return apply("neg", a) end
  return derived(by_kind(is_integer, integers.sub(0, i), apply("neg", a)), a, a)
end

--- Rounding an integer to a float keeps its order with any float that it does not round to.
---@param op string
---@param a Number
---@param b Number
---@param float any # whichever of the two is the float
---@return Condition
local function compare_across_kinds(op, a, b, float)
  local i, j = a == float and truncate(float) or a, b == float and truncate(float) or b
  local too_large = op ~= "eq" and b == float
  local if_tied = choose(compare_floats("lt", float, TWO_TO_63, "f64"), integers.compare(op, i, j), too_large)
  return choose(compare_floats("eq", a, b, "f64"), if_tied, compare_floats(op, a, b, "f64"))
end

--- The same, with the work done on the integer, for when that is outside a parallel loop: it lies between two
--- neighbouring floats, or is one.
---@param op string
---@param a Number
---@param b Number
---@param integer Integer # whichever of the two it is
---@return Condition
local function compare_with_neighbours(op, a, b, integer)
  local near = to_float(integer)
  local low = select_float(compare_across_kinds("lt", integer, near, near), apply("nextafter", near, -math.huge), near)
  local high = select_float(compare_across_kinds("lt", near, integer, near), apply("nextafter", near, math.huge), near)
  if op == "eq" then return both(compare_floats(op, low, high), compare_floats(op, a, b)) end
  if a == integer then return compare_floats(op, op == "lt" and low or high, b) end
  return compare_floats(op, a, op == "lt" and high or low)
end

---@param integer Integer?
---@param float IrType
---@return boolean
local function is_exact_as(integer, float)
  if integer == nil then return true end
  local low, high = integers.bounds(integer)
  return math.max(-low, high) < (float == "f32" and 2 ^ 24 or 2 ^ 52)
end

--- Gives a float type in which the two compare as they should, if there is one.
---@param a Number
---@param b Number
---@return IrType?
local function type_for_comparing(a, b)
  local _, i = integer_part(a)
  local _, j = integer_part(b)
  local float = session.scope.float
  if is_exact_as(i, float) and is_exact_as(j, float) then return float end
  local known = type(a) == "number" and a or type(b) == "number" and b
  if known and -2 ^ 24 < known and known < 2 ^ 24 then return float end
  local has_lost_bits = float == "f32" and (i ~= nil and i ~= a or j ~= nil and j ~= b)
  local is_small = a == i and is_exact_as(i, "f64") or b == j and is_exact_as(j, "f64")
  if (is_small or is_exact_as(i, "f64") and is_exact_as(j, "f64")) and not has_lost_bits then return "f64" end
end

---@param value any
---@return boolean
local function varies_in_parallel(value)
  local outermost = session.scope.outermost
  return outermost ~= nil and type(value) == "table" and value.depth >= outermost.depth
end

---@param op "lt"|"le"|"eq"
---@param a any
---@param b any
---@return Condition
local function compare(op, a, b)
  if type(a) == "number" and type(b) == "number" then return KNOWN[op](a, b) end
  local a_is_integer, i = integer_part(a)
  local b_is_integer, j = integer_part(b)
  if a_is_integer == true and b_is_integer == true then return integers.compare(op, i, j) end
  local float = type_for_comparing(a, b)
  if float == session.scope.float then return compare_floats(op, a, b) end
  local integer, other = a == i and not j and a or b == j and not i and b, a == i and b or a
  if type(integer) == "table" and varies_in_parallel(other) and not varies_in_parallel(integer) then
    return compare_with_neighbours(op, a, b, integer)
  end
  if float then return compare_floats(op, a, b, float) end

  local result
  if type(a_is_integer) == "table" then
    result = choose(a_is_integer, compare(op, i, b), compare(op, if_float(a), b))
  elseif type(b_is_integer) == "table" then
    result = choose(b_is_integer, compare(op, a, j), compare(op, a, if_float(b)))
  else
    result = compare_across_kinds(op, a, b, a_is_integer and b or a)
  end
  return conditions.from_bit(conditions.to_bit(result))
end
numbers.compare = compare

--- As math.min or math.max of two numbers: the first, unless the second beats it.
---@param op "min"|"max"
---@param a Number
---@param b Number
---@return Number
function numbers.extreme(op, a, b)
  if type(a) == "number" and type(b) == "number" then return KNOWN[op](a, b) end
  local a_is_integer, i = integer_part(a)
  local b_is_integer, j = integer_part(b)
  if a_is_integer == true and b_is_integer == true then return integers[op](i, j) end
  if not (i or j) then return apply(op, a, b) end
  local function beats(second, first)
    if op == "min" then return compare("lt", second, first) end
    return compare("lt", first, second)
  end
  if b == j and is_integral(a) then -- an index being clamped
    local is_integer = either(a_is_integer, beats(b, if_float(a)))
    local result = mixed(is_integer, integers.select(a_is_integer, integers[op](i, j), j), apply(op, a, b))
    return derived(result, a, b, if_float(a))
  end
  if a == i and is_integral(b) then
    local is_integer = either(b_is_integer, negate(beats(if_float(b), a)))
    local result = mixed(is_integer, integers.select(b_is_integer, integers[op](i, j), i), apply(op, a, b))
    return derived(result, a, b, if_float(b))
  end
  local beaten = beats(b, a)
  local integer = i and j and integers.select(beaten, j, i) or i or j
  return derived(mixed(choose(beaten, b_is_integer, a_is_integer), integer, apply(op, a, b)), a, b)
end

--- The last integer that a loop up, or down, to `limit` may reach.
---@param limit Number
---@param rising Condition
---@return Integer
---@return Condition runs # false if every integer is beyond the limit
function numbers.integer_limit(limit, rising)
  local is_integer, integer = integer_part(limit)
  if is_integer == true then return integer, true end
  local ir, float = session.ir, to_float(limit, "f64")
  local whole = select_float(rising, ir:pure("floor", "f64", float), ir:pure("ceil", "f64", float), "f64")
  local fits, value = numbers.as_integer(whole)
  local is_high = compare_floats("lt", 0, float, "f64")
  value = integers.select(fits, value, integers.select(is_high, math.maxinteger, math.mininteger))
  local runs = either(either(is_integer, fits), choose(is_high, rising, negate(rising)))
  return integer and integers.select(is_integer, integer, value) or value, runs
end

return numbers
