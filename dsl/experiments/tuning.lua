-- Tuning from Lua: kernel:tune, weft.tune, and fields whose order is "auto". The searches are in src/tune.
local core = require "weft.core"
local options = require "weft.options"
local order = require "weft.fields.order"

--- A call of a kernel, kept so that it can be timed on copies.
---@class Sample
---@field specialisation userdata
---@field inputs (View|number|boolean)[]
---@field seconds number # that calls like it have taken
---@field calls integer
---@field first integer # grows with the time of the first of them
---@field dimensions table<integer, integer[]>? # by input and axis, for core.tune_orders

--- The automatic fields of one grid.
---@class Pool
---@field fields table<userdata, true> # weak
---@field order string? # the one chosen
---@field samples table<userdata, Sample> # the latest call of each specialisation, since then
---@field seconds number # in those samples
---@field decided number? # when, by the clock

local tuning = {}

local USUAL_SECONDS = 5
local PATIENCE = 1 -- seconds in a pool's kernels before its order is chosen
local MINOR_SHARE = 0.02 -- of the time: such a kernel has no say
local MAJOR_SHARE = 0.25 -- of the time since an order was chosen: kernels that had no say then reopen the question
local MOST_CALLS_HEARD = 10000 -- of a kernel that turns out to be minor
local WORTH_MOVING = 0.97
local NOISE = 0.97 -- a loser that timed this much better than the winner did not do so steadily
local MOST_ROWS = 12 -- of printed trials

local WEAK_KEYS = { __mode = "k" }
local pool_of_grid = setmetatable({}, WEAK_KEYS) ---@type table<table, Pool>
local pool_of_field = setmetatable({}, WEAK_KEYS) ---@type table<userdata, Pool>
local view_of_field = setmetatable({}, WEAK_KEYS) ---@type table<userdata, View>
local heard = 0 -- calls
local recording ---@type table<userdata, Sample>?

-- ---- Reports

