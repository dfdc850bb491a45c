-- How a grid's dimensions are divided among the processes of an MPI job.
local core = require "weft.core"
local key_order = require "weft.key_order"
local order = require "weft.fields.order"

local split = {}

--- A process has part number rank // pitch % parts.
---@alias Cutting { parts: integer, pitch: integer }

---@type Rule
function split.parse(text)
  local names, seen = {}, {}
  for name in (type(text) == "string" and text or "?"):gmatch "[^%s,]+" do
    if seen[name] or not name:find(order.NAME) then return nil, 'names of dimensions, such as "x" or "y z"' end
    names[#names + 1], seen[name] = name, true
  end
  return names
end

---@param n integer
---@return integer[] # the largest first
local function prime_factors(n)
  local factors = {}
  for p = 2, n do
    while n % p == 0 do
      table.insert(factors, 1, p)
      n = n // p
    end
  end
  return factors
end

--- All processes must use their fields in one order, even in a loop over a table of them.
---@return integer # how many there are
local function join_team()
  local size = core.join_team()
  if size > 1 and _G.pairs == pairs then rawset(_G, "pairs", key_order.pairs) end
  return size
end

--- Each factor of the number of processes goes to the dimension whose parts are then the longest.
---@param names string[]
---@param sizes table<string, integer>
---@return table<string, Cutting>
local function cut_dimensions(names, sizes)
  local cuttings, present, pitch = {}, {}, 1
  for _, name in ipairs(names) do
    if sizes[name] then present[#present + 1], cuttings[name] = name, { parts = 1 } end
  end
  for _, factor in ipairs(present[1] and prime_factors(join_team()) or {}) do
    local longest = present[1]
    for _, name in ipairs(present) do
      if sizes[name] / cuttings[name].parts >= sizes[longest] / cuttings[longest].parts then longest = name end
    end
    cuttings[longest].parts = cuttings[longest].parts * factor
  end
  for _, name in ipairs(present) do cuttings[name].pitch, pitch = pitch, pitch * cuttings[name].parts end
  return cuttings
end

---@param dimensions (string|false)[] # along each axis of a field
---@param names string[] # those to split
---@param sizes table<string, integer>
---@return table<integer, Cutting>? # by axis; nil if every process has the whole field
function split.of_axes(dimensions, names, sizes)
  local cuttings, axes = cut_dimensions(names, sizes), {}
  for axis, name in ipairs(dimensions) do
    if name and cuttings[name] and cuttings[name].parts > 1 then axes[axis], cuttings[name] = cuttings[name], nil end
  end
  return next(axes) and axes
end

return split
