-- Indexing, loads, stores and atomics. Every index is checked against the view's own bounds.
local conditions = require "weft.evaluator.conditions"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local numbers = require "weft.evaluator.numbers"
local operations = require "weft.evaluator.operations"
local session = require "weft.evaluator.session"
local spans = require "weft.evaluator.spans"
local state = require "weft.evaluator.state"
local storage = require "weft.evaluator.storage"
local tables = require "weft.evaluator.tables"
local values = require "weft.evaluator.values"

local add, compare, mul, sub = integers.add, integers.compare, integers.mul, integers.sub
local both, literal = conditions.both, errors.literal

local views = {}

--- The methods of views, which bulk.lua provides.
---@type table<string, Value>
views.methods = {}

local CELL_RANGES = { i32 = { -(1 << 31), (1 << 31) - 1 }, u8 = { 0, 255 } }

---@param span Axis|Span
---@return Integer
local function last_of(span) return add(span.first --[[@as Integer]], sub(span.count --[[@as Integer]], 1)) end

--- For a message: "u" or "axis 2 of u".
---@param view Slice
---@return string
local function axis_name(view)
  local position, visible = 0, 0
  for n, axis in ipairs(view.axes) do
    if axis.count or axis.index then visible = visible + 1 end
    if n == view.cursor then position = visible end
  end
  return (visible > 1 and ("axis %d of "):format(position) or "") .. literal(view.name)
end

---@param view Slice
---@param axis Axis # takes the place of the one at the cursor
---@return Slice
local function advance(view, axis)
  local axes = { table.unpack(view.axes) }
  axes[view.cursor] = axis
  return storage.with_axes(view, axes, view.cursor + 1)
end

--- Fixes the axis at the cursor.
---@param view Slice
---@param key Value
---@return Slice
local function fix(view, key)
  local axis = view.axes[view.cursor] --[[@as Span|Axis]]
  if not values.is_number(key) then
    emit.fail("an index of %s must be a number or a range, but it is a %s value", view.name, operations.noun(key))
  end
  local index = key
  if values.kind_of(key) ~= "integer" then
    index = numbers.to_integer(key,
      ("index %%g of %s is not a whole number. Use // or math.floor"):format(literal(view.name)))
  end
  local position = sub(index, axis.first)
  local is_inside = session.ir:pure("ult", "i64", position, axis.count)
  if not emit.is_checked(is_inside) then
    emit.check(is_inside, ("index %%d is outside %s, which runs from %%d to %%d. %s"):format(axis_name(view),
      "Shrink the loop's range, wrap or clamp the index, or give the field a halo"), index, axis.first, last_of(axis))
  end
  return advance(view, { offset = add(axis.offset, mul(position, axis.step)), index = index })
end
views.fix = fix

--- Keeps a range of the axis at the cursor.
---@param view Slice
---@param span Span
---@return Slice
local function keep(view, span)
  local axis = view.axes[view.cursor] --[[@as Span|Axis]]
  local start, reach = sub(span.first, axis.first), mul(sub(span.count, 1), span.step)
  if not (start == 0 and span.step == 1 and span.count == axis.count) then
    local fits = both(compare("ult", start, axis.count), compare("ult", add(start, reach), axis.count))
    if span.step ~= 1 then -- so that `reach` cannot have wrapped round
      local length = numbers.apply("abs", numbers.apply("mul", sub(span.count, 1), span.step))
      fits = both(fits, numbers.compare("lt", length, 2.0 ^ 62))
    end
    emit.require(conditions.either(compare("eq", span.count, 0), fits),
      ("the range from %%d to %%d is outside %s, which runs from %%d to %%d"):format(axis_name(view)),
      span.first, add(span.first, reach), axis.first, last_of(axis))
  end
  return advance(view, {
    offset = add(axis.offset, mul(start, axis.step)),
    step = mul(axis.step, span.step),
    first = span.first,
    count = span.count,
    dimension = axis.dimension,
  })
end

---@param cell Slice # with every axis fixed
---@return Integer[]
local function subscripts(cell)
  local offsets, flat = {}, 0 ---@type Integer[], Integer
  for n, axis in ipairs(cell.axes) do
    offsets[n] = axis.offset
    if cell.strides then flat = add(flat, mul(axis.offset, cell.strides[n])) end
  end
  return cell.strides and { flat } or offsets
end

--- A parallel loop may use a field for atomics, or in other ways, but not both.
---@param cell Slice
---@param use "atomic"|"plain"
local function note_use(cell, use)
  local outermost = session.scope.outermost
  if not outermost or cell.owner then return end
  if (outermost.touched[cell.array] or use) ~= use then
    errors.refuse("this loop uses atomics on %s, so it cannot read or write it in another way", cell.name)
  end
  outermost.touched[cell.array] = use
end

---@param cell Slice
---@param loaded any
---@return Number
local function as_loaded(cell, loaded)
  local range = CELL_RANGES[cell.cell]
  return range and integers.bounded(loaded, range[1], range[2]) or loaded
end

---@param cell Slice
---@return Number
local function load(cell)
  note_use(cell, "plain")
  return as_loaded(cell, emit.harmless("load", errors.site(), nil, cell.array, table.unpack(subscripts(cell))))
