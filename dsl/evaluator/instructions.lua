-- What each instruction does. lopcodes.h, in Lua's source, explains their operands.
--
-- One that does not simply go on returns where it jumps, and on what condition, or else the paths that leave it.
local captures = require "weft.evaluator.captures"
local conditions = require "weft.evaluator.conditions"
local errors = require "weft.evaluator.errors"
local for_loops = require "weft.evaluator.for_loops"
local integers = require "weft.evaluator.integers"
local operations = require "weft.evaluator.operations"
local session = require "weft.evaluator.session"
local state = require "weft.evaluator.state"
local tables = require "weft.evaluator.tables"
local values = require "weft.evaluator.values"

local get, set = state.get, state.set
local arithmetic, assign, index = operations.arithmetic, operations.assign, operations.index

---@type table<string, fun(i: Instruction, run_round: RunRound): ...>
local instructions = {}

local SIGNED_BIAS = 127

---@param n integer
---@return any
local function constant(n) return session.frame.proto.constants[n] end

---@param i Instruction
---@return Value
local function constant_or_register(i)
  if i.k then return constant(i.c) end
  return get(i.c)
end

-- Registers and upvalues

function instructions.MOVE(i) set(i.a, get(i.b)) end

function instructions.LOADI(i) set(i.a, i.b) end

function instructions.LOADF(i) set(i.a, i.b + 0.0) end

function instructions.LOADK(i) set(i.a, constant(i.b)) end

function instructions.LOADKX(i) set(i.a, constant(i.extra.b)) end

function instructions.LOADFALSE(i) set(i.a, false) end

function instructions.LOADTRUE(i) set(i.a, true) end

function instructions.LFALSESKIP(i)
  set(i.a, false)
  return i.pc + 2
end

function instructions.LOADNIL(i)
  for register = i.a, i.a + i.b do set(register, nil) end
end

---@param n integer
---@return Value
local function get_upvalue(n)
  local upvalue = session.frame.closure.upvalues[n + 1]
  if upvalue.kind == "cell" then return state.read(upvalue --[[@as Cell]]) end
  return captures.read(upvalue.owner, "upvalue", upvalue.index, session.frame.proto.upvalues[n + 1].name)
end

function instructions.GETUPVAL(i) set(i.a, get_upvalue(i.b)) end

function instructions.SETUPVAL(i)
  local upvalue = session.frame.closure.upvalues[i.b + 1]
  if upvalue.kind ~= "cell" then
    errors.refuse("cannot assign to '%s': captured variables are read-only in a kernel. %s",
      session.frame.proto.upvalues[i.b + 1].name, "Use a local variable or a field, or return the value")
  end
  state.write(upvalue --[[@as Cell]], get(i.a))
end

function instructions.CLOSURE(i)
  local frame, upvalues = session.frame, {}
  local proto = frame.proto.children[i.b]
  for n, upvalue in ipairs(proto.upvalues) do
    upvalues[n] = upvalue.in_stack and state.box(upvalue.index, upvalue.name) or
      frame.closure.upvalues[upvalue.index + 1]
  end
  set(i.a, { kind = "closure", proto = proto, upvalues = upvalues, born = session.clock })
end

function instructions.CLOSE(i)
  for register = i.a, session.frame.proto.registers - 1 do state.unbox(register) end
end

function instructions.TBC(i)
  if get(i.a) then errors.refuse("a kernel cannot have <close> variables") end
end

-- Tables

function instructions.GETTABUP(i) set(i.a, index(get_upvalue(i.b), constant(i.c))) end

function instructions.GETTABLE(i) set(i.a, index(get(i.b), get(i.c))) end

function instructions.GETI(i) set(i.a, index(get(i.b), i.c)) end

function instructions.GETFIELD(i) set(i.a, index(get(i.b), constant(i.c))) end

function instructions.SETTABUP(i) assign(get_upvalue(i.a), constant(i.b), constant_or_register(i)) end

function instructions.SETTABLE(i) assign(get(i.a), get(i.b), constant_or_register(i)) end

function instructions.SETI(i) assign(get(i.a), i.b, constant_or_register(i)) end

function instructions.SETFIELD(i) assign(get(i.a), constant(i.b), constant_or_register(i)) end

function instructions.NEWTABLE(i) set(i.a, tables.new()) end

function instructions.SELF(i)
  local object = get(i.b)
  local method = index(object, constant_or_register(i))
  set(i.a + 1, object)
  set(i.a, method)
end

-- Operators

local FIRST_EVENT = 6
local EVENTS = { "add", "sub", "mul", "mod", "pow", "div", "idiv", "band", "bor", "bxor", "shl", "shr" }

--- The instruction after a binary operator is for its metamethod, and has the operands as they were written.
---@param i Instruction
local function binary(i)
  local written = i.extra --[[@as Instruction]]
  local op = EVENTS[written.c - FIRST_EVENT + 1]
  local a, b = get(written.a), written.b - SIGNED_BIAS ---@type Value, Value
  if written.op == "MMBIN" then b = get(written.b) end
  if written.op == "MMBINK" then b = constant(written.b) end
  if i.op == "ADDI" and b == 0 and values.is_number(a) then op = "add" end -- Lua's own `-0.0 - 0` is 0.0
  if written.k then a, b = b, a end
  set(i.a, arithmetic(op, a, b))
