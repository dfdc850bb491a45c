-- The reference device: a kernel's own function, run by the interpreter. trace.c keeps the iterations of its
-- parallel loops apart, and views check every index.
local core = require "weft.core"
local grid = require "weft.grid"
local range = require "weft.range"

local reference = {}

--- What the innermost running kernel knows.
---@class Scope
---@field sizes table<string, integer> # by dimension
---@field temps FieldOptions # the defaults for its temps
---@field wide boolean # it, or a kernel that called it, asks for f64
---@field trap_nan boolean? # likewise

---@type Scope
local OUTSIDE = { sizes = {}, temps = {}, wide = false }
local scope = OUTSIDE

-- Parallel loops

--- The state of a running weft.each, which the generic `for` closes when the loop ends.
---@class Loop
---@field ranges Range[]
---@field last integer[]
---@field at integer[] # the indices of the next iteration
---@field more boolean # there is a next iteration
---@field inside boolean # an iteration is running
---@field position string # of the loop, for a message
local Loop = {}

---@param problem any # the error that is ending the loop, if any
function Loop:__close(problem)
  if not self.inside then return end
  core.leave_loop()
  if problem == nil then error(self.position .. "break, return and goto cannot leave a parallel loop", 0) end
end

--- Steps like an odometer, the last index fastest, and passes on the other arguments.
---@param loop Loop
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

---@param loop Loop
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
  local ranges = table.pack(...)
  if ranges.n < 1 or ranges.n > core.max_rank then
    core.raise(("weft.each takes from 1 to %d ranges"):format(core.max_rank))
  end
  local loop = { ranges = ranges, last = {}, at = {}, more = true, inside = false, position = core.position() }
  for n = 1, ranges.n do
    local r = range.of(ranges[n])
    ranges[n], loop.at[n], loop.last[n], loop.more = r, r.first, r.last, loop.more and #r > 0
  end
  return next_indices, loop, nil, setmetatable(loop, Loop)
end

--- A zeroed array over the ranges, which may be followed by options.
---@param ... Range|integer|table
---@return View
function reference.temp(...) return grid.new_field(scope.sizes, scope.temps, ...) end

-- Calls

--- Takes the sizes of dimensions from one field argument, and gives the view that the function should see.
---@param definition KernelDefinition
---@param parameter string
---@param argument any
---@param sizes table<string, integer>
---@return View
local function bind_field(definition, parameter, argument, sizes)
  local function refuse(format, ...)
    return core.raise(("'%s' of kernel '%s' " .. format):format(parameter, definition.name, ...))
  end
  local axes, info = definition.declarations[parameter], core.view_info(argument)
  if not info then return refuse("must be a field, not %s", core.describe(argument)) end
  if info.rank ~= #axes then refuse("is declared with %d axes, but the field has %d", #axes, info.rank) end
  for n, axis in ipairs(axes) do
    local name, count = axis.dimension, info.count[n]
    if name and not sizes[name] then sizes[name] = math.max(0, count - axis.length) end
    local expected = math.max(0, (name and sizes[name] or 0) + axis.length)
    if count ~= expected then
      refuse("should have %d cells along axis %d, %s, but has %d", expected, n, axis, count)
    end
  end
  return core.renumber(argument, axes)
end

--- Replaces the fields among the arguments, and gives the scope of the call.
---@param definition KernelDefinition
---@param arguments table
---@return Scope
local function bind(definition, arguments)
  local sizes, cells = {}, {}
  for n = 1, math.max(arguments.n, #definition.parameters) do
    local parameter = definition.parameters[n]
    if definition.declarations[parameter] then
      arguments[n] = bind_field(definition, parameter, arguments[n], sizes)
      cells[arguments[n].type] = true
    elseif parameter and core.view_info(arguments[n]) then
      core.raise(("'%s' of kernel '%s' is given a field, but is not declared"):format(parameter, definition.name))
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
  return table.unpack(results, 2, results.n)
end

return reference
