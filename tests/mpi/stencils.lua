-- Runs under mpirun. Random time loops of stencils, on shares thick enough for deep halos and rims, leave the
-- same bits in split fields as in whole ones.
-- usage: stencils.lua DIMENSIONS FIRST LAST
local weft = require "weft"
local x, y = weft.dims("x", "y")

local FIELDS, DIMENSIONS, INDICES = { "u", "v", "w" }, { "x", "y" }, { "i", "j" }
local function pick(list) return list[math.random(#list)] end

local function by_axis(separator, write) return write(1) .. separator .. write(2) end

local function cell(edges, reach)
  return pick(FIELDS) .. by_axis("", function(axis)
    local index = ("%s + %d"):format(INDICES[axis], math.random(-reach, reach))
    return edges[axis] == "inner" and ("[%s]"):format(index)
      or ("[%s:%s(%s)]"):format(DIMENSIONS[axis], edges[axis], index)
  end)
end

local function loop(edges)
  local reach = pick { 0, 1, 1, 1, 2 }
  local ranges = by_axis(", ", function(axis)
    return DIMENSIONS[axis] .. (edges[axis] == "inner" and (":inner(%d)"):format(reach) or "")
  end)
  local extra = pick { "1", "i - j", "line[i]", "(j > 1 and u[i][j - 1] or 2)" }
  local pushes = edges[1] == "wrap" and math.random(6) == 1
  local store = ("%s[%s][j] = (%s + %s - %s + %s) %% 97"):format(pick(FIELDS), pushes and "x:wrap(i + 1)" or "i",
    cell(edges, reach), cell(edges, reach), cell(edges, reach), extra)
  if math.random(5) == 1 then store = ("if (i + j) %% 3 > 0 then %s end"):format(store) end
  return ("for i, j in weft.each(%s) do %s end"):format(ranges, store)
end

local OTHERS = {
  "do local t = weft.temp(x, y); " ..
  "for i, j in weft.each(x, y:inner(9)) do t[i][j] = u[i][j] % 7 + u[i][j - 1] % 5 end; " ..
  "for i, j in weft.each(x, y) do if t[i][j] < 9 then v[i][j] = t[x:wrap(i + 1)][y:clamp(j - 1)] end end end",
  "u, v = v, u", "u, v = v, u", "v, w = w, v", "u[3][#y - 1] = step",
  "for j in weft.each(y) do v[1][j] = v[#x - 1][j] end",
  "if step % 5 == 0 then for i, j in weft.each(x, y) do total = total + w[x:clamp(i - 1)][j] end end",
}

local FAR_READ = "for i, j in weft.each(x, y) do u[i][j] = (u[x:clamp(i - 1)][j] + v[#x - i + 1][j]) % 97 end"

local function generate(seed)
  local kinds, lines = { "wrap", "wrap", "inner", "clamp" }, {}
  local edges = { pick(kinds), pick(kinds) }
  for _ = 1, math.random(3) do
    lines[#lines + 1] = loop(math.random(8) == 1 and { pick(kinds), pick(kinds) } or edges)
    if seed % 10 == 2 then lines[#lines + 1] = FAR_READ end
    if math.random(3) == 1 then lines[#lines + 1] = pick(OTHERS) end
  end
  return ([[
    local weft = ...
    local x, y = weft.dims("x", "y")
    return weft.kernel "stencils" { u = { x, y }, v = { x, y }, w = { x, y }, line = { x },
    function(u, v, w, line, steps)
      local total = 0
      for step = 1, steps do
        %s
      end
      return total
    end }:with { schedule = { overlap = %s } }]]):format(table.concat(lines, "\n        "), math.random(3) > 1)
end

local function run(kernel, sizes, calls, options)
  local grid, arguments, outcome = weft.grid(sizes, options), {}, {}
  for n = 1, 3 do arguments[n] = grid:field(x, y):fill(function(i, j) return (i * 7 + j * 13 * n) % 31 end) end
  arguments[4] = grid:field(x):fill(function(i) return i % 5 end)
  for _, steps in ipairs(calls) do
    arguments[5] = steps
    outcome[#outcome + 1] = kernel(table.unpack(arguments))
  end
  for n = 1, 3 do
    for _, row in ipairs(arguments[n]:totable()) do outcome[#outcome + 1] = table.concat(row, " ") end
  end
  return table.concat(outcome, "\n")
end

for seed = tonumber(arg[2]), tonumber(arg[3]) do
  math.randomseed(seed)
  local text = generate(seed)
  local kernel = assert(load(text))(weft)
  local sizes = { x = math.random(5, 70), y = math.random(25, 70) }
  local calls = { math.random(13), 1, math.random(13) }
  local order = seed % 2 == 0 and "y x" or "x y"
  local split = run(kernel, sizes, calls, { split = arg[1], order = order })
  assert(split == run(kernel, sizes, calls, { split = "" }), ("seed %d differs:\n%s"):format(seed, text))
  print("ok " .. seed)
end
