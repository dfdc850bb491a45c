-- What weft's own functions mean in kernels. Those of ranges are inlined, down to the three at the end.
local builtins = require "weft.evaluator.builtins"
local core = require "weft.core"
local emit = require "weft.evaluator.emit"
local integers = require "weft.evaluator.integers"
local kernels = require "weft.evaluator.kernels"
local limits = require "weft.evaluator.limits"
local range = require "weft.fields.range"
local session = require "weft.evaluator.session"
local spans = require "weft.evaluator.spans"
local temps = require "weft.evaluator.temps"
local views = require "weft.evaluator.views"
local weft = require "weft"

local define = builtins.define

define(weft.each, {
  takes_unions = true,
  run = function(...)
    local ranges, all = table.pack(...), {}
    if ranges.n < 1 or ranges.n > limits.rank then emit.fail("weft.each takes from 1 to %d ranges", limits.rank) end
    for axis = 1, ranges.n do all[axis] = spans.of(ranges[axis]) end
    return { kind = "each", spans = all, born = session.clock }
  end,
})

define(weft.temp, { takes_unions = true, run = temps.from_arguments })

for _, op in ipairs { "add", "min", "max" } do
  define(weft["atomic_" .. op], { run = function(...) return views.atomic(op, ...) end })
end

define(core.raise, { run = function(message) emit.fail("%s", message) end })
define(core.size_of, { run = kernels.size_of })
define(range.wrap_offset, { run = integers.wrap })
