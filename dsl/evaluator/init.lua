-- The front end: partial evaluation of a kernel's bytecode into IR, for given kinds of argument.
--
-- interpreter.lua runs the bytecode on the values of values.lua, in the states of state.lua. Whatever is known
-- is computed on the spot, so tables, closures, views and inner kernels leave no trace, and the rest becomes IR.
local bytecode = require "weft.evaluator.bytecode"
local captures = require "weft.evaluator.captures"
local conditions = require "weft.evaluator.conditions"
local core = require "weft.core"
local errors = require "weft.evaluator.errors"
local ir = require "weft.ir"
local kernels = require "weft.evaluator.kernels"
local numbers = require "weft.evaluator.numbers"
local operations = require "weft.evaluator.operations"
local session = require "weft.evaluator.session"
local values = require "weft.evaluator.values"

require "weft.evaluator.interpreter"
require "weft.evaluator.base_library"
require "weft.evaluator.bulk"
require "weft.evaluator.math_library"
require "weft.evaluator.weft_library"

--- One step of the walk over everything that a specialisation took from outside. A later call may use the
--- specialisation if it can repeat the steps in order, and each value passes its test.
---@class Read
---@field how "argument"|"upvalue"|"slot"|"metatable"|"length"|"size"|"constant"|"derived" # raw; "size" counts all keys
---@field from integer? # the earlier read that gave the function or table; 0 is the kernel's function
---@field key any # the number of the argument or upvalue, or the key of the slot
---@field test "same"|"code"|"table"|"integer"|"float"|"boolean"|"field" # from "table" on, any of that kind passes
---@field value any # for "same": raw equality, with the same kind of number and the same bits. For "code": a dump.
--- For "derived": a function that gives the value, from the table and the name of the device
---@field cell string? # for "field": "f64", "u8" and so on
---@field rank integer? # for "field"
---@field first integer[]? # for a captured "field": the first index of each axis. Any will do for an argument
---@field cursor integer? # likewise, the axis that its next index goes to

--- A Lua value made from the IR's results: that of the first alternative that applies. The last always does.
---@alias Outcome Alternative[]

---@class Alternative
---@field when integer? # it applies if this result of the IR, counted from 1, is true
---@field result integer? # the value is this result of the IR, whose type says if it is an integer, float or boolean
---@field value any # or else this constant, which may be nil

---@class Specialisation
---@field ir Builder # dsl/evaluator/ir.h gives its IrFunction
---@field reads Read[] # begins with one "argument" per parameter of the function, or per argument if it has `...`
---@field parameters integer[] # per parameter of the IR, the read that gives its array, i64, f64 or bool
---@field results Outcome[]
---@field result_count Outcome # how many of `results` the call returns
---@field exact boolean # the kernel, or one that it calls, asks for this
---@field reproducible boolean # likewise

local evaluator = {}

---@type table<Kernel, History>
local histories = setmetatable({}, { __mode = "k" })

