-- What the evaluator says about kernels that it cannot compile, and about those that fault. Also its limits.
local t = require "harness"
local weft = require "weft"
local evaluator = require "weft.evaluator"
local limits = require "weft.evaluator.limits"

local x, y = weft.dims("x", "y")

-- The body starts on line 2 of the chunk "kernel".
local function kernel_of(body)
  local source = "local weft, x, y = ...; return weft.kernel 'k' { u = { x, y }, function(u, n)\n" .. body .. "\nend }"
  return assert(load(source, "=kernel"))(weft, x, y)
end

local function plane() return weft.grid { x = 3, y = 4 }:field(x, y) end

local function fails(name, line, text, body)
  t.test(name, function()
    local message = t.raises(text, kernel_of(body), plane(), 5)
    assert(message:find("kernel:" .. line .. ":", 1, true), message)
  end)
end

-- Faults

fails("an index names its field, axis and bounds", 3, "index 5 is outside axis 2 of u, which runs from 1 to 4", [[
for i, j in weft.each(x, y) do
  u[i][j] = u[i][j + 1]
end]])

fails("a fault in a helper lists the calls", 2, "called from kernel:3\n  called from kernel:4", [[
local function last(column) return column[#column + 1] end
local function top(i) return (last(u[i])) end
for i in weft.each(x) do u[i][1] = top(i) end]])

fails("a temp is named after its variable", 3, "index 5 is outside work", [[
local work = weft.temp(3)
work[n] = 1]])

fails("totable of a view whose size varies", 2, "needs a view of constant size", "u[1][1] = u[1]:totable()[n]")

fails("a range of a view", 2, "the range from 2 to 5 is outside axis 1 of u", "u[weft.range(2, n)][1]:fill(0)")
fails("a cell that is too narrow", 2, "500 does not fit a temp, whose cells are u8",
  "weft.temp(1, { type = 'u8' })[1] = 100 * n")
fails("an index from a huge float", 2, "the float that was rounded is NaN or too large",
  "u[math.floor(n * 1e300)][1] = 0")
fails("a misspelt name", 2, "arithmetic on a nil value (global 'alhpa')", "u[1][1] = alhpa * n")
fails("a missing index", 2, "It needs an index for each axis", "u[1][1] = u[1] + 1")
fails("a range as an iterator", 2, "write 'for i in weft.each(r)'", "for i in x do u[i][1] = 0 end")
fails("a range as a limit", 2, "A range r has r.first, r.last and #r", "for i = 1, x do u[i][1] = 0 end")
fails("arithmetic on a range", 2, "a range is not a number", "for i in weft.each(x - 1) do u[i][1] = 0 end")
fails("a message with percent signs", 2, "100%d %g%", "assert(n < 0, '100%d %g%')")
fails("an error one level up", 3, "too big", [[
local function check(v) if v > 1 then error("too big", 2) end end
check(n)]])

t.test("a missing argument is found before anything is written", function()
  local u = plane()
  local kernel = kernel_of [[
for i, j in weft.each(x, y) do u[i][j] = 1 end
for i, j in weft.each(x, y) do u[i][j] = n * u[i][j] end]]
  t.raises("nil value (local 'n')", kernel, u)
  t.equal(u[1][1], 0)
end)

t.test("trap_nan names the cell", function()
  local kernel = kernel_of "for i, j in weft.each(x, y) do u[i][j] = 1 / (10 * i + j - 23) end"
  t.raises("inf is stored in u[2][3]", kernel:with { trap_nan = true, checks = false }, plane())
end)

-- Refusals

local REDUCE = "comes from outside the parallel loop"

fails("a maximum written with if", 4, REDUCE, [[
local most = 0
for i in weft.each(x) do
  if u[i][1] > most then most = u[i][1] + i end
end]])

fails("a reduction that is also reset", 5, REDUCE, [[
local sum = 0
for i in weft.each(x) do
  sum = sum + i
  if i == n then sum = 0 end
end]])

fails("a store that depends on a boolean reduction", 5, REDUCE, [[
local seen = false
for i in weft.each(x) do
  seen = seen or u[i][1] > 0
  if seen then u[i][2] = 1 end
end]])

fails("a reduction that starts as nil", 3, "only a number or a boolean can be reduced", [[
local any
for i in weft.each(x) do any = any or u[i][1] > 0 end]])

fails("atomics and a load of one field", 4, "uses atomics on u", [[
for i in weft.each(x) do
  weft.atomic_add(u, 1, 1, i)
  local _ = u[i][2]
end]])

fails("a private temp whose size varies", 2, "cannot depend on the iteration",
  "for i in weft.each(x) do weft.temp(i)[1] = 0 end")
fails("a table used as an array", 2, "Use weft.temp", "local t = {}; for i = 1, n do t[i] = i end")
fails("a string from a run-time value", 2, "string operations", "error('n is ' .. n)")
fails("pcall", 2, "(global 'pcall') only exists in the interpreter", "pcall(math.abs, n)")
fails("math.random", 2, "(field 'random') only exists in the interpreter", "u[1][1] = math.random()")
fails("a table as a result", 1, "can return numbers and booleans", "return { n }")
fails("a closure handed on by a loop", 3, "holds a function that is made in it", [[
local f = math.abs
for i = 1, n do f = function() return i end end
return f(1)]])

fails("a change to a table that a loop hands on", 5, "so it cannot be changed", [[
local first = { 0 }
local latest = first
for i = 1, n do latest = { latest[1] + i } end
first[1] = 7
return latest[1] ]])

-- Limits

fails("recursion on a run-time value", 2, ("more than %d deep"):format(limits.calls), [[
local function fib(k) return k < 2 and k or fib(k - 1) + fib(k - 2) end
return fib(n)]])

fails("recursion through loops", 2, ("more than %d loops"):format(limits.loops), [[
local function walk(k) for i = 1, k do walk(i) end end
walk(n)]])

fails("inlining that explodes", 2, ("over %d steps"):format(limits.steps), [[
local function twice(k, v) return k == 0 and v or twice(k - 1, v) + twice(k - 1, v) end
return twice(60, n)]])

fails("an unrolled loop that never ends", 3, ("more than %d rounds"):format(limits.rounds), [[
local endless = setmetatable({}, { __index = function() return 1 end })
for _ in ipairs(endless) do n = n + 1 end]])

fails("a string that doubles", 2, "has grown past", "local s = 'x'; for _ = 1, 60 do s = s .. s end; return #s")
fails("too many ranges", 2, "from 1 to 8 ranges", "for _ in weft.each(1, 1, 1, 1, 1, 1, 1, 1, 1) do end")
fails("too many values", 2, "more than 1000 values", "return table.unpack({}, 1, 1 << 40)")

t.test("too many captured fields, or entries for a run-time key", function()
  local fields, entries = {}, {}
  for n = 1, limits.parameters + 1 do fields[n] = plane() end
  for n = 1, limits.entries + 1 do entries[2 * n] = n end
  t.raises("at most 256 fields", weft.kernel "many" { function()
    for _, u in ipairs(fields) do u[1][1] = 0 end
  end })
  t.raises("at most 4096 entries", weft.kernel "long" { function(n) return entries[n] end }, 1)
end)

t.test("a deep nest of loops needs few passes", function()
  local nest = "local s = 0 " .. ("for _ = 1, n do "):rep(30) .. "s = s + 0.5 " .. ("end "):rep(30) .. "return s"
  t.equal(kernel_of(nest)(plane(), 1), 0.5)
end)

t.test("the IR is the same in every process", function()
  local script = [[
    local weft = require "weft"
    local weights = { north = 1, south = 2, east = 3, west = 4, up = 5, down = 6 }
    print(require "weft.evaluator".specialise(weft.kernel "k" { function(n)
      local sums = {}
      for key in pairs(weights) do sums[key] = 0 end
      for i = 1, n do
        for key, weight in pairs(weights) do if i > weight then sums[key] = sums[key] + i end end
      end
      return sums.north, sums.south, sums.east, sums.west, sums.up, sums.down
    end }, 1).ir:text())]]
  local first = t.output_of { "lua5.4", "-e", script }
  for _ = 1, 4 do t.equal(t.output_of { "lua5.4", "-e", script }, first) end
end)

t.test("a sum that starts as an integer is one addition of floats", function()
  local kernel = kernel_of "local s = 0; for i, j in weft.each(x, y) do s = s + u[i][j] end; u[1][1] = s"
  local text = evaluator.specialise(kernel, plane(), 1).ir:text()
  t.equal({ select(2, text:gsub("carry", "")), text:find "select", (text:find "convert") }, { 1 })
end)
