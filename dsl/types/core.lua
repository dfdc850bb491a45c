---@meta weft.core
-- What the C bindings give the Lua modules. This file is only read by people and by the type checker.

---@alias CellType "f64"|"f32"|"i64"|"i32"|"u8"

---@class View: userdata
---@field first integer
---@field last integer
---@field shape integer[]
---@field type CellType
---@field device string
---@field order string
---@field [integer|Range] any
---@field fill fun(view: View, value: number|function): View
---@field copy fun(view: View, from: View|table): View
---@field reorder fun(view: View, order: string): View
---@field totable fun(view: View): table

---@class Kernel: userdata
---@overload fun(...): ...

--- Indexing takes the axis at `cursor`. A number removes that axis. A range keeps it, with the range's first
--- index and a step of 1, and moves the cursor on. Past the last axis the cursor goes back to the first, and
--- so it does when the view is bound to a kernel's parameter.
---@class ViewInfo
---@field cell CellType
---@field device string
---@field rank integer
---@field cursor integer
---@field first integer[]
---@field count integer[]
---@field dimension (string|false)[] # per axis, the name of the dimension that it runs along

---@class KernelOptions
---@field precision "f64"?
---@field device string?
---@field exact boolean?
---@field reproducible boolean?
---@field checks boolean?
---@field trap_nan boolean?
---@field schedule table<string, integer>? # as in src/schedule/options.h

--- A definition never changes: `kernel:with` makes another kernel.
---@class KernelDefinition
---@field name string
---@field body function
---@field parameters string[] # the names of the body's parameters
---@field declarations table<string, Range[]> # by parameter; each range has a step of 1
---@field options KernelOptions

---@class FieldLayout
---@field cell CellType
---@field device string
---@field rank integer
---@field first integer[]
---@field count integer[]
---@field order AxisOrder
---@field split table<integer, Cutting>? # by axis
---@field dimension (string|false)[]
---@field sizes table<string, integer> # for the ranges that index it outside kernels

---@class Core
---@field version string
---@field max_rank integer
---@field knobs table<string, string> # the meaning of each choice in a schedule
---@field libm table<string, fun(...: number): number>
---@field Range table # the metatable of ranges
---@field Kernel table # the metatable of kernels
---@field atomic_add fun(view: View, ...: number): number
---@field atomic_min fun(view: View, ...: number): number
---@field atomic_max fun(view: View, ...: number): number
---@field enter_loop fun() # these three tell trace.c where the reference device stands
---@field next_iteration fun()
---@field leave_loop fun()
---@field clock fun(): number
---@field compiles fun(): integer
---@field setting fun(name: string): string? # an environment variable, or its twin in the C API
---@field override fun(name: string, value: string?) # sets that twin
---@field swap_threads fun(count: integer?): integer # sets the CPU's default, and gives the one before
---@field has_terminal fun(): boolean # as the standard error
---@field join_team fun(): integer # starts MPI if need be, and gives the number of processes
---@field team fun(): integer, integer, integer, integer # rank, ranks, and the messages and bytes sent
---@field sample fun(kernel: Kernel, ...): Sample? # nil on the reference device
---@field call_unheard fun(kernel: Kernel, ...): ...
---@field listen fun() # from now on tuning.hear stands in for every kernel call
---@field ignore fun(sample: Sample) # but for calls like this one
---@field storage fun(value: any): userdata? # the field behind a view, if weft may move it
---@field is_split fun(sample: Sample): boolean
---@field leaders fun(number: number): number # the one that the first process gives; all must call it
---@field compile_seconds fun(): number
---@field order_record fun(sample: Sample, order: string?): string? # writes it, or with none reads it
---@field tune_schedule fun(sample: Sample, seconds: number): table[], string
---@field tune_orders fun(samples: Sample[], dimensions: integer, seconds: number): table[]
local core = {}

---@param name string
---@return string # its full name. Raises if the device is absent
function core.open_device(name) end

---@param layout FieldLayout
---@return View
function core.new_field(layout) end

---@param view View
---@param axes Range[]
---@return View # of the same cells, with indices that start where those ranges do
function core.renumber(view, axes) end

---@param definition KernelDefinition
---@return Kernel
function core.new_kernel(definition) end

--- Sets the sizes that `size_of` gives. While there are any, every kernel runs on the reference device.
---@param sizes table<string, integer>?
---@param trap_nan boolean?
function core.set_scope(sizes, trap_nan) end

--- Of all that a kernel returns and leaves in its fields.
---@class Sums
---@field weighted number
---@field absolute number
---@field narrow number? # above zero if any field was f32

---@class Measurement
---@field seconds number # in kernels, compiling apart
---@field sums table<string, Sums>? # by kernel; taken only if there is a table for them

--- From now on, calls of kernels add to the measurement.
---@param measurement Measurement? # nil to stop
function core.measure(measurement) end

---@param value any
---@return ViewInfo? # nil if the value is not a field or a view
function core.view_info(value) end

---@param value any
---@return KernelDefinition? # nil if the value is not a kernel
function core.kernel_definition(value) end

---@param value any
---@return string # a few words for a message
function core.describe(value) end

---@return string # "file:line: " for the innermost line that is not weft's own
function core.position() end

--- Raises the message at that position.
---@param message string
---@return any
function core.raise(message) end

--- The size that the running kernel's arguments give a dimension. Raises if they give none.
---@param dimension string
---@return integer
function core.size_of(dimension) end

return core
