# Each test_NAME.c is a Criterion program that may use any layer: `meson test c-NAME`.
names = [
  'cache',
  'gpu',
  'io',
  'ir',
  'survey',
  'cpu_loops',
  'cpu_ops',
  'locate',
  'transfer',
]

locate = static_library('locate', locate_source, include_directories: includes,
  c_args: ['-DINSTALLED_HELPERS="."', '-DBUILT_HELPERS="../../codegen/cpu"'])
c_test_dep = declare_dependency(link_whole: locate, dependencies: [api_dep, criterion])

foreach name : names
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: c_test_dep)
  test('c-' + name, program, args: ['--tap=-', '--quiet'], protocol: 'tap', suite: 'c', env: test_env,
    depends: helpers, timeout: 300)
  if name == 'gpu' and emulator.length() > 0
    test('c-gpu-emulated', program, args: ['--tap=-', '--quiet'], protocol: 'tap', suite: 'emulated',
      env: test_env + emulator_env, depends: emulator, timeout: 300)
  endif
endforeach
