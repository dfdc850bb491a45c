-- A whole random program: its kernels, the options that they run with, and a few calls.
--
-- The text is a chunk that takes a device, `filled(field, seed)` and `record(results, fields...)`.
local kernels = require "random.kernels"
local writer = require "random.writer"
local chance, joined, pick = writer.chance, writer.joined, writer.pick

local programs = {}

local LARGE_EVERY = 12 -- most programs are small, since compiling is what takes the time
local CELLS = { "f64", "f32", "i64", "i32", "u8" }
local KNOBS = {
  { "depth", 1, 2, 3, 5 }, { "tile_x", 4, 16, 32, 64 }, { "tile_y", 1, 3, 8 }, { "tile_z", 1, 2, 5 },
  { "threads", 1, 2, 3 }, { "strip", 1, 8, 24 }, { "stream", true, false },
  { "rows", 1, 2, 4 }, { "block_x", 32, 64 }, { "block_y", 1, 4 }, { "exchange", true, false },
  { "overlap", true, true, false },
}
local LARGEST = { 300, 45, 18 } -- by rank

local function choose_traits(shares_libm, is_large)
  local is_plain = chance(0.35)
  return {
    exact = chance(0.5),
    shares_libm = shares_libm,
    is_plain = is_plain, -- mostly stencils, which fusion can take
    is_risky = chance(0.1), -- it may fault or race
    dimensions = { table.unpack({ "x", "y", "z" }, 1, pick { 1, 2, 2, 2, 3, 3 }) },
    edge = is_plain and pick { "wrap", "clamp" } or nil,
    edge_chance = is_plain and pick { 0, 0, 0.4 } or 0.15,
    is_large = is_large,
    lines = is_large and 60 or 18,
  }
end

