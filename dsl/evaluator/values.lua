-- What a Lua value is while compiling, and how the values of two paths become one.
--
-- Nil, booleans, numbers and strings that are known stand for themselves. Anything else is a table with a `kind`.
-- Values of one *class* differ only in their *parts*, which the IR can select and carry: all numbers are one
-- class, and so are views of the same form. A table or a function is a class by itself. A union has a value of
-- each class that the paths so far allow.
local conditions = require "weft.evaluator.conditions"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local limits = require "weft.evaluator.limits"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"

local both, choose, same = conditions.both, conditions.choose, numbers.same

---@alias Value any

---@class Option
---@field when Condition
---@field value Value

---@class Union
---@field kind "union"
---@field [integer] Option # exactly one applies

--- Arguments or results.
---@class Tuple
---@field kind "tuple"
---@field n integer
---@field count Node? # if there may be fewer than `n`, by the path taken
---@field [integer] Value

--- What the values of one kind can do. The module that owns a kind fills this in.
---@class Kind
---@field type string # as Lua's `type` would say
---@field noun string? # for messages, if that says too little
---@field class (fun(value: Value): any)?
---@field types (fun(model: Value): IrType[])?
---@field parts (fun(value: Value, model: Value): any[])? # a nil part is one that does not matter
---@field rebuild (fun(model: Value, parts: any[]): Value)?
---@field index (fun(value: Value, key: Value): Value)?
---@field assign (fun(value: Value, key: Value, new: Value))?
---@field length (fun(value: Value): Value)?
---@field call (fun(value: Value, arguments: Tuple): Tuple)?

local values = {}

--- Stands for nil where a table cannot hold it.
values.NIL = {}

---@type table<string, Kind>
local kinds = {
  ["nil"] = { type = "nil" },
  string = { type = "string" },
  union = { type = "union" },
}
values.kinds = kinds

---@param value Value
---@return string
local function kind_of(value)
  local lua_type = type(value)
  if lua_type == "table" then return value.kind end
  return lua_type == "number" and math.type(value) or lua_type
end
values.kind_of = kind_of

local NUMBER_TYPES = { f32 = { "bool", "i64", "f32" }, f64 = { "bool", "i64", "f64" } }

kinds.integer = {
  type = "number",
  class = function() return kinds.integer end,
  types = function() return NUMBER_TYPES[session.scope.float] end,
  parts = function(number)
    local is_integer, integer = numbers.integer_part(number)
    return { is_integer, integer, numbers.to_float(number) }
  end,
  rebuild = function(_, parts) return numbers.mixed(parts[1], parts[2], parts[3]) end,
}
kinds.float, kinds.mixed = kinds.integer, kinds.integer

-- One that is being reduced has a part for each value that the reduction may have so far.
kinds.boolean = {
  type = "boolean",
  class = function() return kinds.boolean end,
  types = function(model) return conditions.pivot(model) and { "bool", "bool" } or { "bool" } end,
  parts = function(condition, model)
    local pivot = conditions.pivot(model)
    return pivot and { conditions.split(condition, pivot) } or { condition }
  end,
  rebuild = function(model, parts)
    local pivot = conditions.pivot(model)
    if pivot then return conditions.unsplit(pivot, parts[1], parts[2]) end
    return parts[1]
  end,
}

---@param value Value
---@return boolean
function values.is_number(value) return kinds[kind_of(value)] == kinds.integer end

---@param value Value # not a union
---@return any
local function class_of(value)
  if value == nil then return values.NIL end
  local class = kinds[kind_of(value)].class
  return class and class(value) or value
end
values.class_of = class_of

--- The one class that has these traits.
---@param traits any[]
---@return table
function values.class_for(traits)
  local class = session.classes
  for _, trait in ipairs(traits) do
    class[trait] = class[trait] or {}
    class = class[trait]
  end
  return class
end

---@param value Value
---@return Option[]
local function options(value) return kind_of(value) == "union" and value or { { when = true, value = value } } end
values.options = options

--- A table, a closure or a private temp that the value may be, and that was made at this time or later.
---@param value Value
---@param time integer
---@return Value # nil if there is none
function values.made_since(value, time)
  for _, option in ipairs(options(value)) do
    local object = option.value
    if type(object) == "table" and object.born and object.born >= time then return object end
  end
end

---@param possible Option[]
---@return Value
local function union(possible)
  if #possible == 1 then return possible[1].value end
  ---@cast possible Union
  possible.kind = "union"
  return possible
end
values.union = union

---@param ... Value
---@return Tuple
function values.tuple(...) return { kind = "tuple", n = select("#", ...), ... } end

