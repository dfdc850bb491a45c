-- The front end: partial evaluation of a kernel's bytecode into IR, for given kinds of argument.

--- One step of the walk over everything that a specialisation took from outside. A later call may use the
--- specialisation if it can repeat the steps in order, and each value passes its test.
---@class Read
---@field how "argument"|"upvalue"|"slot"|"metatable"|"length"|"size" # all raw; "size" counts every key
---@field from integer? # the earlier read that gave the function or table; 0 is the kernel's function
---@field key any # the number of the argument or upvalue, or the key of the slot
---@field test "same"|"table"|"integer"|"float"|"boolean"|"field" # all but "same" accept any value of that kind
---@field value any # for "same": raw equality, with the same kind of number and the same bits
---@field cell string? # for "field": "f64", "u8" and so on
---@field rank integer? # for "field"
---@field first integer[]? # for a captured "field": the first index of each axis. Any will do for an argument

--- A Lua value made from the IR's results: that of the first alternative that applies. The last always does.
---@alias Outcome Alternative[]

---@class Alternative
---@field when integer? # it applies if this result of the IR, counted from 1, is true
---@field result integer? # the value is this result of the IR, whose type says if it is an integer, float or boolean
---@field value any # or else this constant, which may be nil

---@class Specialisation
---@field ir userdata # dsl/ir.h gives its IrFunction
---@field reads Read[] # begins with one "argument" per parameter of the function, or per argument if it has `...`
---@field parameters integer[] # per parameter of the IR, the read that gives its array, i64, f64 or bool
---@field results Outcome[]
---@field result_count Outcome # how many of `results` the call returns
---@field exact boolean # the kernel, or one that it calls, asks for this
---@field reproducible boolean # likewise

local evaluator = {}

--- Raises a message that names the file and line if the call is bad or the kernel cannot be compiled.
--- It remembers, per kernel, the captured numbers that it saw, and makes those that change run-time values.
---@param kernel any
---@param ... any the arguments of the call
---@return Specialisation
function evaluator.specialise(kernel, ...) error "not written yet" end

return evaluator
