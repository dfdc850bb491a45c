-- Random expressions of type "int", "num" (an integer or a float) and "bool".
--
-- Unless the program is exact, every number is whole, and comes with a bound on its bits that keeps it exact in
-- an f32. Then neither the precision, nor fused operations, nor the order of a sum can change a result.
local writer = require "random.writer"
local chance, one_of, pick = writer.chance, writer.one_of, writer.pick

local expressions = { STORED_BITS = 7, INDEX_BITS = 10 }

local MOST_BITS, STORED_BITS = 22, expressions.STORED_BITS
local EXTREME_INTEGERS = { "math.maxinteger", "math.mininteger", "(1 << 53)", "0x7fffffff", "6364136223846793005" }
local AWKWARD_FLOATS = { "0.1", "(-0.0)", "0.0", "1e300", "(1 / 3)", "math.huge", "5e-324", "2.5", "(2 ^ 63)" }

local number, condition

-- Brings a number within so many bits.
local function tamed(w, text, bits, most)
  if w.traits.exact or bits <= most then return text, bits end
  if chance(0.3) then return ("math.max(math.min(%s, 50), -50)"):format(text), 6 end
  return ("(%s %% %d - 30)"):format(text, pick { 61, 64 }), 6
end

local function operand(w, type, depth, most)
  local text, bits = number(w, type, depth - 1)
  return tamed(w, text, bits, most or MOST_BITS - 1)
end

-- A value that a variable or a cell may hold.
function expressions.stored(w, type, depth)
  if type == "bool" then return condition(w, depth) end
  return (operand(w, type, depth + 1, STORED_BITS))
end

local function offset_text(name, offset) return offset == 0 and name or ("%s %+d"):format(name, offset) end

-- The margin of a loop's variable is how far it keeps from the ends of its dimension.
function expressions.counter_along(w, dimension)
  return w:find(function(entry) return entry.dimension == dimension end)
end

-- An index that is within an axis, unless the program takes risks.
function expressions.index(w, axis, depth)
  if axis.length then
    if depth > 0 and chance(0.2) then return ("%s %% %d + 1"):format(operand(w, "int", depth), axis.length) end
    return tostring(math.random(axis.length))
  end
  local counter, name = expressions.counter_along(w, axis.dimension), axis.dimension
  if not counter or depth > 0 and chance(0.08) then
    if depth <= 0 or chance(0.3) then return pick { "1", "#" .. name } end
    return ("%s:%s(%s)"):format(name, pick { "wrap", "clamp" }, (operand(w, "int", depth)))
  end
  local low, high = -counter.below - axis.halo, counter.above + axis.halo
  if w.place.risky and chance(0.05) then return offset_text(counter.name, high + 1) end
  if low > high or chance(w.traits.edge_chance) then
    return ("%s:%s(%s)"):format(name, w.traits.edge or pick { "wrap", "clamp" },
      offset_text(counter.name, math.random(-2, 2)))
  end
  if depth > 0 and chance(0.15) then
    local function place() return offset_text(counter.name, math.random(low, high)) end
    return ("(%s and %s or %s)"):format((condition(w, depth - 1)), place(), place())
  end
  if chance(0.5) then return offset_text(counter.name, math.max(low, math.min(high, 0))) end
  return offset_text(counter.name, math.random(low, high))
end

function expressions.is_integer_cell(cell) return cell:find "^[iu]" ~= nil end

function expressions.load(w, type, depth)
  local field = w:find(function(entry)
    return entry.axes and (type == "num" or expressions.is_integer_cell(entry.cell))
  end)
  if not field then return nil end
  local indices = writer.joined(field.axes, function(axis) return expressions.index(w, axis, depth) end, "][")
  return ("%s[%s]"):format(field.name, indices), 8
end

