-- The benchmark as a check: on odd little grids, every case must agree with its plain C version.
local t = require "harness"

local scratch <close> = t.scratch()
local saved = scratch.path .. "/results.tsv"

t.test("every case agrees with plain C", function()
  local words = { "bench/run", "--size", "21x13x11/2", "--type", "f64", "--order", "xyz", "--peer", "plain" }
  for _, word in ipairs { "--seconds", 0, "--save", saved } do table.insert(words, word) end
  local cases = {}
  for name in t.output_of { "bench/run", "--list" }:gmatch "(%w+) [^\n]*" do
    if name ~= "latency" then cases[#cases + 1], words[#words + 1] = name, name end
  end
  t.output_of(words)

  local results = dofile "bench/driver/results.lua"
  local rows = results.load(saved).rows
  t.equal(#rows, #cases)
  for n, row in ipairs(rows) do
    local standings = results.standings(row)
    t.equal({ row.case, standings.best.contestant, standings.rival.contestant }, { cases[n], "weft", "openmp" })
  end
end)

t.test("a contestant with another answer fails the run", function()
  local liar = scratch.path .. "/liar"
  assert(io.open(liar, "w")):write "#!/bin/sh\nwhile read -r _; do echo 'ok 3.15 in 1 -'; done\n":close()
  t.output_of { "chmod", "+x", liar }
  local passed, output = t.execute {
    "env", "WEFT=" .. liar, "bench/run", "pi", "--size", "1000", "--peer", "plain", "--seconds", 0, "--save", saved,
  }
  t.equal(passed, false)
  assert(output:find("FAILED pi f64, weft: result 1 has the fingerprint 3.15", 1, true), output)
end)

t.test("features agree with their plain loops, from every interface", function()
  local output = t.output_of { t.build .. "/weft", "run", "bench/wide/run.lua", "a call on", "face", "reading cells" }
  local ratios = { ["a call on 4 x 4 cells"] = 2, ["copy of a face"] = 4, ["reading cells from Lua"] = 1 }
  for name, least in pairs(ratios) do
    local figures = assert(output:match("| " .. name .. " +(|[^\n]*)"), output)
    assert(select(2, figures:gsub("[%d.]+", "")) > least, output)
  end
end)
