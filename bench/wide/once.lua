-- Calls each feature's kernel once at its small size, for run.lua to time as a whole command.
-- usage: weft run once.lua [PART_OF_A_NAME...]
local kernels = require "kernels"
local weft = require "weft"

for _, feature in ipairs(kernels.chosen(arg)) do
  if feature.kernel then feature.call(table.unpack(kernels.arguments(feature, kernels.sizes(feature.sizes[1])))) end
end
weft.clock()
