-- Decodes the functions of Lua 5.4 from what string.dump writes, and answers questions about their variables.
local byte, sub, unpack = string.byte, string.sub, string.unpack

---@class Instruction
---@field op string
---@field a integer
---@field b integer
---@field c integer
---@field k boolean
---@field pc integer # from 1
---@field line integer
---@field extra Instruction? # the next one, if it only holds more operands for this
---@field target integer? # of a jump or a loop instruction
---@field loop_end integer? # the last instruction of the `while`, `repeat` or `goto` loop that starts here
---@field boxes integer[]? # the registers of the captured variables whose scopes start here

---@class Variable
---@field name string
---@field register integer
---@field from integer # the first instruction in its scope
---@field to integer # the last

---@class Proto
---@field source string?
---@field file string # as Lua would show it in a message
---@field path string?
---@field internal boolean # it is part of weft
---@field line integer
---@field parameters integer
---@field is_vararg boolean
---@field registers integer
---@field code Instruction[]
---@field constants any[] # from 0
---@field upvalues { in_stack: boolean, index: integer, name: string }[]
---@field children Proto[] # from 0
---@field variables Variable[]

local bytecode = {}

local OPS = {
  [0] = "MOVE",
  "LOADI",
  "LOADF",
  "LOADK",
  "LOADKX",
  "LOADFALSE",
  "LFALSESKIP",
  "LOADTRUE",
  "LOADNIL",
  "GETUPVAL",
  "SETUPVAL",
  "GETTABUP",
  "GETTABLE",
  "GETI",
  "GETFIELD",
  "SETTABUP",
  "SETTABLE",
  "SETI",
  "SETFIELD",
  "NEWTABLE",
  "SELF",
  "ADDI",
  "ADDK",
  "SUBK",
  "MULK",
  "MODK",
  "POWK",
  "DIVK",
  "IDIVK",
  "BANDK",
  "BORK",
  "BXORK",
  "SHRI",
  "SHLI",
  "ADD",
  "SUB",
  "MUL",
  "MOD",
  "POW",
  "DIV",
  "IDIV",
  "BAND",
  "BOR",
  "BXOR",
  "SHL",
  "SHR",
  "MMBIN",
  "MMBINI",
  "MMBINK",
  "UNM",
  "BNOT",
  "NOT",
  "LEN",
  "CONCAT",
  "CLOSE",
  "TBC",
  "JMP",
  "EQ",
  "LT",
  "LE",
  "EQK",
  "EQI",
  "LTI",
  "LEI",
  "GTI",
  "GEI",
  "TEST",
  "TESTSET",
  "CALL",
  "TAILCALL",
  "RETURN",
  "RETURN0",
  "RETURN1",
  "FORLOOP",
  "FORPREP",
  "TFORPREP",
  "TFORCALL",
  "TFORLOOP",
  "SETLIST",
  "CLOSURE",
  "VARARG",
  "VARARGPREP",
  "EXTRAARG",
}

local HEADER_BYTES = 32
local INTEGER, FLOAT, STRING, TRUE, FALSE = 3, 19, 4, 17, 1

local IS_EXTRA = { MMBIN = true, MMBINI = true, MMBINK = true, EXTRAARG = true }

--- For the instructions with one wide operand: how to get it, which then stands in `b`.
local WIDE = {
  LOADI = { shift = 15, bias = 0xffff },
  LOADF = { shift = 15, bias = 0xffff },
  LOADK = { shift = 15, bias = 0 },
  CLOSURE = { shift = 15, bias = 0 },
  EXTRAARG = { shift = 7, bias = 0 },
  JMP = { shift = 7, bias = 0xffffff, direction = 1 },
  FORPREP = { shift = 15, bias = 0, direction = 1 },
  TFORPREP = { shift = 15, bias = 0, direction = 1 },
  TFORLOOP = { shift = 15, bias = 0, direction = -1 },
}

---@class Reader
---@field dump string
---@field at integer
---@field file string

---@param reader Reader
---@param format string
---@return any
local function read(reader, format)
  local value
  value, reader.at = unpack(format, reader.dump, reader.at)
  return value
end

---@param reader Reader
---@return integer
local function read_size(reader)
  local size = 0
  repeat
    local digit = byte(reader.dump, reader.at)
    size, reader.at = size << 7 | digit & 127, reader.at + 1
  until digit >= 128
  return size
end

---@param reader Reader
---@return string?
local function read_string(reader)
  local length = read_size(reader) - 1
  if length < 0 then return nil end
  reader.at = reader.at + length
  return sub(reader.dump, reader.at - length, reader.at - 1)
end

---@param reader Reader
---@return Instruction[]
local function read_code(reader)
  local code = {}
  for pc = 1, read_size(reader) do
    local word = read(reader, "I4")
    local op = OPS[word & 127]
    local instruction = {
      op = op, a = word >> 7 & 255, k = word & 0x8000 ~= 0, b = word >> 16 & 255, c = word >> 24, pc = pc, line = 0,
    }
    local wide = WIDE[op]
    if wide then
      instruction.b = (word >> wide.shift) - wide.bias
      instruction.target = wide.direction and pc + 1 + wide.direction * instruction.b
    end
    code[pc] = instruction
    if IS_EXTRA[op] then code[pc - 1].extra = instruction end
    if op == "JMP" and instruction.target <= pc then code[instruction.target].loop_end = pc end
  end
  return code
end

---@param reader Reader
---@return any
local function read_constant(reader)
  local tag = read(reader, "B")
  if tag == INTEGER then return read(reader, "j") end
  if tag == FLOAT then return read(reader, "n") end
  if tag & 15 == STRING then return read_string(reader) end
  if tag == TRUE or tag == FALSE then return tag == TRUE end
end