end

for _, event in pairs(EVENTS) do instructions[event:upper()], instructions[event:upper() .. "K"] = binary, binary end
instructions.ADDI, instructions.SHLI, instructions.SHRI = binary, binary, binary

function instructions.UNM(i) set(i.a, arithmetic("unm", get(i.b), get(i.b))) end

function instructions.BNOT(i) set(i.a, arithmetic("bnot", get(i.b), get(i.b))) end

function instructions.NOT(i) set(i.a, conditions.negate(values.truth(get(i.b)))) end

function instructions.LEN(i) set(i.a, operations.length(get(i.b))) end

function instructions.CONCAT(i)
  local text = get(i.a + i.b - 1)
  for register = i.a + i.b - 2, i.a, -1 do text = operations.concat(get(register), text) end
  set(i.a, text)
end

-- Tests, each of which is followed by its jump

function instructions.JMP(i) return i.target end

---@param i Instruction
---@param condition Condition
---@return integer
---@return Condition
local function jump_if(i, condition)
  if not i.k then condition = conditions.negate(condition) end
  return session.frame.proto.code[i.pc + 1].target, condition
end

---@param i Instruction
---@return number
local function immediate(i) return (i.b - SIGNED_BIAS) * (i.c == 1 and 1.0 or 1) end

function instructions.EQ(i) return jump_if(i, operations.equal(get(i.a), get(i.b))) end

function instructions.EQK(i) return jump_if(i, operations.equal(get(i.a), constant(i.b))) end

function instructions.EQI(i) return jump_if(i, operations.equal(get(i.a), immediate(i))) end

function instructions.LT(i) return jump_if(i, operations.order("lt", get(i.a), get(i.b))) end

function instructions.LE(i) return jump_if(i, operations.order("le", get(i.a), get(i.b))) end

function instructions.LTI(i) return jump_if(i, operations.order("lt", get(i.a), immediate(i))) end

function instructions.LEI(i) return jump_if(i, operations.order("le", get(i.a), immediate(i))) end

function instructions.GTI(i) return jump_if(i, operations.order("lt", immediate(i), get(i.a))) end

function instructions.GEI(i) return jump_if(i, operations.order("le", immediate(i), get(i.a))) end

function instructions.TEST(i) return jump_if(i, values.truth(get(i.a))) end

function instructions.TESTSET(i)
  local value, entry, exits = get(i.b), session.state, {}
  local target, condition = jump_if(i, values.truth(value))
  condition = conditions.settle(condition)
  if condition ~= true then
    exits[i.pc + 2] = condition and state.fork(entry, conditions.choose(condition, false, entry.path)) or entry
  end
  if condition then
    if condition ~= true then session.state = state.fork(entry, conditions.both(entry.path, condition)) end
    set(i.a, values.narrow(value, session.state.path))
    exits[target] = state.merge(exits[target], session.state)
  end
  return exits
end

-- Calls

--- The values in the registers from `first` on. With no count, they end with those that the last instruction left.
---@param first integer
---@param count integer # or -1
---@return Tuple
local function gather(first, count)
  local open = count < 0 and session.frame.open
  local fixed = open and open.register - first or count
  local gathered = { kind = "tuple", n = fixed }
  for n = 1, fixed do gathered[n] = get(first + n - 1) end
  if open then
    table.move(open.values, 1, open.values.n, fixed + 1, gathered)
    gathered.n, gathered.count = fixed + open.values.n, open.values.count and integers.add(open.values.count, fixed)
    values.require_few(gathered.n)
  end
  return gathered
end

---@param first integer
---@param count integer # or -1 to leave them all for the next instruction
---@param results Tuple
local function scatter(first, count, results)
  if count < 0 then session.frame.open = { register = first, values = results } end
  for n = 1, count do set(first + n - 1, results[n]) end
end

---@param results Tuple
---@return integer
local function return_with(results)
  local current = session.state
  for n = 1, results.n do results[n] = values.narrow(results[n], current.path) end
  current.returned, current.registers = results, {}
  return #session.frame.proto.code + 1
end

function instructions.CALL(i) scatter(i.a, i.c - 1, operations.call(get(i.a), gather(i.a + 1, i.b - 1))) end

function instructions.TAILCALL(i) return return_with(operations.call(get(i.a), gather(i.a + 1, i.b - 1))) end

function instructions.RETURN(i) return return_with(gather(i.a, i.b - 1)) end

function instructions.RETURN0(i) return return_with(gather(i.a, 0)) end

function instructions.RETURN1(i) return return_with(gather(i.a, 1)) end

function instructions.VARARGPREP() end

function instructions.VARARG(i) scatter(i.a, i.c - 1, session.frame.varargs --[[@as Tuple]]) end

function instructions.SETLIST(i)
  local t, items = get(i.a), gather(i.a + 1, i.b == 0 and -1 or i.b)
  local before = i.c + (i.extra and i.extra.b << 8 or 0)
  for n = 1, items.n do tables.set(t, before + n, items[n]) end
  t.border = before + items.n
end

instructions.FORPREP, instructions.TFORPREP = for_loops.numeric, for_loops.generic

return instructions
