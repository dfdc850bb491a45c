-- Makes a run-time value known when it has to be, by unrolling the loops and fixing the captured numbers that
-- it depends on. Evaluation then starts again, from the outermost of those loops if it can.
local conditions = require "weft.evaluator.conditions"
local limits = require "weft.evaluator.limits"
local session = require "weft.evaluator.session"

local demands = {}

---@class Sources
---@field seen table<Node, true>
---@field loops table<Loop, true>
---@field histories table<History, true>

--- Walks back from a value. False if it depends on a field, a size or an argument.
---@param value any
---@param sources Sources
---@return boolean
local function trace(value, sources)
  if type(value) ~= "table" or sources.seen[value] then return true end
  sources.seen[value] = true
  if value.kind == "boolean" then return trace(conditions.to_bit(value), sources) end
  if value.kind == "mixed" then
    return trace(value.is_integer, sources) and trace(value.integer, sources) and trace(value.float, sources)
  end
  if value.list_key then return trace(value.list_key, sources) end
  if value.history then
    sources.histories[value.history] = true
    return true
  end
  local loop, operands = value.loop, session.ir:operands(value)
  if not operands or #operands == 0 and not loop then return false end
  if loop then
    if math.type(loop.count) and loop.count > limits.rounds or not trace(loop.count, sources) then return false end
    sources.loops[loop] = true
  end
  for _, operand in ipairs(operands) do
    if not trace(operand, sources) then return false end
  end
  return true
end

---@param loops table<Loop, true>
---@return Loop? # the outermost, if all are still open
local function outermost_open(loops)
  local closed, outermost, scope = 0, nil, session.scope
  for _ in pairs(loops) do closed = closed + 1 end
  while scope do
    if loops[scope.loop] then closed, outermost = closed - 1, scope.loop end
    scope = scope.outer
  end
  return closed == 0 and outermost or nil
end

---@param sources Sources
---@param reason string?
local function learn(sources, reason)
  local lessons, grew = session.lessons, false
  for loop in pairs(sources.loops) do
    grew = grew or not lessons.unroll[loop.instruction]
    lessons.unroll[loop.instruction] = reason or "a key depends on it"
  end
  for history in pairs(sources.histories) do grew, lessons.fix[history] = true, true end
  if grew then error({ retry = true, loop = not next(sources.histories) and outermost_open(sources.loops) }, 0) end
end

--- Returns only if the value cannot be made known.
---@param value Number|Condition
function demands.insist(value)
  local sources = { seen = {}, loops = {}, histories = {} }
  if trace(value, sources) then learn(sources) end
end

--- The same, where there is another way: it only unrolls counted loops, and only to so many copies.
---@param value Number
---@param copies integer
function demands.prefer(value, copies)
  local sources = { seen = {}, loops = {}, histories = {} }
  if not trace(value, sources) or next(sources.histories) then return end
  local needed = 1.0
  for loop in pairs(sources.loops) do
    if not loop.count then return end
    needed = needed * (math.type(loop.count) and loop.count or 1)
  end
  if needed <= copies then learn(sources) end
end

--- Returns only if that has been tried.
---@param loop Loop
---@param reason string
function demands.unroll(loop, reason)
  local sources = { seen = {}, loops = { [loop] = true }, histories = {} }
  if trace(loop.count, sources) then learn(sources, reason) end
end

return demands
