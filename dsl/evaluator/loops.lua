-- Sequential loops: rolled into a FOR if they can be, and unrolled if they must be.
--
-- What a loop carries is found by evaluating its body, comparing the state at the end with that at the head, and
-- trying again with whatever differed made to vary, until nothing new does. A FOR has one way out, so every
-- `break`, `goto` and `return` ends the round, and flags say afterwards which it was.
local bytecode = require "weft.evaluator.bytecode"
local conditions = require "weft.evaluator.conditions"
local demands = require "weft.evaluator.demands"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local limits = require "weft.evaluator.limits"
local places = require "weft.evaluator.places"
local records = require "weft.evaluator.records"
local session = require "weft.evaluator.session"
local shapes = require "weft.evaluator.shapes"
local state = require "weft.evaluator.state"
local values = require "weft.evaluator.values"

--- The paths that leave a piece of code, by the instruction that each goes to.
---@alias Exits table<integer, State>

---@class Loop
---@field instruction Instruction # the first
---@field live integer # the registers below this outlive a round
---@field count Integer? # of its rounds, if that is known before the first
---@field after integer? # where it goes when they are over
---@field name string? # of its variable
---@field unrolls boolean? # it only makes sense unrolled
---@field round fun(counter: Integer): State?, Exits # gives the state that goes round again, and the others

--- The last pass over a rolled loop.
---@class Pass
---@field loop Loop
---@field entry State
---@field head State
---@field back State?
---@field exits Exits
---@field carried Place[]
---@field shapes table<Place, Shape>
---@field has_records table<Place, true> # their tables are carried as records

local loops = {}

local FEW_ROUNDS, FEW_COPIES = 4, 64

