-- The features, parsed, with their kernels and those that fill and check their fields. The host program loads it too.
local features = require "features"
local weft = require "weft"

local M = { features = features }

local function words(text, pattern)
  local list = {}
  for word in text:gmatch(pattern) do list[#list + 1] = word end
  return list
end

local function parse_field(text)
  local name, type, axes = text:match "^(%a+) (%w+) ([%a ]+)"
  axes = words(axes, "%a")
  return {
    name = name,
    type = type,
    axes = axes,
    ranges = { weft.dims(table.unpack(axes)) },
    order = words(text:match "/(%a+)" or table.concat(axes), "%a"),
    step = tonumber(text:match "%*(%d+)") or 1,
    device = text:match "@(%a+)",
    values = text:match "<=?(%w+)" or "1",
    least = text:find "<=" and 1 or 0,
  }
end

for number, feature in ipairs(features) do
  local definition = { feature.kernel }
  feature.name, feature.sizes, feature.fields, feature.number = feature[1], feature[2], {}, number
  for n, text in ipairs(feature[3]) do
    feature.fields[n] = parse_field(text)
    definition[feature.fields[n].name] = feature.fields[n].ranges
  end
  feature.kernel_name = feature.kernel and feature.name:gsub("%W+", "_"):gsub("^%d", "_%0")
  feature.call = feature.kernel and weft.kernel(feature.kernel_name)(definition) or feature.lua
  if feature.copy then feature.call = function(from, to) to:copy(from) end end
end

-- ---- Filling and checking

local NOISE = 1 << 24

local function noise(cell, seed)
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

for rank = 1, 4 do
  local ranges = { table.unpack({ weft.dims("x", "y", "z", "w") }, 1, rank) }
  M["fill" .. rank] = weft.kernel "fill" {
    view = ranges,
    function(view, seed, values, least, scale)
      each_cell(view, ranges, function(row, at, n) row[at] = ((noise(n, seed) * values >> 24) + least) * scale end)
    end,
  }:with { checks = false }
  M["checksum" .. rank] = weft.kernel "checksum" {
    view = ranges,
    function(view)
      local sum = 0
      each_cell(view, ranges, function(row, at, n) sum = sum + noise(n, 0) / NOISE * row[at] end)
      return sum
    end,
  }:with { precision = "f64" }
end

---The arguments of a fill kernel that follow the seed. Floats lie between 0 and 1.
function M.noise_of(field, sizes)
  if field.type:find "^f" then return NOISE, 0, 1 / NOISE end
  return tonumber(field.values) or sizes[field.values], field.least, 1.0
end

---@param text string such as "203x151"
---@return table<string, integer>
function M.sizes(text)
  local sizes, given = {}, words(text, "%d+")
  for n, axis in ipairs { "x", "y", "z", "w" } do sizes[axis] = tonumber(given[n]) or 1 end
  return sizes
end

---The feature's arguments as weft's own fields, filled with noise.
function M.arguments(feature, sizes)
  local arguments = {}
  for seed, field in ipairs(feature.fields) do
    local first = field.axes[1]
    local stored = { x = sizes.x, y = sizes.y, z = sizes.z, w = sizes.w }
    stored[first] = field.step * sizes[first]
    local options = { type = field.type, order = table.concat(field.order, " "), device = field.device }
    local view = weft.grid(stored, options):field(table.unpack(field.ranges))
    if field.step > 1 then view = view[weft.range(1, stored[first], field.step)] end
    M["fill" .. #field.axes](view, seed, M.noise_of(field, sizes))
    arguments[seed] = view
  end
  return arguments
end

function M.checksum(view) return M["checksum" .. #view.shape](view) end

---The features that suit the device and have one of those parts in their names; with no parts, all that suit.
---@param parts string[]
---@param device? string
function M.chosen(parts, device)
  local chosen, here = {}, (device or weft.grid {}:field(1).device) == "cpu" and "cpu" or "gpu"
  for _, feature in ipairs(features) do
    local wanted = #parts == 0
    for _, part in ipairs(parts) do wanted = wanted or feature.name:find(part, 1, true) end
    if wanted and (feature.only or here) == here then chosen[#chosen + 1] = feature end
  end
  return chosen
end

return M
