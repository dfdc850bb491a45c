-- Runs jobs: all the contestants compile at once, then each is timed while the others wait.
local Worker = require "driver.worker"
local jobs = require "driver.jobs"

---@class bench.Contest
---@field machine bench.Machine
---@field seconds number
---@field workers table<string, bench.Worker>
---@field turns table<string, table<string|integer, integer>> by contestant, the process that has each piece of work
---@field answers table<string, table> kept, since rows that differ in weft's order share their peers
---@field absent table<string, boolean>
---@field failed boolean
local Contest = {}
Contest.__index = Contest

-- Of a fingerprint. The peers round differently, and some use fast approximations.
local TOLERANCE = { f64 = 1e-9, f32 = 1e-4 }

---@param machine bench.Machine
---@param seconds number
---@return bench.Contest
function Contest.new(machine, seconds)
  local contest = { machine = machine, seconds = seconds, failed = false }
  contest.workers, contest.turns, contest.answers, contest.absent = {}, {}, {}, {}
  return setmetatable(contest, Contest)
end

---Work that shares compiled code goes to one process; the rest is dealt round.
function Contest:worker(contestant, job, request)
  local turns = self.turns[contestant] or { 0 }
  local work = contestant == "weft" and request or job.case.name .. job.type
  if not turns[work] then turns[work], turns[1] = turns[1], turns[1] + 1 end
  self.turns[contestant] = turns
  local command = self.machine:command(contestant, job.type)
  local key = turns[work] % self.machine:processes(contestant) .. command
  self.workers[key] = self.workers[key] or Worker.new(command)
  return self.workers[key]
end

---Those who run a job, the peers first.
function Contest:entrants(job)
  local entrants = {}
  local function add(name, schedule)
    local request = jobs.request(job, schedule, self.seconds)
    local worker = self:worker(name, job, request)
    entrants[#entrants + 1] = { name = name, schedule = schedule, request = request, worker = worker }
  end
  for _, peer in ipairs(job.peers) do add(peer) end
  for _, schedule in ipairs(job.schedules) do add("weft", schedule) end
  return entrants
end

---An error is left for `time` to meet again and report.
---@param list bench.Job[]
function Contest:prepare(list)
  local waiting, seen = {}, {}
  for _, job in ipairs(list) do
    for _, entrant in ipairs(self:entrants(job)) do
      if not seen[entrant.name .. entrant.request] then
        seen[entrant.name .. entrant.request], waiting[#waiting + 1] = true, entrant
        entrant.worker:send("prepare " .. entrant.request)
      end
    end
  end
  for _, entrant in ipairs(waiting) do
    local status, why = entrant.worker:receive()
    if status == "absent" and not self.absent[entrant.name] then
      self.absent[entrant.name] = true
      io.stderr:write(("skipping %s: %s\n"):format(entrant.name, why))
    end
  end
end

function Contest:complain(job, entrant, why)
  local schedule = (entrant.schedule or "-") ~= "-" and " " .. entrant.schedule or ""
  io.stderr:write(("FAILED %s %s, %s%s: %s\n"):format(job.case.name, job.type, entrant.name, schedule, why))
  self.failed = true
end

function Contest:time(job, entrant)
  local key = entrant.name .. entrant.request
  if self.answers[key] then return self.answers[key] end
  entrant.worker:send("time " .. entrant.request)
  local status, rest = entrant.worker:receive()
  if status ~= "ok" then
    entrant.worker:stop() -- a fault on a GPU would spoil its later jobs
    return self:complain(job, entrant, rest)
  end
  local prints, seconds, setting = rest:match "^(.*) in (%S+) (%S+)$"
  local answer = { seconds = tonumber(seconds), setting = setting, fingerprints = {} }
  for word in prints:gmatch "%S+" do table.insert(answer.fingerprints, tonumber(word) or 0 / 0) end
  self.answers[key] = answer
  return answer
end

local function difference(answer, reference, tolerance)
  for n, expected in ipairs(reference.fingerprints) do
    local got = answer.fingerprints[n]
    if not (got and math.abs(got - expected) <= tolerance) then
      return ("result %d has the fingerprint %s, not %s"):format(n, got, expected)
    end
  end
end

---Each contestant is checked against the first. One that fails or differs has no time.
---@param job bench.Job
---@return bench.Timing[]
function Contest:run(job)
  local timings, reference = {}, nil
  for _, entrant in ipairs(self:entrants(job)) do
    if not self.absent[entrant.name] then
      local answer = self:time(job, entrant)
      reference = reference or answer
      local wrong = answer and difference(answer, reference, TOLERANCE[job.type])
      if wrong then self:complain(job, entrant, wrong) end
      local setting = entrant.schedule or answer and answer.setting or "-"
      local seconds = answer and not wrong and answer.seconds or nil
      timings[#timings + 1] = { contestant = entrant.name, setting = setting, seconds = seconds }
    end
  end
  return timings
end

function Contest:close()
  for _, worker in pairs(self.workers) do worker:stop() end
end

return Contest
