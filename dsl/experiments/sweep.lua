-- Runs one experiment in every combination of some choices, checks that the results agree, and ranks the times.
local core = require "weft.core"
local grid = require "weft.fields.grid"
local options = require "weft.options"
local report = require "weft.experiments.report"

---@class Trial
---@field device string?
---@field order string?
---@field type string?
---@field threads integer?
---@field size any # means what the experiment makes of it
---@field seconds number? # in kernels, in the quickest run
---@field median number?
---@field slowest number?
---@field problem string? # why its time does not count

local sweep = {}

local MOST_DIMENSIONS = 5
-- How far two runs may drift apart through rounding, as a share of the sum of all sizes.
local TOLERANCE, F32_TOLERANCE = 1e-7, 1e-3

--- A list of values that each pass a rule, or one such value.
---@param rule Rule
---@return Rule
local function some(rule)
  return function(given)
    local values = {}
    for n, value in ipairs(type(given) == "table" and given or { given }) do
      local kept, expected = rule(value)
      if kept == nil then return nil, expected .. ", or a list of such", value end
      values[n] = kept
    end
    return values[1] ~= nil and values or nil, "a list that is not empty"
  end
end

---@type Rule
local function text(value) return type(value) == "string" and value or nil, "a string" end

---@type Rule
local function count(value)
  return type(value) == "number" and value >= 1 and value <= 4096 and math.tointeger(value) or nil,
    "a whole number from 1 to 4096"
end

---@type table<string|integer, Rule>
local RULES = {
  function(value) return type(value) == "function" and value or nil, "a function" end,
  device = some(function(name)
    if name == "reference" then return nil, "a device that compiles" end
    return options.device(name)
  end),
  order = some(function(order) return (order == "all" or grid.axes_in_order({}, order)) and order end),
  type = some(options.one_of("f64", "f32")),
  threads = some(count),
  size = some(function(value) return value end),
  repeats = count,
  csv = text,
  svg = text,
  quiet = options.boolean,
}

-- Running

--- Calls the experiment with the trial's choices as the defaults.
---@param body function
---@param trial Trial
---@param sums table? # to take sums in
---@param note function? # to be told the dimensions of each field
---@return Measurement? measurement
---@return any problem
local function run_once(body, trial, sums, note)
  local measurement = { seconds = 0, sums = sums }
  core.measure(measurement)
  local device, order, threads = core.setting "WEFT_DEVICE", core.setting "WEFT_ORDER", core.swap_threads(trial.threads)
  core.override("WEFT_DEVICE", trial.device or device)
  core.override("WEFT_ORDER", trial.order or order)
  grid.trial = { type = trial.type, note = note or function() end }
  math.randomseed(1)

  local succeeded, problem = pcall(body, report.choices_of(trial))

  grid.trial = nil
  core.override("WEFT_DEVICE", device)
  core.override("WEFT_ORDER", order)
  core.swap_threads(threads)
  core.measure(nil)
  return succeeded and measurement or nil, problem
end

---@param sums table<string, Sums>
---@param expected table<string, Sums>
---@return string? # the first kernel that computed something else
local function first_difference(sums, expected)
  for _, kernel in ipairs(options.sorted_keys(expected)) do
    local a, b = sums[kernel], expected[kernel]
    if not a then return kernel end
    local tolerance = (a.narrow or 0) + (b.narrow or 0) > 0 and F32_TOLERANCE or TOLERANCE
    if math.abs(a.weighted - b.weighted) > tolerance * b.absolute then return kernel end
  end
end

