-- From the root of a checkout: luarocks --lua-version=5.4 make packaging/weft-dev-1.rockspec
rockspec_format = "3.0"
package = "weft"
version = "dev-1"
source = { url = "git+file://." }
description = {
  summary = "Loop bodies in Lua, compiled at run time for CPUs and GPUs",
  detailed = "Building needs Meson, libgccjit, libpng and libxxhash; scripts/setup installs them.",
  license = "BSD-3-Clause",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
build = {
  type = "command",
  build_command = [[
    type="$(BUILDTYPE)"; rm -rf build-rock &&
    meson setup build-rock --buildtype="${type:-release}" -Dtests=disabled -Dlua_module_dir=lib --libexecdir=lib &&
    ninja -C build-rock product]],
  install = {
    lib = { weft = "build-rock/weft.so", ["weft.helper"] = "build-rock/codegen/cpu/weft-compile-cpu" },
  },
}
