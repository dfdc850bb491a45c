helper_sources = files(
  'atomic.c',
  'jit.c',
  'lanes.c',
  'lower.c',
  'main.c',
  'memory.c',
  'pack.c',
  'scalar.c',
  'shifted.c',
  'spaced.c',
  'sweep.c',
  'translate.c',
  'vector.c',
)

# The header lies in GCC's own folder, where other compilers and clang-tidy do not look.
gcc = find_program('gcc')
gcc_headers = ['-idirafter', run_command(gcc, '-print-file-name=include', check: true).stdout().strip()]
gccjit = cc.find_library('gccjit', has_headers: 'libgccjit.h', header_args: gcc_headers)
helpers += executable('weft-compile-cpu', helper_sources, c_args: gcc_headers, dependencies: [core_dep, gccjit],
  install: true, install_dir: helper_dir)

gccjit_path = run_command(gcc, '-print-file-name=libgccjit.so.0', check: true).stdout().strip()
gccjit_path = run_command('realpath', '--no-symlinks', gccjit_path, check: true).stdout().strip()
configure_file(output: 'gccjit_path.h', configuration: {'GCCJIT_PATH': '"@0@"'.format(gccjit_path)})
