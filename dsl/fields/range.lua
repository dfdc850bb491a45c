-- Ranges of indices, which may depend on the size of a dimension.
--
-- The interpreter runs this file, and the evaluator inlines it like any helper of a kernel, so the numbers here
-- may be run-time values. The evaluator gives its own meaning to `size_of`, `raise` and `range.wrap_offset`.
local core = require "weft.core"
local raise, size_of = core.raise, core.size_of
local ceil, floor, max, min, tointeger = math.ceil, math.floor, math.max, math.min, math.tointeger
local getmetatable, setmetatable, type = getmetatable, setmetatable, type

--- A range never changes once it is made.
---@class Range
---@field dimension string|false # the name of the dimension on whose size it depends
---@field first integer
---@field step integer
---@field length integer # it has max(0, length + the size of its dimension) indices
---@field last integer
---@operator len: integer
local methods = {}

local LONGEST <const> = 1 << 62

local Range = core.Range
local range = { metatable = Range }

---@return Range
local function new(dimension, first, step, length)
  return setmetatable({ dimension = dimension or false, first = first, step = step, length = length }, Range)
end

---@param value any
---@param complaint string
---@return integer
local function integer(value, complaint) return type(value) == "number" and tointeger(value) or raise(complaint) end

---@param r any
local function check_receiver(r)
  if type(r) ~= "table" then raise "the methods of a range take a colon, as in x:inner(1)" end
end

---@param r Range
---@return integer
local function count(r) return max(0, r.dimension and size_of(r.dimension) + r.length or r.length) end

---@param r Range
---@return integer
local function last(r) return r.first + (count(r) - 1) * r.step end

---@param name string
---@return Range
function range.dimension(name) return new(name, 1, 1, 0) end

--- The indices of a numeric `for`.
---@param first integer
---@param limit number
---@param step integer?
---@return Range
function range.between(first, limit, step)
  first = integer(first, "the first index of a range must be an integer")
  step = integer(step or 1, "the step of a range must be an integer")
  if step == 0 then raise "the step of a range is zero" end
  if type(limit) ~= "number" then raise "the last index of a range must be a number" end
  limit = integer(step > 0 and floor(limit) or ceil(limit), "the last index of a range must fit an integer")
  local distance = limit - first
  if (distance < 0) ~= (limit < first) or distance >= LONGEST or distance <= -LONGEST then
    raise "the ends of this range are too far apart"
  end
  return new(nil, first, step, distance // step + 1)
end

--- Wherever a range is expected, an integer n stands for 1 .. n.
---@param value Range|integer
---@return Range
function range.of(value)
  if getmetatable(value) == Range then
    return value --[[@as Range]]
  end
  return new(nil, 1, 1, integer(value, "a range or an integer is expected, such as x, x:inner(1) or #u"))
end

--- `offset % extent`, for a positive extent and an offset that is mostly inside it.
---@param offset integer
---@param extent integer
---@return integer
function range.wrap_offset(offset, extent) return offset % extent end

local wrap_offset = range.wrap_offset

---@param below integer
---@param above integer? # `below` if absent
---@return Range
function methods:halo(below, above)
  check_receiver(self)
  below = integer(below, "the width of a halo must be an integer")
  above = integer(above or below, "the width of a halo must be an integer")
  return new(self.dimension, self.first - below * self.step, self.step, self.length + below + above)
end

---@param below integer
---@param above integer? # `below` if absent
---@return Range
function methods:inner(below, above)
  check_receiver(self)
  below = integer(below, "the width of a margin must be an integer")
  above = integer(above or below, "the width of a margin must be an integer")
  return methods.halo(self, -below, -above)
end

---@param first integer
---@return Range
function methods:from(first)
  check_receiver(self)
  return new(self.dimension, integer(first, "the first index of a range must be an integer"), self.step, self.length)
end

--- The index that `i` stands for if the range repeats for ever.
---@param i integer
---@return integer
function methods:wrap(i)
  check_receiver(self)
  local offset, extent = integer(i, "an index must be an integer") - self.first, count(self)
  if extent == 0 then raise "cannot wrap an index into an empty range" end
  if self.step == 1 then return self.first + wrap_offset(offset, extent) end
  return self.first + offset % (extent * self.step)
end

--- `i`, or the nearer end of the range if it is outside.
---@param i integer
---@return integer
function methods:clamp(i)
  check_receiver(self)
  i = integer(i, "an index must be an integer")
  if count(self) == 0 then raise "cannot clamp an index into an empty range" end
  if self.step > 0 then return min(max(i, self.first), last(self)) end
  return min(max(i, last(self)), self.first)
end

Range.__len = count

function Range.__index(r, key)
  if key == "last" then return last(r) end
  return methods[key]
end

function Range.__newindex() raise "a range cannot be changed" end

function Range.__call()
  raise "a range is not an iterator: write 'for i in weft.each(r)' or 'for i = r.first, r.last'"
end

local function no_arithmetic() raise "a range is not a number: #r is its size, and r:inner and r:halo move its ends" end
for event in ("add sub mul div idiv mod"):gmatch "%a+" do Range["__" .. event] = no_arithmetic end

---@param r Range
function Range.__tostring(r)
  if not r.dimension then
    return ("range(%d, %d%s)"):format(r.first, last(r), r.step == 1 and "" or ", " .. r.step)
  end
  local below = 1 - r.first
  local above = r.length - below
  if r.length == 0 then return below == 0 and r.dimension or ("%s:from(%d)"):format(r.dimension, r.first) end
  if r.length < 0 then return ("%s:inner(%d, %d)"):format(r.dimension, -below, -above) end
  return ("%s:halo(%d, %d)"):format(r.dimension, below, above)
end

return range
