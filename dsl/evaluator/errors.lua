-- Where in the user's program the evaluator is, and the ways in which evaluation stops.
local session = require "weft.evaluator.session"

--- What the evaluator throws to itself.
---@class Signal
---@field refusal string? # the kernel cannot be compiled, for this reason
---@field retry boolean? # the session's lessons have grown
---@field loop Loop? # it is enough to retry this loop

local errors = {}

--- Thrown when nothing on the current path can run any further. Other paths go on.
---@type Signal
errors.DEAD_END = {}

local TRACED_CALLS = 12

---@param frame Frame?
---@return Frame?
local function users_frame(frame)
  while frame and frame.proto.internal and frame.caller do frame = frame.caller end
  return frame
end

---@param frame Frame
---@return string
local function trace(frame)
  local lines, caller = {}, users_frame(frame.caller)
  while caller and not caller.proto.internal do
    if #lines == TRACED_CALLS then return table.concat(lines) .. "\n  ..." end
    lines[#lines + 1] = ("\n  called from %s:%d"):format(caller.proto.file, caller.instruction.line)
    caller = users_frame(caller.caller)
  end
  return table.concat(lines)
end

---@param message string? # with %d and %g for the details
---@param level integer? # as for `error`
---@return Site
function errors.site(message, level)
  local frame = users_frame(session.frame) --[[@as Frame]]
  for _ = 2, math.min(level or 1, frame.depth) do frame = users_frame(frame.caller) or frame end
  frame.trace = frame.trace or trace(frame)
  local proto = frame.proto
  return { file = proto.file, path = proto.path, line = frame.instruction.line, trace = frame.trace, message = message }
end

--- Makes text fit to be part of a site's message.
---@param text string
---@return string
function errors.literal(text) return (text:gsub("%%", "%%%%")) end

---@param site Site
---@return any # never
function errors.refuse_at(site) error({ refusal = session.ir:report(site) }, 0) end

--- Gives up on the kernel, whether or not the current path would ever be taken.
---@param format string
---@param ... any
---@return any # never
function errors.refuse(format, ...) errors.refuse_at(errors.site(errors.literal(format:format(...)))) end

--- Like pcall, but catches only the end of a path. The state is then undefined.
---@param action function
---@param ... any
---@return boolean survived
---@return any result
function errors.survives(action, ...)
  local frame, scope, activation, unrolled = session.frame, session.scope, session.activation, session.unrolled
  local survived, result = pcall(action, ...)
  if survived then return true, result end
  if result ~= errors.DEAD_END then error(result, 0) end
  session.frame, session.scope, session.activation, session.unrolled = frame, scope, activation, unrolled
  return false
end

---@param name string
---@return any # never
function errors.misused_reduction(name)
  errors.refuse("'%s' comes from outside the parallel loop and changes in it, so the loop can only reduce it, with " ..
    "one of +, *, math.min, math.max, and, or. If each iteration needs its own, declare it inside with 'local'", name)
end

return errors