---@param count number
function values.require_few(count)
  if count > limits.results then errors.refuse("more than %d values are passed at once", limits.results) end
end

---@param tuple Tuple
function values.require_count(tuple)
  if tuple.count then
    errors.refuse("the number of values here must be known when compiling. Put the last call in parentheses")
  end
end

--- Leaves out the options that a path excludes.
---@param value Value
---@param path Condition
---@return Value
local function narrow(value, path)
  if kind_of(value) ~= "union" then return value end
  local possible = {}
  for _, option in ipairs(value) do
    if both(option.when, path) then possible[#possible + 1] = option end
  end
  return (#possible == #value or #possible == 0) and value or union(possible)
end
values.narrow = narrow

---@param value Value
---@param test fun(value: Value): Condition
---@return Condition
local function where(value, test)
  if kind_of(value) ~= "union" then return test(value) end
  local holds = false ---@type Condition
  for _, option in ipairs(value) do holds = conditions.either(holds, both(option.when, test(option.value))) end
  return holds
end

---@param value Value
---@return Condition
local function plain_truth(value)
  if kind_of(value) == "boolean" then return value end
  return value ~= nil
end

---@param value Value
---@return Condition
function values.truth(value) return where(value, plain_truth) end

---@param value Value
---@return Condition
function values.is_nil(value)
  return where(value, function(plain) return plain == nil end)
end

---@param type IrType
---@param condition Condition
---@param yes any
---@param no any
---@return any
local function select_part(type, condition, yes, no)
  if yes == nil then return no end
  if no == nil or same(yes, no) then return yes end
  if type == "bool" then return choose(condition, yes, no) end
  if type == "i64" then return integers.select(condition, yes, no) end
  return session.ir:pure("select", type, conditions.to_bit(condition), yes, no)
end

---@param condition Condition
---@param yes Value
---@param no Value # of the same class
---@return Value
local function join_alike(condition, yes, no)
  local name = kind_of(yes)
  if same(yes, no) then return yes end
  if name == "boolean" then return conditions.compact(choose(condition, yes, no)) end
  if name == "integer" and kind_of(no) == name then return integers.select(condition, yes, no) end
  local kind = kinds[name]
  local parts, others = kind.parts(yes, yes), kind.parts(no, yes)
  for n, type in ipairs(kind.types(yes)) do parts[n] = select_part(type, condition, parts[n], others[n]) end
  local joined = kind.rebuild(yes, parts)
  return kind == kinds.integer and numbers.derived(joined, yes, no) or joined
end

local join

---@param condition Condition
---@param yes Tuple
---@param no Tuple
---@return Tuple
local function join_tuples(condition, yes, no)
  local joined = { kind = "tuple", n = math.max(yes.n, no.n) }
  for n = 1, joined.n do joined[n] = join(condition, yes[n], no[n]) end
  local count = join(condition, yes.count or yes.n, no.count or no.n)
  joined.count = count ~= joined.n and count or nil
  return joined
end

---@param condition Condition
---@param yes Value
---@param no Value
---@return Value
function join(condition, yes, no)
  if condition == true or same(yes, no) then return yes end
  if condition == false then return no end
  if kind_of(yes) == "tuple" then return join_tuples(condition, yes, no) end
  local joined, by_class = {}, {}
  for _, option in ipairs(options(yes)) do
    joined[#joined + 1] = { when = both(condition, option.when), value = option.value }
    by_class[class_of(option.value)] = joined[#joined]
  end
  for _, option in ipairs(options(no)) do
    local alike, when = by_class[class_of(option.value)], choose(condition, false, option.when)
    if alike then
      alike.when, alike.value = conditions.either(alike.when, when), join_alike(condition, alike.value, option.value)
    else
      joined[#joined + 1] = { when = when, value = option.value }
    end
  end
  return union(joined)
end

values.join = join

--- How two paths met.
---@class Meeting
---@field condition Condition # tells them apart
---@field yes Condition # the first path
---@field no Condition
---@field scope Scope

--- A join that is put off until the value is used. Most never are: they are registers that hold nothing any more.
---@class Deferred
---@field kind "deferred"
---@field meeting Meeting? # until it is done
---@field yes Value
---@field no Value
---@field value Value

---@param value Value|Deferred
---@return Value
local function force(value)
  if type(value) ~= "table" or value.kind ~= "deferred" then return value end
  local meeting = value.meeting
  if meeting then
    local yes, no, scope = narrow(force(value.yes), meeting.yes), narrow(force(value.no), meeting.no), session.scope
    session.scope = meeting.scope
    value.value = join(meeting.condition, yes, no)
    session.scope, value.meeting = scope, nil
  end
  return value.value
end
values.force = force

return values
