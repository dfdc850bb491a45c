-- Lua's integer operations, in the IR's.
--
-- Each result carries bounds where they are easy to know. They show when an integer is exact as a float, and when
-- the count of a loop cannot overflow, so that common code needs none of the care that the extremes do.
local conditions = require "weft.evaluator.conditions"
local session = require "weft.evaluator.session"

local max, min = math.max, math.min

---@alias Integer integer|Node

local integers = {}

local SMALL, HUGE = 2.0 ^ 52, 2.0 ^ 63

---@param a any
---@return number low
---@return number high
local function bounds(a)
  if type(a) == "table" then return a.low or -HUGE, a.high or HUGE end
  if -SMALL <= a and a <= SMALL then return a + 0.0, a + 0.0 end
  return a > 0 and SMALL or -HUGE, a > 0 and HUGE or -SMALL
end
integers.bounds = bounds

--- Records what is true of a value wherever it is used.
---@param a any
---@param low number
---@param high number
---@return Integer
local function bounded(a, low, high)
  if type(a) == "table" then
    if low >= -SMALL then a.low = max(low, a.low or low) end
    if high <= SMALL then a.high = min(high, a.high or high) end
  end
  return a
end
integers.bounded = bounded

--- The same for an operation that may wrap round.
---@param a Integer
---@param low number
---@param high number
---@return Integer
local function bounded_unless_large(a, low, high)
  if low >= -SMALL and high <= SMALL then return bounded(a, low, high) end
  return a
end

--- Is it, for certain, far from overflow and exact as a float?
---@param a Integer
---@return boolean
local function is_small(a)
  local low, high = bounds(a)
  return low > -SMALL and high < SMALL
end
integers.is_small = is_small

---@param op string
---@param ... Operand
---@return any
local function pure(op, ...) return session.ir:pure(op, "i64", ...) end

---@alias IntegerOperation fun(a: Integer, b: Integer): Integer

---@type IntegerOperation
function integers.add(a, b)
  if b == 0 then return a end
  if a == 0 then return b end
  local a_low, a_high = bounds(a)
  local b_low, b_high = bounds(b)
  return bounded_unless_large(pure("add", a, b), a_low + b_low, a_high + b_high)
end

---@type IntegerOperation
function integers.sub(a, b)
  if b == 0 then return a end
  local a_low, a_high = bounds(a)
  local b_low, b_high = bounds(b)
  return bounded_unless_large(pure("sub", a, b), a_low - b_high, a_high - b_low)
end

---@type IntegerOperation
function integers.mul(a, b)
  if b == 1 then return a end
  local a_low, a_high = bounds(a)
  local b_low, b_high = bounds(b)
  local p, q, r, s = a_low * b_low, a_low * b_high, a_high * b_low, a_high * b_high
  return bounded_unless_large(pure("mul", a, b), min(p, q, r, s), max(p, q, r, s))
end

--- The caller checks the divisor, here and in `mod`.
---@type IntegerOperation
function integers.idiv(a, b)
  if bounds(b) <= 0 then return pure("idiv", a, b) end
  local low, high = bounds(a)
  return bounded(pure("idiv", a, b), min(low, 0), max(high, 0))
end

---@type IntegerOperation
function integers.mod(a, b)
  local low, high = bounds(b)
  if low <= 0 then return pure("imod", a, b) end
  return bounded(pure("imod", a, b), 0, high - 1)
end

--- `b` is positive.
---@type IntegerOperation
function integers.wrap(a, b)
  local _, high = bounds(b)
  return bounded(pure("wrap", a, b), 0, high)
end

---@type IntegerOperation
function integers.min(a, b)
  local a_low, a_high = bounds(a)
  local b_low, b_high = bounds(b)
  if a_high <= b_low then return a end
  if b_high <= a_low then return b end
  return bounded(pure("min", a, b), min(a_low, b_low), min(a_high, b_high))
