-- Booleans, as binary decision diagrams over the IR's comparisons.
--
-- Equal conditions are the same object, so the paths of an `if` join up to exactly the path before it, and a
-- test that an earlier one has settled makes no branch. Newer variables are nearer the root, which makes
-- narrowing a path cost one node.
local errors = require "weft.evaluator.errors"
local limits = require "weft.evaluator.limits"
local session = require "weft.evaluator.session"

---@alias Condition boolean|Branch

---@class Branch
---@field kind "boolean"
---@field id integer
---@field test Test
---@field yes Condition
---@field no Condition
---@field size integer # as a tree
---@field pivot Test? # the newest reduction that it depends on
---@field bit Operand? # its form in the IR, once made

--- A variable of the diagrams: a bit of the IR, or the unknowable value so far of a reduction by `and` or `or`.
---@class Test
---@field level integer
---@field bit Node?
---@field reduction string? # its name

local conditions = {}

local ID_BITS, LARGE = 21, 12

---@return integer
local function next_id()
  session.condition_count = session.condition_count + 1
  if session.condition_count > limits.conditions then
    errors.refuse("the kernel's conditions are too many or too tangled to compile")
  end
  return session.condition_count + 1
end

---@param c Condition
---@return integer
local function id(c) return c == true and 1 or c and c.id or 0 end

---@param c Condition
---@return integer
local function size(c) return c ~= true and c and c.size or 0 end

---@param c Condition
---@return integer
local function level(c) return c ~= true and c and c.test.level or 0 end

---@param c Condition
---@return Test?
local function pivot(c) return c ~= true and c and c.pivot or nil end
conditions.pivot = pivot

---@param test Test
---@param yes Condition
---@param no Condition
---@return Condition
local function branch(test, yes, no)
  if yes == no then return yes end
  local key = (test.level << ID_BITS | id(yes)) << ID_BITS | id(no)
  local found = session.branches[key]
  if found then return found end
  found = { kind = "boolean", id = next_id(), test = test, yes = yes, no = no }
  found.size = math.min(1 + size(yes) + size(no), LARGE + 1)
  found.pivot = test.reduction and test or pivot(yes) or pivot(no)
  session.branches[key] = found
  return found
end

---@param c any
---@param test Test # no older than the root of `c`
---@return Condition yes
---@return Condition no
local function sides(c, test)
  if c ~= true and c and c.test == test then return c.yes, c.no end
  return c, c
end

---@param c any
---@param yes any
---@param no any
---@return Condition
local function choose(c, yes, no)
  if c == true or yes == no then return yes end
  if c == false then return no end
  if yes == true and no == false then return c end
  local key = (c.id << ID_BITS | id(yes)) << ID_BITS | id(no)
  local chosen = session.choices[key]
  if chosen ~= nil then return chosen end
  local test = c.test
  if level(yes) > test.level then test = yes.test end
  if level(no) > test.level then test = no.test end
  local c1, c0 = sides(c, test)
  local yes1, yes0 = sides(yes, test)
  local no1, no0 = sides(no, test)
  chosen = branch(test, choose(c1, yes1, no1), choose(c0, yes0, no0))
  session.choices[key] = chosen
  return chosen
end
conditions.choose = choose

---@param a Condition
---@param b Condition
---@return Condition
local function both(a, b) return choose(a, b, false) end
conditions.both = both

---@param a Condition
---@param b Condition
---@return Condition
local function either(a, b) return choose(a, true, b) end
conditions.either = either

---@param c Condition
---@return Condition
function conditions.negate(c) return choose(c, false, true) end

--- A simpler condition that agrees with `c` wherever `care` holds.
---@param c any
---@param care any
---@return Condition
local function given(c, care)
  if c == true or c == false or care == true or care == false then return c end
  if c == care then return true end
  local key = c.id << ID_BITS | care.id
  local simpler = session.restrictions[key]
  if simpler ~= nil then return simpler end
  local care1, care0 = sides(care, c.test)
  if care.test.level > c.test.level then
    simpler = given(c, either(care.yes, care.no))
  elseif care1 == false then
    simpler = given(c.no, care0)
  elseif care0 == false then
    simpler = given(c.yes, care1)
  else
    simpler = branch(c.test, given(c.yes, care1), given(c.no, care0))
  end
  session.restrictions[key] = simpler
  return simpler
end
conditions.given = given

---@param bit Operand
---@return Condition
function conditions.from_bit(bit)
  if type(bit) == "boolean" then return bit end
  ---@cast bit Node
  if not bit.condition then
    bit.condition = branch({ level = next_id(), bit = bit }, true, false) --[[@as Branch]]
  end
  return bit.condition
end

---@param name string
---@return Branch # which can never become IR
function conditions.for_reduction(name)
  return branch({ level = next_id(), reduction = name }, true, false) --[[@as Branch]]
end

--- `c` for each value of one variable.
---@param c Condition
---@param test Test
---@return Condition if_true
---@return Condition if_false
function conditions.split(c, test)
  return given(c, branch(test, true, false)), given(c, branch(test, false, true))
end

---@param test Test
---@param yes Condition
---@param no Condition
---@return Condition
function conditions.unsplit(test, yes, no) return choose(branch(test, true, false), yes, no) end

--- Holds wherever `c` does for some value of the reductions in it.
---@param c Condition
---@return Condition
function conditions.without_reductions(c)
  local test = pivot(c)
  if not test then return c end
  return conditions.without_reductions(either(conditions.split(c, test)))
end

local to_bit

--- What must hold on both sides comes first, so a path becomes a chain of ANDs with the outermost test first.
---@param c Branch
---@return Operand
local function build_bit(c)
  local ir, bit, common = session.ir, c.test.bit --[[@as Node]], either(c.yes, c.no)
  local yes, no = given(c.yes, common), given(c.no, common)
  local rest
  if yes == true and no ~= false then
    rest = ir:pure("or", "bool", to_bit(no), bit)
  elseif no == true and yes ~= false then
    rest = ir:pure("or", "bool", to_bit(yes), ir:pure("not", "bool", bit))
  else
    rest = ir:pure("select", "bool", bit, to_bit(yes), to_bit(no))
  end
  return ir:pure("and", "bool", to_bit(common), rest)
end

---@param c Condition
---@return Operand
function to_bit(c)
  if type(c) == "boolean" then return c end
  if c.pivot then errors.misused_reduction(c.pivot.reduction) end
  if c.bit == nil then c.bit = build_bit(c) end
  return c.bit
end

conditions.to_bit = to_bit

--- A large condition as one new variable. Its relation to others is lost, but diagrams stay small.
---@param c Condition
---@return Condition
function conditions.compact(c)
  if size(c) <= LARGE or pivot(c) then return c end
  return conditions.from_bit(to_bit(c))
end

--- `c`, or a plain boolean if the current path settles it.
---@param c Condition
---@return Condition
function conditions.settle(c)
  if c == true or c == false then return c end
  local known = both(session.scope.assumed, session.state.path)
  local holds = both(known, c)
  if holds == false then return false end
  return holds == known or c
end

return conditions
