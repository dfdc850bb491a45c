-- The parallel loop. One pass over its body finds the variables from outside that it changes, which must be
-- reductions. If there are any, a second builds them.
local conditions = require "weft.evaluator.conditions"
local emit = require "weft.evaluator.emit"
local integers = require "weft.evaluator.integers"
local places = require "weft.evaluator.places"
local reductions = require "weft.evaluator.reductions"
local session = require "weft.evaluator.session"
local state = require "weft.evaluator.state"

---@class ParallelLoop
---@field spans Span[]
---@field live integer # the registers below this are from outside
---@field names string[]? # of its variables
---@field body fun(indices: Integer[]): State? # gives the state at its end, if any path gets there

--- A reduced register is given a cell for the length of the loop, so that what is written to it can be checked.
---@class Reduced
---@field place Place
---@field cell Cell
---@field reduction Reduction

local parallel = {}

---@param loop ParallelLoop
---@return Integer[] indices
local function open(loop)
  local counts, indices = {}, {}
  for axis, span in ipairs(loop.spans) do counts[axis] = span.count end
  emit.open_loop("each", table.unpack(counts))
  for axis, span in ipairs(loop.spans) do
    local counter, _, most = session.ir:counter(axis), integers.bounds(span.count)
    session.ir:name(counter, loop.names and loop.names[axis])
    local round = integers.bounded(counter, 0, math.max(most - 1, 0))
    indices[axis] = integers.add(integers.mul(round, span.step), span.first)
  end
  return indices
end

---@param reduced Reduced
local function begin(reduced)
  local value, admits = reductions.begin(reduced.reduction)
  local place = reduced.place
  if type(place) == "number" then
    reduced.cell = state.new_cell(nil, reduced.reduction.name, -1)
    places.write(place, reduced.cell)
  end
  places.write(reduced.cell, value)
  session.scope.admits[reduced.cell] = admits
end

---@param all Reduced[]
---@param entry State
---@param changed Place[]
---@return boolean is_complete
local function note_changes(all, entry, changed)
  local is_complete, known = true, {}
  for _, reduced in ipairs(all) do known[reduced.cell] = true end
  for _, place in ipairs(changed) do
    if not known[place] then
      local name = places.name(place, session.frame.instruction.pc)
      local reduction = reductions.new(name, places.read(entry, place))
      all[#all + 1] = { place = place, cell = place --[[@as Cell]], reduction = reduction }
      is_complete = false
    end
  end
  return is_complete
end

---@param loop ParallelLoop
---@param all Reduced[]
---@param entry State
---@param ending State?
local function close(loop, all, entry, ending)
  local results, runs = {}, true ---@type function[], Condition
  if ending then
    for n, reduced in ipairs(all) do
      results[n] = reductions.feed(reduced.reduction, places.read(ending, reduced.cell), ending.path)
    end
  end
  session.ir:close(true)
  session.scope, session.state = session.scope.outer, state.fork(entry, entry.path)
  for _, span in ipairs(results[1] and loop.spans or {}) do
    runs = conditions.both(runs, integers.compare("lt", 0, span.count))
  end
  for n, result in ipairs(results) do places.write(all[n].place, result(runs)) end
end

--- Evaluates the loop from the current state.
---@param loop ParallelLoop
function parallel.run(loop)
  local entry, scope, instruction, mark = session.state, session.scope, session.frame.instruction, session.ir:mark()
  local all = {} ---@type Reduced[]
  while true do
    local indices, head = open(loop), state.fork(entry, true)
    session.state = head
    for _, reduced in ipairs(all) do begin(reduced) end
    session.state = state.fork(head, true)
    local ending = loop.body(indices)
    session.frame.instruction = instruction
    if not ending or note_changes(all, entry, places.changed(head, ending, loop.live)) then
      return close(loop, all, entry, ending)
    end
    session.ir:rollback(mark)
    session.state, session.scope = entry, scope
  end
end

return parallel
