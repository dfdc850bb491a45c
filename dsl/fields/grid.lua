-- Dimensions, grids and the making of fields.
local core = require "weft.core"
local options = require "weft.options"
local order = require "weft.fields.order"
local range = require "weft.fields.range"

---@class FieldOptions
---@field type CellType?
---@field device string?
---@field order Order?
---@field split string[]?

---@class Grid
---@field sizes table<string, integer> # by dimension
---@field defaults FieldOptions
local Grid = { __name = "weft.grid" }
Grid.__index = Grid

local grid = {}

--- During a sweep: the cell type of grids that give none, and a function to be told of each new field.
---@type { type: string?, note: fun(dimensions: (string|false)[]) }?
grid.trial = nil

--- The names that weft.dims has been given.
---@type table<string, true>
local declared = {}

--- An order ignores names that it does not know, so "yx" for "y x" would go unnoticed.
---@type Rule
local function check_order(text)
  local parsed, expected = order.parse(text)
  for name in pairs(parsed and parsed.places or {}) do
    local is_run_together = not declared[name] and name:gsub(".", function(c) return declared[c] and "" end) == ""
    if is_run_together then
      return nil, ('names with spaces between them, as in "%s"'):format(name:gsub(".", " %0"):sub(2))
    end
  end
  return parsed, expected
end

---@type table<string, Rule>
local RULES = {
  type = options.one_of("f64", "f32", "i64", "i32", "u8"),
  device = options.device,
  order = check_order,
  split = function(text) return require "weft.fields.split".parse(text) end,
}

---@param dimensions (string|false)[] # along each axis
---@param text any # an order, as users write it
---@return AxisOrder
function grid.axes_in_order(dimensions, text)
  if text == "auto" then core.raise 'reorder needs an order such as "z x y"; weft.tune finds the best one' end
  return order.of_axes(dimensions, options.check({ order = text or false }, RULES).order)
end

--- The axis of a field or of a declaration.
---@param value any
---@return Range
function grid.axis(value)
  if getmetatable(value) ~= range.metatable and type(value) ~= "number" then
    core.raise("an axis is given by a range or an integer, not by " .. core.describe(value))
  end
  local axis = range.of(value)
  if axis.step ~= 1 then core.raise "the axis of a field cannot have a step" end
  return axis
end

--- A field over the ranges in `...`, which may end in options.
---@param sizes table<string, integer>
---@param defaults FieldOptions
---@param ... any
---@return View
function grid.new_field(sizes, defaults, ...)
  local given, chosen = table.pack(...), defaults
  local last = given[given.n]
  if type(last) == "table" and getmetatable(last) ~= range.metatable then
    chosen, given.n = options.check(last, RULES, defaults), given.n - 1
  end
  local first, count, dimension = {}, {}, {}
  for n = 1, given.n do
    local axis = grid.axis(given[n])
    local size = axis.dimension and sizes[axis.dimension]
    if size == nil then core.raise(("dimension '%s' has no size here"):format(axis.dimension)) end
    first[n], count[n], dimension[n] = axis.first, math.max(0, (size or 0) + axis.length), axis.dimension
    if size and axis.length > math.maxinteger - size or count[n] > 0 and first[n] + (count[n] - 1) < first[n] then
      core.raise "the indices of this field overflow"
    end
  end
  if grid.trial then grid.trial.note(dimension) end
  local tuning = chosen.order and chosen.order.automatic and require "weft.experiments.tuning"
  local axes = order.of_axes(dimension, tuning and order.parse(tuning.order_of(sizes)) or chosen.order)
  local names = chosen.device ~= "reference" and chosen.split
  local split = names and require "weft.fields.split".of_axes(dimension, names, sizes)
  if names and names[1] then axes = order.without_blocks(axes) end
  local view = core.new_field {
    cell = chosen.type or "f64", device = chosen.device or "cpu", rank = given.n, first = first, count = count,
    order = axes, split = split or nil, dimension = dimension, sizes = sizes,
  }
  if tuning then tuning.make_automatic(sizes, view) end
  return view
end

--- A zeroed field over the ranges, which may be followed by options.
---@param ... Range|integer|table
---@return View
function Grid:field(...)
  if getmetatable(self) ~= Grid then core.raise "write grid:field(...), with a colon" end
  return grid.new_field(self.sizes, self.defaults, ...)
end

---@param sizes table<string, integer> # by the name of each dimension
---@param given table? # options for all its fields
---@return Grid
function grid.new(sizes, given)
  if type(sizes) ~= "table" then core.raise "a grid takes a table of sizes, such as { x = 100, y = 50 }" end
  local checked = {}
  for name, size in pairs(sizes) do
    if type(name) ~= "string" then core.raise "the sizes of a grid have names, as in { x = 100, y = 50 }" end
    if RULES[name] and type(size) == "string" then
      core.raise(("options go in a second table, as in weft.grid({ x = 100 }, { %s = ... })"):format(name))
    end
    checked[name] = type(size) == "number" and size >= 0 and math.tointeger(size)
      or core.raise(("the size of '%s' must be a whole number from 0, not %s"):format(name, core.describe(size)))
  end
  local chosen = options.check(given, RULES)
  local usual = { device = core.setting "WEFT_DEVICE", order = core.setting "WEFT_ORDER" }
  usual.split, usual.type = core.setting "WEFT_SPLIT", grid.trial and grid.trial.type
  for name in pairs(chosen) do usual[name] = nil end
  return setmetatable({ sizes = checked, defaults = options.check(usual, RULES, chosen) }, Grid)
end

--- A range for each name. Dimensions with the same name are the same.
---@param ... string
---@return Range ...
function grid.dims(...)
  local dims = table.pack(...)
  for n = 1, dims.n do
    local name = dims[n]
    if type(name) ~= "string" or not name:find(order.NAME) then
      core.raise('a dimension needs a name such as "x", not ' .. core.describe(name))
    end
    dims[n], declared[name] = range.dimension(name), true
  end
  return table.unpack(dims, 1, dims.n)
end

return grid
