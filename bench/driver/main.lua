-- bench/run: chooses the jobs, runs them, and prints and saves each row as it comes.
local Contest = require "driver.contest"
local Machine = require "driver.machine"
local catalogue = require "catalogue"
local first_calls = require "driver.first_calls"
local jobs = require "driver.jobs"
local parse = require "driver.options"
local results = require "driver.results"
local shell = require "driver.shell"
local tables = require "driver.tables"

local COPY = {
  name = "copy",
  calls = true,
  words = 2,
  peers = "",
  fields = { { "x y", 0, 1 }, { "x y", 0, 1, result = true } },
  large = { desktop = "8192x4096/2", server = "8192x12288/2", gpu = "16384x16384/2" },
}

local function say(...) io.stdout:write(...):write("\n"):flush() end

local function build_cuda(machine, arch)
  local f64, f32 = machine:compile("cuda", "f64", arch), machine:compile("cuda", "f32", arch)
  return os.execute(("(%s) & (%s) && wait $!"):format(f64, f32)) == true
end

---@return bench.Job[] speeds
---@return bench.Job? tiny_call when latencies are wanted
local function choose_jobs(options, machine)
  local cases, latency = {}, #options.cases == 0
  for _, name in ipairs(options.cases) do
    if name == "latency" then latency = true else cases[#cases + 1] = jobs.case(name) end
  end
  local chosen = {}
  for _, size in ipairs(options.size) do
    for _, case in ipairs(#options.cases == 0 and catalogue or cases) do
      for _, job in ipairs(jobs.of(case, size, options, machine)) do chosen[#chosen + 1] = job end
    end
  end
  if not latency or options.no_weft then return chosen end
  return chosen, jobs.of(jobs.case "step2d", "8x8/5000", parse.parse { "--order", "xy" }, machine)[1]
end

local function row_of(job, timings)
  return {
    case = job.case.name,
    type = job.type,
    order = job.order,
    size = job.size,
    timings = timings,
    extents = table.concat(job.extents, "x"),
    updates = jobs.updates(job),
    bytes = job.case.words * (job.type == "f32" and 4 or 8),
  }
end

local function speed_table(list, contest, bandwidth)
  local entered, tuned, peers = {}, false, {}
  for _, job in ipairs(list) do
    for _, peer in ipairs(job.peers) do entered[peer] = not contest.absent[peer] end
    tuned = tuned or #job.schedules > 1
  end
  for _, peer in ipairs(contest.machine:peers()) do
    if entered[peer] then peers[#peers + 1] = peer end
  end
  return tables.speeds(peers, tuned, bandwidth)
end

local function say_schedules(row)
  for _, timing in ipairs(row.timings) do
    if timing.contestant == "weft" and timing.setting ~= "-" then
      say(("    %-31s %6s"):format(timing.setting, tables.rate(row, timing)))
    end
  end
end

local function run_speeds(list, copy, contest, options, found, keep)
  local copied = copy and row_of(copy, contest:run(copy))
  local seconds = copied and copied.timings[1].seconds
  found.bandwidth = seconds and copied.updates * copied.bytes / seconds
  local copies = found.bandwidth and ("; a copy moves %.0f GB/s"):format(found.bandwidth / 1e9) or ""
  local speeds = speed_table(list, contest, found.bandwidth)
  say(("10^9 updates a second on %s%s\n\n%s"):format(found.hardware, copies, speeds:header()))
  for _, job in ipairs(list) do
    local row = keep(row_of(job, contest:run(job)))
    say(speeds:row(row))
    if #options.schedules > 0 then say_schedules(row) end
  end
  say("\n", tables.summary(found.rows) or "", "\n")
end

local function run_latencies(tiny_call, contest, keep)
  local latencies = tables.latencies()
  local warm = row_of(tiny_call, contest:run(tiny_call))
  warm.case, warm.size, warm.updates = "warm call on 8x8 cells, from Lua", "latency", tiny_call.steps
  say(latencies:header(), "\n", latencies:row(keep(warm)))
  for _, row in ipairs(first_calls(contest.machine)) do
    say(latencies:row(keep(row)))
    contest.failed = contest.failed or not row.timings[1].seconds
  end
end

local function run(options, machine, command)
  local list, tiny_call = choose_jobs(options, machine)
  local wants_roofline = #list > 0 and options.size[#options.size] == "large"
  local copy = wants_roofline and jobs.of(COPY, "large", parse.parse { "--no-weft" }, machine)[1] or nil
  local found = { hardware = machine:describe(), class = machine.class, command = command, rows = {} }
  local function keep(row)
    table.insert(found.rows, row)
    results.save(found, options.save or machine.build .. "/results.tsv")
    return row
  end

  local contest, began = Contest.new(machine, options.seconds), os.time()
  local everything = { table.unpack(list) }
  everything[#everything + 1] = copy
  everything[#everything + 1] = tiny_call
  contest:prepare(everything)
  local prepared = os.time()
  if #list > 0 then run_speeds(list, copy, contest, options, found, keep) end
  if tiny_call then run_latencies(tiny_call, contest, keep) end
  contest:close()
  io.stderr:write(("%d s to compile, %d s to time\n"):format(prepared - began, os.time() - prepared))
  return not contest.failed
end

local function main(folder, words)
  local options = parse.parse(words)
  if options.help then return io.write(parse.usage) and true end
  if options.list then
    for _, case in ipairs(catalogue) do say(("%-12s %s"):format(case.name, case.about)) end
    say(("%-12s %s"):format("latency", "a warm call on a tiny field, and first calls"))
    return true
  end
  local machine = Machine.new(folder, options)
  assert(os.execute("mkdir -p " .. shell.quote(machine.build)))
  if options.build then return build_cuda(machine, options.build) end
  local command = table.concat({ "bench/run", table.unpack(words) }, " "):gsub(" %-%-save %S+", "")
  return run(options, machine, command)
end

---@param folder string bench/
---@param words string[]
---@return boolean success
return function(folder, words)
  local ok, outcome = pcall(main, folder, words)
  if not ok then io.stderr:write("bench/run: ", tostring(outcome), "\n") end
  return ok and outcome
end
