-- 3D heat on whatever processes it is given. It prints Gcell/s, a checksum, and one process's traffic and memory.
-- usage: heat.lua NX NY NZ STEPS
local weft = require "weft"
local x, y, z = weft.dims("x", "y", "z")
local nx, ny, nz, steps = table.unpack(arg)

local start = weft.kernel "start" { u = { x, y, z }, function(u)
  for i, j, k in weft.each(x, y, z) do u[i][j][k] = (7 * i + 13 * j + 29 * k) % 31 end
end }

local heat = weft.kernel "heat" { u = { x, y, z }, function(u, count)
  for _ = 1, count do
    for i, j, k in weft.each(x:inner(1), y:inner(1), z:inner(1)) do
      u[i][j][k] = 0.4 * u[i][j][k] + 0.1 * (u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k]
        + u[i][j][k - 1] + u[i][j][k + 1])
    end
  end
end }

local squares = weft.kernel "squares" { u = { x, y, z }, function(u)
  local sum = 0
  for i, j, k in weft.each(x, y, z) do sum = sum + u[i][j][k] ^ 2 end
  return sum
end }

local u = weft.grid { x = tonumber(nx), y = tonumber(ny), z = tonumber(nz) }:field(x, y, z)
local best, before = math.huge, nil
start(u)
for _ = 1, 4 do -- after the first, each begins with a stale halo, as in a long run
  local _ = u[1][1][1] -- lines the processes up
  before = weft.stats()
  local time = weft.clock()
  heat(u, tonumber(steps))
  best = math.min(best, weft.clock() - time)
end

local after, checksum = weft.stats(), squares(u)
local status <close> = assert(io.open "/proc/self/status")
if after.rank == after.ranks // 2 then
  print(("%.2f Gcell/s, checksum %.10e, %d messages and %.2f MB sent, %d MB resident"):format(
    nx * ny * nz * steps / best / 1e9, checksum, after.messages - before.messages,
    (after.message_bytes - before.message_bytes) / 1e6, status:read "a":match "VmHWM:%s*(%d+)" // 1024))
end
