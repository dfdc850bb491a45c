helper_sources = files(
  'jit.c',
  'lanes.c',
  'lower.c',
  'main.c',
  'memory.c',
  'scalar.c',
  'translate.c',
  'vector.c',
)
gccjit = cc.find_library('gccjit', has_headers: 'libgccjit.h')
helpers += executable('weft-compile-cpu', helper_sources, dependencies: [core_dep, gccjit], install: true,
  install_dir: helper_dir)
