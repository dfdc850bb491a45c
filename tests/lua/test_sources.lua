-- Builds weft from its last commit in each way that it is distributed, and uses the result.
local t = require "harness"

local scratch <close> = t.scratch()
local shell = t.shell_in(scratch.path, [[
  export WEFT_CACHE_DIR=$(mktemp -d -p .)
  unset LUA_CPATH_5_4 LD_LIBRARY_PATH
]])

local function need_repository()
  if not t.execute { "test", "-e", ".git" } then t.skip "this is not a git checkout" end
end

shell [[cp "$checkout"/examples/embed/heat.* "$checkout"/tests/consumers/meson.build .]]

t.test("the dist archive builds, installs, and works once its sources are gone", function()
  need_repository()
  shell [[
    git clone -q "$checkout" clone
    meson setup -Dtests=disabled clone/build clone
    meson dist -C clone/build --no-tests --formats gztar
    tar xf clone/build/meson-dist/weft-*.tar.gz
    meson setup --buildtype=plain -Dtests=disabled --prefix="$PWD/prefix" --libdir=lib64 by-hand weft-*/
    meson install -C by-hand
    rm -rf clone by-hand weft-*/
    cc heat.c $(PKG_CONFIG_PATH=prefix/lib64/pkgconfig pkg-config --cflags --libs weft) -lm -o heat
    LD_LIBRARY_PATH=prefix/lib64 ./heat
  ]]
end)

t.test("a Meson project fetches it as a subproject", function()
  need_repository()
  shell [[
    mkdir subprojects
    printf '[wrap-git]\nurl = file://%s\nrevision = head\n[provide]\ndependency_names = weft\n' "$checkout" \
      >subprojects/weft.wrap
    meson setup --buildtype=plain --force-fallback-for=weft by-wrap
    ninja -C by-wrap
    by-wrap/heat
  ]]
end)

t.test("LuaRocks builds the module", function()
  need_repository()
  t.need "luarocks"
  shell [[
    git clone -q "$checkout" rock
    (cd rock && luarocks --lua-version=5.4 make --tree=../rocks packaging/*.rockspec BUILDTYPE=plain)
    rm -rf rock
    LUA_CPATH='rocks/lib/lua/5.4/?.so' lua5.4 "$checkout/examples/heat.lua" 50 2
  ]]
end)