local function literal(w, type)
  if w.traits.exact and chance(0.25) then return pick(type == "int" and EXTREME_INTEGERS or AWKWARD_FLOATS), 0 end
  local value = math.random(-4, 7)
  return (type == "num" and chance(0.6) and "(%d.0)" or "(%d)"):format(value), 3
end

local function variable(w, type)
  local entry = w:find(function(entry) return entry.type == type or entry.type == "int" end)
  if entry then return entry.name, entry.bits or STORED_BITS end
end

local LEAVES = { { 2, literal }, { 5, variable }, { 5, expressions.load } }

local function binary(symbols, bits_of, most, only)
  return function(w, type, depth)
    local a, a_bits = operand(w, only or type, depth, most)
    local b, b_bits = operand(w, only or type, depth, most)
    local symbol = pick(symbols)
    return (symbol:find "^math" and symbol .. "(%s, %s)" or "(%s " .. symbol .. " %s)"):format(a, b),
      bits_of(a_bits, b_bits)
  end
end

local function one_more(a, b) return math.max(a, b) + 1 end

local function division(w, type, depth)
  local a, bits = operand(w, type, depth)
  local divisor = pick { "2", "3", "-4", "7", type == "num" and "2.0" or "-1" }
  if chance(0.4) then
    divisor = (w.place.risky and chance(0.1) and "%s" or "(%s | 1)"):format((operand(w, "int", depth, 6)))
    if divisor:find "| 1%)$" == nil and type == "num" then return nil end
  end
  return pick { "(%s // %s)", "(%s %% %s)", "math.fmod(%s, %s)" }:format(a, divisor), math.max(bits, 7)
end

local function shift(w, _, depth)
  local a, bits = operand(w, "int", depth, 12)
  if w.traits.exact then return ("(%s %s %s)"):format(a, pick { "<<", ">>" }, (operand(w, "int", depth))), 0 end
  return ("((%s & 255) %s %s %% 7 - 3)"):format(a, pick { "<<", ">>" }, (operand(w, "int", depth))), math.max(bits, 11)
end

local function unary(w, type, depth)
  local a, bits = operand(w, type, depth)
  return pick { "(- %s)", "math.abs(%s)", type == "int" and "(~%s)" or "(%s * 1.0)" }:format(a), bits + 1
end

local function rounding(w, type, depth)
  local a, bits = operand(w, "num", depth)
  if chance(0.25) then return ("(math.tointeger(%s / 2) or 5)"):format(a), math.max(bits, 3) end
  if type == "num" and chance(0.3) then
    local clamped = pick { "math.min(math.max(%s, -3), %s)", "math.max(-3, math.min(%s, %s))" }
    return clamped:format(("math.floor(%s) + 1"):format(a), (operand(w, "int", 0))), MOST_BITS
  end
  if type == "int" and w.traits.exact then return nil end -- the floor of a huge float is a float
  return pick { "math.floor(%s / 4)", "math.ceil(%s * 0.5)", "(math.modf(%s / 2))" }:format(a), bits
end

local function choice(w, type, depth)
  local a, a_bits = operand(w, type, depth)
  local b, b_bits = operand(w, type, depth)
  if chance(0.1) then return ("(second(%s, %s))"):format(a, b), b_bits end
  return ("(%s and %s or %s)"):format(condition(w, depth - 1), a, b), math.max(a_bits, b_bits)
end

local function optional(w, type, depth)
  local entry = w:find(function(entry) return entry.type == "optional" end)
  if entry then return ("(%s or %s)"):format(entry.name, expressions.stored(w, type, depth - 1)), STORED_BITS end
end

local function lookup(w, type, depth)
  local key = operand(w, "int", depth)
  if chance(0.3) then return ("(ramp[%s] or -1)"):format(key), 5 end
  return pick { "(%s[%s %% 5 + 1])", "(%s[%s] or 2)" }:format(type == "int" and "primes" or "weights", key), 4
end

