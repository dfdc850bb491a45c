-- A contestant's process. It lives for the whole run, and answers each line of its input with one line.
--
--   request  VERB CASE TYPE ORDER SCHEDULE NX NY NZ STEPS SECONDS FIELDS {NX NY NZ LEAST WIDTH IS_RESULT MARGIN}...
--   prepare  compiles, and answers "ok". All the workers do this at once, before anything is timed.
--   time     fills the fields, runs the case, fingerprints the results, and runs it again until SECONDS have passed.
--            It answers "ok FINGERPRINT... in BEST_SECONDS BEST_SETTING".
--   Any request may be answered "error WHY", or "absent WHY" by a peer that is not installed.
--   With BENCH_BUSY in the environment, times are those of the process's own clock.
--
-- Cell n of field s (x fastest, n from 0, s from 1) starts as LEAST + WIDTH * noise(n, s), where, modulo 2^32,
--   h = (n + 7919 s) * 1597334677, and noise = (((h xor h >> 15) * 1540483477) >> 16) / 65536.
-- A field's fingerprint is the sum of (noise(n, 0) - 1/2) * cell, over the root of the sum of the cells' squares.
-- One wrong cell moves it by its error over that root. It leaves out MARGIN cells at each end of x and y.
-- A case with no fields gives its answer instead.
local shell = require "driver.shell"

---@class bench.Worker
---@field command string
---@field requests? file*
---@field replies? file*
local Worker = {}
Worker.__index = Worker

---@param command string
---@return bench.Worker
function Worker.new(command) return setmetatable({ command = command }, Worker) end

function Worker:start()
  local folder = assert(shell.output "mktemp -d")
  local fifo = folder .. "/replies"
  assert(os.execute("mkfifo " .. shell.quote(fifo)))
  -- `cat` takes over from a worker that dies, so that writing to it does not kill the driver.
  self.requests = assert(io.popen(("(%s) >%s; cat >/dev/null"):format(self.command, shell.quote(fifo)), "w"))
  self.replies = assert(io.open(fifo))
  os.remove(fifo)
  os.remove(folder)
end

---@param request string
function Worker:send(request)
  if not self.requests then self:start() end
  self.requests:write(request, "\n"):flush()
end

---Other lines, such as a library's chatter, go to the terminal.
---@return string status "ok", "error" or "absent"
---@return string rest
function Worker:receive()
  while self.replies do
    local line = self.replies:read()
    if not line then break end
    local status, rest = line:match "^(%l+) ?(.*)"
    if status == "ok" or status == "error" or status == "absent" then return status, rest end
    io.stderr:write(line, "\n")
  end
  self:stop()
  return "error", "the process died"
end

---The next request starts it afresh.
function Worker:stop()
  if not self.requests then return end
  self.replies:close()
  self.requests:close()
  self.requests, self.replies = nil, nil
end

return Worker
