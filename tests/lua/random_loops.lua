-- Makes a random time loop of stencils, in the form of the cases in stencils.lua. Boxes, offsets, edges,
-- conditions, temps and swaps are all drawn from math.random.
local weft = require "weft"

local AXES, INDICES, HALO = { "x", "y", "z" }, { "i", "j", "k" }, 2

local function pick(...) return (select(math.random(select("#", ...)), ...)) end

-- Where a loop runs along an axis, and how many cells of the fields lie before and after that.
local function random_span(axis, halo, thin)
  if thin then
    local depth = math.random(0, 2)
    return pick(
      { at = ("%d"):format(1 - halo + depth), before = depth, after = 2 },
      { at = ("#%s + %d"):format(axis, halo - depth), before = 2, after = depth },
      { at = ("#%s // 2 + 1"):format(axis), before = 2, after = 2 })
  end
  local before, after = pick(0, halo, halo, 2, 3), pick(0, halo, halo, 2, 3)
  return { range = ("%s:inner(%d, %d)"):format(axis:upper(), before, after), before = before, after = after }
end

local function random_subscript(n, span, edge)
  local axis, offset = AXES[n]:upper(), pick(0, 0, 0, 1, -1, 1, -1, 2, -2)
  local inside = -span.before <= offset and offset <= span.after
  if span.at and math.random(8) == 1 then return pick(axis .. ".first + 1", axis .. ".last - 1") end
  return (inside and "%s + %d" or axis .. ":" .. edge .. "(%s + %d)"):format(INDICES[n], offset)
end

local function random_loop(rank, halo, edges, names)
  local thin_axis = math.random(3) == 1 and math.random(rank)
  local spans, counters, ranges, fixed = {}, {}, {}, {}
  for n = 1, rank do
    spans[n] = random_span(AXES[n], halo, n == thin_axis)
    table.insert(spans[n].at and fixed or counters,
      spans[n].at and ("local %s = %s"):format(INDICES[n], spans[n].at) or INDICES[n])
    ranges[#ranges + 1] = spans[n].range
  end
  local function read()
    local subscripts = {}
    for n = 1, rank do subscripts[n] = random_subscript(n, spans[n], edges[n]) end
    return ("%s[%s]"):format(pick(table.unpack(names)), table.concat(subscripts, "]["))
  end
  local terms = { pick("0.1", "0.1", "0.01 * step", "0.001 * (i - j)") }
  for n = 2, math.random(2, 4) do terms[n] = "0.3 * " .. read() end
  local store = ("%s[%s] = %s"):format(pick(table.unpack(names)), table.concat(INDICES, "][", 1, rank),
    table.concat(terms, " + "))
  if math.random(5) == 1 then store = ("if %s > 0.4 then %s end"):format(read(), store) end
  return ("for %s in weft.each(%s) do %s %s end"):format(table.concat(counters, ", "), table.concat(ranges, ", "),
    table.concat(fixed, " "), store)
end

return function()
  local rank, halo = pick(2, 2, 3), pick(0, HALO)
  local edges = { pick("wrap", "clamp"), pick("wrap", "clamp"), pick("wrap", "clamp") }
  local names, shape = { "a", "b", "a", pick("b", "c"), "t" }, table.concat({ "X", "Y", "Z" }, ", ", 1, rank)
  local temp, step = ("local t = weft.temp(%s)"):format(shape), {}
  local temp_lasts = pick(true, false)
  for n = 1, math.random(4) do step[n] = random_loop(rank, halo, edges, names) end
  local source = ([[
    local weft = ...
    local x, y, z = weft.dims("x", "y", "z")
    local X, Y, Z = x:halo(%d), y:halo(%d), z:halo(%d)
    local shape = { %s }
    return shape, weft.kernel "random" { a = shape, b = shape, c = shape, function(a, b, c, steps)
      %s
      for step = 1, steps do
        %s
        %s
        %s
      end
    end }]]):format(halo, halo, halo, shape, temp_lasts and temp or "", temp_lasts and "" or temp,
    table.concat(step, "\n        "), pick("", "", "a, b = b, a", "a, b, c = b, c, a"))
  local ranges, kernel = assert(load(source))(weft)
  return { name = source, ranges = { ranges, ranges, ranges }, kernel = kernel, least = 6 }
end
