-- Times each of features.lua beside its plain C loop, in cache and beyond it, and prints them worst first.
-- usage: weft run bench/wide/run.lua [PART_OF_A_NAME...]
-- On a CPU that others are using, set BENCH_BUSY=1 and OMP_NUM_THREADS=1.
local here = arg[0]:match "^(.*)/" or "."
package.path = ("%s/?.lua;%s/../?.lua;%s"):format(here, here, package.path)
local Machine = require "driver.machine"
local build_plain = require "plain"
local features = require "features"
local split = require "driver.options".split
local tables = require "driver.tables"
local weft = require "weft"

local clock = os.getenv "BENCH_BUSY" and os.clock or weft.clock

local function parse_field(text)
  local name, type, axes = text:match "^(%a+) (%w+) ([%a ]+)"
  local field = { name = name, type = type, axes = split(axes, " "), least = text:find "<=" and 1 or 0 }
  field.order = text:find "/" and split(text:match "/(%a+)":gsub(".", "%0 "), " ") or field.axes
  field.values = text:match "<=?(%w+)" or type:find "^[iu]" and "1" or nil
  field.ranges = { weft.dims(table.unpack(field.axes)) }
  return field
end

local function hash(cell, seed)
  local h = (cell + 7919 * seed) * 1597334677 & 0xffffffff
  return ((h ~ h >> 15) * 1540483477 & 0xffffffff) >> 8
end

-- Calls visit(row, index in it, cell number) for every cell.
local function each_cell(view, ranges, visit)
  local function at(...)
    local indices, row, number, stride = { ... }, view, 0, 1
    for axis, range in ipairs(ranges) do
      number, stride = number + (indices[axis] - 1) * stride, stride * #range
      if axis < #ranges then row = row[indices[axis]] end
    end
    visit(row, indices[#ranges], number)
  end
  if #ranges == 1 then for i in weft.each(ranges[1]) do at(i) end end
  if #ranges == 2 then for i, j in weft.each(table.unpack(ranges)) do at(i, j) end end
  if #ranges == 3 then for i, j, k in weft.each(table.unpack(ranges)) do at(i, j, k) end end
  if #ranges == 4 then for i, j, k, l in weft.each(table.unpack(ranges)) do at(i, j, k, l) end end
end

local function filled(field, seed, sizes)
  local options = { type = field.type, order = table.concat(field.order, " ") }
  local made, ranges = weft.grid(sizes, options):field(table.unpack(field.ranges)), field.ranges
  weft.kernel "fill" {
    view = ranges,
    function(view, salt, values, least)
      each_cell(view, ranges, function(row, at, n)
        row[at] = field.values and hash(n, salt) % values + least or hash(n, salt) / 2 ^ 24
      end)
    end,
  } (made, seed, tonumber(field.values) or sizes[field.values] or 1, field.least)
  return made
end

local function checksum(field, made)
  return weft.kernel "checksum" {
    view = field.ranges,
    function(view)
      local sum = 0
      each_cell(view, field.ranges, function(row, at, n) sum = sum + hash(n, 0) / 2 ^ 24 * row[at] end)
      return sum
    end,
  }:with { precision = "f64" } (made)
end

local function best_time(call, arguments)
  local best, batch, rounds = math.huge, 1, 0
  while rounds < 4 do
    local began = clock()
    for _ = 1, batch do call(table.unpack(arguments)) end
    local took = clock() - began
    best = math.min(best, took / batch)
    if took < 0.005 then batch = 4 * batch else rounds = rounds + 1 end
  end
  return best
end

local function run_weft(feature, fields, sizes)
  local definition, arguments = { feature.kernel }, {}
  for seed, field in ipairs(fields) do
    definition[field.name], arguments[seed] = field.ranges, filled(field, seed, sizes)
  end
  local call = feature.lua or weft.kernel "feature" (definition)
  local check = call(table.unpack(arguments)) or 0
  for n, field in ipairs(fields) do check = check + checksum(field, arguments[n]) end
  return check, best_time(call, arguments)
end

local function compare(feature, binary, rows)
  local fields = {}
  for n, text in ipairs(feature[3]) do fields[n] = parse_field(text) end
  local run_plain = build_plain(here, binary, feature, fields, features.scratch_file)
  for _, extents in ipairs(feature[2]) do
    local sizes, given = {}, split(extents, "x")
    for n, axis in ipairs { "x", "y", "z", "w" } do sizes[axis] = tonumber(given[n]) or 1 end
    local expected, plain = run_plain(sizes)
    local check, seconds = run_weft(feature, fields, sizes)
    local tolerance = feature[3][1]:find "f32" and 1e-6 or 1e-10
    assert(math.abs(check - expected) <= tolerance * math.abs(expected), feature[1] .. ": weft and C differ")
    rows[#rows + 1] = { name = feature[1], extents = extents, weft = seconds, plain = plain }
    collectgarbage()
  end
end

local function wanted(name)
  for _, part in ipairs(arg) do
    if name:find(part, 1, true) then return true end
  end
  return #arg == 0
end

local rows, binary = {}, os.tmpname()
local function tidy_up()
  os.remove(binary)
  os.remove(features.scratch_file)
end
local _ <close> = setmetatable({}, { __close = tidy_up })
for _, feature in ipairs(features) do
  if wanted(feature[1]) then compare(feature, binary, rows) end
end
table.sort(rows, function(a, b) return a.plain / a.weft < b.plain / b.weft end)
print(("On %s:\n"):format(Machine.new(here .. "/..", { device = os.getenv "WEFT_DEVICE" or "cpu" }):describe()))
local LINE = "| %-26s | %-15s | %9s | %9s | %6s |"
print(LINE:format("feature", "size", "weft (us)", "C (us)", "ratio"))
print(LINE:format("---", "---", "--:", "--:", "--:"))
for _, row in ipairs(rows) do
  local ratio = ("%.2fx"):format(row.plain / row.weft)
  print(LINE:format(row.name, row.extents, tables.figure(row.weft * 1e6), tables.figure(row.plain * 1e6), ratio))
end
