-- A case of the catalogue as weft runs it: its fields, their starting noise and their fingerprints.
-- driver/worker.lua defines the last two.
local jobs = require "driver.jobs"
local weft = require "weft"

local M = {}

local x, y, z, q = weft.dims("x", "y", "z", "q")
local DIMENSIONS = { x = x, y = y, z = z, q = q }

local function noise(seed, i, j, k)
  local n = i - 1
  if j then n = n + #x * (j - 1) end
  if k then n = n + #x * #y * (k - 1) end
  local hash = (n + 7919 * seed) * 1597334677 & 0xffffffff
  return (((hash ~ hash >> 15) * 1540483477 & 0xffffffff) >> 16) / 65536
end

-- By rank. Axes bind by position, so these serve fields with any names and halos.
local fill, fingerprint = {}, {}
for rank, axes in ipairs { { x }, { x, y }, { x, y, z } } do
  local function row_of(field, i, j, k)
    if k then return field[i][j], k end
    if j then return field[i], j end
    return field, i
  end
  fill[rank] = weft.kernel "fill" {
    field = axes,
    function(field, seed, least, width)
      for i, j, k in weft.each(table.unpack(axes)) do
        local row, last = row_of(field, i, j, k)
        row[last] = least + width * noise(seed, i, j, k)
      end
    end,
  }
  fingerprint[rank] = weft.kernel "fingerprint" {
    field = axes,
    function(field)
      local weighted, squares = 0, 0
      for i, j, k in weft.each(table.unpack(axes)) do
        local row, last = row_of(field, i, j, k)
        weighted, squares = weighted + (noise(0, i, j, k) - 0.5) * row[last], squares + row[last] ^ 2
      end
      return weighted / math.sqrt(squares)
    end,
  }:with { precision = "f64" }
end

local function rank_of(spec) return select(2, spec[1]:gsub("%l", "")) end

local function without_ghosts(field, margin)
  local function inside(view) return weft.range(view.first + margin, view.last - margin) end
  return field[inside(field)][inside(field[1])]
end

---@param case bench.Case
---@param extents integer[]
---@param options table of the fields
---@return table fields
function M.allocate(case, extents, options)
  local fields = {}
  for n, spec in ipairs(case.fields) do
    local sizes, ranges = {}, {}
    for a, axis in ipairs(jobs.axes(spec, extents)) do
      sizes[axis.name] = axis.size
      ranges[a] = DIMENSIONS[axis.name]:halo(axis.halo // 2, axis.halo - axis.halo // 2)
    end
    fields[n] = weft.grid(sizes, options):field(table.unpack(ranges))
  end
  return fields
end

---@param case bench.Case
---@param fields table
function M.fill(case, fields)
  for n, spec in ipairs(case.fields) do fill[rank_of(spec)](fields[n], n, spec[2] + 0.0, spec[3] + 0.0) end
end

---@param case bench.Case
---@param fields table
---@return number[]
function M.fingerprints(case, fields)
  local prints = {}
  for n, spec in ipairs(case.fields) do
    local field = spec.margin and without_ghosts(fields[n], spec.margin) or fields[n]
    if spec.result then prints[#prints + 1] = fingerprint[rank_of(spec)](field) end
  end
  return prints
end

return M
