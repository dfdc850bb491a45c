# The shared library, and what other builds need to find it.
libweft = shared_library('weft', locate_source, c_args: way_to_helpers['library'], link_whole: api,
  dependencies: [dsl_dep, lua_dep], link_args: shared_link_args, link_depends: exports,
  version: meson.project_version(), install: true)

install_headers('../include/weft.h')
weft_dep = declare_dependency(link_with: libweft, include_directories: include_directories('../include'))
meson.override_dependency('weft', weft_dep)