---@param exits Exits
---@return integer[]
local function targets_of(exits)
  local targets = {}
  for target in pairs(exits) do targets[#targets + 1] = target end
  table.sort(targets)
  return targets
end
loops.targets_of = targets_of

---@param loop Loop
---@return Exits
local function unroll(loop)
  local all, frame = {}, session.frame
  for counter = 0, limits.rounds do
    if counter == loop.count then
      all[loop.after] = state.merge(all[loop.after], session.state)
      return all
    end
    local back, exits = loop.round(counter)
    for _, target in ipairs(targets_of(exits)) do all[target] = state.merge(all[target], exits[target]) end
    if not back then return all end
    session.state = back
  end
  frame.instruction = loop.instruction
  return errors.refuse("this loop must be unrolled, because %s, but it may have more than %d rounds",
    session.lessons.unroll[loop.instruction] or "it walks through a table", limits.rounds)
end

--- Does a value hold a table that is made in the loop, and that had better be carried than have the loop unrolled?
---@param pass Pass
---@param value Value
---@return boolean
local function needs_records(pass, value)
  if values.kind_of(values.made_since(value, pass.head.since)) ~= "table" then return false end
  local count = pass.loop.count
  if type(count) == "number" and count <= FEW_COPIES then demands.unroll(pass.loop, "it hands on a table") end
  return true
end

---@param pass Pass
---@param name string
---@param value Value
local function check_escape(pass, name, value)
  local object = values.made_since(value, pass.head.since)
  if not object then return end
  local kind = values.kinds[object.kind]
  local reason = ("%s holds a %s that is made in it"):format(name, object.owner and "temp" or kind.noun or kind.type)
  demands.unroll(pass.loop, reason)
  errors.refuse("this loop cannot be compiled, because %s. Make that before the loop", reason)
end

---@param pass Pass
---@param from State
---@param place Place
---@return Value
local function value_at(pass, from, place)
  local value = places.read(from, place)
  return pass.has_records[place] and records.of(value, from, pass.loop, pass.head.since) or value
end

--- The shape of a place that a round changes.
---@param pass Pass
---@param place Place
---@param ending State? # of the round
---@return Shape
local function shape_at(pass, place, ending)
  local shape = pass.shapes[place] ---@type Shape?
  if not shape then pass.carried[#pass.carried + 1] = place end
  local is_carried = shape and ending ~= pass.back -- then it is too late to change
  if ending and not pass.has_records[place] and not is_carried and needs_records(pass, places.read(ending, place)) then
    pass.has_records[place], shape = true, nil
  end
  local is_new = type(place) == "number" and place >= pass.loop.live
  pass.shapes[place] = shape or is_new and shapes.empty() or shapes.of(value_at(pass, pass.entry, place))
  return pass.shapes[place]
end

---@param pass Pass
---@param place Place
---@return string
local function name_at(pass, place) return places.name(place, pass.loop.instruction.pc) end

---@param pass Pass
---@return boolean grew
local function widen(pass)
  local grew = false
  for _, place in ipairs(pass.back and places.changed(pass.head, pass.back, pass.loop.live) or {}) do
    local had_records = pass.has_records[place]
    local shape, value = shape_at(pass, place, pass.back), value_at(pass, pass.back, place)
    check_escape(pass, ("'%s'"):format(name_at(pass, place)), value)
    grew = shapes.widen(shape, value) or pass.has_records[place] ~= had_records or grew
  end
  return grew
end

---@class Ending
---@field state State
---@field live integer

--- The value with which a round ends, on whichever path, of those where the place still matters.
---@param pass Pass
---@param endings Ending[]
---@param place Place
---@return boolean matters
---@return Value
local function last_value(pass, endings, place)
  local path, value = false, nil ---@type Condition, Value
  for _, ending in ipairs(endings) do
    if type(place) ~= "number" or place < ending.live then
      local own, wider = ending.state.path, conditions.either(path, ending.state.path)
      value = values.join(not path or conditions.given(own, wider), value_at(pass, ending.state, place), value)
      path = wider
    end
  end
  return path ~= false, value
end

---@param pass Pass
---@param shape Shape
---@param name string
---@param value Value
local function feed(pass, shape, name, value)
  check_escape(pass, name, value)
  shapes.feed(shape, value)
end

---@param pass Pass
---@param targets integer[]
local function feed_places(pass, targets)
  local endings = { pass.back and { state = pass.back, live = pass.loop.live } or nil }
  for _, target in ipairs(targets) do
    local exit = pass.exits[target]
    local live = exit.returned and 0 or bytecode.variable_count(session.frame.proto, target)
    endings[#endings + 1] = { state = exit, live = live }
    for _, place in ipairs(places.changed(pass.head, exit, live)) do shape_at(pass, place, exit) end
  end
  for _, place in ipairs(pass.carried) do
    local matters, value = last_value(pass, endings, place)
    if matters then feed(pass, pass.shapes[place], ("'%s'"):format(name_at(pass, place)), value) end
  end
end

--- Carries out of the open loop something that means nothing before it.
---@param pass Pass
---@param value Value
---@param shape Shape?
---@return Shape
local function export(pass, value, shape)
  shape = shape or shapes.empty()
  feed(pass, shape, "a result", value)
  return shape
end

---@param pass Pass
---@param exit State
---@return fun(): Tuple # to call once the loop is closed
local function export_results(pass, exit)
  local returned, exported = exit.returned --[[@as Tuple]], {}
  for n = 1, returned.n do
    local value = values.narrow(returned[n], exit.path)
    if needs_records(pass, value) then value = records.of(value, exit, pass.loop, pass.head.since) end
    exported[n] = export(pass, value)
  end
  local count = returned.count and export(pass, returned.count)
  return function()
    local results = { kind = "tuple", n = returned.n, count = count and shapes.finish(count) }
    for n = 1, returned.n do results[n] = shapes.finish(exported[n]) end
    return results
  end
end

--- Closes the loop, and splits the path after it by the way that it was left.
---@param pass Pass
---@return Exits
local function close(pass)
  local loop, entry, targets = pass.loop, pass.entry, targets_of(pass.exits)
  local back_path = pass.back and pass.back.path or false
  local taken, results, ended = {}, {}, back_path
  feed_places(pass, targets)
  for n, target in ipairs(targets) do
    local exit = pass.exits[target]
    taken[n] = (loop.count or n < #targets) and export(pass, exit.path, shapes.of(false))
    results[n] = exit.returned and export_results(pass, exit)
    ended = conditions.either(ended, exit.path)
  end
  session.ir:close(conditions.to_bit(conditions.given(back_path, ended)))
  session.scope = session.scope.outer

  local after, exits, rest = state.fork(entry, entry.path), {}, entry.path
  session.state = after
  for _, place in ipairs(pass.carried) do places.write(place, shapes.finish(pass.shapes[place])) end
  for n, target in ipairs(targets) do
    local is_taken = not taken[n] or shapes.finish(taken[n])
    local path = conditions.both(rest, is_taken)
    if path then
      exits[target] = state.fork(after, path)
      exits[target].returned = results[n] and results[n]()
    end
    rest = conditions.choose(is_taken, false, rest)
  end
  if loop.count and rest then exits[loop.after] = state.merge(exits[loop.after], state.fork(after, rest)) end
  return exits
end

---@param pass Pass
local function evaluate(pass)
  local loop = pass.loop
  if loop.count then emit.open_loop("for", loop.count) else emit.open_loop("for") end
  local counter, _, most = session.ir:counter(1), integers.bounds(loop.count or math.maxinteger)
  session.scope.loop, counter.loop = loop, loop
  session.ir:name(counter, loop.name)
  pass.head = state.fork(pass.entry, true)
  session.state = pass.head
  for _, place in ipairs(pass.carried) do
    places.write(place, shapes.begin(pass.shapes[place], name_at(pass, place)))
  end
  session.state = state.fork(pass.head, true)
  pass.back, pass.exits = loop.round(integers.bounded(counter, 0, math.max(most - 1, 0)))
  session.frame.instruction = loop.instruction
end

--- Registers name the same variables from one evaluation of a loop to the next. Cells do not.
---@param entry State
---@param register integer
---@return Place
local function place_in(entry, register)
  local held = entry.registers[register + 1]
  return values.kind_of(held) == "cell" and held or register
end

---@param loop Loop
---@return Exits
local function roll(loop)
  local entry, scope, mark, seeds = session.state, session.scope, session.ir:mark(), session.frame.seeds
  local pass = { loop = loop, entry = entry, head = entry, exits = {}, carried = {}, shapes = {}, has_records = {} }
  local earlier = seeds[loop.instruction] or {}
  for register = 0, loop.live - 1 do
    if earlier[register] then shapes.seed(shape_at(pass, place_in(entry, register)), earlier[register]) end
  end
  evaluate(pass)
  while widen(pass) do
    session.ir:rollback(mark)
    session.state, session.scope = entry, scope
    evaluate(pass)
  end
  for register = 0, loop.live - 1 do earlier[register] = pass.shapes[place_in(entry, register)] end
  seeds[loop.instruction] = earlier
  return close(pass)
end

--- Evaluates a loop from the current state.
---@param loop Loop
---@return Exits
function loops.run(loop)
  local count, copies = loop.count, session.unrolled
  local is_constant = type(count) == "number"
  local is_short = is_constant and count <= FEW_ROUNDS and count * copies <= FEW_COPIES
  if is_constant and count <= 1 or is_short and session.scope.parallel then
    session.unrolled = copies * math.max(count --[[@as integer]], 1)
    local exits = unroll(loop)
    session.unrolled = copies
    return exits
  end
  local can_unroll = not count or is_constant and count <= limits.rounds
  if loop.unrolls or can_unroll and session.lessons.unroll[loop.instruction] then return unroll(loop) end

  local entry, frame, scope, activation = session.state, session.frame, session.scope, session.activation
  local mark = session.ir:mark()
  local rolled, outcome = pcall(roll, loop) ---@type boolean, any
  if rolled then return outcome end
  if type(outcome) ~= "table" or outcome.loop ~= loop then error(outcome, 0) end
  session.ir:rollback(mark)
  session.state, session.frame, session.scope, session.activation = entry, frame, scope, activation
  session.unrolled = copies
  return loops.run(loop)
end

return loops
