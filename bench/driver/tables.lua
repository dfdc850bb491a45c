-- Results as Markdown tables, padded so that they read in a terminal too, a row at a time.
local jobs = require "driver.jobs"
local results = require "driver.results"

local M = {}

---@class bench.Table
---@field columns { title: string, width: integer, cell: fun(row: bench.Row, standings: bench.Standings): string? }[]
local Table = {}
Table.__index = Table

---A negative width aligns to the left.
function Table:add(title, width, cell)
  width = width < 0 and math.min(width, - #title) or math.max(width, #title)
  table.insert(self.columns, { title = title, width = width, cell = cell })
end

function Table:line(text_of)
  local cells = {}
  for n, column in ipairs(self.columns) do
    local text = text_of(column) or ""
    local padding = (" "):rep(math.abs(column.width) - utf8.len(text))
    cells[n] = column.width < 0 and text .. padding or padding .. text
  end
  return "| " .. table.concat(cells, " | ") .. " |"
end

---@return string
function Table:header()
  local function rule(column) return ("-"):rep(math.abs(column.width) - 1) .. (column.width < 0 and "-" or ":") end
  return self:line(function(column) return column.title end) .. "\n" .. self:line(rule)
end

---@param row bench.Row
---@return string
function Table:row(row)
  local standings = results.standings(row)
  return self:line(function(column) return column.cell(row, standings) end)
end

---Rows of ready text. Columns hold figures, but for the first and those that `words` lists.
---@param titles string[]
---@param rows string[][]
---@param words? table<integer, boolean>
---@return string
function M.markdown(titles, rows, words)
  local layout = setmetatable({ columns = {} }, Table)
  for n, title in ipairs(titles) do
    local width = math.max(3, utf8.len(title))
    for _, row in ipairs(rows) do width = math.max(width, utf8.len(row[n] or "")) end
    layout.columns[n] = { title = title, width = (n == 1 or words and words[n]) and -width or width, number = n }
  end
  local lines = { layout:header() }
  for _, row in ipairs(rows) do lines[#lines + 1] = layout:line(function(column) return row[column.number] end) end
  return table.concat(lines, "\n")
end

---Three significant digits, or more before the point.
---@param value number
---@return string
function M.figure(value)
  local decimals = math.max(0, 2 - math.floor(math.log(value, 10)))
  return ("%." .. decimals .. "f"):format(value)
end

---In 10^9 updates a second.
---@param row bench.Row
---@param timing? bench.Timing
---@return string?
function M.rate(row, timing)
  return timing and (timing.seconds and M.figure(row.updates / timing.seconds / 1e9) or "FAILED")
end

local function ratio(timing, other)
  local speedup = results.speedup(timing, other)
  return speedup and ("%.2fx"):format(speedup)
end

---@param row bench.Row
---@return string
function M.label(row) return row.case .. " " .. row.type .. (row.order == "-" and "" or " " .. row.order) end

---@param peers string[]
---@param tuned boolean whether any row has schedules besides the default
---@param bandwidth? number
---@return bench.Table
function M.speeds(peers, tuned, bandwidth)
  local t = setmetatable({ columns = {} }, Table)
  t:add("case", -17, M.label)
  t:add("size", -12, function(row) return row.extents end)
  for _, name in ipairs { "weft", table.unpack(peers) } do
    t:add(name, 7, function(row, standings) return M.rate(row, standings.by[name]) end)
  end
  t:add("ratio", 6, function(_, standings) return ratio(standings.by.weft, standings.rival) end)
  if bandwidth then
    t:add("roofline", 5, function(row, standings)
      local seconds = row.bytes > 0 and row.size ~= "small" and standings.by.weft and standings.by.weft.seconds
      return seconds and ("%.0f%%"):format(100 * row.updates * row.bytes / seconds / bandwidth)
    end)
  end
  if tuned then
    t:add("best", 7, function(row, standings) return M.rate(row, standings.best) end)
    t:add("ratio", 6, function(_, standings) return ratio(standings.best, standings.rival) end)
    t:add("schedule", -8, function(_, standings) return standings.best and standings.best.setting end)
  end
  return t
end

local function duration(row, timing)
  if not (timing and timing.seconds) then return timing and "FAILED" end
  local seconds = timing.seconds / row.updates
  return seconds < 1e-3 and M.figure(seconds * 1e6) .. " µs" or M.figure(seconds * 1e3) .. " ms"
end

---@return bench.Table
function M.latencies()
  local t = setmetatable({ columns = {} }, Table)
  t:add("latency", -52, function(row) return row.case end)
  t:add("weft", 9, function(row, standings) return duration(row, standings.by.weft) end)
  t:add("plain", 9, function(row, standings) return duration(row, standings.rival) end)
  return t
end

---The geometric mean of the headline cases beyond cache, and the worst ratio of any row.
---@param rows bench.Row[]
---@return string?
function M.summary(rows)
  local count, default_logs, best_logs, worst, worst_row = 0, 0, 0, math.huge, nil
  for _, row in ipairs(rows) do
    local standings = results.standings(row)
    local speedup = row.size ~= "latency" and results.speedup(standings.by.weft, standings.rival)
    if speedup and speedup < worst then worst, worst_row = speedup, row end
    if speedup and row.size == "large" and jobs.case(row.case).headline then
      count, default_logs = count + 1, default_logs + math.log(speedup)
      best_logs = best_logs + math.log(results.speedup(standings.best, standings.rival) or speedup)
    end
  end
  if not worst_row then return nil end
  local lowest = ("The lowest ratio is %.2fx, for %s at %s."):format(worst, M.label(worst_row), worst_row.extents)
  if count == 0 then return lowest end
  local tuned = best_logs > default_logs and (", or %.2fx with the best schedules"):format(math.exp(best_logs / count))
  return ("Over %d headline rows beyond cache, the geometric mean is %.2fx the fastest peer%s.\n%s")
    :format(count, math.exp(default_logs / count), tuned or "", lowest)
end

return M
