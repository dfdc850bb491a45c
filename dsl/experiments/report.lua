-- The results of a sweep as a table for the terminal, as CSV and as a bar chart.
local core = require "weft.core"

local report = {}

--- What a sweep can vary, the most slowly varying first.
report.CHOICES = { "size", "device", "type", "threads", "order" }

---@param trial Trial
---@return Trial # a new one, with the same choices
function report.choices_of(trial)
  local copy = {}
  for _, choice in ipairs(report.CHOICES) do copy[choice] = trial[choice] end
  return copy
end

---@param trial Trial
---@return string
function report.label(trial)
  local words = {}
  for _, choice in ipairs(report.CHOICES) do
    local value = trial[choice]
    local pattern = choice == "size" and "size %s" or choice == "threads" and "%s thread" .. (value == 1 and "" or "s")
    if value and value ~= "" then words[#words + 1] = (pattern or "%s"):format(value) end
  end
  return words[1] and table.concat(words, ", ") or "the defaults"
end

---@param line string # replaces the last, on a terminal
function report.show_progress(line)
  if core.has_terminal() then io.stderr:write("\r\27[K", line) end
end

--- The choices that some trial makes.
---@param trials Trial[]
---@return string[]
local function columns_of(trials)
  local columns = {}
  for _, choice in ipairs(report.CHOICES) do
    for _, trial in ipairs(trials) do
      if trial[choice] and columns[#columns] ~= choice then columns[#columns + 1] = choice end
    end
  end
  return columns
end

--- Each good trial's time, as a multiple of the best of its size.
---@param trials Trial[] # ranked
---@return table<Trial, number>
local function slowdowns(trials)
  local ratios, best = {}, trials[1]
  for _, trial in ipairs(trials) do
    if trial.size ~= best.size then best = trial end
    if not trial.problem then ratios[trial] = trial.seconds / best.seconds end
  end
  return ratios
end

--- With a decimal point, whatever the locale.
---@param format string
---@param number number
---@return string
local function plain(format, number) return (format:format(number):gsub(",", ".")) end

---@param seconds number
---@return string
local function duration(seconds)
  if seconds >= 1 then return plain("%.2f s", seconds) end
  return seconds >= 1e-3 and plain("%.2f ms", seconds * 1e3) or plain("%.1f us", seconds * 1e6)
end

---@param trials Trial[]
---@return string
function report.table(trials)
  local columns, ratios = columns_of(trials), slowdowns(trials)
  local rows = { table.move({ "time", "spread", "vs best" }, 1, 3, #columns + 1, { table.unpack(columns) }) }
  for n, trial in ipairs(trials) do
    local row = {}
    for k, choice in ipairs(columns) do row[k] = tostring(trial[choice] or "-") end
    if ratios[trial] then
      row[#row + 1] = duration(trial.seconds)
      row[#row + 1] = plain("+%.0f%%", 100 * (trial.slowest / trial.seconds - 1))
      row[#row + 1] = plain("%.2fx", ratios[trial])
    end
    rows[n + 1] = row
  end

  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for k, cell in ipairs(row) do widths[k] = math.max(widths[k] or 0, #cell) end
  end
  for n, row in ipairs(rows) do
    for k, cell in ipairs(row) do
      local padding = (" "):rep(widths[k] - #cell)
      row[k] = k <= #columns and cell .. padding or padding .. cell
    end
    row[#row + 1] = n > 1 and trials[n - 1].problem or nil
    lines[n] = table.concat(row, "  ") .. "\n"
  end
  return table.concat(lines)
end

--- A spreadsheet would take text that starts with a sign for a formula.
---@param value any
---@return string
local function csv_cell(value)
  if math.type(value) then return plain(math.type(value) == "float" and "%.6g" or "%d", value) end
  local text = tostring(value or ""):gsub("^[=+@\t\r-]", "'%0")
  return text:find '[",\r\n]' and '"' .. text:gsub('"', '""') .. '"' or text
end

---@param trials Trial[]
---@return string
function report.csv(trials)
  local columns = columns_of(trials)
  table.move({ "seconds", "median", "slowest", "problem" }, 1, 4, #columns + 1, columns)
  local lines = { table.concat(columns, ",") }
  for n, trial in ipairs(trials) do
    local cells = {}
    for k, column in ipairs(columns) do cells[k] = csv_cell(trial[column]) end
    lines[n + 1] = table.concat(cells, ",")
  end
  return table.concat(lines, "\n") .. "\n"
end

---@param text string
---@return string
local function xml_text(text)
  local clean = text:gsub(utf8.len(text) and "%c" or "[%c\128-\255]", " ")
  return (clean:gsub("[<>&]", { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;" }))
end

--- A bar per trial, with a whisker to its slowest run. Each size has its own scale.
---@param trials Trial[]
---@return string
function report.svg(trials)
  local ROW, TOP, BARS, NOTES, LETTER = 24, 44, 420, 150, 7
  local ratios, longest, left, right = slowdowns(trials), {}, 0, BARS + NOTES
  for _, trial in ipairs(trials) do
    left = math.max(left, LETTER * #report.label(trial) + 24)
    right = math.max(right, LETTER * #(trial.problem or "") + 12)
    if ratios[trial] then longest[trial.size or 0] = math.max(longest[trial.size or 0] or 0, trial.slowest) end
  end

  local width, height = left + right, TOP + ROW * #trials + 12
  local parts = {}
  local function add(format, ...) parts[#parts + 1] = format:format(...) end
  add('<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">',
    width, height)
  add '<rect width="100%%" height="100%%" fill="white"/>'
  add('<text x="12" y="24"><tspan font-weight="bold">Time in kernels.</tspan> %s</text>',
    "Bars show the quickest run, and whiskers the slowest.")
  for n, trial in ipairs(trials) do
    local y = TOP + ROW * (n - 1)
    add('<text x="%d" y="%d" text-anchor="end">%s</text>', left - 8, y + 14, xml_text(report.label(trial)))
    if ratios[trial] then
      local scale = BARS / longest[trial.size or 0]
      local bar, whisker = math.ceil(scale * trial.seconds), math.ceil(scale * trial.slowest)
      add('<rect x="%d" y="%d" width="%d" height="18" fill="%s"/>', left, y, bar,
        ratios[trial] == 1 and "#1f6fb4" or "#9dbfdf")
      add('<path d="M%d %dH%dm0 -4v8" stroke="#444" fill="none"/>', left + bar, y + 9, left + whisker)
      add('<text x="%d" y="%d">%s, %s</text>', left + whisker + 8, y + 14, duration(trial.seconds),
        plain("%.2fx", ratios[trial]))
    else
      add('<text x="%d" y="%d" fill="#b42318">%s</text>', left, y + 14, xml_text(trial.problem))
    end
  end
  return table.concat(parts, "\n") .. "\n</svg>\n"
end

return report