--- The first run warms up and is checked against the first good trial of the same size. The rest are timed.
---@param experiment table
---@param trial Trial
---@param baselines table<any, table<string, Sums>> # by size
local function run_trial(experiment, trial, baselines)
  local times, sums = {}, {}
  for run = 0, experiment.repeats do
    local measurement, problem = run_once(experiment[1], trial, run == 0 and sums or nil)
    if not measurement then
      trial.problem = "failed: " .. tostring(problem):match "[^\n]*"
      return
    end
    if run > 0 then times[run] = measurement.seconds end
  end
  table.sort(times)
  trial.seconds, trial.slowest = times[1], times[#times]
  trial.median = (times[(#times + 1) // 2] + times[#times // 2 + 1]) / 2

  local size = trial.size or baselines
  baselines[size] = baselines[size] or sums
  local kernel = first_difference(sums, baselines[size])
  if kernel then trial.problem = ("kernel '%s' computes other values than in the first trial"):format(kernel) end
  if trial.seconds == 0 then trial.problem = "no compiled kernel was called" end
end

-- The combinations

---@param names string[]
---@param from integer
---@param visit fun(order: string)
local function permute(names, from, visit)
  if from >= #names then return visit(table.concat(names, " ")) end
  for n = from, #names do
    table.insert(names, from, table.remove(names, n))
    permute(names, from + 1, visit)
    table.insert(names, n, table.remove(names, from))
  end
end

--- Runs the experiment once to see its fields, and gives one order for each distinct way to store them.
---@param experiment table
---@return string[]
local function all_orders(experiment)
  local shapes, names, seen = {}, {}, {}
  local function note(dimensions)
    local named = {}
    for _, name in ipairs(dimensions) do named[#named + 1] = name or nil end
    if #named < 2 then return end
    shapes[table.concat(named, " ")] = named
    for _, name in ipairs(named) do
      if not seen[name] then seen[name], names[#names + 1] = true, name end
    end
  end
  local first = { device = (experiment.device or {})[1], size = (experiment.size or {})[1] }
  local measurement, problem = run_once(experiment[1], first, nil, note)
  if not measurement then error(problem, 0) end
  if #names > MOST_DIMENSIONS then
    core.raise(("the %d dimensions %s have too many orders; list some"):format(#names, table.concat(names, ", ")))
  end

  local orders, layouts = {}, {}
  permute(names, 1, function(order)
    local layout = ""
    for _, key in ipairs(options.sorted_keys(shapes)) do
      layout = layout .. table.concat(grid.axes_in_order(shapes[key], order))
    end
    if not layouts[layout] then layouts[layout], orders[#orders + 1] = true, order end
  end)
  return orders
end

---@param experiment table
---@return Trial[]
local function combinations(experiment)
  local trials = { {} }
  for _, choice in ipairs(report.CHOICES) do
    local longer = {}
    for _, trial in ipairs(trials) do
      -- Threads mean nothing to a GPU.
      local values = (choice ~= "threads" or (trial.device or "cpu") == "cpu") and experiment[choice]
      if not values then longer[#longer + 1] = trial end
      for _, value in ipairs(values or {}) do
        longer[#longer + 1] = report.choices_of(trial)
        longer[#longer][choice] = value
      end
    end
    trials = longer
  end
  return trials
end

--- Within each size, the good trials come first, the quickest of them first.
---@param trials Trial[]
local function rank(trials)
  local position, group = {}, {}
  for n, trial in ipairs(trials) do
    position[trial], group[trial.size or trials] = n, group[trial.size or trials] or n
  end
  table.sort(trials, function(a, b)
    if a.size ~= b.size then return group[a.size] < group[b.size] end
    local first, second = not a.problem and a.seconds or math.huge, not b.problem and b.seconds or math.huge
    return first < second or first == second and position[a] < position[b]
  end)
end

---@param path string
---@param content string
local function write_file(path, content)
  local file, problem = io.open(path, "w")
  if not file then return core.raise("cannot write " .. problem) end
  if not (file:write(content) and file:close()) then core.raise("cannot write all of " .. path) end
end

---@param given table # the options, and the experiment as a function of the choices
---@return Trial[] # ranked
function sweep.run(given)
  local experiment = options.check(given, RULES, { repeats = 3 })
  if not experiment[1] then core.raise "a sweep needs a function to run, as in weft.sweep { order = \"all\", run }" end
  if experiment.order and experiment.order[1] == "all" then experiment.order = all_orders(experiment) end

  local trials, baselines = combinations(experiment), {}
  for n, trial in ipairs(trials) do
    if not experiment.quiet then report.show_progress(("%d of %d: %s"):format(n, #trials, report.label(trial))) end
    run_trial(experiment, trial, baselines)
  end
  rank(trials)
  if not experiment.quiet then
    report.show_progress ""
    io.stdout:write(report.table(trials))
  end
  if experiment.csv then write_file(experiment.csv, report.csv(trials)) end
  if experiment.svg then write_file(experiment.svg, report.svg(trials)) end
  return trials
end

-- For the command

---@param list string? # with commas between its items
---@param convert (fun(item: string): any)?
---@return any[]?
local function split(list, convert)
  if not list then return nil end
  local items = {}
  for item in list:gmatch "%s*([^,]*[^,%s])" do items[#items + 1] = convert and convert(item) or item end
  return items
end

--- Runs a script with its own globals, no output, and an os.exit that ends only the script.
---@param script function # a main chunk
---@param ... string
local function run_script(script, ...)
  local exit = {}
  local function leave(status)
    if status == nil or status == true or status == 0 then error(exit) end
    error(("the script exits with %s"):format(status), 0)
  end
  local function ignore() end
  local sink <close> = assert(io.open("/dev/null", "w"))
  local globals = setmetatable({
    print = ignore,
    io = setmetatable({ write = function() return sink end, stdout = sink }, { __index = io }),
    os = setmetatable({ exit = leave }, { __index = os }),
  }, { __index = _G })
  globals._G = globals
  debug.setupvalue(script, 1, globals)
  local succeeded, problem = pcall(script, ...)
  if not succeeded and problem ~= exit then error(problem, 0) end
end

---@param flags table<string, string> # as given on the command line
---@param script function
---@param ... string # the script's arguments
---@return boolean # whether every trial was good
function sweep.command(flags, script, ...)
  local arguments = { ... }
  local trials = sweep.run {
    order = split(flags.order), device = split(flags.device), type = split(flags.type),
    threads = split(flags.threads, tonumber), repeats = tonumber(flags.repeats) or flags.repeats,
    csv = flags.csv, svg = flags.svg,
    function() run_script(script, table.unpack(arguments)) end,
  }
  for _, trial in ipairs(trials) do
    if trial.problem then return false end
  end
  return true
end

return sweep
