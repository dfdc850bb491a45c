-- usage: tally.lua TESTLOG.json
-- Counts the cases in Meson's log, which has a line for each test program. Meson itself counts only programs.
local passed, failed, skipped = 0, 0, 0

for line in io.lines(arg[1]) do
  local output = line:gsub('\\[\\"]', ""):match('"stdout": "([^"]*)"')
  local result = line:match('"result": "(%u+)"')
  local cases, failures = 0, 0
  for case in output:gsub("\\n", "\n"):gmatch("[^\n]+") do
    if case:find("^not ok ") then
      failures = failures + 1
    elseif case:find("^ok ") then
      cases = cases + 1
      if case:find("# SKIP") then skipped = skipped + 1 else passed = passed + 1 end
    end
  end
  -- A program that crashed, or that reports only by its exit status, is one case.
  if result ~= "OK" and result ~= "SKIP" then
    failed = failed + math.max(failures, 1)
  elseif cases == 0 then
    if result == "OK" then passed = passed + 1 else skipped = skipped + 1 end
  end
end

print(("%d passed, %d failed, %d skipped"):format(passed, failed, skipped))
os.exit(failed == 0 and passed > 0)
