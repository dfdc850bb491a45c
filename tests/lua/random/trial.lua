-- Runs a random program on a device and in the interpreter, and compares every bit of what they leave.
local trial = {}

local SPECIAL_FLOATS = { 0 / 0, math.huge, -math.huge, -0.0, 0.0, 1e300, 5e-324, 2.0 ^ 53, -2.0 ^ 63 }
local SPECIAL_INTEGERS = { math.maxinteger, math.mininteger, (1 << 53) + 1, -1 << 32 }
local FAULTS = { "is outside", "planted", "iterations", "does not fit", "'n//0'", "'n%0'", "(zero)", "empty range" }

-- In an exact program, one field in three has some special values.
local function filler(exact)
  return function(field, seed)
    local type, has_special = field.type, exact and seed % 3 == 0
    math.randomseed(seed)
    return field:fill(function()
      local specials = has_special and (type == "i64" and SPECIAL_INTEGERS or type:find "^f" and SPECIAL_FLOATS)
      if specials and math.random(12) == 1 then return specials[math.random(#specials)] end
      if type == "u8" then return math.random(0, 255) end
      return exact and type:find "^f" and math.random() * 20 - 10 or math.random(-20, 20)
    end)
  end
end

local function run(program, device)
  local calls = {}
  local function record(results, ...)
    local call = { error = not results[1] and results[2] or nil }
    if results[1] then
      call.results, call.fields = results, {}
      for n, field in ipairs { ... } do call.fields[n] = field:totable() end
    end
    calls[#calls + 1] = call
  end
  assert(load(table.concat(program.lines, "\n"), "=program"))(device, filler(program.exact), record)
  return calls
end

local function show(value) return math.type(value) == "float" and ("%.17g (float)"):format(value) or tostring(value) end

local function difference(got, want)
  if type(got) == "table" and type(want) == "table" then
    if got.n ~= want.n then return (" are %d, not %d"):format(got.n, want.n) end
    for n = 1, want.n or #want do
      local found = difference(got[n], want[n])
      if found then return ("[%d]%s"):format(n, found) end
    end
    return nil
  end
  if got ~= got and want ~= want then return nil end
  if got == want and math.type(got) == math.type(want) and (got ~= 0 or 1 / got == 1 / want) then return nil end
  return (" is %s, not %s"):format(show(got), show(want))
end

-- Of several faults any may be the one reported. But a refusal, or an internal error, is never right.
local function is_fault(message)
  for _, text in ipairs(FAULTS) do
    if message:find(text, 1, true) then return true end
  end
  return false
end

local function compare(got, want)
  if got.error and not (want.error and is_fault(got.error)) then return "error", got.error end
  if want.error then return not got.error and "no error", want.error end
  local found = difference(got.results, want.results)
  if found then return "difference", "results" .. found end
  found = difference(got.fields, want.fields)
  return found and "difference", found and "fields" .. found
end

-- Gives the kind of failure and a description, or else nil and the number of calls that ended without an error.
function trial.run(program, device)
  local wanted, clean = run(program, "reference"), 0
  for n, got in ipairs(run(program, device)) do
    local kind, description = compare(got, wanted[n])
    if kind then return kind, ("call %d: %s: %s"):format(n, kind, description), wanted[n].error end
    clean = clean + (got.error and 0 or 1)
  end
  return nil, clean
end

local function indentation(line) return #line:match "^ *" end

-- The program without a statement, and without its body too unless that is to be kept.
local function without(program, first, keeps_body)
  local lines, last = program.lines, first
  local function is_inside(line) return indentation(line) > indentation(lines[first]) end
  while last < #lines and (is_inside(lines[last + 1]) or last > first and lines[last + 1]:find "^ *else") do
    last = last + 1
  end
  if last > first then last = last + 1 end
  local kept = table.move(lines, 1, first - 1, 1, {})
  if keeps_body then table.move(lines, first + 1, last - 1, #kept + 1, kept) end
  return { lines = table.move(lines, last + 1, #lines, #kept + 1, kept), exact = program.exact }
end

-- Takes statements out of a failing program for as long as it fails in the same way.
function trial.shrink(program, device)
  local function symptom(candidate)
    local kind, description, expected_error = trial.run(candidate, device)
    local words = kind == "error" and description:match "[^\n]*":gsub("%d+", "") or kind
    return ("%s %s"):format(words, expected_error == nil)
  end
  local original = symptom(program)
  local function still_fails(candidate) return select(2, pcall(symptom, candidate)) == original end
  for line = #program.lines, 1, -1 do
    local text = program.lines[line] or "end"
    local is_needed = text:find "^ *end" or text:find "fuel%d+ %- 1$" or text:find "exact = true"
    for _, keeps_body in ipairs(is_needed and {} or { false, true }) do
      local candidate = without(program, line, keeps_body)
      if (not keeps_body or text:find "^ *if .* then$") and still_fails(candidate) then
        program = candidate
        break
      end
    end
  end
  return program
end

return trial
