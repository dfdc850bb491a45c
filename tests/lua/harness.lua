-- What Lua tests are written with. run.lua runs a file of them and reports in TAP.
local harness = { device = os.getenv("WEFT_DEVICE") or "cpu", count = 0, failures = 0 }

local Skip = {}

local function traced(problem)
  if getmetatable(problem) == Skip then return problem end
  return debug.traceback(tostring(problem), 2)
end

--- Runs `body` now, as one test.
function harness.test(name, body)
  harness.count = harness.count + 1
  local passed, problem = xpcall(body, traced)
  local title = harness.count .. " - " .. name:gsub("#", "\\#")
  if passed then
    print("ok " .. title)
  elseif getmetatable(problem) == Skip then
    print("ok " .. title .. " # SKIP " .. problem.reason)
  else
    harness.failures = harness.failures + 1
    print("not ok " .. title)
    io.stderr:write(name, ": ", problem, "\n")
  end
end

--- Ends the running test as skipped.
function harness.skip(reason) error(setmetatable({ reason = reason }, Skip)) end

--- A table of settings as text, in a fixed order.
function harness.describe(settings)
  local words = {}
  for name, value in pairs(settings) do words[#words + 1] = name .. "=" .. tostring(value) end
  table.sort(words)
  return table.concat(words, " ")
end

local function show(value) return math.type(value) == "float" and ("%.17g"):format(value) or tostring(value) end

-- Describes the first difference between two values or nested tables, if there is one. NaN equals NaN.
local function difference(actual, expected, tolerance, path)
  if type(actual) == "table" and type(expected) == "table" then
    for _, side in ipairs { expected, actual } do
      for key in pairs(side) do
        local found = difference(actual[key], expected[key], tolerance, ("%s[%s]"):format(path, key))
        if found then return found end
      end
    end
    return nil
  end
  if actual == expected or (actual ~= actual and expected ~= expected) then return nil end
  if tolerance and math.type(actual) and math.type(expected) and math.abs(expected) < math.huge then
    if math.abs(actual - expected) <= tolerance * math.max(1, math.abs(expected)) then return nil end
  end
  return ("%s is %s, not %s"):format(path, show(actual), show(expected))
end

function harness.equal(actual, expected, what)
  local found = difference(actual, expected, nil, what or "the value")
  if found then error(found, 2) end
end

--- The tolerance is relative, or absolute for values below 1.
function harness.close(actual, expected, tolerance, what)
  local found = difference(actual, expected, tolerance or 1e-12, what or "the value")
  if found then error(found, 2) end
end

--- Calls `body`, which must raise an error that contains the plain `text`. Returns the message.
function harness.raises(text, body, ...)
  local passed, message = pcall(body, ...)
  if passed then error(("no error, where one with %q was due"):format(text), 2) end
  if not tostring(message):find(text, 1, true) then error(("%q is not in: %s"):format(text, message), 2) end
  return message
end

--- The build under test.
harness.build = os.getenv("WEFT_BUILD_DIR") or "build"

--- Runs a program, given as a list of words. Returns whether it succeeded, and all that it printed.
function harness.execute(words)
  local quoted = {}
  for i, word in ipairs(words) do quoted[i] = "'" .. tostring(word):gsub("'", [['\'']]) .. "'" end
  local pipe = assert(io.popen(table.concat(quoted, " ") .. " 2>&1"))
  local output = pipe:read "a"
  return pipe:close() == true, output
end

--- The same, for a program that must succeed. Returns what it printed.
function harness.output_of(words)
  local succeeded, output = harness.execute(words)
  if not succeeded then error(table.concat(words, " ") .. " failed:\n" .. output, 2) end
  return output
end

--- A temporary folder, `.path`, that is removed when the result is closed.
function harness.scratch()
  local path = harness.output_of { "mktemp", "-d" }:gsub("\n$", "")
  return setmetatable({ path = path }, { __close = function() harness.output_of { "rm", "-rf", path } end })
end

--- Gives a function that runs a shell script, which must succeed, in `folder`. `$checkout` is the project's root.
function harness.shell_in(folder, prelude)
  return function(script)
    return harness.output_of { "bash", "-ec", 'checkout=$PWD; cd "$0"\n' .. prelude .. script, folder }
  end
end

--- Skips the running test if the program is not installed.
function harness.need(program)
  local present = harness.execute { "sh", "-c", 'command -v "$0"', program }
  if not present then harness.skip(program .. " is not installed") end
end

--- The flags that make GCC offload to an NVIDIA GPU. Skips the running test if it has no compiler for one.
function harness.offload_flags()
  local version = harness.output_of { "gcc", "-dumpversion" }:match "%d+"
  harness.need("x86_64-linux-gnu-accel-nvptx-none-gcc-" .. version)
  return "-O2", "-no-pie", "-foffload=nvptx-none", "-foffload-options=nvptx-none=-misa=sm_80",
    "-foffload-options=-lm", "-foffload-options=-latomic"
end

return harness
