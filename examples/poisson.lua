-- Poisson's equation -laplacian(u) = 1 on the unit square, after the example in Hybrid Fortran: bilinear finite
-- elements, and Jacobi iteration until the residual has fallen a million times.
-- usage: poisson.lua [CELLS_PER_SIDE]
local weft = require "weft"
local x, y = weft.dims("x", "y")
local NODES = { x:halo(1, 0), y:halo(1, 0) } -- 0 to the number of cells

local n = math.tointeger(tonumber(arg[1] or 192))
assert(n and n >= 2 and n % 2 == 0, "usage: poisson.lua [CELLS_PER_SIDE], an even number")

local stiffness = {
  { -1 / 3, -1 / 3, -1 / 3 },
  { -1 / 3, 8 / 3, -1 / 3 },
  { -1 / 3, -1 / 3, -1 / 3 },
}

-- The loop that the residual steers is inside the kernel. Returns the number of iterations.
local solve = weft.kernel "solve" {
  u = NODES,
  function(u, reduction)
    local load, target = 1 / (#x * #y), 0
    local inside_x, inside_y = x:inner(0, 1), y:inner(0, 1)
    for iterations = 0, 10 * #x * #y do
      local residual, squares = weft.temp(inside_x, inside_y), 0
      for i, j in weft.each(inside_x, inside_y) do
        local left = load
        for a, row in ipairs(stiffness) do
          for b, entry in ipairs(row) do left = left - entry * u[i + a - 2][j + b - 2] end
        end
        residual[i][j], squares = left, squares + left ^ 2
      end
      if iterations == 0 then target = reduction * math.sqrt(squares) end
      if math.sqrt(squares) <= target then return iterations end
      for i, j in weft.each(inside_x, inside_y) do u[i][j] = u[i][j] + residual[i][j] * (1 / stiffness[2][2]) end
    end
    error "Jacobi's method did not converge"
  end,
}

local u = weft.grid { x = n, y = n }:field(table.unpack(NODES))
solve(u, 0.9) -- the first call compiles
u:fill(0)
local before = weft.clock()
local iterations = solve(u, 1e-6)
local seconds = weft.clock() - before

-- The centre converges to the continuous solution's as 1 / n^2.
local centre, continuous = u[n // 2][n // 2], 0.0736713532815
assert(math.abs(centre - continuous) < 0.1 / n ^ 2 + 2e-7, ("the centre is %.12f"):format(centre))
assert(n ~= 16 or iterations == 471 and math.abs(centre - 0.073899212246) < 1e-11, "16 cells have a known answer")
print(("poisson: %d^2 cells, %d iterations in %.3f s, centre %.12f"):format(n, iterations, seconds, centre))
