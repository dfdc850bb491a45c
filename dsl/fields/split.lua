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

--- All processes must use their fields in one order, even in a loop over a table of them.
---@return integer # how many there are
local function join_team()
  local size = core.join_team()
  if size > 1 and _G.pairs == pairs then rawset(_G, "pairs", key_order.pairs) end
  return size
end

--- Tries every way to divide the processes among the dimensions from `first` on, for the one that leaves the
--- least halo on the busiest process. Of equals it takes the one that cuts later dimensions more.
---@param lengths integer[]
---@param first integer
---@param processes integer
---@return integer[] parts
---@return number halo # as a fraction of a share, for each layer
local function best_parts(lengths, first, processes)
  if first > #lengths then return {}, processes == 1 and 0 or math.huge end
  local best, least = {}, math.huge
  for parts = 1, processes do
    if processes % parts == 0 then
      local rest, halo = best_parts(lengths, first + 1, processes // parts)
      halo = halo + math.min(parts - 1, 2) * parts / math.max(lengths[first], 1)
      if halo < least then best, least, rest[first] = rest, halo, parts end
    end
  end
  return best, least
end

---@param names string[]
---@param sizes table<string, integer>
---@return table<string, Cutting>
local function cut_dimensions(names, sizes)
  local cuttings, present, lengths, pitch = {}, {}, {}, 1
  for _, name in ipairs(names) do
    if sizes[name] then present[#present + 1], lengths[#lengths + 1] = name, sizes[name] end
  end
  local parts = best_parts(lengths, 1, present[1] and join_team() or 1)
  for n, name in ipairs(present) do cuttings[name], pitch = { parts = parts[n], pitch = pitch }, pitch * parts[n] end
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
