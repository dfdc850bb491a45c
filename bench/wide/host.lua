-- Builds host.c around the features' plain loops and Fortran calls, and asks it for times.
-- Sizes reach the loops at run time, as they reach weft.
local Worker = require "driver.worker"
local kernels = require "kernels"
local shell = require "driver.shell"
local quote = shell.quote

local TYPES = {
  f64 = { number = 0, fortran = "real(c_double)" },
  f32 = { number = 1, fortran = "real(c_float)" },
  i64 = { number = 2, fortran = "integer(c_int64_t)" },
  i32 = { number = 3, fortran = "integer(c_int32_t)" },
  u8 = { number = 4, fortran = "integer(c_int8_t)" },
}

local function map(list, text_of, separator)
  local texts = {}
  for n, item in ipairs(list) do texts[n] = text_of(item, n) end
  return table.concat(texts, separator or "\n")
end

local function fill_in(template, parts) return (template:gsub("$(%u+)", parts)) end

-- ---- C

local C_LOOP = [[
$MACROS
__attribute__((noinline)) static double loop_$NUMBER($SIZES, const char *scratch_file, $PARAMETERS) {
  double result = 0;
  $LOOP
  return result;
}
static double plain_$NUMBER(const int64_t *n, void *const *cells, const char *scratch_file) {
  return loop_$NUMBER(n[0], n[1], n[2], n[3], scratch_file, $ARGUMENTS);
}
$UNDO
EXTERN_C __attribute__((weak)) FortranCall fortran_$NUMBER;
]]

