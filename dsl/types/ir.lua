---@meta weft.ir
-- The IR builder of dsl/evaluator/ir.c. This file is only read by people and by the type checker.

---@alias IrType "bool"|"i64"|"f32"|"f64"|"array"

--- A value of the IR that is not a constant. The evaluator adds what it learns about it.
---@class Node
---@field id integer
---@field kind "statement"|"bit"|"integer"|"float"|"array"
---@field type IrType
---@field depth integer # how many loops enclose it
---@field low number? # of an integer: it is never less
---@field high number?
---@field condition Branch? # of a bit
---@field loop Loop? # of the counter or a carry of a sequential loop
---@field history History? # of the parameter that stands for a captured number
---@field list_key Integer? # it is the entry of a list under this key, and is known if that is
---@field variable string? # of a carry: the name of what it carries

---@alias Operand Node|number|boolean

---@class Site
---@field file string
---@field path string?
---@field line integer
---@field trace string?
---@field message string?
---@field essential boolean?

--- The number of each axis's dimension, or 0.
---@class ArrayType
---@field cell string
---@field [integer] integer

---@class Builder: userdata
local Builder = {}

---@param type IrType
---@param name string?
---@param array ArrayType?
---@return Node
function Builder:param(type, name, array) end

---@param op string # as in the text form
---@param type IrType # of the operands that are Lua floats, or of the result of a conversion
---@param ... Operand
---@return any
function Builder:pure(op, type, ...) end

--- A loop is left open.
---@param op string
---@param guard Operand
---@param site Site
---@param array ArrayType? # of a temp or a local
---@param ... Operand
---@return any
function Builder:statement(op, guard, site, array, ...) end

---@param node Operand
---@param name string?
function Builder:name(node, name) end

---@param axis integer # of the open loop, from 1
---@return Node
function Builder:counter(axis) end

---@param type IrType
---@param first Operand
---@return Node
function Builder:carry(type, first) end

--- Makes a carry of a parallel loop what its uses have shown it to be.
---@param carry Node
---@param reduction string # "sum", "product", "least", "greatest", "all" or "any"
---@param first Operand
---@param next Operand
function Builder:reduce(carry, reduction, first, next) end

---@param carry Node
---@param next Operand
function Builder:set_next(carry, next) end

---@param again Operand
function Builder:close(again) end

---@return userdata
function Builder:mark() end

---@param mark userdata
function Builder:rollback(mark) end

---@param value Operand
---@return integer # its position among the results, from 1
function Builder:result(value) end

---@param node Node
---@return Operand[]? # nil for a parameter or a statement
function Builder:operands(node) end

---@param array Node
---@return ArrayType
function Builder:array_type(array) end

--- Words an error found when compiling as one found when running would be.
---@param site Site
---@return string
function Builder:report(site) end

function Builder:verify() end

---@return string
function Builder:text() end

local ir = {}

---@param name string
---@return Builder
function ir.new(name) end

return ir
