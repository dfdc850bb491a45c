-- The places that outlive a round of a loop: registers of the current frame, and cells.
local bytecode = require "weft.evaluator.bytecode"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"
local state = require "weft.evaluator.state"
local values = require "weft.evaluator.values"

local peek, same = state.peek, numbers.same

---@alias Place integer|Cell

local places = {}

---@param a Cell
---@param b Cell
---@return boolean
local function is_older(a, b) return a.id < b.id end

--- The places that a round has written, in an order that is the same in every run.
---@param head State # from which the round was forked
---@param ending State
---@param live integer # how many registers matter
---@return Place[]
function places.changed(head, ending, live)
  local changed = {}
  for cell in next, ending.changes do
    if cell.born < head.since and not same(peek(head, cell), peek(ending, cell)) then changed[#changed + 1] = cell end
  end
  table.sort(changed, is_older)
  for n = 1, live do
    if not same(head.registers[n], ending.registers[n]) then changed[#changed + 1] = n - 1 end
  end
  return changed
end

---@param from State
---@param place Place
---@return Value
function places.read(from, place)
  local value
  if type(place) == "number" then value = from.registers[place + 1] else value = peek(from, place) end
  return values.narrow(values.force(value), from.path)
end

--- This is the loop's doing, not the program's, so any value is admitted.
---@param place Place
---@param value Value
function places.write(place, value)
  if type(place) == "number" then
    session.state.registers[place + 1] = value
  else
    session.state.changes[place] = value == nil and values.NIL or value
  end
end

---@param place Place
---@param pc integer # where it is in scope
---@return string
function places.name(place, pc)
  if type(place) ~= "number" then return place.name or "a variable" end
  local variable = bytecode.variable(session.frame.proto, pc, place)
  return variable and variable.name or "a variable"
end

return places
