-- Runs bytecode on every path at once. Instructions are visited in order, and the paths that wait at each are
-- merged first, so `if`, `and`, `break`, `goto` and `return` are all just jumps. Calls are inlined.
local bytecode = require "weft.evaluator.bytecode"
local conditions = require "weft.evaluator.conditions"
local errors = require "weft.evaluator.errors"
local instructions = require "weft.evaluator.instructions"
local limits = require "weft.evaluator.limits"
local loops = require "weft.evaluator.loops"
local session = require "weft.evaluator.session"
local state = require "weft.evaluator.state"
local values = require "weft.evaluator.values"

local both, negate = conditions.both, conditions.negate

--- A stretch of one function's code that is being run.
---@class Region
---@field from integer
---@field to integer
---@field is_round boolean? # it is one round of the loop that starts at `from`
---@field waiting Exits

local interpreter = {}

---@param region Region
---@param pc integer
---@param path State
local function wait(region, pc, path) region.waiting[pc] = state.merge(region.waiting[pc], path) end

--- A `while`, `repeat` or `goto` loop.
---@param head Instruction
---@return Exits
local function run_loop(head)
  return loops.run {
    instruction = head,
    live = bytecode.variable_count(session.frame.proto, head.pc),
    round = function() return interpreter.run_round(head.pc, head.loop_end, head.pc, true) end,
  }
end

---@param region Region
---@param instruction Instruction
---@param target integer|Exits
---@param condition Condition? # if it may fail, the path then skips the jump that follows a test
local function leave(region, instruction, target, condition)
  local current = session.state
  if type(target) == "table" then
    for _, pc in ipairs(loops.targets_of(target)) do wait(region, pc, target[pc]) end
    return
  end
  condition = condition == nil or conditions.settle(condition)
  if type(condition) == "boolean" then return wait(region, condition and target or instruction.pc + 2, current) end
  wait(region, target, state.fork(current, both(current.path, condition)))
  wait(region, instruction.pc + 2, state.fork(current, both(current.path, negate(condition))))
end

---@param instruction Instruction
local function box_variables(instruction)
  for _, register in ipairs(instruction.boxes) do
    state.box(register, bytecode.variable(session.frame.proto, instruction.pc, register).name)
  end
end

--- Runs the current state until it jumps, or comes to where another is waiting.
---@param region Region
---@param pc integer
local function run_straight(region, pc)
  local frame, waiting = session.frame, region.waiting
  local code = frame.proto.code
  repeat
    local instruction = code[pc]
    frame.instruction, session.steps = instruction, session.steps + 1
    if session.steps > limits.steps then
      errors.refuse("the kernel is too large: with its calls inlined, it takes over %d steps to compile", limits.steps)
    end
    if instruction.boxes then box_variables(instruction) end
    if instruction.loop_end and not (region.is_round and pc == region.from) then
      return leave(region, instruction, run_loop(instruction))
    end
    local target, condition = instructions[instruction.op](instruction, interpreter.run_round)
    if target then return leave(region, instruction, target, condition) end
    pc = pc + (instruction.extra and 2 or 1)
  until waiting[pc] or pc > region.to
  wait(region, pc, session.state)
end

--- An error ends the whole kernel, so the paths that are left need not exclude one that has ended in an error.
---@param region Region
---@return Exits
local function run(region)
  local waiting, alive = region.waiting, true ---@type Exits, Condition
  for pc = region.from, region.to do
    local current = waiting[pc]
    if current then
      local path = conditions.given(current.path, alive)
      waiting[pc], current.path, session.state = nil, path, current
      if not errors.survives(run_straight, region, pc) then alive = both(alive, negate(path)) end
    end
  end
  for pc, exit in pairs(waiting) do
    if pc > region.from and pc <= region.to then errors.refuse("a goto cannot jump into a loop in a kernel") end
    exit.path = conditions.given(exit.path, alive)
  end
  return waiting
end

---@alias RunRound fun(from: integer, to: integer, continue: integer, is_round: boolean?): State?, Exits

--- Runs part of the current function. Gives the path that ends at `continue`, and all the others.
---@type RunRound
function interpreter.run_round(from, to, continue, is_round)
  local exits = run { from = from, to = to, is_round = is_round, waiting = { [from] = session.state } }
  local back = exits[continue]
  exits[continue] = nil
  return back, exits
end

---@param closure Closure
---@param arguments Tuple
---@return Frame
local function new_frame(closure, arguments)
  local proto, caller = closure.proto, session.frame
  if not proto.source then errors.refuse("a kernel cannot call a function that has been stripped of its lines") end
  if caller.depth == limits.calls then
    errors.refuse("calls are inlined, and these go more than %d deep. %s", limits.calls,
      "Recursion must end when compiling: write a loop instead")
  end
  local seeds = caller.seeds[caller.instruction] or {}
  caller.seeds[caller.instruction] = seeds
  ---@type Frame
  local frame = {
    closure = closure,
    proto = proto,
    instruction = proto.code[1],
    caller = caller,
    depth = caller.depth + 1,
    seeds = seeds,
  }
  if proto.is_vararg then
    values.require_count(arguments)
    frame.varargs = values.tuple(table.unpack(arguments, proto.parameters + 1, arguments.n))
  end
  return frame
end

---@param closure Closure
---@param arguments Tuple
---@return Tuple
local function call(closure, arguments)
  local caller, entry, code = session.frame, session.state, closure.proto.code
  local registers, path, since = entry.registers, entry.path, entry.since
  session.frame = new_frame(closure, arguments)
  entry.registers = { table.unpack(arguments, 1, closure.proto.parameters) }
  local returning = interpreter.run_round(1, #code, #code + 1) or error(errors.DEAD_END, 0)
  session.frame, returning.registers = caller, registers
  return state.rejoin(returning, path, since)
end

values.kinds.closure = { type = "function", call = call }

return interpreter