local function call(w, type, depth)
  local callee = w:find(function(entry)
    return entry.gives and (entry.gives == type or entry.gives == "int")
      and (entry.is_pure or entry.level == w.place.level and not w.place.is_pure)
  end)
  if not callee then return nil end
  local arguments = writer.joined(callee.takes, function(taken) return expressions.stored(w, taken, depth - 2) end)
  return ("(%s(%s))"):format(callee.name, arguments), STORED_BITS
end

local function inexact(w, type, depth)
  if type ~= "num" then return nil end
  local a, b = operand(w, type, depth, 7), operand(w, type, depth)
  if not w.traits.exact then return pick { "(%s ^ 2)", "(%s ^ 3)", "math.sqrt(%s ^ 2)" }:format(a), 21 end
  local forms = { "(%s / %s)", "(%s // (%s + 0.0))", "(%s %% (%s * 1.0))", "math.sqrt(%s)", "(%s ^ 2)",
    "weft.math.fma(%s, %s, 0.1)", "weft.math.round(%s)", "select(2, math.modf(%s))" }
  if w.traits.shares_libm and chance(0.3) then
    forms = { "math.exp(%s)", "math.log(%s)", "math.sin(%s)", "math.atan(%s, %s)", "(%s ^ %s)", "weft.math.erf(%s)" }
  end
  return pick(forms):format(a, b), 0
end

local NUMBERS = {
  { 10, binary({ "+", "-" }, one_more) },
  { 5, binary({ "*" }, function(a, b) return a + b end, 10) },
  { 3, binary({ "math.min", "math.max" }, math.max) },
  { 1, binary({ "&", "|", "~" }, one_more, nil, "int") },
  { 2, division }, { 0.5, shift }, { 2, unary }, { 1.5, rounding }, { 3, choice }, { 1, optional }, { 0.7, lookup },
  { 4, call }, { 3, inexact },
}

function number(w, type, depth)
  if depth <= 0 or chance(0.2) then return one_of(LEAVES, w, type, depth) end
  return one_of(NUMBERS, w, type, depth)
end

local function comparison(w, depth)
  local type = pick { "int", "num" }
  local a, b = operand(w, type, depth), operand(w, type, chance(0.5) and 0 or depth)
  return ("(%s %s %s)"):format(a, pick { "<", "<=", ">", ">=", "<", ">", "==", "~=" }, b)
end

local function position(w)
  local counter = w:find(function(entry) return entry.dimension end)
  if not counter then return nil end
  return pick { "(%s > 1)", "(%s == 1)", "(%s < #%s)", "(%s >= #%s - 1)", "(%s %% 2 == 0)" }
    :format(counter.name, counter.dimension)
end

local function flag(w)
  local entry = w:find(function(entry) return entry.type == "bool" or entry.type == "optional" end)
  return entry and (entry.type == "bool" and "%s" or "(%s ~= nil)"):format(entry.name)
end

local function logic(w, depth)
  if depth <= 0 then return nil end
  return pick { "(%s and %s)", "(%s or %s)", "(not %s)", "(%s == %s)", "(%s and not %s)" }
    :format(condition(w, depth - 1), condition(w, depth - 1))
end

local function kind_test(w, depth) return ('(math.type(%s) == "float")'):format((operand(w, "num", depth))) end

function condition(w, depth)
  return (one_of({ { 6, comparison }, { 2, position }, { 2, flag }, { 3, logic }, { 0.3, kind_test } }, w, depth))
end

expressions.condition = condition

-- A weighted sum of neighbours, as fusion likes them.
function expressions.stencil(w)
  local terms = {}
  for n = 1, math.random(5) do
    local weight = w.traits.exact and pick { "0.1 * ", "0.3 * ", "", "gain * " } or pick { "", "", "2 * ", "gain * " }
    terms[n] = weight .. expressions.load(w, "num", 0)
  end
  return (tamed(w, "(" .. table.concat(terms, pick { " + ", " - " }) .. ")", MOST_BITS, STORED_BITS))
end

return expressions
