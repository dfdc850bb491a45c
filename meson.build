project('weft', 'c', version: '0.1.0', license: 'BSD-3-Clause', meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', language: 'c')

includes = include_directories('include', 'src', '.')
core_deps = [cc.find_library('m'), dependency('libxxhash'), dependency('threads'), dependency('openmp')]
core_sources = []

subdir('src/base')
subdir('src/ir')
subdir('src/passes')
subdir('src/schedule')
subdir('src/cache')
subdir('src/runtime')
subdir('codegen')

core = static_library('weft_core', core_sources, include_directories: includes, dependencies: core_deps,
  pic: true, gnu_symbol_visibility: 'hidden')
core_dep = declare_dependency(link_with: core, include_directories: includes, dependencies: core_deps)