local function choose_axes(dimensions, is_whole)
  local axes, halo = {}, pick { 0, 0, 1, 1, 2 }
  for _, dimension in ipairs(is_whole and dimensions or writer.shuffled(dimensions)) do
    if is_whole or #axes == 0 or chance(0.5) then axes[#axes + 1] = { dimension = dimension, halo = halo } end
  end
  if chance(0.15) then table.insert(axes, math.random(#axes + 1), { length = math.random(3) }) end
  return axes
end

local function choose_fields(traits)
  local usual = chance(0.25) and pick { "i32", "i32", "u8", "i64" } or pick { "f64", "f64", "f32" }
  local fields = { { name = "a", axes = choose_axes(traits.dimensions, true), cell = usual } }
  for n = 2, math.random(2, 4) do
    local field = { name = string.char(96 + n), axes = fields[1].axes, cell = usual }
    if chance(n == 2 and 0.2 or 0.5) then field.axes = choose_axes(traits.dimensions, chance(0.5)) end
    if chance(traits.is_plain and 0.1 or n == 2 and 0.2 or 0.6) then field.cell = pick(CELLS) end
    fields[n] = field
  end
  return fields
end

local function choose_options(traits)
  local options, knobs = { traits.exact and "exact = true" or nil }, {}
  if not traits.exact and chance(0.1) then options[#options + 1] = "reproducible = true" end
  if not traits.exact and chance(0.1) then options[#options + 1] = "trap_nan = true" end
  if chance(0.1) then options[#options + 1] = 'precision = "f64"' end
  if chance(traits.is_plain and 0.8 or 0.4) then knobs[1] = "fuse = " .. tostring(chance(0.9)) end
  for _, knob in ipairs(KNOBS) do
    if chance(0.3) then knobs[#knobs + 1] = ("%s = %s"):format(knob[1], knob[math.random(2, #knob)]) end
  end
  options[#options + 1] = ("schedule = { %s }"):format(table.concat(knobs, ", "))
  return table.concat(options, ", ")
end

local function choose_order(dimensions)
  local order = table.concat(writer.shuffled(dimensions), " ")
  if chance(0.1) then return ("%s:%d %s"):format(pick(dimensions), pick { 2, 4, 16 }, order) end
  return order
end

-- How each argument is made: a field of its own, a window on a larger one, or on that of another argument.
local function choose_layouts(fields, dimensions)
  local order, layouts = choose_order(dimensions), {}
  for n, field in ipairs(fields) do
    local layout = { order = chance(0.15) and choose_order(dimensions) or order, owner = n, is_window = chance(0.2) }
    local other = math.random(n)
    if other < n and fields[other].axes == field.axes and fields[other].cell == field.cell and chance(0.3) then
      layout.owner, layout.is_window = layouts[other].owner, layouts[other].is_window
    end
    layouts[n] = layout
  end
  return layouts
end

local function extent(axis, sizes) return axis.length or sizes[axis.dimension] + 2 * axis.halo end

local function window(axis, sizes)
  local count, step, low = extent(axis, sizes), pick { 1, 1, 1, 1, 2, -1 }, math.random(3)
  local high = low + (count - 1) * math.abs(step)
  if step < 0 then low, high = high, low end
  return ("[weft.range(%d, %d, %d)]"):format(low, high, step)
end

local function write_field(w, field, layout, sizes)
  local grid = {}
  for _, axis in ipairs(field.axes) do
    local size = layout.is_window and 2 * extent(axis, sizes) + 2 or sizes[axis.dimension]
    grid[#grid + 1] = axis.dimension and ("%s = %d"):format(axis.dimension, size)
  end
  local ranges = layout.is_window and joined(field.axes, function(a) return a.dimension or 2 * a.length + 2 end)
  w:line('local %s = filled(weft.grid({ %s }, { device = device, order = "%s", type = "%s" }):field(%s), %d)', field
    .name,
    table.concat(grid, ", "), layout.order, field.cell, ranges or kernels.declaration(field), math.random(1000))
end

local function write_call(w, fields, layouts)
  local traits, sizes, owned = w.traits, {}, {}
  local largest = LARGEST[#traits.dimensions] // (traits.is_plain and 1 or 2)
  for _, dimension in ipairs(traits.dimensions) do
    sizes[dimension] = chance(0.08) and math.random(0, 3) or math.random(3, largest)
  end
  local arguments = joined(fields, function(field, n)
    local layout = layouts[n]
    if layout.owner == n then
      write_field(w, field, layout, sizes)
      owned[#owned + 1] = field.name
    end
    return fields[layout.owner].name ..
      (layout.is_window and joined(field.axes, function(a) return window(a, sizes) end, "") or "")
  end)
  w:line('local bins = weft.grid({}, { device = device }):field(6, { type = "%s" })', traits.bins)
  w:line("gain = %d.0", math.random(-2, 3))
  local steps = chance(0.05) and 0 or math.random(chance(0.15) and 20 or traits.is_plain and 9 or 3)
  w:line("record(table.pack(pcall(main, %s, bins, %d, %d.0, %s)), bins, %s)", arguments,
    steps, math.random(-5, 5), chance(0.5), table.concat(owned, ", "))
end

-- `shares_libm` says that the device has the interpreter's own exp, sin and so on.
function programs.generate(seed, shares_libm)
  math.randomseed(seed)
  local traits = choose_traits(shares_libm, seed % LARGE_EVERY == 0)
  local w, fields = writer.new(traits), choose_fields(traits)
  traits.bins = pick { "i64", "i32", fields[1].cell }
  w:line "local device, filled, record = ..."
  w:line 'local weft = require "weft"'
  w:line 'local x, y, z = weft.dims("x", "y", "z")'
  w:line "local primes, weights, gain = { 2, 3, 5, 7, 11 }, { 1.0, -2, 4.0, 0, 3.0 }, nil"
  w:line "local ramp = {}; for n = -9, 20 do ramp[n] = 20 - n end"
  w:line "local function second(...) return select('#', ...) > 1 and select(2, ...) or ... end"
  if traits.is_large and chance(0.6) then kernels.write(w, "helper", fields, 1) end
  traits.lines = #w.lines + traits.lines
  kernels.write(w, "main", fields, traits.is_large and 2 or 1)
  w:line("main = main:with { %s }", choose_options(traits))
  local layouts = choose_layouts(fields, traits.dimensions)
  for _ = 1, traits.is_large and 3 or 1 do
    w:line "do"
    w:block({}, function() write_call(w, fields, layouts) end)
  end
  return { lines = w.lines, exact = traits.exact }
end

return programs
