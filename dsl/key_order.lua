-- One order for the keys of a table. Lua's own changes from run to run, and from process to process.
local key_order = {}

local RANK = { number = 1, string = 2, boolean = 3 }

---@param key any
---@return boolean
function key_order.has_place(key) return RANK[type(key)] ~= nil end

---@param a any
---@param b any
---@return boolean
function key_order.precedes(a, b)
  if type(a) ~= type(b) then return RANK[type(a)] < RANK[type(b)] end
  if type(a) == "boolean" then return b and not a end
  return a < b
end

--- Lua's pairs, in that order. Keys that have no place in it come last.
---@param t table
---@return function, any, any
function key_order.pairs(t)
  local iterator, state, first = pairs(t)
  if iterator ~= next then return iterator, state, first end
  local keys, others, at = {}, {}, 0
  for key in next, state do table.insert(key_order.has_place(key) and keys or others, key) end
  table.sort(keys, key_order.precedes)
  table.move(others, 1, #others, #keys + 1, keys)
  return function()
    repeat at = at + 1 until at > #keys or rawget(state, keys[at]) ~= nil
    if at <= #keys then return keys[at], rawget(state, keys[at]) end
  end, state, nil
end

return key_order
