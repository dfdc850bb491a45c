-- Random sequential code: variables, branches, loops, closures, tables, and stores.
local expressions = require "random.expressions"
local writer = require "random.writer"
local chance, pick = writer.chance, writer.pick
local condition, stored = expressions.condition, expressions.stored

local statements = {}

local DEEPEST = 6

local function some_type() return pick { "int", "num", "num", "bool" } end

local function is_assignable(w, entry)
  return entry.is_variable and entry.level == w.place.level and not (w.place.is_pure and entry.owner ~= w.place.owner)
end

function statements.variable(w, name, type)
  return w:declare { name = name, type = type, is_variable = true, owner = w.place.owner }
end

local function declaration(w)
  local name, type = w:fresh "v", some_type()
  if chance(0.1) then
    w:line("local %s", name)
    return statements.variable(w, name, "optional")
  end
  w:line("local %s = %s", name, stored(w, type, 2))
  return statements.variable(w, name, type)
end

local function assignment(w)
  local target = w:find(function(entry) return is_assignable(w, entry) end)
  if not target then return nil end
  local other = w:find(function(entry) return is_assignable(w, entry) and entry.type == target.type end)
  if other ~= target and chance(0.2) then
    w:line("%s, %s = %s, %s", target.name, other.name, other.name, target.name)
  elseif target.type == "optional" then
    w:line("%s = %s", target.name, chance(0.2) and "nil" or stored(w, "int", 1))
  else
    w:line("%s = %s", target.name, stored(w, target.type, 2))
  end
  return true
end

function statements.value_for(w, cell)
  if not expressions.is_integer_cell(cell) then return stored(w, "num", 3) end
  local value = stored(w, "int", 3)
  if w.place.risky and chance(0.1) or cell == "i64" or cell == "i32" and not w.traits.exact then return value end
  return ("%s %% 200"):format(value)
end

-- In a parallel loop, `cell_of` gives indices that no other iteration writes, or nil if there are none.
local function store(w)
  local place = w.place
  local field = not place.is_pure and w:find(function(entry)
    return entry.axes and (entry.level == place.level or place.level == 1)
  end)
  if not field then return nil end
  local indices = field.level < place.level and place.cell_of(field)
    or field.level == place.level and writer.map(field.axes, function(axis) return expressions.index(w, axis, 1) end)
  if not indices then return nil end
  w:line("%s[%s] = %s", field.name, table.concat(indices, "]["), statements.value_for(w, field.cell))
  return true
end
statements.store = store

local function reduction(w)
  local target = not w.place.is_pure and w:find(function(entry) return entry.update and entry.level < w.place.level end)
  if not target then return nil end
  w:line("%s", target.update())
  return true
end
statements.reduction = reduction

local function branch(w)
  w:line("if %s then", condition(w, 2))
  while chance(0.45) do
    w:block({}, function() statements.some(w, 2) end, false)
    if chance(0.6) then
      w:line "else"
      break
    end
    w:line("elseif %s then", condition(w, 1))
  end
  w:block({}, function() statements.some(w, 2) end)
  return true
end

function statements.loop_body(w, entry, closing)
  local label = chance(0.2) and w:fresh "continue"
  w:block({ in_loop = true, label = label }, function()
    if entry then w:declare(entry) end
    if not label then return statements.some(w, 3) end
    w:line "do"
    w:block({}, function() statements.some(w, 3) end)
    w:line("::%s::", label)
  end, closing)
  return true
end

local function numeric_for(w)
  local name, short = w:fresh "n", ("%s %% 5"):format(stored(w, "int", 1))
  local headers = { "1, " .. math.random(0, 7), "1, " .. short, short .. ", -1, -2", "-2, " .. short .. " / 2",
    ("1, 4, %s - 5"):format(short), short .. ", 6, 3" }
  local is_float = chance(0.1)
  w:line("for %s = %s do", name, is_float and pick { "1.0, " .. short, "3, " .. short .. ", -1.0" } or pick(headers))
  return statements.loop_body(w, { name = name, type = is_float and "num" or "int" })
end

local function sweep(w)
  local dimension, name, margin = pick(w.traits.dimensions), w:fresh "k", math.random(0, 1)
  if w.place.sweeps == 2 then return nil end
  local header = chance(0.7) and "for %s = 1 + %d, #%s do" or "for %s = #%s, 1 + %d, -1 do"
  if header:find "-1" then w:line(header, name, dimension, margin) else w:line(header, name, margin, dimension) end
  local counter = { name = name, type = "int", bits = expressions.INDEX_BITS, dimension = dimension }
  counter.below, counter.above = margin, 0
  return w:within({ sweeps = (w.place.sweeps or 0) + 1 }, function() return statements.loop_body(w, counter) end)
end

local function conditional_loop(w)
  local fuel, test = w:fresh "fuel", condition(w, 1)
  w:line("local %s = %d", fuel, math.random(5))
  local is_while = chance(0.6)
  w:line(is_while and ("while %s > 0 and %s do"):format(fuel, test):gsub("%%", "%%%%") or "repeat")
  w:line("  %s = %s - 1", fuel, fuel)
  local closing = not is_while and ("until %s <= 0 or %s"):format(fuel, test) or nil
  return statements.loop_body(w, { name = fuel, type = "int" }, closing)
end

