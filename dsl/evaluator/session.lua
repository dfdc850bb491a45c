-- What the parts of the evaluator share while one kernel is evaluated. init.lua fills it in.

--- One call of a Lua function.
---@class Frame
---@field closure Closure? # nil for the call from outside
---@field proto Proto
---@field instruction Instruction # the one that is running
---@field caller Frame?
---@field depth integer
---@field varargs Tuple?
---@field open { register: integer, values: Tuple }? # what one instruction leaves for the next
---@field trace string? # made when first needed
---@field seeds table<Instruction, table> # per call and loop: what earlier passes over this call learnt

--- The body of a loop in the IR, or of the whole function.
---@class Scope
---@field outer Scope?
---@field depth integer
---@field assumed Condition # what holds whenever the body runs
---@field float "f32"|"f64" # the type of float arithmetic
---@field parallel Scope? # the innermost parallel loop, which may be this one
---@field outermost Scope? # likewise the outermost
---@field touched table<Node, string>? # of the outermost: how it has used each array
---@field checked table<Operand, Condition> # the path on which each check has been made
---@field admits table<Cell, fun(value: Value): boolean> # what may be written to the cells that are being reduced
---@field loop Loop? # of a sequential loop

--- One call of a kernel, the outermost or an inner one.
---@class Activation
---@field definition KernelDefinition
---@field sizes table<string, Integer>
---@field dimensions table<string, integer> # the IR's number for each
---@field float "f32"|"f64" # the type of floats in its parallel loops
---@field precision string? # if it, or a kernel that calls it, asks for one
---@field trap_nan boolean?

--- What a failed attempt at evaluation has shown that the next must do.
---@class Lessons
---@field unroll table<Instruction, string> # loops, each with the reason
---@field fix table<History, true> # captured numbers that must be known after all
---@field cells table<function, table<string, true>> # per kernel, the types of the fields that it captures
---@field constants table<integer|string, Constant> # in order, and by their contents
---@field exact boolean? # an inner kernel asks for it

---@class Session
---@field ir Builder
---@field state State
---@field frame Frame
---@field scope Scope
---@field activation Activation
---@field lessons Lessons
---@field specialisation Specialisation
---@field outside table<any, any> # the evaluator's value for each table, function or field that it has met
---@field branches table<integer, Branch> # conditions.lua's tables
---@field choices table<integer, Condition>
---@field restrictions table<integer, Condition>
---@field condition_count integer
---@field clock integer # rises at every fork
---@field cell_count integer
---@field view_count integer
---@field dimension_count integer
---@field demoted_count integer
---@field classes table # a trie, by their traits
---@field steps integer
---@field unrolled integer # how many copies of the current code are being made unasked
---@field suspect_call boolean # an argument is neither a field, a number, a table nor a function
local session = {}

return session
