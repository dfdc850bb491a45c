-- What view:fill and view:copy mean inside a kernel, where the evaluator inlines them and the reference device runs
-- them. They are parallel loops, or sequential ones inside a parallel loop.
local core = require "weft.core"
local range = require "weft.range"
local reference = require "weft.reference"
local axes_of, in_parallel_loop, raise = core.axes_of, core.in_parallel_loop, core.raise
local between, each, temp = range.between, reference.each, reference.temp
local select, type, unpack = select, type, table.unpack

local whole = {}

---@param view View
---@return View # whose next index goes to its first axis
---@return Range[]
local function ranges_of(view)
  local described, ranges = { axes_of(view) }, {}
  for axis = 1, #described // 2 do
    local first, count = described[2 * axis], described[2 * axis + 1]
    ranges[axis] = between(first, first + count - 1)
  end
  return described[1], ranges
end

---@param ranges Range[]
---@param action fun(...: integer)
---@param ... integer # the indices along the outer axes
local function visit_in_turn(ranges, action, ...)
  local axis = select("#", ...) + 1
  if axis > #ranges then return action(...) end
  for index = ranges[axis].first, ranges[axis].last do
    local indices = { ... }
    indices[axis] = index
    visit_in_turn(ranges, action, unpack(indices, 1, axis))
  end
end

---@param ranges Range[]
---@param action fun(...: integer)
local function visit(ranges, action)
  if in_parallel_loop() then return visit_in_turn(ranges, action) end
  for a, b, c, d, e, f, g, h in each(unpack(ranges)) do action(unpack({ a, b, c, d, e, f, g, h }, 1, #ranges)) end
end

local function load(view, index, ...)
  if index then return load(view[index], ...) end
  return view
end

local function store(view, value, index, ...)
  if select("#", ...) > 0 then return store(view[index], value, ...) end
  view[index] = value
end

--- Sets each cell to a value that may depend on the others as they were. Only a parallel loop sees to that itself.
---@param view View
---@param ranges Range[]
---@param value_at fun(...: integer): number
local function assign(view, ranges, value_at)
  if not in_parallel_loop() then return visit(ranges, function(...) store(view, value_at(...), ...) end) end
  local arguments = { unpack(ranges) }
  arguments[#ranges + 1] = { type = view.type }
  local staged = temp(unpack(arguments))
  visit(ranges, function(...) store(staged, value_at(...), ...) end)
  visit(ranges, function(...) store(view, load(staged, ...), ...) end)
end

---@param view View
---@param value number|fun(...: integer): number
---@return View
function whole.fill(view, value)
  local to, ranges = ranges_of(view)
  if type(value) == "function" then
    assign(to, ranges, value)
  else
    visit(ranges, function(...) store(to, value, ...) end)
  end
  return view
end

---@param view View
---@param source View|table
---@return View
function whole.copy(view, source)
  local to, ranges = ranges_of(view)
  local from, matching = source, nil
  if type(source) ~= "table" then
    from, matching = ranges_of(source)
    if #matching ~= #ranges then raise "cannot copy between fields of different ranks" end
    for axis = 1, #ranges do
      if #matching[axis] ~= #ranges[axis] then raise "cannot copy between fields of different shapes" end
    end
  end
  assign(to, ranges, function(...)
    local part = from
    for axis, index in ipairs { ... } do
      if not matching and #part ~= #ranges[axis] then raise "cannot copy from a table of another shape" end
      part = part[index - ranges[axis].first + (matching and matching[axis].first or 1)]
    end
    return part
  end)
  return view
end

return whole
