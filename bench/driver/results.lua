-- Results, and the file of tab-separated lines that keeps them: facts about the run, a header, then one line for
-- each timing.
local M = {}

---@class bench.Timing
---@field contestant string
---@field setting string weft's schedule or a peer's best setting; "-" is the default
---@field seconds? number of the best run; absent after a failure

---@class bench.Row
---@field case string
---@field type string
---@field order string
---@field size string "small", "large", "given" or "latency"
---@field extents string
---@field updates number in one run; for a latency, the number of calls
---@field bytes number that an update moves, if each step sweeps memory once
---@field timings bench.Timing[]

---@class bench.Results
---@field hardware string
---@field class string
---@field command string
---@field bandwidth? number of a large copy, in bytes read and written a second
---@field rows bench.Row[]

local FACTS = { "hardware", "class", "command", "bandwidth" }
local ROW = { "case", "type", "order", "size", "extents", "updates", "bytes" }
local TIMING = { "contestant", "setting", "seconds" }
local NUMBERS = { bandwidth = true, updates = true, bytes = true, seconds = true }

local function line(record, keys)
  local cells = {}
  for n, key in ipairs(keys) do
    local value = record[key] or ""
    cells[n] = type(value) == "number" and ("%.6g"):format(value) or value:gsub("%c", " ")
  end
  return table.concat(cells, "\t")
end

local function record(cells, keys, offset)
  local values = {}
  for n, key in ipairs(keys) do
    values[key] = cells[offset + n]
    if NUMBERS[key] then values[key] = tonumber(values[key]) end
  end
  return values
end

---@param results bench.Results
---@param path string
function M.save(results, path)
  local file <close> = assert(io.open(path, "w"))
  for _, key in ipairs(FACTS) do file:write("# ", key, "\t", line(results, { key }), "\n") end
  file:write(table.concat(ROW, "\t"), "\t", table.concat(TIMING, "\t"), "\n")
  for _, row in ipairs(results.rows) do
    for _, timing in ipairs(row.timings) do file:write(line(row, ROW), "\t", line(timing, TIMING), "\n") end
  end
end

---@param path string
---@return bench.Results
function M.load(path)
  local results, last = { rows = {} }, nil
  for text in io.lines(path) do
    local cells = {}
    for cell in (text .. "\t"):gmatch "([^\t]*)\t" do cells[#cells + 1] = cell end
    local fact = cells[1]:match "^# (.*)"
    if fact then
      results[fact] = record(cells, { fact }, 1)[fact]
    elseif cells[1] ~= ROW[1] then
      local key = table.concat(cells, "\t", 1, #ROW)
      if key ~= last then table.insert(results.rows, record(cells, ROW, 0)) end
      local row = results.rows[#results.rows]
      row.timings, last = row.timings or {}, key
      table.insert(row.timings, record(cells, TIMING, #ROW))
    end
  end
  return results
end

---@class bench.Standings
---@field by table<string, bench.Timing> each peer's, and weft's with its default schedule
---@field best? bench.Timing weft's, over all schedules
---@field rival? bench.Timing the fastest peer's

---@param row bench.Row
---@return bench.Standings
function M.standings(row)
  local standings = { by = {} }
  for _, timing in ipairs(row.timings) do
    local is_weft = timing.contestant == "weft"
    if not is_weft or timing.setting == "-" then standings.by[timing.contestant] = timing end
    local title = is_weft and "best" or "rival"
    local holder = standings[title]
    if timing.seconds and (not holder or timing.seconds < holder.seconds) then standings[title] = timing end
  end
  return standings
end

---How many times as fast one timing is as another.
---@param timing? bench.Timing
---@param other? bench.Timing
---@return number?
function M.speedup(timing, other)
  return timing and other and timing.seconds and other.seconds and other.seconds / timing.seconds
end

return M