---@param reader Reader
---@param proto Proto
local function read_lines(reader, proto)
  local count = read_size(reader)
  local deltas, absolute, line = reader.at - 1, {}, proto.line
  reader.at = reader.at + count
  for _ = 1, read_size(reader) do
    local pc = read_size(reader) + 1
    absolute[pc] = read_size(reader)
  end
  for pc = 1, count do
    line = absolute[pc] or line + (byte(reader.dump, deltas + pc) ~ 128) - 128
    proto.code[pc].line = line
  end
end

---@param reader Reader
---@param proto Proto
local function read_variables(reader, proto)
  local open = {}
  for n = 1, read_size(reader) do
    local name, from, to = read_string(reader) or "?", read_size(reader) + 1, read_size(reader)
    while #open > 0 and open[#open].to < from do open[#open] = nil end
    proto.variables[n] = { name = name, register = #open, from = from, to = to }
    open[#open + 1] = proto.variables[n]
  end
end

---@param proto Proto
---@param pc integer
---@param register integer
---@return Variable?
function bytecode.variable(proto, pc, register)
  for _, variable in ipairs(proto.variables) do
    if variable.register == register and variable.from <= pc and pc <= variable.to then return variable end
  end
end

--- A captured variable must be shared by all paths, so it gets its cell as soon as its scope starts.
---@param proto Proto
---@param closure Instruction
local function mark_captured(proto, closure)
  for _, upvalue in ipairs(proto.children[closure.b].upvalues) do
    local variable = upvalue.in_stack and bytecode.variable(proto, closure.pc, upvalue.index)
    if variable then
      local start = proto.code[variable.from]
      start.boxes = start.boxes or {}
      start.boxes[#start.boxes + 1] = variable.register
    end
  end
end

--- `goto` can make loops that overlap. The earlier one then grows to hold the later.
---@param code Instruction[]
local function nest_loops(code)
  for head = #code, 1, -1 do
    local pc, loop = head + 1, code[head]
    while loop.loop_end and pc <= loop.loop_end do
      local inner_end = code[pc].loop_end or pc
      loop.loop_end, pc = math.max(loop.loop_end, inner_end), inner_end + 1
    end
  end
end

---@param reader Reader
---@param source string? # of the enclosing function
---@return Proto
local function read_proto(reader, source)
  source = read_string(reader) or source
  local proto = { source = source, file = reader.file, constants = {}, upvalues = {}, children = {}, variables = {} }
  proto.path = source and source:match "^@(.*)"
  proto.internal = source ~= nil and sub(source, 1, 6) == "=weft."
  proto.line = read_size(reader)
  read_size(reader) -- the last line
  proto.parameters, proto.is_vararg, proto.registers = read(reader, "B"), read(reader, "B") ~= 0, read(reader, "B")
  proto.code = read_code(reader)
  for n = 0, read_size(reader) - 1 do proto.constants[n] = read_constant(reader) end
  for n = 1, read_size(reader) do
    proto.upvalues[n] = { in_stack = read(reader, "B") == 1, index = read(reader, "Bx"), name = "?" }
  end
  for n = 0, read_size(reader) - 1 do proto.children[n] = read_proto(reader, source) end
  read_lines(reader, proto)
  read_variables(reader, proto)
  for n = 1, read_size(reader) do proto.upvalues[n].name = read_string(reader) end

  for _, instruction in ipairs(proto.code) do
    if instruction.op == "CLOSURE" then mark_captured(proto, instruction) end
  end
  nest_loops(proto.code)
  return proto
end

---@type table<function, Proto>
local decoded = setmetatable({}, { __mode = "k" })

---@param f function
---@return Proto? # nil for a C function
function bytecode.decode(f)
  if not decoded[f] then
    local info = debug.getinfo(f, "S")
    if info.what == "C" then return nil end
    decoded[f] = read_proto({ dump = string.dump(f), at = HEADER_BYTES + 1, file = info.short_src }, nil)
  end
  return decoded[f]
end

--- Variables fill the lowest registers.
---@param proto Proto
---@param pc integer
---@return integer
function bytecode.variable_count(proto, pc)
  local count = 0
  for _, variable in ipairs(proto.variables) do
    if variable.from > pc then break end
    if pc <= variable.to then count = count + 1 end
  end
  return count
end

--- The name of the variable that is about to be declared in a register.
---@param proto Proto
---@param pc integer
---@param register integer
---@return string?
function bytecode.next_name(proto, pc, register)
  for _, variable in ipairs(proto.variables) do
    if variable.from > pc then
      local is_near = proto.code[variable.from - 1].line == proto.code[pc].line
      if variable.register == register and is_near then return variable.name end
    end
  end
end

--- Says where the value in a register came from, as Lua's own messages do: "global 'alpha'".
---@param proto Proto
---@param pc integer
---@param register integer
---@return string?
function bytecode.origin(proto, pc, register)
  local variable = bytecode.variable(proto, pc, register)
  if variable then return ("local '%s'"):format(variable.name) end
  repeat
    pc = pc - 1
  until pc == 0 or proto.code[pc].a == register and not IS_EXTRA[proto.code[pc].op]
  local setter = proto.code[pc] or {}
  if setter.op == "MOVE" then return bytecode.origin(proto, pc, setter.b) end
  if setter.op == "GETUPVAL" then return ("upvalue '%s'"):format(proto.upvalues[setter.b + 1].name) end
  if setter.op == "SELF" and setter.k then return ("method '%s'"):format(proto.constants[setter.c]) end
  if setter.op == "GETTABUP" or setter.op == "GETFIELD" then
    local is_global = setter.op == "GETTABUP" and proto.upvalues[setter.b + 1].name == "_ENV"
    return ("%s '%s'"):format(is_global and "global" or "field", proto.constants[setter.c])
  end
end

return bytecode
