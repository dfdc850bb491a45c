-- What weft decides from the numbers of a launch, on fields large enough for it to matter, beside the interpreter.
local t = require "harness"
local weft = require "weft"
local x, y = weft.dims("x", "y")

if t.device == "reference" then return t.test("launches", function() t.skip "the interpreter decides nothing" end) end

local sizes

local function agree(name, body, options)
  local kernel = weft.kernel "launches" { u = { x, y }, body }:with(options)
  local function outcome(device, order)
    local u = weft.grid(sizes, { device = device, order = order }):field(x, y)
    u:fill(function(i, j) return (i * j + j) % 7 end)
    for _ = 1, 2 do
      local succeeded, problem = pcall(kernel, u)
      if not succeeded then return problem:match "index %d+" or problem:match "same cell" or error(problem) end
    end
    return u:totable()
  end
  t.test(name, function()
    local expected = outcome "reference"
    for _, order in ipairs { "x y", "y x" } do t.equal(outcome(t.device, order), expected, order) end
  end)
end

-- Loops that follow a sequential one share a survey for as long as they need no more checks or copies.
sizes = { x = 11, y = 90 }

agree("row by row", function(u)
  for j = 2, #y do
    for i in weft.each(x) do u[i][j] = (u[x:wrap(i - 1)][j - 1] + u[x:wrap(i + 1)][j - 1]) % 11 end
  end
end)

agree("rows that meet in one round", function(u)
  for j = 1, #y - 1 do
    for i in weft.each(x:inner(1, 0)) do u[i][j] = u[i - 1][#y - j] + u[i - 1][70] end
  end
end)

agree("a late round that leaves the field", function(u)
  for j = 1, #y do
    for i in weft.each(x) do u[i][j] = u[i][j + 3] end
  end
end)

agree("every pair of rows", function(u)
  for j = 1, 40 do
    for k = #y, j, -2 do
      for i in weft.each(x:inner(0, 1)) do u[i][j] = (u[i][j] + u[i + 1][k]) % 13 end
    end
  end
end)

-- An inner loop may become an axis of the parallel loop only if its rounds are independent.

agree("independent rounds under a condition", function(u)
  for j in weft.each(y:inner(1, 0)) do
    local scale = j % 3
    if scale > 0 then
      for i = 2, #x do u[i][j] = u[i][j] * scale + i end
    end
  end
end)

agree("rounds that read what earlier ones wrote", function(u)
  for j in weft.each(y) do
    for i = 2, #x do u[i][j] = (u[i][j] + u[i - 1][j]) % 17 end
  end
end)

agree("rounds that change what was read before them", function(u)
  for j in weft.each(y) do
    local first = u[1][j]
    for i = 1, #x do u[i][j] = u[i][j] + first end
  end
end)

agree("rounds that write one cell", function(u)
  for j in weft.each(y) do
    for i = 2, #x do u[1][j] = u[i][j] end
  end
end)

agree("rounds that write one cell, unchecked", function(u)
  for i in weft.each(x) do
    for j = 2, #y do u[i][1] = j end
  end
end, { checks = false })

agree("a sequential nest", function(u)
  for i = 1, #x do
    for j = #y, 1, -1 do u[i][j] = u[i][j] - j end
  end
end)

agree("a sequential nest meets its first fault first", function(u)
  for i = 1, #x do
    for j = 1, #y do u[i][j + 20 * i] = 1 end
  end
end)

-- Only the cells that a loop needs are copied, or checked for races.
sizes = { x = 130, y = 110 }

local function spot(u, n) return 3 * n + math.floor(u[n][1]), y:wrap(7 * n + math.floor(u[n][2])) end

agree("a few scattered cells read each other", function(u)
  for n in weft.each(12) do
    local i, j = spot(u, n)
    local other_i, other_j = spot(u, n % 12 + 1)
    if j > 2 then u[i][j] = u[other_i][other_j] + u[i][j] + 10 end
  end
end)

agree("scattered updates that meet are a race", function(u)
  for n in weft.each(12) do
    local i = 1 + n % 11 + math.floor(u[1][1])
    u[i][7] = u[i][7] + 1
  end
end)

agree("a scattered cell is read by all, and updated by one", function(u)
  for n in weft.each(x) do
    local i = 3 + math.floor(u[1][1])
    local before = u[i][7]
    if n == 2 then u[i][7] = before + 1 end
    u[n][9] = before
  end
end)

agree("a few scattered stores race", function(u)
  for n in weft.each(12) do
    local i, j = spot(u, n % 11 + 1)
    u[i][math.max(j, 3)] = n
  end
end)

agree("a scattered index leaves the field", function(u)
  for n in weft.each(12) do
    local i, j = spot(u, n)
    u[i][j] = u[n == 5 and 40 * math.floor(u[1][1]) + 131 or i][j]
  end
end)

agree("a few scattered cells are read back", function(u)
  for n in weft.each(12) do
    local i, j = spot(u, n)
    u[i][math.max(j, 3)] = 20 + n
    u[n][110] = u[i][j] + u[n + 1][110]
  end
end)

agree("a diagonal is smoothed in place", function(u)
  for i in weft.each(weft.range(2, 40)) do u[3 * i][2 * i] = u[3 * i - 3][2 * i - 2] + u[3 * i + 3][2 * i + 2] end
end)

agree("every cell reads one row and one column", function(u)
  for k = 1, 3 do
    for i, j in weft.each(x, y) do u[i][j] = (u[i][j] + u[i][k] + 2 * u[k + 5][j] + u[9][9]) % 19 end
  end
end)
