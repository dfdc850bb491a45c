-- Calls of kernels, the outermost and those inside it: fields meet their declarations, and dimensions get sizes.
local captures = require "weft.evaluator.captures"
local constants = require "weft.evaluator.constants"
local core = require "weft.core"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local operations = require "weft.evaluator.operations"
local session = require "weft.evaluator.session"
local state = require "weft.evaluator.state"
local storage = require "weft.evaluator.storage"
local values = require "weft.evaluator.values"

local kind_of, literal = values.kind_of, errors.literal

--- One axis of an argument, and what was declared for it.
---@class Binding
---@field name string # of the parameter
---@field position integer
---@field range Range
---@field axis Axis|Span

local kernels = {}

--- Makes a kernel the current one. Its type of floats is settled when its arguments are known.
---@param definition KernelDefinition
---@param outer Activation?
function kernels.activate(definition, outer)
  local options, specialisation = definition.options, session.specialisation
  if outer and options.exact and not specialisation.exact then
    session.lessons.exact = true
    error({ retry = true }, 0)
  end
  specialisation.reproducible = specialisation.reproducible or options.reproducible or false
  session.activation = {
    definition = definition,
    sizes = {},
    dimensions = {},
    float = "f64",
    precision = options.precision or options.exact and "f64" or outer and outer.precision,
    trap_nan = options.trap_nan or outer and outer.trap_nan,
  }
end

---@param definition KernelDefinition
---@param name string?
---@param argument Value
---@param position integer
local function check_argument(definition, name, argument, position)
  local declaration, is_field = definition.declarations[name], kind_of(argument) == "view"
  local what = ("argument %d of kernel '%s'"):format(position, definition.name)
  if declaration and not is_field then
    emit.fail("%s, '%s', must be a field, but it is a %s value", what, name, operations.noun(argument))
  elseif is_field and not declaration and name then
    emit.fail("%s is a field, so '%s' must be declared with its ranges, as in %s = { x }", what, name, name)
  elseif declaration and argument.rank ~= #declaration then
    emit.fail("%s, '%s', is declared with rank %d, but has rank %d", what, name, #declaration, argument.rank)
  end
end

--- Gives the view that the kernel sees, with axes of its own that `bindings` will renumber.
---@param view Slice
---@param name string
---@param declaration Range[]
---@param bindings Binding[]
---@return Slice
local function redeclare(view, name, declaration, bindings)
  local axes, position = {}, 0
  for n, axis in ipairs(view.axes) do
    axes[n] = { offset = axis.offset, step = axis.step, count = axis.count, dimension = axis.dimension }
    if axis.count then
      position = position + 1
      bindings[#bindings + 1] = { name = name, position = position, range = declaration[position], axis = axes[n] }
    end
  end
  local declared = storage.with_axes(view, axes, 1)
  declared.name = name
  storage.identify(declared)
  return declared
end

---@param binding Binding
---@return string # for a message, with a %d for its extent
local function describe(binding)
  return ("axis %d of '%s' has %%d cells"):format(binding.position, literal(binding.name))
end

---@param binding Binding
---@param prefix string
local function take_size(binding, prefix)
  local activation, range, count = session.activation, binding.range, binding.axis.count
  emit.require(integers.compare("le", range.length, count),
    ("%s%s, too few for %s"):format(prefix, describe(binding), literal(tostring(range))), count)
  local size = integers.sub(count, range.length)
  if session.state.path == true and session.scope.depth == 0 then integers.bounded(size, 0, math.huge) end
  activation.sizes[range.dimension] = size
  activation.dimensions[range.dimension] = binding.axis.dimension
end

--- After this, axes along the same dimension have the very same count.
---@param bindings Binding[]
local function bind_sizes(bindings)
  local sizes, source = session.activation.sizes, {}
  local prefix = ("in this call of kernel '%s', "):format(literal(session.activation.definition.name))
  for _, is_shrunk in ipairs { false, true } do -- an empty inner range says nothing about the size
    for _, binding in ipairs(bindings) do
      local dimension = binding.range.dimension
      if dimension and not sizes[dimension] and (binding.range.length < 0) == is_shrunk then
        take_size(binding, prefix)
        source[dimension] = binding.name
      end
    end
  end
  for _, binding in ipairs(bindings) do
    local range, axis = binding.range, binding.axis
    local count = integers.max(integers.add(sizes[range.dimension] or 0, range.length), 0)
    if count ~= axis.count then
      local why = range.dimension and (" as %s, given the size of '%s'"):format(range, source[range.dimension])
      emit.require(integers.compare("eq", axis.count, count),
        ("%s%s, but needs %%d%s"):format(prefix, describe(binding), literal(why or "")), axis.count, count)
    end
    axis.first, axis.count = range.first, count
  end
end

--- Floats are f32 if there are float fields, and all are.
---@param arguments Tuple
---@return "f32"|"f64"
local function float_type(arguments)
  local activation, cells = session.activation, {}
  if session.scope.parallel then return session.scope.float end
  for cell in pairs(session.lessons.cells[activation.definition.body] or {}) do cells[cell] = true end
  for n = 1, arguments.n do
    if kind_of(arguments[n]) == "view" then cells[arguments[n].cell] = true end
  end
  return activation.precision or cells.f32 and not cells.f64 and "f32" or "f64"
end

--- Runs the body of the current kernel.
---@param body Closure
---@param arguments Tuple # with no unions for fields
---@return Tuple
function kernels.run(body, arguments)
  local definition, bindings = session.activation.definition, {}
  local bound = values.tuple(table.unpack(arguments, 1, math.max(arguments.n, #definition.parameters)))
  for position = 1, bound.n do
    local name = definition.parameters[position]
    check_argument(definition, name, bound[position], position)
    local declaration = definition.declarations[name]
    if declaration then bound[position] = redeclare(bound[position], name, declaration, bindings) end
  end
  bound.n = arguments.n
  bind_sizes(bindings)
  session.activation.float = float_type(bound)
  if not session.frame.caller then constants.make_all() end
  return operations.call(body, bound)
end

--- What core.size_of means in a kernel.
---@param dimension string
---@return Integer
function kernels.size_of(dimension)
  local activation = session.activation
  return activation.sizes[dimension] or
    emit.fail("dimension '%s' has no size in kernel '%s', since no field is declared with it. %s", dimension,
      activation.definition.name, "Pass the size as a number instead")
end

---@param kernel Captured
---@param arguments Tuple
---@return Tuple
local function call(kernel, arguments)
  local definition, outer = core.kernel_definition(kernel.host) --[[@as KernelDefinition]], session.activation
  for position, name in ipairs(definition.parameters) do
    if definition.declarations[name] and kind_of(arguments[position]) == "union" then
      return state.cases(arguments[position], function(plain)
        local narrowed = values.tuple(table.unpack(arguments, 1, arguments.n))
        narrowed[position] = plain
        return call(kernel, narrowed)
      end)
    end
  end
  kernels.activate(definition, outer)
  local results = kernels.run(captures.body(definition.body, kernel.history, false), arguments)
  session.activation = outer
  return results
end

values.kinds.kernel = { type = "userdata", noun = "kernel", call = call }

return kernels
