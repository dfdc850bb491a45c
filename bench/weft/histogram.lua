-- Counts samples from [0, 1) in equal bins.
local weft = require "weft"
local x, q = weft.dims("x", "q")

return weft.kernel "histogram" {
  samples = { x },
  counts = { q },
  function(samples, counts)
    for i in weft.each(x) do
      weft.atomic_add(counts, math.floor(samples[i] * #q) + 1, 1)
    end
  end,
}
