-- weft.temp: a scratch field outside parallel loops, and a private, flat array inside one.
local bytecode = require "weft.evaluator.bytecode"
local demands = require "weft.evaluator.demands"
local emit = require "weft.evaluator.emit"
local errors = require "weft.evaluator.errors"
local integers = require "weft.evaluator.integers"
local limits = require "weft.evaluator.limits"
local operations = require "weft.evaluator.operations"
local session = require "weft.evaluator.session"
local spans = require "weft.evaluator.spans"
local storage = require "weft.evaluator.storage"
local tables = require "weft.evaluator.tables"

local temps = {}

local CELLS = { f64 = true, f32 = true, i64 = true, i32 = true, u8 = true }

--- Hints about storage, which a temp takes from the fields around it.
local IGNORED_OPTIONS = { order = true, device = true, split = true }

local MOST_CELLS = 2.0 ^ 48

---@param options Table
---@return string?
local function chosen_cell(options)
  for _, key in ipairs(tables.keys(options)) do
    if key ~= "type" and not IGNORED_OPTIONS[key] then emit.fail("weft.temp has no option '%s'", key) end
  end
  local cell = operations.index(options, "type")
  operations.require_known(cell)
  if cell ~= nil and not CELLS[cell] then emit.fail("unknown type '%s': use f64, f32, i64, i32 or u8", cell) end
  return cell
end

---@param cell string
---@param name string
---@param all Span[]
---@return Slice
local function private(cell, name, all)
  local ir, strides, cells, roughly = session.ir, {}, 1, 1.0 ---@type Builder, Integer[], Integer, Float
  for axis = #all, 1, -1 do
    local count = all[axis].count
    if type(count) == "table" and count.depth >= session.scope.outermost.depth then
      demands.insist(count)
      errors.refuse("the size of a temp in a parallel loop cannot depend on the iteration. Use the largest size")
    end
    strides[axis], cells = cells, integers.mul(count, cells)
    roughly = ir:pure("mul", "f64", roughly, ir:pure("convert", "f64", count))
  end
  if #all > 1 then emit.check(ir:pure("le", "f64", roughly, MOST_CELLS), "a temp of %g cells is too large", roughly) end
  local view = storage.whole(emit.harmless("local", errors.site(), { cell = cell, 0 }, cells), cell, name, all)
  view.strides, view.owner, view.born = strides, session.scope.parallel, session.clock
  return view
end

---@param cell string
---@param name string
---@param all Span[]
---@return Slice
function temps.new(cell, name, all)
  local view
  if session.scope.parallel then
    view = private(cell, name, all)
  else
    local array_type, counts = { cell = cell }, {}
    for axis, span in ipairs(all) do array_type[axis], counts[axis] = span.dimension or 0, span.count end
    view = storage.whole(emit.harmless("temp", errors.site(), array_type, table.unpack(counts)), cell, name, all)
  end
  session.ir:name(view.array, name)
  storage.identify(view)
  return view
end

--- weft.temp itself.
---@param ... Value
---@return Slice
function temps.from_arguments(...)
  local arguments, rank, cell, all = { ... }, select("#", ...), nil, {}
  if tables.is_table(arguments[rank]) and not spans.is_range(arguments[rank]) then
    rank, cell = rank - 1, chosen_cell(arguments[rank])
  end
  if rank < 1 or rank > limits.rank then emit.fail("weft.temp takes from 1 to %d ranges", limits.rank) end
  for axis = 1, rank do
    all[axis] = spans.of(arguments[axis])
    emit.require(integers.compare("eq", all[axis].step, 1), "the ranges of a temp must have a step of 1")
  end
  local frame = session.frame
  local name = bytecode.next_name(frame.proto, frame.instruction.pc, frame.instruction.a)
  return temps.new(cell or session.activation.float, name or "a temp", all)
end

return temps