---@param time number
---@return string # with a decimal point, whatever the locale
local function multiple(time)
  local hundredths = math.floor(100 * time + 0.5)
  return ("%d.%02dx"):format(hundredths // 100, hundredths % 100)
end

--- A long list shows its first rows, and the cost model's.
---@param trials { time: number, text: string }[]
---@param heading string
---@param origin string? # for schedules: the values that the search began at
---@return table
local function printable(trials, heading, origin)
  local function row(n)
    local trial = trials[n]
    local note = n == 1 and origin and "  <- now in force" or trial.time < NOISE * trials[1].time and "  (by chance?)"
    local model = origin == "" and "the cost model's" or ("the cost model's (searched from %s)"):format(origin)
    return ("%6s  %s%s"):format(multiple(trial.time), trial.text == "" and model or trial.text, note or "")
  end
  return setmetatable(trials, {
    __tostring = function()
      local lines = { "  time  " .. heading }
      for n, trial in ipairs(trials) do
        if n <= MOST_ROWS or trial.text == "" then lines[#lines + 1] = row(n) end
      end
      local hidden, slowest = #trials + 1 - #lines, trials[#trials]
      if hidden > 0 then lines[#lines + 1] = ("and %d more, up to %s"):format(hidden, multiple(slowest.time)) end
      return table.concat(lines, "\n")
    end,
  })
end

---@type table<string, Rule>
local RULES = {
  seconds = function(value)
    return type(value) == "number" and value >= 0 and value < math.huge and value or nil, "a time from 0"
  end,
}

-- ---- Schedules

--- Searches for the best schedule on copies of the arguments, which may be followed by { seconds = ... }.
---@param kernel Kernel
---@param ... any
---@return table trials
function tuning.kernel(kernel, ...)
  local definition = core.kernel_definition(kernel) or core.raise "write kernel:tune(...), with a colon"
  local arguments, given = table.pack(...), nil
  if arguments.n == #definition.parameters + 1 and type(arguments[arguments.n]) == "table" then
    given, arguments.n = arguments[arguments.n], arguments.n - 1
  end
  local seconds = options.check(given, RULES).seconds or USUAL_SECONDS
  local sample = core.sample(kernel, table.unpack(arguments, 1, arguments.n))
  if not sample then return printable({}, "schedule") end
  local trials, origin = core.tune_schedule(sample, seconds)
  return printable(trials, "schedule", origin)
end

-- ---- Orders

---@param samples table<userdata, Sample>
---@return Sample[] # in the order of their first calls, which is the same in all processes
local function listed(samples)
  local list = {}
  for _, sample in pairs(samples) do list[#list + 1] = sample end
  table.sort(list, function(a, b) return a.first < b.first end)
  return list
end

---@param samples Sample[]
---@return Sample[] # those that matter, the most costly first
local function major(samples)
  local total, list = 0, {}
  for _, sample in ipairs(samples) do total = total + sample.seconds end
  for _, sample in ipairs(samples) do
    if sample.seconds >= MINOR_SHARE * total then list[#list + 1] = sample end
  end
  table.sort(list, function(a, b) return a.seconds > b.seconds or a.seconds == b.seconds and a.first < b.first end)
  return list
end

--- Numbers the dimensions of the fields that may move, in each sample.
---@param samples Sample[]
---@param moves fun(field: userdata): boolean
---@return string[] names
local function number_dimensions(samples, moves)
  local names, numbers = {}, {}
  for _, sample in ipairs(samples) do
    sample.dimensions = {}
    for input, value in ipairs(sample.inputs) do
      local field, axes = core.storage(value), {}
      for axis, name in ipairs(field and moves(field) and assert(core.view_info(value)).dimension or {}) do
        if name and not numbers[name] and #names < core.max_rank then
          names[#names + 1], numbers[name] = name, #names + 1
        end
        axes[axis] = numbers[name]
      end
      sample.dimensions[input] = axes
    end
  end
  return names
end

---@param samples Sample[]
---@param moves fun(field: userdata): boolean
---@param seconds number
---@return { order: string, text: string, time: number }[] # the fastest first
local function rank_orders(samples, moves, seconds)
  local names, trials = number_dimensions(samples, moves), {}
  for n, found in ipairs(#names > 1 and core.tune_orders(samples, #names, seconds) or {}) do
    local words = {}
    for place, number in ipairs(found) do words[place] = names[number] end
    local text = table.concat(words, " ")
    trials[n] = { order = text, text = text, time = found.time }
  end
  return trials
end

--- A field that cannot move, for want of memory, works as well where it is.
---@param pool Pool
---@param text string
local function move_pool(pool, text)
  pool.order = text
  for field in pairs(pool.fields) do pcall(view_of_field[field].reorder, view_of_field[field], text) end
end

---@param pool Pool
local function decide(pool)
  local samples = major(listed(pool.samples))
  -- The copies may not fit in memory, and the simulation must go on all the same.
  local ranked, trials = pcall(rank_orders, samples, function(field) return pool.fields[field] end, USUAL_SECONDS)
  local best = ranked and trials[1]
  if best and best.time < WORTH_MOVING then move_pool(pool, best.order) end
  for _, sample in ipairs(samples) do
    if best then core.order_record(sample, best.order) end
    core.ignore(sample)
  end
  pool.samples, pool.seconds, pool.decided = {}, 0, core.clock()
end

--- Starts a pool in the order that an earlier run chose for this kernel, which then needs no more attention.
---@param pool Pool
---@param sample Sample
local function recall(pool, sample)
  local text = not recording and not pool.samples[sample.specialisation] and core.order_record(sample)
  if not text or text == "auto" or not order.parse(text) then return end
  if not pool.decided then
    move_pool(pool, text)
    pool.samples, pool.seconds, pool.decided = {}, 0, core.clock()
  end
  if text == pool.order then core.ignore(sample) end
end

--- Processes that each chose an order would come to differ in their sums, so in an MPI job no field is automatic.
---@param sample Sample
---@return table<Pool, true>
local function pools_of(sample)
  local pools = {}
  if select(2, core.team()) > 1 then return pools end
  for _, value in ipairs(sample.inputs) do
    local pool = pool_of_field[core.storage(value)]
    if pool then pools[pool] = true end
  end
  return pools
end

---@param samples table<userdata, Sample>
---@param sample Sample
---@param seconds number
---@return Sample # with the totals for all calls like it
local function count_call(samples, sample, seconds)
  local earlier = samples[sample.specialisation] or { seconds = 0, calls = 0, first = heard }
  heard = heard + 1
  samples[sample.specialisation] = {
    specialisation = sample.specialisation,
    inputs = sample.inputs,
    seconds = earlier.seconds + seconds,
    calls = earlier.calls + 1,
    first = earlier.first,
  }
  return samples[sample.specialisation]
end

---@param pool Pool
---@return boolean
local function is_due(pool)
  return pool.seconds >= PATIENCE and (not pool.decided or pool.seconds > MAJOR_SHARE * (core.clock() - pool.decided))
end

--- Stands in for a kernel call, until core.ignore is told of one like it.
---@param kernel Kernel
---@param ... any
---@return any ...
function tuning.hear(kernel, ...)
  local sample = assert(core.sample(kernel, ...))
  local pools = pools_of(sample)
  if not recording and not next(pools) then core.ignore(sample) end
  for pool in pairs(pools) do
    recall(pool, sample)
    if is_due(pool) and not recording then decide(pool) end
  end

  local start = core.clock() - core.compile_seconds()
  local results = table.pack(core.call_unheard(kernel, ...))
  local seconds = math.max(core.clock() - core.compile_seconds() - start, 0)
  if recording then count_call(recording, sample, seconds) end
  for pool in pairs(pools) do
    pool.seconds = pool.seconds + seconds
    local calls = count_call(pool.samples, sample, seconds).calls
    if pool.decided and not recording and calls >= MOST_CALLS_HEARD then core.ignore(sample) end
  end
  return table.unpack(results, 1, results.n)
end

--- The order that a new automatic field of the grid should have.
---@param grid table # anything that stands for it
---@return string?
function tuning.order_of(grid) return pool_of_grid[grid] and pool_of_grid[grid].order end

---@param grid table
---@param view View
function tuning.make_automatic(grid, view)
  local field = core.storage(view)
  if not field or core.setting "WEFT_TUNE" == "off" then return end
  local pool = pool_of_grid[grid]
  if not pool then
    pool = { fields = setmetatable({}, WEAK_KEYS), samples = {}, seconds = 0 }
    pool_of_grid[grid] = pool
    core.listen()
  end
  pool.fields[field], pool_of_field[field], view_of_field[field] = true, pool, view
end

-- ---- Whole steps

---@param step function
---@return Sample[] all
---@return Sample[] major
local function record(step)
  if recording then core.raise "weft.tune cannot be called from the function that it tunes" end
  recording = {}
  core.listen()
  local samples = recording
  local succeeded, problem = pcall(step)
  recording = nil
  if not succeeded then error(problem, 0) end
  local all, is_split = listed(samples), false
  for _, sample in ipairs(all) do is_split = is_split or core.is_split(sample) end
  for _, sample in ipairs(is_split and all or {}) do sample.seconds = core.leaders(sample.seconds) end
  return all, major(all)
end

---@param samples Sample[]
---@param text string
local function move_fields(samples, text)
  for _, sample in ipairs(samples) do
    for _, value in ipairs(sample.inputs) do
      local field = core.storage(value)
      local pool = pool_of_field[field]
      if pool then pool.order, pool.decided = text, core.clock() end
      if field and type(value) == "userdata" and value.order ~= "" then value:reorder(text) end
    end
  end
end

--- Calls `step` once, then finds the best order for the fields that it used, and the best schedule for each kernel.
---@param step function
---@param given { seconds: number?, reorder: boolean? }?
---@return table trials # of the orders
function tuning.step(step, given)
  if type(step) ~= "function" then core.raise("weft.tune takes a function, not " .. core.describe(step)) end
  local chosen = options.check(given, { seconds = RULES.seconds, reorder = options.boolean })
  local all, samples = record(step)
  local deadline = core.clock() + (chosen.seconds or (2 * USUAL_SECONDS))

  local trials = rank_orders(samples, function() return true end, (deadline - core.clock()) / 2)
  if trials[1] and trials[1].time < WORTH_MOVING and chosen.reorder ~= false then move_fields(all, trials[1].order) end
  local left = 0
  for _, sample in ipairs(samples) do left = left + sample.seconds end
  for _, sample in ipairs(samples) do
    if trials[1] then core.order_record(sample, trials[1].order) end
    core.tune_schedule(sample, math.max(deadline - core.clock(), 0) * sample.seconds / math.max(left, 1e-9))
    left = left - sample.seconds
  end
  return printable(trials, "order")
end

return tuning