local function cell_macro(field)
  local offset, stride = {}, tostring(field.step)
  for _, axis in ipairs(field.order) do
    offset[#offset + 1], stride = ("((%s_) - 1) * %s"):format(axis, stride), stride .. " * n" .. axis
  end
  local indices = table.concat(field.axes, "_, ") .. "_"
  return ("#define %s(%s) %s_cells[%s]"):format(field.name, indices, field.name, table.concat(offset, " + "))
end

local function c_source(features, on_gpu)
  local function loop(feature, number)
    local fields = feature.fields
    return fill_in(C_LOOP, {
      NUMBER = number,
      SIZES = "Index nx, Index ny, Index nz, Index nw",
      MACROS = map(fields, cell_macro),
      UNDO = map(fields, function(field) return "#undef " .. field.name end),
      PARAMETERS = map(fields, function(f) return ("%s *__restrict__ %s_cells"):format(f.type, f.name) end, ", "),
      ARGUMENTS = map(fields, function(field, n) return ("(%s *)cells[%d]"):format(field.type, n - 1) end, ", "),
      LOOP = feature[on_gpu and "cuda" or "openmp"] or feature.c or "",
    })
  end
  local function names(stem) return map(features, function(_, number) return stem .. number end, ", ") end
  return ("%sstatic PlainLoop *const plain_loops[] = {NULL, %s};\nstatic FortranCall *fortran_calls[] = {NULL, %s};\n")
    :format(map(features, loop), names "plain_", names "fortran_")
end

-- ---- Fortran

-- As a Fortran program would, it describes its arrays afresh for each call.
local FORTRAN_CALL = [[
integer(c_int) function fortran_$NUMBER(call, n, cells, result) result(status) bind(C)
  use, intrinsic :: iso_c_binding
  use weft
  type(c_ptr), value :: call
  integer(c_int64_t) :: n(4)
  type(c_ptr) :: cells(*)
  real(c_double) :: result
  type(weft_result) :: results(1)
  $DECLARATIONS
  $POINTERS
  status = $CALL
  result = results(1)%number
end function
]]

local function fortran_call(feature, number, device)
  local fields = feature.fields
  for _, field in ipairs(fields) do
    if table.concat(field.order) ~= table.concat(field.axes) then return "" end -- Fortran has one order
  end
  local function colons(field) return (",:"):rep(#field.axes - 1) end
  local function argument(field)
    local array = ("weft_field(%s(::%d%s))"):format(field.name, field.step, colons(field))
    return (field.device or device) == "cpu" and array or ("weft_on('%s', %s)"):format(device, array)
  end
  local function pointer(field, n)
    local shape = map(field.axes, function(axis) return ("n(%d)"):format(("xyzw"):find(axis)) end, ", ")
    return ("call c_f_pointer(cells(%d), %s, [%d * %s])"):format(n, field.name, field.step, shape)
  end
  return fill_in(FORTRAN_CALL, {
    NUMBER = number,
    DECLARATIONS = map(fields, function(field)
      return ("%s, pointer :: %s(:%s)"):format(TYPES[field.type].fortran, field.name, colons(field))
    end),
    POINTERS = map(fields, pointer),
    CALL = feature.copy and ("weft_copy(%s, %s)"):format(argument(fields[2]), argument(fields[1]))
      or ("weft_run(weft_call(call), [%s], results)"):format(map(fields, argument, ", ")),
  })
end

-- ---- The program

local function write(path, text)
  local file <close> = assert(io.open(path, "w"))
  assert(file:write(text))
end

---@param machine bench.Machine
---@param arch? string
local function build(machine, features, arch)
  local on_gpu = machine.class == "gpu"
  local folder <close> = shell.scratch()
  write(folder.path .. "/loops.inc", c_source(features, on_gpu))
  write(folder.path .. "/calls.f90", map(features, function(f, n) return fortran_call(f, n, machine.device) end))

  local at, here, include = quote(folder.path), quote(machine.folder .. "/wide"), quote(machine.folder .. "/../include")
  local fortran = ("(cd %s && gfortran -O2 -ffree-line-length-none -c weft.f90 calls.f90) && "):format(at)
  local objects = at .. "/*.o -lgfortran"
  if not shell.output "command -v gfortran" then fortran, objects = "", "" end
  local compiler = on_gpu and "nvcc -O3 -std=c++17 --extended-lambda -w -x cu -arch=" .. quote(arch or "native")
    or "gcc -O3 -march=native -mprefer-vector-width=512 -fopenmp -fno-math-errno"
  local link = on_gpu and "nvcc" or "gcc -fopenmp"
  assert(os.execute(("cp %s/weft.f90 %s/weft_describe.inc %s"):format(include, include, at)))
  return machine:built("features", ("%s/* %s/host.* %s/plain.* %s/weft.h"):format(at, here, here, include),
    ("%s%s -I%s -I%s -c %s/host.c -o %s/host && %s -o \"$out\" -Xlinker %s/host %s -L%s -lweft -lm"):format(fortran,
      compiler, at, include, here, at, link, at, objects, quote(machine.library)))
end

local function describe(field, sizes, device)
  local strides, cells = {}, field.step
  for _, axis in ipairs(field.order) do strides[axis], cells = cells, cells * sizes[axis] end
  return ("%d %s %d %s %d %s"):format(TYPES[field.type].number, field.device or device, cells,
    ("%d %d %a"):format(kernels.noise_of(field, sizes)), #field.axes,
    map(field.axes, function(axis) return sizes[axis] .. " " .. strides[axis] end, " "))
end

---@class bench.Host
local Host = { build = build }
Host.__index = Host

---@param machine bench.Machine
function Host.new(machine, features)
  local command = ("LD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH %s %s %s"):format(quote(machine.library),
    build(machine, features), quote(machine.folder .. "/wide/kernels.lua"), quote(kernels.features.scratch_file))
  return setmetatable({ worker = Worker.new(command), device = machine.device }, Host)
end

---The checksum and the seconds of the plain loop, and then of weft from C and from Fortran, up to that many ways.
---@param number integer of the feature, among those that the host was built with
---@return { checksum: number, seconds: number }[]
function Host:time(number, feature, sizes, ways)
  local fields = map(feature.fields, function(field) return describe(field, sizes, self.device) end, " ")
  self.worker:send(("%d %s %d %d %d %d %d %d %s"):format(number, feature.kernel_name or "-", ways, sizes.x, sizes.y,
    sizes.z, sizes.w, #feature.fields, fields))
  local status, reply = self.worker:receive()
  if status ~= "ok" then
    self.worker:stop()
    error(reply, 0)
  end
  local timings = {}
  for checksum, seconds in reply:gmatch "(%S+) (%S+)" do
    timings[#timings + 1] = { checksum = tonumber(checksum), seconds = tonumber(seconds) }
  end
  return timings
end

function Host:__close() self.worker:stop() end

return Host
