-- weft.math: Lua's library, and what C's adds to it. The evaluator knows the C functions by their identity, and
-- inlines the others.
local libm = require "weft.core".libm
local abs, copysign, huge = math.abs, libm.copysign, math.huge

local extended = {}

-- Lua 5.4's meaning holds where it has one, so floor gives an integer. What Lua keeps from 5.3 gives way.
for name, value in pairs(libm) do extended[name] = value end
for name in ([[abs acos asin atan ceil cos deg exp floor fmod huge log max maxinteger min mininteger modf pi rad
  sin sqrt tan tointeger type ult]]):gmatch "%S+" do
  extended[name] = math[name]
end

extended.nearbyint = libm.rint

---@type fun(v: number): boolean
function extended.isnan(v) return v ~= v end

---@type fun(v: number): boolean
function extended.isinf(v) return abs(v) == huge end

---@type fun(v: number): boolean
function extended.isfinite(v) return abs(v) < huge end

---@type fun(v: number): boolean
function extended.signbit(v) return copysign(1, v) < 0 end

---@type fun(v: number): number
function extended.fabs(v) return abs(v * 1.0) end

---@type fun(a: number, b: number): number
function extended.fmin(a, b) return ((b < a or a ~= a) and b or a) * 1.0 end

---@type fun(a: number, b: number): number
function extended.fmax(a, b) return ((a < b or a ~= a) and b or a) * 1.0 end

---@type fun(a: number, b: number): number
function extended.fdim(a, b) return a <= b and 0.0 or a * 1.0 - b end

--- In three steps, since the power of two alone may be out of range when the result is not.
---@type fun(v: number, exponent: integer): number
function extended.ldexp(v, exponent)
  if v == 0 or abs(v) == huge then return v * 1.0 end
  local third = exponent // 3
  return v * 2 ^ third * 2 ^ third * 2 ^ (exponent - 2 * third)
end

extended.scalbn = extended.ldexp

return extended
