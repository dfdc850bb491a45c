-- Runs under mpirun. Each case runs on split fields and on whole ones, and every process compares the two.
-- usage: split.lua DIMENSIONS FOLDER
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local dimensions, folder = arg[1], arg[2]
local SIZES = { x = 37, y = 19, z = 3 }
local X, Y = x:halo(1), y:halo(1)

local function pattern(i, j) return (i * 7 + (j or 0) * 13) % 31 end
local function kernel(body) return weft.kernel "case" { u = { X, Y }, v = { X, Y }, body } end

local function same(a, b)
  if type(a) ~= "table" then return a == b end
  for n = 1, math.max(#a, #b) do
    if not same(a[n], b[n]) then return false end
  end
  return true
end

local function agree(name, case)
  local outcomes = {}
  for n, split in ipairs { dimensions, "" } do
    local grid = weft.grid(SIZES, { split = split })
    local u, v = grid:field(X, Y):fill(pattern), grid:field(X, Y):fill(1)
    outcomes[n] = { { case(u, v, grid) }, u:totable(), v:totable() }
  end
  assert(same(outcomes[1], outcomes[2]), name .. ": the split run differs")
end

local diffuse = kernel(function(u, v, steps)
  for _ = 1, steps do
    for i, j in weft.each(x, y) do v[i][j] = (u[i - 1][j - 1] + u[i + 1][j] + u[i][j + 1] + i) / 3 end
    u, v = v, u
  end
end)

local look = kernel(function(u, v)
  for i, j in weft.each(x, y) do v[i][j] = u[i - 1][j] + u[i][j + 1] end
end)

agree("several steps go by on one exchange, and a halo that is up to date needs none", function(u, v)
  local before = weft.stats().messages
  diffuse(u, v, 24)
  assert(weft.stats().messages - before <= 24 / 2 * 2 * 3)
  u[20][9] = -4
  diffuse(u, v, 3)
  look(u, v)
  before = weft.stats().messages
  look(u, v)
  return weft.stats().messages - before, u[1][1], u[37][19]
end)

local spin = kernel(function(u, v, steps)
  for _ = 1, steps do
    for i, j in weft.each(X, Y) do
      u[i][j] = (u[X:wrap(i - 1)][Y:wrap(j + 1)] + u[X:wrap(i + 1)][Y:wrap(j - 1)] + v[i][j] * i) / 3
    end
  end
end)

local function sent_by(f, ...)
  local before = weft.stats()
  f(...)
  return weft.stats().messages - before.messages, weft.stats().message_bytes - before.message_bytes
end

agree("so they do round a periodic axis", function(u, v)
  local once = sent_by(spin, u, v, 1)
  assert(sent_by(spin, u, v, 24) <= once * 24 / 2)
end)

agree("a halo that is about to be replaced stays unsent", function(u, v)
  local both = sent_by(diffuse, u, v, 4)
  assert(sent_by(diffuse, u, v, 2) + sent_by(diffuse, u, v, 2) <= both * 2 / 3)
end)

local look_and_sum = kernel(function(u, v)
  local sum = 0
  for i, j in weft.each(x, y) do
    v[i][j] = u[i - 1][j] + u[i][j + 1]
    sum = sum + v[i][j]
  end
  return sum
end)

agree("a loop that computes no halo fetches only what it reads", function(u, v)
  local _, deep = sent_by(look, u, v)
  local _, thin = sent_by(look_and_sum, u:fill(pattern), v)
  assert(thin <= deep / 2)
end)

agree("each process tallies its own part of a histogram", function(u, _, grid)
  local counts, peaks = grid:field(z, { type = "u8" }):fill(100), grid:field(z):fill(29.5)
  local count = weft.kernel "count" { a = { X, Y }, n = { z }, peak = { z }, function(a, n, peak)
    local sums = weft.temp(z)
    for i, j in weft.each(x, y) do
      local bin = math.floor(a[i][j]) % #z + 1
      weft.atomic_add(n, bin, i == 1 and 1 or i == #x and -2 or 0)
      weft.atomic_max(peak, bin, a[i][j])
      weft.atomic_add(sums, bin, a[i][j])
    end
    return sums[2]
  end }
  local _, bytes = sent_by(count, u, counts, peaks)
  assert(bytes <= 3 * 3 * 8)
  return count(u, counts, peaks), counts:totable(), peaks:totable()
end)

agree("atomics in sequential code happen once, and give old values", kernel(function(u, v)
  local tickets = weft.temp(1)
  tickets[1] = 7
  for i = 1, #x do u[i][i % #y + 1] = weft.atomic_add(tickets, 1, 1) end
  for i, j in weft.each(x, y) do v[i][j] = tickets[1] end
end))

agree("in place, with ghosts, wrapping, clamping and temps", kernel(function(u, v)
  for _ = 1, 5 do
    for j in weft.each(y) do u[0][j], u[#x + 1][j] = u[#x][j], u[1][j] end
    for i in weft.each(X) do u[i][0], u[i][#y + 1] = u[i][1], u[i][#y] end
    local flux = weft.temp(x:halo(0, 1), y)
    for i, j in weft.each(x:halo(0, 1), y) do flux[i][j] = math.sqrt(math.abs(u[i][j] - u[i - 1][j])) end
    for i, j in weft.each(x, y) do u[i][j] = u[i][j - 1] / 2 + flux[i + 1][j] - flux[i][j] end
    for i, j in weft.each(X, Y) do v[i][j] = v[X:wrap(i + 2)][Y:wrap(j - 1)] / 2 + u[x:wrap(i - 1)][y:clamp(j + 1)] end
    u[5][7] = u[30][2] + 1
  end
end))

agree("reductions steer a loop", kernel(function(u, v)
  local rounds = 0
  local total, low
  repeat
    total, low, rounds = 0, math.huge, rounds + 1
    for i, j in weft.each(x, y) do
      v[i + 1][j] = (u[i - 1][j] + u[i][j + 1]) // 3
      total, low = total + v[i + 1][j], math.min(low, u[i][j])
    end
    u, v = v, u
  until total < 1500
  return rounds, total, low, u[9][9]
end))

agree("sweeps, far reads and scatters along split axes", kernel(function(u, v)
  for j in weft.each(y) do
    for i = 1, #x do u[i][j] = u[i][j] + u[i - 1][j] % 5 end
  end
  for i, j in weft.each(y, y) do v[2 * i - 1][j] = u[j][i] + u[math.floor(u[i][j]) % #x][#y - j] end
  for i, j in weft.each(x, y) do u[i * 5 % #x + 1][j] = v[i][j] end
end))

agree("fields that lack a dimension, views and atomics", function(u, v, grid)
  local line, bins = grid:field(x), grid:field(z, { type = "i32" })
  local total = weft.kernel "profile" { a = { X, Y }, sums = { x }, counts = { z }, function(a, sums, counts)
    local all = 0
    for i in weft.each(x) do
      local s = 0
      for j in weft.each(y) do s = s + a[i][j] end
      sums[i] = s
    end
    for i, j in weft.each(x, y) do weft.atomic_add(counts, math.floor(a[i][j] + sums[i]) % #z + 1, 1) end
    for i in weft.each(x) do all = all + sums[i] end
    return all
  end }
  local shift = weft.kernel "shift" { to = { z }, from = { z }, function(to, from)
    for k in weft.each(z) do to[k] = from[k] + k end
  end }
  local sum = total(u, line, bins)
  shift(u[weft.range(2, 36, 2)][4], u[20][weft.range(18, 1, -1)])
  v[weft.range(0, 19)]:copy(u[weft.range(38, 19, -1)])
  v[7]:fill(2)
  u:reorder "y x"
  return sum, line:totable(), bins:totable()
end)

agree("one file, whatever the processes", function(u, v)
  local path, whole = folder .. "/u.npy", weft.grid(SIZES, { split = "", order = "y x" }):field(X, Y)
  local split = weft.grid(SIZES, { split = dimensions }):field(X, Y):copy(u)
  split:save(path)
  v:load(path)
  whole:load(path)
  split[x]:fill(0)
  split:load(path)
  local loaded, why = pcall(split[x].load, split[x], path)
  assert(not loaded and why:find "the shape in")
  return whole:totable(), split:totable()
end)

-- Only one process meets each fault, and all must raise it.
local function raises(text, body)
  local grid = weft.grid(SIZES, { split = dimensions })
  local u, v = grid:field(X, Y):fill(pattern), grid:field(X, Y)
  local succeeded, why = pcall(kernel(body), u, v)
  assert(not succeeded and why:find(text, 1, true) and why:find "split%.lua:%d+", why)
  diffuse(u:fill(3), v:fill(3), 1)
  assert(v[36][18] == 15)
end
raises("index 39", function(u, v)
  for i, j in weft.each(X, y) do v[i + 1][j] = u[i][j] end
end)
raises("too hot", function(u, v)
  while true do
    for i, j in weft.each(x, y) do
      v[i][j] = v[i][j] + 1
      assert(i > 1 or j > 1 or v[i][j] + u[i][j] < 50, "too hot")
    end
  end
end)
raises("too hot", function(u, v) -- while the others wait for its halo
  for step = 1, 1000 do
    for i, j in weft.each(x, y) do
      u[i][j] = (u[i - 1][j] + u[i][j + 1]) / 2 + v[i][j]
      assert(step < 20 or i > 1 or j > 1, "too hot")
      assert(step < 30 or i < #x or j < #y, "too late")
    end
  end
end)
raises("does not fit", function(u, v)
  local count = weft.temp(1, { type = "u8" })
  for i, j in weft.each(x, y) do weft.atomic_add(count, 1, u[i][j] + v[i][j] < 16 and 1 or 0) end
  return count[1]
end)
raises("the same cell", function(u, v)
  for i, j in weft.each(x, y) do v[i == 30 and 2 or i][j] = u[i][j] end
end)
if weft.stats().ranks > 1 then
  raises("cannot be split", function(u, v)
    local count = weft.temp(1)
    for i, j in weft.each(x, y) do v[i][j] = u[i][j] + weft.atomic_add(count, 1, 1) end
  end)
end

print("ok on rank " .. weft.stats().rank .. " of " .. weft.stats().ranks)
