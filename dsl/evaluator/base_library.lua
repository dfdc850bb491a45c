-- Lua's basic functions, and its table and string libraries, in kernels.
local builtins = require "weft.evaluator.builtins"
local conditions = require "weft.evaluator.conditions"
local demands = require "weft.evaluator.demands"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local numbers = require "weft.evaluator.numbers"
local operations = require "weft.evaluator.operations"
local state = require "weft.evaluator.state"
local tables = require "weft.evaluator.tables"
local values = require "weft.evaluator.values"

local assign, index, standard = operations.assign, operations.index, builtins.standard

---@param name string
---@param value Value
---@return Table
local function table_argument(name, value)
  return tables.is_table(value) and value or builtins.bad_argument(name, 1, "table", value)
end

--- For a number that decides how many values there are, or where they go.
---@param name string
---@param position integer
---@param value Value
---@return integer
local function known_integer(name, position, value)
  if not values.is_number(value) then builtins.bad_argument(name, position, "number", value) end
  if type(value) == "number" then return numbers.to_integer(value) --[[@as integer]] end
  demands.insist(value)
  return errors.refuse("argument %d of '%s' must be known when compiling", position, name)
end

---@param name string
---@param t Value
---@return integer
local function known_length(name, t) return known_integer(name, 1, operations.length(t)) end

-- Errors

---@param message Value
---@param level integer?
---@return Site
local function own_error(message, level)
  if tables.is_table(message) then errors.refuse("the message of an error in a kernel must be a string") end
  operations.require_known(message)
  local site = errors.site(errors.literal(tostring(message)), level)
  site.essential = true
  return site
end

standard(error, {
  run = function(message, level) emit.fail_at(own_error(message, level and known_integer("error", 2, level))) end,
})

standard(assert, {
  takes_unions = true,
  run = function(...)
    local value, message = ...
    local holds = conditions.settle(values.truth(value))
    if holds == true then return ... end
    state.cases(message, function(plain)
      local site = own_error(plain or "assertion failed!")
      if holds == false then emit.fail_at(site) end
      emit.effect("check", site, conditions.to_bit(holds))
    end)
    return values.narrow(value, holds), select(2, ...)
  end,
})

-- Types and raw access

standard(type, { folds = true, run = function(value) return values.kinds[values.kind_of(value)].type end })

standard(tonumber, {
  folds = true,
  run = function(value) return values.kinds[values.kind_of(value)].type == "number" and value or nil end,
})

standard(rawequal, { run = operations.raw_equal })

standard(rawget, { run = function(t, key) return tables.get(table_argument("rawget", t), key) end })

standard(rawlen, { folds = true, run = function(t) return tables.length(table_argument("rawlen", t)) end })

standard(rawset, {
  run = function(t, key, value)
    tables.set(table_argument("rawset", t), key, value)
    return t
  end,
})

standard(getmetatable, {
  folds = true,
  run = function(value)
    if not tables.is_table(value) then return nil end
    local disguise = operations.metamethod(value, "__metatable")
    return values.join(values.is_nil(disguise), tables.metatable(value), disguise)
  end,
})

standard(setmetatable, {
  run = function(t, metatable)
    if metatable ~= nil and not tables.is_table(metatable) then
      builtins.bad_argument("setmetatable", 2, "nil or table", metatable)
    end
    if operations.metamethod(table_argument("setmetatable", t), "__metatable") ~= nil then
      emit.fail("cannot change a protected metatable")
    end
    tables.set_metatable(t, metatable)
    return t
  end,
})

-- Iteration and lists of values

standard(select, {
  takes_unions = true,
  run = function(which, ...)
    local count = select("#", ...)
    if which == "#" then return count end
    which = known_integer("select", 1, which)
    if which == 0 or which < -count then emit.fail("bad argument #1 to 'select' (index out of range)") end
    return select(which, ...)
  end,
})

local next_item = builtins.define(nil, {
  run = function(t, position)
    position = numbers.arithmetic("add", position, 1)
    local item = index(t, position)
    return values.join(values.is_nil(item), nil, position), item
  end,
})

standard(ipairs, {
  run = function(t)
    if values.kind_of(t) == "view" then errors.refuse("ipairs cannot walk a field: use 'for i = u.first, u.last'") end
    return next_item, table_argument("ipairs", t), 0
  end,
})

---@param t any
---@param key Value
---@return Value key
---@return Value value
local function next_entry(t, key)
  local keys = tables.keys(table_argument("next", t))
  local position = keys[t.last_visited] == key and t.last_visited or 0 -- so that a walk takes linear time
  if key == nil then position = 0 end
  while key ~= nil and keys[position] ~= key do
    position = position + 1
    if position > #keys then errors.refuse("the key given to 'next' must be known when compiling") end
  end
  repeat
    position = position + 1
  until keys[position] == nil or tables.has(t, keys[position])
  if keys[position] == nil then return nil end
  t.last_visited = position
  return keys[position], tables.get(t, keys[position])
