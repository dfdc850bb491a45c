-- The command line of bench/run.
local M = {}

M.usage = [[
usage: bench/run [OPTION...] [CASE...]

Times weft beside its peers, checks that all give the same result, and prints a table.
With no CASE it runs them all, and `latency`. LIST is separated by commas.

  --device NAME     cpu (default) or cuda
  --size LIST       small (in cache), large, or extents and steps such as 300x200x100/12   [small,large]
  --type LIST       f64, f32                                                   [those of each case]
  --order LIST      such as xyz,zxy or qxy: fastest first                      [those of each case]
  --peer LIST       openmp, fastmath, cuda, numba, halide, devito, pystencils, torch, jax;
                    or plain (OpenMP or CUDA), or none                         [all that suit; torch and jax on a GPU]
  --schedule KNOBS  also time weft with these, such as depth=4,tile_y=16. It can be repeated,
                    and depth=2/4/8,rows=1/2 tries all six combinations
  --tune            also time each case's own short list of schedules, at the large size
  --no-weft         time the peers alone
  --busy            for a CPU that others are using: one thread, timed by its own clock
  --seconds S       repeat each measurement for this long, and at least twice  [0.1]
  --save FILE       where the results go, for bench/report                     [build/bench/results.tsv]
  --build ARCH      only compile the CUDA peer, say for sm_90, to be copied to a GPU host with build/
  --list            describe the cases

WEFT_BUILD_DIR names the build [build], WEFT the command [build/weft], and PYTHON the interpreter that has the
Python peers [python3].
]]

---@class bench.Options
---@field cases string[]
---@field device string
---@field size string[]
---@field type? string[]
---@field order? string[]
---@field peer? string[]
---@field schedules string[]
---@field seconds number
---@field save? string
---@field build? string
---@field tune? boolean
---@field busy? boolean
---@field no_weft? boolean
---@field list? boolean
---@field help? boolean

---@param text string
---@param separator string
---@return string[]
function M.split(text, separator)
  local parts = {}
  for part in text:gmatch("[^" .. separator .. "]+") do parts[#parts + 1] = part end
  return parts
end

---Every combination that a text such as "depth=2/4,rows=1/2" stands for.
---@param text string
---@return string[]
function M.schedules(text)
  local combinations = { "" }
  for _, knob in ipairs(M.split(text, ",")) do
    local name, values = knob:match "^([%a_]+)=([-%d/]+)$"
    if not name then error(("%q is not a knob such as depth=4"):format(knob), 0) end
    local longer = {}
    for _, before in ipairs(combinations) do
      for _, value in ipairs(M.split(values, "/")) do
        longer[#longer + 1] = (before == "" and "" or before .. ",") .. name .. "=" .. value
      end
    end
    combinations = longer
  end
  return combinations
end

local KINDS = {
  size = "list",
  type = "list",
  order = "list",
  peer = "list",
  device = "text",
  save = "text",
  build = "text",
  seconds = "number",
  schedule = "schedule",
  tune = "flag",
  busy = "flag",
  no_weft = "flag",
  list = "flag",
  help = "flag",
}

---@param words string[]
---@return bench.Options
function M.parse(words)
  local options = { cases = {}, device = "cpu", size = { "small", "large" }, schedules = {}, seconds = 0.1 }
  local at = 0
  local function take()
    at = at + 1
    return words[at] or error(words[at - 1] .. " needs a value", 0)
  end
  while at < #words do
    local word = take()
    local name = word:match "^%-%-(.*)"
    name = name and name:gsub("-", "_")
    local kind = KINDS[name]
    if not name then
      table.insert(options.cases, word)
    elseif kind == "flag" then
      options[name] = true
    elseif kind == "text" then
      options[name] = take()
    elseif kind == "list" then
      options[name] = M.split(take(), ",")
    elseif kind == "number" then
      options[name] = tonumber(take()) or error(word .. " needs a number", 0)
    elseif kind == "schedule" then
      for _, schedule in ipairs(M.schedules(take())) do table.insert(options.schedules, schedule) end
    else
      error("unknown option " .. word, 0)
    end
  end
  return options
end

return M
