-- Lua's math library, and what weft.math adds to it, in kernels.
local builtins = require "weft.evaluator.builtins"
local conditions = require "weft.evaluator.conditions"
local emit = require "weft.evaluator.emit"
local integers = require "weft.evaluator.integers"
local numbers = require "weft.evaluator.numbers"
local operations = require "weft.evaluator.operations"
local reductions = require "weft.evaluator.reductions"
local session = require "weft.evaluator.session"
local values = require "weft.evaluator.values"
local weft = require "weft"

local apply, both, compare = numbers.apply, conditions.both, numbers.compare
local integer_part, select_float = numbers.integer_part, numbers.select_float

--- Defines a function whose arguments must be numbers.
---@param library table
---@param name string
---@param required integer
---@param run function
---@param optional integer?
local function define(library, name, required, run, optional)
  builtins.standard(library[name], {
    folds = true,
    run = function(...)
      local arguments = { ... }
      for position = 1, required + (optional or 0) do
        local argument = arguments[position]
        if not values.is_number(argument) and (position <= required or argument ~= nil) then
          builtins.bad_argument(name, position, "number", argument)
        end
      end
      return run(table.unpack(arguments, 1, required + (optional or 0)))
    end,
  })
end

---@param library table
---@param arity integer
---@param names string # each is that of an operation of the IR too
local function define_floats(library, arity, names)
  for name in names:gmatch "%w+" do
    define(library, name, arity, function(...) return apply(name, ...) end)
  end
end

define_floats(math, 1, "sqrt exp sin cos tan asin acos cosh sinh tanh log10")
define_floats(math, 2, "pow")
define_floats(weft.math, 1, "rsqrt erf erfc expm1 log1p exp2 log2 log10 cbrt sinh cosh tanh asinh acosh atanh")
define_floats(weft.math, 1, "tgamma lgamma trunc round rint logb")
define_floats(weft.math, 2, "hypot pow atan2 remainder copysign nextafter")
define_floats(weft.math, 3, "fma")

define(math, "deg", 1, function(a) return apply("mul", a, 180 / math.pi) end)
define(math, "rad", 1, function(a) return apply("mul", a, math.pi / 180) end)

define(math, "atan", 1, function(y, x)
  if x == nil and not session.specialisation.exact then return apply("atan", y) end
  return apply("atan2", y, x or 1)
end, 1)

define(math, "log", 1, function(a, base)
  if base == nil then return apply("log", a) end
  local general = apply("div", apply("log", a), apply("log", base))
  local unless_two = select_float(compare("eq", base, 10), apply("log10", a), general)
  return select_float(compare("eq", base, 2), apply("log2", a), unless_two)
end, 1)

define(math, "abs", 1, function(a)
  local is_integer, integer = integer_part(a)
  if is_integer == true then return integers.abs(integer) end
  if is_integer == false then return apply("abs", a) end
  if integers.is_small(integer) then return numbers.mixed(is_integer, integers.abs(integer), apply("abs", a)) end
  return numbers.by_kind(is_integer, integers.abs(integer), apply("abs", a))
end)

--- An integer stays as it is, and a float becomes one if it fits.
---@param op "floor"|"ceil"|"trunc"
---@param a Number
---@return Number
local function round(op, a)
  local is_integer, integer = integer_part(a)
  if is_integer == true then return integer end
  local rounded = numbers.from_whole(apply(op, a))
  return is_integer and values.join(is_integer, integer, rounded) or rounded
end

define(math, "floor", 1, function(a) return round("floor", a) end)
define(math, "ceil", 1, function(a) return round("ceil", a) end)

define(math, "modf", 1, function(a)
  local whole = apply("trunc", a)
  return round("trunc", a), select_float(compare("eq", numbers.to_float(a), whole), 0.0, apply("sub", a, whole))
end)

define(math, "fmod", 2, function(a, b)
  local a_is_integer, i = integer_part(a)
  local b_is_integer, j = integer_part(b)
  local are_integers = both(a_is_integer, b_is_integer)
  if not are_integers then return apply("fmod", a, b) end
  emit.require(conditions.negate(both(are_integers, integers.compare("eq", j, 0))), "bad argument #2 to 'fmod' (zero)")
  local rest = session.ir:pure("imod", "i64", i, j)
  local signs_differ = integers.compare("lt", integers.bxor(i, j), 0)
  rest = integers.select(conditions.choose(integers.compare("eq", rest, 0), false, signs_differ), integers.sub(rest, j),
    rest)
  return numbers.by_kind(are_integers, rest, apply("fmod", a, b))
end)

define(math, "ult", 2, function(a, b) return integers.compare("ult", numbers.to_integer(a), numbers.to_integer(b)) end)

--- Lua compares with `<`, so tables with a metamethod will do, such as dual numbers.
---@param name "min"|"max"
---@param best Value
---@param other Value
---@return Value
local function extreme(name, best, other)
  if values.is_number(best) and values.is_number(other) then return numbers.extreme(name, best, other) end
  local is_reduced = values.kind_of(best) == "partial" or values.kind_of(other) == "partial"
  if is_reduced then return reductions.combine(name, best, other) end
  if name == "min" then return values.join(operations.order("lt", other, best), other, best) end
  return values.join(operations.order("lt", best, other), other, best)
end

for _, name in ipairs { "min", "max" } do
  builtins.standard(math[name], {
    folds = true,
    run = function(...)
      local arguments, best = table.pack(...), ...
      for position = 1, arguments.n do
        local argument = arguments[position]
        local lua_type = values.kinds[values.kind_of(argument)].type
        local is_ordered = lua_type == "number" or lua_type == "table"
        if not is_ordered then builtins.bad_argument(name, position, "number", argument) end
        if position > 1 then best = extreme(name, best, argument) end
      end
      return best
    end,
  })
end

builtins.standard(math.tointeger, {
  folds = true,
  run = function(a)
    if operations.noun(a) ~= "number" then return nil end
    if a.is_rounded and session.frame.proto.internal then return numbers.to_integer(a) end -- an index for a range
    local is_whole, integer = numbers.as_integer(a)
    return values.join(is_whole, integer, nil)
  end,
})

builtins.standard(math.type, {
  folds = true,
  run = function(a)
    if operations.noun(a) ~= "number" then return nil end
    return values.join(integer_part(a), "integer", "float")
  end,
})