end

standard(next, { run = next_entry })
local next_pair = builtins.define(nil, { run = next_entry })

local walk_pairs = {
  run = function(t)
    local handler = operations.metamethod(table_argument("pairs", t), "__pairs")
    if handler == nil then return next_pair, t, nil end
    return table.unpack(operations.call(handler, values.tuple(t)), 1, 3)
  end,
}
standard(pairs, walk_pairs)
builtins.define(require "weft.key_order".pairs, walk_pairs)

---@param name string
---@param t Value
---@param first Value
---@param last Value
---@return Value ...
local function unpack(name, t, first, last)
  first = known_integer(name, 2, first or 1)
  last = last and known_integer(name, 3, last) or known_length(name, t)
  values.require_few(last - (first + 0.0) + 1)
  local items = {}
  for position = first, last do items[position - first + 1] = index(t, position) end
  return table.unpack(items, 1, last < first and 0 or last - first + 1)
end

standard(table.unpack, { run = function(t, first, last) return unpack("unpack", t, first, last) end })

standard(table.pack, {
  takes_unions = true,
  run = function(...)
    local t, items = tables.new(), table.pack(...)
    for position = 1, items.n do tables.set(t, position, items[position]) end
    tables.set(t, "n", items.n)
    return t
  end,
})

standard(table.insert, {
  run = function(t, ...)
    local length, count = known_length("insert", table_argument("insert", t)), select("#", ...)
    if count ~= 1 and count ~= 2 then emit.fail("wrong number of arguments to 'insert'") end
    local position = count == 2 and known_integer("insert", 2, (...)) or length + 1
    if position < 1 or position > length + 1 then emit.fail("bad argument #2 to 'insert' (position out of bounds)") end
    for n = length, position, -1 do assign(t, n + 1, index(t, n)) end
    assign(t, position, (select(count, ...)))
  end,
})

standard(table.remove, {
  run = function(t, position)
    local length = known_length("remove", table_argument("remove", t))
    position = known_integer("remove", 2, position or length)
    if position ~= length and (position < 1 or position > length + 1) then
      emit.fail("bad argument #2 to 'remove' (position out of bounds)")
    end
    local removed = index(t, position)
    for n = position, length - 1 do assign(t, n, index(t, n + 1)) end
    assign(t, math.max(position, length), nil)
    return removed
  end,
})

standard(table.move, {
  run = function(from, first, last, to, into)
    local items = table.pack(unpack("move", from, first, last))
    to = known_integer("move", 4, to)
    for n = 1, items.n do assign(into or from, to + n - 1, items[n]) end
    return into or from
  end,
})

--- Puts the entries at two positions in order.
---@param items Value[]
---@param low integer
---@param high integer
---@param precedes Value # a function, or nil for `<`
local function exchange(items, low, high, precedes)
  local a, b = items[low], items[high]
  local is_reversed = precedes == nil and operations.order("lt", b, a)
  if precedes ~= nil then is_reversed = values.truth(operations.call(precedes, values.tuple(b, a))[1]) end
  items[low], items[high] = values.join(is_reversed, b, a), values.join(is_reversed, a, b)
end

--- Batcher's network, in which no position depends on the data.
standard(table.sort, {
  run = function(t, precedes)
    local items = table.pack(unpack("sort", table_argument("sort", t)))
    local merged = 1
    while merged < items.n do
      local distance = merged
      while distance > 0 do
        for low = distance % merged, items.n - distance - 1 do
          local high = low + distance
          if (low - distance % merged) & distance == 0 and low // (2 * merged) == high // (2 * merged) then
            exchange(items, low + 1, high + 1, precedes)
          end
        end
        distance = distance // 2
      end
      merged = 2 * merged
    end
    for position = 1, items.n do assign(t, position, items[position]) end
  end,
})

-- Strings, which must be known

---@type Builtin
local on_known_values = {
  folds = true,
  run = function(...)
    for _, value in pairs { ... } do operations.require_known(value) end
  end,
}

standard(tostring, on_known_values)
for name in ("byte char find format gsub len lower match rep reverse sub upper"):gmatch "%a+" do
  standard(string[name], on_known_values)
end

standard(table.concat, {
  run = function(t, separator, first, last)
    local items, text = table.pack(unpack("concat", t, first, last)), ""
    for n = 1, items.n do text = operations.concat(operations.concat(text, n > 1 and separator or ""), items[n]) end
    return text
  end,
})
