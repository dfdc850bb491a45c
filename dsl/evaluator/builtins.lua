-- How the functions that are not written in Lua get a meaning in kernels.
local captures = require "weft.evaluator.captures"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local operations = require "weft.evaluator.operations"
local state = require "weft.evaluator.state"
local values = require "weft.evaluator.values"

---@class Builtin
---@field run function # from values to values
---@field folds boolean? # if all its arguments are known, the real function gives the answer
---@field takes_unions boolean? # otherwise it runs once for each option

local builtins = {}

--- Gives a meaning to a function of the host's, or with none makes a new function.
---@param host function?
---@param builtin Builtin
---@return Value
function builtins.define(host, builtin)
  if host then captures.builtins[host] = builtin end
  return { kind = "builtin", builtin = builtin }
end

--- The same for a function of Lua's own, which the program may have removed, or replaced with one in Lua.
---@param host function?
---@param builtin Builtin
function builtins.standard(host, builtin)
  if type(host) == "function" and debug.getinfo(host, "S").what == "C" then builtins.define(host, builtin) end
end

---@param name string
---@param position integer
---@param expected string
---@param value Value
---@return any # never
function builtins.bad_argument(name, position, expected, value)
  emit.fail("bad argument #%d to '%s' (%s expected, got %s)", position, name, expected, operations.noun(value))
end

---@param ok boolean
---@param ... any
---@return Tuple
local function folded(ok, ...)
  if not ok then emit.fail("%s", (...)) end
  local results = values.tuple(...)
  for n = 1, results.n do results[n] = captures.constant(results[n]) end
  return results
end

---@param callee { builtin: Builtin?, host: function? }
---@param arguments Tuple
---@return Tuple
local function call(callee, arguments)
  local builtin, are_known = callee.builtin or captures.builtins[callee.host], true
  if not builtin then
    errors.refuse("this function%s only exists in the interpreter. %s", operations.origin(callee),
      "Call it outside the kernel, or run on the 'reference' device")
  end
  for position = 1, arguments.n do
    local argument = arguments[position]
    if values.kind_of(argument) == "union" and not builtin.takes_unions then
      return state.cases(argument, function(plain)
        local narrowed = values.tuple(table.unpack(arguments, 1, arguments.n))
        narrowed[position], narrowed.count = plain, arguments.count
        return call(callee, narrowed)
      end)
    end
    are_known = are_known and type(argument) ~= "table"
  end
  values.require_count(arguments)
  if are_known and builtin.folds then return folded(pcall(callee.host, table.unpack(arguments, 1, arguments.n))) end
  return values.tuple(builtin.run(table.unpack(arguments, 1, arguments.n)))
end

values.kinds.builtin = { type = "function", call = call }

return builtins
