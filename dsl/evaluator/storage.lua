-- A view while compiling: an array of the IR, and how indices become its subscripts.
local integers = require "weft.evaluator.integers"
local session = require "weft.evaluator.session"
local values = require "weft.evaluator.values"

--- Its subscript is `offset + (index - first) * step`. Once it is indexed, only `offset` and `index` are left.
---@class Axis
---@field offset Integer
---@field step Integer?
---@field first Integer?
---@field count Integer?
---@field dimension integer? # as the IR numbers them
---@field index Integer? # that fixed it, unless a kernel has been given the view since

---@class Slice
---@field kind "view"
---@field array Node
---@field cell string
---@field name string
---@field axes Axis[] # one for each of the array's; a private temp's array is flat
---@field rank integer # how many of them are not fixed
---@field cursor integer # the one that the next index is for
---@field identity Integer # tells apart the views that Lua would; 0 if that is not known
---@field strides Integer[]? # of a private temp
---@field owner Scope? # of a private temp: the parallel loop that it is private to
---@field born integer? # of a private temp

local storage = {}

--- No array can be longer. It keeps sums of sizes exact as floats.
local LONGEST = 2.0 ^ 48

---@param view Slice
---@param axes Axis[]
---@param from integer # the cursor goes to the first free axis from here on, round the end
---@return Slice
local function with_axes(view, axes, from)
  local rank, cursor = 0, nil
  for position = #axes, 1, -1 do
    if axes[position].count then
      rank = rank + 1
      if position >= from or not cursor or cursor < from then cursor = position end
    end
  end
  return {
    kind = "view",
    array = view.array,
    cell = view.cell,
    name = view.name,
    axes = axes,
    rank = rank,
    cursor = cursor,
    identity = 0,
    strides = view.strides,
    owner = view.owner,
    born = view.born,
  }
end
storage.with_axes = with_axes

---@param array Node
---@param cell string
---@param name string
---@param spans Span[]
---@return Slice
function storage.whole(array, cell, name, spans)
  local axes = {}
  for position, span in ipairs(spans) do
    axes[position] = { offset = 0, step = 1, first = span.first, count = span.count, dimension = span.dimension }
  end
  return { kind = "view", array = array, cell = cell, name = name, axes = axes, rank = #axes, cursor = 1, identity = 0 }
end

--- Marks a view as an object that no other is equal to. One made in a loop would be many objects.
---@param view Slice
function storage.identify(view)
  session.view_count = session.view_count + 1
  view.identity = session.scope.depth == 0 and session.view_count or 0
end

--- The IR's number for a dimension of the current kernel.
---@param name string|false
---@return integer
function storage.dimension(name)
  if not name then return 0 end
  local numbers = session.activation.dimensions
  if not numbers[name] then
    session.dimension_count = session.dimension_count + 1
    numbers[name] = session.dimension_count < 256 and session.dimension_count or 0
  end
  return numbers[name]
end

--- A field that comes from outside, as a new parameter of the IR.
---@param name string
---@param info ViewInfo
---@param dimensions (string|false)[]
---@return Slice
function storage.parameter(name, info, dimensions)
  local array_type, spans = { cell = info.cell }, {}
  for axis = 1, info.rank do array_type[axis] = storage.dimension(dimensions[axis]) end
  local array = session.ir:param("array", name, array_type)
  for axis = 1, info.rank do
    local count = integers.bounded(session.ir:pure("extent", "i64", array, axis - 1), 0, LONGEST)
    spans[axis] = { first = info.first[axis], step = 1, count = count, dimension = array_type[axis] }
  end
  local view = storage.whole(array, info.cell, name, spans)
  view.cursor = info.cursor
  return view
end

---@param view Slice
---@return Axis[] # those that are not fixed
function storage.free_axes(view)
  local free = {}
  for _, axis in ipairs(view.axes) do free[#free + 1] = axis.count and axis or nil end
  return free
end

local AXIS_PARTS = { "offset", "step", "first", "count", "index" }

---@type Kind
local kind = { type = "userdata", noun = "field" }
values.kinds.view = kind

--- In a parallel loop the IR cannot choose between arrays, so each is a class of its own.
function kind.class(view)
  local form = { view.cell, view.cursor, session.scope.parallel and view.array or "any" }
  for _, axis in ipairs(view.axes) do form[#form + 1] = axis.count and "free" or axis.index and "indexed" or "fixed" end
  return values.class_for(form)
end

function kind.types(view)
  local types = { "array" }
  for n = 2, 2 + #view.axes * #AXIS_PARTS do types[n] = "i64" end
  return types
end

function kind.parts(view)
  local parts, n = { view.array, view.identity }, 2
  for _, axis in ipairs(view.axes) do
    for _, key in ipairs(AXIS_PARTS) do
      n = n + 1
      parts[n] = axis[key]
    end
  end
  return parts
end

function kind.rebuild(model, parts)
  local axes, n = {}, 2
  for position, axis in ipairs(model.axes) do
    axes[position] = { dimension = axis.dimension }
    for _, key in ipairs(AXIS_PARTS) do
      n = n + 1
      axes[position][key] = parts[n]
    end
  end
  local view = with_axes(model, axes, model.cursor)
  view.array, view.identity = parts[1], parts[2]
  view.name = parts[1] == model.array and model.name or parts[1].variable or "the field"
  return view
end

return storage
