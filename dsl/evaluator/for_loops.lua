-- The `for` statements: numeric, generic, and the parallel loop, which is a generic one over weft.each.
local bytecode = require "weft.evaluator.bytecode"
local conditions = require "weft.evaluator.conditions"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local loops = require "weft.evaluator.loops"
local numbers = require "weft.evaluator.numbers"
local operations = require "weft.evaluator.operations"
local parallel = require "weft.evaluator.parallel"
local session = require "weft.evaluator.session"
local spans = require "weft.evaluator.spans"
local state = require "weft.evaluator.state"
local values = require "weft.evaluator.values"

local get, set = state.get, state.set
local both, negate = conditions.both, conditions.negate

--- What weft.each gives.
---@class Each
---@field kind "each"
---@field spans Span[]
---@field born integer

local for_loops = {}

values.kinds.each = {
  type = "function",
  call = function() return errors.refuse("weft.each can only be used as in 'for i in weft.each(x) do'") end,
}

---@param i Instruction
---@param register integer
---@return string?
local function variable_name(i, register)
  local variable = bytecode.variable(session.frame.proto, i.pc + 1, register)
  return variable and variable.name
end

--- Runs the body of a loop if a condition holds, and leaves the loop if not.
---@param i Instruction
---@param run_round RunRound
---@param goes_on Condition
---@param after integer
---@param prepare function # sets the loop's variables
---@return State?
---@return Exits
local function round_if(i, run_round, goes_on, after, prepare)
  local entry = session.state
  goes_on = conditions.settle(goes_on)
  if goes_on == false then return nil, { [after] = entry } end
  local leaving = goes_on ~= true and state.fork(entry, both(entry.path, negate(goes_on)))
  if leaving then session.state = state.fork(entry, both(entry.path, goes_on)) end
  prepare()
  local back, exits = run_round(i.pc + 1, i.target - 1, i.target)
  if leaving then exits[after] = state.merge(exits[after], leaving) end
  return back, exits
end

---@param i Instruction
---@param run_round RunRound
---@param first Integer
---@param limit Number
---@param step Integer
---@return Exits
local function integer_loop(i, run_round, first, limit, step)
  local last, runs = numbers.integer_limit(limit, integers.compare("lt", 0, step))
  return loops.run {
    instruction = i,
    live = i.a,
    count = integers.select(runs, integers.rounds(first, last, step), 0),
    after = i.target + 1,
    name = variable_name(i, i.a + 3),
    round = function(counter)
      set(i.a + 3, integers.add(first, integers.mul(counter, step)))
      return run_round(i.pc + 1, i.target - 1, i.target)
    end,
  }
end

--- Lua tests the first round and the later ones in opposite ways, which shows when the limit is NaN.
---@param i Instruction
---@param run_round RunRound
---@param first Float
---@param limit Float
---@param step Float
---@return Exits
local function float_loop(i, run_round, first, limit, step)
  local rising, compare = numbers.compare("lt", 0, step), numbers.compare
  set(i.a, first)
  set(i.a + 1, negate(conditions.choose(rising, compare("lt", limit, first), compare("lt", first, limit))))
  return loops.run {
    instruction = i,
    live = i.a + 2,
    round = function()
      return round_if(i, run_round, get(i.a + 1), i.target + 1, function()
        local following = numbers.arithmetic("add", get(i.a), step)
        set(i.a + 3, get(i.a))
        set(i.a, following)
        set(i.a + 1, conditions.choose(rising, compare("le", following, limit), compare("le", limit, following)))
      end)
    end,
  }
end

---@param register integer
---@param what string
---@return Number
local function control_value(register, what)
  return state.cases(get(register), function(value)
    if spans.is_range(value) then
      emit.fail("'for' %s must be a number, not a range. A range r has r.first, r.last and #r", what)
    end
    if not values.is_number(value) then emit.fail("'for' %s must be a number, not %s", what, operations.noun(value)) end
    return value
  end)
end

---@param i Instruction
---@param run_round RunRound
---@return Exits
function for_loops.numeric(i, run_round)
  local first, limit = control_value(i.a, "initial value"), control_value(i.a + 1, "limit")
  local step = control_value(i.a + 2, "step")
  emit.require(negate(numbers.compare("eq", step, 0)), "'for' step is zero")
  local first_is_integer, integer_first = numbers.integer_part(first)
  local step_is_integer, integer_step = numbers.integer_part(step)
  local entry, are_integers = session.state, conditions.settle(both(first_is_integer, step_is_integer))
  if are_integers == true then return integer_loop(i, run_round, integer_first, limit, integer_step) end

  local exits = {}
  if are_integers then
    session.state = state.fork(entry, both(entry.path, are_integers))
    exits = integer_loop(i, run_round, integer_first, limit, integer_step)
    session.state, session.frame.instruction = state.fork(entry, both(entry.path, negate(are_integers))), i
  end
  local others = float_loop(i, run_round, numbers.to_float(first), numbers.to_float(limit), numbers.to_float(step))
  for _, target in ipairs(loops.targets_of(others)) do exits[target] = state.merge(exits[target], others[target]) end
  return exits
end

---@param i Instruction
---@param run_round RunRound
---@param each Each
---@return Exits
local function parallel_loop(i, run_round, each)
  local frame, names = session.frame, {}
  local variables = frame.proto.code[i.target].c
  if variables > #each.spans then
    emit.fail("this loop has %d variables, but weft.each was given %d %s", variables, #each.spans,
      #each.spans == 1 and "range" or "ranges")
  end
  for n = 1, variables do names[n] = variable_name(i, i.a + 3 + n) end
  parallel.run {
    spans = each.spans,
    live = i.a,
    names = names,
    body = function(indices)
      for n = 1, variables do set(i.a + 3 + n, indices[n]) end
      local ending, exits = run_round(i.pc + 1, i.target - 1, i.target)
      if next(exits) then
        frame.instruction = i
        errors.refuse("'break', 'return' and 'goto' cannot leave a parallel loop, whose iterations have no order. %s",
          "Use 'if' to skip work, and a reduction such as math.min to find an index")
      end
      return ending
    end,
  }
  return { [i.target + 2] = session.state }
end

---@param i Instruction
---@param run_round RunRound
---@return Exits
function for_loops.generic(i, run_round)
  local iterator, frame = values.narrow(get(i.a), session.state.path), session.frame
  if values.kind_of(iterator) == "each" then return parallel_loop(i, run_round, iterator) end
  if get(i.a + 3) then errors.refuse("a kernel cannot have <close> variables") end
  local call = frame.proto.code[i.target]
  return loops.run {
    instruction = i,
    live = i.a + 3,
    unrolls = values.kind_of(iterator) == "builtin",
    round = function()
      frame.instruction = call
      local survived, results = errors.survives(operations.call, iterator, values.tuple(get(i.a + 1), get(i.a + 2)))
      if not survived then return nil, {} end
      return round_if(i, run_round, negate(values.is_nil(results[1])), i.target + 2, function()
        set(i.a + 2, values.narrow(results[1], session.state.path))
        for n = 1, call.c do set(i.a + 3 + n, values.narrow(results[n], session.state.path)) end
      end)
    end,
  }
end

return for_loops
