-- The applications in examples/, which check themselves, at small sizes.
local t = require "harness"

local APPLICATIONS = {
  { "diffusion3d.lua", 12, orders = { "x y z", "z x y" } },
  { "poisson.lua", 16, orders = { "x y", "y x" } },
  { "particles.lua", 37, orders = { "" }, draws = true },
  { "simple_weather.lua", 13, 7, orders = { "x y z", "z y x" }, draws = true },
  { "cloverleaf.lua", "1", orders = { "x y" }, draws = true },
  { "cloverleaf.lua", "small", orders = { "y x" }, draws = true, compiled_only = true },
  { "navier_stokes/main.lua", 16, orders = { "" }, draws = true, compiled_only = true },
  { "fmm.lua", 700, 6, 3, orders = { "" }, compiled_only = true },
}

for _, application in ipairs(APPLICATIONS) do
  for _, order in ipairs(application.orders) do
    t.test(("%s in order %q"):format(table.concat(application, " "), order), function()
      if application.compiled_only and t.device == "reference" then t.skip "too slow to interpret" end
      local scratch <close> = t.scratch()
      local picture = scratch.path .. "/picture.png"
      local words = { t.build .. "/weft", "run", "--order", order, "examples/" .. application[1] }
      table.move(application, 2, #application, #words + 1, words)
      if application.draws then table.insert(words, picture) end
      t.output_of(words)
      if application.draws then t.equal(assert(io.open(picture, "rb")):read(4), "\x89PNG") end
    end)
  end
end
