# The shared library, and what other builds need to find it.
libweft = shared_library('weft', locate_source, c_args: way_to_helpers['library'], link_whole: api,
  dependencies: [dsl_dep, lua_dep], link_args: shared_link_args, link_depends: exports,
  version: meson.project_version(), install: true)

install_headers('../include/weft.h', '../include/weft.f90', '../include/weft_describe.inc')
weft_dep = declare_dependency(link_with: libweft, include_directories: include_directories('../include'),
  variables: {'fortran_source': meson.project_source_root() / 'include/weft.f90'})
meson.override_dependency('weft', weft_dep)

# Both descriptions find the rest of the tree from where they lie.
description = {'version': meson.project_version(), 'headers': way_from['library'] / get_option('includedir')}
configure_file(input: 'weft.pc.in', output: 'weft.pc', configuration: description,
  install_dir: get_option('libdir') / 'pkgconfig')
configure_file(input: 'weftConfig.cmake.in', output: 'weftConfig.cmake', configuration: description,
  format: 'cmake@', install_dir: get_option('libdir') / 'cmake/weft')
configure_file(input: 'weftConfigVersion.cmake.in', output: 'weftConfigVersion.cmake', configuration: description,
  format: 'cmake@', install_dir: get_option('libdir') / 'cmake/weft')
if mpi.found()
  configure_file(input: 'weft-mpi.pc.in', output: 'weft-mpi.pc', configuration: description,
    install_dir: get_option('libdir') / 'pkgconfig')
endif
