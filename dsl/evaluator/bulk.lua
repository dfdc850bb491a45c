-- The methods of views that a kernel can use: :fill, :copy and :totable.
local builtins = require "weft.evaluator.builtins"
local demands = require "weft.evaluator.demands"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local limits = require "weft.evaluator.limits"
local loops = require "weft.evaluator.loops"
local operations = require "weft.evaluator.operations"
local parallel = require "weft.evaluator.parallel"
local session = require "weft.evaluator.session"
local storage = require "weft.evaluator.storage"
local tables = require "weft.evaluator.tables"
local temps = require "weft.evaluator.temps"
local values = require "weft.evaluator.values"
local views = require "weft.evaluator.views"

--- Gives the value for the cell at these positions, each from 0.
---@alias Source fun(positions: Integer[]): Value

local FINISHED = 0 -- where a loop goes that has no code of its own

---@param action function
---@param positions Integer[]
---@return State?
local function run_to_end(action, positions) return errors.survives(action, positions) and session.state or nil end

---@param spans Span[]
---@param positions Integer[] # along the axes that have a loop already
---@param action fun(positions: Integer[])
local function in_turn(spans, positions, action)
  local axis = #positions + 1
  if axis > #spans then return action(positions) end
  local exits = loops.run {
    instruction = session.frame.instruction,
    live = 0,
    count = spans[axis].count,
    after = FINISHED,
    round = function(counter)
      local longer = table.move(positions, 1, #positions, 1, {})
      longer[axis] = counter
      return run_to_end(function() in_turn(spans, longer, action) end, longer), {}
    end,
  }
  session.state = exits[FINISHED] or error(errors.DEAD_END, 0)
end

---@param view Slice
---@return Span[] # from 0
local function spans_of(view)
  local spans = {}
  for n, axis in ipairs(storage.free_axes(view)) do spans[n] = { first = 0, step = 1, count = axis.count } end
  return spans
end

---@param view Slice
---@param positions Integer[]
---@return Slice
local function cell_at(view, positions)
  local cell = storage.with_axes(view, view.axes, 1)
  for _, position in ipairs(positions) do
    cell = views.fix(cell, integers.add(position, cell.axes[cell.cursor].first))
  end
  return cell
end

--- Every cell gets a value that was worked out from the fields as they were before.
---@param view Slice
---@param source Source
---@param reads_fields boolean
local function assign_all(view, source, reads_fields)
  local spans = spans_of(view)
  if session.scope.parallel and reads_fields then
    local staged = temps.new(view.cell, view.name, spans)
    assign_all(staged, source, false)
    source = function(positions) return views.load(cell_at(staged, positions)) end
  end
  local function store(positions) views.store(cell_at(view, positions), source(positions)) end
  if session.scope.parallel then return in_turn(spans, {}, store) end
  parallel.run { spans = spans, live = 0, body = function(positions) return run_to_end(store, positions) end }
end

---@param name string
---@param view Value
local function check_receiver(name, view)
  if values.kind_of(view) ~= "view" then emit.fail("write u:%s(...), with a colon", name) end
end

views.methods.fill = builtins.define(nil, {
  run = function(view, filler)
    check_receiver("fill", view)
    local is_function, axes = values.kinds[values.kind_of(filler)].type == "function", storage.free_axes(view)
    assign_all(view, function(positions)
      if not is_function then return filler end
      local indices = values.tuple(table.unpack(positions))
      for n, axis in ipairs(axes) do indices[n] = integers.add(positions[n], axis.first) end
      return operations.call(filler, indices)[1]
    end, is_function)
    return view
  end,
})

---@param view Slice
---@param from Slice
---@return Source
local function from_view(view, from)
  if from.rank ~= view.rank then emit.fail("cannot copy a view of rank %d to one of rank %d", from.rank, view.rank) end
  local axes = storage.free_axes(from)
  for n, axis in ipairs(storage.free_axes(view)) do
    emit.require(integers.compare("eq", axes[n].count, axis.count),
      ("cannot copy %%d cells to %%d, along axis %d of %s"):format(n, errors.literal(view.name)), axes[n].count,
      axis.count)
  end
  return function(positions) return views.load(cell_at(from, positions)) end
end

---@param axes Axis[]
---@param depth integer
---@param list Value
local function check_lists(axes, depth, list)
  if not tables.is_table(list) then builtins.bad_argument("copy", 1, "field or nested table", list) end
  local length, count = tables.length(list), axes[depth].count --[[@as Integer]]
  emit.require(integers.compare("eq", length, count), "cannot copy a list of %d to %d cells", length, count)
  for n = 1, depth < #axes and length or 0 do check_lists(axes, depth + 1, tables.get(list, n)) end
end

---@param view Slice
---@param lists Value
---@return Source
local function from_lists(view, lists)
  check_lists(storage.free_axes(view), 1, lists)
  return function(positions)
    local item = lists
    for _, position in ipairs(positions) do item = operations.index(item, integers.add(position, 1)) end
    return item
  end
end

views.methods.copy = builtins.define(nil, {
  run = function(view, from)
    check_receiver("copy", view)
    local is_view = values.kind_of(from) == "view"
    local may_overlap = is_view and (from.array == view.array or not (from.owner or view.owner))
    assign_all(view, (is_view and from_view or from_lists)(view, from), may_overlap)
    return view
  end,
})

---@param view Slice
---@return Value
local function as_lists(view)
  if view.rank == 0 then return views.load(view) end
  local axis, list = view.axes[view.cursor], tables.new()
  for position = 1, axis.count do
    tables.set(list, position, as_lists(views.fix(view, integers.add(axis.first, position - 1))))
  end
  return list
end

views.methods.totable = builtins.define(nil, {
  run = function(view)
    check_receiver("totable", view)
    local cells = 1.0
    for _, axis in ipairs(storage.free_axes(view)) do
      demands.insist(axis.count)
      cells = cells * (math.type(axis.count) and math.max(axis.count, 1) or math.huge)
    end
    if cells > limits.entries then
      errors.refuse("in a kernel, :totable needs a view of constant size, and of at most %d cells", limits.entries)
    end
    return as_lists(storage.with_axes(view, view.axes, 1))
  end,
})
