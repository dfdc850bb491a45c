-- Appends statements to the IR, guarded by the current path.
local conditions = require "weft.evaluator.conditions"
local errors = require "weft.evaluator.errors"
local limits = require "weft.evaluator.limits"
local session = require "weft.evaluator.session"

local both, to_bit = conditions.both, conditions.to_bit

local emit = {}

--- For a statement that changes nothing. In `all = all and u[i] > 0` the load runs whatever `all` is so far.
---@param op string
---@param site Site
---@param array ArrayType?
---@param ... Operand
---@return any
function emit.harmless(op, site, array, ...)
  return session.ir:statement(op, to_bit(conditions.without_reductions(session.state.path)), site, array, ...)
end

--- For a statement whose effect the user can see.
---@param op string
---@param site Site
---@param ... Operand
---@return any
function emit.effect(op, site, ...)
  local pivot = conditions.pivot(session.scope.assumed)
  if pivot then errors.misused_reduction(pivot.reduction) end
  return session.ir:statement(op, to_bit(session.state.path), site, nil, ...)
end

--- Only an empty loop could avoid what happens here.
---@return boolean
local function is_certain() return session.state.path == true and session.scope.assumed == true end

--- Ends the current path with an error, which is raised if the path is taken.
---@param site Site
---@param ... Operand the details of its message
---@return any # never
function emit.fail_at(site, ...)
  if site.essential then
    emit.effect("check", site, false, ...)
  else
    if is_certain() and session.scope.depth == 0 and select("#", ...) == 0 then errors.refuse_at(site) end
    emit.harmless("check", site, nil, false, ...)
  end
  error(errors.DEAD_END, 0)
end

--- For a misuse of a value. If that may come of a bad argument, nothing must run before the error.
---@param format string
---@param ... any
---@return any # never
function emit.fail(format, ...)
  local site = errors.site(errors.literal(format:format(...)))
  if is_certain() and session.suspect_call then errors.refuse_at(site) end
  emit.fail_at(site)
end

---@param bit Operand
---@return boolean
function emit.is_checked(bit)
  local path = session.scope.checked[bit]
  return bit == true or path == true or path == session.state.path
end

--- Raises an error at run time unless `bit` holds.
---@param bit Operand
---@param message string # with %d and %g for the details
---@param ... Operand the details
function emit.check(bit, message, ...)
  if emit.is_checked(bit) then return end
  if bit == false then emit.fail_at(errors.site(message), ...) end
  session.scope.checked[bit] = session.state.path
  emit.harmless("check", errors.site(message), nil, bit, ...)
end

---@param condition Condition
---@param message string
---@param ... Operand
function emit.require(condition, message, ...) emit.check(to_bit(conditions.settle(condition)), message, ...) end

--- Opens a loop under the current path, and makes its body the current scope.
---@param op "for"|"each"
---@param ... Operand its counts
---@return Scope
function emit.open_loop(op, ...)
  local outer = session.scope
  if outer.depth == limits.loops then errors.refuse("more than %d loops are inside each other", limits.loops) end
  emit.harmless(op, errors.site(), nil, ...)
  ---@type Scope
  local scope = {
    outer = outer,
    depth = outer.depth + 1,
    assumed = both(outer.assumed, session.state.path),
    float = outer.float,
    parallel = outer.parallel,
    outermost = outer.outermost,
    checked = {},
    admits = outer.admits,
  }
  if op == "each" then scope.parallel, scope.admits = scope, {} end
  if op == "each" and not outer.parallel then
    scope.outermost, scope.touched, scope.float = scope, {}, session.activation.float
  end
  session.scope = scope
  return scope
end

return emit