---@param value Value
---@return Outcome
local function outcome(value)
  local alternatives = {}
  local function add(when, plain)
    local kind = values.kind_of(plain)
    if kind == "mixed" then
      add(conditions.both(when, plain.is_integer), plain.integer)
      return add(when, plain.float)
    end
    local alternative = { when = when ~= true and session.ir:result(conditions.to_bit(when)) or nil }
    if type(plain) ~= "table" then
      alternative.value = plain
    elseif kind == "boolean" or values.is_number(plain) then
      if kind == "float" then plain = numbers.to_float(plain, "f64") end
      alternative.result = session.ir:result(kind == "boolean" and conditions.to_bit(plain) or plain)
    else
      errors.refuse("a kernel can return numbers and booleans, but not a %s", operations.noun(plain))
    end
    alternatives[#alternatives + 1] = alternative
  end
  local options = values.options(value)
  for n, option in ipairs(options) do add(n == #options or option.when, option.value) end
  return alternatives
end

--- Stands for the call from outside. Errors in it are reported where the kernel's function is defined.
---@param definition KernelDefinition
---@return Frame
local function outermost_frame(definition)
  local body = bytecode.decode(definition.body) --[[@as Proto]]
  local proto = { internal = true, file = body.file, path = body.path, registers = 0 }
  local instruction = { op = "CALL", a = 0, b = 0, c = 0, k = false, pc = 1, line = body.line }
  return { proto = proto, instruction = instruction, depth = 0, seeds = {} }
end

---@param definition KernelDefinition
---@param lessons Lessons
local function begin(definition, lessons)
  session.ir, session.lessons, session.frame = ir.new(definition.name), lessons, outermost_frame(definition)
  session.specialisation = {
    ir = session.ir,
    reads = {},
    parameters = {},
    results = {},
    result_count = {},
    exact = definition.options.exact or lessons.exact or false,
    reproducible = false,
  }
  session.state = { path = true, registers = {}, changes = {}, since = 0 }
  session.scope = { depth = 0, assumed = true, float = "f64", checked = {}, admits = {} }
  session.outside, session.classes = {}, {}
  session.branches, session.choices, session.restrictions = {}, {}, {}
  session.condition_count, session.cell_count, session.dimension_count, session.demoted_count = 0, 0, 0, 0
  session.view_count, session.clock, session.unrolled, session.suspect_call = 0, 0, 1, false
  kernels.activate(definition)
end

---@param definition KernelDefinition
---@param history History
---@param given table # the arguments, packed
---@return Specialisation
local function evaluate(definition, history, given)
  local body, count = captures.body(definition.body, history, true), #definition.parameters
  local arguments = { kind = "tuple", n = body.proto.is_vararg and math.max(given.n, count) or count }
  for position = 1, arguments.n do
    local name, host = definition.parameters[position], given[position]
    arguments[position] = captures.argument(position, host, history, name or "...", definition.declarations[name])
    session.suspect_call = session.suspect_call or host == nil or type(host) == "string" or type(host) == "boolean"
  end

  local specialisation, returns, results = session.specialisation, errors.survives(kernels.run, body, arguments)
  if not returns then results = values.tuple() end
  for n = 1, results.n do specialisation.results[n] = outcome(results[n]) end
  specialisation.result_count = outcome(results.count or results.n)
  session.ir:verify()
  return specialisation
end

--- Gives a place to the errors that are not the evaluator's own.
---@param problem any
---@return any
local function message_for(problem)
  if type(problem) == "table" and problem.refusal then return problem.refusal end
  if type(problem) ~= "string" or problem:find "not enough memory" or problem:find "interrupted" then return problem end
  if problem:find "stack overflow" then problem = "the calls, loops and branches here are nested too deeply" end
  return session.ir:report(errors.site(errors.literal(problem)))
end

---@param kernel Kernel
---@param given table
---@return Specialisation
local function attempt_until_done(kernel, given)
  local definition = core.kernel_definition(kernel) --[[@as KernelDefinition]]
  local lessons = { unroll = {}, fix = {}, cells = {}, constants = {} }
  histories[kernel], session.steps = histories[kernel] or captures.new_history(), 0
  while true do
    begin(definition, lessons)
    local is_done, result = pcall(evaluate, definition, histories[kernel], given) ---@type boolean, any
    if is_done then return result end
    if type(result) ~= "table" or not result.retry then error(message_for(result), 0) end
  end
end

--- Empties the session into a table, and fills it from another.
---@param contents table
---@return table
local function swap_session(contents)
  local old = {}
  for key, value in pairs(session) do old[key], session[key] = value, nil end
  for key, value in pairs(contents) do session[key] = value end
  return old
end

--- Raises a message that names the file and line if the call is bad or the kernel cannot be compiled.
--- It remembers, per kernel, the captured numbers that it saw, and makes those that change run-time values.
---@param kernel Kernel
---@param ... any the arguments of the call
---@return Specialisation
function evaluator.specialise(kernel, ...)
  local interrupted = swap_session {} -- a finaliser may call a kernel while another is being evaluated
  local is_done, result = pcall(attempt_until_done, kernel, table.pack(...))
  swap_session(interrupted)
  return is_done and result or error(result, 0)
end

return evaluator
