-- A few random programs, against the interpreter. scripts/fuzz runs as many as you like.
local programs = require "random.programs"
local t = require "harness"
local trial = require "random.trial"

local SEEDS, clean_calls = 60, 0

if t.device == "reference" then
  return t.test("random programs", function() t.skip "this is the device that the others are compared with" end)
end

for seed = 1, SEEDS do
  t.test("random program " .. seed, function()
    local failure, outcome = trial.run(programs.generate(seed, t.device == "cpu"), t.device)
    assert(not failure, outcome)
    clean_calls = clean_calls + outcome
  end)
end

t.test("most calls get as far as comparing values", function() assert(clean_calls > SEEDS * 3 // 4) end)
