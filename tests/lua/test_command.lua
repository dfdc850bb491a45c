-- The `weft` command.
local t = require "harness"

local folder <close> = t.scratch()
local WEFT = t.build .. "/weft"

local function script(name, text)
  local path = folder.path .. "/" .. name
  local file <close> = assert(io.open(path, "w"))
  assert(file:write(text))
  return path
end

local function read(path)
  local file <close> = assert(io.open(path))
  return file:read "a"
end

local function has(text, ...)
  for _, part in ipairs { ... } do assert(text:find(part, 1, true), ("%q is not in:\n%s"):format(part, text)) end
end

local function failure_of(words)
  local succeeded, output = t.execute(words)
  assert(not succeeded, output)
  return output
end

local PRELUDE = 'local weft = require "weft"; local x, y = weft.dims("x", "y")\n'
local smooth = script("smooth.lua", PRELUDE .. [[
local u = weft.grid { x = 40, y = 30 }:field(x, y):fill(function(i, j) return i * j % 7 end)
local smooth = weft.kernel "smooth/step" { u = { x, y }, function(u)
  local sum = 0
  for i, j in weft.each(x:inner(1), y) do u[i][j] = (u[i - 1][j] + u[i + 1][j]) / 2 end
  for i, j in weft.each(x, y) do sum = sum + u[i][j] end
  return sum
end }
smooth(u)
print(u.device, u.order, smooth(u) > 0, ...)
os.exit(true)
]])

t.test("help, version and bad usage", function()
  has(t.output_of { WEFT, "--help" }, "run", "emit", "sweep", "explain", "cache", "info")
  has(t.output_of { WEFT, "run", "--help" }, "--device NAME", "--trap-nan")
  has(t.output_of { WEFT, "--version" }, require "weft".version)
  has(failure_of { WEFT }, "usage:")
  has(failure_of { WEFT, "walk" }, "no command 'walk'")
  has(failure_of { WEFT, "model.lua" }, "weft run model.lua")
  has(failure_of { WEFT, "run" }, "needs a script")
  has(failure_of { WEFT, "run", "--fast", smooth }, "no option --fast")
  has(failure_of { WEFT, "run", "--order" }, "needs a value")
  has(failure_of { WEFT, "run", folder.path .. "/absent.lua" }, "cannot open")
  has(failure_of { WEFT, "run", "--device", "cuda:99", smooth }, "smooth.lua:2:")
end)

t.test("an error quotes its line without a byte order mark, and never waits on a pipe", function()
  local text = 'local weft = require "weft"; weft.kernel "k" { function(n) assert(n > 1) end }(1)\r\n'
  local marked = script("marked.lua", "\u{FEFF}" .. text)
  has(failure_of { WEFT, "run", marked }, "\n  1 | local weft")
  local through_pipe = 'mkfifo "$1.fifo"; cat "$1" >"$1.fifo" & timeout 60 "$0" run "$1.fifo"'
  has(failure_of { "sh", "-c", through_pipe, WEFT, marked }, "fifo:1: assertion failed")
end)

t.test("emit makes the folders above its own", function()
  t.output_of { WEFT, "emit", "--target", "openmp", "--out", folder.path .. "/a b/c", smooth }
  has(t.output_of { "ls", folder.path .. "/a b/c" }, ".c\n")
end)

t.test("emit says so when a script only defines its kernels", function()
  has(t.output_of { WEFT, "emit", "--target", "openmp", "--out", folder.path, "examples/embed/heat.lua" }, "call each")
end)

t.test("run passes on its options and the script's arguments", function()
  t.equal(t.output_of { WEFT, "run", smooth }, "cpu\tx y\ttrue\n")
  t.equal(t.output_of { WEFT, "run", "--device=reference", "--order", "y x", smooth, "--order", "b c" },
    "reference\ty x\ttrue\t--order\tb c\n")
end)

t.test("a script finds the modules beside it, and may begin with a byte order mark", function()
  script("beside.lua", "return 'found'")
  t.equal(t.output_of { WEFT, "run", script("needs.lua", "\u{FEFF}print((require 'beside'))\r\n") }, "found\n")
end)

t.test("an error is shown with the calls that led to it", function()
  local path = script("fails.lua", "local function f() error 'broken' end\n\nf()")
  t.equal(failure_of { WEFT, "run", path }, ("weft: %s:1: broken\n  called from %s:3\n"):format(path, path))
end)

t.test("Ctrl-C stops a kernel that would never end", function()
  local path = script("endless.lua", PRELUDE .. [[
    local spin = weft.kernel "spin" { u = { x }, function(u) while u[1] >= 0 do u[1] = u[1] * 0.5 end end }
    local u = weft.grid { x = 1 }:field(x)
    spin(u:fill(-1))
    print "started"
    spin(u:fill(1))]])
  local pipe = folder.path .. "/pipe"
  t.equal(t.output_of { "sh", "-c", [[
    mkfifo "$2"
    timeout -s KILL 60 env --default-signal=INT "$0" run "$1" > "$2" &
    read -r line < "$2"; kill -INT $!; wait $!; echo "$line $?"]], WEFT, path, pipe }, "started 130\n")
end)

