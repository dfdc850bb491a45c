-- Builds and runs the plain C version of a feature. Sizes reach it at run time, as they reach weft.
local shell = require "driver.shell"

local COMPILE = "gcc -O3 -march=native -fopenmp -fno-math-errno -I %s -x c - -o %s -lm"

local function cell_macro(field)
  local offset, stride = {}, "1"
  for _, axis in ipairs(field.order) do
    offset[#offset + 1], stride = ("((%s_) - 1) * %s"):format(axis, stride), stride .. " * n" .. axis
  end
  local indices = table.concat(field.axes, "_, ") .. "_"
  return ("#define %s(%s) %s_cells[%s]"):format(field.name, indices, field.name, table.concat(offset, " + ")), stride
end

-- A statement for each cell, in which CELL is the cell and `n` its number.
local function each_cell(field, statement)
  local loops = {}
  for _, axis in ipairs(field.axes) do table.insert(loops, 1, ("EACH(%s, 1, n%s)"):format(axis, axis)) end
  local cell = ("%s(%s)"):format(field.name, table.concat(field.axes, ", "))
  return ("{ long n = 0; %s { %s; n++; } }"):format(table.concat(loops, " "), statement:gsub("CELL", cell))
end

local function source(feature, fields)
  local macros, parameters, arguments, setup, sums = {}, {}, {}, {}, {}
  for seed, field in ipairs(fields) do
    local macro, cells = cell_macro(field)
    local value = ("noise(n, %d)"):format(seed)
    if field.values then
      value = ("hash(n, %d) %% %s + %d"):format(seed, tonumber(field.values) or "n" .. field.values, field.least)
    end
    macros[seed], arguments[seed] = macro, field.name .. "_cells"
    parameters[seed] = ("%s *restrict %s"):format(field.type, arguments[seed])
    setup[seed] = ("%s = allocate(sizeof(%s) * %s);\n"):format(parameters[seed], field.type, cells)
      .. each_cell(field, "CELL = " .. value)
    sums[seed] = each_cell(field, "check += noise(n, 0) * CELL")
  end
  local parts = {
    MACROS = table.concat(macros, "\n"),
    PARAMETERS = table.concat(parameters, ", "),
    LOOP = feature.c,
    SETUP = table.concat(setup, "\n"),
    SUMS = table.concat(sums, "\n"),
    CALL = ("loop(nx, ny, nz, nw, argv[5], %s)"):format(table.concat(arguments, ", ")),
  }
  return ([[
#include "plain.h"
$MACROS
__attribute__((noipa)) static double loop(long nx, long ny, long nz, long nw, char *scratch_file, $PARAMETERS) {
  double result = 0;
  $LOOP
  return result;
}
int main(int argc, char **argv) {
  long nx = atol(argv[1]), ny = atol(argv[2]), nz = atol(argv[3]), nw = atol(argv[4]);
  $SETUP
  double check = $CALL;
  $SUMS
  printf("%.17g ", check);
  PRINT_BEST_TIME($CALL);
}
]]):gsub("$(%u+)", parts)
end

---Returns a function of the sizes, which gives the checksum and the seconds of one call.
---@param folder string bench/wide
---@param binary string where to put the program
return function(folder, binary, feature, fields, scratch_file)
  local compiler = assert(io.popen(COMPILE:format(shell.quote(folder), shell.quote(binary)), "w"))
  compiler:write((source(feature, fields)))
  assert(compiler:close(), "the plain loop does not compile")
  return function(n)
    local command = ("%s %d %d %d %d %s"):format(shell.quote(binary), n.x, n.y, n.z, n.w, shell.quote(scratch_file))
    local check, seconds = assert(shell.output(command), "the plain loop failed"):match "(%S+) (%S+)"
    return tonumber(check), tonumber(seconds)
  end
end