end

---@type IntegerOperation
function integers.max(a, b)
  local a_low, a_high = bounds(a)
  local b_low, b_high = bounds(b)
  if a_low >= b_high then return a end
  if b_low >= a_high then return b end
  return bounded(pure("max", a, b), max(a_low, b_low), max(a_high, b_high))
end

---@param a Integer
---@return Integer
function integers.abs(a)
  local low, high = bounds(a)
  return bounded_unless_large(pure("abs", a), 0, max(-low, high))
end

---@param condition Condition
---@param yes Integer
---@param no Integer
---@return Integer
local function select(condition, yes, no)
  local yes_low, yes_high = bounds(yes)
  local no_low, no_high = bounds(no)
  return bounded(pure("select", conditions.to_bit(condition), yes, no), min(yes_low, no_low), max(yes_high, no_high))
end
integers.select = select

---@param op "lt"|"le"|"eq"|"ult"
---@param a Integer
---@param b Integer
---@return Condition
local function compare(op, a, b)
  if op ~= "ult" then
    local a_low, a_high = bounds(a)
    local b_low, b_high = bounds(b)
    if a_high < b_low or op == "le" and a_high == b_low then return op ~= "eq" end
    if a_low > b_high or op == "lt" and a_low == b_high then return false end
  end
  return conditions.from_bit(pure(op, a, b))
end
integers.compare = compare

---@type IntegerOperation
function integers.band(a, b)
  local low, high = bounds(b)
  if low < 0 then return pure("and", a, b) end
  return bounded(pure("and", a, b), 0, high)
end

---@type IntegerOperation
function integers.bor(a, b) return pure("or", a, b) end

---@type IntegerOperation
function integers.bxor(a, b) return pure("xor", a, b) end

--- A negative amount shifts the other way, and 64 or more leaves nothing.
---@param op string
---@param opposite string
---@param a Integer
---@param amount Integer
---@return Integer
local function shift(op, opposite, a, amount)
  local back = integers.sub(0, amount)
  local shifted = select(compare("le", 0, amount), pure(op, a, amount), pure(opposite, a, back))
  return select(conditions.both(compare("lt", -64, amount), compare("lt", amount, 64)), shifted, 0)
end

---@type IntegerOperation
function integers.shl(a, b) return shift("shl", "shr", a, b) end

---@type IntegerOperation
function integers.shr(a, b) return shift("shr", "shl", a, b) end

--- Both are taken as unsigned.
---@type IntegerOperation
local function divide_unsigned(a, b)
  if b == 1 then return a end
  local half = select(compare("lt", b, 0), 0, pure("idiv", pure("shr", a, 1), b))
  local nearly = pure("shl", half, 1)
  return pure("add", nearly, select(compare("ult", pure("sub", a, pure("mul", nearly, b)), b), 0, 1))
end

--- The rounds of `for i = first, limit, step`, or the largest integer if there are more.
---@param first Integer
---@param limit Integer
---@param step Integer # not zero
---@return Integer
function integers.rounds(first, limit, step)
  if first == 1 and step == 1 then return integers.max(limit, 0) end
  local rising = compare("lt", 0, step)
  local low, high, stride = select(rising, first, limit), select(rising, limit, first), integers.abs(step)
  local distance = integers.sub(high, low)
  if is_small(low) and is_small(high) and is_small(step) then
    return integers.max(integers.add(integers.idiv(distance, stride), 1), 0)
  end
  if stride == 1 and is_small(low) and bounds(low) > 0 then
    local before = integers.sub(low, 1)
    return bounded(integers.sub(integers.max(high, before), before), 0, HUGE)
  end
  local later = divide_unsigned(distance, stride)
  local rounds = select(compare("ult", later, math.maxinteger), pure("add", later, 1), math.maxinteger)
  return bounded(select(compare("le", low, high), rounds, 0), 0, HUGE)
end

return integers
