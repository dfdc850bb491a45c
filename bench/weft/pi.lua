-- The integral of 4 / (1 + t^2) from 0 to 1, by the midpoint rule.
local weft = require "weft"

return weft.kernel "pi" {
  function(n)
    local h, sum = 1 / n, 0
    for i in weft.each(n) do
      sum = sum + 4 / (1 + ((i - 0.5) * h) ^ 2)
    end
    return sum * h
  end,
}
