project('weft', 'c', version: '0.1.0', license: 'BSD-3-Clause', meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-fvisibility=hidden',
  '-DWEFT_VERSION="@0@"'.format(meson.project_version()), language: 'c')

includes = include_directories('include', 'src', '.')
lua_dep = dependency('lua5.4', 'lua-5.4', 'lua', version: ['>=5.4', '<5.5'])
lua_headers = lua_dep.partial_dependency(compile_args: true, includes: true)
lua = find_program('lua5.4', 'lua')

module_dir = get_option('lua_module_dir')
helper_dir = get_option('libexecdir') / 'weft'

# Each folder adds its files to these lists.
core_deps = [
  cc.find_library('m'),
  cc.find_library('dl', required: false),
  dependency('libpng'),
  dependency('libxxhash'),
  dependency('openmp'),
  dependency('threads'),
]
core_sources = []
core_objects = [] # compiled with flags of their own
dsl_sources = []
api_sources = []
cli_sources = []
helpers = [] # programs that the library starts, installed in helper_dir

subdir('src/base')
subdir('src/ir')
subdir('src/passes')
subdir('src/schedule')
subdir('src/cache')
subdir('src/runtime')
subdir('src/split')
subdir('src/tune')
subdir('src/io')
subdir('codegen')
subdir('dsl')
subdir('src/api')
subdir('src/export')
subdir('src/cli')

core = static_library('weft_core', core_sources, objects: core_objects, include_directories: includes,
  dependencies: core_deps)
core_dep = declare_dependency(link_with: core, include_directories: includes, dependencies: core_deps)

subdir('src/mpi')
subdir('codegen/cpu') # the compile helper, which links the core

# The Lua layer links no Lua, so that the module uses that of the interpreter which loads it.
dsl = static_library('weft_dsl', dsl_sources, dependencies: [core_dep, lua_headers])
dsl_dep = declare_dependency(link_with: dsl, dependencies: [core_dep, lua_headers])
api = static_library('weft_api', api_sources, dependencies: dsl_dep)
api_dep = declare_dependency(link_with: api, dependencies: [dsl_dep, lua_dep])

# Each binary is told the way from its own folder to the helpers, so that a tree can be moved.
way_from = {} # to the prefix
way_to_helpers = {}
foreach folder : [get_option('bindir'), get_option('libdir'), get_option('includedir'), helper_dir, module_dir]
  assert(not folder.startswith('/'), 'weft installs within its prefix, and @0@ is not relative to it'.format(folder))
endforeach
foreach binary, folder : {'library': get_option('libdir'), 'module': module_dir, 'command': get_option('bindir')}
  steps = []
  foreach step : folder.split('/')
    steps += step in ['', '.'] ? [] : ['..']
  endforeach
  way_from += {binary: steps.length() > 0 ? '/'.join(steps) : '.'}
  # LuaRocks moves the module's folder alone, so there the helpers lie in it, and the way must not leave it.
  way = folder == get_option('libexecdir') ? 'weft' : way_from[binary] / helper_dir
  way_to_helpers += {binary: [
    '-DINSTALLED_HELPERS="@0@"'.format(way),
    '-DBUILD_ROOT="@0@"'.format(binary == 'library' ? '..' : '.'),
  ]}
endforeach

# OpenMP's threads outlive any dlclose, hence nodelete.
exports = files('packaging/exports.map')
shared_link_args = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'packaging/exports.map',
  '-Wl,--undefined=luaopen_weft',
  '-Wl,-z,nodelete',
]

subdir('packaging')

weft_module = shared_module('weft', locate_source, c_args: way_to_helpers['module'], name_prefix: '',
  dependencies: dsl_dep, link_args: shared_link_args, link_depends: exports, install: true,
  install_dir: module_dir)

weft_command = executable('weft', cli_sources, locate_source, c_args: way_to_helpers['command'],
  dependencies: api_dep, install: true)

product = [libweft, weft_module, weft_command, helpers, mpi.found() ? libweft_mpi : []]
alias_target('product', product)

if not meson.is_subproject()
  subdir('tests')
endif
