-- Random kernels: parallel loops with their reductions, boundary loops, temps, time loops and swaps.
local expressions = require "random.expressions"
local statements = require "random.statements"
local writer = require "random.writer"
local chance, joined, pick = writer.chance, writer.joined, writer.pick
local stored = expressions.stored

local kernels = {}

local function range_text(axis)
  return axis.length or axis.halo == 0 and axis.dimension or ("%s:halo(%d)"):format(axis.dimension, axis.halo)
end

function kernels.declaration(field) return joined(field.axes, range_text) end

local function is_grid_field(entry) return entry.axes and entry.level == 0 end

-- A counter over a dimension, and its range.
local function counter_for(w, axis)
  local counter = { name = w:fresh "i", type = "int", bits = expressions.INDEX_BITS, dimension = axis.dimension }
  local margin = pick { 0, 0, 0, 1, 1, 2, -axis.halo }
  counter.below, counter.above = margin, chance(0.15) and math.random(0, 1) or margin
  counter.range = counter.below == 0 and counter.above == 0 and axis.dimension
    or ("%s:inner(%d, %d)"):format(axis.dimension, counter.below, counter.above)
  if not w.traits.is_plain and chance(0.06) then
    counter.below, counter.above = 0, 0
    counter.range = pick { "weft.range(1, #%s, 2)", "weft.range(#%s, 1, -1)", "weft.range(2, #%s, 3)" }
      :format(axis.dimension)
  end
  counter.written = counter.name
  if counter.below >= 0 and counter.above >= 0 and chance(w.traits.is_plain and 0.02 or 0.1) then
    counter.written = pick { "%s:wrap(%s + 1)", "#%s + 1 - %s", "math.floor(#%s + 1.5 - %s)" }
      :format(axis.dimension, counter.name)
  end
  return counter
end

