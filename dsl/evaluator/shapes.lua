-- How a variable or a table slot goes round a sequential loop: which classes of value it may hold at the head,
-- and which parts of each change from round to round. Only those become carries.
local conditions = require "weft.evaluator.conditions"
local constants = require "weft.evaluator.constants"
local numbers = require "weft.evaluator.numbers"
local session = require "weft.evaluator.session"
local values = require "weft.evaluator.values"

local same = numbers.same

--- One class in a shape. Part 0 is the condition that the value is of this class.
---@class Form
---@field kind Kind
---@field model Value
---@field types IrType[]
---@field first any[] # the parts before the loop
---@field steady any[] # the parts in every round, of those that do not vary
---@field varies table<integer, true>
---@field carries table<integer, Node>

---@class Shape
---@field forms table<any, Form> # by class
---@field [integer] Form

local shapes = {}

local PLACEHOLDER = { bool = false, i64 = 0, f32 = 0.0, f64 = 0.0 }

---@param part any
---@return boolean
local function is_from_outside(part)
  return type(part) ~= "table" or part.kind ~= "boolean" and part.depth < session.scope.depth
end

---@param shape Shape
---@param option Option
---@return Form
---@return any[] parts
local function form_for(shape, option)
  local class, value = values.class_of(option.value), option.value
  local form = shape.forms[class]
  if not form then
    local kind = values.kinds[values.kind_of(value)]
    local types = kind.types and kind.types(value) or {}
    form = { kind = kind, model = value, types = types, first = {}, steady = {}, varies = {}, carries = {} }
    shape[#shape + 1], shape.forms[class] = form, form
  end
  local parts = form.kind.parts and form.kind.parts(value, form.model) or {}
  parts[0] = option.when
  return form, parts
end

--- The shape of something that has no value before the loop.
---@return Shape
function shapes.empty() return { forms = {} } end

---@param value Value # before the loop
---@return Shape
function shapes.of(value)
  local shape = shapes.empty()
  for _, option in ipairs(values.options(value)) do
    local form, parts = form_for(shape, option)
    form.first, form.steady = parts, table.move(parts, 0, #form.types, 0, {})
  end
  return shape
end

--- Starts from what varied when the same loop was last evaluated. Without this, the passes over a nest of loops
--- would double at each level.
---@param shape Shape
---@param earlier Shape
function shapes.seed(shape, earlier)
  local form, hint = shape[1], earlier[1]
  if #shape > 1 or #earlier > 1 or form.kind ~= hint.kind or #form.types ~= #hint.types then return end
  for n in pairs(hint.varies) do form.varies[n] = form.first[n] ~= nil or nil end
  if hint.varies[1] and form.first[2] == nil and values.is_number(form.model) then form.varies[1] = nil end
end

--- Makes room for a value that the next round may start with.
---@param shape Shape
---@param value Value
---@return boolean grew
function shapes.widen(shape, value)
  local forms, grew = #shape, false
  for _, option in ipairs(values.options(value)) do
    local form, parts = form_for(shape, option)
    for n = 1, #form.types do
      local part, steady = parts[n], form.steady[n]
      if part ~= nil and not form.varies[n] and not same(part, steady) then
        if steady == nil and is_from_outside(part) then form.steady[n] = part else form.varies[n] = true end
        grew = true
      end
    end
  end
  return grew or #shape > forms
end

---@param form Form
---@param n integer
---@return IrType
local function type_of(form, n) return form.types[n] or "bool" end

---@param type IrType
---@param part any
---@return Operand
local function to_operand(type, part)
  if type == "bool" then return conditions.to_bit(part) end
  return part
end

---@param type IrType
---@param node Operand
---@return any
local function to_part(type, node)
  if type == "bool" then return conditions.from_bit(node) end
  return node
end

--- What a carry starts from if its value before the loop does not matter.
---@param form Form
---@param n integer
---@return Operand
local function placeholder(form, n)
  if form.types[n] ~= "array" then return PLACEHOLDER[type_of(form, n)] end
  return constants.empty_like(form.kind.parts(form.model, form.model)[n])
end

---@param form Form
---@param n integer
---@return Node
local function new_carry(form, n)
  local type, first = type_of(form, n), form.first[n]
  if first == nil then first = placeholder(form, n) end
  local carry = session.ir:carry(type, to_operand(type, first))
  carry.loop, form.carries[n] = session.scope.loop, carry
  return carry
end

---@param shape Shape
---@param part fun(form: Form, n: integer): any
---@return Value
local function assemble(shape, part)
  local options, rest = {}, true ---@type Option[], Condition
  for position, form in ipairs(shape) do
    local when, value = position == #shape and rest or conditions.both(rest, part(form, 0)), form.model
    if #form.types > 0 then
      local parts = {}
      for n = 1, #form.types do parts[n] = part(form, n) end
      value = form.kind.rebuild(form.model, parts)
    end
    if when then options[#options + 1] = { when = when, value = value } end
    rest = conditions.choose(when, false, rest)
  end
  return values.union(options)
end

--- The value at the head of the open loop.
---@param shape Shape
---@param name string?
---@return Value
function shapes.begin(shape, name)
  for _, form in ipairs(shape) do form.carries = {} end
  return assemble(shape, function(form, n)
    if n > 0 and not form.varies[n] then return form.steady[n] end
    local carry = new_carry(form, n)
    session.ir:name(carry, name)
    carry.variable = name
    return to_part(type_of(form, n), carry)
  end)
end

--- Hands on the value with which a round ends, whether or not it is the last.
---@param shape Shape
---@param value Value
function shapes.feed(shape, value)
  local last = {}
  for _, option in ipairs(values.options(value)) do
    local form, parts = form_for(shape, option)
    last[form] = parts
  end
  for position, form in ipairs(shape) do
    local parts = last[form] or { [0] = false }
    if form.first[0] == nil then form.first[0], form.steady[0] = false, false end
    for n = position == #shape and 1 or 0, #form.types do
      local part, carry = parts[n], form.carries[n]
      if part ~= nil and not carry then
        if form.steady[n] == nil and is_from_outside(part) then form.steady[n] = part end
        if not same(part, form.steady[n]) then carry = new_carry(form, n) end
      end
      if carry and part ~= nil then session.ir:set_next(carry, to_operand(type_of(form, n), part)) end
    end
  end
end

--- The value after the loop, which has been fed and closed.
---@param shape Shape
---@return Value
function shapes.finish(shape)
  return assemble(shape, function(form, n)
    local carry = form.carries[n]
    if not carry then return form.steady[n] end
    return to_part(carry.type, session.ir:pure("final", carry.type, carry))
  end)
end

return shapes