end
views.load = load

---@param cell Slice
---@param float Float
local function trap_nan(cell, float)
  local message, details = "%g is stored in " .. literal(cell.name), { numbers.to_float(float, "f64") }
  for _, axis in ipairs(cell.axes) do
    if axis.index then message, details[#details + 1] = message .. "[%d]", axis.index end
  end
  local site, ir = errors.site(message), session.ir
  site.essential = true
  local is_finite = ir:pure("lt", cell.cell, ir:pure("abs", cell.cell, float), math.huge)
  emit.effect("check", site, is_finite, table.unpack(details))
end

--- A value as the cell will hold it.
---@param cell Slice
---@param value Value
---@param is_increment boolean? # it need not fit by itself
---@return Operand
local function convert(cell, value, is_increment)
  if not values.is_number(value) then
    emit.fail("%s holds numbers, but this is a %s value", cell.name, operations.noun(value))
  end
  if cell.cell == "f64" or cell.cell == "f32" then
    local is_float = values.kind_of(value) == "float"
    local float = numbers.to_float(is_float and value or numbers.to_float(value), cell.cell)
    if session.activation.trap_nan then trap_nan(cell, float) end
    return float
  end
  local complaint = ("does not fit %s, whose cells are %s"):format(literal(cell.name), cell.cell)
  local integer, range = numbers.to_integer(value, "%g " .. complaint), CELL_RANGES[cell.cell]
  local low, high = integers.bounds(integer)
  if range and not is_increment and (low < range[1] or high > range[2]) then
    emit.require(compare("ult", sub(integer, range[1]), range[2] - range[1] + 1), "%d " .. complaint, integer)
  end
  return integer
end

---@param op string
---@param cell Slice
---@param value Value
---@param message string?
---@return any
local function write(op, cell, value, message)
  local scope = session.scope
  if scope.parallel ~= scope.outermost and scope.parallel ~= cell.owner then
    errors.refuse("a parallel loop inside another can only reduce, but this writes %s. %s", cell.name,
      "Give the outer weft.each both ranges, or make the inner loop a numeric 'for'")
  end
  local operands = subscripts(cell) ---@type Operand[]
  operands[#operands + 1] = convert(cell, value, op == "atomic_add")
  local site, term = errors.site(message), operands[#operands]
  -- Finite terms can add up to an infinity.
  site.essential = op == "atomic_add" and session.activation.trap_nan and cell.cell:find "^f" ~= nil
  local old = emit.effect(op, site, cell.array, table.unpack(operands))
  if site.essential then trap_nan(cell, session.ir:pure("add", cell.cell, old, term)) end
  return old
end

---@param cell Slice
---@param value Value
local function store(cell, value)
  note_use(cell, "plain")
  state.cases(value, function(plain) write("store", cell, plain) end)
end
views.store = store

---@param op "add"|"min"|"max"
---@param view Value
---@param ... Value its indices, and then the value
---@return Number
function views.atomic(op, view, ...)
  if values.kind_of(view) ~= "view" then
    emit.fail("weft.atomic_%s takes a field first, but this is a %s value", op, operations.noun(view))
  end
  local rank, arguments = view.rank, { ... }
  if select("#", ...) ~= rank + 1 then
    emit.fail("weft.atomic_%s on %s takes %d %s and a value", op, view.name, rank, rank == 1 and "index" or "indices")
  end
  local cell, value = view, arguments[rank + 1]
  for n = 1, rank do cell = fix(cell, arguments[n]) end
  if cell.owner then
    local old = load(cell)
    value = convert(cell, value, op == "add")
    store(cell, op == "add" and numbers.arithmetic(op, old, value) or numbers.extreme(op --[[@as "min"]], old, value))
    return old
  end
  note_use(cell, "atomic")
  local message = ("the sum does not fit %s, whose cells are %s"):format(literal(cell.name), cell.cell)
  return as_loaded(cell, write("atomic_" .. op, cell, value, message))
end

---@param view Slice
---@return Table
local function shape_of(view)
  local shape = tables.new()
  for n, axis in ipairs(storage.free_axes(view)) do tables.set(shape, n, axis.count) end
  return shape
end

local kind = values.kinds.view

function kind.index(view, key)
  if key == "first" then return storage.free_axes(view)[1].first end
  if key == "last" then return last_of(storage.free_axes(view)[1]) end
  if key == "type" then return view.cell end
  if key == "shape" then return shape_of(view) end
  if type(key) == "string" then
    return views.methods[key] or errors.refuse("a field has no '%s' that a kernel can use", key)
  end
  if spans.is_range(key) then return keep(view, spans.of(key)) end
  local rest = fix(view, key)
  return rest.rank == 0 and load(rest) or rest
end

function kind.assign(view, key, value)
  if view.rank > 1 or spans.is_range(key) then
    emit.fail("only one cell of %s can be assigned. Give an index for each axis, or use :fill or :copy", view.name)
  end
  store(fix(view, key), value)
end

function kind.length(view) return storage.free_axes(view)[1].count end

return views
