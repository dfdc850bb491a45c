-- The reference device: a kernel's own function, run by the interpreter. trace.c keeps the iterations of its
-- parallel loops apart, and views check every index.
local core = require "weft.core"
local grid = require "weft.fields.grid"
local range = require "weft.fields.range"

local reference = {}

--- What the innermost running kernel knows.
---@class Surroundings
---@field sizes table<string, integer> # by dimension
---@field temps FieldOptions # the defaults for its temps
---@field wide boolean # it, or a kernel that called it, asks for f64
---@field trap_nan boolean? # likewise

---@type Surroundings
local OUTSIDE = { sizes = {}, temps = {}, wide = false }
local scope = OUTSIDE

-- Parallel loops

--- The state of a running weft.each, which the generic `for` closes when the loop ends.
---@class Odometer
---@field ranges Range[]
---@field last integer[]
---@field at integer[] # the indices of the next iteration
---@field more boolean # there is a next iteration
---@field inside boolean # an iteration is running
---@field position string # of the loop, for a message
local Odometer = {}

---@param problem any # the error that is ending the loop, if any
function Odometer:__close(problem)
  if not self.inside then return end
  core.leave_loop()
  if problem == nil then error(self.position .. "break, return and goto cannot leave a parallel loop", 0) end
end

--- Steps like an odometer, the last index fastest, and passes on the other arguments.
---@param loop Odometer
local function advance(loop, ...)
  local at, ranges = loop.at, loop.ranges
  for n = #at, 1, -1 do
    if at[n] ~= loop.last[n] then
      at[n] = at[n] + ranges[n].step
      return ...
    end
    at[n] = ranges[n].first
  end
  loop.more = false
  return ...
end

---@param loop Odometer
---@return integer? ...
local function next_indices(loop)
  if loop.inside ~= loop.more then
    (loop.more and core.enter_loop or core.leave_loop)()
    loop.inside = loop.more
  end
  if not loop.more then return nil end
  core.next_iteration()
  return advance(loop, table.unpack(loop.at))
end

--- The parallel loop: `for i, j in weft.each(x, y) do`.
---@param ... Range|integer
function reference.each(...)
  -- A coroutine could leave the loop open for ever. Kernels cannot yield, so theirs are safe.
  if coroutine.isyieldable() then core.raise "in a coroutine, weft.each can only be used inside a kernel" end
  local ranges = table.pack(...)
  if ranges.n < 1 or ranges.n > core.max_rank then
    core.raise(("weft.each takes from 1 to %d ranges"):format(core.max_rank))
  end
  local loop = { ranges = ranges, last = {}, at = {}, more = true, inside = false, position = core.position() }
  for n = 1, ranges.n do
    local r = range.of(ranges[n])
    ranges[n], loop.at[n], loop.last[n], loop.more = r, r.first, r.last, loop.more and #r > 0
  end
  return next_indices, loop, nil, setmetatable(loop, Odometer)
end

--- A zeroed array over the ranges, which may be followed by options.
---@param ... Range|integer|table
---@return View
function reference.temp(...) return grid.new_field(scope.sizes, scope.temps, ...) end

-- Calls

---@param definition KernelDefinition
---@param parameter string
---@param complaint string
---@return any # never
local function refuse(definition, parameter, complaint)
  return core.raise(("'%s' of kernel '%s' %s"):format(parameter, definition.name, complaint))
end

--- Replaces each field among the arguments with the view that the function should see.
---@param definition KernelDefinition
---@param arguments table
---@return { parameter: string, number: integer, range: Range, count: integer }[] axes # of all those fields
---@return table<CellType, true> cells
local function bind_fields(definition, arguments)
  local axes, cells = {}, {}
  for n, parameter in ipairs(definition.parameters) do
    local ranges, info = definition.declarations[parameter], core.view_info(arguments[n])
    if ranges and info then
      if info.rank ~= #ranges then
        refuse(definition, parameter, ("is declared with %d axes, but has %d"):format(#ranges, info.rank))
      end
      for a, count in ipairs(info.count) do
        axes[#axes + 1] = { parameter = parameter, number = a, range = ranges[a], count = count }
      end
      arguments[n], cells[info.cell] = core.renumber(arguments[n], ranges), true
    elseif ranges then
      refuse(definition, parameter, "must be a field, not " .. core.describe(arguments[n]))
    elseif info then
      refuse(definition, parameter, "is given a field, but is not declared")
    end
  end
  return axes, cells
end

---@param definition KernelDefinition
---@param arguments table # is changed
---@return Surroundings
local function bind(definition, arguments)
  local sizes, axes, cells = {}, bind_fields(definition, arguments)
  for _, shrunk in ipairs { false, true } do -- a range that has shrunk to nothing says little about the size
    for _, axis in ipairs(axes) do
      local name, length = axis.range.dimension, axis.range.length
      if name and not sizes[name] and (length < 0) == shrunk then sizes[name] = math.max(0, axis.count - length) end
    end
  end
  for _, axis in ipairs(axes) do
    local expected = math.max(0, (sizes[axis.range.dimension] or 0) + axis.range.length)
    if axis.count ~= expected then
      refuse(definition, axis.parameter,
        ("should have %d cells along axis %d, %s, but has %d"):format(expected, axis.number, axis.range, axis.count))
    end
  end
  local wide = scope.wide or definition.options.precision == "f64" or definition.options.exact or false
  local precision = cells.f32 and not cells.f64 and not wide and "f32" or "f64"
  return {
    sizes = sizes,
    temps = { type = precision, device = "reference" },
    wide = wide,
    trap_nan = scope.trap_nan or definition.options.trap_nan,
  }
end

--- Adds the calls between the kernel and an error to its message, as the other devices do.
---@param problem any
---@return any
local function with_calls(problem)
  if type(problem) ~= "string" then return problem end
  local lines = {}
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Slf")
    if not frame or frame.func == xpcall then break end
    if frame.currentline > 0 and not frame.source:find "^=weft%." then
      lines[#lines + 1] = ("\n  called from %s:%d"):format(frame.short_src, frame.currentline)
    end
  end
  return problem .. table.concat(lines, "", 2, math.min(#lines, 20))
end

---@param kernel Kernel
---@param ... any
---@return any ...
function reference.call(kernel, ...)
  local definition, arguments, outer = assert(core.kernel_definition(kernel)), table.pack(...), scope
  scope = bind(definition, arguments)
  core.set_scope(scope.sizes, scope.trap_nan)
  local results = table.pack(xpcall(definition.body, with_calls, table.unpack(arguments, 1, arguments.n)))
  scope = outer
  core.set_scope(scope ~= OUTSIDE and scope.sizes or nil, scope.trap_nan)
  if not results[1] then error(results[2], 0) end
  for n = 2, outer == OUTSIDE and results.n or 0 do
    if results[n] and results[n] ~= true and type(results[n]) ~= "number" then
      core.raise("a kernel can return only numbers and booleans, not " .. core.describe(results[n]))
    end
  end
  return table.unpack(results, 2, results.n)
end

return reference
