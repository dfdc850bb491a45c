-- Defining kernels, and their variants.
local core = require "weft.core"
local grid = require "weft.fields.grid"
local options = require "weft.options"
local range = require "weft.fields.range"

local MAX_RANK = core.max_rank

local definition = {}

--- The options that new kernels start with.
---@type KernelOptions
definition.defaults = {}

---@class Kernel
local methods = {}

--- A knob is 0 when it is left to the cost model, and a switch is 1 or -1.
---@type table<string, Rule>
local KNOBS = {}
for name, meaning in pairs(core.knobs) do
  KNOBS[name] = function(value)
    if meaning:find "^switch" then
      return type(value) == "boolean" and (value and 1 or -1) or nil, "true or false"
    end
    return type(value) == "number" and value >= 0 and value < 1 << 31 and math.tointeger(value) or nil,
      "a whole number of " .. meaning
  end
end

---@type table<string, Rule>
local RULES = {
  precision = options.one_of "f64",
  device = options.device,
  exact = options.boolean,
  reproducible = options.boolean,
  checks = options.boolean,
  trap_nan = options.boolean,
  schedule = function(value) return options.check(value, KNOBS) end,
}

--- What `with` has made of each kernel, so that a call of it in a loop finds its compiled code again.
---@type table<Kernel, table<string, Kernel>>
local variants = setmetatable({}, { __mode = "k" })

---@param chosen table
---@return string # the same for equal options
local function spelling(chosen)
  local words = {}
  for n, name in ipairs(options.sorted_keys(chosen)) do
    local value = chosen[name]
    words[n] = ("%s(%s)"):format(name, type(value) == "table" and spelling(value) or value)
  end
  return table.concat(words)
end

--- Another kernel, with these options on top of this one's.
---@param given table
---@return Kernel
function methods:with(given)
  local old = core.kernel_definition(self) or core.raise "write kernel:with { ... }, with a colon"
  local chosen = options.check(given, RULES, old.options)
  local made, key = variants[self] or {}, spelling(chosen)
  variants[self] = made
  made[key] = made[key] or core.new_kernel {
    name = old.name, body = old.body, parameters = old.parameters, declarations = old.declarations, options = chosen,
  }
  return made[key]
end

--- Finds the best schedule for calls like this one, and gives the trials.
---@param ... any
---@return table
function methods:tune(...) return require "weft.experiments.tuning".kernel(self, ...) end

core.Kernel.__index = methods
function core.Kernel.__tostring(kernel) return ("kernel '%s'"):format(assert(core.kernel_definition(kernel)).name) end

---@param body function
---@return string[] names
---@return table<string, true> set
local function parameters_of(body)
  local names, set = {}, {}
  for n = 1, debug.getinfo(body, "u").nparams do
    names[n] = debug.getlocal(body, n) or core.raise "a kernel needs the names of its parameters, which were stripped"
    set[names[n]] = true
  end
  return names, set
end

---@param parameter string
---@param axes any
---@return Range[]
local function declaration(parameter, axes)
  if type(axes) ~= "table" or getmetatable(axes) == range.metatable or #axes < 1 or #axes > MAX_RANK then
    core.raise(("declare '%s' with a list of 1 to %d ranges, such as { x, y }"):format(parameter, MAX_RANK))
  end
  local ranges = {}
  for n = 1, #axes do ranges[n] = grid.axis(axes[n]) end
  return ranges
end

---@param name string
---@param given any
---@return Kernel
local function define(name, given)
  local body = type(given) == "table" and given[1] or nil
  if type(body) ~= "function" or debug.getinfo(body, "S").what == "C" then
    return core.raise(("kernel '%s' needs a table that holds its declarations and one Lua function"):format(name))
  end
  local parameters, is_parameter = parameters_of(body)
  local declarations = {}
  for key, axes in pairs(given) do
    if is_parameter[key] then
      declarations[key] = declaration(key, axes)
    elseif key ~= 1 then
      core.raise(("kernel '%s' declares '%s', but the parameters of its function are (%s)")
        :format(name, key, table.concat(parameters, ", ")))
    end
  end
  return core.new_kernel {
    name = name, body = body, parameters = parameters, declarations = declarations, options = definition.defaults,
  }
end

---@param name string
---@return fun(given: table): Kernel
function definition.kernel(name)
  if type(name) ~= "string" then core.raise 'a kernel begins with its name, as in weft.kernel "heat" { ... }' end
  return function(given) return define(name, given) end
end

return definition