t.test("emit writes each loop once, though the script ends in os.exit", function()
  local out = folder.path .. "/cpu"
  t.output_of { WEFT, "emit", "--target", "cpu", "--out", out, smooth }
  t.equal(t.output_of { "ls", out }, "smooth_step_1.c\nsmooth_step_1.s\nsmooth_step_2.c\nsmooth_step_2.s\n")
  has(read(out .. "/smooth_step_1.s"), ".text")
  has(failure_of { WEFT, "emit", "--target", "vax", "--out", out, smooth }, "no target 'vax'")
  has(failure_of { WEFT, "emit", "--target", "cpu", "--out", smooth, smooth }, "cannot write")
end)

t.test("emit writes CUDA C", function()
  if t.output_of { WEFT, "info" }:find "cuda compiler +missing" then t.skip "NVRTC is absent" end
  t.output_of { WEFT, "emit", "--target", "cuda", "--out", folder.path .. "/cuda", smooth }
  has(read(folder.path .. "/cuda/smooth_step_1.cu"), "__global__")
end)

t.test("--verify passes right kernels, and turns the checks back on", function()
  has(t.output_of { WEFT, "run", "--verify", smooth }, "verified 2 kernel calls")
  -- Without checks the race goes unseen, and with them the plain run refuses it.
  local path = script("unchecked.lua", PRELUDE .. [[
    weft.kernel "k" { u = { x }, function(u)
      for i in weft.each(x) do u[(i + 1) // 2] = i end
    end }:with { checks = false } (weft.grid { x = 8 }:field(x))]])
  t.output_of { WEFT, "run", path }
  has(failure_of { WEFT, "run", "--verify", path }, "unchecked.lua:3:")
end)

t.test("--trap-nan names the line and the cell", function()
  local path = script("nan.lua", PRELUDE .. [[
    weft.kernel "k" { u = { x:halo(1), y }, function(u)
      for i, j in weft.each(x:halo(1), y) do
        u[i][j] = 1 / (i * i + (j - 3) ^ 2)
      end
    end } (weft.grid { x = 8, y = 5 }:field(x, y))]])
  t.output_of { WEFT, "run", path }
  for _, device in ipairs { "cpu", "reference" } do
    has(failure_of { WEFT, "run", "--trap-nan", "--device", device, path }, "nan.lua:4:", "[0][3]")
  end
end)

t.test("--profile and explain report by line", function()
  has(t.output_of { WEFT, "run", "--profile", smooth }, "GB/s", "smooth.lua:5", "smooth.lua:6", "s compiling")
  has(t.output_of { WEFT, "explain", smooth }, "smooth.lua:5: parallel loop", "fused")
end)

t.test("--profile and explain leave out what self-tuning only rehearses", function()
  local path = script("long.lua", PRELUDE .. [[
    local u = weft.grid { x = 500, y = 500 }:field(x, y)
    local add = weft.kernel "add" { u = { x, y }, function(u)
      for i, j in weft.each(x, y) do u[i][j] = u[i][j] + 1 end
    end }
    local began = weft.clock()
    repeat add(u) until weft.clock() > began + 2.5
    print(("%d calls"):format(u[1][1]))]])
  local function output_of(...)
    return t.output_of { "env", "WEFT_TUNE=on", "WEFT_TUNE_FILE=/dev/null", WEFT, ... }
  end
  local profile, explanation, runs = output_of("run", "--profile", path), output_of("explain", path), 0
  t.equal(profile:match "%% +(%d+) ", profile:match "(%d+) calls")
  for count in explanation:gmatch "(%d+) x [^\n]*fused" do runs = runs + tonumber(count) end
  t.equal(runs, tonumber(explanation:match "(%d+) calls"))
end)

t.test("info and cache", function()
  local function weft(...) return t.output_of { "env", "WEFT_CACHE_DIR=" .. folder.path .. "/cache", WEFT, ... } end
  has(weft "info", "threads", "cuda", "holds 0 entries")
  weft("run", smooth)
  has(weft("cache", "list"), "last used", "holds 2 entries")
  has(weft("cache", "clear"), "holds 0 entries")
  has(failure_of { WEFT, "cache", "burn" }, "weft cache clear")
end)

t.test("sweep ranks every order of an unchanged script", function()
  local csv, svg = folder.path .. "/sweep.csv", folder.path .. "/sweep.svg"
  local output = t.output_of { WEFT, "sweep", "--order", "all", "--threads", "1,2", "--csv", csv, "--svg", svg, smooth }
  has(output, "vs best", "x y", "y x", "1.00x")
  assert(not output:find "true", "the script's own output is shown")
  assert(read(csv):find("^threads,order,seconds,median,slowest,problem\n" .. ("%d,. .,[^\n]*,\n"):rep(4) .. "$"))
  has(read(svg), "2 threads, y x", "</svg>")
  has(failure_of { WEFT, "sweep", script("exits.lua", "os.exit(3)") }, "failed: the script exits with 3")
end)
