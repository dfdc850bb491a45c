-- From the catalogue and the options to jobs, one for each row of the table.
local catalogue = require "catalogue"
local parse = require "driver.options"

local M = {}

---@class bench.Job
---@field case bench.Case
---@field type string
---@field order string
---@field size string "small", "large" or "given"
---@field extents integer[]
---@field steps integer
---@field peers string[]
---@field schedules string[] for weft; "-" is the default

local function contains(list, item)
  for _, member in ipairs(list) do
    if member == item then return true end
  end
  return false
end

---@param name string
---@return bench.Case
function M.case(name)
  for _, case in ipairs(catalogue) do
    if case.name == name then return case end
  end
  error(("there is no case %q: see --list"):format(name), 0)
end

---The axes of a field: the name of each, its size, and how many halo cells it has besides.
---@param field bench.Field
---@param extents integer[]
---@return { name: string, size: integer, halo: integer }[]
function M.axes(field, extents)
  local axes = {}
  for name, sign, digits in field[1]:gmatch "(%l)([+=]?)(%d*)" do
    local number = math.tointeger(tonumber(digits) or 0)
    local size = sign == "=" and number or extents[("xyz"):find(name)]
    axes[#axes + 1] = { name = name, size = size, halo = sign == "+" and number or 0 }
  end
  return axes
end

---@param text string such as "300x200/12"
---@return integer[] extents
---@return integer? steps
local function parse_size(text)
  local shape, steps = text:match "^(%d[%dx]*)/?(%d*)$"
  if not shape then error(("%q is not a size: try small, large or 300x200/12"):format(text), 0) end
  local extents = {}
  for n, digits in ipairs(parse.split(shape, "x")) do extents[n] = tonumber(digits) end
  return extents, tonumber(steps)
end

---Given extents are cut or repeated to suit the case, so that "100/4" serves all ranks.
local function sized(case, size, machine)
  local listed = case[size == "small" and "small" or "large"]
  local extents, steps = parse_size(listed[machine.class] or listed)
  if size == "small" or size == "large" then return size, extents, steps end
  local given, given_steps = parse_size(size)
  for axis in ipairs(extents) do extents[axis] = given[axis] or given[#given] end
  steps = given_steps or steps
  if not case.calls and steps % 2 == 1 then error("a time loop needs an even number of steps", 0) end
  return "given", extents, steps
end

local function peers_of(case, options, machine)
  local peers = {}
  for _, peer in ipairs(machine:peers()) do
    local plain = peer == machine.plain
    local wanted = machine.class == "gpu" or peer ~= "torch" and peer ~= "jax"
    if options.peer then wanted = contains(options.peer, peer) or plain and contains(options.peer, "plain") end
    if wanted and (plain or contains(parse.split(case.peers, " "), peer)) then peers[#peers + 1] = peer end
  end
  return peers
end

local function schedules_of(case, size, options, machine)
  if options.no_weft then return {} end
  local schedules = { "-", table.unpack(options.schedules) }
  if options.tune and size == "large" and case.schedules then
    local listed = parse.schedules(case.schedules[machine.class == "gpu" and "gpu" or "cpu"])
    table.move(listed, 1, #listed, #schedules + 1, schedules)
  end
  return schedules
end

---The jobs of one case at one size.
---@param case bench.Case
---@param size string
---@param options bench.Options
---@param machine bench.Machine
---@return bench.Job[]
function M.of(case, size, options, machine)
  local jobs = {}
  local class, extents, steps = sized(case, size, machine)
  for _, type in ipairs(options.type or case.types or { "f64" }) do
    for _, order in ipairs(options.order or case.orders or { "-" }) do
      jobs[#jobs + 1] = {
        case = case,
        type = type,
        order = order,
        size = class,
        extents = extents,
        steps = steps,
        peers = peers_of(case, options, machine),
        schedules = schedules_of(case, class, options, machine),
      }
    end
  end
  return jobs
end

---All of a request but its verb: see worker.lua.
---@param job bench.Job
---@param schedule string? nil for a peer
---@param seconds number
---@return string
function M.request(job, schedule, seconds)
  local order = (schedule or job.case.peers_follow_order) and job.order or "-"
  local n = job.extents
  local words = { job.case.name, job.type, order, schedule or "-", n[1], n[2] or 1, n[3] or 1, job.steps, seconds }
  table.insert(words, #job.case.fields)
  for _, field in ipairs(job.case.fields) do
    local axes = M.axes(field, n)
    for axis = 1, 3 do table.insert(words, axes[axis] and axes[axis].size + axes[axis].halo or 1) end
    table.insert(words, ("%s %s %d %d"):format(field[2], field[3], field.result and 1 or 0, field.margin or 0))
  end
  return table.concat(words, " ")
end

---@param job bench.Job
---@return number
function M.updates(job)
  local cells = 1
  for _, extent in ipairs(job.extents) do cells = cells * extent end
  return (job.case.pairwise and cells * cells or cells) * job.steps
end

return M
