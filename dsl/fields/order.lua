-- Storage orders, from the text that users write to a list of axes.
local order = {}

order.NAME = "^[%a_][%w_]*$"

---@class Order
---@field places table<string, integer> # of each dimension that it names, the fastest first
---@field blocks { dimension: string, size: integer, place: integer? }? # the place is that of the whole blocks
---@field automatic boolean?

--- The axes, fastest first. A blocked axis comes twice: within a block, and then from block to block.
---@class AxisOrder
---@field [integer] integer
---@field block integer? # cells in a block

local LARGEST_BLOCK = 1024
local UNNAMED_DIMENSION, INTEGER_AXIS = math.maxinteger - 2, math.maxinteger

---@type Rule
function order.parse(text)
  local expected = '"auto", or names of dimensions with the fastest first, such as "z x y" or "x:16 z x y"'
  if type(text) ~= "string" then return nil, expected end
  local parsed, place = { places = {}, automatic = text == "auto" }, 0
  for word in (parsed.automatic and "" or text):gmatch "[^%s,]+" do
    local name, digits = word:match "^(.-):(%d+)$"
    name, place = name or word, place + 1
    local blocks = parsed.blocks
    if not digits and blocks and blocks.dimension == name and not blocks.place then
      blocks.place = place
    elseif parsed.places[name] or not name:find(order.NAME) then
      return nil, expected
    else
      parsed.places[name] = place
    end
    if digits then
      local size = math.tointeger(tonumber(digits)) or 0
      if blocks or size < 2 or size > LARGEST_BLOCK or size & (size - 1) ~= 0 then
        return nil, ("blocked along one dimension, by a power of two from 2 to %d"):format(LARGEST_BLOCK)
      end
      parsed.blocks = { dimension = name, size = size }
    end
  end
  return parsed
end

--- First come the axes that the order names, then other dimensions, then the rest.
---@param dimensions (string|false)[] # along each axis
---@param parsed Order?
---@return AxisOrder
function order.of_axes(dimensions, parsed)
  local entries, places, blocks = {}, parsed and parsed.places or {}, parsed and parsed.blocks
  local axes = {}
  for axis, name in ipairs(dimensions) do
    entries[#entries + 1] = { axis = axis, place = name and (places[name] or UNNAMED_DIMENSION) or INTEGER_AXIS }
    if blocks and blocks.dimension == name and not axes.block then
      entries[#entries + 1] = { axis = axis, place = blocks.place or UNNAMED_DIMENSION + 1 }
      axes.block = blocks.size
    end
  end
  table.sort(entries, function(a, b) return a.place < b.place or a.place == b.place and a.axis < b.axis end)
  for n, entry in ipairs(entries) do axes[n] = entry.axis end
  return axes
end

---@param axes AxisOrder
---@return AxisOrder
function order.without_blocks(axes)
  local plain, seen = {}, {}
  for _, axis in ipairs(axes) do
    if not seen[axis] then plain[#plain + 1], seen[axis] = axis, true end
  end
  return plain
end

return order
