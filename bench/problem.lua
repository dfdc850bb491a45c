-- A case of the catalogue as weft runs it: its fields, their starting noise and their fingerprints.
-- driver/worker.lua defines the last two.
local jobs = require "driver.jobs"
local weft = require "weft"

local M = {}

local x, y, z, q = weft.dims("x", "y", "z", "q")
local DIMENSIONS = { x = x, y = y, z = z, q = q }

local function noise(n, seed)
  local hash = (n + 7919 * seed) * 1597334677 & 0xffffffff
  return (((hash ~ hash >> 15) * 1540483477 & 0xffffffff) >> 16) / 65536
end

-- By rank: calls visit(row, index in it, cell number) for every cell.
local EACH_CELL = {
  function(field, visit)
    for i in weft.each(x) do visit(field, i, i - 1) end
  end,
  function(field, visit)
    for i, j in weft.each(x, y) do visit(field[i], j, i - 1 + #x * (j - 1)) end
  end,
  function(field, visit)
    for i, j, k in weft.each(x, y, z) do visit(field[i][j], k, i - 1 + #x * (j - 1 + #y * (k - 1))) end
  end,
}

-- Axes bind by position, so these serve fields with any names and halos.
local fill, fingerprint = {}, {}
for rank, axes in ipairs { { x }, { x, y }, { x, y, z } } do
  fill[rank] = weft.kernel "fill" {
    field = axes,
    function(field, seed, least, width)
      EACH_CELL[rank](field, function(row, at, n) row[at] = least + width * noise(n, seed) end)
    end,
  }
  fingerprint[rank] = weft.kernel "fingerprint" {
    field = axes,
    function(field)
      local weighted, squares = 0, 0
      EACH_CELL[rank](field, function(row, at, n)
        weighted, squares = weighted + (noise(n, 0) - 0.5) * row[at], squares + row[at] ^ 2
      end)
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