local function list_loop(w)
  local name = w:fresh "item"
  w:line("for _, %s in ipairs { %s, %s } do", name, stored(w, "num", 1), stored(w, "num", 1))
  return statements.loop_body(w, { name = name, type = "num" })
end

local function jump(w)
  local place, jumps = w.place, {}
  if place.in_loop then jumps[#jumps + 1] = "break" end
  if place.label then jumps[#jumps + 1] = "goto " .. place.label end
  if place.returns then jumps[#jumps + 1] = "return " .. stored(w, place.returns, 1) end
  if place.risky and chance(0.3) then jumps[#jumps + 1] = 'error "planted"' end
  if #jumps == 0 then return nil end
  w:line("if %s then %s end", condition(w, 1), pick(jumps))
  return true
end

local function closure(w)
  local entry = { name = w:fresh "f", gives = pick { "int", "num" }, is_pure = w.place.is_pure or chance(0.5) }
  entry.takes = { some_type(), chance(0.5) and some_type() or nil }
  local parameters = writer.map(entry.takes, function() return w:fresh "p" end)
  w:line("local function %s(%s)", entry.name, table.concat(parameters, ", "))
  w:block({ in_loop = false, label = false, returns = entry.gives, is_pure = entry.is_pure, owner = entry }, function()
    for n, name in ipairs(parameters) do statements.variable(w, name, entry.takes[n]) end
    statements.some(w, 2)
    w:line("return %s", stored(w, entry.gives, 2))
  end)
  return w:declare(entry)
end

local function record(w)
  local name, type = w:fresh "t", some_type()
  local other = w:find(function(entry) return entry.holds == type and is_assignable(w, entry.slot) end)
  local made = ("{ at = %s, { %s } }"):format(stored(w, type, 1), stored(w, "num", 1))
  w:line("local %s = %s", name, other and ("%s and %s or %s"):format(condition(w, 1), other.name, made) or made)
  statements.variable(w, name .. "[1][1]", "num")
  return w:declare { name = name, holds = type, slot = statements.variable(w, name .. ".at", type) }
end

-- A table that is replaced and never changed, so that a loop can hand it on.
local function pair(w)
  local old = w:find(function(entry) return entry.is_pair and is_assignable(w, entry.slot) end)
  local made = ("{ %s, also = { %s } }"):format(stored(w, "num", 1), stored(w, "int", 1))
  if old and chance(0.8) then
    w:line("%s = %s", old.name, made)
    return true
  end
  local name = w:fresh "pair"
  w:line("local %s = %s", name, made)
  w:declare { name = name .. "[1]", type = "num" }
  w:declare { name = name .. ".also[1]", type = "int" }
  local slot = { is_variable = true, level = w.place.level, owner = w.place.owner }
  return w:declare { name = name, is_pair = true, slot = slot }
end

local function private_temp(w)
  if w.place.level == 0 or w.place.is_pure then return nil end
  local name, dimension = w:fresh "work", pick(w.traits.dimensions)
  local axes = { chance(0.5) and { dimension = dimension, halo = 0 } or { length = math.random(4) } }
  if chance(0.3) then axes[2] = { length = 2 } end
  w:line("local %s = weft.temp(%s)", name, writer.joined(axes, function(axis) return axis.length or axis.dimension end))
  return w:declare { name = name, axes = axes, cell = "f64" }
end

function statements.are_alike(a, b) return a.axes == b.axes and a.cell == b.cell end

-- A view with one axis fixed, or a choice between two fields.
local function view(w)
  local field, name = w:find(function(entry) return entry.axes end), w:fresh "view"
  local entry = { name = name, axes = field.axes, cell = field.cell }
  local first = field.axes[1]
  if #field.axes == 2 and first.dimension and chance(0.3) then
    w:line("local %s = %s[%s][%s]", name, field.name, first.dimension, expressions.index(w, field.axes[2], 1))
    entry.axes = { { dimension = first.dimension, halo = 0 } }
  elseif #field.axes > 1 and chance(0.5) then
    w:line("local %s = %s[%s]", name, field.name, expressions.index(w, field.axes[1], 1))
    entry.axes = { table.unpack(field.axes, 2) }
  else
    local other = w:find(function(e) return statements.are_alike(e, field) and e.level <= field.level end)
    w:line("local %s = %s and %s or %s", name, condition(w, 1), field.name, other.name)
    if other.level < field.level then field = other end
  end
  -- It is only read, unless it belongs where its field does.
  w:declare(entry).level = field.level == w.place.level and field.level or -1
  return true
end

local SIMPLE = { { 4, declaration }, { 5, assignment }, { 4, store }, { 3, reduction }, { 2.5, jump }, { 0.7, record },
  { 0.5, private_temp }, { 0.6, view }, { 1, pair } }
local COMPOUND = { { 5, branch }, { 2, numeric_for }, { 1.5, sweep }, { 1.5, conditional_loop }, { 0.5, list_loop },
  { 2, closure } }

-- Loops over the grid, which kernels.lua provides.
statements.GRID = {}

function statements.some(w, most)
  for _ = 1, math.random(most) do
    local is_compound = w.depth < DEEPEST and #w.lines < w.traits.lines and chance(0.35)
    local place = w.place
    local on_grid = not place.is_pure and chance(place.level == 0 and 0.4 or not place.sweeps and 0.1 or 0)
    writer.one_of(is_compound and (on_grid and statements.GRID or COMPOUND) or SIMPLE, w)
  end
end

return statements
