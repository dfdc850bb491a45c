-- Installs the build under test, moves the tree, and uses it as programs outside the checkout do.
local t = require "harness"

local scratch <close> = t.scratch()
local shell = t.shell_in(scratch.path, [[
  export PKG_CONFIG_PATH=$(dirname "$(find "$PWD" -name weft.pc)") WEFT_CACHE_DIR=$(mktemp -d -p .)
  flags() { echo "$(pkg-config --cflags --libs weft) -Wl,-rpath,$(pkg-config --variable=libdir weft) -lm"; }
  unset LUA_CPATH_5_4 LD_LIBRARY_PATH
]])

t.output_of { "meson", "install", "-C", t.build, "--no-rebuild", "--destdir", scratch.path .. "/staged" }
shell [[
  mv "$(dirname "$(find staged -type d -name include)")" moved
  cp "$checkout"/examples/embed/* "$checkout"/tests/consumers/* .
]]

t.test("the library has a soname, and it and the module export only the API", function()
  assert(shell "readelf -d $(pkg-config --variable=libdir weft)/libweft.so":find "soname: %[libweft.so.0%]")
  local header, exported = shell "cat moved/include/weft.h", 0
  for symbol in shell "nm -D --defined-only -j $(find moved -name '*weft.so')":gmatch "\n([%w_]+)%f[\n]" do
    assert(header:find("[ *]" .. symbol .. "%("), symbol)
    exported = exported + 1
  end
  assert(exported > 20)
end)

t.test("the module links no Lua and runs in the stock interpreter", function()
  assert(not shell "readelf -d moved/lib/lua/5.4/weft.so":find "liblua")
  shell [[LUA_CPATH='moved/lib/lua/5.4/?.so' lua5.4 "$checkout/examples/heat.lua" 50 2]]
end)

t.test("the command runs, through a link too, and uses the moved helper", function()
  shell [[ln -s moved/bin/weft link; ./link run "$checkout/examples/heat.lua" 50 2]]
  local output = shell [[
    mv moved/libexec hidden
    ./link run "$checkout/examples/heat.lua" 50 2 || true
    mv hidden moved/libexec
  ]]
  assert(output:find "/moved/.*missing", output)
end)

t.test("pkg-config builds a C program", function()
  assert(shell "cc -std=c99 -Wall -Wextra -Wpedantic -Werror heat.c $(flags) -o heat; ./heat":find "heat: 0 of")
end)

t.test("the header serves C++", function()
  t.need "c++"
  local version = shell [[
    echo 'int main() { puts(weft_version()); return weft_integer(0).as.integer; }' >version.cpp
    c++ -Wall -Wextra -Wpedantic -Werror -include cstdio -include weft.h version.cpp $(flags) -o version
    ./version
  ]]
  t.equal(version, shell "pkg-config --modversion weft")
end)

t.test("CMake builds a C program", function()
  t.need "cmake"
  shell "cmake -G Ninja -B by-cmake -DCMAKE_PREFIX_PATH=$PWD/moved; cmake --build by-cmake; by-cmake/heat"
end)

t.test("Fortran drives the Navier-Stokes solver", function()
  t.need "gfortran"
  shell [[
    solver=$checkout/examples/navier_stokes
    gfortran -O2 $(pkg-config --variable=fortran_source weft) "$solver/main.f90" $(flags) -o vortex
    ./vortex "$solver/scheme.lua"
  ]]
end)

for _, program in ipairs { "weather", "sections" } do
  t.test("Fortran runs " .. program .. ".f90", function()
    t.need "gfortran"
    shell(([[
      strict='-O3 -std=f2018 -Wall -Werror -ffpe-trap=invalid,zero,overflow'
      test -f weft.o || gfortran $strict -c $(pkg-config --variable=fortran_source weft)
      gfortran $strict weft.o NAME.f90 $(flags) -o NAME
      ./NAME
    ]]):gsub("NAME", program))
  end)
end

t.test("C and Fortran programs run on several processes", function()
  t.need "mpifort"
  shell [[
    cp "$checkout"/examples/mpi/* .
    mpicc -std=c99 -Wall -Werror split.c $(pkg-config --libs weft-mpi) $(flags) -o split
    module=$(pkg-config --variable=fortran_source weft)
    mpifort "$module" own_halos.f90 $(pkg-config --libs weft-mpi) $(flags) -o own_halos
    "$checkout/tests/mpi/mpirun" 3 ./split
    "$checkout/tests/mpi/mpirun" 2 ./own_halos
  ]]
end)

t.test("nvcc builds the CUDA example", function()
  t.need "nvcc"
  shell "nvcc stream.cu $(pkg-config --cflags --libs weft) -o stream"
end)

t.test("the CUDA example runs on its own stream", function()
  t.need "nvcc"
  local output = shell "LD_LIBRARY_PATH=$(pkg-config --variable=libdir weft) ./stream || test $? = 77"
  if output:find "no CUDA device" then t.skip "there is no CUDA device" end
end)

for _, directives in ipairs { "openacc", "openmp" } do
  t.test("Fortran lends device memory that it has from " .. directives, function()
    t.need "gfortran"
    local output = shell(([[
      gfortran -f%s %s $(pkg-config --variable=fortran_source weft) offload.f90 $(flags) -o offload
      ./offload || test $? = 77
    ]]):format(directives, table.concat({ t.offload_flags() }, " ")))
    if output:find "did not go to a GPU" then t.skip "it builds, but there is no GPU to run it" end
  end)
end
