-- Runs the code in the manual.
local t = require "harness"

local WEFT = t.output_of { "realpath", t.build .. "/weft" }:gsub("\n$", "")
local ROOT = t.output_of { "pwd" }:gsub("\n$", "")

--- The page with every line outside the blocks of that language left blank, so that errors name the right line.
local function code_of(page, language)
  local lines, inside = {}, false
  for line in io.lines(page) do
    local fence = line:match "^```(%w*)"
    lines[#lines + 1] = inside and not fence and line or ""
    if fence then inside = fence == language end
  end
  return table.concat(lines, "\n")
end

local function run_in_scratch(name, code, ...)
  local folder <close> = t.scratch()
  local file = assert(io.open(folder.path .. "/" .. name, "w"))
  assert(file:write(code) and file:close())
  t.output_of { "ln", "-s", ROOT .. "/examples", folder.path }
  local words = { "env", "-C", folder.path, "PATH=" .. WEFT:match "^(.*)/" .. ":" .. os.getenv "PATH", ... }
  words[#words + 1] = name
  return t.output_of(words)
end

local function promised_by(code)
  local lines = {}
  for line in code:gmatch "%-%-> ([^\n]*\n)" do lines[#lines + 1] = line end
  return table.concat(lines)
end

for _, page in ipairs { "README.md", "docs/tutorial.md", "docs/language.md" } do
  t.test(page .. " prints what it says", function()
    local code = code_of(page, "lua")
    t.equal(run_in_scratch(page:match "[^/]*$", code, "weft", "run"):gsub("\t", " "), promised_by(code))
  end)
end

t.test("the code in tuning.md runs", function()
  assert(run_in_scratch("tuning.md", code_of("docs/tuning.md", "lua"), "weft", "run"):find "time")
end)

t.test("the commands in command.md work", function()
  assert(run_in_scratch("command.md", code_of("docs/command.md", "sh"), "sh", "-e"):find "Gcell/s")
end)

for language, build in pairs { c = { "cc", "a.c" }, fortran = { "gfortran", "a.f90", ROOT .. "/include/weft.f90" } } do
  t.test(("the %s program in embedding.md prints what it says"):format(language), function()
    local compiler, name, module = table.unpack(build)
    t.need(compiler)
    local code, library = code_of("docs/embedding.md", language), WEFT:match "^(.*)/" .. "/packaging"
    local script = '"$0" -I"$1/include" ${2:+"$2"} "$4" -L"$3" -Wl,-rpath,"$3" -lweft && ./a.out'
    t.equal(run_in_scratch(name, code, "sh", "-c", script, compiler, ROOT, module or "", library), promised_by(code))
  end)
end

t.test("the commands in export.md work, and give the functions that it shows", function()
  local page, check = "docs/export.md", "gcc -Werror -fsyntax-only -include exported/heat.h -x c - <<END\n%s\nEND\n"
  run_in_scratch("export.md", code_of(page, "sh") .. check:format(code_of(page, "c")), "sh", "-e")
end)

t.test("the README lists every page, and every link leads to a file", function()
  local readme = t.output_of { "cat", "README.md" }
  for page in t.output_of { "sh", "-c", "ls README.md docs/*.md" }:gmatch "[^\n]+" do
    assert(page == "README.md" or readme:find("](" .. page .. ") |", 1, true), page .. " is not in the README's table")
    for target in t.output_of { "cat", page }:gmatch "%]%(([%w./_-]+)[#)]" do
      local file <close> = io.open((page:match "^.*/" or "") .. target)
      assert(file, ("%s links to %s, which is not there"):format(page, target))
    end
  end
end)
