-- What `require "weft"` gives.
local core = require "weft.core"
local definition = require "weft.kernels.definition"
local grid = require "weft.fields.grid"
local range = require "weft.fields.range"
local reference = require "weft.reference"

return {
  version = core.version,
  dims = grid.dims,
  range = range.between,
  grid = grid.new,
  kernel = definition.kernel,
  math = require "weft.math",
  clock = core.clock,
  tune = function(step, given) return require "weft.experiments.tuning".step(step, given) end,
  sweep = function(experiment) return require "weft.experiments.sweep".run(experiment) end,
  stats = function()
    local rank, ranks, messages, bytes = core.team()
    return { compiles = core.compiles(), rank = rank, ranks = ranks, messages = messages, message_bytes = bytes }
  end,

  -- The evaluator knows these by their identity. Their bodies run only on the reference device.
  each = reference.each,
  temp = reference.temp,
  atomic_add = core.atomic_add,
  atomic_min = core.atomic_min,
  atomic_max = core.atomic_max,
}
