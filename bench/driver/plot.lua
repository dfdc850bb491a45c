-- The plot of docs/performance.md: for each machine, a bar from 1x to weft's speed over the fastest peer's.
local results = require "driver.results"
local tables = require "driver.tables"

local LABELS, PANEL, GAP, ROW, TOP = 130, 230, 26, 19, 74
local LOWEST, HIGHEST = 0.5, 16 -- ratios at the ends of the logarithmic axis
local WIN, LOSS, INK, RULE = "#2a6fb0", "#c2452d", "#222222", "#dddddd"
local FONT = 'font-family="sans-serif" font-size="12"'

local function text(x, y, anchor, words, style)
  local escaped = words:gsub("[&<>]", { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" })
  return ('<text x="%.1f" y="%.1f" text-anchor="%s" %s>%s</text>'):format(x, y, anchor, style or "", escaped)
end

local function line(x, top, bottom, colour)
  return ('<path d="M%.1f %.1fV%.1f" stroke="%s"/>'):format(x, top, bottom, colour)
end

local function position(left, ratio)
  return left + (PANEL - 30) * math.log(math.min(math.max(ratio, LOWEST), HIGHEST) / LOWEST, HIGHEST / LOWEST)
end

local function bar(out, left, y, standings)
  local ratio = results.speedup(standings.by.weft, standings.rival)
  if not ratio then return end
  local best = results.speedup(standings.best, standings.rival)
  local one, tip, best_tip = position(left, 1), position(left, ratio), position(left, best)
  local rectangle = '<rect x="%.1f" y="%.1f" width="%.1f" height="12" fill="%s" opacity="%g"/>'
  if best_tip > math.max(one, tip) then out[#out + 1] = rectangle:format(one, y - 10, best_tip - one, WIN, 0.3) end
  out[#out + 1] = rectangle:format(math.min(one, tip), y - 10, math.abs(tip - one), ratio < 1 and LOSS or WIN, 1)
  out[#out + 1] = text(math.max(one, best_tip) + 4, y, "start", ("%.1f"):format(ratio), 'font-size="11"')
end

local function panel(out, left, machine, places, bottom)
  local name = machine.hardware:gsub("%(%u+%)", "")
  out[#out + 1] = text(left, TOP - 22, "start", name, 'font-weight="bold" font-size="11"')
  for power = math.log(LOWEST, 2), math.log(HIGHEST, 2) do
    local x = position(left, 2 ^ power)
    out[#out + 1] = line(x, TOP - 14, bottom, power == 0 and INK or RULE)
    out[#out + 1] = text(x, bottom + 15, "middle", ("%gx"):format(2 ^ power))
  end
  for _, row in ipairs(machine.rows) do
    local y = row.size == "large" and places[tables.label(row)]
    if y then bar(out, left, y, results.standings(row)) end
  end
end

---@param machines bench.Results[]
---@param is_plotted fun(row: bench.Row): boolean
---@return string svg
return function(machines, is_plotted)
  local out, places, y = {}, {}, TOP
  for _, machine in ipairs(machines) do
    for _, row in ipairs(machine.rows) do
      local label = tables.label(row)
      if row.size == "large" and is_plotted(row) and not places[label] then
        out[#out + 1] = text(LABELS - 12, y, "end", label)
        places[label], y = y, y + ROW
      end
    end
  end
  for n, machine in ipairs(machines) do panel(out, LABELS + (n - 1) * (PANEL + GAP), machine, places, y - 10) end
  local title = "Speed over the fastest peer, far beyond cache. A pale bar is the best schedule tried."
  return table.concat({
    ('<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" %s fill="%s">')
      :format(math.max(600, LABELS + #machines * (PANEL + GAP)), y + 20, FONT, INK),
    '<rect width="100%" height="100%" fill="white"/>',
    text(12, 22, "start", title, 'font-size="13"'),
    table.concat(out, "\n"),
    "</svg>\n",
  }, "\n")
end
