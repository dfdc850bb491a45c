---@meta weft.core
-- What the C bindings give the Lua modules. This file is only read by people and by the type checker.

---@class View: userdata
---@class Kernel: userdata

--- Indexing takes the axis at `cursor`. A number removes that axis. A range keeps it, with the range's first
--- index and a step of 1, and moves the cursor on. Past the last axis the cursor goes back to the first, and
--- so it does when the view is bound to a kernel's parameter.
---@class ViewInfo
---@field cell "f64"|"f32"|"i64"|"i32"|"u8"
---@field device string
---@field rank integer
---@field cursor integer
---@field first integer[]
---@field count integer[]
---@field dimension (string|false)[] # per axis, the name of the dimension that it runs along

---@class KernelOptions
---@field precision "f64"|"f32"?
---@field device string?
---@field exact boolean?
---@field reproducible boolean?
---@field checks boolean?
---@field schedule table<string, integer|boolean>?

--- A definition never changes: `kernel:with` makes another kernel.
---@class KernelDefinition
---@field name string
---@field body function
---@field parameters string[] # the names of the body's parameters
---@field declarations table<string, Range[]> # by parameter; each range has a step of 1
---@field options KernelOptions

local core = {}

--- The metatable of ranges, which weft.range fills in.
---@type table
core.Range = {}

---@param value any
---@return ViewInfo? # nil if the value is not a field or a view
function core.view_info(value) end

---@param value any
---@return KernelDefinition? # nil if the value is not a kernel
function core.kernel_definition(value) end

--- Raises the message at the innermost line that is not weft's own.
---@param message string
---@return any
function core.raise(message) end

--- The size that the running kernel's arguments give a dimension. Raises if they give none.
---@param dimension string
---@return integer
function core.size_of(dimension) end

return core
