-- What `require "weft"` gives.
local core = require "weft.core"
local definition = require "weft.definition"
local grid = require "weft.grid"
local range = require "weft.range"
local reference = require "weft.reference"

-- Lua's library and C's. Where both have a function, Lua 5.4's meaning holds: floor gives an integer.
local extended_math = {}
for name, value in pairs(math) do extended_math[name] = value end
for name, value in pairs(core.libm) do
  local in_lua = (" acos asin atan ceil cos exp floor fmod log sin sqrt tan "):find(" " .. name .. " ")
  if not in_lua then extended_math[name] = value end
end

return {
  version = core.version,
  dims = grid.dims,
  range = range.between,
  grid = grid.new,
  kernel = definition.kernel,
  math = extended_math,
  clock = core.clock,
  sweep = function(experiment) return require "weft.sweep".run(experiment) end,
  stats = function() return { compiles = core.compiles() } end,

  -- The evaluator knows these by their identity. Their bodies run only on the reference device.
  each = reference.each,
  temp = reference.temp,
  atomic_add = core.atomic_add,
  atomic_min = core.atomic_min,
  atomic_max = core.atomic_max,
}
