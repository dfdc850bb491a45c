-- The state of one path through the kernel: its condition, its registers, and what it has changed on the heap.
--
-- The heap is made of cells: captured variables and the slots of tables. A cell that only one path can see is
-- written in place. Other writes go in the path's own list of changes, so forks and merges cost only as much as
-- there are such changes.
local conditions = require "weft.evaluator.conditions"
local errors = require "weft.evaluator.errors"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"
local values = require "weft.evaluator.values"

local NIL, force, same = values.NIL, values.force, numbers.same

---@class State
---@field path Condition # given that the current scope runs
---@field registers Value[] # register r is at r + 1; that of a captured variable holds its cell
---@field changes table<Cell, Value> # with NIL for nil
---@field since integer # no other state can see what was born at this time or later
---@field returned Tuple?

---@class Cell
---@field kind "cell"
---@field id integer
---@field born integer
---@field value Value
---@field name string? # for messages

local state = {}

values.kinds.cell = { type = "variable" }

---@param value Value
---@param name string?
---@param born integer? # by default, now
---@return Cell
function state.new_cell(value, name, born)
  session.cell_count = session.cell_count + 1
  return { kind = "cell", id = session.cell_count, born = born or session.clock, value = value, name = name }
end

---@param from State
---@param cell Cell
---@return Value|Deferred
local function peek(from, cell)
  local changed = from.changes[cell]
  if changed == nil then return cell.value end
  if changed == NIL then return nil end
  return changed
end
state.peek = peek

---@param cell Cell
---@return Value
function state.read(cell) return force(peek(session.state, cell)) end

---@param cell Cell
---@param value Value
local function write(cell, value)
  local admits = session.scope.admits[cell]
  if admits and not admits(value) then errors.misused_reduction(cell.name) end
  local current = session.state
  if cell.born >= current.since then
    cell.value = value
  else
    current.changes[cell] = value == nil and NIL or value
  end
end
state.write = write

---@param register integer
---@return Value
function state.get(register)
  local value = session.state.registers[register + 1]
  if type(value) ~= "table" then return value end
  if value.kind == "cell" then value = peek(session.state, value) end
  return force(value)
end

---@param register integer
---@param value Value
function state.set(register, value)
  local registers = session.state.registers
  local old = registers[register + 1]
  if type(old) == "table" and old.kind == "cell" then return write(old, value) end
  registers[register + 1] = value
end

--- Moves a variable from its register to a cell, unless it has one.
---@param register integer
---@param name string?
---@return Cell
function state.box(register, name)
  local registers = session.state.registers
  local value = registers[register + 1]
  if values.kind_of(value) ~= "cell" then registers[register + 1] = state.new_cell(value, name) end
  return registers[register + 1]
end

---@param register integer
function state.unbox(register)
  local registers = session.state.registers
  local value = registers[register + 1]
  if values.kind_of(value) == "cell" then registers[register + 1] = peek(session.state, value) end
end

--- The original must not be written afterwards.
---@param original State
---@param path Condition
---@return State
local function fork(original, path)
  local changes = {}
  for cell, value in next, original.changes do changes[cell] = value end
  session.clock = session.clock + 1
  local registers = { table.unpack(original.registers, 1, session.frame.proto.registers) }
  return { path = path, registers = registers, changes = changes, since = session.clock }
end
state.fork = fork

--- If it can, its condition leaves out reductions, which cannot become IR.
---@param yes Condition
---@param no Condition
---@return Meeting
local function meeting_of(yes, no)
  local one, other = conditions.without_reductions(yes), conditions.without_reductions(no)
  if conditions.both(one, other) then one, other = yes, no end
  local condition = conditions.given(one, conditions.either(one, other))
  return { condition = condition, yes = yes, no = no, scope = session.scope }
end

--- When a branch ends in `all = all and ...`, its two ways out arrive one after the other. What they left alone
--- must not seem to depend on `all`, so a value that has come already is counted with its first arrival.
---@param meeting Meeting
---@param yes Value|Deferred
---@param no Value|Deferred
---@return Deferred
local function defer(meeting, yes, no)
  local earlier = conditions.pivot(meeting.condition) and values.kind_of(yes) == "deferred" and yes.meeting
  if earlier and earlier.scope == meeting.scope and same(yes.no, no) then
    local differs = conditions.both(meeting.yes, earlier.condition)
    local rest = conditions.choose(differs, false, conditions.either(meeting.yes, meeting.no))
    meeting, yes = meeting_of(differs, rest), yes.yes
  end
  return { kind = "deferred", meeting = meeting, yes = yes, no = no }
end

---@param into State
---@param other State
---@param meeting Meeting
local function merge_changes(into, other, meeting)
  local changes = into.changes
  for cell in next, other.changes do
    if changes[cell] == nil then changes[cell] = cell.value == nil and NIL or cell.value end
  end
  for cell in next, changes do
    local yes, no = peek(into, cell), peek(other, cell)
    if not same(yes, no) then changes[cell] = defer(meeting, yes, no) end
  end
end

--- Uses up both states.
---@param a State?
---@param b State
---@return State
local function merge(a, b)
  if not a then return b end
  local path, meeting = conditions.either(a.path, b.path), meeting_of(a.path, b.path)
  if a.returned then a.returned = values.join(meeting.condition, a.returned, b.returned) end
  local registers, others = a.registers, b.registers
  for n = 1, session.frame.proto.registers do
    local yes, no = registers[n], others[n]
    if not same(yes, no) then registers[n] = defer(meeting, yes, no) end
  end
  merge_changes(a, b, meeting)
  session.clock = session.clock + 1
  a.path, a.since = path, session.clock
  return a
end
state.merge = merge

--- Makes current the state in which all that is left of a path has come together again.
---@param joined State
---@param path Condition # before it forked
---@param since integer # likewise
---@return Tuple # what it returned
function state.rejoin(joined, path, since)
  if joined.since ~= since then
    for cell in next, joined.changes do
      if cell.born >= since then cell.value, joined.changes[cell] = peek(joined, cell), nil end
    end
  end
  local returned = joined.returned --[[@as Tuple]]
  joined.path, joined.since, joined.returned = path, since, nil
  session.state = joined
  return returned
end

--- Runs an action on each option that a value may be, each on its own path, and joins the results.
---@param value Value
---@param action fun(value: Value): Value
---@return Value
function state.cases(value, action)
  local entry = session.state
  value = values.narrow(value, conditions.both(session.scope.assumed, entry.path))
  if values.kind_of(value) ~= "union" then return action(value) end
  local joined
  for _, option in ipairs(value) do
    session.state = fork(entry, conditions.both(entry.path, option.when))
    local survived, result = false, nil
    if session.state.path then survived, result = errors.survives(action, option.value) end
    if survived then
      session.state.returned = values.tuple(result)
      joined = merge(joined, session.state)
    end
  end
  return state.rejoin(joined or error(errors.DEAD_END, 0), entry.path, entry.since)[1]
end

--- The same for the two sides of a condition.
---@param condition Condition
---@param action fun(holds: boolean): Value
---@return Value
function state.sides(condition, action)
  local sides = { { when = condition, value = true }, { when = conditions.negate(condition), value = false } }
  return state.cases(values.union(sides), action)
end

return state
