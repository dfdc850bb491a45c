-- What the evaluator refuses to go beyond. docs/language.md states them.
return {
  rank = 8,           -- axes of a temp or a parallel loop, as MAX_RANK in C
  parameters = 256,   -- fields and run-time numbers, passed or captured
  rounds = 10000,     -- of an unrolled loop
  calls = 100,        -- in progress at once
  loops = 32,         -- inside each other
  entries = 4096,     -- of a table that is indexed with a run-time key
  results = 1000,     -- values passed or returned at once
  characters = 1000000, -- in a string that a kernel joins
  steps = 500000,     -- instructions evaluated
  conditions = 200000, -- nodes of decision diagrams
}