-- Indices into a field that differ from one iteration to the next, if it has an axis for every counter.
local function own_cell(w, counters, field)
  if field.level < 0 then return nil end
  local used, indices = 0, {}
  for n, axis in ipairs(field.axes) do
    local counter = counters[axis.dimension]
    if counter and math.min(counter.below, counter.above) < -axis.halo then return nil end
    indices[n], used = counter and counter.written or expressions.index(w, axis, 0), used + (counter and 1 or 0)
  end
  return (used == #counters or w.place.risky and chance(0.1)) and indices or nil
end

-- A term of a float reduction has one kind and no negative zero, or the order of the terms would show.
local function new_reduction(w)
  local name, type = w:fresh "r", pick { "int", "num", "num", "num", "bool" }
  local function term(form)
    return w:within({ risky = false, is_pure = type == "bool" }, function() return form:format(stored(w, type, 2)) end)
  end
  local first = type == "bool" and pick { "true", "false" } or type == "int" and "3" or pick { "0", "0.0", "-2", "5.0" }
  local float = type == "num" and "(%s + 0.0)" or "%s"
  local forms = type == "bool" and { { "R and T", "%s" }, { "R or T", "%s" }, { "T or R", "%s" } } or {
    { "R + T", w.traits.exact and float or "%s" }, { "T + R", float }, { "R - T", float },
    { "math.min(R, T)", float }, { "math.max(R, T)", float }, { "R * T", "(%s > 0 and 1 or -1)" },
  }
  local form = pick(forms)
  w:line("local %s = %s", name, first)
  local function update() return name .. " = " .. form[1]:gsub("[RT]", { R = name, T = term(form[2]) }) end
  return w:declare { name = name, result = type, update = update }
end

-- After its loop a reduction is an ordinary value, which also goes into the kernel's result.
local function settle(w, reduction)
  local name, type = reduction.name, reduction.result
  reduction.update = nil
  if w.place.level == 0 and type ~= "bool" then w:line("total = total + %s", name) end
  if type ~= "bool" and not w.traits.exact then w:line("%s = %s %% 61", name, name) end
  statements.variable(w, name, type)
end

local function scatter(w)
  local bin = ("%s %% 6 + 1"):format(stored(w, "int", 1))
  w:line("weft.atomic_%s(bins, %s, %s %% 50)", w.place.atomic, bin, stored(w, "int", 1))
end

local function loop_body(w, target, counters, is_plain)
  if not is_plain then statements.some(w, 4) end
  local cell = w.place.level == 1 and own_cell(w, counters, target)
  if cell then
    local is_stencil = not expressions.is_integer_cell(target.cell) and (is_plain or chance(0.3))
    local value = is_stencil and expressions.stencil(w) or statements.value_for(w, target.cell)
    w:line("%s[%s] = %s", target.name, table.concat(cell, "]["), value)
  end
  if chance(is_plain and 0.15 or 0.5) then statements.store(w) end
  if w.place.level == 1 and not is_plain and chance(0.15) then scatter(w) end
  statements.reduction(w)
end

local function parallel_loop(w, target)
  local is_plain, counters, reductions = w.traits.is_plain and chance(0.9), {}, {}
  target = target or w:find(is_grid_field)
  for _, axis in ipairs(target.axes) do
    local is_left_out = #counters > 0 and chance(w.place.level > 0 and 0.9 or is_plain and 0.03 or 0.25)
    if axis.dimension and not is_left_out then
      counters[#counters + 1] = counter_for(w, axis)
      counters[axis.dimension] = counters[#counters]
    end
  end
  if #counters == 0 then return nil end
  while chance(w.place.level > 0 and #reductions == 0 and 1 or is_plain and 0.12 or 0.4) do
    reductions[#reductions + 1] = new_reduction(w)
  end

  local order = chance(0.2) and writer.shuffled(counters) or counters
  w:line("for %s in weft.each(%s) do", joined(order, function(counter) return counter.name end),
    joined(order, function(counter) return counter.range end))
  w:block({
    level = w.place.level + 1,
    in_loop = false,
    label = false,
    returns = false,
    sweeps = w.place.level > 0 and 2 or nil,
    atomic = pick { "add", "add", "min", "max" },
    cell_of = function(field) return own_cell(w, counters, field) end,
  }, function()
    for _, counter in ipairs(counters) do w:declare(counter) end
    loop_body(w, target, counters, is_plain)
  end)
  for _, reduction in ipairs(reductions) do settle(w, reduction) end
  return true
end

-- Fills the cells at both ends of one axis from those inside.
local function boundary(w)
  local field = w.place.level == 0 and w:find(is_grid_field)
  local along = field and math.random(#field.axes)
  local edge = field and field.axes[along]
  if not edge or edge.length then return nil end
  local names, ranges = { "g" }, { math.max(edge.halo, 1) }
  local function cell(index)
    return field.name ..
      joined(field.axes, function(_, n) return n == along and "[" .. index .. "]" or "[b" .. n .. "]" end, "")
  end
  for n, axis in ipairs(field.axes) do
    if n ~= along then names[#names + 1], ranges[#ranges + 1] = "b" .. n, range_text(axis) end
  end
  local name, how, inset = edge.dimension, pick { "wrap", "clamp" }, edge.halo == 0 and 1 or 0
  w:line("for %s in weft.each(%s) do", table.concat(names, ", "), table.concat(ranges, ", "))
  for _, index in ipairs { ("%d - g"):format(1 + inset), ("#%s - %d + g"):format(name, inset) } do
    w:line("  %s = %s", cell(index), cell(("%s:%s(%s - %d)"):format(name, how, index, 2 * inset)))
  end
  w:line "end"
  return true
end

local function temp(w)
  if w.place.level > 0 then return nil end
  local like, name = w:find(is_grid_field), w:fresh "temp"
  w:line('local %s = weft.temp(%s, { type = "%s" })', name, kernels.declaration(like), like.cell)
  local entry = { name = name, axes = like.axes, cell = like.cell, level = 0 }
  if chance(0.8) then parallel_loop(w, entry) end
  return w:declare(entry)
end

local function alike(w)
  local a = w.place.level == 0 and w:find(is_grid_field)
  local b = a and w:find(function(e) return is_grid_field(e) and e ~= a and statements.are_alike(e, a) end)
  if b then return a, b end
end

local function swap(w, a, b)
  if not a then a, b = alike(w) end
  if a then w:line("%s, %s = %s, %s", a.name, b.name, b.name, a.name) end
  return a
end

-- Plain loops along one axis: a row's sum, running sums, a product, or a copy from a coarser grid.
local function along_axis(w)
  local target, source = alike(w)
  local along = target and pick { 1, math.random(#target.axes) }
  local dimension = target and target.axes[along].dimension
  if not dimension then return nil end
  local shape, names, ranges = pick { "sum", "running", "product", "coarse" }, {}, {}
  for n, axis in ipairs(target.axes) do
    if n ~= along or shape == "product" or shape == "coarse" then
      names[#names + 1], ranges[#ranges + 1] = "b" .. n, range_text(axis)
    end
  end
  if #names == 0 then return nil end
  local function cell(field, index)
    return field.name ..
      joined(field.axes, function(_, n) return ("[%s]"):format(n == along and index or "b" .. n) end, "")
  end
  local point = expressions.is_integer_cell(target.cell) and "" or ".0"
  local function small(value) return ("math.max(math.min(%s, 99%s), 0%s)"):format(value, point, point) end

  w:line("for %s in weft.each(%s) do", table.concat(names, ", "), table.concat(ranges, ", "))
  if shape == "coarse" then
    w:line("  %s = %s", cell(target), cell(source, ("(b%d + 1) // 2"):format(along)))
  else
    local header = shape == "sum" and "k in weft.each(%s)" or pick { "k = 1, #%s", "k = #%s, 1, -1" }
    w:line("  local sum = 0%s", point)
    w:line("  for %s do", header:format(dimension))
    w:line("    sum = sum + %s", small(cell(pick { source, source, target }, "k")))
    if shape == "running" then w:line("    %s = %s", cell(target, "k"), small "sum - 50") end
    w:line "  end"
    if shape ~= "running" then w:line("  %s = %s", cell(target, shape == "sum" and "1"), small "sum - 200") end
  end
  w:line "end"
  return true
end

-- Sequential code hands out numbers with an atomic, and so relies on its old values.
local function tickets(w)
  local field, name = w.place.level == 0 and w:find(is_grid_field), w:fresh "k"
  local dimension = field and field.axes[1].dimension
  if not dimension then return nil end
  w:line("for %s = 1, math.min(#%s, 12) do", name, dimension)
  w:block({}, function()
    w:declare { name = name, type = "int", bits = expressions.INDEX_BITS, dimension = dimension, below = 0, above = 0 }
    local indices = joined(field.axes, function(axis) return expressions.index(w, axis, 0) end, "][")
    w:line("%s[%s] = weft.atomic_add(bins, %d, 1) %% 50", field.name, indices, math.random(6))
  end)
  return true
end

local function bulk(w)
  local a, b = alike(w)
  if not a then return nil end
  w:line(pick { "%s:copy(%s)", "%s:copy(%s)", "%s:fill(7)", "%s:fill(function(i) return (i + #%s) %% 50 end)" },
    a.name, b.name)
  return true
end

local function inner_call(w)
  local callee = w.place.level == 0 and w:find(function(entry) return entry.fields end)
  if not callee then return nil end
  local arguments = joined(callee.fields, function(field)
    return w:find(function(entry) return is_grid_field(entry) and statements.are_alike(entry, field) end).name
  end)
  w:line("total = total + %s(%s, bins, %d, %s, %s)", callee.name, arguments, math.random(2), stored(w, "num", 0),
    stored(w, "bool", 0))
  return true
end

local time_loop

local STAGES = {
  { 8, function(w) return parallel_loop(w) end }, { 1.5, boundary }, { 2, temp }, { 1, swap }, { 0.4, bulk },
  { 1.5, inner_call }, { 2, along_axis }, { 0.5, tickets }, { 1, function(w) return time_loop(w) end },
}
table.move(STAGES, 1, #STAGES, 1, statements.GRID)

function time_loop(w)
  if w.place.level > 0 or w.place.in_time then return nil end
  local step = w:fresh "step"
  w:line("for %s = 1, steps do", step)
  w:block({ in_time = true, in_loop = true, label = false }, function()
    local a, b = alike(w)
    w:declare { name = step, type = "int" }
    for _ = 1, math.random(0, w.traits.is_large and 2 or 1) do writer.one_of(STAGES, w) end
    parallel_loop(w, a)
    if not w.traits.is_plain then statements.some(w, 2) end
    if a and chance(0.7) then swap(w, a, b) end
  end)
  return true
end

-- Every kernel takes its fields, and then `bins`, `steps`, `alpha` and `flag`.
function kernels.write(w, name, fields, stages)
  local names = joined(fields, function(field) return field.name end)
  w:line('local %s = weft.kernel "%s" {', name, name)
  w:line("  %s, bins = { 6 },",
    joined(fields, function(f) return ("%s = { %s }"):format(f.name, kernels.declaration(f)) end))
  w:line("  function(%s, bins, steps, alpha, flag)", names)
  w.depth = w.depth + 1
  w:block({ returns = "num", risky = w.traits.is_risky }, function()
    w:line "local total = 0"
    for _, field in ipairs(fields) do w:declare { name = field.name, axes = field.axes, cell = field.cell } end
    w:declare { name = "gain", type = "num" }
    statements.variable(w, "alpha", "num")
    statements.variable(w, "flag", "bool")
    for _ = 1, stages do
      if not w.traits.is_plain then statements.some(w, 2) end
      if not (chance(w.traits.is_plain and 0.7 or 0.2) and time_loop(w)) then writer.one_of(STAGES, w) end
    end
    local results = w:all(function(entry) return entry.is_variable end)
    w:line("return total, %s", joined(results, function(entry) return entry.name end))
  end, "end,")
  w.depth = w.depth - 1
  w:line "}"
  w:declare { name = name, fields = fields }
end

return kernels
